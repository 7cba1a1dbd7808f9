//! Finds the records in a run of bytes.
//!
//! A line belongs to the range that holds its first byte, and a block of lines to the range that
//! holds the first byte of the blank line or the separator before it. So a file can be cut anywhere
//! without being scanned: the reader of a range passes over the record that it starts inside, and
//! runs past its end to finish its last one.

mod bounds;
pub(crate) mod dialect;
pub(crate) mod json;
mod lines;
pub(crate) mod markers;
mod tar;
mod tfrecord;

use std::io::{self, Read};
use std::ops::Range;

use feedmill_core::{Error, Limits};

use self::bounds::RecordStart;
pub(crate) use self::dialect::CsvDialect;
pub use self::markers::Separator;
use crate::piece::Entry;
use crate::tar_members::{BLOCK, LOOK_BEHIND};

/// Where one record ends and the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Each line that is not blank.
    Line,
    /// Each run of lines between blank ones.
    Block,
    /// The whole file.
    File,
}

/// How records are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Boundaries {
    Text(Framing),
    /// The lines between those that are the scanner's separator.
    Separated,
    /// WikiExtractor's articles, each of which belongs to the range that holds its first byte.
    Articles,
    /// Rows, which only a scan from the file's start can find, since a cell may hold newlines.
    Csv(CsvDialect),
    /// JSON objects that are not one to a line, which take such a scan too.
    JsonValues,
    TfRecord,
    Tar,
}

impl Boundaries {
    /// What a record's number counts.
    pub fn unit(self) -> &'static str {
        if self.counts_lines() { "line" } else { "record" }
    }

    /// Whether a record is named by the line that it starts on.
    pub fn counts_lines(self) -> bool {
        !matches!(self, Boundaries::JsonValues | Boundaries::TfRecord | Boundaries::Tar)
    }

    /// Where the reader of a range that begins at `start` must start.
    pub fn lead(self, start: u64) -> u64 {
        match self {
            Boundaries::Tar => {
                start.saturating_sub(LOOK_BEHIND as u64) / BLOCK as u64 * BLOCK as u64
            }
            Boundaries::TfRecord => start,
            _ => start.saturating_sub(1),
        }
    }
}

pub(crate) struct Scanner<R> {
    reader: R,
    pub boundaries: Boundaries,
    /// What parts the records of [`Boundaries::Separated`].
    pub separator: Separator,
    limits: Limits,
    /// Whether the scan goes through the whole file, and not through one range.
    in_order: bool,
    /// The bytes that entries point into.
    pub buffer: Vec<u8>,
    /// The file offset of the buffer's first byte.
    base: u64,
    /// The first byte of the buffer that is not scanned yet.
    at: usize,
    /// How much of the buffer the entries so far may point into.
    taken: usize,
    start: RecordStart,
    /// The line or the number of the record at `at`, or 0 if the scan started in mid-file.
    pub line: u64,
    /// How much to read when the buffer runs out.
    step: usize,
    ended: bool,
    /// In a TFRecord file, whether `at` may be inside a record.
    searching: bool,
    /// In a tar archive, the offset that decides which range the next sample belongs to.
    owner: u64,
    outer: json::OuterState,
    /// The header of a table with several columns.
    header: Vec<u8>,
    /// What is wrong with the entries at these offsets.
    pub faults: Vec<(u64, Error)>,
    /// What ended the input, if it did not end properly.
    pub failure: Option<io::Error>,
    /// The line or the record from which on no more can be found, and why.
    pub broken: Option<(u64, Error)>,
}

impl<R: Read> Scanner<R> {
    /// Scans a whole file.
    pub fn in_order(reader: R, boundaries: Boundaries, step: usize, limits: Limits) -> Scanner<R> {
        Scanner { in_order: true, ..Scanner::of_range(reader, boundaries, 0, step, limits) }
    }

    /// Scans a range of a file, with `reader` standing at `offset`.
    pub fn of_range(
        reader: R,
        boundaries: Boundaries,
        offset: u64,
        step: usize,
        limits: Limits,
    ) -> Scanner<R> {
        Scanner {
            reader,
            boundaries,
            separator: Separator::default(),
            limits,
            in_order: false,
            buffer: Vec::new(),
            base: offset,
            at: 0,
            taken: 0,
            start: RecordStart { offset, ..RecordStart::default() },
            line: u64::from(offset == 0),
            step,
            ended: false,
            searching: false,
            owner: 0,
            outer: json::OuterState::default(),
            header: Vec::new(),
            faults: Vec::new(),
            failure: None,
            broken: None,
        }
    }

    /// The file offset of the first byte that is not scanned yet.
    pub fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    /// Reads up to `bytes` more. Returns whether any came.
    pub fn fill(&mut self, bytes: usize) -> bool {
        let before = self.buffer.len();
        if !self.ended {
            let read = self.reader.by_ref().take(bytes as u64).read_to_end(&mut self.buffer);
            self.ended = !matches!(read, Ok(read) if read == bytes);
            self.failure = read.err();
        }
        self.buffer.len() > before
    }

    /// Reads on until the buffer has `length` bytes, if the input has them.
    fn holds(&mut self, length: usize) -> bool {
        if length > self.buffer.len() {
            self.fill(length - self.buffer.len() + self.step);
        }
        length <= self.buffer.len()
    }

    /// The entry for a record that is counted, and not named by its line.
    fn numbered(&mut self, bytes: Range<usize>, fault: Option<Error>) -> Entry {
        let entry = Entry { offset: self.start.offset, line: self.line, bytes };
        self.faults.extend(fault.map(|fault| (entry.offset, fault)));
        self.line += u64::from(self.line != 0);
        entry
    }

    /// Ends the file at the record that is being scanned.
    fn give_up(&mut self, error: Error) {
        self.broken.get_or_insert((self.start.line, error));
    }

    /// Hands over the scanned bytes, which the entries so far point into.
    pub fn detach(&mut self) -> Vec<u8> {
        /// A buffer that was filled further ahead than this stays where it is, with its room.
        const MOST_MOVED: usize = 1 << 20;
        if self.buffer.len() - self.at > MOST_MOVED.max(self.at) {
            let scanned = self.buffer[..self.at].to_vec();
            self.discard();
            return scanned;
        }
        let rest = self.buffer.split_off(self.at);
        let mut scanned = std::mem::replace(&mut self.buffer, rest);
        if scanned.len() < scanned.capacity() / 2 {
            scanned.shrink_to_fit();
        }
        (self.base, self.at) = (self.offset(), 0);
        scanned
    }

    /// Forgets the scanned bytes, and with them the entries so far.
    pub fn discard(&mut self) {
        self.buffer.drain(..self.at);
        (self.base, self.at) = (self.offset(), 0);
    }

    /// Passes over the record that `range` starts inside, looking no further than its end.
    ///
    /// The scan must start at [`Boundaries::lead`], and have read the range already.
    pub fn enter(&mut self, range: Range<u64>) {
        self.line = 0;
        match self.boundaries {
            Boundaries::TfRecord => self.searching = true,
            Boundaries::Tar => self.enter_tar(range),
            _ => self.enter_lines(range.end),
        }
    }

    /// The next record that belongs to a range that ends at `end`.
    pub fn next_record(&mut self, end: u64) -> Option<Entry> {
        if self.broken.is_some() {
            return None;
        }
        self.taken = self.at;
        let entry = match self.boundaries {
            Boundaries::Text(Framing::Line) => self.next_filled_line(end),
            Boundaries::Text(Framing::File) => self.whole_file(),
            Boundaries::Text(Framing::Block) | Boundaries::Separated => self.next_block(end),
            Boundaries::Articles => {
                self.next_filled_line(end).and_then(|it| self.up_to_boundary(it))
            }
            Boundaries::Csv(dialect) => self.next_row(dialect),
            Boundaries::JsonValues => self.next_value(),
            Boundaries::TfRecord => self.next_tfrecord(end),
            Boundaries::Tar => self.next_sample(end),
        }?;
        if self.broken.is_some() {
            None
        } else if self.offset() - self.start.offset <= self.limits.record_bytes {
            Some(entry)
        } else {
            self.bounded(entry)
        }
    }
}
