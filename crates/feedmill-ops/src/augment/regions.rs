//! torchvision's crops, and timm's erasing.

use feedmill_core::{DType, Error};
use feedmill_image::pillow::Filter;
use feedmill_image::transforms::{Bounds, Erasing, Filling, resized_crop_box};
use feedmill_image::{Image, Rect, Resampler, Size};
use feedmill_op::{Action, ImageStage, Probability, builds, choices, declare, from_arg};

use super::one_of;

/// The least and the greatest share of something.
#[derive(Clone, Copy)]
pub(super) struct Shares(pub Bounds);

from_arg!(Shares, "two fractions from 0 to 1, the lesser first", "Sequence[float]", |value| {
    Bounds::from_arg(value).filter(|b| b.0 >= 0.0 && b.1 > 0.0 && b.1 <= 1.0).map(Shares)
});

struct Ratios(Bounds);

from_arg!(Ratios, "two numbers above 0, the lesser first", "Sequence[float]", |value| {
    Bounds::from_arg(value).filter(|bounds| bounds.0 > 0.0).map(Ratios)
});

/// The filters to draw from.
struct Filters(&'static [Filter]);

choices!(Filters {
    "nearest" => Filters(&[Filter::Nearest]),
    "bilinear" => Filters(&[Filter::Bilinear]),
    "bicubic" => Filters(&[Filter::Bicubic]),
    "box" => Filters(&[Filter::Box]),
    "hamming" => Filters(&[Filter::Hamming]),
    "lanczos" => Filters(&[Filter::Lanczos]),
    "random" => Filters(&[Filter::Bilinear, Filter::Bicubic]),
});

struct Count(usize);

from_arg!(Count, "a whole number from 1 to 100", "int", |value| {
    u64::from_arg(value).filter(|count| (1..=100).contains(count)).map(|n| Count(n as usize))
});

declare! {
    /// torchvision's and timm's `RandomResizedCrop`: cuts a random box, and resizes it as Pillow does.
    ///
    /// The area is uniform and the ratio log-uniform. If ten tries find no box that fits, it is the
    /// largest one of an allowed ratio, in the middle. For TensorFlow's boxes, see `inception_crop`.
    ///
    /// Example: `read("photos") | decode | random_resized_crop(224) | flip_lr`
    RandomResizedCrop as "random_resized_crop", keyed "image" => "image", alike {
        /// Both sides afterwards, or (height, width).
        size: Size,
        /// The box's least and greatest share of the image's area, as fractions.
        scale: Shares = "(0.08, 1.0)",
        /// The least and the greatest ratio of its width to its height.
        ratio: Ratios = "(0.75, 1.3333333333333333)",
        /// How pixels are blended. "random" draws bilinear or bicubic.
        interpolation: Filters = r#""bilinear""#,
    }
}

builds!(RandomResizedCrop, |op, _| {
    let RandomResizedCrop { size, scale, ratio, interpolation, keys } = op;
    Action::random_image(keys, ImageStage::Pixels, move |image, rng| {
        image.crop(resized_crop_box(image.size(), scale.0, ratio.0, rng));
        image.resize(size, Resampler::Pillow(one_of(interpolation.0, rng)))
    })
});

declare! {
    /// torchvision's `CenterCrop`, whose box can lie one pixel past that of `central_crop`.
    ///
    /// An offset that is not whole is rounded to the even one. A box that does not fit is an error.
    ///
    /// Example: `read("photos") | decode | pillow_resize_small(256) | center_crop(224)`
    CenterCrop as "center_crop", keyed "image" => "image", alike {
        /// Both sides, or (height, width).
        size: Size,
    }
}

builds!(CenterCrop, |op, _| {
    Action::image(op.keys, ImageStage::Pixels, move |image| {
        let (whole, size) = (image.size(), op.size);
        whole.central_box(size)?;
        let half = |room: usize| (room as f64 / 2.0).round_ties_even() as usize;
        image.crop(Rect::new(
            half(whole.height - size.height),
            half(whole.width - size.width),
            size,
        ));
        Ok(())
    })
});

declare! {
    /// timm's `RandomErasing`: paints over a random box. It goes after `normalize`.
    ///
    /// Example: `read("photos") | decode | normalize(0.5, 0.5) | random_erasing(0.25, mode="pixel")`
    RandomErasing as "random_erasing", keyed "image" => "image" {
        /// The chance that an image is changed.
        p: Probability = "0.5",
        /// The box's least and greatest share of the image's area, as fractions.
        scale: Shares = "(0.02, 0.3333333333333333)",
        /// The least and the greatest ratio of its height to its width.
        ratio: Ratios = "(0.3, 3.3333333333333335)",
        /// "const" paints zeros, "rand" one colour of standard normal values, and "pixel" such noise.
        mode: Filling = r#""const""#,
        /// The most boxes. Their number is drawn, and they share the area.
        max_count: Count = "1",
    }
}

builds!(RandomErasing, |op, builder| {
    const AFTER_SCALING: &str = "put this step after `normalize`";
    let RandomErasing { p: Probability(p), scale, ratio, mode, max_count, keys } = op;
    let range = builder.schema.field(&keys.input).range;
    if mode != Filling::Zeros && range.is_some_and(|range| range.1 >= 255.0) {
        let cause = "this `mode` paints standard normal values, but the image is not normalized";
        return Err(Error::recipe(cause).hint(AFTER_SCALING));
    }
    let erasing = Erasing::new(scale.0, ratio.0, max_count.0, mode);
    Action::random_image(keys, ImageStage::Cover, move |image, rng| {
        let erases = rng.chance(p);
        match (image.dtype(), mode) {
            (DType::F32, _) | (DType::U8, Filling::Zeros) if !erases => Ok(()),
            (DType::F32, _) => {
                let mut values = Image::<f32>::from_value(image.finish()?.into())?;
                erasing.apply(&mut values, rng);
                *image = values.into();
                Ok(())
            }
            (DType::U8, Filling::Zeros) => image.edit(|mut levels| {
                erasing.apply(&mut levels, rng);
                Ok(levels)
            }),
            (other, _) => {
                Err(Error::data(format!("expected a float32 image, found one of {other}"))
                    .hint(AFTER_SCALING))
            }
        }
    })
});
