//! Finds where any of several hundred keywords starts, at one table look-up for every two bytes.
//!
//! An Aho-Corasick automaton of this size is several times slower, because each step waits for the last, and takes longer
//! to build than a small run takes in all.

/// The mask that folds case. It also merges digits and punctuation with letters, which costs only a comparison.
const FOLD: u32 = 0x1f1f_1f1f;
const SLOTS: usize = 1 << 18;

/// The length of the shortest keyword that can be sought.
pub(crate) const MIN_LENGTH: usize = 3;

/// A fixed text to look for.
pub(crate) struct Keyword {
    pub text: Vec<u8>,
    pub any_case: bool,
    /// A number by which the caller knows the keyword.
    pub id: usize,
}

/// A set of keywords, with the two sieves that rule out nearly every place in a text.
pub(crate) struct Keywords {
    /// By the hash of four bytes, a bit for each place at which a keyword may start: one before them, with them, one after.
    may_start: Box<[u8; SLOTS]>,
    /// By the hash of a keyword's first three, four or six bytes, a bit for that length. It is the second, finer sieve.
    heads: Box<[u8; HEADS]>,
    /// By the hash of three bytes, where their entries start. Nearly all are empty, which a processor guesses well.
    buckets: Vec<u32>,
    entries: Vec<Entry>,
}

/// A keyword in its bucket.
struct Entry {
    /// Up to eight bytes of the keyword with case folded, and which of them count.
    head: u64,
    mask: u64,
    keyword: Keyword,
}

const BUCKETS: usize = 1 << 13;
const HEADS: usize = 1 << 15;
const HEAD_LENGTHS: [usize; 3] = [3, 4, 6];
/// How many blocks have their marks gathered before any is looked at.
const BATCH: usize = 8;
const ANY_CASE: u64 = 0x2020_2020_2020_2020;

fn hash(word: u32) -> usize {
    ((word & FOLD).wrapping_mul(0x9e37_79b1) >> (32 - SLOTS.ilog2())) as usize
}

fn bucket(head: u64) -> usize {
    (((head | ANY_CASE) as u32 & 0xff_ffff).wrapping_mul(0x9e37_79b1) >> (32 - BUCKETS.ilog2())) as usize
}

fn head_slot(head: u64, length: usize) -> usize {
    (((head | ANY_CASE) & u64::MAX >> (64 - 8 * length)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - HEADS.ilog2()))
        as usize
}

/// Returns the first eight bytes as one number, padded with zeroes.
fn head_of(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(
        bytes
            .first_chunk()
            .copied()
            .unwrap_or_else(|| std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))),
    )
}

impl Keywords {
    pub fn new(keywords: Vec<Keyword>) -> Keywords {
        let mut may_start: Box<[u8; SLOTS]> = vec![0; SLOTS].try_into().expect("that is its length");
        let mut heads: Box<[u8; HEADS]> = vec![0; HEADS].try_into().expect("that is its length");
        let mut buckets = vec![0; BUCKETS + 1];
        let mut entries = Vec::new();
        for keyword in keywords {
            assert!(keyword.text.len() >= MIN_LENGTH);
            let head = head_of(&keyword.text);
            let mask = u64::MAX >> (64 - 8 * keyword.text.len().min(8));
            let mut mark = |word: u32, place: u8| may_start[hash(word)] |= 1 << place;
            // Only even places are looked at, so a keyword is entered for an even start and for an odd one.
            if keyword.text.len() == MIN_LENGTH {
                for any in 0..32 {
                    mark(head as u32 | any << 24, 1);
                }
            } else {
                mark(head as u32, 1);
            }
            if keyword.text.len() < 5 {
                for any in 0..32 {
                    mark((head as u32) << 8 | any, 2);
                }
            } else {
                mark((head >> 8) as u32, 0);
            }
            let class = HEAD_LENGTHS.iter().rposition(|length| *length <= keyword.text.len()).unwrap_or(0);
            heads[head_slot(head, HEAD_LENGTHS[class])] |= 1 << class;
            buckets[bucket(head) + 1] += 1;
            entries.push(Entry { head: (head | ANY_CASE) & mask, mask, keyword });
        }
        entries.sort_by_key(|entry| bucket(entry.head));
        for index in 0..BUCKETS {
            buckets[index + 1] += buckets[index];
        }
        Keywords { may_start, heads, buckets, entries }
    }

    /// Lists the keywords that `bytes` starts with.
    #[inline(always)]
    pub fn at_start<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = &'a Keyword> {
        let head = head_of(bytes);
        let entries = &self.entries[self.buckets[bucket(head)] as usize..self.buckets[bucket(head) + 1] as usize];
        let keywords = entries
            .iter()
            .filter(move |entry| (head | ANY_CASE) & entry.mask == entry.head)
            .map(|entry| &entry.keyword);
        keywords.filter(|keyword| {
            bytes.get(..keyword.text.len()).is_some_and(|text| {
                if keyword.any_case { text.eq_ignore_ascii_case(&keyword.text) } else { text == keyword.text }
            })
        })
    }

    /// Calls `found` with each keyword in `bytes` and its offset, in order.
    ///
    /// A branch that the processor cannot guess costs more than all else here. So places pass two sieves in batches, and
    /// each sieve writes every place down and only then counts it or not.
    pub fn search(&self, bytes: &[u8], mut found: impl FnMut(&Keyword, usize)) {
        let mut marked = [0u16; 64 * BATCH + 4];
        let mut starts = [0u16; 3 * 64 * BATCH + 1];
        // Two looks may point at the odd place between them.
        let mut last = usize::MAX;
        for base in (0..bytes.len()).step_by(128 * BATCH) {
            let count = self.mark(&bytes[base..], &mut marked);
            let mut passed = 0;
            for offset in &marked[..count] {
                let at = base + usize::from(*offset);
                let mut places = self.may_start[hash(head_of(&bytes[at..]) as u32)];
                while places != 0 {
                    // Both are one more than the start.
                    let (next, next_offset) =
                        (at + places.trailing_zeros() as usize, offset + places.trailing_zeros() as u16);
                    let head = head_of(bytes.get(next.wrapping_sub(1)..).unwrap_or_default());
                    let fits = (0..3)
                        .fold(0, |fits, class| fits | self.heads[head_slot(head, HEAD_LENGTHS[class])] & 1 << class);
                    starts[passed] = next_offset;
                    passed += usize::from(fits != 0);
                    places &= places - 1;
                }
            }
            for at in starts[..passed].iter().filter_map(|next| (base + usize::from(*next)).checked_sub(1)) {
                if std::mem::replace(&mut last, at) != at {
                    for keyword in self.at_start(&bytes[at..]) {
                        found(keyword, at);
                    }
                }
            }
        }
    }

    /// Writes down the even offsets of one batch that are worth a look, and gives their number.
    fn mark(&self, bytes: &[u8], offsets: &mut [u16; 64 * BATCH + 4]) -> usize {
        let mut count = 0;
        for start in (0..bytes.len()).step_by(128).take(BATCH) {
            let mut marks = match bytes[start..].first_chunk() {
                Some(block) => self.marked_in(block),
                None => u64::MAX >> 64usize.saturating_sub((bytes.len() - start).div_ceil(2)),
            };
            let end = count + marks.count_ones() as usize;
            loop {
                for offset in &mut offsets[count..count + 4] {
                    *offset = (start + 2 * marks.trailing_zeros() as usize) as u16;
                    marks &= marks.wrapping_sub(1);
                }
                count += 4;
                if marks == 0 {
                    break;
                }
            }
            count = end;
        }
        count
    }

    /// Returns a bit for each even place that is worth a look. This is the hot loop of the whole scan.
    #[inline(never)]
    fn marked_in(&self, block: &[u8; 128 + 2]) -> u64 {
        let word = |at: usize| u32::from_le_bytes(*block[at..].first_chunk().expect("the block is two bytes longer"));
        let sixteen = |first: usize| {
            let places: [u8; 16] = std::array::from_fn(|index| self.may_start[hash(word(2 * (first + index)))]);
            u64::from(!wide::u8x16::from_array(places).simd_eq(wide::u8x16::splat(0)).to_bitmask() as u16)
        };
        (0..4).fold(0, |marked, index| marked | sixteen(16 * index) << (16 * index))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn finds_what_a_plain_search_finds(words in prop::collection::vec(("[abAB_]{3,6}", any::<bool>()), 1..6), text in "[abAB_]{0,300}|[abAB_]{1020,1030}|[abAB_]{2200}") {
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
