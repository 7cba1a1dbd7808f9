//! Pillow's `ImageEnhance`, and torchvision's turn of the hue, on RGB images.

use feedmill_core::simd::widest;

use crate::Image;
use crate::augment::tone::blend;
use crate::augment::truncate;

/// The pixels that are split into planes at a time, since loops over planes compile to SIMD.
const BLOCK: usize = 256;

type Planes = [[u8; BLOCK]; 3];

#[inline(always)]
fn split(pixels: &[[u8; 3]], [reds, greens, blues]: &mut Planes) {
    for (((pixel, red), green), blue) in pixels.iter().zip(reds).zip(greens).zip(blues) {
        [*red, *green, *blue] = [pixel[0], pixel[1], pixel[2]];
    }
}

#[inline(always)]
fn map_pixels(image: &mut Image, change: impl Fn(u8, u8, u8) -> (u8, u8, u8)) {
    widest(
        #[inline(always)]
        || {
            let mut planes = [[0; BLOCK]; 3];
            for pixels in image.pixels_mut().as_chunks_mut::<3>().0.chunks_mut(BLOCK) {
                split(pixels, &mut planes);
                let [reds, greens, blues] = &mut planes;
                for at in 0..BLOCK {
                    (reds[at], greens[at], blues[at]) = change(reds[at], greens[at], blues[at]);
                }
                for (at, pixel) in (0..BLOCK).zip(pixels) {
                    (pixel[0], pixel[1], pixel[2]) = (reds[at], greens[at], blues[at]);
                }
            }
        },
    );
}

#[inline(always)]
pub fn map(image: &mut Image, change: impl Fn(u8) -> u8) {
    widest(
        #[inline(always)]
        move || {
            for value in image.pixels_mut() {
                *value = change(*value);
            }
        },
    );
}

/// Pillow's `convert("L")`.
#[inline(always)]
fn grey(red: u8, green: u8, blue: u8) -> u8 {
    let sum = u32::from(red) * 19595 + u32::from(green) * 38470 + u32::from(blue) * 7471;
    ((sum + 0x8000) >> 16) as u8
}

pub fn mean_grey(image: &Image) -> u8 {
    let total = widest(
        #[inline(always)]
        || {
            let (mut planes, mut total) = ([[0; BLOCK]; 3], 0u64);
            for pixels in image.pixels().as_chunks::<3>().0.chunks(BLOCK) {
                split(pixels, &mut planes);
                let mut sum = 0u32;
                for ((&red, &green), &blue) in
                    planes[0][..pixels.len()].iter().zip(&planes[1]).zip(&planes[2])
                {
                    sum += u32::from(grey(red, green, blue));
                }
                total += u64::from(sum);
            }
            total
        },
    );
    (total as f64 / image.size().area() as f64 + 0.5) as u8
}

pub fn blend_with(image: &mut Image, level: u8, factor: f32) {
    map(image, move |value| blend(level, value, factor));
}

pub fn saturate(image: &mut Image, factor: f32) {
    map_pixels(
        image,
        #[inline(always)]
        move |red, green, blue| {
            let grey = grey(red, green, blue);
            (blend(grey, red, factor), blend(grey, green, factor), blend(grey, blue, factor))
        },
    );
}

/// Blends each pixel with a mean of itself, weighed 5, and its neighbours. The border stays.
pub fn sharpen(image: &mut Image, factor: f32) {
    let (height, length) = (image.size().height, image.size().width * 3);
    if height < 3 || length < 9 {
        return;
    }
    let (source, inner) = (image.pixels().to_vec(), length - 6);
    let mut columns = vec![0u16; length];
    widest(
        #[inline(always)]
        || {
            for y in 1..height - 1 {
                let row = |y: usize| &source[y * length..][..length];
                let rows = row(y - 1).iter().zip(row(y)).zip(row(y + 1));
                for (sum, ((&above, &own), &below)) in columns.iter_mut().zip(rows) {
                    *sum = u16::from(above) + u16::from(own) + u16::from(below);
                }
                let near = columns.iter().zip(&columns[3..]).zip(&columns[6..]);
                let values = &mut image.pixels_mut()[y * length + 3..][..inner];
                for (value, ((left, middle), right)) in values.iter_mut().zip(near) {
                    let smooth = (left + middle + right + 4 * u16::from(*value) + 6) / 13;
                    *value = blend(smooth as u8, *value, factor);
                }
            }
        },
    );
}

/// Adds `steps` to the hue in 8-bit HSV, where it wraps around at 256.
pub fn turn_hue(image: &mut Image, steps: i32) {
    map_pixels(
        image,
        #[inline(always)]
        move |red, green, blue| {
            let (hue, saturation, value) = to_hsv(red.into(), green.into(), blue.into());
            let sixths = ((hue + steps) & 255) as f32 * (6.0 / 255.0);
            let (value, saturation) = (value as f32, saturation as f32 * (1.0 / 255.0));
            (
                from_hsv(sixths + 5.0, saturation, value),
                from_hsv(sixths + 3.0, saturation, value),
                from_hsv(sixths + 1.0, saturation, value),
            )
        },
    );
}

/// A step of hue is up to six levels, so each rounding here is the one that Pillow makes.
#[inline(always)]
fn to_hsv(red: i32, green: i32, blue: i32) -> (i32, i32, i32) {
    let most = red.max(green).max(blue);
    let range = most - red.min(green).min(blue);
    let (start, ahead, behind) = match (red == most, green == most) {
        (true, _) => (0, blue, green),
        (_, true) => (2, red, blue),
        _ => (4, green, red),
    };
    let divisor = range.max(1) as f32;
    let (ahead, behind) = ((most - ahead) as f32 / divisor, (most - behind) as f32 / divisor);
    let sixths = (f64::from(start) + f64::from(ahead) - f64::from(behind)) as f32;
    let turns = f64::from(sixths) / 6.0 + 1.0;
    let hue = (turns - if turns >= 1.0 { 1.0 } else { 0.0 }) as f32;
    (to_level(hue), to_level(range as f32 / most.max(1) as f32), most)
}

/// A share from 0 to 1 in 255ths, rounded down from the exact product.
#[inline(always)]
fn to_level(share: f32) -> i32 {
    truncate::<0, 255>((f64::from(share) * 255.0).floor() as f32)
}

/// One channel, from the hue in sixths of the circle, turned so that the channel is dark from 1 to 3.
#[inline(always)]
fn from_hsv(sixths: f32, saturation: f32, value: f32) -> u8 {
    let sixths = if sixths >= 6.0 { sixths - 6.0 } else { sixths };
    let dark = if sixths < 2.0 { sixths } else { 4.0 - sixths };
    let dark = if dark > 0.0 { dark } else { 0.0 };
    let dark = if dark < 1.0 { dark } else { 1.0 };
    truncate::<0, 255>(value * (1.0 - saturation * dark) + 0.5) as u8
}
