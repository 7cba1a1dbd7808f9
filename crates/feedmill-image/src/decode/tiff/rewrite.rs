//! Rewrites a copy of a file into a form that the `tiff` crate reads.

use std::io::{self, Read};

use feedmill_core::Result;
use tiff::tags::Tag;

use super::{TiffPage, broken, chunk_tags, chunks};
use crate::ImageFormat;

const UNCOMPRESSED: u64 = 1;
const LZMA: u16 = 34925;
const ZSTD: u16 = 50000;

/// The room for the padding of tiles, beside as many bytes as the page itself has.
const PADDING_BYTES: u64 = 64 << 20;

/// The most memory of an LZMA decoder. Its strongest preset takes 65 MiB.
const LZMA_MEMORY: u64 = 128 << 20;

/// Gives a `tag` that the page has other `values`.
pub(super) fn set_tag(
    file: &mut Vec<u8>,
    page: &mut TiffPage,
    tag: Tag,
    values: &[u64],
) -> Result<()> {
    let malformed = || ImageFormat::Tiff.broken("it is malformed");
    let (is_little, is_big_tiff) = (file[0] == b'I', file[2] + file[3] == 43);
    let number = |value: u64, bytes: usize| match is_little {
        true => value.to_le_bytes()[..bytes].to_vec(),
        false => value.to_be_bytes()[8 - bytes..].to_vec(),
    };
    // The bytes of the count of entries and of an offset, and the type of a number that wide.
    let (head, width, kind) = if is_big_tiff { (8, 8, 16) } else { (2, 4, 4) };
    let mut content: Vec<u8> = values.iter().flat_map(|&value| number(value, width)).collect();
    if values.len() != 1 {
        let offset = number(file.len() as u64, width);
        file.extend(std::mem::replace(&mut content, offset));
    }
    let (first, name) =
        (page.ifd_pointer().ok_or_else(malformed)?.0, number(tag.to_u16().into(), 2));
    let entries = file.get_mut(first as usize + head..).ok_or_else(malformed)?;
    let entry = entries.chunks_exact_mut(4 + 2 * width).find(|entry| entry.starts_with(&name));
    let fields = [number(kind, 2), number(values.len() as u64, width), content];
    entry.ok_or_else(malformed)?[2..].copy_from_slice(&fields.concat());
    Ok(())
}

/// Whether the page is compressed in a way that only [`unpack`] reads.
pub(super) fn needs_unpacking(page: &mut TiffPage) -> bool {
    matches!(page.get_tag_unsigned(Tag::Compression), Ok(LZMA | ZSTD))
}

/// Adds the page's strips or tiles to the file uncompressed, and points the page at them.
pub(super) fn unpack(file: &mut Vec<u8>, page: &mut TiffPage, pixel_bits: u64) -> Result<()> {
    let is_zstd = matches!(page.get_tag_unsigned(Tag::Compression), Ok(ZSTD));
    let bytes = |(width, height): (u32, u32)| {
        (u64::from(width) * pixel_bits).div_ceil(8).saturating_mul(height.into())
    };
    let most =
        bytes(page.dimensions().map_err(broken)?).saturating_mul(2).saturating_add(PADDING_BYTES);
    let chunk_bytes = bytes(page.chunk_dimensions());
    let (mut content, mut offsets, mut counts) = (Vec::new(), Vec::new(), Vec::new());
    for chunk in chunks(page, file.len())? {
        let before = content.len() as u64;
        let read = decoder(&file[chunk], is_zstd).and_then(|decoder| {
            decoder.take(chunk_bytes.min(most - before)).read_to_end(&mut content)
        });
        counts.push(read.map_err(|error| ImageFormat::Tiff.broken(error))? as u64);
        offsets.push(file.len() as u64 + before);
    }
    file.extend(content);
    if u32::try_from(file.len() + 16 * offsets.len()).is_err() {
        return Err(ImageFormat::Tiff.broken("it takes over 4 GiB once it is unpacked"));
    }
    let [offsets_tag, counts_tag] = chunk_tags(page);
    set_tag(file, page, offsets_tag, &offsets)?;
    set_tag(file, page, counts_tag, &counts)?;
    set_tag(file, page, Tag::Compression, &[UNCOMPRESSED])
}

fn decoder(stored: &[u8], is_zstd: bool) -> io::Result<Box<dyn Read + '_>> {
    if is_zstd {
        return Ok(Box::new(zstd::Decoder::with_buffer(stored)?.single_frame()));
    }
    let stream = liblzma::stream::Stream::new_stream_decoder(LZMA_MEMORY, 0)?;
    Ok(Box::new(liblzma::bufread::XzDecoder::new_stream(stored, stream)))
}
