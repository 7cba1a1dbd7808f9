//! The vectors of AVX2 and of AVX-512 under the same names, so that one text of a loop serves both.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// Whether the processor has AVX-512, with its byte shuffles and dot products.
#[inline]
pub(crate) fn has_avx512() -> bool {
    use std::arch::is_x86_feature_detected as has;
    #[cfg(test)]
    if NARROW_ONLY.get() {
        return false;
    }
    has!("avx512bw") && has!("avx512vl") && has!("avx512vbmi") && has!("avx512vnni")
}

#[cfg(test)]
thread_local! {
    /// Set by tests, so that a processor with AVX-512 tries the loops for AVX2 too.
    pub(crate) static NARROW_ONLY: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
}

/// Whether BMI2's `pdep` is fast. AMD's takes up to hundreds of cycles before Zen 3.
pub(crate) fn deposits_well() -> bool {
    // CPUID takes microseconds in a virtual machine, so it is cached. A lock would not survive `fork`.
    static FAMILY: AtomicU32 = AtomicU32::new(0);
    if FAMILY.load(Relaxed) == 0 {
        let signature = std::arch::x86_64::__cpuid(1).eax;
        FAMILY.store((signature >> 8 & 0xf) + (signature >> 20 & 0xff), Relaxed);
    }
    !(0x15..=0x18).contains(&FAMILY.load(Relaxed))
}

/// Defines these functions twice, in the modules `narrow` and `wide`.
macro_rules! at_each_width {
    ($($function:item)*) => {
        pub(super) mod narrow {
            use super::*;
            use crate::vectors::narrow::*;
            $(#[inline] #[target_feature(enable = "avx2")] $function)*
        }
        pub(super) mod wide {
            use super::*;
            use crate::vectors::wide::*;
            $(#[inline] #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi")] $function)*
        }
    };
}
pub(crate) use at_each_width;

/// Gives each pair of instructions one name.
macro_rules! names {
    ($($name:ident = $narrow:ident | $wide:ident,)*) => {
        mod narrow_names { pub use std::arch::x86_64::{$($narrow as $name),*}; }
        mod wide_names { pub use std::arch::x86_64::{$($wide as $name),*}; }
    };
}

names! {
    Vector = __m256i | __m512i,
    zero = _mm256_setzero_si256 | _mm512_setzero_si512,
    splat8 = _mm256_set1_epi8 | _mm512_set1_epi8,
    splat16 = _mm256_set1_epi16 | _mm512_set1_epi16,
    splat32 = _mm256_set1_epi32 | _mm512_set1_epi32,
    splat128 = _mm256_broadcastsi128_si256 | _mm512_broadcast_i32x4,
    load = _mm256_loadu_si256 | _mm512_loadu_si512,
    store = _mm256_storeu_si256 | _mm512_storeu_si512,
    or = _mm256_or_si256 | _mm512_or_si512,
    xor = _mm256_xor_si256 | _mm512_xor_si512,
    add16 = _mm256_add_epi16 | _mm512_add_epi16,
    sub16 = _mm256_sub_epi16 | _mm512_sub_epi16,
    add32 = _mm256_add_epi32 | _mm512_add_epi32,
    sub32 = _mm256_sub_epi32 | _mm512_sub_epi32,
    mullo16 = _mm256_mullo_epi16 | _mm512_mullo_epi16,
    mulhi16 = _mm256_mulhi_epi16 | _mm512_mulhi_epi16,
    mulhrs16 = _mm256_mulhrs_epi16 | _mm512_mulhrs_epi16,
    madd8 = _mm256_maddubs_epi16 | _mm512_maddubs_epi16,
    madd16 = _mm256_madd_epi16 | _mm512_madd_epi16,
    slli16 = _mm256_slli_epi16 | _mm512_slli_epi16,
    srai16 = _mm256_srai_epi16 | _mm512_srai_epi16,
    srai32 = _mm256_srai_epi32 | _mm512_srai_epi32,
    packs16 = _mm256_packs_epi16 | _mm512_packs_epi16,
    packus16 = _mm256_packus_epi16 | _mm512_packus_epi16,
    packs32 = _mm256_packs_epi32 | _mm512_packs_epi32,
    low8 = _mm256_unpacklo_epi8 | _mm512_unpacklo_epi8,
    high8 = _mm256_unpackhi_epi8 | _mm512_unpackhi_epi8,
    low16 = _mm256_unpacklo_epi16 | _mm512_unpacklo_epi16,
    high16 = _mm256_unpackhi_epi16 | _mm512_unpackhi_epi16,
    low32 = _mm256_unpacklo_epi32 | _mm512_unpacklo_epi32,
    high32 = _mm256_unpackhi_epi32 | _mm512_unpackhi_epi32,
    low64 = _mm256_unpacklo_epi64 | _mm512_unpacklo_epi64,
    high64 = _mm256_unpackhi_epi64 | _mm512_unpackhi_epi64,
    splat_float = _mm256_set1_ps | _mm512_set1_ps,
    load_floats = _mm256_loadu_ps | _mm512_loadu_ps,
    add_floats = _mm256_add_ps | _mm512_add_ps,
    sub_floats = _mm256_sub_ps | _mm512_sub_ps,
    mul_floats = _mm256_mul_ps | _mm512_mul_ps,
    truncate = _mm256_cvttps_epi32 | _mm512_cvttps_epi32,
}

pub(crate) mod narrow {
    use std::arch::x86_64::*;

    pub use super::narrow_names::*;

    pub const BYTES: usize = 32;
    pub type Shift = i32;

    /// Of each 64 bits, `then` where `test` is 0, and `otherwise` elsewhere.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn where_zero(test: Vector, then: Vector, otherwise: Vector) -> Vector {
        _mm256_blendv_epi8(otherwise, then, _mm256_cmpeq_epi64(test, zero()))
    }

    /// Puts in order the bytes that four vectors of 32-bit lanes were packed into.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn in_order(packed: Vector) -> Vector {
        _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))
    }

    /// The bytes at these `places` from `first`.
    ///
    /// # Safety
    /// Half a vector can be read there.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub unsafe fn pick(first: *const u8, places: Vector) -> Vector {
        // SAFETY: the caller vouches for the bytes.
        _mm256_shuffle_epi8(splat128(unsafe { _mm_loadu_si128(first.cast()) }), places)
    }

    /// The pixels of three channels.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn weave(channels: [Vector; 3]) -> [Vector; 3] {
        /// For each third of 16 pixels and each channel, which of its samples go where.
        const PLACES: [[__m128i; 3]; 3] = {
            let (mut places, mut at) = ([[[0x80u8; 16]; 3]; 3], 0);
            while at < 48 {
                places[at / 16][at % 3][at % 16] = at as u8 / 3;
                at += 1;
            }
            // SAFETY: both are plain bytes.
            unsafe { std::mem::transmute(places) }
        };
        let third = |third: usize| {
            let part = |at: usize| _mm256_shuffle_epi8(channels[at], splat128(PLACES[third][at]));
            or(or(part(0), part(1)), part(2))
        };
        let (a, b, c) = (third(0), third(1), third(2));
        [
            _mm256_permute2x128_si256::<0x20>(a, b),
            _mm256_permute2x128_si256::<0x30>(c, a),
            _mm256_permute2x128_si256::<0x31>(b, c),
        ]
    }
}

/// As [`narrow`].
pub(crate) mod wide {
    use std::arch::x86_64::*;

    pub use super::wide_names::*;

    pub const BYTES: usize = 64;
    pub type Shift = u32;

    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn where_zero(test: Vector, then: Vector, otherwise: Vector) -> Vector {
        _mm512_mask_blend_epi64(_mm512_test_epi64_mask(test, test), then, otherwise)
    }

    /// It is its own inverse.
    #[inline]
    #[target_feature(enable = "avx512f")]
    pub fn in_order(packed: Vector) -> Vector {
        let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        _mm512_permutexvar_epi32(order, packed)
    }

    /// # Safety
    /// Half a vector can be read from `first`.
    #[inline]
    #[target_feature(enable = "avx512vbmi")]
    pub unsafe fn pick(first: *const u8, places: Vector) -> Vector {
        // SAFETY: the caller vouches for the bytes.
        let bytes = unsafe { _mm256_loadu_si256(first.cast()) };
        _mm512_permutexvar_epi8(places, _mm512_zextsi256_si512(bytes))
    }

    #[inline]
    #[target_feature(enable = "avx512vbmi")]
    pub fn weave([red, green, blue]: [Vector; 3]) -> [Vector; 3] {
        /// For each byte, the place of its sample: among red and green, or else among blue.
        const PLACES: [Vector; 3] = {
            let (mut places, mut at) = ([0u8; 192], 0);
            while at < 192 {
                places[at] = (at / 3 + at % 3 * 64) as u8;
                at += 1;
            }
            // SAFETY: both are plain bytes.
            unsafe { std::mem::transmute(places) }
        };
        let third = |third: usize| {
            let places = PLACES[third];
            let others = _mm512_permutex2var_epi8(red, places, green);
            _mm512_mask_permutexvar_epi8(others, _mm512_movepi8_mask(places), places, blue)
        };
        [third(0), third(1), third(2)]
    }
}
