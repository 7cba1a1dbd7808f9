//! Ops that scale an image's values and lay it out. Their arithmetic is TensorFlow's, in float32.

use feedmill_core::{Error, Result};
use feedmill_image::Scale;
use feedmill_op::{
    Action, ImageStage, Interval, Keys, ScalingArguments, builds, declare, from_arg,
};

use super::types::PerChannel;

declare! {
    /// Maps values from `in_min` to `in_max` onto `vmin` to `vmax`, as float32.
    ///
    /// It takes an array of any shape, whose last axis holds the channels.
    ///
    /// Example: `read("photos") | decode | resize(224) | value_range(-1, 1)`
    ValueRange as "value_range", keyed "image" => "image" {
        /// What `in_min` becomes.
        vmin: f64 = "-1",
        /// What `in_max` becomes.
        vmax: f64 = "1",
        /// The least value that comes in, or one for each channel.
        in_min: PerChannel = "0",
        /// The greatest value that comes in, or one for each channel.
        in_max: PerChannel = "255.0",
        /// Clips the result to the range from `vmin` to `vmax`.
        clip_values: bool = "False",
    }
}

builds!(ValueRange, |op, _| {
    let ValueRange { vmin, vmax, in_min, in_max, clip_values, keys } = op;
    let pairs = in_min.0.iter().cycle().zip(in_max.0.iter().cycle());
    if pairs.take(in_min.0.len().max(in_max.0.len())).any(|(least, most)| least == most) {
        return Err(Error::recipe("`in_min` and `in_max` must differ"));
    }
    let (low, high, span) = (vmin as f32, vmax as f32, (vmax - vmin) as f32);
    let from = Interval::around(in_min.0.iter().chain(&in_max.0).copied().map(f64::from));
    let to = Interval::around([vmin, vmax]);
    let units = ScalingArguments::Spans { from, to, clips: clip_values };
    Action::scaling_image(keys, units, move |image| {
        let least = in_min.spread("in_min", image.channels())?;
        let most = in_max.spread("in_max", image.channels())?;
        let scale = |channel: usize| {
            let (minus, over) = (least[channel], most[channel] - least[channel]);
            Scale { minus, over, times: span, plus: low }
        };
        match clip_values {
            false => image.scale_values(scale),
            true => image.map_values(|value, channel| match scale(channel).of(value) {
                value if value.is_nan() => value,
                value => value.min(high).max(low),
            }),
        }
    })
});

/// An op that subtracts `mean` and divides by `std`. With a `rescale` to multiply by first, its
/// arithmetic is that of Hugging Face's processors.
pub(crate) fn standardize(
    keys: Keys,
    mean: PerChannel,
    std: PerChannel,
    rescale: Option<f64>,
) -> Result<Action> {
    if std.0.contains(&0.0) {
        return Err(Error::recipe("`std` must not be 0"));
    }
    let units = ScalingArguments::Moments { mean: mean.0.clone(), std: std.0.clone(), rescale };
    Action::scaling_image(keys, units, move |image| {
        let mean = mean.spread("mean", image.channels())?;
        let std = std.spread("std", image.channels())?;
        match rescale {
            None => image.scale_values(|channel| Scale::standardizing(mean[channel], std[channel])),
            Some(rescale) => image.map_values(|value, channel| {
                ((f64::from(value) * rescale) as f32 - mean[channel]) / std[channel]
            }),
        }
    })
}

declare! {
    /// Subtracts `mean` and divides by `std`, as float32. The defaults are ImageNet's.
    ///
    /// Example: `read("photos") | decode | resize(224) | vgg_value_range`
    VggValueRange as "vgg_value_range", keyed "image" => "image" {
        /// On the image's own scale, such as 0 to 255, for all channels or for each.
        mean: PerChannel = "(123.675, 116.28, 103.53)",
        /// Likewise.
        std: PerChannel = "(58.395, 57.12, 57.375)",
    }
}

builds!(VggValueRange, |op, _| standardize(op.keys, op.mean, op.std, None));

declare! {
    /// `vgg_value_range` with the mean and deviation that OpenAI's CLIP was trained with.
    ///
    /// Example: `read("photos") | decode | resize(224) | clip_value_range`
    ClipValueRange as "clip_value_range", keyed "image" => "image" {}
}

builds!(ClipValueRange, |op, _| {
    let levels = |shares: [f64; 3]| PerChannel(shares.map(|s| (s * 255.0) as f32).into());
    let mean = levels([0.48145466, 0.4578275, 0.40821073]);
    standardize(op.keys, mean, levels([0.26862954, 0.26130258, 0.27577711]), None)
});

declare! {
    /// `vgg_value_range`, without its defaults.
    ///
    /// Example: `read("photos") | decode | value_range(0, 1) | scenic.standardize(0.45, 0.22)`
    Standardize as "scenic.standardize", keyed "image" => "image" {
        /// On the image's own scale, for all channels or for each.
        mean: PerChannel,
        /// Likewise.
        std: PerChannel,
    }
}

builds!(Standardize, |op, _| standardize(op.keys, op.mean, op.std, None));

/// The least value of each channel, and the greatest.
struct Ends(PerChannel, PerChannel);

from_arg!(
    Ends as Rest,
    "each channel's least value, and then each one's greatest",
    "float",
    |value| {
        let PerChannel(mut least) =
            PerChannel::from_arg(value).filter(|all| all.0.len() % 2 == 0)?;
        let most = least.split_off(least.len() / 2);
        Some(Ends(PerChannel(least), PerChannel(most)))
    }
);

declare! {
    /// `value_range` on `image`, with `in_min` and `in_max` as one run of arguments.
    ///
    /// Example: `read("photos") | decode | scenic.value_range_mc(-1, 1, 0, 0, 0, 255, 250, 245)`
    ChannelRanges as "scenic.value_range_mc" {
        /// What each channel's least value becomes.
        vmin: f64,
        /// What its greatest becomes.
        vmax: f64,
        /// The least value of each channel, and then the greatest of each.
        args: Ends,
    }
}

builds!(ChannelRanges, |op, builder| {
    let ChannelRanges { vmin, vmax, args: Ends(in_min, in_max) } = op;
    let keys = Keys { input: "image".into(), output: "image".into() };
    ValueRange { vmin, vmax, in_min, in_max, clip_values: false, keys }.build(builder)
});

declare! {
    /// Lays an image out as channels x height x width, as PyTorch's models take it.
    ///
    /// The other image ops take channels last, so this comes after them.
    ///
    /// Example: `read("photos") | decode | resize(224) | value_range(0, 1) | channels_first`
    ChannelsFirst as "channels_first", keyed "image" => "image" {}
}

builds!(ChannelsFirst, |op, _| {
    Action::image(op.keys, ImageStage::Layout, |image| {
        image.put_channels_first();
        Ok(())
    })
});
