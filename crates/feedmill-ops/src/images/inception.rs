//! Ops that cut a box of random area and shape, as Inception was trained on, and resize it.

use feedmill_core::{Error, Result};
use feedmill_image::{DecodeOptions, InceptionBox, Method, Resampler, Size};
use feedmill_op::{Action, Builder, ImageStage, Keys, builds, declare};

use super::types::{Percent, Ratio, Ratios};

/// TensorFlow's default, which is not quite 3/4 to 4/3.
const RATIOS: [Ratio; 2] = [Ratio(0.75), Ratio(1.33)];

/// The distribution of boxes that keep from `least` to `most` percent of the area.
fn boxes(
    Percent(least): Percent,
    Percent(most): Percent,
    ratios: [Ratio; 2],
) -> Result<InceptionBox> {
    if least < 1.0 || most <= 1.0 {
        let percent = |share: f64| if share <= 1.0 { (share * 1e8).round() / 1e6 } else { share };
        let cause = format!(
            "`area_min` and `area_max` are in percent, from 1 to 100, and {} looks like a fraction",
            if least < 1.0 { least } else { most }
        );
        // The default of 5 may be above a greatest share that was given as a fraction.
        let most = percent(most);
        let least = percent(least).clamp(1.0, most.max(1.0));
        let help = format!("write `area_min={least}, area_max={most}`");
        return Err(Error::recipe(cause).with_help(help));
    }
    let (area, ratio) = ([least, most].map(|share| (share / 100.0) as f32), ratios.map(|r| r.0));
    for (what, [least, most]) in [("area", area), ("ratio", ratio)] {
        if least > most {
            return Err(Error::recipe(format!("the least {what} is above the greatest")));
        }
    }
    Ok(InceptionBox { area, ratio })
}

/// An op that cuts one of `boxes` at random, and resizes it if there is a `size`.
fn crop(
    keys: Keys,
    stage: ImageStage,
    boxes: InceptionBox,
    size: Option<Size>,
    method: Method,
    antialias: bool,
) -> Result<Action> {
    Action::random_image(keys, stage, move |image, rng| {
        image.crop(boxes.draw(image.size(), rng));
        size.map_or(Ok(()), |size| image.resize(size, Resampler::TensorFlow { method, antialias }))
    })
}

declare! {
    /// Cuts a box of random area and shape, and resizes it.
    ///
    /// The boxes are distributed as TensorFlow's: the ratio of width to height is uniform from 0.75
    /// to 1.33, and then the height is uniform. If no box fits, it is the whole image.
    ///
    /// Example: `read("photos") | decode | inception_crop(224) | flip_lr`
    InceptionCrop as "inception_crop", keyed "image" => "image", alike {
        /// Both sides afterwards, or (height, width); by default the box is not resized.
        size: Option<Size> = "None",
        /// The box's least share of the image's area, in percent.
        area_min: Percent = "5",
        /// Its greatest share.
        area_max: Percent = "100",
        /// How pixels are blended, as in `resize`.
        method: Method = r#""bilinear""#,
        /// Widens the filter when shrinking.
        antialias: bool = "False",
    }
}

builds!(InceptionCrop, |op, _| {
    let boxes = boxes(op.area_min, op.area_max, RATIOS)?;
    crop(op.keys, ImageStage::Pixels, boxes, op.size, op.method, op.antialias)
});

declare! {
    /// Scenic's `inception_crop`, whose arguments have other names.
    ///
    /// Example: `read("photos") | decode | scenic.inception_crop(resize_size=224)`
    ScenicInceptionCrop as "scenic.inception_crop", keyed "image" => "image", alike {
        /// Both sides afterwards, or (height, width); by default the box is not resized.
        resize_size: Option<Size> = "None",
        /// The box's least share of the image's area, in percent.
        area_min: Percent = "5",
        /// Its greatest share.
        area_max: Percent = "100",
        /// How pixels are blended, as in `resize`.
        resize_method: Method = r#""bilinear""#,
        /// Widens the filter when shrinking.
        resize_antialias: bool = "False",
    }
}

builds!(ScenicInceptionCrop, |op, _| {
    let boxes = boxes(op.area_min, op.area_max, RATIOS)?;
    crop(op.keys, ImageStage::Pixels, boxes, op.resize_size, op.resize_method, op.resize_antialias)
});

declare! {
    /// `decode` and `inception_crop` in one step, with a choice of ratios.
    ///
    /// Despite its name it takes every format that `decode` does. It is no faster than those two
    /// steps, which also decode only the box.
    ///
    /// Example: `read("photos") | decode_jpeg_and_inception_crop(224) | flip_lr | value_range(-1, 1)`
    DecodeAndCrop as "decode_jpeg_and_inception_crop", keyed "image" => "image" {
        /// Both sides afterwards, or (height, width); by default the box is not resized.
        size: Option<Size> = "None",
        /// The box's least share of the image's area, in percent.
        area_min: Percent = "5",
        /// Its greatest share.
        area_max: Percent = "100",
        /// The least ratio of its width to its height.
        ratio_min: Ratio = "0.75",
        /// The greatest ratio.
        ratio_max: Ratio = "1.33",
        /// How pixels are blended, as in `resize`.
        method: Method = r#""bilinear""#,
        /// Widens the filter when shrinking.
        antialias: bool = "False",
    }
}

pub(super) fn decoding(builder: &Builder) -> ImageStage {
    let max_pixels = builder.limits.pixels;
    ImageStage::Decode(DecodeOptions { max_pixels, ..DecodeOptions::default() })
}

builds!(DecodeAndCrop, |op, builder| {
    let boxes = boxes(op.area_min, op.area_max, [op.ratio_min, op.ratio_max])?;
    crop(op.keys, decoding(builder), boxes, op.size, op.method, op.antialias)
});

declare! {
    /// Scenic's `decode_jpeg_and_inception_crop`, whose arguments have other names.
    ///
    /// Example: `read("photos") | scenic.decode_jpeg_and_inception_crop(resize_size=224)`
    ScenicDecodeAndCrop as "scenic.decode_jpeg_and_inception_crop", keyed "image" => "image" {
        /// Both sides afterwards, or (height, width); by default the box is not resized.
        resize_size: Option<Size> = "None",
        /// The box's least share of the image's area, in percent.
        area_min: Percent = "5",
        /// Its greatest share.
        area_max: Percent = "100",
        /// The least and the greatest ratio of its width to its height; by default 0.75 and 1.33.
        aspect_ratio_range: Option<Ratios> = "None",
        /// How pixels are blended, as in `resize`.
        resize_method: Method = r#""bilinear""#,
        /// Widens the filter when shrinking.
        resize_antialias: bool = "False",
    }
}

builds!(ScenicDecodeAndCrop, |op, builder| {
    let boxes = boxes(op.area_min, op.area_max, op.aspect_ratio_range.map_or(RATIOS, |r| r.0))?;
    crop(op.keys, decoding(builder), boxes, op.resize_size, op.resize_method, op.resize_antialias)
});

declare! {
    /// Gives each image of a batch a random crop of itself, as REVEAL's stand-in for a retrieved one.
    ///
    /// The crop holds 10 to 80% of the image's area, and is resized to 224 x 224.
    ///
    /// Example: `read("photos") | decode | resize(64) | batch(2) | sample_retr_image(inkey="image")`
    SampleRetrImage as "sample_retr_image", keyed "encoder_input_image" => "retr_images" {}
}

builds!(SampleRetrImage, |op, _| {
    let boxes = boxes(Percent(10.0), Percent(80.0), RATIOS)?;
    crop(op.keys, ImageStage::Pixels, boxes, Some(Size::new(224, 224)), Method::Bilinear, false)
});
