//! One bit for each byte of a text, so that patterns can be sought 64 bytes at a time.

use std::ops::Range;

use wide::{u8x16, u64x2};

/// A set of positions in a text, with one bit for each byte. The last word is always clear, so that looking ahead needs
/// no test.
pub(crate) struct Bits(Vec<u64>);

/// Returns all ones in each byte that is from `first` to `last`.
#[inline(always)]
pub(crate) fn within(bytes: u8x16, first: u8, last: u8) -> u8x16 {
    let offset = bytes - u8x16::splat(first);
    offset.min(u8x16::splat(last - first)).simd_eq(offset)
}

/// Returns all ones in each byte that equals `byte`.
#[inline(always)]
pub(crate) fn equal(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

impl Bits {
    /// Marks the bytes that pass each of `N` tests. It makes several sets at once, because they share most of their
    /// work.
    #[inline(always)]
    pub fn of<const N: usize>(bytes: &[u8], tests: impl Fn(u8x16) -> [u8x16; N]) -> [Bits; N] {
        let (blocks, rest) = bytes.as_chunks::<64>();
        let mut all = [(); N].map(|()| vec![0; blocks.len() + 2]);
        let words = |block: &[u8; 64]| {
            let mut words = [0; N];
            for (index, sixteen) in block.as_chunks().0.iter().enumerate() {
                let masks = tests(u8x16::from_array(*sixteen));
                for (word, mask) in words.iter_mut().zip(masks) {
                    *word |= u64::from(mask.to_bitmask()) << (16 * index);
                }
            }
            words
        };
        for (index, block) in blocks.iter().enumerate() {
            for (bits, word) in all.iter_mut().zip(words(block)) {
                bits[index] = word;
            }
        }
        let mut last = [0; 64];
        last[..rest.len()].copy_from_slice(rest);
        for (bits, word) in all.iter_mut().zip(words(&last)) {
            bits[blocks.len()] = word & ((1 << rest.len()) - 1);
        }
        all.map(Bits)
    }

    /// Returns the positions at which a pattern starts. `pattern` shifts the bits to look ahead by up to 32 bytes.
    #[inline(always)]
    pub fn matching(&self, pattern: impl Fn(u64x2) -> u64x2) -> Bits {
        // Each lane answers for its low half.
        let word = |two: &[u64]| {
            let [low, high] = pattern(u64x2::from_array([two[0], two[0] >> 32 | two[1] << 32])).to_array();
            low & u64::from(u32::MAX) | high << 32
        };
        Bits(self.0.windows(2).map(word).chain([0]).collect())
    }

    pub fn and(mut self, other: &Bits) -> Bits {
        for (word, other) in self.0.iter_mut().zip(&other.0) {
            *word &= other;
        }
        self
    }

    /// Visits each set bit, unless `other` has the one before it.
    #[inline(always)]
    pub fn each_not_after(&self, other: &Bits, mut visit: impl FnMut(usize)) {
        let mut carried = 0;
        for (index, (own, other)) in self.0.iter().zip(&other.0).enumerate() {
            let mut word = own & !(other << 1 | carried);
            carried = other >> 63;
            while word != 0 {
                visit(index * 64 + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }

    /// Counts the set bits in a range. The count is exact below three, and is three or more otherwise.
    pub fn count_few(&self, range: Range<usize>) -> usize {
        let in_word = |at: usize| {
            let word = self.0[at / 64] >> (at % 64) | self.0[at / 64 + 1] << 1 << (63 - at % 64);
            let one = word & u64::MAX >> 64usize.saturating_sub(range.end - at);
            let two = one & one.wrapping_sub(1);
            [one, two, two & two.wrapping_sub(1)].into_iter().filter(|left| *left != 0).count()
        };
        range.clone().step_by(64).map(in_word).sum()
    }

    /// Returns the first set position at or after `from`.
    pub fn next_set(&self, from: usize) -> Option<usize> {
        self.next(from, 0)
    }

    /// Returns the first clear position at or after `from`. There always is one, because the bit after the last byte is
    /// clear.
    pub fn next_clear(&self, from: usize) -> usize {
        self.next(from, u64::MAX).unwrap_or(from)
    }

    #[inline(always)]
    fn next(&self, from: usize, flip: u64) -> Option<usize> {
        let mut index = from / 64;
        let mut word = (self.0.get(from / 64)? ^ flip) & u64::MAX << (from % 64);
        while word == 0 {
            index += 1;
            word = self.0.get(index)? ^ flip;
        }
        Some(index * 64 + word.trailing_zeros() as usize)
    }
}

/// Marks where a bit is set `2^doublings` times in a row, at a distance of `stride`.
#[inline(always)]
pub(crate) fn repeated(bits: u64x2, stride: u32, doublings: u32) -> u64x2 {
    (0..doublings).fold(bits, |bits, step| bits & bits >> (stride << step))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn agrees_with_a_plain_search(text in "[abc]{0,200}", from in 0..200usize, stride in 1..=32u32) {
            let bytes = text.as_bytes();
            let from = from.min(text.len());
            let [bits] = Bits::of(bytes, |bytes| [within(bytes, b'a', b'b')]);
            let is_set = |at: usize| bytes.get(at).is_some_and(|byte| *byte != b'c');
            let twice = bits.matching(|bits| repeated(bits, stride, 1));
            prop_assert_eq!(twice.next_set(from), (from..bytes.len()).find(|at| is_set(*at) && is_set(at + stride as usize)));
            prop_assert_eq!(Some(bits.next_clear(from)), (from..).find(|at| !is_set(*at)));
            prop_assert_eq!(bits.count_few(from..bytes.len()).min(3), (from..bytes.len()).filter(|at| is_set(*at)).count().min(3));
        }
    }
}
