//! Blending and transposing with AVX2.
//!
//! A weight is too wide for the 16-bit multiplies, so it is split as `high * 2^16 + low`. The two
//! sums are joined before they are rounded, which gives the bits of the 32-bit sum.

use std::arch::x86_64::*;

use super::passes::{LANES, blocks};
use super::weights::{Axis, PRECISION};

/// Each span's weights two by two, as their low halves and their high bytes, ready to broadcast.
pub struct Pairs(Vec<[i32; 2]>);

impl Pairs {
    /// `None` without AVX2, or if two high bytes are so large that their products could saturate.
    pub fn new(axis: &Axis) -> Option<Pairs> {
        is_x86_feature_detected!("avx2").then_some(())?;
        let mut pairs = Vec::with_capacity(axis.weights.len() / 2 + axis.spans.len());
        for pair in axis.spans.iter().flat_map(|span| axis.weights_of(span).chunks(2)) {
            let (a, b) = (pair[0], pair.get(1).copied().unwrap_or(0));
            let [high_a, high_b] = [a, b].map(|weight| weight.saturating_add(1 << 15) >> 16);
            (high_a.abs() + high_b.abs() < 128).then_some(())?;
            let high = (high_a & 0xff) | (high_b & 0xff) << 8;
            pairs.push([(a & 0xffff) | b << 16, high | high << 16]);
        }
        Some(Pairs(pairs))
    }
}

/// As [`super::passes::blend`], for a `length` of at least [`LANES`].
#[target_feature(enable = "avx2")]
pub fn blend(
    source: &[u8],
    stride: usize,
    length: usize,
    axis: &Axis,
    pairs: &Pairs,
    target: &mut [u8],
) {
    assert!(length >= LANES);
    let (zero, mut rest) = (_mm256_setzero_si256(), &pairs.0[..]);
    for (span, row) in axis.spans.iter().zip(target.chunks_exact_mut(length)) {
        let pairs;
        (pairs, rest) = rest.split_at(span.weights.len().div_ceil(2));
        let last = (span.weights.len() - 1) * stride;
        let rows = &source[span.first * stride..][..last + length];
        for x in blocks(length, LANES) {
            // SAFETY: `x + LANES <= length` and the offset is at most `last`, so this is in `rows`.
            let load = |offset: usize| unsafe {
                _mm256_loadu_si256(rows.as_ptr().add(offset.min(last) + x).cast())
            };
            let (mut lows, mut highs) = ([_mm256_set1_epi32(1 << (PRECISION - 1)); 4], [zero; 2]);
            let mut offset = 0;
            for &[low, high] in pairs {
                let (a, b) = (load(offset), load(offset + stride));
                offset += 2 * stride;
                let (low, high) = (_mm256_set1_epi32(low), _mm256_set1_epi32(high));
                let mut add = |half: usize, bytes| {
                    highs[half] = _mm256_add_epi16(highs[half], _mm256_maddubs_epi16(bytes, high));
                    let first = _mm256_madd_epi16(_mm256_unpacklo_epi8(bytes, zero), low);
                    let second = _mm256_madd_epi16(_mm256_unpackhi_epi8(bytes, zero), low);
                    lows[2 * half] = _mm256_add_epi32(lows[2 * half], first);
                    lows[2 * half + 1] = _mm256_add_epi32(lows[2 * half + 1], second);
                };
                add(0, _mm256_unpacklo_epi8(a, b));
                add(1, _mm256_unpackhi_epi8(a, b));
            }
            let join = |first, second, high| {
                let (first, second) = (_mm256_srai_epi32(first, 16), _mm256_srai_epi32(second, 16));
                let sum = _mm256_add_epi16(_mm256_packs_epi32(first, second), high);
                _mm256_srai_epi16(sum, PRECISION as i32 - 16)
            };
            let halves = (join(lows[0], lows[1], highs[0]), join(lows[2], lows[3], highs[1]));
            let bytes = _mm256_packus_epi16(halves.0, halves.1);
            // SAFETY: `x + LANES <= length`, the length of `row`.
            unsafe { _mm256_storeu_si256(row.as_mut_ptr().add(x).cast(), bytes) };
        }
    }
}

/// Writes the columns of `source` as the rows of `target`, for at least 16 rows of [`LANES`].
#[target_feature(enable = "avx2")]
pub fn transpose(source: &[u8], stride: usize, [height, width]: [usize; 2], target: &mut [u8]) {
    assert!(height >= 16 && width >= LANES);
    let source = source[..(height - 1) * stride + width].as_ptr();
    let target = target[..width * height].as_mut_ptr();
    // Four rounds of this turn each half of the vectors, a square of 16 bytes, on its side.
    let weave = |rows: [__m256i; 16]| {
        let mut woven = rows;
        for at in 0..8 {
            woven[2 * at] = _mm256_unpacklo_epi8(rows[at], rows[at + 8]);
            woven[2 * at + 1] = _mm256_unpackhi_epi8(rows[at], rows[at + 8]);
        }
        woven
    };
    for left in blocks(width, LANES) {
        for top in blocks(height, 16) {
            let mut rows = [_mm256_setzero_si256(); 16];
            for (y, row) in (top..top + 16).zip(&mut rows) {
                // These are more streams than the processor follows by itself.
                _mm_prefetch(source.wrapping_add(y * stride + left + 192).cast(), _MM_HINT_T1);
                // SAFETY: `y < height` and `left + LANES <= width`, so this is in `source`.
                *row = unsafe { _mm256_loadu_si256(source.add(y * stride + left).cast()) };
            }
            for (x, column) in (left..left + 16).zip(weave(weave(weave(weave(rows))))) {
                // SAFETY: `x + 16 < width` and `top + 16 <= height`, so both are in `target`.
                unsafe {
                    let near = target.add(x * height + top);
                    _mm256_storeu2_m128i(near.add(16 * height).cast(), near.cast(), column);
                }
            }
        }
    }
}
