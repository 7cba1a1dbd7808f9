//! Reads one file's records in order, through its compression.

use std::io::{self, Read};
use std::path::PathBuf;

use feedmill_core::{Error, Place, Result};

use crate::compression::Compression;
use crate::piece::{Entry, Piece};
use crate::scanner::{Cut, Scanner};
use crate::storage::{is_storage_failure, unreadable};

/// How much is decompressed at a time.
const STEP: usize = 64 << 10;

/// How much content a scan passes over at a time.
const PASS_BYTES: usize = 512 << 10;

/// How much content is primed: enough for a remote file's reading ahead to be in full swing.
const PRIMED_BYTES: usize = 2 << 20;

/// An open file, at a record boundary.
pub trait Stream: Send {
    /// How many records have been read or passed over.
    fn records(&self) -> u64;

    /// How many bytes of content have been read.
    fn offset(&self) -> u64;

    /// Whether a read has met the end of the file.
    fn ended(&self) -> bool;

    /// Reads until `bytes` of content have gone by or `records()` reaches `end`, or less. The piece
    /// holds the records whose index `keep` accepts, and a call always moves on by at least one.
    ///
    /// # Errors
    /// The system fails to read. Damaged content is reported in the piece instead.
    fn read(&mut self, bytes: usize, end: u64, keep: &dyn Fn(u64) -> bool) -> Result<Piece>;

    /// Moves on toward the index `record`. The piece holds only the damage on the way.
    fn pass(&mut self, record: u64) -> Result<Piece> {
        self.read(PASS_BYTES, record, &|_| false)
    }

    /// Fetches the start of what reads up to the record `end` will give, without moving on.
    /// After an error, the stream is of no use.
    fn prime(&mut self, _end: u64) -> Result<()> {
        Ok(())
    }

    /// How many records the file holds, if it says.
    fn length(&self) -> Result<Option<u64>> {
        Ok(None)
    }
}

/// A file whose records are found by scanning its content.
pub(crate) struct Scanned {
    scanner: Scanner<Box<dyn Read + Send>>,
    file: usize,
    path: PathBuf,
    compression: Compression,
    unit: &'static str,
    records: u64,
    ended: bool,
}

impl Scanned {
    pub fn new(
        stored: impl Read + Send + 'static,
        (file, path): (usize, PathBuf),
        compression: Compression,
        cut: Cut,
    ) -> Result<Scanned> {
        let reader = compression.reader(stored).map_err(|error| unreadable(&path, &error))?;
        let scanner = Scanner::new(reader, cut, 0, STEP);
        Ok(Scanned { scanner, file, path, compression, unit: cut.unit(), records: 0, ended: false })
    }

    /// Takes the first record as a header, which is not counted.
    pub fn header(&mut self) -> Option<&[u8]> {
        let entry = self.scanner.next_record(u64::MAX)?;
        Some(&self.scanner.buffer()[entry.bytes])
    }

    /// Copies out the kept records, so that the others take no memory.
    fn compact(&mut self, entries: &mut [Entry]) -> Vec<u8> {
        let mut data = Vec::with_capacity(entries.iter().map(|entry| entry.bytes.len()).sum());
        for entry in entries {
            let start = data.len();
            data.extend_from_slice(&self.scanner.buffer()[entry.bytes.clone()]);
            entry.bytes = start..data.len();
        }
        self.scanner.discard();
        data
    }

    fn damage(&self, error: &io::Error) -> Error {
        let method = self.compression.name();
        let cause = match error.kind() {
            io::ErrorKind::UnexpectedEof => format!("the {method} archive is truncated"),
            _ => format!("the {method} archive is damaged: {error}"),
        };
        let place =
            Place { path: self.path.clone(), position: Some((self.unit, self.scanner.line())) };
        Error::data(cause)
            .at(place)
            .with_help(format!("nothing after this {} can be read; copy the file again", self.unit))
    }
}

impl Stream for Scanned {
    fn records(&self) -> u64 {
        self.records
    }

    fn offset(&self) -> u64 {
        self.scanner.offset()
    }

    fn ended(&self) -> bool {
        self.ended
    }

    fn prime(&mut self, _: u64) -> Result<()> {
        self.scanner.fill(PRIMED_BYTES);
        Ok(())
    }

    fn read(&mut self, bytes: usize, end: u64, keep: &dyn Fn(u64) -> bool) -> Result<Piece> {
        let stop = self.scanner.offset() + bytes.max(1) as u64;
        let (first, mut entries) = (self.records, Vec::new());
        self.scanner.reserve(bytes + 2 * STEP);
        while !self.ended && self.records < end && self.scanner.offset() < stop {
            match self.scanner.next_record(u64::MAX) {
                Some(entry) => {
                    entries.extend(keep(self.records).then_some(entry));
                    self.records += 1;
                }
                None => self.ended = true,
            }
        }
        let broken = match self.scanner.failure.take_if(|_| self.ended) {
            Some(error) if is_storage_failure(&error) => Err(unreadable(&self.path, &error))?,
            failure => failure.map(|error| self.damage(&error)),
        };
        let all_kept = entries.len() as u64 == self.records - first;
        let data = if all_kept { self.scanner.detach() } else { self.compact(&mut entries) };
        let faults = std::mem::take(&mut self.scanner.faults);
        Ok(Piece { file: self.file, data, rows: None, entries, faults, broken })
    }
}
