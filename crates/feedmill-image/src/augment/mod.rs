//! RandAugment as big_vision and Scenic run it under TensorFlow, pixel for pixel.
//!
//! Several transforms are not what their names promise. They are kept so, because published training
//! recipes were tuned on them. Arithmetic is float32 in TensorFlow's order, and casts truncate.

pub(crate) mod tone;
mod warp;

use feedmill_core::random::Rng;

use crate::Image;

/// The grey that fills what a transform leaves empty.
const FILL: u8 = 128;

/// One of RandAugment's transforms.
#[derive(Clone, Copy)]
pub struct Transform {
    /// The name that big_vision gives it.
    pub name: &'static str,
    /// Takes the image, a tenth of the magnitude, and the draws.
    run: fn(&mut Image, f64, &mut Rng),
}

impl Transform {
    /// All transforms, in the order that draws refer to.
    pub const ALL: [Transform; 16] = [
        Transform::new("AutoContrast", |image, _, _| tone::stretch(image)),
        Transform::new("Equalize", |image, _, _| tone::equalize(image)),
        Transform::new("Invert", |image, _, _| tone::map(image, |value| !value)),
        Transform::new("Rotate", |image, level, rng| warp::rotate(image, signed(level, 30.0, rng))),
        Transform::new("Posterize", |image, level, _| {
            // The shift is a uint8, which TensorFlow limits to 7.
            let shift = 8u8.wrapping_sub((level * 4.0) as u8).min(7);
            tone::map(image, |value| value & (0xff << shift));
        }),
        Transform::new("Solarize", |image, level, _| {
            // The threshold wraps around, so that magnitudes 10, 20 and 30 invert everything.
            let threshold = (level * 256.0) as u64 as u8;
            tone::map(image, |value| if value < threshold { value } else { !value });
        }),
        Transform::new("Color", |image, level, _| tone::saturate(image, factor(level))),
        Transform::new("Contrast", |image, level, _| {
            // Meant as the mean grey, this is the mean of its histogram.
            let (grey, factor) = ((image.size().area() / 256).min(255) as u8, factor(level));
            tone::map(image, |value| tone::blend(grey, value, factor));
        }),
        Transform::new("Brightness", |image, level, _| {
            let factor = factor(level);
            tone::map(image, |value| tone::blend(0, value, factor));
        }),
        Transform::new("Sharpness", |image, level, _| tone::sharpen(image, factor(level))),
        Transform::new("ShearX", |image, level, rng| {
            warp::affine(image, [[1.0, signed(level, 0.3, rng), 0.0], [0.0, 1.0, 0.0]]);
        }),
        Transform::new("ShearY", |image, level, rng| {
            warp::affine(image, [[1.0, 0.0, 0.0], [signed(level, 0.3, rng), 1.0, 0.0]]);
        }),
        Transform::new("TranslateX", |image, level, rng| {
            warp::affine(image, [[1.0, 0.0, signed(level, 100.0, rng)], [0.0, 1.0, 0.0]]);
        }),
        Transform::new("TranslateY", |image, level, rng| {
            warp::affine(image, [[1.0, 0.0, 0.0], [0.0, 1.0, signed(level, 100.0, rng)]]);
        }),
        Transform::new("Cutout", |image, level, rng| {
            let centre = [image.size().height, image.size().width].map(|side| rng.below(side));
            warp::cut_out(image, centre, (level * 40.0) as usize);
        }),
        Transform::new("SolarizeAdd", |image, level, _| {
            let addition = (level * 110.0) as u8;
            tone::map(image, |value| value.saturating_add(addition * u8::from(value < 128)));
        }),
    ];

    const fn new(name: &'static str, run: fn(&mut Image, f64, &mut Rng)) -> Transform {
        Transform { name, run }
    }

    /// Changes an RGB image. `magnitude` is 0 or more, and `rng` gives a direction or a place.
    ///
    /// # Panics
    /// The image has no pixels, or not three channels.
    pub fn apply(self, image: &mut Image, magnitude: f64, rng: &mut Rng) {
        assert!(image.channels() == 3 && image.size().area() > 0, "not an RGB image");
        (self.run)(image, magnitude / 10.0, rng);
    }
}

/// How far a blend goes at this level. A factor of 1 changes nothing.
fn factor(level: f64) -> f32 {
    (level * 1.8 + 0.1) as f32
}

/// `level` times `most`, in a direction that is drawn.
fn signed(level: f64, most: f64, rng: &mut Rng) -> f32 {
    (level * if rng.chance(0.5) { most } else { -most }) as f32
}

/// `value` held to `LOW..=HIGH` and cut toward zero. Unlike `as`, it compiles to SIMD.
#[inline]
pub(crate) fn truncate<const LOW: i32, const HIGH: i32>(value: f32) -> i32 {
    const { assert!(HIGH <= 1 << 30) };
    let value = if value > LOW as f32 { value } else { LOW as f32 };
    let value = if value < HIGH as f32 { value } else { HIGH as f32 };
    // SAFETY: The value is within the bounds, which fit an `i32`. NaN has become `LOW`.
    unsafe { value.to_int_unchecked() }
}
