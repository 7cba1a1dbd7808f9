//! Records as they were read, before anyone decodes them.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Error, Fields, Record, Result};

/// Records from one stretch of one file, not decoded yet.
#[derive(Default)]
pub struct Piece {
    /// The file's index in its set.
    pub file: usize,
    /// The bytes that the entries point into.
    pub data: Vec<u8>,
    /// What holds the records instead of `data`, in a format that stores them in blocks.
    pub rows: Option<Arc<dyn RecordRun>>,
    /// The records, in file order.
    pub entries: Vec<Entry>,
    /// What is wrong with the entries at these offsets, where their own bytes cannot show it.
    pub faults: Vec<(u64, Error)>,
    /// Damage that follows the last entry, and ends the file or the block.
    pub broken: Option<Error>,
}

impl Piece {
    /// The bytes of one of the piece's entries.
    ///
    /// # Errors
    /// The entry is among the `faults`.
    pub fn bytes(&self, entry: &Entry) -> Result<&[u8]> {
        match self.faults.binary_search_by_key(&entry.offset, |(offset, _)| *offset) {
            Ok(at) => Err(self.faults[at].1.clone()),
            Err(_) => Ok(&self.data[entry.bytes.clone()]),
        }
    }

    /// Adds the `next` piece of a scanned file.
    pub(crate) fn append(&mut self, next: Piece) {
        let shift =
            |bytes: Range<usize>| self.data.len() + bytes.start..self.data.len() + bytes.end;
        self.entries.extend(next.entries.into_iter().map(|e| Entry { bytes: shift(e.bytes), ..e }));
        self.data.extend(next.data);
        self.faults.extend(next.faults);
        self.broken = next.broken;
    }

    /// Copies `entries` out of `data`, so that what lies between them takes no memory.
    pub(crate) fn gather(data: &[u8], entries: &mut [Entry]) -> Vec<u8> {
        let mut kept = Vec::with_capacity(entries.iter().map(|entry| entry.bytes.len()).sum());
        for entry in entries {
            let start = kept.len();
            kept.extend_from_slice(&data[entry.bytes.clone()]);
            entry.bytes = start..kept.len();
        }
        kept
    }
}

/// Where one record's bytes are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Where the record starts in its file's content; for [`RecordRun`], its index in the file.
    pub offset: u64,
    /// The line that the record starts on, or else its number, from 1; 0 if they were not counted.
    pub line: u64,
    /// Where the record lies in its buffer. The length is its weight, with or without a buffer.
    pub bytes: Range<usize>,
}

/// A run of records in memory. Each is named by its index in the file.
pub trait RecordRun: Any + Send + Sync {
    /// The records that are here.
    fn records(&self) -> Range<u64>;

    /// About how many bytes a record holds. It must not depend on the fields that were wanted.
    fn weight(&self, record: u64) -> usize;

    /// A hash of a record, or of what describes its block. It must not depend on the wanted fields.
    fn digest(&self, record: u64) -> u64;

    /// A record's `wanted` fields.
    fn decode(&self, record: u64, wanted: &Fields) -> Result<Record>;
}
