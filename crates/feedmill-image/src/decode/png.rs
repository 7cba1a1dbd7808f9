//! PNG, through the `png` crate.

use std::io::Cursor;

use feedmill_core::{Error, Result};
use png::{ColorType, Decoder, DecodingError, Reader, Transformations};

use super::samples::{Model, Samples};
use super::{Format, Orientation};
use crate::Size;

fn broken(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(_) => Format::Png.broken("it is cut short"),
        other => Format::Png.broken(other),
    }
}

fn open(bytes: &[u8], transformations: Transformations) -> Result<Reader<Cursor<&[u8]>>> {
    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(transformations);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder.read_info().map_err(broken)
}

pub(super) fn header(bytes: &[u8]) -> Result<(Size, Orientation)> {
    let reader = open(bytes, Transformations::IDENTITY)?;
    let info = reader.info();
    let size = Size::new(info.height as usize, info.width as usize);
    Ok((size, Orientation::of(info.exif_metadata.as_deref())))
}

pub(super) fn decode(bytes: &[u8]) -> Result<Samples> {
    let mut reader = open(bytes, Transformations::STRIP_16)?;
    // Palettes and packed bits are expanded later, once, into the channels that were asked for.
    if reader.info().trns.is_some() && reader.info().color_type != ColorType::Indexed {
        reader = open(bytes, Transformations::STRIP_16 | Transformations::EXPAND)?;
    }
    let length =
        reader.output_buffer_size().ok_or_else(|| Format::Png.broken("it is too large"))?;
    let mut data = vec![0; length];
    let frame = reader.next_frame(&mut data).map_err(broken)?;
    let (info, bits) = (reader.info(), frame.bit_depth as usize);
    let model = match frame.color_type {
        ColorType::Grayscale => Model::grey(bits),
        ColorType::Indexed => {
            let palette = info.palette.as_deref();
            let palette = palette.ok_or_else(|| Format::Png.broken("its palette is missing"))?;
            let alphas = info.trns.as_deref().unwrap_or_default().iter().copied();
            let entries = palette.as_chunks().0.iter().zip(alphas.chain(std::iter::repeat(255)));
            let channels = if info.trns.is_some() { 4 } else { 3 };
            Model::palette(entries.map(|(&[r, g, b], a)| [r, g, b, a]), channels)
        }
        other => Model::Direct(other.samples()),
    };
    Ok(Samples { size: Size::new(frame.height as usize, frame.width as usize), bits, model, data })
}
