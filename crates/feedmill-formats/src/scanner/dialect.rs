//! The syntax of a delimited file's rows: what parts their cells, and how cells are quoted.

use std::borrow::Cow;

use feedmill_core::text::utf8;
use feedmill_core::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CsvDialect {
    pub delimiter: u8,
    pub quotes: bool,
    /// Whether the spaces after a delimiter belong to it, as in `id, text`.
    pub spaced: bool,
}

impl CsvDialect {
    pub const COMMAS: CsvDialect = CsvDialect { delimiter: b',', quotes: true, spaced: false };

    /// How many delimiters part the cells of `row`.
    pub fn delimiters(self, row: &[u8]) -> usize {
        let (mut open, mut found, mut closed_at) = (false, 0, None);
        for at in memchr::memchr2_iter(b'"', self.delimiter, row) {
            match (row[at] == self.delimiter, open) {
                (true, _) => found += usize::from(!open),
                (false, true) => (open, closed_at) = (false, Some(at + 1)),
                (false, false) => {
                    open = self.quotes && (closed_at == Some(at) || self.starts_cell(&row[..at]));
                }
            }
        }
        found
    }

    /// Whether a cell starts after `before`, which is the start of a line.
    fn starts_cell(self, before: &[u8]) -> bool {
        let is_gap = |byte: u8| self.spaced && byte == b' ' && byte != self.delimiter;
        before.iter().rfind(|&&byte| !is_gap(byte)).is_none_or(|&last| last == self.delimiter)
    }

    /// Whether a quoted cell is open at the end of `line`, given whether one was at its start.
    pub fn stays_open(self, line: &[u8], mut open: bool) -> bool {
        let mut closed_at = None;
        for at in memchr::memchr_iter(b'"', line).filter(|_| self.quotes) {
            if open {
                (open, closed_at) = (false, Some(at));
            } else {
                open = self.starts_cell(&line[..at]) || closed_at == Some(at - 1);
            }
        }
        open
    }

    /// Whether a line is no row: one of empty cells, or Excel's note of the delimiter.
    pub fn is_filler(self, line: &[u8], first: bool) -> bool {
        line.iter().all(|&byte| byte == self.delimiter || byte.is_ascii_whitespace())
            || (first && line.len() == 5 && line.starts_with(b"sep="))
    }

    pub fn cells(self, row: &[u8]) -> Result<Vec<Cow<'_, str>>> {
        let (mut rest, mut cells) = (utf8(row)?, Vec::new());
        let delimiter = char::from(self.delimiter);
        loop {
            if self.spaced && delimiter != ' ' {
                rest = rest.trim_start_matches(' ');
            }
            let fault = |cause: &str| {
                Error::data(format!("the quote that opens cell {} {cause}", cells.len() + 1))
                    .hint("if quotes are plain text in this file, pass `quotes=False`")
            };
            let (cell, after) = match rest.strip_prefix('"').filter(|_| self.quotes) {
                Some(inside) => unquote(inside).ok_or_else(|| fault("never closes"))?,
                None => {
                    let (cell, after) = rest.split_at(rest.find(delimiter).unwrap_or(rest.len()));
                    (cell.into(), after)
                }
            };
            if !after.is_empty() && !after.starts_with(delimiter) {
                return Err(fault("closes before the cell ends"));
            }
            cells.push(cell);
            match after.strip_prefix(delimiter) {
                Some(more) => rest = more,
                None => return Ok(cells),
            }
        }
    }
}

/// How often `delimiter` is in a line, outside quotes.
pub fn count(line: &[u8], delimiter: u8) -> usize {
    let unquoted = line.split(|&byte| byte == b'"').step_by(2).flatten();
    unquoted.filter(|&&byte| byte == delimiter).count()
}

/// The content of a quoted cell, and what follows its closing quote.
fn unquote(inside: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut end = inside.find('"')?;
    let plain = end;
    while inside[end + 1..].starts_with('"') {
        end += 2 + inside[end + 2..].find('"')?;
    }
    let cell = &inside[..end];
    let cell = if end == plain { cell.into() } else { cell.replace("\"\"", "\"").into() };
    Some((cell, &inside[end + 1..]))
}
