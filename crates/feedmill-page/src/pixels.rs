//! Covers parts of a page's RGB image, and lays it out as a model takes it.

use crate::boxes::{Bounds, rect};

/// Blackens a box of an image of `[width, height]`.
pub fn cover(pixels: &mut [u8], size: [usize; 2], bounds: Bounds) {
    let [x0, y0, x1, y1] = rect(bounds, size);
    for row in pixels.chunks_exact_mut(3 * size[0]).take(y1).skip(y0) {
        row[3 * x0..3 * x1].fill(0);
    }
}

/// RGB pixels from grey or RGB ones, which are laid over white if they have alpha.
pub fn onto_white(pixels: &[u8], channels: usize) -> Vec<u8> {
    if channels == 3 {
        return pixels.into();
    }
    let rgb = |pixel: &[u8]| {
        let alpha = if channels.is_multiple_of(2) { u32::from(pixel[channels - 1]) } else { 255 };
        let colour = if channels < 3 { [pixel[0]; 3] } else { [pixel[0], pixel[1], pixel[2]] };
        colour.map(|level| ((u32::from(level) * alpha + 255 * (255 - alpha) + 127) / 255) as u8)
    };
    pixels.chunks_exact(channels).flat_map(rgb).collect()
}

/// The red, green and blue planes in turn, or with `bgr` the reverse.
pub fn planes(pixels: &[u8], bgr: bool) -> Vec<u8> {
    feedmill_core::simd::widest(
        #[inline(always)]
        || split_planes(pixels, bgr),
    )
}

/// The loop of [`planes`]. SSE2 has no byte shuffle, so the compiler vectorises it only with AVX2.
#[inline(always)]
fn split_planes(pixels: &[u8], bgr: bool) -> Vec<u8> {
    let mut out = vec![0; pixels.len()];
    let (first, rest) = out.split_at_mut(pixels.len() / 3);
    let (green, last) = rest.split_at_mut(pixels.len() / 3);
    let (red, blue) = if bgr { (last, first) } else { (first, last) };
    for (((pixel, red), green), blue) in pixels.as_chunks().0.iter().zip(red).zip(green).zip(blue) {
        [*red, *green, *blue] = *pixel;
    }
    out
}

/// Each level on the scale from -1 to 1, rounded as Hugging Face's processors round it.
pub fn centred(levels: &[u8]) -> Vec<f32> {
    levels.iter().map(|&level| (f32::from(level) / 255.0 - 0.5) * 2.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn planes_come_in_either_order() {
        assert_eq!(planes(&[1, 2, 3, 4, 5, 6], false), [1, 4, 2, 5, 3, 6]);
        assert_eq!(planes(&[1, 2, 3, 4, 5, 6], true), [3, 6, 2, 5, 1, 4]);
    }
}
