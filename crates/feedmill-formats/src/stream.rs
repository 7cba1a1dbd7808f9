//! Reads one file's records in order, through its compression.

use std::io;
use std::path::PathBuf;

use feedmill_core::{Error, Place, Result};
use feedmill_storage::{is_storage_failure, unreadable};

use crate::compression::Compression;
use crate::opening::PeekReader;
use crate::piece::Piece;
use crate::scanner::Scanner;

/// How much content a scan passes over at a time.
const PASS_BYTES: usize = 512 << 10;

/// How much content is primed: enough for a remote file's reading ahead to be in full swing, and to
/// last while the next request is answered.
const PRIMED_BYTES: usize = 4 << 20;

/// Says whether a record is wanted, from its index and its offset, which a scan takes at its middle.
pub type Keep<'a> = &'a dyn Fn(u64, u64) -> bool;

/// An open file, at a record boundary.
pub trait Stream: Send {
    /// How many records have been read or passed over.
    fn records(&self) -> u64;

    /// How many bytes of content have been read.
    fn offset(&self) -> u64;

    /// Whether a read has met the end of the file.
    fn ended(&self) -> bool;

    /// Reads until `bytes` of content have gone by or `records()` reaches `end`, or less. The piece
    /// holds the records that `keep` accepts, and a call always moves on by at least one.
    ///
    /// # Errors
    /// The system fails to read. Damaged content is reported in the piece instead.
    fn read(&mut self, bytes: usize, end: u64, keep: Keep) -> Result<Piece>;

    /// Moves on toward the index `record`. The piece holds only the damage on the way.
    fn pass(&mut self, record: u64) -> Result<Piece> {
        self.read(PASS_BYTES, record, &|_, _| false)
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
pub(crate) struct ScannedStream {
    scanner: Scanner<PeekReader<'static>>,
    file: usize,
    path: PathBuf,
    compression: Compression,
    records: u64,
    ended: bool,
}

impl ScannedStream {
    /// How much is decompressed at a time.
    pub const STEP: usize = 64 << 10;

    pub fn new(
        scanner: Scanner<PeekReader<'static>>,
        file: usize,
        path: PathBuf,
        compression: Compression,
    ) -> ScannedStream {
        ScannedStream { scanner, file, path, compression, records: 0, ended: false }
    }

    /// Adds to `error` the `line` at which the file stopped being read.
    fn lost(&self, line: u64, error: Error) -> Error {
        if line == 0 {
            return error;
        }
        let unit = self.scanner.boundaries.unit();
        let lost = format!("nothing after this {unit} can be read");
        let help = error.help().map_or(lost.clone(), |help| format!("{lost}; {help}"));
        error.at(Place { path: self.path.clone(), position: Some((unit, line)) }).with_help(help)
    }

    fn damage(&self, error: &io::Error) -> Error {
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref::<Error>()) {
            return error.clone().in_file(&self.path);
        }
        let method = self.compression.name();
        let cause = match error.kind() {
            io::ErrorKind::UnexpectedEof => format!("the {method} archive is truncated"),
            _ => format!("the {method} archive is damaged: {error}"),
        };
        self.lost(self.scanner.line, Error::data(cause).hint("copy the file again"))
    }
}

impl Stream for ScannedStream {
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

    fn read(&mut self, bytes: usize, end: u64, keep: Keep) -> Result<Piece> {
        let stop = self.scanner.offset() + bytes.max(1) as u64;
        let (first, mut entries) = (self.records, Vec::new());
        self.scanner.buffer.reserve_exact(bytes + 2 * Self::STEP);
        while !self.ended && self.records < end && self.scanner.offset() < stop {
            let Some(entry) = self.scanner.next_record(u64::MAX) else {
                self.ended = true;
                break;
            };
            if keep(self.records, entry.offset + entry.bytes.len() as u64 / 2) {
                entries.push(entry);
            }
            self.records += 1;
        }
        let is_system_failure = |error: &io::Error| {
            is_storage_failure(error) || error.kind() == io::ErrorKind::OutOfMemory
        };
        let stopped = self.scanner.broken.take_if(|_| self.ended);
        let broken = match (self.scanner.failure.take_if(|_| self.ended), stopped) {
            (Some(error), _) if is_system_failure(&error) => {
                return Err(unreadable(&self.path, &error));
            }
            (_, Some((line, error))) => Some(self.lost(line, error)),
            (failure, None) => failure.map(|error| self.damage(&error)),
        };
        let data = if entries.len() as u64 == self.records - first {
            self.scanner.detach()
        } else {
            let kept = Piece::gather(&self.scanner.buffer, &mut entries);
            self.scanner.discard();
            kept
        };
        let faults = std::mem::take(&mut self.scanner.faults);
        Ok(Piece { file: self.file, data, rows: None, entries, faults, broken })
    }
}
