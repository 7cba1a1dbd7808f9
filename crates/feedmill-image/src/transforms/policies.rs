//! Which edits an image gets, and how strongly: RandAugment, TrivialAugment and colour jitter.

use feedmill_core::random::Rng;

use super::draws::{Bounds, normal};
use super::{Edit, Sampling};
use crate::Size;

/// What one of RandAugment's transforms makes its edit of.
struct Draw {
    /// A tenth of the magnitude.
    level: f64,
    /// The same, in a direction that is drawn.
    signed: f64,
    size: Size,
    how: Sampling,
}

impl Draw {
    /// A factor that is neutral halfway.
    fn factor(&self) -> f64 {
        self.level * 1.8 + 0.1
    }

    /// A factor that is neutral at 0.
    fn increasing(&self) -> f64 {
        (1.0 + self.signed * 0.9).max(0.1)
    }

    fn bits(&self) -> u8 {
        (self.level * 4.0) as u8
    }

    fn threshold(&self) -> u16 {
        ((self.level * 256.0) as u16).min(256)
    }

    fn shift(&self, side: usize) -> f64 {
        self.signed * 0.45 * side as f64
    }
}

/// One of the transforms of timm's RandAugment.
#[derive(Clone, Copy)]
pub struct RandTransform {
    /// The name that timm gives it.
    pub name: &'static str,
    edit: fn(&Draw) -> Edit,
}

const fn named(name: &'static str, edit: fn(&Draw) -> Edit) -> RandTransform {
    RandTransform { name, edit }
}

const SHARED: [RandTransform; 9] = [
    named("AutoContrast", |_| Edit::AutoContrast),
    named("Equalize", |_| Edit::Equalize),
    named("Invert", |_| Edit::Solarize(0)),
    named("SolarizeAdd", |d| Edit::SolarizeAdd(((d.level * 110.0) as u8).min(128))),
    named("Rotate", |d| Edit::Rotate(d.signed * 30.0, d.how)),
    named("ShearX", |d| Edit::Shear([d.signed * 0.3, 0.0], d.how)),
    named("ShearY", |d| Edit::Shear([0.0, d.signed * 0.3], d.how)),
    named("TranslateXRel", |d| Edit::Shift([d.shift(d.size.width), 0.0], d.how)),
    named("TranslateYRel", |d| Edit::Shift([0.0, d.shift(d.size.height)], d.how)),
];

const ORIGINAL: [RandTransform; 6] = [
    named("Posterize", |d| Edit::Posterize(d.bits())),
    named("Solarize", |d| Edit::Solarize(d.threshold())),
    named("Color", |d| Edit::Saturation(d.factor())),
    named("Contrast", |d| Edit::Contrast(d.factor())),
    named("Brightness", |d| Edit::Brightness(d.factor())),
    named("Sharpness", |d| Edit::Sharpness(d.factor())),
];

const INCREASING: [RandTransform; 6] = [
    named("PosterizeIncreasing", |d| Edit::Posterize(4u8.saturating_sub(d.bits()))),
    named("SolarizeIncreasing", |d| Edit::Solarize(256 - d.threshold())),
    named("ColorIncreasing", |d| Edit::Saturation(d.increasing())),
    named("ContrastIncreasing", |d| Edit::Contrast(d.increasing())),
    named("BrightnessIncreasing", |d| Edit::Brightness(d.increasing())),
    named("SharpnessIncreasing", |d| Edit::Sharpness(d.increasing())),
];

impl RandTransform {
    /// The fifteen that timm draws from, in the order that draws refer to.
    pub fn usual(increasing: bool) -> Vec<RandTransform> {
        [&SHARED[..], if increasing { &INCREASING } else { &ORIGINAL }].concat()
    }

    /// The transform of this name.
    pub fn find(name: &str) -> Option<RandTransform> {
        SHARED.into_iter().chain(ORIGINAL).chain(INCREASING).find(|known| known.name == name)
    }
}

/// timm's RandAugment.
#[derive(Clone)]
pub struct RandAugment {
    /// The transforms to draw from, of which there is at least one.
    pub transforms: Vec<RandTransform>,
    /// How many are drawn, with replacement.
    pub layers: usize,
    /// The chance that each is applied.
    pub chance: f64,
    /// Their strength, where 10 is the usual most.
    pub magnitude: f64,
    /// The deviation of the noise on it. Above 100, the magnitude is uniform from 0 instead.
    pub deviation: f64,
    /// What the magnitude is clipped to.
    pub most: f64,
}

impl RandAugment {
    /// The edits for an image of `size`. `sampling` is asked anew for each.
    pub fn draw(
        &self,
        size: Size,
        sampling: impl Fn(&mut Rng) -> Sampling,
        rng: &mut Rng,
    ) -> Vec<Edit> {
        let layer = |_| {
            let transform = self.transforms[rng.below(self.transforms.len())];
            rng.chance(self.chance).then(|| {
                let magnitude = match self.deviation > 100.0 {
                    true => self.magnitude * rng.unit(),
                    false => self.magnitude + self.deviation * normal(rng),
                };
                let level = magnitude.clamp(0.0, self.most) / 10.0;
                let signed = if rng.chance(0.5) { level } else { -level };
                (transform.edit)(&Draw { level, signed, size, how: sampling(rng) })
            })
        };
        (0..self.layers).filter_map(layer).collect()
    }
}

/// The edit of torchvision's `TrivialAugmentWide`, if any, at one of two or more `bins` of strength.
pub fn trivial_augment(bins: usize, how: Sampling, rng: &mut Rng) -> Option<Edit> {
    let (kind, bin, last) = (rng.below(14), rng.below(bins) as f64, (bins - 1) as f64);
    let sign = if rng.chance(0.5) { 1.0 } else { -1.0 };
    // The original's strengths are float32.
    let signed = |most: f64| sign * f64::from((most * bin / last) as f32);
    Some(match kind {
        0 => Edit::Shear([signed(0.99), 0.0], how),
        1 => Edit::Shear([0.0, signed(0.99)], how),
        2 => Edit::Shift([signed(32.0).trunc(), 0.0], how),
        3 => Edit::Shift([0.0, signed(32.0).trunc()], how),
        4 => Edit::Rotate(signed(135.0), how),
        5 => Edit::Brightness(1.0 + signed(0.99)),
        6 => Edit::Saturation(1.0 + signed(0.99)),
        7 => Edit::Contrast(1.0 + signed(0.99)),
        8 => Edit::Sharpness(1.0 + signed(0.99)),
        9 => Edit::Posterize(8 - (bin * 6.0 / last).round_ties_even() as u8),
        10 => Edit::Solarize((255.0 * (last - bin) / last).ceil() as u16),
        11 => Edit::AutoContrast,
        12 => Edit::Equalize,
        _ => return None,
    })
}

/// torchvision's `ColorJitter`. What has no bounds is left alone.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each is the amount of the `Edit` of its name")]
pub struct ColourJitter {
    pub brightness: Option<Bounds>,
    pub contrast: Option<Bounds>,
    pub saturation: Option<Bounds>,
    pub hue: Option<Bounds>,
}

impl ColourJitter {
    /// The edits, in a random order.
    pub fn draw(&self, rng: &mut Rng) -> Vec<Edit> {
        let kinds: [fn(f64) -> Edit; 4] =
            [Edit::Brightness, Edit::Contrast, Edit::Saturation, Edit::Hue];
        let all =
            [self.brightness, self.contrast, self.saturation, self.hue].into_iter().zip(kinds);
        let mut edits: Vec<_> =
            all.filter_map(|(bounds, edit)| Some(edit(bounds?.uniform(rng)))).collect();
        rng.shuffle(&mut edits);
        edits
    }
}
