//! Cuts images into patches, and sizes them for a number of patches as NaFlex does.

use feedmill_core::Element;

use crate::{ImageView, Rect, Size};

/// The largest size in about the proportions of `size` that has at most `most` square patches, or
/// `None` if that takes a scale below `precision`. The scale stays below 100.
///
/// The scale is found by halving, in float32, because big_vision's sizes depend on where that ends.
/// With `whole`, the sides are rounded up to whole patches.
pub fn size_for(
    size: Size,
    patch: usize,
    most: usize,
    whole: bool,
    precision: f64,
) -> Option<Size> {
    let side = |side: usize, scale: f32| {
        let (scaled, patch) = (side as f32 * scale, patch as f32);
        (if whole { patch * (scaled / patch).ceil() } else { scaled }).max(patch) as usize
    };
    let patches = |length, scale| side(length, scale) as f64 / patch as f64;
    let (mut low, mut high) = ((precision / 10.0) as f32, 100f32);
    while high - low >= precision as f32 {
        let middle = (low + high) / 2.0;
        if middle == low || middle == high {
            break;
        } else if patches(size.height, middle) * patches(size.width, middle) <= most as f64 {
            low = middle;
        } else {
            high = middle;
        }
    }
    (low > precision as f32).then(|| Size::new(side(size.height, low), side(size.width, low)))
}

/// The rows and columns of whole patches that start `stride` apart in an image of `size`.
pub fn grid(size: Size, patch: Size, stride: Size) -> Size {
    let count = |side: usize, patch, stride| side.checked_sub(patch).map_or(0, |n| n / stride + 1);
    Size::new(
        count(size.height, patch.height, stride.height),
        count(size.width, patch.width, stride.width),
    )
}

/// The patches of [`grid`], row by row, each with its own rows end to end.
pub fn cut<T: Element>(image: ImageView<T>, patch: Size, stride: Size) -> Vec<T> {
    let grid = grid(image.size(), patch, stride);
    let mut patches = Vec::with_capacity(grid.area() * patch.area() * image.channels());
    for (y, x) in (0..grid.height).flat_map(|y| (0..grid.width).map(move |x| (y, x))) {
        let place = Rect::new(y * stride.height, x * stride.width, patch);
        image.crop(place).rows().for_each(|row| patches.extend_from_slice(row));
    }
    patches
}
