//! WebP, GIF and BMP, through the `image` crate.

use std::io::Cursor;

use feedmill_core::{Error, Result};
use image::codecs::{bmp::BmpDecoder, gif::GifDecoder, webp::WebPDecoder};
use image::{ImageDecoder, ImageError, Limits};

use super::ImageFormat;
use super::samples::{ColourModel, Samples};
use crate::Size;

fn broken(format: ImageFormat, error: ImageError) -> Error {
    match error {
        ImageError::IoError(_) => format.broken("it is cut short"),
        other => format.broken(std::error::Error::source(&other).unwrap_or(&other)),
    }
}

pub fn open(bytes: &[u8], format: ImageFormat) -> Result<(Box<dyn ImageDecoder + '_>, Size)> {
    let file = Cursor::new(bytes);
    let decoder: Result<Box<dyn ImageDecoder>, _> = match format {
        ImageFormat::WebP => WebPDecoder::new(file).map(|decoder| Box::new(decoder) as _),
        ImageFormat::Gif => GifDecoder::new(file).map(|decoder| Box::new(decoder) as _),
        _ => BmpDecoder::new(file).map(|decoder| Box::new(decoder) as _),
    };
    let decoder = decoder.map_err(|error| broken(format, error))?;
    let (width, height) = decoder.dimensions();
    Ok((decoder, Size::new(height as usize, width as usize)))
}

pub(super) fn decode(bytes: &[u8], format: ImageFormat) -> Result<Samples> {
    // A lossy WebP frame decodes to something even when its end is missing.
    if let (ImageFormat::WebP, Some(&length)) = (format, bytes[4..].first_chunk())
        && bytes.len() - 8 < u32::from_le_bytes(length) as usize
    {
        return Err(format.broken("it is cut short"));
    }
    let (mut decoder, size) = open(bytes, format)?;
    let channels = usize::from(decoder.color_type().channel_count());
    // A GIF's frame can claim to be far larger than its screen, which the pixel limit has checked.
    let mut limits = Limits::no_limits();
    limits.max_alloc = Some(size.area() as u64 * 16 + (1 << 24));
    let mut data = vec![0; size.area() * channels];
    let read = decoder.set_limits(limits).and_then(|()| decoder.read_image_boxed(&mut data));
    read.map_err(|error| broken(format, error))?;
    Ok(Samples { size, bits: 8, model: ColourModel::Direct(channels), data })
}
