//! The augmentations of timm, torchvision and DINO, with the pixels that Pillow gives them.

mod affine;
mod blur;
mod colour;
mod draws;
pub mod masks;
pub mod mixing;
mod policies;
mod regions;

pub use self::affine::{Interpolation, Sampling};
pub use self::blur::gaussian_blur;
pub use self::draws::{Bounds, beta};
pub use self::policies::{ColourJitter, RandAugment, RandTransform, trivial_augment};
pub use self::regions::{Erasing, Filling, resized_crop_box};
use crate::Image;
use crate::augment::tone;

/// One change to an RGB image, with all its amounts drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    /// Stretches each channel to the full range.
    AutoContrast,
    /// Evens out each channel's histogram.
    Equalize,
    /// Inverts the values from this level on.
    Solarize(u16),
    /// Adds this to the values below 128.
    SolarizeAdd(u8),
    /// Keeps so many of the high bits.
    Posterize(u8),
    /// Goes from black at 0 to the image at 1, and beyond.
    Brightness(f64),
    /// Likewise, from the image's mean grey.
    Contrast(f64),
    /// Likewise, from each pixel's grey.
    Saturation(f64),
    /// Likewise, from a smoothed image.
    Sharpness(f64),
    /// Turns the hue by this share of the circle.
    Hue(f64),
    /// Turns the image about its centre, by degrees counter-clockwise.
    Rotate(f64, Sampling),
    /// Takes each pixel from this far along x and y for each step along the other axis.
    Shear([f64; 2], Sampling),
    /// Takes each pixel from this far along x and y.
    Shift([f64; 2], Sampling),
}

impl Edit {
    /// Changes the image.
    ///
    /// # Panics
    /// The image has no pixels, or not three channels.
    pub fn apply(self, image: &mut Image) {
        assert!(image.channels() == 3 && image.size().area() > 0, "not an RGB image");
        match self {
            Edit::AutoContrast => tone::stretch(image),
            Edit::Equalize => tone::equalize(image),
            Edit::Solarize(least) => {
                colour::map(image, |value| if u16::from(value) < least { value } else { !value });
            }
            Edit::SolarizeAdd(more) => {
                colour::map(image, |value| {
                    value.saturating_add(if value < 128 { more } else { 0 })
                });
            }
            Edit::Posterize(bits) => {
                let kept = (0xff00u16 >> bits.min(8)) as u8;
                colour::map(image, |value| value & kept);
            }
            Edit::Brightness(factor) => colour::blend_with(image, 0, factor as f32),
            Edit::Contrast(factor) => {
                let grey = colour::mean_grey(image);
                colour::blend_with(image, grey, factor as f32);
            }
            Edit::Saturation(factor) => colour::saturate(image, factor as f32),
            Edit::Sharpness(factor) => colour::sharpen(image, factor as f32),
            Edit::Hue(turn) => colour::turn_hue(image, (turn * 255.0) as i32),
            Edit::Rotate(degrees, how) => affine::rotate(image, degrees, how),
            Edit::Shear([x, y], how) => affine::warp(image, [[1.0, x, 0.0], [y, 1.0, 0.0]], how),
            Edit::Shift([x, y], how) => affine::warp(image, [[1.0, 0.0, x], [0.0, 1.0, y]], how),
        }
    }
}
