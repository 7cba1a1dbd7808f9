//! Blending, comparing and transposing with AVX2.
//!
//! A weight is too wide for the 16-bit multiplies, so it is split as `high * 2^16 + low`. The two
//! sums are joined before they are rounded, which gives the bits of the 32-bit sum.

use std::arch::x86_64::*;

use super::passes::{SourceRows, VECTOR_BYTES, blocks};
use super::weights::{AxisWeights, PRECISION, WeightSpan};

/// An axis's weights two by two, as their low halves and their high bytes, ready to broadcast.
pub struct WeightPairs(Vec<[i32; 2]>);

impl WeightPairs {
    /// `None` without AVX2, or if two high bytes are so large that their products could saturate.
    pub fn new(axis: &AxisWeights) -> Option<WeightPairs> {
        if !feedmill_core::simd::has_avx2() {
            return None;
        }
        let mut most = 0;
        let pair = |&[a, b]: &[i32; 2]| {
            let [high_a, high_b] = [a, b].map(|weight| ((weight >> 15) + 1) >> 1);
            most = most.max(high_a.abs() + high_b.abs());
            let high = (high_a & 0xff) | (high_b & 0xff) << 8;
            [(a & 0xffff) | b << 16, high | high << 16]
        };
        let pairs = axis.weights.as_chunks().0.iter().map(pair).collect();
        (most < 128).then_some(WeightPairs(pairs))
    }
}

/// As [`super::passes::blend`], for a `length` of at least [`VECTOR_BYTES`].
///
/// # Safety
/// `length` is that of the rows.
#[target_feature(enable = "avx2")]
pub unsafe fn blend(
    rows: SourceRows,
    length: usize,
    spans: &[WeightSpan],
    pairs: &WeightPairs,
    target: &mut [u8],
    stride: usize,
) {
    assert!(length >= VECTOR_BYTES);
    let zero = _mm256_setzero_si256();
    for (span, row) in spans.iter().zip(target.chunks_mut(stride)) {
        let ((source, starts), row) = (rows.of(span), &mut row[..length]);
        let last = starts.len() - 1;
        if starts[0] == starts[last] && span.is_whole {
            row.copy_from_slice(&source[starts[0]..][..length]);
            continue;
        }
        let (twos, pairs) = (starts.as_chunks::<2>().0, &pairs.0[span.weights.start / 2..]);
        for x in blocks(length, VECTOR_BYTES) {
            let (mut lows, mut highs) = ([_mm256_set1_epi32(1 << (PRECISION - 1)); 4], [zero; 2]);
            let mut add = |[a, b]: [usize; 2], [low, high]: &[i32; 2]| {
                // SAFETY: `x + VECTOR_BYTES <= length`, and `SourceRows` has that many bytes from each start.
                let load = |at| unsafe { _mm256_loadu_si256(source.as_ptr().add(at + x).cast()) };
                let (a, b) = (load(a), load(b));
                let (low, high) = (_mm256_set1_epi32(*low), _mm256_set1_epi32(*high));
                let mut add = |half: usize, bytes| {
                    highs[half] = _mm256_add_epi16(highs[half], _mm256_maddubs_epi16(bytes, high));
                    let first = _mm256_madd_epi16(_mm256_unpacklo_epi8(bytes, zero), low);
                    let second = _mm256_madd_epi16(_mm256_unpackhi_epi8(bytes, zero), low);
                    lows[2 * half] = _mm256_add_epi32(lows[2 * half], first);
                    lows[2 * half + 1] = _mm256_add_epi32(lows[2 * half + 1], second);
                };
                add(0, _mm256_unpacklo_epi8(a, b));
                add(1, _mm256_unpackhi_epi8(a, b));
            };
            for (&two, pair) in twos.iter().zip(pairs) {
                add(two, pair);
            }
            if last % 2 == 0 {
                add([starts[last]; 2], &pairs[last / 2]);
            }
            let join = |first, second, high| {
                let (first, second) = (_mm256_srai_epi32(first, 16), _mm256_srai_epi32(second, 16));
                let sum = _mm256_add_epi16(_mm256_packs_epi32(first, second), high);
                _mm256_srai_epi16(sum, PRECISION as i32 - 16)
            };
            let halves = (join(lows[0], lows[1], highs[0]), join(lows[2], lows[3], highs[1]));
            let bytes = _mm256_packus_epi16(halves.0, halves.1);
            // SAFETY: `x + VECTOR_BYTES <= length`, the length of `row`.
            unsafe { _mm256_storeu_si256(row.as_mut_ptr().add(x).cast(), bytes) };
        }
    }
}

/// Whether two rows of at least [`VECTOR_BYTES`] bytes differ, with no branch on their content.
#[inline]
#[target_feature(enable = "avx2")]
pub fn differ(a: &[u8], b: &[u8]) -> bool {
    assert!(a.len() >= VECTOR_BYTES && a.len() == b.len());
    // SAFETY: it is called with `x + VECTOR_BYTES <= a.len()`, which is the length of both.
    let changes = |x: usize| unsafe {
        let load = |row: &[u8]| _mm256_loadu_si256(row.as_ptr().add(x).cast());
        _mm256_xor_si256(load(a), load(b))
    };
    let (mut x, last) = (0, a.len() - VECTOR_BYTES);
    let mut all = changes(last);
    while x < last {
        (all, x) = (_mm256_or_si256(all, changes(x)), x + VECTOR_BYTES);
    }
    _mm256_testz_si256(all, all) == 0
}

/// As [`super::passes::transpose`], for at least [`VECTOR_BYTES`] rows of 16 bytes.
#[target_feature(enable = "avx2")]
pub fn transpose(source: &[u8], [height, width]: [usize; 2], target: &mut [u8]) {
    assert!(height >= VECTOR_BYTES && width >= 16);
    let (source, target) =
        (source[..width * height].as_ptr(), target[..width * height].as_mut_ptr());
    // Four rounds of this turn each half of the vectors, a square of 16 bytes, on its side.
    let weave = |rows: [__m256i; 16]| {
        let mut woven = rows;
        for at in 0..8 {
            woven[2 * at] = _mm256_unpacklo_epi8(rows[at], rows[at + 8]);
            woven[2 * at + 1] = _mm256_unpackhi_epi8(rows[at], rows[at + 8]);
        }
        woven
    };
    for top in blocks(height, VECTOR_BYTES) {
        for left in blocks(width, 16) {
            let mut rows = [_mm256_setzero_si256(); 16];
            for (y, row) in (top..).zip(&mut rows) {
                // SAFETY: `left + 16 <= width` and `y + 16 < height`, so this is in `source`.
                *row = unsafe {
                    let upper = source.add(y * width + left);
                    _mm256_loadu2_m128i(upper.add(16 * width).cast(), upper.cast())
                };
            }
            for (x, column) in (left..left + 16).zip(weave(weave(weave(weave(rows))))) {
                // SAFETY: `x < width` and `top + VECTOR_BYTES <= height`, so this is in `target`.
                unsafe { _mm256_storeu_si256(target.add(x * height + top).cast(), column) };
            }
        }
    }
}
