//! Finds the records of a TFRecord file.
//!
//! The length's checksum is what lets a reader find the first record of a range. A damaged length
//! is reported by whoever reads the record before it, since a search would pass over it.

use std::io::Read;

use feedmill_core::Error;
use memchr::memmem::Finder;

use super::Scanner;
use crate::piece::Entry;
use crate::tfrecord::{HEADER, damaged_header, record_length};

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
