//! Compares 64 bytes at once, giving one bit for each.

/// 64 bytes of text. Bit `i` of each result speaks of byte `i`.
pub trait TextBlock: Copy {
    /// # Safety
    ///
    /// The CPU must support the implementing type.
    unsafe fn load(bytes: &[u8; 64]) -> Self;

    /// The bytes in `low..=high`. Both bounds are ASCII.
    fn within(self, low: u8, high: u8) -> u64;

    /// The bytes equal to an ASCII `byte`.
    #[inline(always)]
    fn equal(self, byte: u8) -> u64 {
        self.within(byte, byte)
    }

    /// The ASCII letters.
    #[inline(always)]
    fn letters(self) -> u64 {
        self.within(b'a', b'z') | self.within(b'A', b'Z')
    }

    /// The bytes that are not ASCII.
    fn high(self) -> u64;

    /// The bytes that start a character of two bytes or more.
    fn leads(self) -> u64;
}

/// Eight bytes to an integer, for any CPU.
#[derive(Clone, Copy)]
pub struct PortableBlock([u64; 8]);

const ONES: u64 = 0x0101_0101_0101_0101;
const TOPS: u64 = ONES << 7;

impl PortableBlock {
    /// Gathers the top bit of each byte of each mapped word.
    #[inline(always)]
    fn gather(self, map: impl Fn(u64) -> u64) -> u64 {
        let byte = |word| (map(word) & TOPS).wrapping_mul(0x0002_0408_1020_4081) >> 56;
        self.0.into_iter().rev().fold(0, |bits, word| bits << 8 | byte(word))
    }
}

impl TextBlock for PortableBlock {
    #[inline(always)]
    unsafe fn load(bytes: &[u8; 64]) -> Self {
        let words = bytes.as_chunks().0;
        PortableBlock(std::array::from_fn(|i| u64::from_le_bytes(words[i])))
    }

    #[inline(always)]
    fn within(self, low: u8, high: u8) -> u64 {
        // Seven bits plus `128 - n` carry into the eighth just when they are at least `n`.
        let at_least = |word: u64, n: u8| (word & !TOPS) + ONES * u64::from(128 - n);
        self.gather(|word| at_least(word, low) & !at_least(word, high + 1) & !word)
    }

    #[inline(always)]
    fn high(self) -> u64 {
        self.gather(|word| word)
    }

    #[inline(always)]
    fn leads(self) -> u64 {
        self.gather(|word| word & word << 1)
    }
}

#[cfg(target_arch = "x86_64")]
pub use x86::Avx2Block;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::asm;
    use std::arch::x86_64::*;

    use super::TextBlock;

    /// Two vectors. A value of this type exists only on a CPU with AVX2.
    #[derive(Clone, Copy)]
    pub struct Avx2Block(__m256i, __m256i);

    impl TextBlock for Avx2Block {
        #[inline(always)]
        unsafe fn load(bytes: &[u8; 64]) -> Self {
            let at = bytes.as_ptr().cast::<__m256i>();
            // SAFETY: the caller vouches for AVX2, and the array holds two vectors.
            unsafe { Avx2Block(_mm256_loadu_si256(at), _mm256_loadu_si256(at.add(1))) }
        }

        #[inline(always)]
        fn within(self, low: u8, high: u8) -> u64 {
            // SAFETY: `self` shows that the CPU has AVX2.
            unsafe {
                // Moving `low` to -128 leaves one signed comparison to do.
                let shift = _mm256_set1_epi8((128 - low) as i8);
                let limit = _mm256_set1_epi8((high - low + 1).wrapping_add(128) as i8);
                let first = _mm256_cmpgt_epi8(limit, _mm256_add_epi8(self.0, shift));
                Avx2Block(first, _mm256_cmpgt_epi8(limit, _mm256_add_epi8(self.1, shift))).high()
            }
        }

        #[inline(always)]
        fn equal(self, byte: u8) -> u64 {
            // SAFETY: `self` shows that the CPU has AVX2.
            unsafe {
                let byte = _mm256_set1_epi8(byte as i8);
                Avx2Block(_mm256_cmpeq_epi8(self.0, byte), _mm256_cmpeq_epi8(self.1, byte)).high()
            }
        }

        #[inline(always)]
        fn letters(self) -> u64 {
            // SAFETY: `self` shows that the CPU has AVX2.
            unsafe {
                let case = _mm256_set1_epi8(0x20);
                Avx2Block(_mm256_or_si256(self.0, case), _mm256_or_si256(self.1, case))
                    .within(b'a', b'z')
            }
        }

        #[inline(always)]
        fn leads(self) -> u64 {
            // SAFETY: `self` shows that the CPU has AVX2.
            let doubled = unsafe {
                Avx2Block(_mm256_add_epi8(self.0, self.0), _mm256_add_epi8(self.1, self.1))
            };
            self.high() & doubled.high()
        }

        #[inline(always)]
        fn high(self) -> u64 {
            // SAFETY: `self` shows that the CPU has AVX2.
            let (first, second) =
                unsafe { (_mm256_movemask_epi8(self.0), _mm256_movemask_epi8(self.1)) };
            let mut bits = u64::from(first as u32) | u64::from(second as u32) << 32;
            // Where the compiler knows that these bits came from a vector, it may turn the shifts
            // that follow into hundreds of moves of single bytes.
            // SAFETY: the code is empty.
            unsafe {
                asm!("/* {0} */", inout(reg) bits, options(pure, nomem, nostack, preserves_flags));
            }
            bits
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// # Safety
    ///
    /// The CPU must support `B`.
    unsafe fn check<B: TextBlock>() {
        for first in 0..=255u8 {
            let bytes: [u8; 64] = std::array::from_fn(|i| first.wrapping_add((i * 37) as u8));
            let expect = |test: &dyn Fn(u8) -> bool| {
                bytes.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(test(byte)))
            };
            // SAFETY: the caller vouches for `B`.
            let block = unsafe { B::load(&bytes) };
            assert_eq!(block.high(), expect(&|byte| !byte.is_ascii()));
            assert_eq!(block.leads(), expect(&|byte| byte >= 0xC0));
            assert_eq!(block.letters(), expect(&|byte| byte.is_ascii_alphabetic()));
            for (low, high) in
                [(0, 0), (9, 13), (32, 32), (48, 57), (33, 126), (0, 127), (127, 127)]
            {
                assert_eq!(block.within(low, high), expect(&|byte| (low..=high).contains(&byte)));
                assert_eq!(block.equal(high), expect(&|byte| byte == high));
            }
        }
    }

    #[test]
    fn every_kind_of_block_agrees_with_a_plain_loop() {
        // SAFETY: portable blocks work on any CPU.
        unsafe { check::<PortableBlock>() };
        #[cfg(target_arch = "x86_64")]
        if feedmill_core::simd::has_avx2() {
            // SAFETY: the CPU has AVX2.
            unsafe { check::<Avx2Block>() };
        }
    }
}
