//! TIFF, through the `tiff` crate.

use std::io::Cursor;

use feedmill_core::{Error, Result};
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError};

use super::samples::{Model, Samples};
use super::{DecodeOptions, Format, Orientation, no_page};
use crate::Size;

type Page<'a> = Decoder<Cursor<&'a [u8]>>;

fn broken(error: TiffError) -> Error {
    match error {
        TiffError::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            Format::Tiff.broken("it is cut short")
        }
        other => Format::Tiff.broken(other),
    }
}

fn open(bytes: &[u8], page: usize) -> Result<(Page<'_>, Size)> {
    let mut decoder = Decoder::new(Cursor::new(bytes)).map_err(broken)?;
    for passed in 1..=page {
        if !decoder.more_images() {
            return Err(no_page(page, passed));
        }
        decoder.next_image().map_err(broken)?;
    }
    let (width, height) = decoder.dimensions().map_err(broken)?;
    Ok((decoder, Size::new(height as usize, width as usize)))
}

pub(super) fn page_count(bytes: &[u8]) -> Result<usize> {
    let (mut decoder, mut pages) = (open(bytes, 0)?.0, 1);
    while decoder.more_images() {
        decoder.next_image().map_err(broken)?;
        pages += 1;
    }
    Ok(pages)
}

pub(super) fn header(bytes: &[u8], page: usize) -> Result<(Size, Orientation)> {
    let (mut decoder, size) = open(bytes, page)?;
    Ok((size, Orientation::from_tag(decoder.get_tag_unsigned(Tag::Orientation).unwrap_or(1))))
}

pub(super) fn decode(bytes: &[u8], options: &DecodeOptions) -> Result<Samples> {
    let (decoder, size) = open(bytes, options.page)?;
    let mut limits = Limits::default();
    limits.decoding_buffer_size = size.area() * 8 + (1 << 20);
    let mut decoder = decoder.with_limits(limits);
    let (model, bits) = match decoder.colortype().map_err(broken)? {
        ColorType::Gray(bits @ (1 | 2 | 4 | 8 | 16)) => (Model::grey(bits.into()), bits),
        ColorType::GrayA(bits @ (8 | 16)) => (Model::Direct(2), bits),
        ColorType::RGB(bits @ (8 | 16)) => (Model::Direct(3), bits),
        ColorType::RGBA(bits @ (8 | 16)) => (Model::Direct(4), bits),
        ColorType::CMYK(bits @ (8 | 16)) => (Model::Cmyk, bits),
        other => return Err(Format::Tiff.broken(format_args!("{other:?} is not supported"))),
    };
    let data = match decoder.read_image().map_err(broken)? {
        DecodingResult::U8(data) => data,
        DecodingResult::U16(data) => data.iter().map(|sample| (sample >> 8) as u8).collect(),
        _ => return Err(Format::Tiff.broken("only unsigned samples are supported")),
    };
    Ok(Samples { size, bits: usize::from(bits).min(8), model, data })
}
