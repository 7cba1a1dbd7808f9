//! TFRecord's framing: a length, its checksum, the content, and the content's checksum.
//!
//! The length's checksum is what lets a reader find the first record of a range. A damaged length
//! is reported by whoever reads the record before it, since a search would pass over it.

use std::io::Read;

use feedmill_core::{Error, Result};
use memchr::memmem::Finder;

use super::Scanner;
use crate::buffered::Buffered;
use crate::piece::Entry;
use feedmill_storage::Object;

const HEADER: usize = 12;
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

fn damaged_header() -> Error {
    Error::data("the checksum of the record's length is wrong").hint("copy the file again")
}

/// Where the record of index `record` starts, and how many come before that. They are fewer if the
/// file ends first.
pub(crate) fn seek(object: &Object, record: u64) -> Result<(u64, u64)> {
    let (mut file, mut at, mut passed) = (Buffered::new(object, object.size), 0, 0);
    while passed < record && at < object.size {
        let header = file.get(at..at + HEADER as u64)?;
        at += record_length(&header).ok_or_else(damaged_header)? as u64;
        passed += 1;
    }
    if at > object.size { Err(crate::buffered::truncated()) } else { Ok((at, passed)) }
}

impl<R: Read> Scanner<R> {
    pub(super) fn next_tfrecord(&mut self, end: u64) -> Option<Entry> {
        if self.searching {
            self.find_header(end)?;
        }
        self.begin();
        let start = self.at;
        let whole = self.holds(start + HEADER);
        let length = record_length(&self.buffer[start..]);
        if start == self.buffer.len() || (length.is_some() && self.offset() >= end) {
            return None;
        }
        let (next, fault) = match length.map(|length| self.reach(start + length)) {
            Some(Some(next)) => (next, None),
            None if whole => (start + 1, Some(damaged_header())),
            _ if self.failure.is_some() => return None,
            _ => (self.buffer.len(), Some(Error::data("the file is truncated inside this record"))),
        };
        (self.at, self.searching) = (next, fault.is_some());
        Some(self.numbered(start..next, fault))
    }

    /// Moves to the next sound header, if one starts before `end`.
    fn find_header(&mut self, end: u64) -> Option<()> {
        // The upper half of a length is zero.
        let zeros = Finder::new(&[0; 4]);
        while self.offset() < end && self.holds(self.at + HEADER) {
            if record_length(&self.buffer[self.at..]).is_some() {
                self.searching = false;
                return Some(());
            }
            let rest = &self.buffer[self.at + 5..];
            self.at += 1 + zeros.find(rest).unwrap_or(rest.len() - 3);
            self.begin();
        }
        None
    }
}
