//! The boxes that crops cut, and the sizes that keep an image's proportions.

use feedmill_core::random::Rng;
use feedmill_core::{Error, Result};

use crate::{Rect, Size};

/// Where a random box gets its numbers.
pub trait RandomSource {
    /// Uniform in `[0, 1)`.
    fn uniform(&mut self) -> f32;
    /// Uniform in `0..n`.
    fn index(&mut self, n: usize) -> usize;
}

impl RandomSource for Rng {
    fn uniform(&mut self) -> f32 {
        (self.bits() >> 40) as f32 / (1 << 24) as f32
    }

    fn index(&mut self, n: usize) -> usize {
        self.below(n)
    }
}

/// The boxes of `tf.image.sample_distorted_bounding_box`, whose height and ratio are uniform.
#[derive(Clone, Copy, Debug)]
pub struct InceptionBox {
    /// The least and the greatest share of the image's area.
    pub area: [f32; 2],
    /// The least and the greatest ratio of width to height.
    pub ratio: [f32; 2],
}

fn round(x: f32) -> usize {
    x.round_ties_even() as usize
}

impl InceptionBox {
    /// A box of an image of `size`: all of it, if a hundred tries find none.
    pub fn draw(&self, size: Size, draws: &mut impl RandomSource) -> Rect {
        (0..100).find_map(|_| self.attempt(size, draws)).unwrap_or(size.whole())
    }

    fn attempt(&self, size: Size, draws: &mut impl RandomSource) -> Option<Rect> {
        let [least, most] = self.area.map(|share| share * size.width as f32 * size.height as f32);
        let ratio = draws.uniform() * (self.ratio[1] - self.ratio[0]) + self.ratio[0];
        let width_of = |height: usize| round(height as f32 * ratio);
        let area_of = |height: usize| height.saturating_mul(width_of(height)) as f32;
        let mut tallest = round((most / ratio).sqrt());
        if width_of(tallest) > size.width {
            tallest = ((size.width as f64 + 0.5 - 1e-7) / f64::from(ratio)) as usize;
            tallest = tallest.saturating_sub(usize::from(width_of(tallest) > size.width));
        }
        tallest = tallest.min(size.height);
        let mut height = round((least / ratio).sqrt()).min(tallest);
        if height < tallest {
            height += draws.index(tallest - height + 1);
        }
        height += usize::from(area_of(height) < least);
        height -= usize::from(area_of(height) > most);
        let found = Size::new(height, width_of(height));
        if !(least..=most).contains(&area_of(height)) || !found.whole().fits(size) {
            return None;
        }
        // As in TensorFlow, the last offset that would fit is never drawn.
        let mut offset = |room: usize| if room == 0 { 0 } else { draws.index(room) };
        Some(Rect::new(offset(size.height - found.height), offset(size.width - found.width), found))
    }
}

impl Size {
    /// How much larger this size is than `crop`.
    fn room_for(self, crop: Size) -> Result<Size> {
        match self.height.checked_sub(crop.height).zip(self.width.checked_sub(crop.width)) {
            Some((height, width)) => Ok(Size::new(height, width)),
            None => Err(Error::data(format!("a crop of {crop} does not fit in the {self} image"))
                .hint("resize it first, as with `resize_small`")),
        }
    }

    /// The box of `crop` in the middle, nearer the top left if it cannot be exact.
    ///
    /// # Errors
    /// The crop does not fit.
    pub fn central_box(self, crop: Size) -> Result<Rect> {
        self.room_for(crop).map(|room| Rect::new(room.height / 2, room.width / 2, crop))
    }

    /// A box of `crop`, uniform among all that fit.
    ///
    /// # Errors
    /// The crop does not fit.
    pub fn random_box(self, crop: Size, draws: &mut impl RandomSource) -> Result<Rect> {
        let room = self.room_for(crop)?;
        Ok(Rect::new(draws.index(room.height + 1), draws.index(room.width + 1), crop))
    }

    /// Both sides scaled by `to / from`, rounded as big_vision does.
    #[must_use]
    pub fn scaled(self, to: usize, from: usize) -> Size {
        let factor = to as f32 / from as f32;
        Size::new(round(self.height as f32 * factor), round(self.width as f32 * factor))
    }
}
