//! TIFF, through the `tiff` crate, and around it for palettes, reversed bits and fax codings.

mod fax;

use std::borrow::Cow;
use std::io::Cursor;
use std::ops::Range;

use feedmill_core::{Error, Result};
use tiff::decoder::{ChunkType, Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError};

use self::fax::Coding;
use super::samples::{Model, Samples};
use super::{DecodeOptions, Format, Orientation, no_page};
use crate::Size;

/// The photometric interpretation of a page with a palette.
const PALETTE: u32 = 3;

const T4_OPTIONS: Tag = Tag::Unknown(292);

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

/// The size, the orientation, and whether the page is grey.
pub(super) fn header(bytes: &[u8], page: usize) -> Result<(Size, Orientation, bool)> {
    let (mut decoder, size) = open(bytes, page)?;
    let tag = decoder.get_tag_unsigned(Tag::Orientation).unwrap_or(1);
    let is_grey = matches!(decoder.get_tag_unsigned(Tag::PhotometricInterpretation), Ok(0u32 | 1))
        && matches!(decoder.colortype(), Ok(ColorType::Gray(_)));
    Ok((size, Orientation::from_tag(tag), is_grey))
}

pub(super) fn decode(bytes: &[u8], options: &DecodeOptions) -> Result<Samples> {
    let (mut page, size) = open(bytes, options.page)?;
    let mut tag = |tag| page.get_tag_unsigned::<u32>(tag).ok();
    let (photometric, reversed) =
        (tag(Tag::PhotometricInterpretation), tag(Tag::FillOrder) == Some(2));
    let coding = match tag(Tag::Compression) {
        Some(2) => Some(Coding::Runs),
        Some(3) => {
            Some(Coding::Group3 { mixed: tag(T4_OPTIONS).is_some_and(|bits| bits & 1 == 1) })
        }
        Some(4) => Some(Coding::Group4),
        _ => None,
    };
    let (mut bytes, chunks) = (Cow::Borrowed(bytes), chunks(&mut page, bytes.len())?);
    for chunk in chunks.iter().filter(|_| reversed) {
        bytes.to_mut()[chunk.clone()].iter_mut().for_each(|byte| *byte = byte.reverse_bits());
    }
    if let Some(coding) = coding {
        let chunks = chunks.into_iter().map(|chunk| &bytes[chunk]);
        return faxed(&page, size, chunks, coding, if photometric == Some(0) { 255 } else { 0 });
    }
    if photometric != Some(PALETTE) {
        return read(&bytes, options.page);
    }
    let map = page.get_tag_u16_vec(Tag::ColorMap).map_err(broken)?;
    let colour = |at| [0, 1, 2].map(|channel| (map[channel * (map.len() / 3) + at] >> 8) as u8);
    let colours = (0..map.len() / 3).map(colour).map(|[r, g, b]| [r, g, b, 255]);
    call_grey(bytes.to_mut(), &mut page).ok_or_else(|| Format::Tiff.broken("it is malformed"))?;
    Ok(Samples { model: Model::palette(colours, 3), ..read(&bytes, options.page)? })
}

/// Where the strips or tiles are in a file of this length.
fn chunks(page: &mut Page, length: usize) -> Result<Vec<Range<usize>>> {
    let [offsets, counts] = match page.get_chunk_type() {
        ChunkType::Strip => [Tag::StripOffsets, Tag::StripByteCounts],
        ChunkType::Tile => [Tag::TileOffsets, Tag::TileByteCounts],
    }
    .map(|tag| page.get_tag_u64_vec(tag).map_err(broken));
    let range = |(start, count): (u64, u64)| match start.saturating_add(count) {
        end if end <= length as u64 => Ok(start as usize..end as usize),
        _ => Err(Format::Tiff.broken("it is cut short")),
    };
    offsets?.into_iter().zip(counts?).map(range).collect()
}

/// Relabels a page with a palette as grey, so that the crate gives its indexes.
fn call_grey(bytes: &mut [u8], page: &mut Page) -> Option<()> {
    let (little, big_tiff) = (bytes[0] == b'I', bytes[2] + bytes[3] == 43);
    let short = |value: u16| if little { value.to_le_bytes() } else { value.to_be_bytes() };
    let (count_bytes, entry_bytes, value_at) = if big_tiff { (8, 20, 12) } else { (2, 12, 8) };
    let entries = bytes.get_mut(page.ifd_pointer()?.0 as usize + count_bytes..)?;
    let tag = short(Tag::PhotometricInterpretation.to_u16());
    let entry = entries.chunks_exact_mut(entry_bytes).find(|entry| entry.starts_with(&tag))?;
    entry[value_at..].iter_mut().find(|byte| u32::from(**byte) == PALETTE).map(|byte| *byte = 1)
}

/// A page of one bit a pixel, on which the coding's white stands for the level `paper`.
fn faxed<'a>(
    page: &Page,
    size: Size,
    mut chunks: impl Iterator<Item = &'a [u8]>,
    coding: Coding,
    paper: u8,
) -> Result<Samples> {
    let (width, height) = page.chunk_dimensions();
    let (width, height) = ((width as usize).max(1), (height as usize).max(1));
    let mut data = vec![paper; size.area()];
    for top in (0..size.height).step_by(height) {
        for left in (0..size.width).step_by(width) {
            let sides = (height.min(size.height - top), width);
            let paint = |y: usize, run: Range<usize>| {
                let row = &mut data[(top + y) * size.width..][left..size.width];
                let end = run.end.min(row.len());
                row[run.start.min(end)..end].fill(!paper);
            };
            let done = chunks.next().and_then(|chunk| fax::decode(chunk, coding, sides, paint));
            done.ok_or_else(|| Format::Tiff.broken("its fax coding is broken"))?;
        }
    }
    Ok(Samples { size, bits: 8, model: Model::Direct(1), data })
}

fn read(bytes: &[u8], page: usize) -> Result<Samples> {
    let (decoder, size) = open(bytes, page)?;
    let mut limits = Limits::default();
    limits.decoding_buffer_size = size.area() * 8 + (1 << 20);
    let mut decoder = decoder.with_limits(limits);
    let (model, bits) = match decoder.colortype().map_err(broken)? {
        ColorType::Gray(bits @ (1 | 2 | 4 | 8 | 16)) => (Model::grey(bits.into()), bits),
        ColorType::Multiband { bit_depth: bits @ (8 | 16), num_samples: 2 } => {
            (Model::Direct(2), bits)
        }
        ColorType::RGB(bits @ (8 | 16)) => (Model::Direct(3), bits),
        ColorType::RGBA(bits @ (8 | 16)) => (Model::Direct(4), bits),
        ColorType::CMYK(bits @ (8 | 16)) => (Model::Cmyk, bits),
        ColorType::YCbCr(8) => (Model::YCbCr, 8),
        other => return Err(Format::Tiff.broken(format_args!("{other:?} is not supported"))),
    };
    let mut samples = DecodingResult::U8(Vec::new());
    let planes = decoder.read_image_to_buffer(&mut samples).map_err(broken)?.planes;
    let mut data = match samples {
        DecodingResult::U8(data) => data,
        DecodingResult::U16(data) => data.iter().map(|sample| (sample >> 8) as u8).collect(),
        _ => return Err(Format::Tiff.broken("only unsigned whole samples are supported")),
    };
    if planes > 1 {
        let length = data.len() / planes;
        data = (0..data.len()).map(|at| data[at % planes * length + at / planes]).collect();
    }
    Ok(Samples { size, bits: usize::from(bits).min(8), model, data })
}
