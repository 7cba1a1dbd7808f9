//! Turns an encoded image into 8-bit pixels. The format is told by the bytes, never by a name.

mod flatten;
pub(crate) mod jpeg;
mod metadata;
mod orientation;
mod others;
pub(crate) mod png;
mod samples;
mod tiff;

use std::fmt;

use feedmill_core::panics::catch_quietly;
use feedmill_core::{Error, Limits, Result};

pub use self::jpeg::{library_jpeg, slow_jpeg_reason};
use self::orientation::Orientation;
pub use self::png::library_png;
use crate::sink::RowSink;
use crate::{Image, Rect, Size};

/// The default limit on an image's pixels: the number at which Pillow refuses one.
pub const MAX_PIXELS: usize = Limits::DEFAULT.pixels;

/// What becomes of transparency when the result has no channel for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Alpha {
    /// The colours stay as stored, as in TensorFlow and in Pillow's `convert("RGB")`.
    #[default]
    Drop,
    /// The image is laid over white.
    OverWhite,
}

/// How to decode. The default is big_vision's `decode`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DecodeOptions {
    /// 1 (grey), 3 (RGB), 4 (RGBA), or 0 for what the file has: those, or 2 for grey with alpha.
    pub channels: usize,
    /// Pillow's arithmetic (JPEG's accurate DCT) in place of TensorFlow's (the fast DCT).
    pub precise: bool,
    /// Turns the image upright as its EXIF orientation says. Sizes and boxes are then upright too.
    pub exif: bool,
    /// What becomes of transparency.
    pub alpha: Alpha,
    /// The page of a TIFF file, from 0.
    pub page: usize,
    /// An image with more pixels is an error, found before any are decoded.
    pub max_pixels: usize,
    /// Lets a JPEG be decoded at a half, a quarter or an eighth, if both sides keep so many pixels.
    pub min_size: Option<usize>,
}

impl DecodeOptions {
    /// How many times smaller than its `stored` size a JPEG is decoded.
    fn reduction(&self, stored: Size) -> usize {
        let side = stored.height.min(stored.width);
        let suits = |times: &usize| self.min_size.is_some_and(|least| side / times >= least);
        [8, 4, 2].into_iter().find(suits).unwrap_or(1)
    }
}

impl Default for DecodeOptions {
    fn default() -> DecodeOptions {
        DecodeOptions {
            channels: 3,
            precise: false,
            exif: false,
            alpha: Alpha::Drop,
            page: 0,
            max_pixels: MAX_PIXELS,
            min_size: None,
        }
    }
}

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum ImageFormat {
    Jpeg,
    Png,
    WebP,
    Gif,
    Bmp,
    Tiff,
}

impl ImageFormat {
    /// The format of a file that starts with these bytes. Twelve are enough.
    pub fn of(bytes: &[u8]) -> Option<ImageFormat> {
        Some(match bytes {
            [0xff, 0xd8, 0xff, ..] => ImageFormat::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => ImageFormat::Png,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => ImageFormat::WebP,
            [b'G', b'I', b'F', b'8', ..] => ImageFormat::Gif,
            [b'B', b'M', ..] => ImageFormat::Bmp,
            [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..] => ImageFormat::Tiff,
            _ => return None,
        })
    }

    /// The error for a file of this format that cannot be decoded.
    pub(crate) fn broken(self, cause: impl fmt::Display) -> Error {
        Error::data(format!("the {self} image cannot be decoded: {cause}"))
    }
}

impl fmt::Display for ImageFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["JPEG", "PNG", "WebP", "GIF", "BMP", "TIFF"][*self as usize])
    }
}

/// What the start of a file says.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ImageHeader {
    pub format: ImageFormat,
    stored: Size,
    orientation: Orientation,
    /// Whether the image is known to have one grey channel, and no transparency.
    pub is_grey: bool,
}

impl ImageHeader {
    pub fn read(bytes: &[u8], options: &DecodeOptions) -> Result<ImageHeader> {
        let format = recognise(bytes)?;
        if options.page > 0 && format != ImageFormat::Tiff {
            return Err(no_page(options.page, 1));
        }
        let (stored, is_grey) = guarded(format, || match format {
            ImageFormat::Jpeg => jpeg::header(bytes),
            ImageFormat::Png => png::header(bytes),
            ImageFormat::Tiff => tiff::header(bytes, options.page),
            _ => others::open(bytes, format).map(|(_, size)| (size, false)),
        })?;
        if stored.area() == 0 {
            return Err(format.broken(format_args!("its size is {stored}")));
        }
        if stored.area() > options.max_pixels {
            let limit = options.max_pixels;
            let cause = format!("the image has {stored} pixels, more than the limit of {limit}");
            return Err(Limits::exceeded("pixels", cause));
        }
        let tag = || guarded(format, || Ok(metadata::orientation_tag(bytes, format, options.page)));
        let tag = if options.exif { tag()? } else { None };
        let orientation = tag.map(Orientation::from_tag).unwrap_or_default();
        let reduction = if format == ImageFormat::Jpeg { options.reduction(stored) } else { 1 };
        let stored = stored.reduced(reduction);
        Ok(ImageHeader { format, stored, orientation, is_grey })
    }

    pub fn size(&self) -> Size {
        self.orientation.turn(self.stored)
    }

    pub fn decode(&self, bytes: &[u8], options: &DecodeOptions, region: Rect) -> Result<Image> {
        if !region.fits(self.size()) {
            let (Rect { top, left, size }, whole) = (region, self.size());
            let cause = format!("a box of {size} at ({top}, {left}) is outside the {whole} image");
            return Err(Error::data(cause));
        }
        let stored = self.orientation.stored(region, self.size());
        let image = guarded(self.format, || match self.format {
            ImageFormat::Jpeg => jpeg::decode(bytes, options, stored),
            ImageFormat::Png => png::decode(bytes, options)?.convert(stored, options),
            ImageFormat::Tiff => {
                // Its strips may be JPEG files, which must keep their size.
                let options = &DecodeOptions { min_size: None, ..*options };
                tiff::decode(bytes, options)?.convert(stored, options)
            }
            format => others::decode(bytes, format)?.convert(stored, options),
        })?;
        Ok(self.orientation.apply(image))
    }

    /// Gives `sink` the rows of [`ImageHeader::decode`] as they are decoded. `None`, perhaps after some
    /// of them, if the file is unusual or broken, or its pixels must be turned or converted.
    pub fn stream(
        &self,
        bytes: &[u8],
        options: &DecodeOptions,
        region: Rect,
        sink: &mut dyn RowSink,
    ) -> Option<()> {
        if self.orientation != Orientation::default() || !region.fits(self.stored) {
            return None;
        }
        let mut stream = || match self.format {
            #[cfg(target_arch = "x86_64")]
            ImageFormat::Jpeg => jpeg::stream(bytes, options, region, sink),
            ImageFormat::Png => png::stream(bytes, options, region, sink),
            _ => None,
        };
        guarded(self.format, || Ok(stream())).ok()?
    }
}

fn recognise(bytes: &[u8]) -> Result<ImageFormat> {
    feedmill_core::text::refuse_pointer(bytes)?;
    if bytes.is_empty() {
        return Err(Error::data("the image is empty"));
    }
    ImageFormat::of(bytes).ok_or_else(|| {
        if matches!(bytes.get(4..12), Some(b"ftypavif" | b"ftypavis")) {
            return Error::data("the image is AVIF, which has no decoder here")
                .hint("convert it to JPEG, PNG or WebP");
        }
        let start = bytes[..bytes.len().min(12)].escape_ascii();
        let formats = "JPEG, PNG, WebP, GIF, BMP or TIFF";
        Error::data(format!("not a {formats} image: it starts with \"{start}\""))
    })
}

fn no_page(page: usize, pages: usize) -> Error {
    Error::data(format!("there is no page {}: the image has {pages}", page + 1))
}

/// Runs a decoder, and turns its panic on a bad file into an error.
fn guarded<T>(format: ImageFormat, run: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_quietly(run).unwrap_or_else(|| Err(format.broken("it is malformed")))
}

/// The size that [`decode`] would give, from the header alone.
///
/// # Errors
/// The header is broken, the page is missing, or the image is past the pixel limit.
pub fn size(bytes: &[u8], options: &DecodeOptions) -> Result<Size> {
    Ok(ImageHeader::read(bytes, options)?.size())
}

/// The pages of a TIFF file. Any other image has one.
///
/// # Errors
/// The bytes are no image, or the list of pages is broken.
pub fn page_count(bytes: &[u8]) -> Result<usize> {
    match recognise(bytes)? {
        ImageFormat::Tiff => guarded(ImageFormat::Tiff, || tiff::page_count(bytes)),
        _ => Ok(1),
    }
}

/// Decodes an image, or an animation's first frame. Sixteen-bit samples keep their high byte.
///
/// # Errors
/// As [`size`], or the file is cut short or broken.
pub fn decode(bytes: &[u8], options: &DecodeOptions) -> Result<Image> {
    let header = ImageHeader::read(bytes, options)?;
    header.decode(bytes, options, header.size().whole())
}

/// Exactly the pixels that [`decode`] gives inside `region`. For JPEG it is less work.
///
/// # Errors
/// As [`decode`], or the region does not fit.
pub fn decode_region(bytes: &[u8], options: &DecodeOptions, region: Rect) -> Result<Image> {
    ImageHeader::read(bytes, options)?.decode(bytes, options, region)
}
