//! The transforms that change an RGB image's values and move no pixel.

use super::truncate;
use crate::Image;

type LevelTable = [u8; 256];

#[inline]
fn byte(value: f32) -> u8 {
    truncate::<0, 255>(value) as u8
}

/// `from` at a factor of 0, `to` at 1, and further along that line beyond.
#[inline]
pub fn blend(from: u8, to: u8, factor: f32) -> u8 {
    byte(f32::from(from) + factor * (f32::from(to) - f32::from(from)))
}

pub fn map(image: &mut Image, change: impl Fn(u8) -> u8) {
    image.pixels_mut().iter_mut().for_each(|value| *value = change(*value));
}

/// Maps each channel by the table that its histogram gives, if it gives one.
fn by_histogram(image: &mut Image, table: impl Fn(&[usize; 256]) -> Option<LevelTable>) {
    let mut counts = [[0; 256]; 3];
    let pixels = image.pixels_mut().as_chunks_mut::<3>().0;
    for pixel in &*pixels {
        (0..3).for_each(|channel| counts[channel][usize::from(pixel[channel])] += 1);
    }
    let tables = counts.map(|counts| table(&counts).unwrap_or(std::array::from_fn(|at| at as u8)));
    for pixel in pixels {
        (0..3).for_each(|channel| pixel[channel] = tables[channel][usize::from(pixel[channel])]);
    }
}

/// Stretches each channel to the full range.
pub fn stretch(image: &mut Image) {
    by_histogram(image, |counts| {
        let low = counts.iter().position(|&count| count > 0)? as f32;
        let high = counts.iter().rposition(|&count| count > 0)? as f32;
        let scale = 255.0 / (high - low);
        (high > low).then(|| std::array::from_fn(|value| byte(value as f32 * scale + -low * scale)))
    });
}

/// Evens out each channel's histogram.
pub fn equalize(image: &mut Image) {
    by_histogram(image, |counts| {
        let highest = counts.iter().rposition(|&count| count > 0)?;
        let step = counts[..highest].iter().sum::<usize>() / 255;
        let mut below = step / 2;
        (step > 0).then(|| {
            counts.map(|count| {
                below += count;
                ((below - count) / step).min(255) as u8
            })
        })
    });
}

/// Blends each pixel with its grey.
pub fn saturate(image: &mut Image, factor: f32) {
    let width = image.size().width;
    let shares = [0.2989f32, 0.587, 0.114].map(|weight| {
        std::array::from_fn::<f32, 256, _>(|value| value as f32 * (1.0 / 255.0) * weight)
    });
    let mut greys = vec![[0; 3]; width];
    for row in image.pixels_mut().chunks_exact_mut(width * 3) {
        for (grey, pixel) in greys.iter_mut().zip(row.as_chunks::<3>().0) {
            let share = |channel: usize| shares[channel][usize::from(pixel[channel])];
            *grey = [byte((share(0) + share(1) + share(2)) * 255.5); 3];
        }
        blend_row(greys.as_flattened(), row, factor);
    }
}

fn blend_row(from: &[u8], row: &mut [u8], factor: f32) {
    row.iter_mut().zip(from).for_each(|(value, &from)| *value = blend(from, *value, factor));
}

/// Blends each pixel with a mean of its neighbours. The border stays.
pub fn sharpen(image: &mut Image, factor: f32) {
    let (height, length) = (image.size().height, image.size().width * 3);
    if height < 3 || length < 9 {
        return;
    }
    let (pixels, inner) = (image.pixels_mut(), length - 6);
    let weigh = |row: &[u8], weighed: &mut Vec<f32>| {
        weighed.clear();
        weighed.extend(row[..length].iter().map(|&value| f32::from(value) * (1.0 / 13.0)));
    };
    // The rows above, at and below the one in hand, as they were, times the outer weight.
    let mut rows = [Vec::new(), Vec::new(), Vec::new()];
    weigh(pixels, &mut rows[1]);
    weigh(&pixels[length..], &mut rows[2]);
    for y in 1..height - 1 {
        rows.rotate_left(1);
        weigh(&pixels[(y + 1) * length..], &mut rows[2]);
        let near = |row: usize, column: usize| &rows[row][column * 3..][..inner];
        let (a, b, c, d) = (near(0, 0), near(0, 1), near(0, 2), near(1, 0));
        let (f, g, h, i) = (near(1, 2), near(2, 0), near(2, 1), near(2, 2));
        let row = &mut pixels[y * length + 3..][..inner];
        for x in 0..inner {
            let centre = f32::from(row[x]) * (5.0 / 13.0);
            let smooth = a[x] + b[x] + c[x] + d[x] + centre + f[x] + g[x] + h[x] + i[x];
            row[x] = blend(byte(smooth), row[x], factor);
        }
    }
}
