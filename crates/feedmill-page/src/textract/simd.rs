//! Tests 32 bytes at once, and gives a bit for each, with the first byte's lowest.

use wide::u8x16;

/// The bytes that are tested at once.
pub type Vector = [u8; 32];

/// The `N` bytes at `at`, if there are so many. It takes one comparison, where slicing takes two.
#[inline(always)]
pub fn bytes_at<const N: usize>(file: &[u8], at: usize) -> Option<&[u8; N]> {
    if at >= file.len().saturating_sub(N - 1) {
        return None;
    }
    // SAFETY: `at + N` is at most the length.
    Some(unsafe { &*file.as_ptr().add(at).cast() })
}

/// The vector instructions to use. Each method is inlined, and so compiled as its caller is.
pub trait Simd: Copy {
    /// The bytes that `a` and `b` have in common.
    fn same(self, a: &Vector, b: &Vector) -> u32;

    /// The bytes from `low` to `high`.
    fn between(self, vector: &Vector, low: u8, high: u8) -> u32;

    #[inline(always)]
    fn equal(self, vector: &Vector, byte: u8) -> u32 {
        self.same(vector, &[byte; 32])
    }

    /// Sets each bit at or below which an odd number are set.
    #[inline(always)]
    fn odd_so_far(self, bits: u64) -> u64 {
        [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
    }

    /// Whether two vectors of `a` equal those of `b` wherever `masks` has ones.
    #[inline(always)]
    fn same_under(self, a: &[Vector], b: &[Vector; 2], masks: &[Vector; 2]) -> bool {
        let differences = |at: usize| {
            let quarter = |blocks: &[Vector]| half(&blocks[at / 2], at % 2);
            (quarter(a) ^ quarter(b)) & quarter(masks)
        };
        differences(0) | differences(1) | differences(2) | differences(3) == u8x16::splat(0)
    }

    /// The numbers that these digits spell.
    #[inline(always)]
    fn numbers(self, digits: [[u8; 8]; 4]) -> [u32; 4] {
        digits.map(|digits| {
            let mut value = u64::from_le_bytes(digits) & 0x0f0f_0f0f_0f0f_0f0f;
            value = (value * 10 + (value >> 8)) & 0x00ff_00ff_00ff_00ff;
            value = (value * 100 + (value >> 16)) & 0x0000_ffff_0000_ffff;
            (value as u32) * 10_000 + (value >> 32) as u32
        })
    }
}

/// The 16-byte vectors that every processor has.
#[derive(Clone, Copy)]
pub struct Portable;

#[inline(always)]
fn half(vector: &Vector, which: usize) -> u8x16 {
    u8x16::from_array(vector.as_chunks().0[which])
}

impl Simd for Portable {
    #[inline(always)]
    fn same(self, a: &Vector, b: &Vector) -> u32 {
        let bits = |which| half(a, which).simd_eq(half(b, which)).to_bitmask();
        bits(0) | bits(1) << 16
    }

    #[inline(always)]
    fn between(self, vector: &Vector, low: u8, high: u8) -> u32 {
        let bits = |which| {
            let above = half(vector, which) - u8x16::splat(low);
            above.min(u8x16::splat(high - low)).simd_eq(above).to_bitmask()
        };
        bits(0) | bits(1) << 16
    }
}

#[cfg(target_arch = "x86_64")]
pub use self::x86::Avx2;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Simd, Vector};

    /// Proof that the processor has AVX2, BMI1, BMI2, POPCNT and carry-less multiplication.
    #[derive(Clone, Copy)]
    pub struct Avx2(());

    impl Avx2 {
        pub fn detect() -> Option<Avx2> {
            (feedmill_core::simd::has_avx2() && is_x86_feature_detected!("pclmulqdq"))
                .then_some(Avx2(()))
        }

        /// Runs `work`, with what is inlined into it compiled for these features.
        #[inline(always)]
        pub fn run<R>(self, work: impl FnOnce() -> R) -> R {
            #[target_feature(enable = "avx2,bmi1,bmi2,popcnt,pclmulqdq")]
            fn enabled<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            // SAFETY: `detect` found these features.
            unsafe { enabled(work) }
        }
    }

    impl Simd for Avx2 {
        #[inline(always)]
        fn same(self, a: &Vector, b: &Vector) -> u32 {
            // SAFETY: `detect` found AVX2, and each load is of a whole vector.
            unsafe {
                let a = _mm256_loadu_si256(a.as_ptr().cast());
                let b = _mm256_loadu_si256(b.as_ptr().cast());
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(a, b)) as u32
            }
        }

        #[inline(always)]
        fn between(self, vector: &Vector, low: u8, high: u8) -> u32 {
            // The range is moved to the top of the signed bytes, where one comparison finds it.
            let (shift, below) = (127u8.wrapping_sub(high), 126 - (high - low));
            // SAFETY: `detect` found AVX2, and the load is of a whole vector.
            unsafe {
                let vector = _mm256_loadu_si256(vector.as_ptr().cast());
                let moved = _mm256_add_epi8(vector, _mm256_set1_epi8(shift as i8));
                _mm256_movemask_epi8(_mm256_cmpgt_epi8(moved, _mm256_set1_epi8(below as i8))) as u32
            }
        }

        #[inline(always)]
        fn odd_so_far(self, bits: u64) -> u64 {
            // SAFETY: `detect` found carry-less multiplication.
            unsafe {
                let bits = _mm_cvtsi64_si128(bits.cast_signed());
                _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(bits, _mm_set1_epi8(-1)))
                    .cast_unsigned()
            }
        }

        #[inline(always)]
        fn same_under(self, a: &[Vector], b: &[Vector; 2], masks: &[Vector; 2]) -> bool {
            // SAFETY: `detect` found AVX2, and each load is of a whole vector.
            unsafe {
                let load = |vector: &Vector| vector.as_ptr().cast::<__m256i>().read_unaligned();
                let low =
                    _mm256_and_si256(_mm256_xor_si256(load(&a[0]), load(&b[0])), load(&masks[0]));
                let high =
                    _mm256_and_si256(_mm256_xor_si256(load(&a[1]), load(&b[1])), load(&masks[1]));
                let both = _mm256_or_si256(low, high);
                _mm256_testz_si256(both, both) != 0
            }
        }

        #[inline(always)]
        fn numbers(self, digits: [[u8; 8]; 4]) -> [u32; 4] {
            let [a, b, c, d] = digits.map(i64::from_le_bytes);
            // SAFETY: `detect` found AVX2, and any 16 bytes are four numbers.
            unsafe {
                let ones = _mm256_and_si256(_mm256_setr_epi64x(a, b, c, d), _mm256_set1_epi8(15));
                let twos = _mm256_maddubs_epi16(ones, _mm256_set1_epi16(1 << 8 | 10));
                let fours = _mm256_madd_epi16(twos, _mm256_set1_epi32(1 << 16 | 100));
                let high = _mm256_extracti128_si256::<1>(fours);
                let fours = _mm_packus_epi32(_mm256_castsi256_si128(fours), high);
                let eights = _mm_madd_epi16(fours, _mm_set1_epi32(1 << 16 | 10_000));
                std::mem::transmute::<__m128i, [u32; 4]>(eights)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn check(simd: impl Simd, numbers: [u32; 4], bits: u64, [at, length]: [usize; 2]) {
        let digits = numbers.map(|number| *format!("{number:08}").as_bytes().as_array().unwrap());
        assert_eq!(simd.numbers(digits), numbers);
        let odd = (0..64).map(|at| u64::from((bits << (63 - at)).count_ones() % 2) << at);
        assert_eq!(simd.odd_so_far(bits), odd.sum());
        let [text, mut other, mut masks] = [[[7; 32]; 2], [[7; 32]; 2], [[0; 32]; 2]];
        other.as_flattened_mut()[at] ^= 1 << (bits % 8);
        masks.as_flattened_mut()[..length].fill(u8::MAX);
        assert_eq!(simd.same_under(&other, &text, &masks), at >= length);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn vectors_give_what_single_items_do(
            numbers in prop::array::uniform4(0..100_000_000u32),
            bits: u64,
            places in [0..64usize, 0..65usize],
        ) {
            check(Portable, numbers, bits, places);
            #[cfg(target_arch = "x86_64")]
            if let Some(simd) = Avx2::detect() {
                check(simd, numbers, bits, places);
            }
            let (file, [at, length]) = ([0; 64], places);
            prop_assert_eq!(bytes_at::<8>(&file[..length], at).is_some(), at + 8 <= length);
        }
    }
}
