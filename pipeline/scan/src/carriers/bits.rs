//! One bit for each byte of a text, so that patterns can be sought 64 bytes at a time.

pub(super) struct Bits(Vec<u64>);

impl Bits {
    /// `test` must have no branches, so that the compiler can apply it to many bytes at once.
    #[inline(always)]
    pub fn of(bytes: &[u8], test: impl Fn(u8) -> bool) -> Bits {
        let word = |block: &[u8; 64]| {
            let flags = block.map(|byte| u8::from(test(byte)));
            // The multiplication gathers the low bit of each of eight bytes in the top one.
            let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            flags.as_chunks().0.iter().enumerate().fold(0, |word, (index, eight)| word | gather(eight) << (8 * index))
        };
        let (blocks, rest) = bytes.as_chunks();
        let last = rest.iter().enumerate().fold(0, |word, (index, byte)| word | u64::from(test(*byte)) << index);
        Bits(blocks.iter().map(word).chain([last]).collect())
    }

    /// Combines words that are aligned by [`Self::ahead`].
    pub fn derive(&self, word: impl Fn(usize) -> u64) -> Bits {
        Bits((0..self.0.len()).map(word).collect())
    }

    /// The word at `index`, in which each bit says what holds `distance` bytes later. `distance` is below 64.
    #[inline(always)]
    pub fn ahead(&self, index: usize, distance: u32) -> u64 {
        ((u128::from(self.0.get(index + 1).copied().unwrap_or(0)) << 64 | u128::from(self.0[index])) >> distance) as u64
    }

    /// Where the bit is set, and again `distance` later.
    pub fn and_ahead(&self, distance: u32) -> Bits {
        self.derive(|index| self.0[index] & self.ahead(index, distance))
    }

    pub fn next_set(&self, from: usize) -> Option<usize> {
        self.next(from, 0)
    }

    /// There always is one, because the bit after the last byte is clear.
    pub fn next_clear(&self, from: usize) -> usize {
        self.next(from, u64::MAX).unwrap_or(from)
    }

    fn next(&self, from: usize, flip: u64) -> Option<usize> {
        let (mut index, mut word) = (from / 64, (self.0.get(from / 64)? ^ flip) & u64::MAX << (from % 64));
        while word == 0 {
            index += 1;
            word = self.0.get(index)? ^ flip;
        }
        Some(index * 64 + word.trailing_zeros() as usize)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn agrees_with_a_plain_search(text in "[ab]{0,200}", from in 0..200usize, distance in 1..64u32) {
            let (bytes, from) = (text.as_bytes(), from.min(text.len()));
            let (bits, is_set) = (Bits::of(bytes, |byte| byte == b'a'), |at: usize| bytes.get(at) == Some(&b'a'));
            prop_assert_eq!(bits.and_ahead(distance).next_set(from), (from..bytes.len()).find(|at| is_set(*at) && is_set(at + distance as usize)));
            prop_assert_eq!(Some(bits.next_clear(from)), (from..).find(|at| !is_set(*at)));
        }
    }
}
