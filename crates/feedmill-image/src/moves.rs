//! Steps that move whole pixels, or whole channels, of an image of any element type.

use feedmill_core::{Element, Error, Result, with_items};

use crate::{Chain, Image, MAX_PIXELS, Size};

/// The place of a pixel that comes from no pixel, and is 0.
const NOWHERE: u32 = u32::MAX;

fn gather<T: Element>(items: &[T], channels: usize, places: &[u32]) -> Vec<T> {
    if channels == 3 {
        let pixels = items.as_chunks::<3>().0;
        let pixel = |&at: &u32| pixels.get(at as usize).copied().unwrap_or([T::default(); 3]);
        return Vec::from_iter(places.iter().map(pixel)).into_flattened();
    }
    let mut result = vec![T::default(); places.len() * channels];
    for (pixel, &at) in result.chunks_exact_mut(channels).zip(places) {
        if at != NOWHERE {
            pixel.copy_from_slice(&items[at as usize * channels..][..channels]);
        }
    }
    result
}

/// Makes an image of `size`, each of whose pixels comes from the row and the column that `source`
/// gives for its own. It is 0 where those are outside the image.
fn remap(image: &mut Chain, size: Size, source: impl Fn(i64, i64) -> (i64, i64)) -> Result<()> {
    let (from, channels) = (image.size(), image.channels());
    if size.area().max(from.area()) > MAX_PIXELS {
        return Err(Error::data(format!("an image of {size} has more than {MAX_PIXELS} pixels")));
    }
    let (height, width) = (from.height as i64, from.width as i64);
    let mut places = Vec::with_capacity(size.area());
    for y in 0..size.height as i64 {
        places.extend((0..size.width as i64).map(|x| {
            let (y, x) = source(y, x);
            let inside = (0..height).contains(&y) && (0..width).contains(&x);
            if inside { (y * width + x) as u32 } else { NOWHERE }
        }));
    }
    let array = image.finish()?;
    *image = with_items!(array.data(), items => {
        Image::new(size, channels, gather(items, channels, &places)).into()
    });
    Ok(())
}

/// Swaps top and bottom.
///
/// # Errors
/// An earlier step fails.
pub fn flip(image: &mut Chain) -> Result<()> {
    let size = image.size();
    remap(image, size, |y, x| (size.height as i64 - 1 - y, x))
}

/// Turns the image anticlockwise by so many right angles.
///
/// # Errors
/// An earlier step fails.
pub fn turn(image: &mut Chain, quarters: usize) -> Result<()> {
    let size = image.size();
    let (bottom, right) = (size.height as i64 - 1, size.width as i64 - 1);
    let sideways = Size::new(size.width, size.height);
    match quarters % 4 {
        0 => Ok(()),
        1 => remap(image, sideways, |y, x| (x, right - y)),
        2 => remap(image, size, |y, x| (bottom - y, right - x)),
        _ => remap(image, sideways, |y, x| (bottom - x, y)),
    }
}

/// Turns the image anticlockwise about its centre, as TensorFlow Addons does: it keeps its size,
/// each pixel is the nearest one, and the corners are 0.
///
/// # Errors
/// An earlier step fails.
pub fn rotate(image: &mut Chain, radians: f32) -> Result<()> {
    // In float64, so that the last bit does not depend on the platform's library.
    let (sin, cos) = f64::from(radians).sin_cos();
    let (sin, cos, size) = (sin as f32, cos as f32, image.size());
    let (right, bottom) = (size.width as f32 - 1.0, size.height as f32 - 1.0);
    let left = (right - (cos * right - sin * bottom)) / 2.0;
    let top = (bottom - (sin * right + cos * bottom)) / 2.0;
    let nearest = |exact: f32| (exact + 0.5f32.next_down().copysign(exact)) as i64;
    remap(image, size, |y, x| {
        let (y, x) = (y as f32, x as f32);
        (nearest(sin * x + cos * y + top), nearest(cos * x - sin * y + left))
    })
}

/// Adds `margin.height` rows of zeros above and below, and `margin.width` columns on each side.
///
/// # Errors
/// The result would be huge, or an earlier step fails.
pub fn pad(image: &mut Chain, margin: Size) -> Result<()> {
    let Size { height, width } = image.size();
    let size = Size::new(height + 2 * margin.height, width + 2 * margin.width);
    remap(image, size, |y, x| (y - margin.height as i64, x - margin.width as i64))
}

/// Keeps these channels, in this order.
///
/// # Errors
/// The image lacks one of them, or an earlier step fails.
pub fn select_channels(image: &mut Chain, chosen: &[usize]) -> Result<()> {
    let (size, channels) = (image.size(), image.channels());
    if let Some(missing) = chosen.iter().find(|&&channel| channel >= channels) {
        let last = channels - 1;
        return Err(Error::data(format!("the image has the channels 0 to {last}, not {missing}")));
    }
    let array = image.finish()?;
    *image = with_items!(array.data(), items => {
        let mut kept = Vec::with_capacity(size.area() * chosen.len());
        for pixel in items.chunks_exact(channels) {
            kept.extend(chosen.iter().map(|&channel| pixel[channel]));
        }
        Image::new(size, chosen.len(), kept).into()
    });
    Ok(())
}
