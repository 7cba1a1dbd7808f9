//! Pillow's `Image.transform` with an affine matrix, on RGB images.

use feedmill_core::simd::widest;

use crate::augment::truncate;
use crate::{Image, Size};

/// How a pixel is taken from between others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Interpolation {
    Nearest,
    Bilinear,
    Bicubic,
}

/// Where a moved image gets its pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    /// For those inside the source.
    pub interpolation: Interpolation,
    /// The colour of the others.
    pub fill: [u8; 3],
}

/// Gives a pixel's x and y in the source, from its own `[x, y, 1]`.
type Matrix = [[f64; 3]; 2];

/// How far a cubic reaches beyond the image.
const MARGIN: usize = 2;

pub fn rotate(image: &mut Image, degrees: f64, how: Sampling) {
    let (sin, cos) = (-degrees.rem_euclid(360.0).to_radians()).sin_cos();
    // So that a right angle is exact.
    let [sin, cos] = [sin, cos].map(|part| (part * 1e15).round() / 1e15);
    let (x, y) = (image.size().width as f64 / 2.0, image.size().height as f64 / 2.0);
    warp(image, [[cos, sin, cos * -x + sin * -y + x], [-sin, cos, sin * x + cos * -y + y]], how);
}

pub fn warp(image: &mut Image, matrix: Matrix, how: Sampling) {
    let mut result = vec![how.fill; image.size().area()];
    match how.interpolation {
        Interpolation::Nearest => pick(image, matrix, &mut result),
        Interpolation::Bilinear => blend(image, matrix, &mut result, |d| [0.0, 1.0 - d, d, 0.0]),
        Interpolation::Bicubic => blend(image, matrix, &mut result, |d| {
            let (square, cube) = (d * d, d * d * d);
            [2.0 * square - d - cube, 1.0 - 2.0 * square + cube, d + square - cube, cube - square]
        }),
    }
    *image = Image::new(image.size(), 3, result.into_flattened());
}

/// Takes the nearest pixels. Which those are depends on Pillow's 16 fractional bits.
fn pick(image: &Image, matrix: Matrix, result: &mut [[u8; 3]]) {
    let (Size { height, width }, source) = (image.size(), image.pixels().as_chunks::<3>().0);
    let fixed = matrix.map(|[per_x, per_y, offset]| {
        let terms = [per_x, per_y, offset + per_x * 0.5 + per_y * 0.5];
        terms.map(|term| (term * 65536.0 + 0.5).floor() as i64)
    });
    for (y, row) in result.chunks_exact_mut(width).enumerate() {
        for (x, pixel) in row.iter_mut().enumerate() {
            // A negative place becomes one past any image.
            let [x, y] = fixed.map(|[per_x, per_y, offset]| {
                ((per_x * x as i64 + per_y * y as i64 + offset) >> 16) as usize
            });
            if x < width && y < height {
                *pixel = source[y * width + x];
            }
        }
    }
}

/// The pixels at four bytes each, with the edges repeated over a [`MARGIN`].
fn padded(image: &Image) -> Vec<u8> {
    let Size { height, width } = image.size();
    let mut padded = Vec::with_capacity((height + 2 * MARGIN) * (width + 2 * MARGIN));
    let widen = |&[red, green, blue]: &[u8; 3]| [red, green, blue, 0];
    for y in 0..height + 2 * MARGIN {
        let row = image.view().row(y.saturating_sub(MARGIN).min(height - 1)).as_chunks::<3>().0;
        padded.extend([widen(&row[0]); MARGIN]);
        padded.extend(row.iter().map(widen));
        padded.extend([widen(&row[width - 1]); MARGIN]);
    }
    padded.into_flattened()
}

/// Keeps the errors of float32 from cutting a whole level to the one below.
const NUDGE: f32 = 1e-3;

/// The four by four pixels that are blended into one.
struct Patch<'a> {
    rows: [&'a [u8; 16]; 4],
    down: [f32; 4],
    across: [f32; 4],
}

/// Along one axis, for each pixel of a row: the first of its four, or -1 outside, and their weights.
struct Taps {
    firsts: Vec<i32>,
    weights: [Vec<f32>; 4],
}

/// Blends four by four pixels, by the `weights` for a place this far past the second of four.
#[inline(always)]
fn blend(image: &Image, matrix: Matrix, result: &mut [[u8; 3]], weights: impl Fn(f32) -> [f32; 4]) {
    let (Size { height, width }, source) = (image.size(), padded(image));
    assert!(height.max(width) < 1 << 31, "the image is too large");
    let mut axes = [(); 2]
        .map(|()| Taps { firsts: vec![0; width], weights: [(); 4].map(|()| vec![0.0; width]) });
    for (y, row) in result.chunks_exact_mut(width).enumerate() {
        for ((taps, side), [per_x, per_y, offset]) in
            axes.iter_mut().zip([width, height]).zip(matrix)
        {
            let (Taps { firsts, weights: [a, b, c, d] }, weights) = (taps, &weights);
            widest(
                #[inline(always)]
                move || {
                    let taps = firsts.iter_mut().zip(a).zip(b).zip(c).zip(d);
                    for (x, ((((first, a), b), c), d)) in taps.enumerate() {
                        let x = f64::from(x as i32) + 0.5;
                        let place = per_x * x + per_y * (y as f64 + 0.5) + offset;
                        let whole = (place + 0.5).floor();
                        [*a, *b, *c, *d] = weights((place + 0.5 - whole) as f32);
                        let whole = if (0.0..side as f64).contains(&place) { whole } else { -1.0 };
                        // SAFETY: it is from -1 to the side, which is below 2^31.
                        *first = unsafe { whole.to_int_unchecked() };
                    }
                },
            );
        }
        #[cfg(target_arch = "x86_64")]
        if feedmill_core::simd::has_avx2() {
            // SAFETY: the processor has AVX2.
            unsafe { fill_row_with_avx2(row, &source, &axes) };
            continue;
        }
        fill_row(row, &source, &axes, |patch| patch.blend());
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn fill_row_with_avx2(row: &mut [[u8; 3]], source: &[u8], axes: &[Taps; 2]) {
    fill_row(row, source, axes, |patch| patch.blend_with_avx2());
}

#[inline(always)]
fn fill_row(
    row: &mut [[u8; 3]],
    source: &[u8],
    axes: &[Taps; 2],
    blend: impl Fn(Patch) -> [u8; 3],
) {
    let (width, stride) = (row.len(), (row.len() + 2 * MARGIN) * 4);
    let [across, down] = axes.each_ref().map(|taps| taps.weights.each_ref().map(|w| &w[..width]));
    let (lefts, tops) = (&axes[0].firsts[..width], &axes[1].firsts[..width]);
    for x in 0..width {
        if lefts[x] >= 0 && tops[x] >= 0 {
            let first = &source[tops[x] as usize * stride + lefts[x] as usize * 4..];
            let line = |y: usize| first[y * stride..].first_chunk().expect("the source is padded");
            let of = |[a, b, c, d]: [&[f32]; 4]| [a[x], b[x], c[x], d[x]];
            let rows = [line(0), line(1), line(2), line(3)];
            row[x] = blend(Patch { rows, down: of(down), across: of(across) });
        }
    }
}

impl Patch<'_> {
    fn blend(&self) -> [u8; 3] {
        std::array::from_fn(|channel| {
            let [a, b, c, d] = [0, 1, 2, 3].map(|x| {
                let levels = self.rows.iter().map(|row| f32::from(row[4 * x + channel]));
                levels.zip(self.down).map(|(level, weight)| level * weight).sum::<f32>()
                    * self.across[x]
            });
            truncate::<0, 255>((a + c) + (b + d) + NUDGE) as u8
        })
    }

    /// The same sums in the same order, on two columns at a time.
    #[cfg(target_arch = "x86_64")]
    #[inline]
    #[target_feature(enable = "avx2")]
    fn blend_with_avx2(&self) -> [u8; 3] {
        use std::arch::x86_64::*;

        let mut sums = [_mm256_setzero_ps(); 2];
        for (row, weight) in self.rows.iter().zip(self.down) {
            for (sum, two) in sums.iter_mut().zip(row.as_chunks::<8>().0) {
                let levels = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(i64::from_le_bytes(*two)));
                let weighed = _mm256_mul_ps(_mm256_cvtepi32_ps(levels), _mm256_set1_ps(weight));
                *sum = _mm256_add_ps(*sum, weighed);
            }
        }
        let [a, b, c, d] = self.across;
        let left = _mm256_mul_ps(sums[0], _mm256_setr_ps(a, a, a, a, b, b, b, b));
        let both =
            _mm256_add_ps(left, _mm256_mul_ps(sums[1], _mm256_setr_ps(c, c, c, c, d, d, d, d)));
        let total = _mm_add_ps(_mm256_castps256_ps128(both), _mm256_extractf128_ps::<1>(both));
        let levels = _mm_cvttps_epi32(_mm_add_ps(total, _mm_set1_ps(NUDGE)));
        let words = _mm_packs_epi32(levels, levels);
        let [red, green, blue, _] = _mm_cvtsi128_si32(_mm_packus_epi16(words, words)).to_le_bytes();
        [red, green, blue]
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use feedmill_core::random::Key;

    use super::*;

    #[test]
    fn a_patch_is_blended_alike_with_and_without_avx2() {
        let mut rng = Key::new(0).rng();
        for _ in (0..10_000).filter(|_| feedmill_core::simd::has_avx2()) {
            let levels = [(); 4].map(|()| [(); 16].map(|()| rng.bits() as u8));
            let [down, across] = [(); 2].map(|()| [(); 4].map(|()| rng.unit() as f32 - 0.25));
            let patch = Patch { rows: levels.each_ref(), down, across };
            // SAFETY: the processor has AVX2.
            assert_eq!(patch.blend(), unsafe { patch.blend_with_avx2() });
        }
    }
}
