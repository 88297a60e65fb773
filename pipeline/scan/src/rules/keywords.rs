//! Finds where any of several hundred keywords starts, at one table look-up a byte.
//!
//! An Aho-Corasick automaton of this size is three times slower, because each step waits for the last, and takes longer
//! to build than a small run takes in all.

const BITS: u32 = 15;
/// Folds case. It also merges some punctuation, which costs only a comparison.
const FOLD: u32 = 0x20_2020;

pub(crate) const MIN_LENGTH: usize = 3;

pub(crate) struct Keyword {
    pub text: Vec<u8>,
    pub any_case: bool,
    /// The caller's.
    pub id: usize,
}

pub(crate) struct Keywords {
    /// By the hash of three bytes, a bit for each class of fourth byte that can follow them in a keyword.
    table: Box<[u8; 1 << BITS]>,
    /// In order of hash.
    sorted: Vec<(usize, Keyword)>,
}

fn hash(word: u32) -> usize {
    (((word | FOLD) << 8).wrapping_mul(0x9e37_79b1) >> (32 - BITS)) as usize
}

fn word_at(bytes: &[u8]) -> u32 {
    u32::from_le_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)))
}

impl Keywords {
    pub fn new(keywords: Vec<Keyword>) -> Keywords {
        let mut table = Box::new([0; 1 << BITS]);
        let mut sorted: Vec<(usize, Keyword)> =
            keywords.into_iter().map(|keyword| (hash(word_at(&keyword.text)), keyword)).collect();
        for (hash, keyword) in &sorted {
            assert!(keyword.text.len() >= MIN_LENGTH);
            table[*hash] |= keyword.text.get(MIN_LENGTH).map_or(u8::MAX, |fourth| 1 << (fourth & 7));
        }
        sorted.sort_by_key(|(hash, _)| *hash);
        Keywords { table, sorted }
    }

    pub fn search(&self, bytes: &[u8], mut found: impl FnMut(&Keyword, usize)) {
        const STRIDE: usize = 16;
        let may_start = |word: u32| u32::from(self.table[hash(word)]) >> (word >> 24 & 7) & 1;
        let mut confirm = |at: usize| {
            let (rest, hash) = (&bytes[at..], hash(word_at(&bytes[at..])));
            let candidates = self.sorted[self.sorted.partition_point(|(other, _)| *other < hash)..]
                .iter()
                .take_while(|(other, _)| *other == hash);
            for (_, keyword) in candidates {
                if rest.get(..keyword.text.len()).is_some_and(|text| {
                    text == keyword.text || keyword.any_case && text.eq_ignore_ascii_case(&keyword.text)
                }) {
                    found(keyword, at);
                }
            }
        };

        let mut at = 0;
        while let Some(block) = bytes[at..].first_chunk::<{ STRIDE + 3 }>() {
            let mut starts = 0;
            for offset in 0..STRIDE {
                starts |= may_start(u32::from_le_bytes([
                    block[offset],
                    block[offset + 1],
                    block[offset + 2],
                    block[offset + 3],
                ])) << offset;
            }
            while starts != 0 {
                confirm(at + starts.trailing_zeros() as usize);
                starts &= starts - 1;
            }
            at += STRIDE;
        }
        (at..bytes.len()).filter(|at| may_start(word_at(&bytes[*at..])) != 0).for_each(confirm);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn finds_what_a_plain_search_finds(words in prop::collection::vec(("[abAB_]{3,5}", any::<bool>()), 1..6), text in "[abAB_]{0,60}") {
            let keywords = words.iter().enumerate().map(|(id, (word, any_case))| Keyword { text: word.clone().into(), any_case: *any_case, id });
            let mut found = Vec::new();
            Keywords::new(keywords.collect()).search(text.as_bytes(), |keyword, at| found.push((at, keyword.id)));
            found.sort();

            let starts = |at: usize, (word, any_case): &(String, bool)| text[at..].starts_with(word) || *any_case && text[at..].to_lowercase().starts_with(&word.to_lowercase());
            let expected: Vec<_> = (0..text.len()).flat_map(|at| (0..words.len()).map(move |id| (at, id))).filter(|(at, id)| starts(*at, &words[*id])).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
