//! The changes of colour in `tf.image`, on uint8 and float32 images.
//!
//! A uint8 image is changed as fractions from 0 to 1, and then clipped and cut back to uint8. The
//! values of a float32 image are taken as they are, and never clipped.

use feedmill_core::{Data, Error, Result};

use crate::{Chain, Image};

fn as_fractions(image: &mut Chain, change: &dyn Fn(&mut [f32])) -> Result<()> {
    let (size, channels) = (image.size(), image.channels());
    *image = match image.finish()?.into_data() {
        Data::F32(mut values) => {
            change(&mut values);
            Image::new(size, channels, values).into()
        }
        Data::U8(levels) => {
            let mut values = Vec::from_iter(levels.iter().map(|&n| f32::from(n) * (1.0 / 255.0)));
            change(&mut values);
            let levels = values.iter().map(|value| (value * 255.5) as u8);
            Image::new(size, channels, levels.collect()).into()
        }
        other => {
            let found = other.dtype();
            return Err(Error::data(format!("expected a uint8 or float32 image, found {found}"))
                .hint("`cast` converts it"));
        }
    };
    Ok(())
}

fn need_rgb(image: &Chain) -> Result<()> {
    match image.channels() {
        3 => Ok(()),
        other => Err(Error::data(format!("expected 3 channels, found {other}"))),
    }
}

fn each_rgb(image: &mut Chain, change: impl Fn([f32; 3]) -> [f32; 3]) -> Result<()> {
    need_rgb(image)?;
    as_fractions(image, &|values| {
        values.as_chunks_mut::<3>().0.iter_mut().for_each(|pixel| *pixel = change(*pixel));
    })
}

/// A pixel's greatest value, and how far its least is below that.
#[inline]
fn top_and_range([r, g, b]: [f32; 3]) -> (f32, f32) {
    let top = r.max(g).max(b);
    (top, top - r.min(g).min(b))
}

/// Adds `delta` to each value.
///
/// # Errors
/// The image has another type, or an earlier step fails.
pub fn brighten(image: &mut Chain, delta: f32) -> Result<()> {
    as_fractions(image, &|values| values.iter_mut().for_each(|value| *value += delta))
}

/// Multiplies each value's distance from its channel's mean by `factor`.
///
/// # Errors
/// As [`brighten`].
pub fn scale_contrast(image: &mut Chain, factor: f32) -> Result<()> {
    let (pixels, channels) = (image.size().area(), image.channels());
    as_fractions(image, &|values| {
        for channel in 0..channels {
            let own = values[channel..].iter().step_by(channels);
            let mean = (own.map(|&value| f64::from(value)).sum::<f64>() / pixels as f64) as f32;
            for value in values[channel..].iter_mut().step_by(channels) {
                *value = (*value - mean) * factor + mean;
            }
        }
    })
}

/// Multiplies HSV's saturation by `factor`, up to 1.
///
/// # Errors
/// As [`brighten`], or the image is not RGB.
pub fn scale_saturation(image: &mut Chain, factor: f32) -> Result<()> {
    each_rgb(image, |pixel| {
        let (top, range) = top_and_range(pixel);
        let stretch = if top > 0.0 && range > 0.0 { factor.min(top / range) } else { 0.0 };
        pixel.map(|value| top - (top - value) * stretch)
    })
}

/// Turns HSV's hue by `turns` of the whole circle, which is from -1 to 1.
///
/// # Errors
/// As [`scale_saturation`].
pub fn turn_hue(image: &mut Chain, turns: f32) -> Result<()> {
    // Hues are in sixths of the circle, from red.
    let wrap = |hue: f32| if hue >= 6.0 { hue - 6.0 } else { hue };
    let shift = turns.rem_euclid(1.0) * 6.0;
    each_rgb(image, |pixel| {
        let ([r, g, b], (top, range)) = (pixel, top_and_range(pixel));
        if range <= 0.0 {
            return pixel;
        }
        let (start, lean) = if top == r {
            (6.0, g - b)
        } else if top == g {
            (2.0, b - r)
        } else {
            (4.0, r - g)
        };
        let hue = wrap(wrap(start + lean / range) + shift);
        [5.0, 3.0, 1.0].map(|offset| {
            let place = wrap(hue + offset);
            top - range * place.min(4.0 - place).clamp(0.0, 1.0)
        })
    })
}

/// Gives all three channels the pixel's grey, with TensorFlow's weights.
///
/// # Errors
/// As [`scale_saturation`].
pub fn to_grey(image: &mut Chain) -> Result<()> {
    each_rgb(image, |[r, g, b]| [r * 0.2989 + g * 0.587 + b * 0.114; 3])
}

/// Makes the image float32, and draws a box's outline on it, one pixel wide.
///
/// `corners` are top, left, bottom and right, as shares of the image. A side that is outside the
/// image is not drawn.
///
/// # Errors
/// The image is not RGB, the box is inside out or all outside, or an earlier step fails.
pub fn outline(image: &mut Chain, corners: [f32; 4], colour: [f32; 3]) -> Result<()> {
    need_rgb(image)?;
    let size = image.size();
    let (last_row, last_column) = (size.height as i64 - 1, size.width as i64 - 1);
    let [top, bottom] = [0, 2].map(|at| (corners[at] * last_row as f32) as i64);
    let [left, right] = [1, 3].map(|at| (corners[at] * last_column as f32) as i64);
    let rows = top.max(0)..=bottom.min(last_row);
    let columns = left.max(0)..=right.min(last_column);
    if rows.is_empty() || columns.is_empty() || corners.iter().any(|corner| corner.is_nan()) {
        return Err(Error::data(format!("the box {corners:?} covers no part of the image"))
            .hint("give top, left, bottom and right, each from 0 to 1"));
    }
    let mut values = image.finish()?.into_vec::<f32>()?;
    let pixels = values.as_chunks_mut::<3>().0;
    let mut paint = |y: i64, x: i64| pixels[y as usize * size.width + x as usize] = colour;
    for y in [top, bottom].into_iter().filter(|y| rows.contains(y)) {
        columns.clone().for_each(|x| paint(y, x));
    }
    for x in [left, right].into_iter().filter(|x| columns.contains(x)) {
        rows.clone().for_each(|y| paint(y, x));
    }
    *image = Image::new(size, 3, values).into();
    Ok(())
}
