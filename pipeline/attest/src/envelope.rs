//! A statement in a DSSE envelope, inside a Sigstore bundle that is signed with a key and has no log entry.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use proofrun_model::Problem;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{PrivateKey, PublicKey, Statement};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

/// A DSSE envelope. Its payload and its signatures are in base64.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload: String,
    payload_type: String,
    signatures: Vec<Signature>,
}

#[derive(Deserialize)]
struct Signature {
    sig: String,
}

/// Returns the bytes that are signed, which DSSE calls the pre-authentication encoding.
fn message(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).as_bytes(), payload].concat()
}

/// Signs a statement, and returns the text of its Sigstore bundle.
pub fn seal(statement: &Statement, key: &PrivateKey) -> String {
    let payload = serde_json::to_vec(statement).expect("its keys are strings");
    // Sigstore demands that these two be equal where both are given.
    let hint = key.public().id();
    let signature = json!({ "keyid": hint, "sig": BASE64_STANDARD.encode(key.sign(&message(PAYLOAD_TYPE, &payload))) });
    let bundle = json!({
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": { "publicKey": { "hint": hint }, "tlogEntries": [] },
        "dsseEnvelope": {
            "payload": BASE64_STANDARD.encode(&payload),
            "payloadType": PAYLOAD_TYPE,
            "signatures": [signature],
        },
    });
    format!("{bundle}\n")
}

/// Verifies a Sigstore bundle or a bare envelope, and returns its statement. The payload is not parsed until its
/// signature has been verified.
pub fn open(file: &[u8], key: &PublicKey) -> Result<Statement, String> {
    let malformed = |error: serde_json::Error| format!("it is neither a Sigstore bundle nor a DSSE envelope ({error})");
    let whole: Value =
        serde_json::from_slice(file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file)).map_err(malformed)?;
    let envelope = Envelope::deserialize(whole.get("dsseEnvelope").unwrap_or(&whole)).map_err(malformed)?;
    let payload = decode(&envelope.payload).ok_or("its payload is not base64")?;
    let signed = message(&envelope.payload_type, &payload);
    let mut signatures = envelope.signatures.iter().filter_map(|signature| decode(&signature.sig));
    if !signatures.any(|signature| key.has_signed(&signed, &signature)) {
        let hint = whole["verificationMaterial"]["publicKey"]["hint"].as_str();
        return Err(why_unverified(&envelope, hint, key).to_string());
    }
    if envelope.payload_type != PAYLOAD_TYPE {
        return Err(format!("it holds {}, not an in-toto statement", envelope.payload_type));
    }
    serde_json::from_slice(&payload).map_err(|error| format!("it holds no valid in-toto statement ({error})"))
}

/// Explains why no signature of the envelope is valid. The hint is not signed, so it only chooses the words.
fn why_unverified(envelope: &Envelope, hint: Option<&str>, key: &PublicKey) -> Problem {
    if envelope.signatures.is_empty() {
        return Problem::new("it has no signature");
    }
    match hint {
        // Sigstore's own tools name a key by its DER form.
        Some(hint) if hint == key.id() || hint == BASE64_STANDARD.encode(key.fingerprint()) => {
            Problem::new("it was changed after it was signed")
        }
        Some(_) => Problem::new("it was signed with another key").with_help("check that --key is the signer's"),
        None => Problem::new("its signature is not valid: it was signed with another key, or changed since"),
    }
}

/// Decodes base64 in either alphabet, because DSSE allows both.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/")).ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::{Algorithm, Kind};

    #[test]
    fn a_statement_with_no_signature_or_that_of_another_key_is_refused() {
        let [key, other] = [Algorithm::Ed25519; 2].map(PrivateKey::generate);
        let sealed = seal(&Statement::new(Kind::Tests, Vec::new(), Value::Null), &key);
        assert!(open(sealed.as_bytes(), &other.public()).err().unwrap().contains("check that --key is the signer's"));
        let mut unsigned: Value = serde_json::from_str(&sealed).unwrap();
        unsigned["dsseEnvelope"]["signatures"] = json!([]);
        assert_eq!(open(unsigned.to_string().as_bytes(), &key.public()).err().unwrap(), "it has no signature");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..ProptestConfig::default() })]
        #[test]
        fn a_statement_comes_back_and_any_changed_bit_is_refused(text: String, is_p256: bool, at: prop::sample::Index, bit in 0..8u8) {
            let key = PrivateKey::generate(if is_p256 { Algorithm::P256 } else { Algorithm::Ed25519 });
            let as_saved = |pem: String| format!("\u{feff}{}\r\n", pem.replace('\n', " \r\n"));
            let public = PublicKey::from_pem(&as_saved(key.public().to_pem())).unwrap();
            let sealed = seal(&Statement::new(Kind::Tests, Vec::new(), json!(text)), &PrivateKey::from_pem(&as_saved(key.to_pem())).unwrap());
            prop_assert_eq!(open(sealed.as_bytes(), &public).unwrap().predicate, json!(text));

            let mut whole: Value = serde_json::from_str(&sealed).unwrap();
            let mut payload = decode(whole["dsseEnvelope"]["payload"].as_str().unwrap()).unwrap();
            *at.get_mut(&mut payload) ^= 1 << bit;
            whole["dsseEnvelope"]["payload"] = BASE64_STANDARD.encode(payload).into();
            prop_assert_eq!(open(whole.to_string().as_bytes(), &public).err(), Some("it was changed after it was signed".into()));
        }
    }
}
