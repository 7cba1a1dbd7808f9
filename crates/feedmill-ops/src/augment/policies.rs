//! timm's RandAugment and torchvision's TrivialAugment.

use feedmill_core::random::Rng;
use feedmill_core::{Error, Result};
use feedmill_image::transforms::Interpolation::{self, Bicubic, Bilinear, Nearest};
use feedmill_image::transforms::{self, RandTransform, Sampling};
use feedmill_op::{Action, ImageStage, Literal, Quoted, builds, choices, declare, from_arg};

use super::{apply, one_of};

/// The interpolations to draw from.
struct Interpolations(&'static [Interpolation]);

choices!(Interpolations {
    "nearest" => Interpolations(&[Nearest]),
    "bilinear" => Interpolations(&[Bilinear]),
    "bicubic" => Interpolations(&[Bicubic]),
    "random" => Interpolations(&[Bilinear, Bicubic]),
});

struct Colour([u8; 3]);

from_arg!(Colour, "a level from 0 to 255, or three", "int | Sequence[int]", |value| {
    let level = |value: &Literal| u8::try_from(u64::from_arg(value)?).ok();
    match value.items() {
        Some([red, green, blue]) => Some(Colour([level(red)?, level(green)?, level(blue)?])),
        _ => level(value).map(|grey| Colour([grey; 3])),
    }
});

struct Transforms(Vec<RandTransform>);

from_arg!(
    Transforms,
    "a list of transforms, named as in `feedmill ops rand_augment`",
    "Sequence[str]",
    |value| {
        let names = value.items().filter(|names| !names.is_empty())?;
        let found = names.iter().map(|name| RandTransform::find(name.as_str()?));
        found.collect::<Option<_>>().map(Transforms)
    }
);

struct Bins(usize);

from_arg!(Bins, "a whole number, 2 or more", "int", |value| {
    u64::from_arg(value).filter(|&bins| bins >= 2).map(|bins| Bins(bins as usize))
});

declare! {
    /// timm's RandAugment: applies transforms drawn at random to a uint8 RGB image.
    ///
    /// They are AutoContrast, Equalize, Invert, SolarizeAdd, Rotate, ShearX, ShearY, TranslateXRel,
    /// TranslateYRel, Posterize, Solarize, Color, Contrast, Brightness and Sharpness. With `inc1` the
    /// last six grow stronger with the magnitude, and their names end in Increasing. For
    /// big_vision's, see `randaug`.
    ///
    /// Example: `read("photos") | decode | rand_augment("rand-m9-mstd0.5-inc1")`
    RandAugment as "rand_augment", keyed "image" => "image" {
        /// timm's string: "rand", and any of `m` (the magnitude, 10), `n` (the draws, 2), `p` (the
        /// chance that each is applied, 0.5), `mstd` (the noise on the magnitude, 0), `mmax` (its
        /// limit, 10) and `inc` (0 or 1).
        config: String = r#""rand-m9-mstd0.5-inc1""#,
        /// How a moved image is sampled. "random" draws bilinear or bicubic.
        interpolation: Interpolations = r#""random""#,
        /// The colour of what a move leaves empty; by default, ImageNet's mean.
        fill: Colour = "(124, 116, 104)",
        /// The transforms to draw from, in place of the usual fifteen.
        transforms: Option<Transforms> = "None",
    }
}

builds!(RandAugment, |op, _| {
    let RandAugment { config, interpolation, fill: Colour(fill), transforms, keys } = op;
    let mut policy = parse(&config)?;
    policy.transforms = transforms.map_or(policy.transforms, |some| some.0);
    let sampling =
        move |rng: &mut Rng| Sampling { interpolation: one_of(interpolation.0, rng), fill };
    Action::random_image(keys, ImageStage::Pixels, move |image, rng| {
        let edits = policy.draw(image.size(), sampling, rng);
        apply(image, &edits)
    })
});

/// The policy that one of timm's strings stands for.
fn parse(config: &str) -> Result<transforms::RandAugment> {
    let refuse = |part: &str| {
        Error::recipe(format!("{} is no part of a RandAugment string here", Quoted(part))).hint(
            "write \"rand\" and any of m, n, p, mstd, mmax and inc, as in \"rand-m9-mstd0.5-inc1\"; \
             `transforms=` picks other transforms",
        )
    };
    let mut policy = transforms::RandAugment {
        transforms: RandTransform::usual(false),
        layers: 2,
        chance: 0.5,
        magnitude: 10.0,
        deviation: 0.0,
        most: 10.0,
    };
    let mut parts = config.split('-');
    if let Some(other) = parts.next().filter(|first| *first != "rand") {
        return Err(refuse(other));
    }
    for part in parts {
        let (name, number) = part.split_at(part.find(|c: char| c.is_ascii_digit()).unwrap_or(0));
        let number: f64 = number.parse().map_err(|_| refuse(part))?;
        match name {
            "m" if number <= 100.0 => policy.magnitude = number,
            "n" if number <= 100.0 && number.fract() == 0.0 => policy.layers = number as usize,
            "p" if number <= 1.0 => policy.chance = number,
            "mstd" => policy.deviation = number,
            "mmax" if (1.0..=100.0).contains(&number) => policy.most = number,
            "inc" => policy.transforms = RandTransform::usual(number != 0.0),
            _ => return Err(refuse(part)),
        }
    }
    Ok(policy)
}

declare! {
    /// torchvision's `TrivialAugmentWide`: one of 14 transforms, at a uniform strength.
    ///
    /// Example: `read("photos") | decode | trivial_augment`
    TrivialAugment as "trivial_augment", keyed "image" => "image" {
        /// How many strengths there are.
        num_magnitude_bins: Bins = "31",
        /// How a moved image is sampled. "random" draws bilinear or bicubic.
        interpolation: Interpolations = r#""nearest""#,
        /// The colour of what a move leaves empty.
        fill: Colour = "0",
    }
}

builds!(TrivialAugment, |op, _| {
    let TrivialAugment { num_magnitude_bins: Bins(bins), interpolation, fill, keys } = op;
    Action::random_image(keys, ImageStage::Pixels, move |image, rng| {
        let how = Sampling { interpolation: one_of(interpolation.0, rng), fill: fill.0 };
        apply(image, transforms::trivial_augment(bins, how, rng).as_slice())
    })
});
