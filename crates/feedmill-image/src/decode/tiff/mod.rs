//! TIFF, through the `tiff` crate, and around it for reversed bits and the codings that it lacks.

mod fax;
mod rewrite;
mod samples;

use std::borrow::Cow;
use std::io::Cursor;
use std::ops::Range;

use feedmill_core::{Error, Result};
use tiff::decoder::{ChunkType, Decoder};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError};

use self::fax::Coding;
use self::samples::{BLACK_IS_ZERO, WHITE_IS_ZERO};
use super::metadata::in_xmp;
use super::samples::{ColourModel, Samples};
use super::{DecodeOptions, ImageFormat, no_page};
use crate::Size;

const T4_OPTIONS: Tag = Tag::Unknown(292);
const XMP: Tag = Tag::Unknown(700);

type TiffPage<'a> = Decoder<Cursor<&'a [u8]>>;

fn broken(error: TiffError) -> Error {
    match error {
        TiffError::IoError(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
            ImageFormat::Tiff.broken("it is cut short")
        }
        other => ImageFormat::Tiff.broken(other),
    }
}

fn open(bytes: &[u8], page: usize) -> Result<(TiffPage<'_>, Size)> {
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

/// The size, and whether the page is grey.
pub(super) fn header(bytes: &[u8], page: usize) -> Result<(Size, bool)> {
    let (mut decoder, size) = open(bytes, page)?;
    let photometric = decoder.get_tag_unsigned(Tag::PhotometricInterpretation);
    let is_grey = matches!(photometric, Ok(WHITE_IS_ZERO | BLACK_IS_ZERO))
        && matches!(decoder.colortype(), Ok(ColorType::Gray(_)));
    Ok((size, is_grey))
}

/// The page's own orientation, or else that in its XMP packet.
pub(super) fn orientation_tag(bytes: &[u8], page: usize) -> Option<u32> {
    let mut decoder = open(bytes, page).ok()?.0;
    let own = decoder.get_tag_unsigned(Tag::Orientation).ok();
    own.or_else(|| in_xmp(&decoder.get_tag_u8_vec(XMP).ok()?))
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
    samples::read(bytes, &mut page, options.page)
}

/// The tags of the offsets and the sizes of the strips or tiles.
fn chunk_tags(page: &TiffPage) -> [Tag; 2] {
    match page.get_chunk_type() {
        ChunkType::Strip => [Tag::StripOffsets, Tag::StripByteCounts],
        ChunkType::Tile => [Tag::TileOffsets, Tag::TileByteCounts],
    }
}

/// Where the strips or tiles are in a file of this length.
fn chunks(page: &mut TiffPage, length: usize) -> Result<Vec<Range<usize>>> {
    let [offsets, counts] = chunk_tags(page).map(|tag| page.get_tag_u64_vec(tag).map_err(broken));
    let range = |(start, count): (u64, u64)| match start.saturating_add(count) {
        end if end <= length as u64 => Ok(start as usize..end as usize),
        _ => Err(ImageFormat::Tiff.broken("it is cut short")),
    };
    offsets?.into_iter().zip(counts?).map(range).collect()
}

/// A page of one bit a pixel, on which the coding's white stands for the level `paper`.
fn faxed<'a>(
    page: &TiffPage,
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
            let sides = Size::new(height.min(size.height - top), width);
            let paint = |y: usize, run: Range<usize>| {
                let row = &mut data[(top + y) * size.width..][left..size.width];
                let end = run.end.min(row.len());
                row[run.start.min(end)..end].fill(!paper);
            };
            let done = chunks.next().and_then(|chunk| fax::decode(chunk, coding, sides, paint));
            done.ok_or_else(|| ImageFormat::Tiff.broken("its fax coding is broken"))?;
        }
    }
    Ok(Samples { size, bits: 8, model: ColourModel::Direct(1), data })
}
