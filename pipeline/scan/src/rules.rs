//! Credential formats. A cheap search for their fixed prefixes decides which regexes are ever compiled.

use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};

/// A name, the prefixes that a match can start with, and the whole pattern.
const FORMATS: [(&str, &[&str], &str); 11] = [
    (
        "private-key",
        &["-----BEGIN "],
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-----(?s:.{0,200}?)[A-Za-z0-9+/]{40}(?s:.*?)(-----END [A-Z ]+-----|\z)",
    ),
    (
        "github-token",
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"],
        r"gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{82,}",
    ),
    ("gitlab-token", &["glpat-"], r"glpat-[\w.-]{20,}"),
    ("aws-access-key", &["AKIA", "ASIA"], r"A[KS]IA[A-Z2-7]{16}"),
    ("google-api-key", &["AIza"], r"AIza[\w-]{35}"),
    ("slack-token", &["xoxb-", "xoxp-"], r"xox[bp]-[0-9]{8,}-[A-Za-z0-9-]{20,}"),
    ("stripe-key", &["sk_live_", "rk_live_"], r"[sr]k_live_[A-Za-z0-9]{24,}"),
    ("npm-token", &["npm_"], r"npm_[A-Za-z0-9]{36,}"),
    ("pypi-token", &["pypi-AgE"], r"pypi-AgE[\w-]{50,}"),
    ("openai-key", &["sk-proj-", "sk-svcacct-"], r"sk-(proj|svcacct)-[\w-]{40,}"),
    ("anthropic-key", &["sk-ant-"], r"sk-ant-[a-z]+[0-9]{2}-[\w-]{80,}"),
];

pub(crate) struct Rules {
    prefixes: AhoCorasick,
    /// For each prefix, its place in `FORMATS`.
    owners: Vec<usize>,
    compiled: [OnceLock<Regex>; FORMATS.len()],
}

impl Rules {
    pub fn built_in() -> Rules {
        let prefixes =
            FORMATS.iter().enumerate().flat_map(|(index, (_, prefixes, _))| prefixes.iter().map(move |p| (*p, index)));
        let (prefixes, owners): (Vec<&str>, Vec<usize>) = prefixes.unzip();
        Rules {
            prefixes: AhoCorasick::new(prefixes).expect("a few short prefixes"),
            owners,
            compiled: Default::default(),
        }
    }

    pub fn search(&self, bytes: &[u8], mut found: impl FnMut(&'static str, Range<usize>)) {
        let mut covered = 0;
        for prefix in self.prefixes.find_iter(bytes) {
            let index = self.owners[prefix.pattern()];
            let (name, _, pattern) = FORMATS[index];
            let compile =
                || RegexBuilder::new(&format!(r"\A(?:{pattern})")).unicode(false).build().expect("a tested rule");
            if prefix.start() >= covered
                && let Some(token) = self.compiled[index].get_or_init(compile).find(&bytes[prefix.start()..])
            {
                covered = prefix.start() + token.end();
                found(name, prefix.start()..covered);
            }
        }
    }
}
