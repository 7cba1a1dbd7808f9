//! TFRecord's framing: a length, its checksum, the content, and the content's checksum.

use feedmill_core::{Error, Result};
use feedmill_storage::{Object, RangeReader, truncated};

pub(crate) const HEADER: usize = 12;
const TRAILER: usize = 4;

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes()
}

/// The bytes of the whole record, if `bytes` start with a sound header.
pub(crate) fn record_length(bytes: &[u8]) -> Option<usize> {
    let (length, rest) = bytes.split_first_chunk::<8>()?;
    let content = u32::try_from(u64::from_le_bytes(*length)).ok()?;
    rest.starts_with(&checksum(length)).then_some(HEADER + content as usize + TRAILER)
}

/// The content of a whole record, if it has its checksum.
pub(crate) fn content(record: &[u8]) -> Result<&[u8]> {
    match record.get(HEADER..).and_then(<[u8]>::split_last_chunk) {
        Some((content, sum)) if *sum == checksum(content) => Ok(content),
        _ => Err(Error::data("the record's checksum is wrong").hint("copy the file again")),
    }
}

/// Whether a whole record holds the header of another, which a reader that starts inside it would
/// take for one of the file's.
pub(crate) fn holds_header(record: &[u8]) -> bool {
    // Testing the checksum at each byte of a tensor of zeros would take long.
    let may_be_one = |bytes: &&[u8]| bytes[4..8] == [0; 4] && bytes[8..] != [0; 4];
    record.windows(HEADER).skip(1).filter(may_be_one).any(|bytes| record_length(bytes).is_some())
}

pub(crate) fn damaged_header() -> Error {
    Error::data("the checksum of the record's length is wrong").hint("copy the file again")
}

/// Where the record of index `record` starts, and how many come before that. They are fewer if the
/// file ends first.
pub(crate) fn seek(object: &Object, record: u64) -> Result<(u64, u64)> {
    let (mut file, mut at, mut passed) = (RangeReader::dense(object, object.size), 0, 0);
    while passed < record && at < object.size {
        let header = file.get(at..at + HEADER as u64)?;
        at += record_length(&header).ok_or_else(damaged_header)? as u64;
        passed += 1;
    }
    if at > object.size { Err(truncated()) } else { Ok((at, passed)) }
}
