//! The two passes of a resize.
//!
//! Blending whole rows suits SIMD, and blending along a row does not. So the pass across turns a
//! strip of rows on its side, blends it as the pass down does, and turns it back.

#[cfg(target_arch = "x86_64")]
use super::avx2;
use super::weights::{Axis, PRECISION};

/// The bytes that are blended at once, and so the rows in a strip.
pub const LANES: usize = 32;

/// The starts of blocks of `size` that cover `length`, which is no shorter. The last may overlap.
pub fn blocks(length: usize, size: usize) -> impl Iterator<Item = usize> {
    (0..length.div_ceil(size)).map(move |block| (block * size).min(length - size))
}

/// Resamples the height of rows of `length` bytes.
pub fn down(pixels: &[u8], stride: usize, length: usize, axis: &Axis) -> Vec<u8> {
    let mut result = vec![0; axis.spans.len() * length];
    Blender::new(axis).blend(pixels, stride, length, &mut result);
    result
}

/// Resamples the width of `height` rows.
pub fn across(
    pixels: &[u8],
    stride: usize,
    height: usize,
    channels: usize,
    axis: &Axis,
) -> Vec<u8> {
    let (before, after) = (axis.needs.len() * channels, axis.spans.len() * channels);
    let (blender, rows) = (Blender::new(axis), height.min(LANES));
    let mut result = vec![0; height * after];
    let (mut strip, mut blended) = (vec![0; before * rows], vec![0; after * rows]);
    for top in blocks(height, rows) {
        transpose(&pixels[top * stride..], stride, [rows, before], &mut strip);
        blender.blend(&strip, channels * rows, channels * rows, &mut blended);
        transpose(&blended, rows, [after, rows], &mut result[top * after..]);
    }
    result
}

/// Writes the columns of `source` as the rows of `target`, end to end.
fn transpose(source: &[u8], stride: usize, [height, width]: [usize; 2], target: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    if height >= 16 && width >= LANES && is_x86_feature_detected!("avx2") {
        // SAFETY: The processor has AVX2.
        return unsafe { avx2::transpose(source, stride, [height, width], target) };
    }
    for y in 0..height {
        for (column, &byte) in target.chunks_exact_mut(height).zip(&source[y * stride..][..width]) {
            column[y] = byte;
        }
    }
}

/// An axis's weights, in the form that this processor blends fastest.
struct Blender<'a> {
    axis: &'a Axis,
    #[cfg(target_arch = "x86_64")]
    pairs: Option<avx2::Pairs>,
}

impl Blender<'_> {
    fn new(axis: &Axis) -> Blender<'_> {
        Blender {
            axis,
            #[cfg(target_arch = "x86_64")]
            pairs: avx2::Pairs::new(axis),
        }
    }

    /// Writes a row of `length` bytes for each span, from rows that are `stride` apart.
    fn blend(&self, source: &[u8], stride: usize, length: usize, target: &mut [u8]) {
        #[cfg(target_arch = "x86_64")]
        if let Some(pairs) = self.pairs.as_ref().filter(|_| length >= LANES) {
            // SAFETY: `Pairs::new` gives `None` unless the processor has AVX2.
            return unsafe { avx2::blend(source, stride, length, self.axis, pairs, target) };
        }
        blend(source, stride, length, self.axis, target);
    }
}

/// As [`Blender::blend`], on any processor.
pub fn blend(source: &[u8], stride: usize, length: usize, axis: &Axis, target: &mut [u8]) {
    let mut sums = vec![0i32; length];
    for (span, row) in axis.spans.iter().zip(target.chunks_exact_mut(length)) {
        sums.fill(1 << (PRECISION - 1));
        for (y, &weight) in (span.first..).zip(axis.weights_of(span)) {
            for (sum, &byte) in sums.iter_mut().zip(&source[y * stride..][..length]) {
                *sum = sum.wrapping_add(i32::from(byte).wrapping_mul(weight));
            }
        }
        for (byte, sum) in row.iter_mut().zip(&sums) {
            *byte = (sum >> PRECISION).clamp(0, 255) as u8;
        }
    }
}
