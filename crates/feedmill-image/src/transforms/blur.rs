//! torchvision's Gaussian blur.

use feedmill_core::simd::widest;

use crate::augment::truncate;
use crate::{Image, Size};

/// Taps below this weight are left out. Together they come to a small part of a level.
const LEAST_WEIGHT: f64 = 1e-6;

/// The weights from the centre outward.
fn weights(kernel: usize, sigma: f64) -> Vec<f32> {
    let curve: Vec<_> =
        (0..=kernel / 2).map(|x| (-0.5 * (x as f64 / sigma).powi(2)).exp()).collect();
    let total = 2.0 * curve.iter().sum::<f64>() - 1.0;
    let shares = curve.iter().map(|height| height / total);
    shares.take_while(|&share| share >= LEAST_WEIGHT).map(|share| share as f32).collect()
}

/// The place that stands `by` from `at`, where a side is mirrored about its end pixels.
fn reflect(at: usize, by: isize, side: usize) -> usize {
    let period = (2 * side - 2).max(1);
    let at = (at as isize + by).rem_euclid(period as isize) as usize;
    at.min(period - at)
}

/// Blurs an image of any channels, with a square kernel of an odd side.
pub fn gaussian_blur(image: &Image, kernel: usize, sigma: f64) -> Image {
    let (Size { height, width }, channels) = (image.size(), image.channels());
    let (weights, length) = (weights(kernel, sigma), width * channels);
    let (reach, view) = (weights.len() - 1, image.view());
    let margin = reach * channels;
    let (mut line, mut sums) = (vec![0f32; length + 2 * margin], vec![0f32; length]);
    let mut result = vec![0u8; height * length];
    widest(
        #[inline(always)]
        || {
            for (y, row) in result.chunks_exact_mut(length).enumerate() {
                let (inner, centre) = (&mut line[margin..][..length], weights[0]);
                for (sum, &level) in inner.iter_mut().zip(view.row(y)) {
                    *sum = centre * f32::from(level);
                }
                for (by, &weight) in (1..).zip(&weights[1..]) {
                    let [above, below] = [-by, by].map(|by| view.row(reflect(y, by, height)));
                    for ((sum, &above), &below) in inner.iter_mut().zip(above).zip(below) {
                        *sum += weight * (i32::from(above) + i32::from(below)) as f32;
                    }
                }
                for x in (0..reach).chain(reach + width..width + 2 * reach) {
                    let from = margin + reflect(x, -(reach as isize), width) * channels;
                    line.copy_within(from..from + channels, x * channels);
                }
                for (sum, level) in sums.iter_mut().zip(&line[margin..]) {
                    *sum = centre * level + 0.5;
                }
                for (by, &weight) in (1..).zip(&weights[1..]) {
                    let (left, right) =
                        (&line[margin - by * channels..], &line[margin + by * channels..]);
                    for ((sum, left), right) in sums.iter_mut().zip(left).zip(right) {
                        *sum += weight * (left + right);
                    }
                }
                for (value, &sum) in row.iter_mut().zip(&sums) {
                    *value = truncate::<0, 255>(sum) as u8;
                }
            }
        },
    );
    Image::new(image.size(), channels, result)
}
