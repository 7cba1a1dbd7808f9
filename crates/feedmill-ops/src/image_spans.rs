//! An image that stands among tokens. It is known by its size until its batch is written.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use feedmill_core::sequences::MediaSpan;
use feedmill_core::{DType, Error, Record, Result, Value};
use feedmill_image::{Alpha, Chain, DecodeOptions, Image, ImageFormat, Size};
use feedmill_storage::{Object, hide_secrets};

/// The start of a file that is read for its size. Most JPEG headers end within it.
const HEADER_BYTES: u64 = 8 << 10;

/// Pillow's pixels, upright, as `datasets` and Transformers open an image.
pub fn decode_options() -> DecodeOptions {
    DecodeOptions { precise: true, exif: true, ..DecodeOptions::default() }
}

/// An image that has not been decoded.
pub struct PendingImage {
    /// A file's bytes, its path, or pixels.
    pub content: Value,
    pub size: Size,
}

impl PendingImage {
    /// From a file's bytes, or from pixels.
    pub fn of_value(content: Value, options: &DecodeOptions) -> Result<PendingImage> {
        let size = open(&content, options)?.size();
        Ok(PendingImage { content, size })
    }

    /// From a file, of which only the path is kept.
    pub fn of_file(file: &Object, options: &DecodeOptions) -> Result<PendingImage> {
        // Other formats may have their orientation at their end.
        let start = file.read(0..HEADER_BYTES)?;
        let is_jpeg = ImageFormat::of(&start) == Some(ImageFormat::Jpeg);
        let size = match feedmill_image::size(&start, options) {
            Ok(size) if is_jpeg => size,
            _ => feedmill_image::size(&file.read_all()?, options)?,
        };
        Ok(PendingImage { content: file.path.to_string_lossy().into_owned().into(), size })
    }

    /// Its item of `image_spans`. The model sees it as a `grid` of tiles or patches.
    pub fn into_span(self, tokens: Range<usize>, grid: Size) -> Value {
        let numbers = [
            ("start", tokens.start),
            ("end", tokens.end),
            ("height", self.size.height),
            ("width", self.size.width),
            ("rows", grid.height),
            ("columns", grid.width),
        ];
        let numbers = numbers.map(|(name, number)| (name, Value::Int(number as i64)));
        Record::from_iter(numbers.into_iter().chain([("image", self.content)])).into()
    }
}

fn open<'a>(content: &'a Value, options: &DecodeOptions) -> Result<Chain<'a>> {
    match content {
        Value::Bytes(bytes) => Chain::decode(bytes, options),
        Value::Array(array) if array.dtype() == DType::U8 && matches!(array.shape(), [_, _, 3]) => {
            Chain::of(content)
        }
        other => Err(Error::data(format!("expected an image, found {}", other.describe()))
            .hint("an image is a path, a file's bytes, or uint8 pixels of height x width x 3")),
    }
}

/// The size that a span's tokens were counted for.
pub fn size_of(span: MediaSpan) -> Size {
    Size::new(span.number("height"), span.number("width"))
}

/// Runs `work` on the image of a span. An error names its file, if it has one.
pub fn with_image<T>(
    span: MediaSpan,
    options: &DecodeOptions,
    work: impl FnOnce(Chain) -> Result<T>,
) -> Result<T> {
    let stored = span.0.need("image")?;
    let run = || {
        let content = match stored {
            Value::Text(path) => {
                let file = feedmill_storage::find(Path::new(path))?;
                let file = file.ok_or_else(|| Error::data("the file is gone"))?;
                Cow::Owned(Value::Bytes(file.read_all()?))
            }
            _ => Cow::Borrowed(stored),
        };
        let image = open(&content, options)?;
        if options.min_size.is_none() && image.size() != size_of(span) {
            return Err(Error::data(
                "the image has changed its size since its tokens were counted",
            ));
        }
        work(image)
    };
    run().map_err(|error| match stored {
        Value::Text(path) => error.within(hide_secrets(path)),
        _ => error.within(format_args!("an image of {}", size_of(span))),
    })
}

/// The pixels of an item of `image_spans`, upright and at their own size.
pub fn span_pixels(span: MediaSpan) -> Result<Image> {
    let options = DecodeOptions { alpha: Alpha::OverWhite, ..decode_options() };
    with_image(span, &options, |image| Image::from_value(image.finish()?.into()))
}

/// Fails if the image of a span cannot be decoded. An eighth of a JPEG takes all of its data too.
pub fn check(span: MediaSpan) -> Result<()> {
    let options = DecodeOptions { min_size: Some(1), max_pixels: usize::MAX, ..decode_options() };
    with_image(span, &options, |image| image.finish().map(drop))
}
