//! torchvision's ops on an image's colours and sharpness.

use feedmill_core::{Error, Result};
use feedmill_image::transforms::{Bounds, ColourJitter, Edit, gaussian_blur};
use feedmill_op::{Action, ImageStage, Keys, Probability, builds, declare, from_arg};

use super::{apply, need_rgb};

/// One number, or the least and the greatest.
#[derive(Clone, Copy)]
enum Amount {
    One(f64),
    Between(Bounds),
}

from_arg!(Amount, "a number, or two with the lesser first", "float | Sequence[float]", |value| {
    let one = f64::from_arg(value).filter(|number| number.is_finite()).map(Amount::One);
    one.or(Bounds::from_arg(value).map(Amount::Between))
});

struct KernelSize(usize);

from_arg!(KernelSize, "an odd number from 1 to 255", "int", |value| {
    u64::from_arg(value).filter(|side| side % 2 == 1 && *side < 256).map(|s| KernelSize(s as usize))
});

struct Threshold(u16);

from_arg!(Threshold, "a level from 0 to 256, and no fraction of 1", "float", |value| {
    let is_level = |level: &f64| *level == 0.0 || (1.0..=256.0).contains(level);
    f64::from_arg(value).filter(is_level).map(|level| Threshold(level.ceil() as u16))
});

/// An op that makes `edit` with the chance `p`. At 1 it draws nothing, and so it can be cached.
fn sometimes(keys: Keys, Probability(p): Probability, edit: Edit) -> Result<Action> {
    if p == 1.0 {
        return Action::image(keys, ImageStage::Pixels, move |image| apply(image, &[edit]));
    }
    Action::random_image(keys, ImageStage::Pixels, move |image, rng| {
        apply(image, rng.chance(p).then_some(edit).as_slice())
    })
}

declare! {
    /// torchvision's `ColorJitter`: changes brightness, contrast, saturation and hue in a random order.
    ///
    /// Example: `read("photos") | decode | color_jitter(0.4, 0.4, 0.2, 0.1, p=0.8)`
    ColorJitter as "color_jitter", keyed "image" => "image" {
        /// How far its factor may be from 1, or the least and the greatest factor.
        brightness: Amount = "0",
        /// Likewise.
        contrast: Amount = "0",
        /// Likewise.
        saturation: Amount = "0",
        /// How far it may turn either way, as a share of the circle up to 0.5, or the least and the
        /// greatest turn.
        hue: Amount = "0",
        /// The chance that an image is changed.
        p: Probability = "1.0",
    }
}

builds!(ColorJitter, |op, _| {
    let within = |name: &str, amount: Amount, neutral: f64, Bounds(least, most): Bounds| {
        let bounds = match amount {
            Amount::One(by) => Bounds((neutral - by).max(least), neutral + by),
            Amount::Between(bounds) => bounds,
        };
        if bounds.0 < least || bounds.1 > most || bounds.0 > bounds.1 {
            let rule = if neutral == 0.0 { "be from 0 to 0.5" } else { "not be negative" };
            return Err(Error::recipe(format!("`{name}` must {rule}")));
        }
        Ok(Some(bounds).filter(|bounds| *bounds != Bounds(neutral, neutral)))
    };
    let factors = Bounds(0.0, f64::INFINITY);
    let jitter = ColourJitter {
        brightness: within("brightness", op.brightness, 1.0, factors)?,
        contrast: within("contrast", op.contrast, 1.0, factors)?,
        saturation: within("saturation", op.saturation, 1.0, factors)?,
        hue: within("hue", op.hue, 0.0, Bounds(-0.5, 0.5))?,
    };
    Action::random_image(op.keys, ImageStage::Pixels, move |image, rng| {
        apply(image, &if rng.chance(op.p.0) { jitter.draw(rng) } else { Vec::new() })
    })
});

declare! {
    /// Makes an RGB image grey, as Pillow does. It keeps three channels.
    ///
    /// Example: `read("photos") | decode | grayscale(p=0.2)`
    Grayscale as "grayscale", keyed "image" => "image" {
        /// The chance that an image is changed.
        p: Probability = "1.0",
    }
}

builds!(Grayscale, |op, _| sometimes(op.keys, op.p, Edit::Saturation(0.0)));

declare! {
    /// Inverts the values of an RGB image that are `threshold` or more.
    ///
    /// Example: `read("photos") | decode | solarize(128, p=0.2)`
    Solarize as "solarize", keyed "image" => "image" {
        /// A level, where white is 255.
        threshold: Threshold = "128",
        /// The chance that an image is changed.
        p: Probability = "1.0",
    }
}

builds!(Solarize, |op, _| sometimes(op.keys, op.p, Edit::Solarize(op.threshold.0)));

declare! {
    /// torchvision's `GaussianBlur`, which mirrors the image at its edges.
    ///
    /// Example: `read("photos") | decode | gaussian_blur(23, p=0.5)`
    GaussianBlur as "gaussian_blur", keyed "image" => "image" {
        /// The kernel's side, in pixels.
        kernel_size: KernelSize,
        /// The standard deviation in pixels, or the least and the greatest of a uniform draw.
        sigma: Amount = "(0.1, 2.0)",
        /// The chance that an image is changed.
        p: Probability = "1.0",
    }
}

builds!(GaussianBlur, |op, _| {
    let GaussianBlur { kernel_size: KernelSize(kernel), sigma, p: Probability(p), keys } = op;
    let sigma = match sigma {
        Amount::One(sigma) => Bounds(sigma, sigma),
        Amount::Between(bounds) => bounds,
    };
    if sigma.0 <= 0.0 {
        return Err(Error::recipe("`sigma` must be above 0"));
    }
    if p == 1.0 && sigma.0 == sigma.1 {
        return Action::image(keys, ImageStage::Pixels, move |image| {
            need_rgb(image)?;
            image.edit(|image| Ok(gaussian_blur(&image, kernel, sigma.0)))
        });
    }
    Action::random_image(keys, ImageStage::Pixels, move |image, rng| {
        need_rgb(image)?;
        match rng.chance(p) {
            true => image.edit(|image| Ok(gaussian_blur(&image, kernel, sigma.uniform(rng)))),
            false => Ok(()),
        }
    })
});
