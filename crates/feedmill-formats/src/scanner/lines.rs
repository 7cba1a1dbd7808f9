//! Finds the records of text: lines, runs of lines, rows of a table, or the whole file.

use std::io::Read;

use feedmill_core::text::{BOM, has_cr_ends, mixed_line_ends};

use super::dialect::count;
use super::{Boundaries, CsvDialect, Framing, Scanner, markers};
use crate::piece::Entry;

impl<R: Read> Scanner<R> {
    pub(super) fn enter_lines(&mut self, end: u64) {
        let range = &self.buffer[..((end - self.base) as usize).min(self.buffer.len())];
        self.at = memchr::memchr(b'\n', range).map_or(range.len(), |newline| newline + 1);
        let has_runs = matches!(
            self.boundaries,
            Boundaries::Text(Framing::Block) | Boundaries::Separated | Boundaries::Articles
        );
        while has_runs && self.offset() < end {
            self.begin();
            let Some(line) = self.next_line() else { return };
            if self.is_boundary(&line) {
                self.step_back_to(&line);
                return;
            }
        }
    }

    /// Whether `line` parts one run of lines from the next.
    fn is_boundary(&self, line: &Entry) -> bool {
        let bytes = &self.buffer[line.bytes.clone()];
        match self.boundaries {
            Boundaries::Separated => self.separator.matches(bytes),
            Boundaries::Articles => markers::opens_article(bytes),
            _ => self.is_blank(line),
        }
    }

    pub(super) fn next_filled_line(&mut self, end: u64) -> Option<Entry> {
        loop {
            self.begin();
            if self.offset() >= end {
                return None;
            }
            let line = self.next_line()?;
            if !self.is_blank(&line) {
                return Some(line);
            }
        }
    }

    /// The row of a table that is below so many `titles`. Where it comes again, as in files that
    /// were joined end to end, it is passed over.
    pub fn header(&mut self, titles: usize) -> Option<&[u8]> {
        let Boundaries::Csv(dialect) = self.boundaries else { return None };
        let entry = std::iter::from_fn(|| self.next_record(u64::MAX)).nth(titles)?;
        let header = &self.buffer[entry.bytes];
        if count(header, dialect.delimiter) > 0 {
            self.header = header.into();
        }
        Some(header)
    }

    pub(super) fn next_row(&mut self, dialect: CsvDialect) -> Option<Entry> {
        let mut row = loop {
            self.begin();
            let line = self.next_line()?;
            let bytes = &self.buffer[line.bytes.clone()];
            let bytes = bytes.strip_prefix(BOM).unwrap_or(bytes);
            if !dialect.is_filler(bytes, line.line == 1) && bytes != self.header {
                break line;
            }
        };
        let mut last = row.bytes.clone();
        while dialect.stays_open(&self.buffer[last.clone()], last != row.bytes) {
            let Some(line) = self.next_line() else { return self.failure.is_none().then_some(row) };
            (row.bytes.end, last) = (line.bytes.end, line.bytes);
        }
        Some(row)
    }

    /// The next run of lines between boundaries: blank lines, or else separators.
    pub(super) fn next_block(&mut self, end: u64) -> Option<Entry> {
        let mut owner = self.offset();
        loop {
            self.begin();
            let start = self.offset();
            if owner >= end {
                return None;
            }
            let line = self.next_line()?;
            if self.is_boundary(&line) {
                owner = start;
            } else if !self.is_blank(&line) {
                return self.up_to_boundary(line);
            }
        }
    }

    /// The lines from `first` to the last filled one before a boundary.
    pub(super) fn up_to_boundary(&mut self, mut first: Entry) -> Option<Entry> {
        while let Some(line) = self.next_line() {
            if self.is_boundary(&line) {
                self.step_back_to(&line);
                return Some(first);
            } else if !self.is_blank(&line) {
                first.bytes.end = line.bytes.end;
            }
        }
        self.failure.is_none().then_some(first)
    }

    pub(super) fn whole_file(&mut self) -> Option<Entry> {
        if self.line != 1 {
            return None;
        }
        self.begin();
        while self.extend().is_some() {}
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
            let Some(more) = self.extend() else {
                let end = self.buffer.len();
                if self.at >= end || self.failure.is_some() {
                    return None;
                }
                break (end, end);
            };
            searched = more;
        };
        let (offset, mut start, line) = (self.offset(), self.at, self.line);
        if offset == 0 {
            start += if self.buffer.starts_with(BOM) { BOM.len() } else { 0 };
            self.check_first_line(next);
        }
        // On Windows, Python's `csv` ends a row with two CRs unless its file has `newline=""`.
        for _ in 0..2 {
            end -= usize::from(end > start && self.buffer[end - 1] == b'\r');
        }
        self.at = next;
        self.line += u64::from(line != 0);
        Some(Entry { offset, line, bytes: start..end })
    }

    /// Makes a bad record of a first line, ending at `end`, that is a whole file of CR line ends.
    /// Such a file was not converted, because its first CR lies beyond its head.
    #[cold]
    fn check_first_line(&mut self, end: usize) {
        let is_table = matches!(self.boundaries, Boundaries::Csv(_));
        if !is_table && has_cr_ends(&self.buffer[..end]) && !self.holds(end + 1) {
            self.faults.push((0, mixed_line_ends()));
        }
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
    use std::ops::Range;

    use feedmill_core::Limits;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn records(text: &str, framing: Framing, range: Range<usize>) -> Vec<String> {
        let from = range.start.saturating_sub(1);
        let (stored, boundaries) = (&text.as_bytes()[from..], Boundaries::Text(framing));
        let mut scanner = Scanner::of_range(stored, boundaries, from as u64, 3, Limits::DEFAULT);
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
