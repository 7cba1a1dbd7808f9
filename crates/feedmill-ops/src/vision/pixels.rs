//! The steps on pixels that all processors share: decoding, Pillow's resize, and scaling.

use feedmill_core::sequences::MediaSpan;
use feedmill_core::{Array, Data, Name, Record, Result, memory};
use feedmill_image::pillow::Filter;
use feedmill_image::planes::{self, Levels};
use feedmill_image::{Alpha, Chain, DecodeOptions, Image, ImageView, Resampler, Size};
use serde_json::{Value, json};

use super::settings::{Settings, side};
use crate::image_spans::{decode_options, with_image};
use crate::image_text::per_channel;

pub const PIXEL_VALUES: Name = Name::new_inline("pixel_values");

pub struct Pixels {
    pub options: DecodeOptions,
    filter: Filter,
    pub levels: Levels,
}

impl Pixels {
    /// Where the settings are silent, it has this `filter`, and these means and deviations.
    pub fn read(settings: &mut Settings, filter: Filter, usual: [[f64; 3]; 2]) -> Result<Pixels> {
        settings.require("do_resize", true)?;
        let alpha =
            if settings.flag("do_convert_rgb", true)? { Alpha::OverWhite } else { Alpha::Drop };
        let numbered = |index: &Value| Some(Filter::ALL.get(index.as_u64()? as usize)?.0);
        let filter = settings.get("resample", json!(filter as u8), numbered)?;
        let rescale = match settings.flag("do_rescale", true)? {
            true => settings.get("rescale_factor", json!(1.0 / 255.0), Value::as_f64)?,
            false => 1.0,
        };
        let [mean, std] = match settings.flag("do_normalize", true)? {
            true => [
                settings.get("image_mean", json!(usual[0]), per_channel)?,
                settings.get("image_std", json!(usual[1]), |it| {
                    per_channel(it).filter(|std| !std.contains(&0.0))
                })?,
            ],
            false => [[0.0; 3], [1.0; 3]],
        };
        // As in Transformers, the product is rounded from float64, and the rest is float32.
        let level = |channel: usize, level: usize| {
            ((level as f64 * rescale) as f32 - mean[channel] as f32) / std[channel] as f32
        };
        let levels = std::array::from_fn(|channel| std::array::from_fn(|at| level(channel, at)));
        Ok(Pixels { options: DecodeOptions { alpha, ..decode_options() }, filter, levels })
    }
}

/// The setting `size` of a processor that gives all images one height and width.
pub fn fixed_size(settings: &mut Settings) -> Result<Size> {
    let read = |size: &Value| Some(Size::new(side(&size["height"])?, side(&size["width"])?));
    settings.get("size", json!({"height": 224, "width": 224}), read)
}

/// One image of a batch.
#[derive(Clone, Copy)]
pub struct BatchImage<'a> {
    pub row: usize,
    pub span: MediaSpan<'a>,
}

/// The images of a batch, row after row.
pub struct BatchImages<'a> {
    pub pixels: &'a Pixels,
    pub all: Vec<BatchImage<'a>>,
    /// The rows in the batch.
    pub rows: usize,
}

impl BatchImages<'_> {
    /// Decodes an image, and resizes it to each of the `sizes` in turn.
    pub fn resized(&self, image: BatchImage, sizes: &[Size]) -> Result<Image> {
        with_image(image.span, &self.pixels.options, |chain| self.resize(chain, sizes))
            .map_err(|error| error.in_document(image.row, image.span.document()))
    }

    pub fn resize(&self, mut image: Chain, sizes: &[Size]) -> Result<Image> {
        for &size in sizes {
            if size != image.size() {
                image.resize(size, Resampler::Pillow(self.pixels.filter))?;
            }
        }
        Image::from_value(image.finish()?.into())
    }

    /// Room for `pixel_values` of this shape.
    pub fn reserve(&self, shape: &[usize]) -> Result<Vec<f32>> {
        let values = shape.iter().fold(1, |all: usize, &axis| all.saturating_mul(axis));
        let help = "lower the size of `batch`, or `max_images`";
        memory::check(
            (values as u64).saturating_mul(4),
            format_args!("`pixel_values` of {shape:?}"),
        )
        .map_err(|error| error.hint(help))?;
        Ok(Vec::with_capacity(values))
    }

    /// Appends the scaled channels of `part`.
    pub fn append(&self, part: ImageView, values: &mut Vec<f32>) {
        planes::append(part, &self.pixels.levels, values);
    }

    /// Sets `pixel_values` to all images at one `size`, as [images, 3, height, width], if there are any.
    pub fn stack(&self, size: Size, batch: &mut Record) -> Result<()> {
        let shape = [self.all.len(), 3, size.height, size.width];
        let mut values = self.reserve(&shape)?;
        for &image in &self.all {
            self.append(self.resized(image, &[size])?.view(), &mut values);
        }
        if !values.is_empty() {
            batch.set(PIXEL_VALUES, Array::new(&shape, Data::F32(values)));
        }
        Ok(())
    }
}
