//! PNG. The `png` crate reads the headers, and any unusual or broken file.
//!
//! The usual file, of up to 8 bits and not interlaced, is inflated by libdeflate and unfiltered here.
//! This fast path reports no errors: it gives up, and the crate decides.
//! With the crate alone, a scanned page would take about a third more time.

mod filters;
mod inflate;

use std::io::Cursor;

use feedmill_core::{Error, Result};
use png::{BitDepth, ColorType, Decoder, DecodingError, Info, Reader, Transformations};

use self::filters::SLACK;
use super::flatten::flatten;
use super::samples::{ColourModel, Samples};
use super::{DecodeOptions, ImageFormat};
use crate::sink::RowSink;
use crate::{Image, Rect, Size};

fn broken(error: DecodingError) -> Error {
    match error {
        DecodingError::IoError(_) => ImageFormat::Png.broken("it is cut short"),
        other => ImageFormat::Png.broken(other),
    }
}

fn open(bytes: &[u8], transformations: Transformations) -> Result<Reader<Cursor<&[u8]>>> {
    let mut decoder = Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(transformations);
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder.read_info().map_err(broken)
}

/// The size, and whether the image is grey and opaque.
pub(super) fn header(bytes: &[u8]) -> Result<(Size, bool)> {
    let reader = open(bytes, Transformations::IDENTITY)?;
    let info = reader.info();
    let size = Size::new(info.height as usize, info.width as usize);
    let is_grey = info.color_type == ColorType::Grayscale && info.trns.is_none();
    Ok((size, is_grey))
}

pub(super) fn decode(bytes: &[u8], options: &DecodeOptions) -> Result<Samples> {
    let reader = open(bytes, Transformations::STRIP_16)?;
    decode_plain(bytes, reader.info(), options).map_or_else(|| decode_any(bytes, reader), Ok)
}

/// What the `png` crate makes of a file, which the fuzzer holds the fast way to.
pub fn library_png(bytes: &[u8], options: &DecodeOptions) -> Result<Image> {
    let samples = decode_any(bytes, open(bytes, Transformations::STRIP_16)?)?;
    let whole = samples.size.whole();
    samples.convert(whole, options)
}

/// Whether one grey or colour stands for transparency.
fn has_colour_key(info: &Info) -> bool {
    info.trns.is_some() && info.color_type != ColorType::Indexed
}

/// The rows of a usual file, inflated but still filtered.
struct Filtered {
    data: Vec<u8>,
    /// The bytes of a row, of which the first is its filter's number.
    stride: usize,
    /// The samples of a pixel.
    samples: usize,
}

impl Filtered {
    fn new(bytes: &[u8], info: &Info) -> Option<Filtered> {
        let is_deep = info.bit_depth == BitDepth::Sixteen;
        if is_deep || info.interlaced || info.frame_control.is_some() || has_colour_key(info) {
            return None;
        }
        let stride = info.raw_row_length();
        let data = inflate::inflate(bytes, stride.checked_mul(info.height as usize)?, SLACK)?;
        Some(Filtered { data, stride, samples: info.color_type.samples() })
    }

    /// Calls `each` with a row's number, its samples, and the memory that is no longer needed.
    fn undo(&mut self, mut each: impl FnMut(usize, &[u8], &mut [u8])) -> Option<()> {
        let (stride, length) = (self.stride, self.stride - 1);
        let (mut above, mut row) = (vec![0; length + SLACK], vec![0; length + SLACK]);
        for y in 0..(self.data.len() - SLACK) / stride {
            let (&filter, filtered) = self.data[y * stride..][..stride + SLACK].split_first()?;
            filters::undo(filter, self.samples, filtered, &above, &mut row)?;
            each(y, &row[..length], &mut self.data[..(y + 1) * stride]);
            std::mem::swap(&mut above, &mut row);
        }
        Some(())
    }
}

/// Whether RGBA is to become RGB, which is done on the way.
fn flattens(info: &Info, options: &DecodeOptions) -> bool {
    info.color_type == ColorType::Rgba && options.channels == 3
}

fn decode_plain(bytes: &[u8], info: &Info, options: &DecodeOptions) -> Option<Samples> {
    let (size, bits) =
        (Size::new(info.height as usize, info.width as usize), info.bit_depth as usize);
    let (flattens, mut filtered) = (flattens(info, options), Filtered::new(bytes, info)?);
    let model =
        if flattens { ColourModel::Direct(3) } else { model(info, info.color_type, bits).ok()? };
    let kept = if flattens { 3 * size.width } else { filtered.stride - 1 };
    filtered.undo(|y, row, spent| {
        let target = &mut spent[y * kept..][..kept];
        match flattens {
            true => flatten(row.as_chunks().0, target.as_chunks_mut().0, options),
            false => target.copy_from_slice(row),
        }
    })?;
    filtered.data.truncate(size.height * kept);
    Some(Samples { size, bits, model, data: filtered.data })
}

/// Gives `sink` the rows of a region, if the file is usual and has the channels asked for.
pub(super) fn stream(
    bytes: &[u8],
    options: &DecodeOptions,
    region: Rect,
    sink: &mut dyn RowSink,
) -> Option<()> {
    let reader = open(bytes, Transformations::STRIP_16).ok()?;
    let (info, channels) = (reader.info(), options.channels);
    let (flattens, model) =
        (flattens(info, options), model(info, info.color_type, info.bit_depth as usize).ok()?);
    if !flattens && !matches!(model, ColourModel::Direct(stored) if stored == channels) {
        return None;
    }
    let mut flat = vec![[0; 3]; if flattens { region.size.width } else { 0 }];
    Filtered::new(bytes, info)?.undo(|y, row, _| {
        if !region.rows().contains(&y) || !sink.wants(y - region.top) {
            return;
        }
        let row = if flattens {
            flatten(&row.as_chunks().0[region.columns()], &mut flat, options);
            flat.as_flattened()
        } else {
            &row[region.left * channels..region.columns().end * channels]
        };
        sink.take(y - region.top, row);
    })
}

fn decode_any<'a>(bytes: &'a [u8], mut reader: Reader<Cursor<&'a [u8]>>) -> Result<Samples> {
    // Palettes and packed bits are expanded later, once, into the channels that were asked for.
    if has_colour_key(reader.info()) {
        reader = open(bytes, Transformations::STRIP_16 | Transformations::EXPAND)?;
    }
    let length =
        reader.output_buffer_size().ok_or_else(|| ImageFormat::Png.broken("it is too large"))?;
    let mut data = vec![0; length];
    let frame = reader.next_frame(&mut data).map_err(broken)?;
    let bits = frame.bit_depth as usize;
    let model = model(reader.info(), frame.color_type, bits)?;
    Ok(Samples { size: Size::new(frame.height as usize, frame.width as usize), bits, model, data })
}

fn model(info: &Info, colour: ColorType, bits: usize) -> Result<ColourModel> {
    Ok(match colour {
        ColorType::Grayscale => ColourModel::grey(bits),
        ColorType::Indexed => {
            let palette = info.palette.as_deref();
            let palette =
                palette.ok_or_else(|| ImageFormat::Png.broken("its palette is missing"))?;
            let alphas = info.trns.as_deref().unwrap_or_default().iter().copied();
            let entries = palette.as_chunks().0.iter().zip(alphas.chain(std::iter::repeat(255)));
            let channels = if info.trns.is_some() { 4 } else { 3 };
            ColourModel::palette(entries.map(|(&[r, g, b], a)| [r, g, b, a]), channels)
        }
        other => ColourModel::Direct(other.samples()),
    })
}

#[cfg(test)]
pub(crate) mod tests;
