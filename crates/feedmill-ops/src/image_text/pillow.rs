//! Ops with the pixels of Hugging Face's image processors, which resize with Pillow.

use feedmill_image::pillow::Filter;
use feedmill_image::{Resampler, Size};
use feedmill_op::{Action, ImageStage, Positive, builds, declare};

use crate::images::{PerChannel, standardize};

declare! {
    /// Resizes a uint8 image to `size`, with exactly the pixels of Pillow's `Image.resize`.
    ///
    /// Unlike `resize`, it always widens the filter when shrinking, and it rounds. Alpha is treated
    /// as any other channel.
    ///
    /// Example: `read("photos") | decode(precise=True) | pillow_resize(224, "bilinear")`
    PillowResize as "pillow_resize", keyed "image" => "image", alike {
        /// Both sides, or (height, width).
        size: Size,
        /// How pixels are blended.
        method: Filter = r#""bicubic""#,
    }
}

builds!(PillowResize, |op, _| {
    Action::image(op.keys, ImageStage::Pixels, move |image| {
        image.resize(op.size, Resampler::Pillow(op.method))
    })
});

declare! {
    /// `pillow_resize` to a shorter side of `smaller_size`. The longer side is rounded down.
    ///
    /// Example: `read("photos") | decode(precise=True) | pillow_resize_small(256) | central_crop(224)`
    PillowResizeSmall as "pillow_resize_small", keyed "image" => "image", alike {
        /// The shorter side afterwards.
        smaller_size: Positive,
        /// How pixels are blended.
        method: Filter = r#""bicubic""#,
    }
}

builds!(PillowResizeSmall, |op, _| {
    Action::image(op.keys, ImageStage::Pixels, move |image| {
        let Size { height, width } = image.size();
        let scaled = |side: usize| side.saturating_mul(op.smaller_size.0) / height.min(width);
        image.resize(Size::new(scaled(height), scaled(width)), Resampler::Pillow(op.method))
    })
});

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

builds!(Normalize, |op, _| standardize(op.keys, op.mean, op.std, Some(op.rescale)));
