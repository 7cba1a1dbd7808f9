//! Keeps a scan's memory within the limit on a record.
//!
//! A record that passes the limit is still scanned to its end, but its bytes are let go on the way,
//! and it becomes a bad record. What comes of it depends on its length alone, and not on how much
//! of it a buffer happened to hold.

use std::io::Read;
use std::ops::Range;

use super::Boundaries::{Articles, Csv, Separated, Text};
use super::markers::LONGEST_TAG;
use super::{Framing, Scanner};
use crate::piece::Entry;

/// Room for the line ends and the mark that are scanned with a record, and are no part of it.
const SLACK: u64 = 64 << 10;

/// The most bytes that are read at a time, and that are held between two records.
const STRIDE: usize = 1 << 20;

/// Where the record that is being scanned starts.
#[derive(Clone, Copy, Default)]
pub(super) struct RecordStart {
    /// The index in the buffer.
    pub at: usize,
    pub offset: u64,
    pub line: u64,
}

impl<R: Read> Scanner<R> {
    /// Notes that a record may start here.
    pub(super) fn begin(&mut self) {
        if self.at - self.taken > STRIDE {
            self.forget(self.taken..self.at);
        }
        self.start = RecordStart { at: self.at, offset: self.offset(), line: self.line };
    }

    /// Lets go of these bytes, and goes on from their end.
    fn forget(&mut self, bytes: Range<usize>) {
        (self.base, self.at) = (self.base + bytes.len() as u64, bytes.start);
        self.buffer.drain(bytes);
    }

    fn is_far(&self, at: usize) -> bool {
        self.base + at as u64 - self.start.offset > self.limits.record_bytes + SLACK
    }

    /// Gives the file up, and `None`, if the record up to `at` is too long to decompress only to find
    /// the next one.
    fn check_passable(&mut self, at: usize) -> Option<()> {
        let most = self.limits.record_bytes + self.limits.decompressed_bytes;
        let has_next = self.in_order && self.boundaries != Text(Framing::File);
        if has_next && self.base + at as u64 - self.start.offset > most {
            self.give_up(self.limits.large_record());
        }
        self.broken.is_none().then_some(())
    }

    /// Reads on in a record that fills the buffer. Returns where the new bytes start, if any came.
    pub(super) fn extend(&mut self) -> Option<usize> {
        let length = self.buffer.len();
        if self.is_far(length) {
            self.check_passable(length)?;
            // A short open line is kept, since it may be the one that ends the record.
            let has_markers = matches!(self.boundaries, Separated | Articles);
            let is_kept = has_markers && length - self.at <= LONGEST_TAG;
            // Of any other line one byte is kept, which shows whether the line is blank.
            if !is_kept && !self.buffer[self.at..].trim_ascii().is_empty() {
                self.buffer[length - 1] = b'x';
                // What follows a range's last record is found by the next range's reader.
                self.ended |=
                    !self.in_order || matches!(self.boundaries, Csv(_) | Text(Framing::File));
            }
            let end = if is_kept { self.at } else { self.at.max(length.saturating_sub(1)) };
            self.forget(self.start.at..end);
        }
        let (held, own) = (self.buffer.len(), self.buffer.len() - self.start.at);
        let bytes = self.step.max(own / 2).min(STRIDE);
        if own > STRIDE && !self.ended && self.buffer.capacity() - held < bytes {
            // Doubling could take twice the limit. If this fails, so does the read.
            let left = (self.limits.record_bytes + SLACK).saturating_sub(own as u64);
            let _ = self.buffer.try_reserve_exact(bytes + left.min(own as u64) as usize);
        }
        self.fill(bytes).then_some(held)
    }

    /// Reads on until the buffer holds a record's bytes up to `end`, and returns where that is now.
    pub(super) fn reach(&mut self, mut end: usize) -> Option<usize> {
        if !self.is_far(end) {
            return self.holds(end).then_some(end);
        }
        self.check_passable(end)?;
        while end > self.buffer.len() || end - self.start.at > STRIDE {
            let passed = self.start.at..end.min(self.buffer.len());
            end -= passed.len();
            self.forget(passed);
            if end > self.buffer.len() && !self.fill(STRIDE) {
                return None;
            }
        }
        Some(end)
    }

    /// The record that was just scanned, or a bad one in its place if it is past the limit.
    #[cold]
    pub(super) fn bounded(&mut self, entry: Entry) -> Option<Entry> {
        let RecordStart { at, offset, line } = self.start;
        let is_whole = offset == self.base + at as u64;
        if is_whole && entry.bytes.len() as u64 <= self.limits.record_bytes {
            return Some(entry);
        }
        let fault = self.limits.large_record();
        if let Csv(_) = self.boundaries {
            // The lines of its cells would pass for rows.
            self.give_up(fault.within("a quote never closes, or else"));
            return None;
        }
        self.check_passable(self.at)?;
        if self.faults.last().is_none_or(|(other, _)| *other != offset) {
            self.faults.push((offset, fault));
        }
        if self.in_order {
            self.forget(at..self.at);
        }
        Some(Entry { offset, line, bytes: at..at })
    }
}
