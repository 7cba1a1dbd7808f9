//! Estimates how much a file holds once it is decompressed, without reading all of it.
//!
//! Epochs are dealt by these sizes, so saved states rely on them.

use std::io::Read;

use feedmill_core::Result;
use feedmill_storage::Object;

use crate::compression::Compression;

/// The stored bytes of a sample. Zstandard gives nothing of a block that is cut off, so it needs more.
const SAMPLE_BYTES: u64 = 64 << 10;
const ZSTD_SAMPLE_BYTES: u64 = 256 << 10;

/// No more than this is decompressed, however well the sample compresses.
const MOST_CONTENT: u64 = 16 << 20;

/// The size of a file's content.
#[derive(Clone, Copy, Debug)]
pub struct ContentSize {
    /// The bytes.
    pub bytes: u64,
    /// Whether they were counted or stated, and not estimated from the file's start.
    pub is_exact: bool,
}

impl ContentSize {
    /// The size of `object`'s content, unless its start does not show it.
    pub fn of(object: &Object) -> Result<Option<ContentSize>> {
        let by_name = Compression::from_name(&object.path);
        let wanted = if by_name == Compression::Zstd { ZSTD_SAMPLE_BYTES } else { SAMPLE_BYTES };
        let head = object.read(0..wanted.min(object.size))?;
        let (compression, mut counted) = (Compression::sniff(&head, &object.path), 0);
        if compression == Compression::None {
            return Ok(Some(ContentSize { bytes: object.size, is_exact: true }));
        }
        let (Ok(mut content), mut buffer) = (compression.reader(&head[..]), vec![0; 4096]) else {
            return Ok(None);
        };
        // The sample ends in an error as a rule, and real damage is for the run to report.
        while counted < MOST_CONTENT
            && let Ok(read @ 1..) = content.read(&mut buffer)
        {
            counted += read as u64;
        }
        let (is_whole, is_cut) = (head.len() as u64 == object.size, counted >= MOST_CONTENT);
        if is_whole && !is_cut {
            return Ok(Some(ContentSize { bytes: counted, is_exact: true }));
        }
        // Decoders differ in how much they give of a last block, and the rounding hides that.
        let used = whole_zstd_blocks(&head).unwrap_or(head.len());
        let estimate = (counted / 4096 * 4096) as f64 * object.size as f64 / used as f64;
        let stated = match compression {
            Compression::Zstd => zstd::zstd_safe::get_frame_content_size(&head).ok().flatten(),
            Compression::Gzip => {
                let trailer = object.read(object.size - 4..object.size)?;
                trailer.try_into().ok().map(|size| u32::from_le_bytes(size).into())
            }
            _ => None,
        };
        // A file of many frames states the size of only one, and gzip only the last 32 bits.
        let is_likely = |&size: &u64| {
            size as f64 > estimate / 1.5 && (is_cut || (size as f64) < estimate * 2.0)
        };
        Ok(match stated.filter(is_likely) {
            Some(bytes) => Some(ContentSize { bytes, is_exact: true }),
            None if estimate == 0.0 => None,
            None => Some(ContentSize { bytes: estimate as u64, is_exact: false }),
        })
    }
}

/// Where the last whole block of `head` ends, if that is the start of one Zstandard frame.
fn whole_zstd_blocks(head: &[u8]) -> Option<usize> {
    let &[0x28, 0xb5, 0x2f, 0xfd, flags, ..] = head else { return None };
    let (flags, is_one_segment) = (usize::from(flags), usize::from(flags >> 5 & 1));
    let mut end =
        6 - is_one_segment + [0, 1, 2, 4][flags & 3] + [is_one_segment, 2, 4, 8][flags >> 6];
    while let Some(&[a, b, c]) = head.get(end..).and_then(<[u8]>::first_chunk) {
        let header = u32::from_le_bytes([a, b, c, 0]) as usize;
        let (is_last, is_one_byte) = (header & 1 == 1, header >> 1 & 3 == 1);
        let next = end + 3 + if is_one_byte { 1 } else { header >> 3 };
        if next > head.len() {
            break;
        } else if is_last {
            return None;
        }
        end = next;
    }
    Some(end)
}
