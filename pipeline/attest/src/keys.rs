//! P-256 and Ed25519 keys, in the PEM forms that OpenSSL and cosign read. No error quotes any part of a key.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use ed25519_dalek as ed25519;
use p256::ecdsa::signature::{Signer, Verifier};
use p256::ecdsa::{self, DerSignature};
use p256::pkcs8::{DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, LineEnding};
use proofrun_model::Digest;

/// A signature algorithm for a new key.
#[derive(Clone, Copy)]
pub enum Algorithm {
    P256,
    Ed25519,
}

/// A key that signs statements.
pub enum PrivateKey {
    P256(ecdsa::SigningKey),
    Ed25519(ed25519::SigningKey),
}

/// A key that verifies statements.
pub enum PublicKey {
    P256(ecdsa::VerifyingKey),
    Ed25519(ed25519::VerifyingKey),
}

/// Returns the last PEM block, without the white space that an editor or a CI system's secret field has put around its
/// lines.
fn tidy(pem: &str) -> String {
    let pem = &pem[pem.rfind("-----BEGIN").unwrap_or(0)..];
    pem.lines().map(str::trim).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}

impl PrivateKey {
    pub fn generate(algorithm: Algorithm) -> PrivateKey {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).expect("the system has no source of randomness");
        match algorithm {
            Algorithm::Ed25519 => PrivateKey::Ed25519(secret.into()),
            // One in four billion of these numbers is too large for the curve.
            Algorithm::P256 => ecdsa::SigningKey::from_slice(&secret)
                .map_or_else(|_| PrivateKey::generate(algorithm), PrivateKey::P256),
        }
    }

    /// Reads a key in PKCS #8, or a P-256 key in SEC 1. The error says what the text seems to be instead.
    pub fn from_pem(pem: &str) -> Result<PrivateKey, &'static str> {
        let pem = tidy(pem);
        let p256 = p256::SecretKey::from_pkcs8_pem(&pem).ok().or_else(|| p256::SecretKey::from_sec1_pem(&pem).ok());
        if let Some(key) = p256 {
            Ok(PrivateKey::P256(key.into()))
        } else if let Ok(key) = ed25519::SigningKey::from_pkcs8_pem(&pem) {
            Ok(PrivateKey::Ed25519(key))
        } else if pem.contains("PUBLIC KEY") {
            Err("it is a public key; signing needs the private one")
        } else if pem.contains("ENCRYPTED") {
            Err("it is encrypted; give it decrypted, in a variable, or make one with `proofrun keygen`")
        } else {
            Err("it is not a P-256 or Ed25519 private key in PEM; make one with `proofrun keygen`")
        }
    }

    pub fn to_pem(&self) -> String {
        let pem = match self {
            PrivateKey::P256(key) => key.to_pkcs8_pem(LineEnding::LF),
            // The public half is left out, because OpenSSL 3.0 cannot read the form that has one.
            PrivateKey::Ed25519(key) => ed25519::pkcs8::KeypairBytes { secret_key: key.to_bytes(), public_key: None }
                .to_pkcs8_pem(LineEnding::LF),
        };
        pem.expect("a valid key can be encoded").to_string()
    }

    pub fn public(&self) -> PublicKey {
        match self {
            PrivateKey::P256(key) => PublicKey::P256(*key.verifying_key()),
            PrivateKey::Ed25519(key) => PublicKey::Ed25519(key.verifying_key()),
        }
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        match self {
            PrivateKey::P256(key) => Signer::<DerSignature>::sign(key, message).as_bytes().into(),
            PrivateKey::Ed25519(key) => key.sign(message).to_vec(),
        }
    }
}

impl PublicKey {
    pub fn from_pem(pem: &str) -> Result<PublicKey, &'static str> {
        let pem = tidy(pem);
        if let Ok(key) = ecdsa::VerifyingKey::from_public_key_pem(&pem) {
            Ok(PublicKey::P256(key))
        } else if let Ok(key) = ed25519::VerifyingKey::from_public_key_pem(&pem) {
            Ok(PublicKey::Ed25519(key))
        } else if pem.contains("PRIVATE KEY") {
            Err("it is a private key; verifying needs the public one, NAME.pub")
        } else {
            Err("it is not a P-256 or Ed25519 public key in PEM")
        }
    }

    fn document(&self) -> p256::pkcs8::Document {
        let document = match self {
            PublicKey::P256(key) => key.to_public_key_der(),
            PublicKey::Ed25519(key) => key.to_public_key_der(),
        };
        document.expect("a valid key can be encoded")
    }

    pub fn to_pem(&self) -> String {
        self.document().to_pem("PUBLIC KEY", LineEnding::LF).expect("a valid key can be encoded")
    }

    /// Returns the digest of the key's DER form.
    pub fn fingerprint(&self) -> Digest {
        Digest::of(self.document().as_bytes())
    }

    /// Returns the key's name in an envelope, which is the fingerprint that OpenSSH gives it. cosign ignores a
    /// signature with any other name.
    pub(crate) fn id(&self) -> String {
        let fields: Vec<Vec<u8>> = match self {
            PublicKey::P256(key) => {
                vec!["ecdsa-sha2-nistp256".into(), "nistp256".into(), key.to_sec1_point(false).as_bytes().into()]
            }
            PublicKey::Ed25519(key) => vec!["ssh-ed25519".into(), key.as_bytes().into()],
        };
        let encoded: Vec<u8> =
            fields.iter().flat_map(|field| [&(field.len() as u32).to_be_bytes(), &field[..]].concat()).collect();
        format!("SHA256:{}", BASE64_STANDARD_NO_PAD.encode(Digest::of(encoded)))
    }

    /// Whether `signature` is this key's signature of `message`.
    pub(crate) fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        match self {
            // DSSE leaves the form open: most write DER, and its own test vectors the two bare numbers.
            PublicKey::P256(key) => {
                let forms = [ecdsa::Signature::from_der(signature), ecdsa::Signature::from_slice(signature)];
                forms.iter().flatten().any(|signature| key.verify(message, signature).is_ok())
            }
            PublicKey::Ed25519(key) => ed25519::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(message, &signature).is_ok()),
        }
    }
}
