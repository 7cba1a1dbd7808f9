//! Where records come from, as the engine sees it.

mod files;
mod memory;

use std::ops::Range;

use feedmill_core::random::Key;
use feedmill_core::{Error, Fields, Place, Record, Result};
use feedmill_io::{Entry, Piece, Stream};
use smallvec::SmallVec;

pub(crate) use self::memory::Memory;
use crate::tally::Tally;

/// Which source record something came from. It becomes a [`Place`] only when someone asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Origin {
    pub file: u32,
    /// Whether `at` is the record's number. If not, it is its offset, and lines must be counted.
    pub numbered: bool,
    pub at: u64,
}

pub(crate) type Origins = SmallVec<[Origin; 2]>;

/// A record on its way through a pipeline.
#[derive(Clone, Debug)]
pub(crate) struct Row {
    pub record: Record,
    /// Keys the row's draws. It is the same in every epoch, lane and run.
    pub id: u64,
    pub origins: Origins,
    /// The bytes of source that it stands for.
    pub weight: usize,
}

/// The part of a source that a pipeline reads.
#[derive(Clone, Debug)]
pub(crate) enum Layout {
    /// Units laid end to end, of which any range can be read: bytes of files, or records in memory.
    Line(Range<u64>),
    /// Files that can only be read from their start.
    Streams(Vec<Part>),
}

impl Layout {
    /// A number that tells one part of a source from another.
    pub fn digest(&self) -> u64 {
        let with = |key: Key, range: &Range<u64>| key.with(range.start).with(range.end);
        match self {
            Layout::Line(units) => with(Key(0), units).0,
            Layout::Streams(parts) => {
                parts
                    .iter()
                    .fold(Key(1), |key, part| with(key.with(part.file as u64), &part.records))
                    .0
            }
        }
    }
}

/// Some or all of the records of one stream.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub file: usize,
    pub records: Range<u64>,
    /// The stored bytes that they take; at least 1.
    pub weight: u64,
}

/// A set of records.
pub(crate) trait Source: Send + Sync {
    fn layout(&self) -> Layout;

    /// The mean bytes that a unit of [`Layout::Line`] holds.
    fn unit_bytes(&self) -> u64;

    /// Whether a unit is a record, which can be fetched on its own.
    fn counts_records(&self) -> bool;

    /// The records that belong to these ranges of the line, in order.
    fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Piece>>;

    /// The unit of the line at which a record starts.
    fn position(&self, piece: &Piece, entry: &Entry) -> u64;

    /// Opens one of [`Layout::Streams`], seeing no more than `stored_bytes` of it.
    fn stream(&self, _file: usize, _stored_bytes: u64) -> Result<Stream> {
        Err(Error::data("this source has no streams"))
    }

    /// A record's `wanted` fields, and perhaps others.
    fn decode(
        &self,
        piece: &Piece,
        entry: &Entry,
        wanted: &Fields,
        tally: &mut Tally,
    ) -> Result<Row>;

    /// A hash of a record's content.
    fn digest(&self, piece: &Piece, entry: &Entry) -> u64;

    fn locate(&self, origin: Origin) -> Place;

    /// The name and the size of each file, with names that stay the same when the folder moves.
    fn listing(&self) -> Vec<(String, u64)>;

    /// What the source is, in a few words.
    fn describe(&self) -> String;
}

impl Origin {
    pub fn of(piece: &Piece, entry: &Entry) -> Origin {
        let numbered = entry.line != 0;
        Origin {
            file: piece.file as u32,
            numbered,
            at: if numbered { entry.line } else { entry.offset },
        }
    }
}

impl Row {
    /// A record as it leaves its source.
    pub fn read(record: Record, piece: &Piece, entry: &Entry) -> Row {
        let origins = smallvec::smallvec![Origin::of(piece, entry)];
        Row { record, id: record_id(piece, entry), origins, weight: entry.bytes.len() }
    }
}

pub(crate) fn record_id(piece: &Piece, entry: &Entry) -> u64 {
    Key(piece.file as u64).with(entry.offset).0
}
