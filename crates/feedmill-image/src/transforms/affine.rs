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

/// Blends four by four pixels, by the `weights` for a place this far past the second of four.
#[inline(always)]
fn blend(image: &Image, matrix: Matrix, result: &mut [[u8; 3]], weights: impl Fn(f32) -> [f32; 4]) {
    /// Keeps the errors of float32 from cutting a whole level to the one below.
    const NUDGE: f32 = 1e-3;

    let (Size { height, width }, source) = (image.size(), padded(image));
    let stride = (width + 2 * MARGIN) * 4;
    let [across, down] = matrix;
    widest(
        #[inline(always)]
        || {
            for (y, row) in result.chunks_exact_mut(width).enumerate() {
                for (x, pixel) in row.iter_mut().enumerate() {
                    let (x, y) = (f64::from(x as i32) + 0.5, f64::from(y as i32) + 0.5);
                    let (x, y) = (
                        across[0] * x + across[1] * y + across[2],
                        down[0] * x + down[1] * y + down[2],
                    );
                    if !(0.0..width as f64).contains(&x) || !(0.0..height as f64).contains(&y) {
                        continue;
                    }
                    let (left, top) = ((x + 0.5).floor(), (y + 0.5).floor());
                    let first = top as u32 as usize * stride + left as u32 as usize * 4;
                    let mut columns = [0f32; 16];
                    for (at, weight) in weights((y + 0.5 - top) as f32).into_iter().enumerate() {
                        let levels = &source[first + at * stride..][..16];
                        for (sum, &level) in columns.iter_mut().zip(levels) {
                            *sum += weight * f32::from(level);
                        }
                    }
                    let (mut sums, weights) = ([NUDGE; 4], weights((x + 0.5 - left) as f32));
                    for (column, weight) in columns.as_chunks::<4>().0.iter().zip(weights) {
                        for (sum, level) in sums.iter_mut().zip(column) {
                            *sum += weight * level;
                        }
                    }
                    for (value, sum) in pixel.iter_mut().zip(sums) {
                        *value = truncate::<0, 255>(sum) as u8;
                    }
                }
            }
        },
    );
}
