//! The transforms that move or cover an RGB image's pixels.

use super::{FILL, truncate};
use crate::{Image, Size};

/// Takes each pixel from the one nearest to `[x, y, 1]` times the two rows of `matrix`.
pub fn affine(image: &mut Image, matrix: [[f32; 3]; 2]) {
    let Size { height, width } = image.size();
    let source = image.pixels().as_chunks::<3>().0;
    let mut result = vec![[FILL; 3]; source.len()];
    let columns: Vec<f32> = (0..width).map(|x| x as f32).collect();
    let mut places = [vec![0u32; width], vec![0u32; width]];
    for (y, row) in result.chunks_exact_mut(width).enumerate() {
        for (places, [per_x, per_y, offset]) in places.iter_mut().zip(matrix) {
            for (place, x) in places.iter_mut().zip(&columns) {
                let exact = per_x * x + per_y * y as f32 + offset;
                // Rounds halves away from zero. A negative place becomes one past any image.
                let nudged = exact + 0.5f32.next_down().copysign(exact);
                *place = truncate::<-1, { 1 << 30 }>(nudged).cast_unsigned();
            }
        }
        for (pixel, (&x, &y)) in row.iter_mut().zip(places[0].iter().zip(&places[1])) {
            if (x as usize) < width && (y as usize) < height {
                *pixel = source[y as usize * width + x as usize];
            }
        }
    }
    *image = Image::new(image.size(), 3, result.into_flattened());
}

/// Turns the image about its centre.
pub fn rotate(image: &mut Image, degrees: f32) {
    // In float64, so that the last bit does not depend on the platform's library.
    let (sin, cos) = f64::from(degrees * 1f64.to_radians() as f32).sin_cos();
    let (sin, cos) = (sin as f32, cos as f32);
    let (right, bottom) = (image.size().width as f32 - 1.0, image.size().height as f32 - 1.0);
    let x = (right - (cos * right - sin * bottom)) / 2.0;
    let y = (bottom - (sin * right + cos * bottom)) / 2.0;
    affine(image, [[cos, -sin, x], [sin, cos, y]]);
}

/// Covers the pixels within `reach` of a centre, given as its row and column.
pub fn cut_out(image: &mut Image, [y, x]: [usize; 2], reach: usize) {
    let Size { height, width } = image.size();
    let span =
        |at: usize, side: usize| at.saturating_sub(reach)..at.saturating_add(reach).min(side);
    let pixels = image.pixels_mut().as_chunks_mut::<3>().0;
    span(y, height).for_each(|y| pixels[y * width..][span(x, width)].fill([FILL; 3]));
}
