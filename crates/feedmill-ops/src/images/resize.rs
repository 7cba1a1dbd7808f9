//! Ops that resize as `tf.image.resize` does.

use feedmill_core::Result;
use feedmill_image::{Method, Resampler, Size};
use feedmill_op::{Action, ImageStage, Keys, Positive, builds, declare};

fn resize_to(
    keys: Keys,
    method: Method,
    antialias: bool,
    size: impl Fn(Size) -> Size + Send + Sync + 'static,
) -> Result<Action> {
    let resampler = Resampler::TensorFlow { method, antialias };
    Action::image(keys, ImageStage::Pixels, move |image| {
        image.resize(size(image.size()), resampler)
    })
}

fn shorter_side(Positive(side): Positive) -> impl Fn(Size) -> Size {
    move |size| size.scaled(side, size.height.min(size.width))
}

declare! {
    /// Resizes an image to `size`, with exactly the pixels of `tf.image.resize`.
    ///
    /// The result keeps the image's type: it is clipped to that type's range and cut toward zero,
    /// as big_vision does, so a uint8 image comes out about half a level darker.
    ///
    /// Example: `read("photos") | decode | resize(224)`
    Resize as "resize", keyed "image" => "image", alike {
        /// Both sides, or (height, width).
        size: Size,
        /// How pixels are blended.
        method: Method = r#""bilinear""#,
        /// Widens the filter when shrinking. It has no effect on "nearest" and "area".
        antialias: bool = "False",
    }
}

builds!(Resize, |op, _| resize_to(op.keys, op.method, op.antialias, move |_| op.size));

declare! {
    /// Scenic's `resize`, whose first argument has another name.
    ///
    /// Where a filter overshoots, the value is clipped; in Scenic it wraps around.
    ///
    /// Example: `read("photos") | decode | scenic.resize(resize_size=224)`
    ScenicResize as "scenic.resize", keyed "image" => "image", alike {
        /// Both sides, or (height, width).
        resize_size: Size,
        /// How pixels are blended.
        method: Method = r#""bilinear""#,
        /// Widens the filter when shrinking.
        antialias: bool = "False",
    }
}

builds!(ScenicResize, |op, _| {
    resize_to(op.keys, op.method, op.antialias, move |_| op.resize_size)
});

declare! {
    /// Resizes an image so that its shorter side is `smaller_size`, keeping its proportions.
    ///
    /// Example: `read("photos") | decode | resize_small(256) | central_crop(224)`
    ResizeSmall as "resize_small", keyed "image" => "image", alike {
        /// The shorter side afterwards.
        smaller_size: Positive,
        /// How pixels are blended.
        method: Method = r#""area""#,
        /// Widens the filter when shrinking.
        antialias: bool = "False",
    }
}

builds!(ResizeSmall, |op, _| {
    resize_to(op.keys, op.method, op.antialias, shorter_side(op.smaller_size))
});

declare! {
    /// Scenic's `resize_small`, which antialiases by default.
    ///
    /// Example: `read("photos") | decode | scenic.resize_small(256, "bilinear")`
    ScenicResizeSmall as "scenic.resize_small", keyed "image" => "image", alike {
        /// The shorter side afterwards.
        smaller_size: Positive,
        /// How pixels are blended.
        method: Method = r#""area""#,
        /// Widens the filter when shrinking.
        antialias: bool = "True",
    }
}

builds!(ScenicResizeSmall, |op, _| {
    resize_to(op.keys, op.method, op.antialias, shorter_side(op.smaller_size))
});

declare! {
    /// Resizes an image so that its longer side is `longer_size`, keeping its proportions.
    ///
    /// Example: `read("photos") | decode | resize_long(256)`
    ResizeLong as "resize_long", keyed "image" => "image", alike {
        /// The longer side afterwards.
        longer_size: Positive,
        /// How pixels are blended.
        method: Method = r#""area""#,
        /// Widens the filter when shrinking.
        antialias: bool = "True",
    }
}

builds!(ResizeLong, |op, _| {
    resize_to(op.keys, op.method, op.antialias, move |size| {
        size.scaled(op.longer_size.0, size.height.max(size.width))
    })
});
