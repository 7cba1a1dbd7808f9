//! Finds the records in a run of bytes.
//!
//! A line belongs to the range that holds its first byte, and a block of lines to the range that
//! holds the first byte of the blank line before it. So a file can be cut anywhere without being
//! scanned: the reader of a range passes over the record that it starts inside, and runs past its
//! end to finish its last one.

pub(crate) mod tar;
pub(crate) mod tfrecord;

use std::io::{self, Read};
use std::ops::Range;

use feedmill_core::Error;

use crate::csv::Dialect;
use crate::format::{BOM, Framing};
use crate::piece::Entry;

/// A quoted cell that is still open after this many bytes ends its row, as a bad one.
const LONGEST_ROW: usize = 64 << 20;

/// How records are told apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cut {
    Text(Framing),
    /// Rows, which only a scan from the file's start can find, since a cell may hold newlines.
    Csv(Dialect),
    TfRecord,
    Tar,
}

impl Cut {
    /// What a record's number counts.
    pub fn unit(self) -> &'static str {
        if matches!(self, Cut::TfRecord | Cut::Tar) { "record" } else { "line" }
    }

    /// Where the reader of a range that begins at `start` must start.
    pub fn lead(self, start: u64) -> u64 {
        match self {
            Cut::Tar => {
                start.saturating_sub(tar::LOOK_BEHIND as u64) / tar::BLOCK as u64
                    * tar::BLOCK as u64
            }
            Cut::TfRecord => start,
            _ => start.saturating_sub(1),
        }
    }
}

pub(crate) struct Scanner<R> {
    reader: R,
    cut: Cut,
    buffer: Vec<u8>,
    /// The file offset of the buffer's first byte.
    base: u64,
    /// The first byte of the buffer that is not scanned yet.
    at: usize,
    /// The line or the number of the record at `at`, or 0 if the scan started in mid-file.
    line: u64,
    /// How much to read when the buffer runs out.
    step: usize,
    ended: bool,
    /// In a TFRecord file, whether `at` may be inside a record.
    searching: bool,
    /// In a tar archive, the offset that decides which range the next sample belongs to.
    owner: u64,
    /// What is wrong with the entries at these offsets.
    pub faults: Vec<(u64, Error)>,
    /// What ended the input, if it did not end properly.
    pub failure: Option<io::Error>,
}

impl<R: Read> Scanner<R> {
    /// Scans `reader`, which stands at `offset` of its file.
    pub fn new(reader: R, cut: Cut, offset: u64, step: usize) -> Scanner<R> {
        Scanner {
            reader,
            cut,
            buffer: Vec::new(),
            base: offset,
            at: 0,
            line: u64::from(offset == 0),
            step,
            ended: false,
            searching: false,
            owner: 0,
            faults: Vec::new(),
            failure: None,
        }
    }

    /// The file offset of the first byte that is not scanned yet.
    pub fn offset(&self) -> u64 {
        self.base + self.at as u64
    }

    /// The line that the scan has reached.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// The bytes that entries point into.
    pub fn buffer(&self) -> &[u8] {
        &self.buffer
    }

    /// Makes room for `bytes` more.
    pub fn reserve(&mut self, bytes: usize) {
        self.buffer.reserve_exact(bytes);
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

    /// The entry for a record of a binary format.
    fn numbered(&mut self, bytes: Range<usize>, fault: Option<Error>) -> Entry {
        let entry = Entry { offset: self.base + bytes.start as u64, line: self.line, bytes };
        self.faults.extend(fault.map(|fault| (entry.offset, fault)));
        self.line += u64::from(self.line != 0);
        entry
    }

    /// Hands over the scanned bytes, which the entries so far point into.
    pub fn detach(&mut self) -> Vec<u8> {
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
    /// The scan must start at [`Cut::lead`], and have read the range already.
    pub fn enter(&mut self, range: Range<u64>) {
        self.line = 0;
        match self.cut {
            Cut::TfRecord => self.searching = true,
            Cut::Tar => self.enter_tar(range),
            _ => self.enter_lines(((range.end - self.base) as usize).min(self.buffer.len())),
        }
    }

    fn enter_lines(&mut self, end: usize) {
        self.at = memchr::memchr(b'\n', &self.buffer[..end]).map_or(end, |newline| newline + 1);
        while self.cut == Cut::Text(Framing::Block) && self.at < end {
            match self.next_line() {
                Some(line) if !self.is_blank(&line) => {}
                Some(blank) => return self.step_back_to(&blank),
                None => return,
            }
        }
    }

    /// The next record that belongs to a range that ends at `end`.
    pub fn next_record(&mut self, end: u64) -> Option<Entry> {
        match self.cut {
            Cut::Text(Framing::Line) => loop {
                let line = (self.offset() < end).then(|| self.next_line())??;
                if !self.is_blank(&line) {
                    return Some(line);
                }
            },
            Cut::Text(Framing::Block) => self.next_block(end),
            Cut::Text(Framing::File) => self.whole_file(),
            Cut::Csv(dialect) => self.next_row(dialect),
            Cut::TfRecord => self.next_tfrecord(end),
            Cut::Tar => self.next_sample(end),
        }
    }

    fn next_row(&mut self, dialect: Dialect) -> Option<Entry> {
        let mut row = self.next_line()?;
        while dialect.is_filler(&self.buffer[row.bytes.clone()], row.line == 1) {
            row = self.next_line()?;
        }
        let mut last = row.bytes.clone();
        while dialect.stays_open(&self.buffer[last.clone()], last != row.bytes)
            && row.bytes.len() < LONGEST_ROW
        {
            let Some(line) = self.next_line() else { return self.failure.is_none().then_some(row) };
            (row.bytes.end, last) = (line.bytes.end, line.bytes);
        }
        Some(row)
    }

    fn next_block(&mut self, end: u64) -> Option<Entry> {
        let mut owner = self.offset();
        let mut block = loop {
            let start = self.offset();
            let line = (owner < end).then(|| self.next_line())??;
            if !self.is_blank(&line) {
                break line;
            }
            owner = start;
        };
        while let Some(line) = self.next_line() {
            if self.is_blank(&line) {
                self.step_back_to(&line);
                return Some(block);
            }
            block.bytes.end = line.bytes.end;
        }
        self.failure.is_none().then_some(block)
    }

    fn whole_file(&mut self) -> Option<Entry> {
        if self.line != 1 {
            return None;
        }
        while self.fill(self.step.max(self.buffer.len())) {}
        if self.failure.is_some() {
            return None;
        }
        (self.at, self.line) = (self.buffer.len(), 2);
        let start = if self.buffer.starts_with(BOM) { BOM.len() } else { 0 };
        Some(Entry { offset: 0, line: 1, bytes: start..self.at })
    }

    /// The next line, without its ending. A line that a failure cut short is not returned.
    fn next_line(&mut self) -> Option<Entry> {
        let mut searched = self.at;
        let (mut end, next) = loop {
            if let Some(newline) = memchr::memchr(b'\n', &self.buffer[searched..]) {
                break (searched + newline, searched + newline + 1);
            }
            searched = self.buffer.len();
            if !self.fill(self.step.max((searched - self.at) / 2)) {
                (self.at < searched && self.failure.is_none()).then_some(())?;
                break (searched, searched);
            }
        };
        let (offset, mut start, line) = (self.offset(), self.at, self.line);
        if offset == 0 && self.buffer.starts_with(BOM) {
            start += BOM.len();
        }
        if end > start && self.buffer[end - 1] == b'\r' {
            end -= 1;
        }
        self.at = next;
        self.line += u64::from(line != 0);
        Some(Entry { offset, line, bytes: start..end })
    }

    fn is_blank(&self, line: &Entry) -> bool {
        self.buffer[line.bytes.clone()].iter().all(u8::is_ascii_whitespace)
    }

    fn step_back_to(&mut self, line: &Entry) {
        (self.at, self.line) = ((line.offset - self.base) as usize, line.line);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn records(text: &str, framing: Framing, range: Range<usize>) -> Vec<String> {
        let from = range.start.saturating_sub(1);
        let mut scanner =
            Scanner::new(&text.as_bytes()[from..], Cut::Text(framing), from as u64, 3);
        if range.start > 0 {
            scanner.fill(range.end - from);
            scanner.enter(range.start as u64..range.end as u64);
        }
        let entries: Vec<_> =
            std::iter::from_fn(|| scanner.next_record(range.end as u64)).collect();
        let text = |entry: Entry| String::from_utf8(scanner.buffer[entry.bytes].into()).unwrap();
        entries.into_iter().map(text).collect()
    }

    #[test]
    fn lines_and_blocks_lose_their_endings_and_the_byte_order_mark() {
        let text = "\u{feff}a\r\nb\u{2029}c\n \n\nd";
        assert_eq!(records(text, Framing::Line, 0..text.len()), ["a", "b\u{2029}c", "d"]);
        assert_eq!(records(text, Framing::Block, 0..text.len()), ["a\r\nb\u{2029}c", "d"]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Config::default() })]

        #[test]
        fn any_cuts_give_each_record_once(text in "[ab \r\n\n]{1,40}", step in 1..9usize) {
            for framing in [Framing::Line, Framing::Block] {
                let ranges = (0..text.len()).step_by(step).map(|at| at..text.len().min(at + step));
                let pieces: Vec<_> = ranges.flat_map(|range| records(&text, framing, range)).collect();
                prop_assert_eq!(pieces, records(&text, framing, 0..text.len()));
            }
        }
    }
}
