//! Gives the Parquet crate the pages of one row group, reading ahead within each wanted column.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::{Buf, Bytes};
use feedmill_core::{Error, Result};
use feedmill_storage::{Object, RangeReader, fetch_all, is_fatal, truncated};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::claims::ColumnChunk;

/// Neighbouring columns that take no more than this in all are read as one.
const JOINED_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct PageBytes(Arc<WantedColumns>);

struct WantedColumns {
    size: u64,
    /// The wanted columns, in order.
    chunks: Vec<ColumnChunk>,
    /// The stretches of the file, in order.
    stretches: Vec<(Range<u64>, Mutex<RangeReader>)>,
    /// A failure of the storage or a limit passed, which the crate would pass on as mere text.
    failure: OnceLock<Error>,
}

impl PageBytes {
    pub fn new(object: &Object, mut chunks: Vec<ColumnChunk>) -> Result<PageBytes> {
        chunks.sort_unstable_by_key(|chunk| chunk.bytes.start);
        let mut ranges: Vec<_> = chunks.iter().map(|chunk| chunk.bytes.clone()).collect();
        ranges.dedup_by(|next, last| {
            let joins = next.start <= last.end && next.end - last.start <= JOINED_BYTES;
            if joins {
                last.end = last.end.max(next.end);
            }
            joins
        });
        let stretches = fetch_all(object.is_remote(), &ranges, |chunk| {
            let mut reader = RangeReader::dense(object, chunk.end);
            let whole = chunk.end - chunk.start <= JOINED_BYTES;
            reader.get(if whole { chunk.clone() } else { chunk.start..chunk.start + 1 })?;
            Ok((chunk.clone(), Mutex::new(reader)))
        })?;
        let columns =
            WantedColumns { size: object.size, chunks, stretches, failure: OnceLock::new() };
        Ok(PageBytes(Arc::new(columns)))
    }

    pub fn failure(&self) -> Option<Error> {
        self.0.failure.get().cloned()
    }

    /// Passes on the outcome of a check, and keeps it as the failure if it is a limit passed.
    pub fn noting_limit(&self, checked: io::Result<()>) -> io::Result<()> {
        if let Some(limit) = checked.as_ref().err().and_then(|e| e.get_ref()?.downcast_ref()) {
            self.0.failure.get_or_init(|| Error::clone(limit));
        }
        checked
    }

    /// At least `length` bytes from `start`.
    fn at_least(&self, start: u64, length: usize) -> io::Result<Bytes> {
        let WantedColumns { stretches, failure, .. } = &*self.0;
        let after = stretches.partition_point(|(range, _)| range.start <= start);
        let bytes = stretches[..after].last().ok_or_else(truncated).and_then(|(_, reader)| {
            let mut reader = reader.lock().unwrap_or_else(PoisonError::into_inner);
            reader.at_least(start..start.saturating_add(length as u64))
        });
        bytes.map_err(|error| {
            let cause = io::Error::other(error.cause());
            if is_fatal(&error) {
                failure.get_or_init(|| error);
            }
            cause
        })
    }
}

impl Length for PageBytes {
    fn len(&self) -> u64 {
        self.0.size
    }
}

impl ChunkReader for PageBytes {
    type T = PageHeaderReader;

    fn get_read(&self, at: u64) -> Result<PageHeaderReader, ParquetError> {
        Ok(PageHeaderReader { pages: self.clone(), at, held: Bytes::new(), checked: false })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        Ok(self.at_least(start, length)?.slice(..length))
    }
}

/// Reads a page's header, whose length is not known before.
#[derive(Clone)]
pub(super) struct PageHeaderReader {
    pages: PageBytes,
    at: u64,
    held: Bytes,
    /// The check waits for the first read, since the crate also opens readers that it never uses.
    checked: bool,
}

impl Read for PageHeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.checked {
            self.checked = true;
            let chunks = &self.pages.0.chunks;
            let after = chunks.partition_point(|chunk| chunk.bytes.start <= self.at);
            let checked =
                chunks[..after].last().map_or(Ok(()), |chunk| chunk.check_page(self.clone()));
            self.pages.noting_limit(checked)?;
        }
        if self.held.is_empty() {
            self.held = self.pages.at_least(self.at, 1)?;
            self.at += self.held.len() as u64;
        }
        let length = buffer.len().min(self.held.len());
        self.held.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
