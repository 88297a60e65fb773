//! Made-up secrets, assembled at run time from the templates beside the rules.

use base64::prelude::*;
use serde::Deserialize;

const DIGITS: &str = "0123456789";
const UPPER: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const LOWER: &str = "abcdefghijklmnopqrstuvwxyz";

/// A rule's name, with the templates of a text that it must match and of one that it must not.
#[derive(Deserialize)]
pub struct Template {
    pub name: String,
    pub sample: String,
    pub miss: String,
}

pub fn templates() -> Vec<Template> {
    #[derive(Deserialize)]
    struct File {
        rule: Vec<Template>,
    }
    toml::from_str::<File>(proofrun_scan::RULES).unwrap().rule
}

/// A seeded generator, so that a failure can be repeated.
pub struct Random(u64);

impl Random {
    pub fn new() -> Random {
        Random(std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap()))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    pub fn bytes(&mut self, count: usize) -> Vec<u8> {
        (0..count).map(|_| self.below(256) as u8).collect()
    }

    fn pick(&mut self, alphabets: &[&str], count: usize) -> String {
        let alphabet = alphabets.concat().into_bytes();
        (0..count).map(|_| char::from(alphabet[self.below(alphabet.len())])).collect()
    }

    /// Replaces each placeholder, such as `{a12}`, with that many random characters of that class.
    pub fn fill(&mut self, template: &str) -> String {
        let mut text = String::new();
        let mut rest = template;
        while let Some((before, after)) = rest.split_once('{') {
            text += before;
            let (inside, after_brace) = after.split_once('}').unwrap_or((after, ""));
            let count = inside.get(1..).and_then(|count| count.parse().ok());
            let part = match (inside.chars().next(), count) {
                (Some('a'), Some(count)) => self.pick(&[DIGITS, UPPER, LOWER], count),
                (Some('w'), Some(count)) => self.pick(&[DIGITS, UPPER, LOWER, "-_"], count),
                (Some('b'), Some(count)) => self.pick(&[DIGITS, UPPER, LOWER, "+/"], count),
                (Some('h'), Some(count)) => self.pick(&[DIGITS, "abcdef"], count),
                (Some('l'), Some(count)) => self.pick(&[DIGITS, LOWER], count),
                (Some('u'), Some(count)) => self.pick(&[UPPER, "234567"], count),
                (Some('L'), Some(count)) => self.pick(&[UPPER, LOWER], count),
                (Some('d'), Some(count)) => self.pick(&[&DIGITS[1..]], count),
                (Some('B'), Some(count)) => {
                    BASE64_STANDARD.encode(format!("deploy:7{}", self.pick(&[DIGITS, UPPER, LOWER], count)))
                }
                // Thirty characters and their checksum in base 62.
                (Some('k'), Some(36)) => {
                    let body = self.pick(&[DIGITS, UPPER, LOWER], 30);
                    let digits = [DIGITS, UPPER, LOWER].concat().into_bytes();
                    let digit =
                        |place| char::from(digits[(crc32fast::hash(body.as_bytes()) / 62u32.pow(place) % 62) as usize]);
                    format!("{body}{}", (0..6).rev().map(digit).collect::<String>())
                }
                // The checksum of what precedes it, in hex.
                (Some('g'), Some(8)) => {
                    hex::encode(crc32fast::hash(text.trim_end_matches('_').as_bytes()).to_le_bytes())
                }
                (Some('U'), None) if inside.len() == 1 => self.fill("{h8}-{h4}-4{h3}-a{h3}-{h12}"),
                (Some('p'), None) if inside.len() == 1 => {
                    ["PRIVATE ", "RSA PRIVATE ", "OPENSSH PRIVATE ", "EC PRIVATE "][self.below(4)].into()
                }
                _ => {
                    text.push('{');
                    rest = after;
                    continue;
                }
            };
            text += &part;
            rest = after_brace;
        }
        text + rest
    }
}
