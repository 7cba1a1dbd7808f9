//! The two loops of a resize: blending rows, and turning them into columns.

use std::ops::Range;

#[cfg(target_arch = "x86_64")]
use super::avx2;
use super::weights::{AxisWeights, PRECISION, WeightSpan};

/// The bytes that are blended at once, and so the rows in a strip.
pub const VECTOR_BYTES: usize = 32;

/// The starts of blocks of `size` that cover `length`, which is no shorter. The last may overlap.
#[cfg(target_arch = "x86_64")]
pub fn blocks(length: usize, size: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(size)).map(move |block| (block * size).min(length - size))
}

/// Rows of one length, in order. Neighbours that are equal may be stored once.
#[derive(Clone, Copy)]
pub struct SourceRows<'a> {
    bytes: &'a [u8],
    starts: &'a [usize],
    /// The number of the first row.
    first: usize,
    length: usize,
}

impl<'a> SourceRows<'a> {
    /// # Panics
    /// The starts are out of order, or a row is not within `bytes`.
    pub fn new(
        bytes: &'a [u8],
        starts: &'a [usize],
        first: usize,
        length: usize,
    ) -> SourceRows<'a> {
        assert!(starts.is_sorted() && bytes[starts[starts.len() - 1]..].len() >= length);
        SourceRows { bytes, starts, first, length }
    }

    pub fn row(&self, y: usize) -> &'a [u8] {
        &self.bytes[self.starts[y - self.first]..][..self.length]
    }

    /// The bytes, and where the rows of a span start in them. Each has the whole length.
    #[inline]
    pub fn of(&self, span: &WeightSpan) -> (&'a [u8], &'a [usize]) {
        (self.bytes, &self.starts[span.first - self.first..][..span.weights.len()])
    }
}

/// Resamples the height of rows of `length` bytes.
pub fn down(pixels: &[u8], stride: usize, length: usize, axis: &AxisWeights) -> Vec<u8> {
    let starts: Vec<_> = (0..axis.needs.len()).map(|y| y * stride).collect();
    let (rows, mut result) =
        (SourceRows::new(pixels, &starts, 0, length), vec![0; axis.spans.len() * length]);
    Blender::new(axis).blend(rows, 0..axis.spans.len(), &mut result, length);
    result
}

/// Writes the columns of `source` as the rows of `target`. Neither has gaps.
pub fn transpose(source: &[u8], [height, width]: [usize; 2], target: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if height >= VECTOR_BYTES && width >= 16 && feedmill_core::simd::has_avx2() {
        // SAFETY: The processor has AVX2.
        return unsafe { avx2::transpose(source, [height, width], target) };
    }
    for (y, row) in source.chunks_exact(width).take(height).enumerate() {
        for (column, &byte) in target.chunks_exact_mut(height).zip(row) {
            column[y] = byte;
        }
    }
}

/// An axis's weights, in the form that this processor blends fastest.
pub struct Blender<'a> {
    axis: &'a AxisWeights,
    #[cfg(target_arch = "x86_64")]
    pairs: Option<avx2::WeightPairs>,
}

impl Blender<'_> {
    pub fn new(axis: &AxisWeights) -> Blender<'_> {
        Blender {
            axis,
            #[cfg(target_arch = "x86_64")]
            pairs: avx2::WeightPairs::new(axis),
        }
    }

    /// Writes a row for each of `spans`, `stride` bytes apart.
    pub fn blend(&self, rows: SourceRows, spans: Range<usize>, target: &mut [u8], stride: usize) {
        let spans = &self.axis.spans[spans];
        #[cfg(target_arch = "x86_64")]
        if let Some(pairs) = self.pairs.as_ref().filter(|_| rows.length >= VECTOR_BYTES) {
            // SAFETY: `WeightPairs::new` gives `None` unless the processor has AVX2, and this is the
            // length of the rows.
            return unsafe { avx2::blend(rows, rows.length, spans, pairs, target, stride) };
        }
        blend(rows, spans, self.axis, target, stride);
    }
}

/// As [`Blender::blend`], on any processor.
pub fn blend(
    rows: SourceRows,
    spans: &[WeightSpan],
    axis: &AxisWeights,
    target: &mut [u8],
    stride: usize,
) {
    let mut sums = vec![0i32; rows.length];
    for (span, row) in spans.iter().zip(target.chunks_mut(stride)) {
        sums.fill(1 << (PRECISION - 1));
        let (bytes, starts) = rows.of(span);
        for (&start, &weight) in starts.iter().zip(axis.weights_of(span)) {
            for (sum, &byte) in sums.iter_mut().zip(&bytes[start..]) {
                *sum = sum.wrapping_add(i32::from(byte).wrapping_mul(weight));
            }
        }
        for (byte, sum) in row.iter_mut().zip(&sums) {
            *byte = (sum >> PRECISION).clamp(0, 255) as u8;
        }
    }
}
