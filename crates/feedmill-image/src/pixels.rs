//! Images in memory, as height x width x channels, and their place in a record.

use feedmill_core::{Array, Element, Error, Result, Value};

use crate::{Rect, Size};

/// An image that owns its pixels, row after row with no gaps.
#[derive(Clone, Debug, PartialEq)]
pub struct Image<T = u8> {
    size: Size,
    channels: usize,
    pixels: Vec<T>,
}

/// A borrowed image, or a box of one.
#[derive(Clone, Copy, Debug)]
pub struct ImageView<'a, T = u8> {
    size: Size,
    channels: usize,
    stride: usize,
    pixels: &'a [T],
}

impl<T: Element> Image<T> {
    /// An image of these pixels.
    ///
    /// # Panics
    /// The number of pixels does not fit the size.
    pub fn new(size: Size, channels: usize, pixels: Vec<T>) -> Image<T> {
        assert_eq!(size.area() * channels, pixels.len(), "size and pixels disagree");
        Image { size, channels, pixels }
    }

    /// An image with `value` everywhere.
    pub fn filled(size: Size, channels: usize, value: T) -> Image<T> {
        Image::new(size, channels, vec![value; size.area() * channels])
    }

    /// The image that a field holds, without a copy.
    ///
    /// # Errors
    /// As [`ImageView::of`].
    pub fn from_value(value: Value) -> Result<Image<T>> {
        let ImageView { size, channels, .. } = ImageView::<T>::of(&value)?;
        Ok(Image::new(size, channels, value.into_array()?.into_vec()?))
    }

    /// The height and the width.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The values in a pixel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The values, flat.
    pub fn pixels(&self) -> &[T] {
        &self.pixels
    }

    /// The values, flat.
    pub fn pixels_mut(&mut self) -> &mut [T] {
        &mut self.pixels
    }

    /// The values, flat.
    pub fn into_pixels(self) -> Vec<T> {
        self.pixels
    }

    /// A view of the whole image.
    pub fn view(&self) -> ImageView<'_, T> {
        ImageView::new(self.size, self.channels, &self.pixels)
    }
}

impl<T: Element> From<Image<T>> for Array {
    fn from(Image { size, channels, pixels }: Image<T>) -> Array {
        Array::new(&[size.height, size.width, channels], T::wrap(pixels))
    }
}

impl<T: Element> From<Image<T>> for Value {
    fn from(image: Image<T>) -> Value {
        Value::Array(image.into())
    }
}

impl<'a, T: Element> ImageView<'a, T> {
    /// A view of rows with no gaps.
    ///
    /// # Panics
    /// There are too few pixels.
    pub fn new(size: Size, channels: usize, pixels: &'a [T]) -> ImageView<'a, T> {
        assert!(pixels.len() >= size.area() * channels, "size and pixels disagree");
        ImageView { size, channels, stride: size.width * channels, pixels }
    }

    /// The image that a field holds.
    ///
    /// # Errors
    /// The value is no array of `T` with a height, a width and channels, or has no pixels.
    pub fn of(value: &'a Value) -> Result<ImageView<'a, T>> {
        if let Value::Array(array) = value
            && let (&[height, width, channels], Some(pixels)) = (array.shape(), array.items())
            && !pixels.is_empty()
        {
            return Ok(ImageView::new(Size::new(height, width), channels, pixels));
        }
        Err(not_an_image(value, &format!("a {} image", T::DTYPE)))
    }

    /// The height and the width.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The values in a pixel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The values of row `y`.
    #[inline]
    pub fn row(&self, y: usize) -> &'a [T] {
        &self.pixels[y * self.stride..][..self.size.width * self.channels]
    }

    /// The rows, from the top.
    pub fn rows(self) -> impl ExactSizeIterator<Item = &'a [T]> {
        (0..self.size.height).map(move |y| self.row(y))
    }

    /// A view of the box `rect`.
    ///
    /// # Panics
    /// The box does not fit.
    #[must_use]
    pub fn crop(self, rect: Rect) -> ImageView<'a, T> {
        assert!(rect.fits(self.size), "the box is outside the image");
        let pixels = &self.pixels[rect.top * self.stride + rect.left * self.channels..];
        ImageView { size: rect.size, pixels, ..self }
    }

    /// Copies the pixels into an image.
    pub fn to_image(self) -> Image<T> {
        let mut pixels = Vec::with_capacity(self.size.area() * self.channels);
        self.rows().for_each(|row| pixels.extend_from_slice(row));
        Image::new(self.size, self.channels, pixels)
    }
}

/// The encoded image in a field: its bytes, or those of a Hugging Face `{bytes, path}` record.
///
/// # Errors
/// The field holds something else.
pub fn encoded(value: &Value) -> Result<&[u8]> {
    let inner = if let Value::Record(record) = value { record.get("bytes") } else { None };
    match inner.unwrap_or(value) {
        Value::Bytes(bytes) => Ok(bytes),
        Value::Null if inner.is_some() => Err(Error::data("the image has a path but no bytes")
            .hint("put `load_file` before this step, or save the data set with its images")),
        other => Err(Error::data(format!("expected an encoded image, found {}", other.describe()))),
    }
}

/// The error for a field that holds `value` where `wanted` should be.
pub(crate) fn not_an_image(value: &Value, wanted: &str) -> Error {
    let found = value.describe();
    let error = Error::data(format!("expected {wanted} (height, width, channels), found {found}"));
    if encoded(value).is_ok() { error.hint("put `decode` before this step") } else { error }
}
