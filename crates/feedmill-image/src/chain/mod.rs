//! Steps on one image, which are deferred so that they can be done together.
//!
//! A chain holds a source and what is still to be done to it, always in this order: crop, resize,
//! crop, mirror, look each value up in a table, lay out. A step that cannot join that order has the
//! earlier ones done first. So the result is exactly that of doing each step alone, while only the
//! source pixels that show in it are decoded, and only its own pixels are computed. Where it can, a
//! resize takes each row as it is decoded, and the whole source is never stored.

mod render;
mod scale;
#[cfg(test)]
mod tests;
mod write;

use std::borrow::Cow;

use feedmill_core::{Array, DType, Data, Element, Error, Result, Value, with_items};

pub use self::scale::Scale;
use crate::decode::ImageHeader;
use crate::pixels::not_an_image;
use crate::{DecodeOptions, Image, MAX_PIXELS, Method, Rect, Size, pillow};

/// Which library's resize to reproduce.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resampler {
    /// `tf.image.resize`, clipped and cut back to the image's type.
    TensorFlow {
        /// How pixels are blended.
        method: Method,
        /// Whether the filter widens when shrinking.
        antialias: bool,
    },
    /// Pillow's `Image.resize`, for 8-bit images.
    Pillow(pillow::Filter),
}

enum ChainSource<'a> {
    Encoded { bytes: &'a [u8], options: DecodeOptions, header: ImageHeader },
    Pixels { data: Cow<'a, Data>, size: Size },
}

#[derive(Clone, Copy)]
struct PendingResize {
    to: Size,
    resampler: Resampler,
    /// The part of the result that is kept.
    window: Rect,
}

/// An image, and the steps that are still to be done to it.
pub struct Chain<'a> {
    source: ChainSource<'a>,
    channels: usize,
    region: Rect,
    resize: Option<PendingResize>,
    mirrored: bool,
    /// For an 8-bit image, what each value of each channel becomes.
    table: Option<Vec<[f32; 256]>>,
    /// The scale of each channel, if `table` was made by nothing else.
    scales: Option<Vec<Scale>>,
    channels_first: bool,
}

impl<'a> Chain<'a> {
    fn new(source: ChainSource<'a>, size: Size, channels: usize) -> Chain<'a> {
        Chain {
            source,
            channels,
            region: size.whole(),
            resize: None,
            mirrored: false,
            table: None,
            scales: None,
            channels_first: false,
        }
    }

    fn of_data(data: Cow<'a, Data>, size: Size, channels: usize) -> Chain<'a> {
        Chain::new(ChainSource::Pixels { data, size }, size, channels)
    }

    /// Starts from an encoded image, of which it reads the header.
    ///
    /// # Errors
    /// As [`crate::size`].
    pub fn decode(bytes: &'a [u8], options: &DecodeOptions) -> Result<Chain<'a>> {
        if options.channels == 0 {
            return crate::decode(bytes, options).map(Chain::from);
        }
        let header = ImageHeader::read(bytes, options)?;
        let source = ChainSource::Encoded { bytes, options: *options, header };
        Ok(Chain::new(source, header.size(), options.channels))
    }

    /// Starts from the image that a field holds, of any element type.
    ///
    /// # Errors
    /// The value is no array with a height, a width and channels, or has no pixels.
    pub fn of(value: &'a Value) -> Result<Chain<'a>> {
        if let Value::Array(array) = value
            && let (&[height, width, channels], false) = (array.shape(), array.data().is_empty())
        {
            let size = Size::new(height, width);
            return Ok(Chain::of_data(Cow::Borrowed(array.data()), size, channels));
        }
        Err(not_an_image(value, "an image"))
    }

    /// The height and width, after the steps so far.
    pub fn size(&self) -> Size {
        self.resize.as_ref().map_or(self.region, |resize| resize.window).size
    }

    /// The part of the source that a pending crop keeps, and whether a mirror is pending.
    pub fn kept(&self) -> (Rect, bool) {
        (self.region, self.mirrored)
    }

    /// Whether a pending resize makes new values from those of several pixels.
    pub fn blends(&self) -> bool {
        self.resize.is_some_and(|resize| match resize.resampler {
            Resampler::TensorFlow { method, .. } => method != Method::Nearest,
            Resampler::Pillow(filter) => filter != pillow::Filter::Nearest,
        })
    }

    /// The values in a pixel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The element type, after the steps so far.
    pub fn dtype(&self) -> DType {
        match &self.source {
            _ if self.table.is_some() => DType::F32,
            ChainSource::Encoded { .. } => DType::U8,
            ChainSource::Pixels { data, .. } => data.dtype(),
        }
    }

    /// The least and the greatest of the values as they are stored, and whether any is not whole.
    /// `None` if one is further than `limit` from 0, or they are yet to be decoded or scaled.
    pub fn stored_span(&self, limit: f64) -> Option<(f64, f64, bool)> {
        let (ChainSource::Pixels { data, .. }, None) = (&self.source, &self.table) else {
            return None;
        };
        let widen = |(low, high, fractional): (f64, f64, bool), value: f64| {
            let fractional = fractional || value.fract() != 0.0;
            (value.abs() <= limit).then(|| (low.min(value), high.max(value), fractional))
        };
        with_items!(&**data, items => {
            items.iter().map(|item| item.to_f64()).try_fold((limit, -limit, false), widen)
        })
    }

    /// The shape of the result.
    pub fn shape(&self) -> [usize; 3] {
        let (Size { height, width }, channels) = (self.size(), self.channels);
        if self.channels_first { [channels, height, width] } else { [height, width, channels] }
    }

    /// Keeps a box.
    ///
    /// # Panics
    /// The box does not fit.
    pub fn crop(&mut self, rect: Rect) {
        assert!(rect.fits(self.size()), "the box is outside the image");
        let rect = if self.mirrored { rect.mirrored(self.size().width) } else { rect };
        let kept = self.resize.as_mut().map_or(&mut self.region, |resize| &mut resize.window);
        *kept = kept.part(rect);
    }

    /// Swaps left and right.
    pub fn mirror(&mut self) {
        self.mirrored ^= true;
    }

    /// Resizes the image to `to`.
    ///
    /// # Errors
    /// The size is empty or huge, the type does not suit, or an earlier step fails.
    pub fn resize(&mut self, to: Size, resampler: Resampler) -> Result<()> {
        if !(1..=MAX_PIXELS).contains(&to.area()) {
            let (from, limit) = (self.size(), format!("more than {MAX_PIXELS}"));
            let pixels = if to.area() == 0 { "no" } else { &limit };
            return Err(Error::data(format!("resizing {from} to {to} would give {pixels} pixels")));
        }
        if matches!(resampler, Resampler::Pillow(_)) {
            self.need_bytes()?;
        }
        // Rounding makes a resize differ from its mirror image.
        if self.resize.is_some() || self.mirrored || self.table.is_some() {
            let done = Cow::Owned(self.finish()?.into_data());
            *self = Chain::of_data(done, self.size(), self.channels);
        }
        self.resize = Some(PendingResize { to, resampler, window: to.whole() });
        Ok(())
    }

    /// Makes the image float32, with each value as `map` of it and its channel.
    ///
    /// # Errors
    /// An earlier step fails.
    pub fn map_values(&mut self, map: impl Fn(f32, usize) -> f32) -> Result<()> {
        self.scales = None;
        if self.dtype() == DType::U8 && self.channels <= 4 {
            self.table = Some(vec![std::array::from_fn(|value| value as f32); self.channels]);
        }
        if let Some(table) = &mut self.table {
            for (channel, values) in table.iter_mut().enumerate() {
                values.iter_mut().for_each(|value| *value = map(*value, channel));
            }
            return Ok(());
        }
        let mut values = with_items!(&*self.render()?, items => to_floats(items));
        for pixel in values.chunks_exact_mut(self.channels) {
            pixel.iter_mut().enumerate().for_each(|(channel, value)| *value = map(*value, channel));
        }
        *self = Image::new(self.size(), self.channels, values).into();
        Ok(())
    }

    /// As [`Chain::map_values`], with the scale that `scale` gives for each channel.
    ///
    /// # Errors
    /// An earlier step fails.
    pub fn scale_values(&mut self, scale: impl Fn(usize) -> Scale) -> Result<()> {
        let is_first = self.table.is_none();
        let scales: Vec<_> = (0..self.channels).map(scale).collect();
        self.map_values(|value, channel| scales[channel].of(value))?;
        self.scales = (is_first && self.table.is_some()).then_some(scales);
        Ok(())
    }

    /// Does the steps so far, and then any other step on the 8-bit image.
    ///
    /// # Errors
    /// The image is not 8-bit, or a step fails.
    pub fn edit(&mut self, step: impl FnOnce(Image) -> Result<Image>) -> Result<()> {
        self.need_bytes()?;
        let Data::U8(pixels) = self.render()?.into_owned() else { unreachable!("it is 8-bit") };
        *self = step(Image::new(self.size(), self.channels, pixels))?.into();
        Ok(())
    }

    /// Lays the result out as channels x height x width. This must be the last step.
    pub fn put_channels_first(&mut self) {
        self.channels_first = true;
    }

    /// Does the pending steps, and returns the result.
    ///
    /// # Errors
    /// The encoded image is broken.
    pub fn finish(&self) -> Result<Array> {
        if self.table.is_none() && !self.channels_first {
            return Ok(Array::new(&self.shape(), self.render()?.into_owned()));
        }
        let mut data = Data::with_capacity(self.dtype(), self.shape().iter().product());
        self.write(&mut data)?;
        Ok(Array::new(&self.shape(), data))
    }

    fn need_bytes(&self) -> Result<()> {
        match self.dtype() {
            DType::U8 => Ok(()),
            other => Err(Error::data(format!("expected a uint8 image, found one of {other}"))
                .hint("put this step before the one that scales the values")),
        }
    }
}

impl<T: Element> From<Image<T>> for Chain<'_> {
    fn from(image: Image<T>) -> Self {
        let (size, channels) = (image.size(), image.channels());
        Chain::of_data(Cow::Owned(T::wrap(image.into_pixels())), size, channels)
    }
}

fn to_floats<T: Element>(items: &[T]) -> Vec<f32> {
    items.iter().map(|item| item.to_f64() as f32).collect()
}
