//! Ops that change an image's colours as `tf.image` does.

use feedmill_core::random::Rng;
use feedmill_core::{Error, Result};
use feedmill_image::{Chain, tints};
use feedmill_op::{Action, ImageStage, Keys, builds, declare};

type Tint = fn(&mut Chain, f32) -> Result<()>;

/// An op that applies each tint in turn, by an amount that is uniform between its two bounds.
fn tinting(keys: Keys, tints: Vec<(Tint, [f64; 2])>) -> Result<Action> {
    Action::random_image(keys, ImageStage::Pixels, move |image, rng: &mut Rng| {
        tints.iter().try_for_each(|(tint, [least, most])| {
            tint(image, (least + rng.unit() * (most - least)) as f32)
        })
    })
}

fn either_way(max_delta: f64, limit: f64) -> Result<[f64; 2]> {
    if !(0.0..=limit).contains(&max_delta) {
        return Err(Error::recipe(format!("`max_delta` must be from 0 to {limit}")));
    }
    Ok([-max_delta, max_delta])
}

fn factors(lower: f64, upper: f64) -> Result<[f64; 2]> {
    if !(0.0..=upper).contains(&lower) || upper.is_infinite() {
        return Err(Error::recipe("`lower` must be from 0 to `upper`, which must be finite"));
    }
    Ok([lower, upper])
}

declare! {
    /// Adds one random amount to all of an image's values.
    ///
    /// A uint8 image counts as 0 to 1, and is clipped. A float32 image is not clipped.
    ///
    /// Example: `read("photos") | decode | random_brightness(0.1)`
    RandomBrightness as "random_brightness", keyed "image" => "image" {
        /// The most that is added or taken away.
        max_delta: f64 = "0.1",
    }
}

builds!(RandomBrightness, |op, _| {
    tinting(op.keys, vec![(tints::brighten as Tint, either_way(op.max_delta, 255.0)?)])
});

declare! {
    /// Turns the hue of a uint8 or float32 image by a random amount.
    ///
    /// Example: `read("photos") | decode | random_hue(0.1)`
    RandomHue as "random_hue", keyed "image" => "image" {
        /// The greatest turn either way, as a share of the circle, up to 0.5.
        max_delta: f64 = "0.1",
    }
}

builds!(RandomHue, |op, _| {
    tinting(op.keys, vec![(tints::turn_hue as Tint, either_way(op.max_delta, 0.5)?)])
});

declare! {
    /// The arguments of `random_saturation` and `random_contrast`.
    Factor, keys "image" => "image" {
        /// The least factor.
        lower: f64 = "0.5",
        /// The greatest factor.
        upper: f64 = "2.0",
    }
}

declare! {
    /// Multiplies the saturation of a uint8 or float32 image, in HSV, by a random factor.
    ///
    /// Example: `read("photos") | decode | random_saturation(0.5, 2)`
    Factor::SATURATION as "random_saturation", |op| Scaled(op, tints::scale_saturation)
}

declare! {
    /// Multiplies each value's distance from its channel's mean by one random factor.
    ///
    /// A uint8 image is clipped, and a float32 image is not.
    ///
    /// Example: `read("photos") | decode | random_contrast(0.5, 2)`
    Factor::CONTRAST as "random_contrast", |op| Scaled(op, tints::scale_contrast)
}

struct Scaled(Factor, Tint);

builds!(Scaled, |Scaled(op, tint), _| tinting(op.keys, vec![(tint, factors(op.lower, op.upper)?)]));

declare! {
    /// Changes brightness, saturation, hue and contrast at random, in that order, and strongly.
    ///
    /// Brightness moves by up to 128/255 and hue by up to half the circle. The two factors are from
    /// 0.1 to 2.
    ///
    /// Example: `read("photos") | decode | color_distort`
    ColorDistort as "color_distort", keyed "image" => "image" {}
}

builds!(ColorDistort, |op, _| {
    let all: [(Tint, [f64; 2]); 4] = [
        (tints::brighten, [-128.0 / 255.0, 128.0 / 255.0]),
        (tints::scale_saturation, [0.1, 2.0]),
        (tints::turn_hue, [-0.5, 0.5]),
        (tints::scale_contrast, [0.1, 2.0]),
    ];
    tinting(op.keys, all.into())
});

declare! {
    /// Makes an RGB image grey in all three channels, with TensorFlow's weights and rounding.
    ///
    /// Example: `read("photos") | decode | rgb_to_grayscale_to_rgb`
    Grey as "rgb_to_grayscale_to_rgb", keyed "image" => "image" {}
}

builds!(Grey, |op, _| Action::image(op.keys, ImageStage::Pixels, tints::to_grey));
