//! Ops with the pixels of Hugging Face's image processors, which resize with Pillow.

use feedmill_core::{Error, Result};
use feedmill_image::pillow::Filter;
use feedmill_image::{Resampler, Size};
use feedmill_op::{Action, Build, Builder, ImageStage, Positive, ScalingArguments, declare};

use crate::images::PerChannel;

declare! {
    /// Resizes a uint8 image to `size`, with exactly the pixels of Pillow's `Image.resize`.
    ///
    /// Unlike `resize`, it always widens the filter when shrinking, and it rounds. Alpha is treated
    /// as any other channel.
    ///
    /// Example: `read("photos") | decode(precise=True) | pillow_resize(224, "bilinear")`
    PillowResize as "pillow_resize", keyed "image" => "image" {
        /// Both sides, or (height, width).
        size: Size,
        /// How pixels are blended.
        method: Filter = r#""bicubic""#,
    }
}

impl Build for PillowResize {
    fn build(self, _: &mut Builder) -> Result<Action> {
        Action::image(self.keys, ImageStage::Pixels, move |image| {
            image.resize(self.size, Resampler::Pillow(self.method))
        })
    }
}

declare! {
    /// `pillow_resize` to a shorter side of `smaller_size`. The longer side is rounded down.
    ///
    /// Example: `read("photos") | decode(precise=True) | pillow_resize_small(256) | central_crop(224)`
    PillowResizeSmall as "pillow_resize_small", keyed "image" => "image" {
        /// The shorter side afterwards.
        smaller_size: Positive,
        /// How pixels are blended.
        method: Filter = r#""bicubic""#,
    }
}

impl Build for PillowResizeSmall {
    fn build(self, _: &mut Builder) -> Result<Action> {
        Action::image(self.keys, ImageStage::Pixels, move |image| {
            let Size { height, width } = image.size();
            let scaled = |side: usize| side.saturating_mul(self.smaller_size.0) / height.min(width);
            image.resize(Size::new(scaled(height), scaled(width)), Resampler::Pillow(self.method))
        })
    }
}

declare! {
    /// Makes each value `(value * rescale - mean) / std`, with the bits of Hugging Face's processors.
    ///
    /// The product is rounded from float64, and the rest is float32.
    ///
    /// Example: `read("photos") | decode | normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))`
    Normalize as "normalize", keyed "image" => "image" {
        /// On the scale after `rescale`, such as 0 to 1, for all channels or for each.
        mean: PerChannel,
        /// Likewise.
        std: PerChannel,
        /// The factor that comes first; by default, 1/255.
        rescale: f64 = "0.00392156862745098",
    }
}

impl Build for Normalize {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let Normalize { mean, std, rescale, keys } = self;
        if std.0.contains(&0.0) {
            return Err(Error::recipe("`std` must not be 0"));
        }
        let units = ScalingArguments::Moments {
            mean: mean.0.clone(),
            std: std.0.clone(),
            rescale: Some(rescale),
        };
        Action::scaling_image(keys, units, move |image| {
            let mean = mean.spread("mean", image.channels())?;
            let std = std.spread("std", image.channels())?;
            image.map_values(|value, channel| {
                ((f64::from(value) * rescale) as f32 - mean[channel]) / std[channel]
            })
        })
    }
}
