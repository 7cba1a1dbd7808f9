//! Ops that bring a page's image in, and lay it out for a model.

use std::borrow::Cow;
use std::path::Path;

use feedmill_core::{Array, Data, Error, Name, Record, Result, Value};
use feedmill_image::pillow::Filter;
use feedmill_image::{Alpha, Chain, DecodeOptions, Image, ImageFormat, Resampler, Size, encoded};
use feedmill_op::{Positive, Verdict, builds, declare};
use feedmill_page::pixels::{centred, onto_white, planes};
use feedmill_storage::{self as storage, hide_secrets};

use super::fields::{DOCUMENT, IMAGE, pixels_mut};
use crate::closures::{PLAIN, Usage};
use crate::tokens::ROW_OP;

/// The fields that say what a page's image is.
pub(super) const IMAGE_FIELDS: [&str; 6] =
    ["image", "image_path", "image_page", "ocr_size", "document", "page"];

/// A side longer than this is a slip of the hand.
const MOST_SIDE: usize = 8192;

fn text<'a>(record: &'a Record, name: &str) -> Option<&'a str> {
    if let Value::Text(text) = record.get(name)? { Some(text) } else { None }
}

/// The file that a page's record holds or names.
fn file(record: &Record) -> Result<Cow<'_, [u8]>> {
    let path = match (record.get(&IMAGE), text(record, "image_path")) {
        (Some(Value::Text(path)), _) => path,
        (None | Some(Value::Null), Some(path)) => path,
        (Some(value), _) => return encoded(value).map(Cow::Borrowed),
        (None, None) => {
            let error = match text(record, &DOCUMENT) {
                Some(document) => Error::data(format!("no image was found for {document}")),
                None => Error::missing_field(&IMAGE),
            };
            return Err(error.hint(
                "put the image beside the OCR file, under its name, or give `read` an \
                 `images_path`; `family=\"v1\"` needs none",
            ));
        }
    };
    // A failure of the storage is no bad record, so it must not pass for one.
    let failed = |error: Error| Error::recipe(error.headline());
    match storage::find(Path::new(path)).map_err(failed)? {
        Some(object) => object.read_all().map(Cow::Owned).map_err(failed),
        None => Err(Error::data(format!("the image is missing: {}", hide_secrets(path)))),
    }
}

/// The index of the page in a file that `read` only named. It may hold the whole document.
fn page_in_unread(record: &Record, file: &[u8]) -> usize {
    let holds_all = || feedmill_image::page_count(file).is_ok_and(|pages| pages > 1);
    match (record.get(&IMAGE), record.get("page")) {
        (None | Some(Value::Null), Some(&Value::Int(page))) if page > 1 && holds_all() => {
            page as usize - 1
        }
        _ => 0,
    }
}

/// How to decode a page's file so that its pixels are in the frame of its boxes.
fn options(record: &Record, file: &[u8], max_pixels: usize) -> Result<DecodeOptions> {
    let page = match record.get("image_page") {
        None | Some(Value::Null) => page_in_unread(record, file),
        Some(&Value::Int(page)) if page > 0 => page as usize - 1,
        Some(other) => {
            let found = other.describe();
            return Err(Error::data(format!("`image_page` holds {found}, but pages count from 1")));
        }
    };
    let (precise, exif, alpha) = (true, true, Alpha::OverWhite);
    let upright =
        DecodeOptions { precise, exif, alpha, page, max_pixels, ..DecodeOptions::default() };
    let seen = record.get("ocr_size").and_then(|size| size.clone().into_array().ok());
    let seen = seen.and_then(|size| <[f64; 2]>::try_from(size.into_vec().ok()?).ok());
    let Some([width, height]) = seen else { return Ok(upright) };
    // Tesseract heeds a TIFF's orientation and no other. The shape of its page may say more.
    let stored = DecodeOptions { exif: false, ..upright };
    let turned = feedmill_image::size(file, &upright)?;
    let exif = match turned == feedmill_image::size(file, &stored)? {
        true => ImageFormat::of(file) == Some(ImageFormat::Tiff),
        false => (turned.width > turned.height) == (width > height),
    };
    Ok(DecodeOptions { exif, ..upright })
}

/// The height, width and channels of an array of pixels, if `image` is one.
fn decoded(record: &Record) -> Option<Result<(&[u8], Size, usize)>> {
    let Some(value @ Value::Array(array)) = record.get(&IMAGE) else { return None };
    let pixels = array.items().filter(|pixels| !pixels.is_empty());
    Some(match (pixels, array.shape()) {
        (Some(pixels), &[height, width]) => Ok((pixels, Size::new(height, width), 1)),
        (Some(pixels), &[height, width, channels @ 1..=4]) => {
            Ok((pixels, Size::new(height, width), channels))
        }
        _ => Err(Error::data(format!(
            "`image` holds {}, not uint8 of a height, a width and up to 4 channels",
            value.describe()
        ))),
    })
}

/// Says which file an error is about.
fn naming_file(record: &Record, error: Error) -> Error {
    match text(record, &IMAGE).or(text(record, "image_path")) {
        Some(path) => error.within(hide_secrets(path)),
        None => error,
    }
}

/// The width and the height of a page's image.
pub(super) fn size_of_page(record: &Record) -> Result<[f64; 2]> {
    let size = match decoded(record) {
        Some(array) => array?.1,
        None => {
            let file = file(record)?;
            // Only the header is read.
            let size = options(record, &file, usize::MAX)
                .and_then(|how| feedmill_image::size(&file, &how));
            size.map_err(|error| naming_file(record, error))?
        }
    };
    Ok([size.width as f64, size.height as f64])
}

declare! {
    /// Makes a page's `image` square, as the layout models' processors do, in RGB of `uint8`.
    ///
    /// The image may be a file's bytes, pixels, or a path, also in `image_path`. It is laid over
    /// white, turned upright by its EXIF unless the OCR engine saw it as stored, and stretched
    /// with Pillow's bilinear filter. `image_page` picks a page of a TIFF file, from 1.
    ///
    /// Example: `read("pages") | page_image(224)`
    PageImage as "page_image" {
        /// The side afterwards, or None for the image's own size.
        size: Option<Positive> = "224",
    }
}

builds!(PageImage, |op, builder| {
    let max_pixels = builder.limits.pixels;
    Usage::new(IMAGE_FIELDS, PLAIN)
        .on_records(move |record, _| make_square(record, op.size, max_pixels))
});

fn make_square(record: &mut Record, size: Option<Positive>, max_pixels: usize) -> Result<Verdict> {
    if size.is_some_and(|side| side.0 > MOST_SIDE) {
        return Err(Error::recipe(format!("`size` must be {MOST_SIDE} or less")));
    }
    let square = |mut image: Chain| {
        let to = size.map(|Positive(side)| Size::new(side, side));
        if let Some(to) = to.filter(|&to| to != image.size()) {
            image.resize(to, Resampler::Pillow(Filter::Bilinear))?;
        }
        image.finish()
    };
    let image = match decoded(record).transpose()? {
        Some((pixels, size, channels)) => {
            square(Image::new(size, 3, onto_white(pixels, channels)).into())?
        }
        None => {
            let file = file(record)?;
            let image = options(record, &file, max_pixels)
                .and_then(|how| square(Chain::decode(&file, &how)?));
            image.map_err(|error| naming_file(record, error))?
        }
    };
    record.set(IMAGE, image);
    Ok(Verdict::Keep)
}

declare! {
    /// Replaces the RGB `image` by its three planes, as a layout model takes them.
    ///
    /// Example: `read("pages") | page_image | page_pixels("pixel_values", normalize=True)`
    PagePixels as "page_pixels" {
        /// The field to write.
        outkey: Name = "\"image\"",
        /// Puts blue first, as LayoutLMv2 and LayoutXLM need.
        bgr: bool = "False",
        /// Gives `float32` from -1 to 1 in place of `uint8`, as LayoutLMv3 needs.
        normalize: bool = "False",
    }
}

builds!(PagePixels, |op, builder| {
    builder.schema.field_mut(&op.outkey).is_image = true;
    Usage::new([IMAGE], ROW_OP).on_records(move |record, _| {
        let (pixels, [width, height]) = pixels_mut(record)?;
        let planes = planes(pixels, op.bgr);
        let data = if op.normalize { Data::F32(centred(&planes)) } else { Data::U8(planes) };
        record.remove(&IMAGE);
        record.set(op.outkey.clone(), Array::new(&[3, height, width], data));
        Ok(Verdict::Keep)
    })
});
