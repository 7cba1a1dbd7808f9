//! Reads a file at rising offsets, taking more than is asked so that small reads share a request.
//!
//! As a [`Read`], it takes the more the further it has come. So a look at a file's first bytes costs
//! one small request, and a long read soon never waits.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;

use bytes::{Buf, Bytes};
use feedmill_core::Result;

use super::{Object, ObjectHome};
use crate::errors::{fatal, into_io, truncated};
use crate::remote::Download;

/// How far past what is asked a read goes on a disk, or between two headers.
const SMALL_AHEAD: u64 = 16 << 10;
/// How far a read goes where each read is a request, and most of the bytes are wanted.
const LARGE_AHEAD: u64 = 4 << 20;

/// Prefetching starts after this many bytes in order.
const PREFETCH_AFTER: u64 = 160 << 10;
/// The most bytes that are under way, which are cut into four requests.
const MOST_PREFETCHED: u64 = 8 << 20;

/// A stored file, with the bytes that were fetched last.
pub struct RangeReader {
    object: Object,
    /// The bytes that a read takes beyond those that are asked for.
    ahead: u64,
    /// Neither [`RangeReader::get`] nor prefetching reads from here on without being asked to.
    end: u64,
    /// The bytes at hand, which lie at `start`.
    held: Bytes,
    start: u64,
    /// The bytes that [`Read`] has fetched so far.
    streak: u64,
    /// The downloads of the bytes after those at hand, without a gap, each with where it ends.
    coming: VecDeque<(Download, u64)>,
}

impl RangeReader {
    fn new(object: &Object, ahead: u64, end: u64) -> RangeReader {
        let (held, coming) = (Bytes::new(), VecDeque::new());
        RangeReader { object: object.clone(), ahead, end, held, start: 0, streak: 0, coming }
    }

    /// A reader for most of what lies before `end`.
    pub fn dense(object: &Object, end: u64) -> RangeReader {
        RangeReader::new(object, if object.is_remote() { LARGE_AHEAD } else { SMALL_AHEAD }, end)
    }

    /// A reader for hopping from one header to the next.
    pub fn sparse(object: &Object) -> RangeReader {
        RangeReader::new(object, SMALL_AHEAD, object.size)
    }

    /// A reader that gives the bytes `held`, which lie at `start`, and then fetches at least `ahead`
    /// at a time. It does not prefetch.
    pub fn after(object: &Object, start: u64, held: Vec<u8>, ahead: u64) -> RangeReader {
        RangeReader { start, held: held.into(), ..RangeReader::new(object, ahead, 0) }
    }

    /// A reader for all from `start` on, which keeps the next ranges under way.
    pub(super) fn prefetching(object: &Object, start: u64) -> RangeReader {
        RangeReader { start, ..RangeReader::new(object, 8 << 10, object.size) }
    }

    /// The bytes of `range`. It is damage if the file ends before them.
    pub fn get(&mut self, range: Range<u64>) -> Result<Bytes> {
        let length = range.end.saturating_sub(range.start) as usize;
        Ok(self.at_least(range)?.slice(..length))
    }

    /// The bytes of `range`, and those after it that are at hand.
    pub fn at_least(&mut self, Range { start, end }: Range<u64>) -> Result<Bytes> {
        if end > self.object.size || start > end {
            return Err(truncated());
        }
        let held_end = self.start + self.held.len() as u64;
        if start < self.start || end > held_end {
            let stop = (end + self.ahead).min(self.end).max(end);
            // On a disk, reading the overlap again costs less than joining the two.
            let joins = self.object.is_remote() && (self.start..held_end).contains(&start);
            let from = if joins { held_end } else { start };
            let mut bytes = self.object.read(from..stop).map_err(fatal)?;
            if joins {
                bytes = [&self.held[(start - self.start) as usize..], &bytes].concat();
            }
            (self.start, self.held) = (start, bytes.into());
        }
        let bytes = self.held.slice((start - self.start) as usize..);
        if (bytes.len() as u64) < end - start { Err(truncated()) } else { Ok(bytes) }
    }

    /// The bytes at `start`, of which `wanted` are asked for.
    fn fetch_next(&mut self, wanted: u64) -> Result<Vec<u8>> {
        if let ObjectHome::Remote(file) = &self.object.home
            && self.streak >= PREFETCH_AFTER
        {
            let reach = MOST_PREFETCHED.min(wanted.max(8 * self.streak));
            let mut from = self.coming.back().map_or(self.start, |(_, end)| *end);
            while from < self.end.min(self.start + reach) {
                let to = self.end.min(from + reach / 4);
                self.coming.push_back((file.start(from..to)?, to));
                from = to;
            }
        }
        let length = wanted.max(self.ahead).max(MOST_PREFETCHED.min(2 * self.streak));
        match self.coming.pop_front() {
            Some((download, _)) => download.wait().flatten().inspect_err(|_| self.coming.clear()),
            None => self.object.read(self.start..self.start + length),
        }
    }
}

impl Read for RangeReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.held.is_empty() && !buffer.is_empty() && self.start < self.object.size {
            self.held = self.fetch_next(buffer.len() as u64).map_err(into_io)?.into();
            self.streak += self.held.len() as u64;
        }
        let length = self.held.len().min(buffer.len());
        self.held.copy_to_slice(&mut buffer[..length]);
        self.start += length as u64;
        Ok(length)
    }
}
