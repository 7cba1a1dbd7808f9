//! Boxes of a random area and a log-uniform ratio: those that are cut out, and those that are erased.

use feedmill_core::Element;
use feedmill_core::random::Rng;

use super::draws::{Bounds, Noise};
use crate::{Image, Rect, Size};

/// How often a box is drawn before the search is given up.
pub(super) const TRIES: usize = 10;

fn round(side: f64) -> usize {
    side.round_ties_even() as usize
}

/// A size whose pixels are within `area`, and whose width over height is within `ratio`.
pub(super) fn draw_size(area: Bounds, ratio: Bounds, rng: &mut Rng) -> Size {
    let (area, ratio) = (area.uniform(rng), ratio.log_uniform(rng));
    Size::new(round((area / ratio).sqrt()), round((area * ratio).sqrt()))
}

/// A place for `part`, if it is smaller than `whole` both ways.
pub(super) fn place_within(part: Size, whole: Size, rng: &mut Rng) -> Option<Rect> {
    let is_smaller = part.height < whole.height && part.width < whole.width;
    is_smaller.then(|| whole.random_box(part, rng).ok())?
}

/// The box of torchvision's and timm's `RandomResizedCrop`. `scale` is its share of the area.
pub fn resized_crop_box(size: Size, scale: Bounds, ratio: Bounds, rng: &mut Rng) -> Rect {
    let (height, width) = (size.height as f64, size.width as f64);
    let area = Bounds(scale.0 * height * width, scale.1 * height * width);
    for _ in 0..TRIES {
        let part = draw_size(area, ratio, rng);
        if part.whole().fits(size)
            && let Ok(rect) = size.random_box(part, rng)
        {
            return rect;
        }
    }
    // The largest box of an allowed ratio, in the middle.
    let part = Size::new(
        round(width / ratio.0).clamp(1, size.height),
        round(height * ratio.1).clamp(1, size.width),
    );
    size.central_box(part).unwrap_or(size.whole())
}

/// What an erased box holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filling {
    /// Zeros.
    Zeros,
    /// One colour of standard normal values.
    Colour,
    /// Standard normal noise.
    Noise,
}

/// timm's `RandomErasing`, less the choice of whether to erase.
pub struct Erasing {
    area: Bounds,
    aspect: Bounds,
    most_boxes: usize,
    filling: Filling,
    noise: Noise,
}

impl Erasing {
    /// Erases up to `most_boxes`, which share `area` of the image. `aspect` is height over width.
    pub fn new(area: Bounds, aspect: Bounds, most_boxes: usize, filling: Filling) -> Erasing {
        Erasing { area, aspect, most_boxes, filling, noise: Noise::new() }
    }

    /// Erases boxes of an image.
    pub fn apply<T: Element>(&self, image: &mut Image<T>, rng: &mut Rng) {
        let (size, channels) = (image.size(), image.channels());
        let boxes = 1 + rng.below(self.most_boxes);
        let share = size.area() as f64 / boxes as f64;
        let area = Bounds(self.area.0 * share, self.area.1 * share);
        let ratio = Bounds(1.0 / self.aspect.1, 1.0 / self.aspect.0);
        for _ in 0..boxes {
            let attempt = |_| place_within(draw_size(area, ratio, rng), size, rng);
            let Some(rect) = (0..TRIES).find_map(attempt) else { continue };
            let mut colour = vec![0.0; channels];
            if self.filling == Filling::Colour {
                self.noise.fill(&mut colour, rng);
            }
            let mut values = colour.repeat(rect.size.width);
            for y in rect.rows() {
                if self.filling == Filling::Noise {
                    self.noise.fill(&mut values, rng);
                }
                let row = &mut image.pixels_mut()[(y * size.width + rect.left) * channels..];
                row.iter_mut().zip(&values).for_each(|(to, &from)| *to = T::from_f64(from.into()));
            }
        }
    }
}
