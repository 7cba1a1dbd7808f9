//! RandAugment as big_vision and Scenic run it under TensorFlow, pixel for pixel.
//!
//! Several transforms are not what their names promise. They are kept so, because published training
//! recipes were tuned on them. Arithmetic is float32 in TensorFlow's order, and casts truncate.

mod tone;
mod warp;

use feedmill_core::random::Rng;

use crate::Image;

/// The grey that fills what a transform leaves empty.
const FILL: u8 = 128;

/// One of RandAugment's transforms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "`apply` says what each does")]
pub enum Transform {
    AutoContrast,
    Equalize,
    Invert,
    Rotate,
    Posterize,
    Solarize,
    Color,
    Contrast,
    Brightness,
    Sharpness,
    ShearX,
    ShearY,
    TranslateX,
    TranslateY,
    Cutout,
    SolarizeAdd,
}

impl Transform {
    /// All transforms, in the order that draws refer to.
    pub const ALL: [Transform; 16] = {
        use Transform::*;
        [
            AutoContrast,
            Equalize,
            Invert,
            Rotate,
            Posterize,
            Solarize,
            Color,
            Contrast,
            Brightness,
            Sharpness,
            ShearX,
            ShearY,
            TranslateX,
            TranslateY,
            Cutout,
            SolarizeAdd,
        ]
    };

    /// Changes an RGB image. `magnitude` is 0 or more, and `rng` gives a direction or a place.
    ///
    /// # Panics
    /// The image has no pixels, or not three channels.
    pub fn apply(self, image: &mut Image, magnitude: f64, rng: &mut Rng) {
        assert!(image.channels() == 3 && image.size().area() > 0, "not an RGB image");
        let level = magnitude / 10.0;
        let factor = (level * 1.8 + 0.1) as f32;
        let mut signed = |most: f64| (level * if rng.chance(0.5) { most } else { -most }) as f32;
        match self {
            Transform::AutoContrast => tone::stretch(image),
            Transform::Equalize => tone::equalize(image),
            Transform::Invert => tone::map(image, |value| !value),
            Transform::Posterize => {
                // The shift is a uint8, which TensorFlow limits to 7.
                let shift = 8u8.wrapping_sub((level * 4.0) as u8).min(7);
                tone::map(image, |value| value & (0xff << shift));
            }
            Transform::Solarize => {
                // The threshold wraps around, so that magnitudes 10, 20 and 30 invert everything.
                let threshold = (level * 256.0) as u64 as u8;
                tone::map(image, |value| if value < threshold { value } else { !value });
            }
            Transform::SolarizeAdd => {
                let addition = (level * 110.0) as u8;
                tone::map(image, |value| value.saturating_add(addition * u8::from(value < 128)));
            }
            Transform::Color => tone::saturate(image, factor),
            Transform::Contrast => {
                // Meant as the mean grey, this is the mean of its histogram.
                let grey = (image.size().area() / 256).min(255) as u8;
                tone::map(image, |value| tone::blend(grey, value, factor));
            }
            Transform::Brightness => tone::map(image, |value| tone::blend(0, value, factor)),
            Transform::Sharpness => tone::sharpen(image, factor),
            Transform::Rotate => warp::rotate(image, signed(30.0)),
            Transform::ShearX => warp::affine(image, [[1.0, signed(0.3), 0.0], [0.0, 1.0, 0.0]]),
            Transform::ShearY => warp::affine(image, [[1.0, 0.0, 0.0], [signed(0.3), 1.0, 0.0]]),
            Transform::TranslateX => {
                warp::affine(image, [[1.0, 0.0, signed(100.0)], [0.0, 1.0, 0.0]])
            }
            Transform::TranslateY => {
                warp::affine(image, [[1.0, 0.0, 0.0], [0.0, 1.0, signed(100.0)]])
            }
            Transform::Cutout => {
                let centre = [image.size().height, image.size().width].map(|side| rng.below(side));
                warp::cut_out(image, centre, (level * 40.0) as usize);
            }
        }
    }
}

/// `value` held to `LOW..=HIGH` and cut toward zero. Unlike `as`, it compiles to SIMD.
#[inline]
fn truncate<const LOW: i32, const HIGH: i32>(value: f32) -> i32 {
    const { assert!(HIGH <= 1 << 30) };
    let value = if value > LOW as f32 { value } else { LOW as f32 };
    let value = if value < HIGH as f32 { value } else { HIGH as f32 };
    // SAFETY: The value is within the bounds, which fit an `i32`. NaN has become `LOW`.
    unsafe { value.to_int_unchecked() }
}
