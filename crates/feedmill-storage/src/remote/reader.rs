//! Reads a remote file in order, with the next ranges already under way.
//!
//! How far it reads ahead grows with how much has been read in order. So a look at a file's first
//! bytes costs one small request, and a long read soon never waits.

use std::collections::VecDeque;
use std::io::{self, SeekFrom};
use std::ops::Range;

use feedmill_core::Result;

use super::Location;
use super::download::Download;

/// The fewest and the most bytes in a request.
const REQUEST_BYTES: [u64; 2] = [8 << 10, 2 << 20];

/// Reading ahead starts after this many bytes in order.
const STREAK_BYTES: u64 = 160 << 10;

/// The bytes that are asked for ahead, for each that was read in order, and at most.
const AHEAD: (u64, u64) = (8, 8 << 20);

#[derive(Debug)]
pub struct Reader {
    file: Location,
    position: u64,
    /// Where the present run of reads in order began.
    origin: u64,
    /// The bytes at hand, and where they start.
    held: (u64, Vec<u8>),
    /// The ranges that follow those bytes, without a gap.
    coming: VecDeque<(Range<u64>, Download)>,
}

impl Reader {
    pub(super) fn new(file: Location) -> Reader {
        Reader { file, position: 0, origin: 0, held: (0, Vec::new()), coming: VecDeque::new() }
    }

    /// As `Read::read`.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        if buffer.is_empty() || self.position >= self.file.stat.size {
            return Ok(0);
        }
        if !self.held_range().contains(&self.position) {
            self.fetch(buffer.len() as u64).inspect_err(|_| self.coming.clear())?;
        }
        let bytes = &self.held.1[(self.position - self.held.0) as usize..];
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        self.position += length as u64;
        Ok(length)
    }

    fn held_range(&self) -> Range<u64> {
        self.held.0..self.held.0 + self.held.1.len() as u64
    }

    /// Gets the bytes at the position, of which `wanted` are asked for.
    fn fetch(&mut self, wanted: u64) -> Result<()> {
        let (position, [fewest, most]) = (self.position, REQUEST_BYTES);
        self.coming.retain(|(range, _)| range.end > position);
        if !self.coming.front().is_some_and(|(range, _)| range.contains(&position)) {
            self.coming.clear();
            // A short step forward, as over a member of an archive, is still reading in order.
            let end = self.held_range().end;
            if !(end..end + STREAK_BYTES).contains(&position) || position < self.origin {
                self.origin = position;
            }
        }
        let streak = position.saturating_sub(self.origin);
        let reach = match streak {
            ..STREAK_BYTES => wanted.max(streak * 2).max(fewest),
            _ => wanted.max(streak * AHEAD.0),
        };
        let goal = self.file.stat.size.min(position + reach.min(AHEAD.1));
        let step = if streak < STREAK_BYTES { reach } else { reach / 4 }.min(most);
        let mut start = self.coming.back().map_or(position, |(range, _)| range.end);
        while start < goal {
            let range = start..self.file.stat.size.min(start + step);
            start = range.end;
            self.coming.push_back((range.clone(), self.file.start(range)?));
        }
        if let Some((range, task)) = self.coming.pop_front() {
            self.held = (range.start, task.wait().flatten()?);
        }
        Ok(())
    }

    pub fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(offset) => self.file.stat.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
