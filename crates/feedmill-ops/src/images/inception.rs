//! Ops that cut a box of random area and shape, as Inception was trained on, and resize it.

use feedmill_core::{Error, Result};
use feedmill_image::{DecodeOptions, InceptionBox, Method, Resampler, Size};
use feedmill_op::{Action, Build, Builder, ImageStage, Keys, declare};

use super::types::{Percent, Ratio, Ratios};

/// TensorFlow's default, which is not quite 3/4 to 4/3.
const RATIOS: [Ratio; 2] = [Ratio(0.75), Ratio(1.33)];

fn crop(
    (keys, stage): (Keys, ImageStage),
    (area, ratio): ([Percent; 2], [Ratio; 2]),
    (size, method, antialias): (Option<Size>, Method, bool),
) -> Result<Action> {
    if let [Percent(least), Percent(most)] = area
        && (least < 1.0 || most <= 1.0)
    {
        let percent = |share: f64| if share <= 1.0 { (share * 1e8).round() / 1e6 } else { share };
        let cause = format!(
            "`area_min` and `area_max` are in percent, from 1 to 100, and {} looks like a fraction",
            if least < 1.0 { least } else { most }
        );
        // The default of 5 may be above a greatest share that was given as a fraction.
        let (least, most) = (percent(least), percent(most));
        return Err(Error::recipe(cause).with_help(format!(
            "write `area_min={}, area_max={most}`",
            least.clamp(1.0, most.max(1.0))
        )));
    }
    let (area, ratio) = (area.map(|share| (share.0 / 100.0) as f32), ratio.map(|ratio| ratio.0));
    for (what, [least, most]) in [("area", area), ("ratio", ratio)] {
        if least > most {
            return Err(Error::recipe(format!("the least {what} is above the greatest")));
        }
    }
    let (boxes, resampler) =
        (InceptionBox { area, ratio }, Resampler::TensorFlow { method, antialias });
    Action::random_image(keys, stage, move |image, rng| {
        image.crop(boxes.draw(image.size(), rng));
        size.map_or(Ok(()), |size| image.resize(size, resampler))
    })
}

declare! {
    /// Cuts a box of random area and shape, and resizes it.
    ///
    /// The boxes are distributed as TensorFlow's: the ratio of width to height is uniform from 0.75
    /// to 1.33, and then the height is uniform. If no box fits, it is the whole image.
    ///
    /// Example: `read("photos") | decode | inception_crop(224) | flip_lr`
    InceptionCrop as "inception_crop", keyed "image" => "image" {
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

impl Build for InceptionCrop {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let boxes = ([self.area_min, self.area_max], RATIOS);
        crop((self.keys, ImageStage::Pixels), boxes, (self.size, self.method, self.antialias))
    }
}

declare! {
    /// Scenic's `inception_crop`, whose arguments have other names.
    ///
    /// Example: `read("photos") | decode | scenic.inception_crop(resize_size=224)`
    ScenicInceptionCrop as "scenic.inception_crop", keyed "image" => "image" {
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

impl Build for ScenicInceptionCrop {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let resize = (self.resize_size, self.resize_method, self.resize_antialias);
        crop((self.keys, ImageStage::Pixels), ([self.area_min, self.area_max], RATIOS), resize)
    }
}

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

fn decoding(builder: &Builder) -> ImageStage {
    ImageStage::Decode(DecodeOptions {
        max_pixels: builder.limits.pixels,
        ..DecodeOptions::default()
    })
}

impl Build for DecodeAndCrop {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let boxes = ([self.area_min, self.area_max], [self.ratio_min, self.ratio_max]);
        let stage = decoding(builder);
        crop((self.keys, stage), boxes, (self.size, self.method, self.antialias))
    }
}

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

impl Build for ScenicDecodeAndCrop {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let boxes = (
            [self.area_min, self.area_max],
            self.aspect_ratio_range.map_or(RATIOS, |range| range.0),
        );
        let resize = (self.resize_size, self.resize_method, self.resize_antialias);
        crop((self.keys, decoding(builder)), boxes, resize)
    }
}

declare! {
    /// Gives each image of a batch a random crop of itself, as REVEAL's stand-in for a retrieved one.
    ///
    /// The crop holds 10 to 80% of the image's area, and is resized to 224 x 224.
    ///
    /// Example: `read("photos") | decode | resize(64) | batch(2) | sample_retr_image(inkey="image")`
    SampleRetrImage as "sample_retr_image", keyed "encoder_input_image" => "retr_images" {}
}

impl Build for SampleRetrImage {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let resize = (Some(Size::new(224, 224)), Method::Bilinear, false);
        crop((self.keys, ImageStage::Pixels), ([Percent(10.0), Percent(80.0)], RATIOS), resize)
    }
}
