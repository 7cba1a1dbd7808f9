//! Finds the records in a run of bytes.
//!
//! A line belongs to the range that holds its first byte, and a block of lines to the range that
//! holds the first byte of the blank line before it. So a file can be cut anywhere without being
//! scanned: the reader of a range passes over the record that it starts inside, and runs past its
//! end to finish its last one.

use std::io::{self, Read};

use crate::format::{BOM, Framing};
use crate::piece::Entry;

pub(crate) struct Scanner<R> {
    reader: R,
    framing: Framing,
    buffer: Vec<u8>,
    /// The file offset of the buffer's first byte.
    base: u64,
    /// The first byte of the buffer that is not scanned yet.
    at: usize,
    /// The line at `at`, or 0 if the scan started in mid-file.
    line: u64,
    /// How much to read when the buffer runs out.
    step: usize,
    ended: bool,
    /// What ended the input, if it did not end properly.
    pub failure: Option<io::Error>,
}

impl<R: Read> Scanner<R> {
    /// Scans `reader`, which stands at `offset` of its file.
    pub fn new(reader: R, framing: Framing, offset: u64, step: usize) -> Scanner<R> {
        Scanner {
            reader,
            framing,
            buffer: Vec::new(),
            base: offset,
            at: 0,
            line: u64::from(offset == 0),
            step,
            ended: false,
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

    /// Passes over the record that the scan starts inside, looking no further than `end`.
    ///
    /// The scan must start one byte before its range, and have read the range already.
    pub fn enter(&mut self, end: u64) {
        let end = ((end - self.base) as usize).min(self.buffer.len());
        self.line = 0;
        self.at = memchr::memchr(b'\n', &self.buffer[..end]).map_or(end, |newline| newline + 1);
        while self.framing == Framing::Block && self.at < end {
            match self.next_line() {
                Some(line) if !self.is_blank(&line) => {}
                Some(blank) => return self.step_back_to(&blank),
                None => return,
            }
        }
    }

    /// The next record that belongs to a range that ends at `end`.
    pub fn next_record(&mut self, end: u64) -> Option<Entry> {
        match self.framing {
            Framing::Line => loop {
                let line = (self.offset() < end).then(|| self.next_line())??;
                if !self.is_blank(&line) {
                    return Some(line);
                }
            },
            Framing::Block => self.next_block(end),
            Framing::File => self.whole_file(),
        }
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
    use std::ops::Range;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn records(text: &str, framing: Framing, range: Range<usize>) -> Vec<String> {
        let from = range.start.saturating_sub(1);
        let mut scanner = Scanner::new(&text.as_bytes()[from..], framing, from as u64, 3);
        if range.start > 0 {
            scanner.fill(range.end - from);
            scanner.enter(range.end as u64);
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
