//! How one delimited file is written: what parts its cells, and which of its rows is the header.

use std::borrow::Cow;

use feedmill_core::text::{BOM, utf8};
use feedmill_core::{Error, Limits, Result, Value};

use super::CsvOptions;
use super::types::typed;
use crate::scanner::{Cut, Scanner};

/// From the least likely to the most.
const DELIMITERS: &[u8] = b"|;\t,";

/// The most rows above a header, and how many below it must agree with it.
const TITLES: usize = 16;
const AGREEING: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    delimiter: u8,
    quotes: bool,
    /// Whether the spaces after a delimiter belong to it, as in `id, text`.
    spaced: bool,
}

/// One of a file's first rows.
struct Row<'a> {
    bytes: &'a [u8],
    cells: Vec<Cow<'a, str>>,
    /// Whether a blank line or a row of empty cells is above it.
    apart: bool,
}

impl Dialect {
    pub const COMMAS: Dialect = Dialect { delimiter: b',', quotes: true, spaced: false };

    /// The dialect that the first row of `head` shows.
    pub(super) fn new(options: &CsvOptions, tabs: bool, head: &[u8]) -> Dialect {
        let head = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
        let end = first_row_end(options, head).or_else(|| memchr::memchr(b'\n', head));
        let line = &head[..end.unwrap_or(head.len())];
        let shown = commonest(line);
        // A `.tsv` goes by its name, unless its header has another delimiter and no tab.
        let by_name =
            tabs && (shown.is_none() || line.contains(&b'\t') || options.columns.is_some());
        let shown = if by_name { Some(b'\t') } else { shown.or_else(|| below_title(head)) };
        Dialect {
            delimiter: options.delimiter.or(shown).unwrap_or(b','),
            quotes: options.quotes,
            spaced: false,
        }
    }

    /// The dialect that the header in `head` shows, and how many rows are above that header.
    pub(super) fn below_titles(
        self,
        options: &CsvOptions,
        head: &[u8],
        is_all: bool,
    ) -> (Dialect, usize) {
        let rows = self.first_rows(head, is_all);
        let [first, below @ ..] = &rows[..] else { return (self, 0) };
        let agreeing = below.iter().filter(|row| first.names(row)).count();
        let others = DELIMITERS.iter().rev().filter(|_| options.delimiter.is_none());
        let titled = |&delimiter: &u8| {
            let dialect = Dialect { delimiter, ..self };
            let rows = dialect.first_rows(head, is_all);
            header_below_titles(&rows).map(|at| (dialect.of_header(rows[at].bytes), at))
        };
        let is_header = first.filled() > 1 && 2 * agreeing > below.len();
        let found = [self.delimiter].iter().chain(others).filter(|_| !is_header).find_map(titled);
        found.unwrap_or((self.of_header(first.bytes), 0))
    }

    fn of_header(self, header: &[u8]) -> Dialect {
        let spaces = header.windows(2).filter(|pair| *pair == [self.delimiter, b' ']).count();
        Dialect { spaced: spaces > 0 && spaces >= count(header, self.delimiter), ..self }
    }

    fn first_rows(self, head: &[u8], is_all: bool) -> Vec<Row<'_>> {
        // Whether there are spaces is not known yet, and only quotes after them matter here.
        let dialect = Dialect { spaced: true, ..self };
        let mut scanner = Scanner::in_order(head, Cut::Csv(dialect), head.len(), Limits::DEFAULT);
        let (mut rows, mut end) = (Vec::new(), 0);
        while let Some(entry) = scanner.next_record(u64::MAX)
            && (is_all || entry.bytes.end < head.len())
            && rows.len() <= TITLES + AGREEING
        {
            let between = &head[end..entry.bytes.start];
            let apart = between.iter().filter(|&&byte| byte == b'\n').count() > 1;
            end = entry.bytes.end;
            let bytes = &head[entry.bytes];
            rows.push(Row { bytes, cells: dialect.cells(bytes).unwrap_or_default(), apart });
        }
        rows
    }

    /// Whether a line has more than one cell.
    pub fn parts(self, line: &[u8]) -> bool {
        count(line, self.delimiter) > 0
    }

    /// How many delimiters part the cells of `row`.
    pub(super) fn delimiters(self, row: &[u8]) -> usize {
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

    pub(super) fn cells(self, row: &[u8]) -> Result<Vec<Cow<'_, str>>> {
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

/// The first CR or LF of `head` that is in no quoted cell, whichever delimiter the file has.
pub(super) fn first_row_end(options: &CsvOptions, head: &[u8]) -> Option<usize> {
    let starts_cell = |before: &[u8]| {
        let last = before.iter().copied().rfind(|&byte| byte != b' ');
        last.is_none_or(|last| DELIMITERS.contains(&last) || options.delimiter == Some(last))
    };
    let (mut open, mut after_closing) = (false, None);
    for at in memchr::memchr3_iter(b'"', b'\r', b'\n', head) {
        match (head[at], open) {
            (b'"', true) => (open, after_closing) = (false, Some(at + 1)),
            (b'"', false) => {
                open = options.quotes && (after_closing == Some(at) || starts_cell(&head[..at]));
            }
            (_, true) => {}
            (_, false) => return Some(at),
        }
    }
    None
}

/// How often `delimiter` is in a line, outside quotes.
fn count(line: &[u8], delimiter: u8) -> usize {
    let unquoted = line.split(|&byte| byte == b'"').step_by(2).flatten();
    unquoted.filter(|&&byte| byte == delimiter).count()
}

/// The delimiter that a line holds most of.
fn commonest(line: &[u8]) -> Option<u8> {
    let present = DELIMITERS.iter().copied().filter(|&each| count(line, each) > 0);
    present.max_by_key(|&each| count(line, each))
}

/// The delimiter that the lines after the first agree on. Without it, a title would pass for the
/// header of a single column, and each row for one cell.
fn below_title(head: &[u8]) -> Option<u8> {
    let lines = head.split_inclusive(|&byte| byte == b'\n').skip(1);
    let whole = lines.filter(|line| line.ends_with(b"\n") && !line.trim_ascii().is_empty());
    let lines: Vec<&[u8]> = whole.take(8).collect();
    let [first, _, ..] = lines[..] else { return None };
    let delimiter = commonest(first)?;
    lines.iter().all(|line| count(line, delimiter) == count(first, delimiter)).then_some(delimiter)
}

/// The content of a quoted cell, and what follows its closing quote.
fn unquote(inside: &str) -> Option<(Cow<'_, str>, &str)> {
    let mut end = inside.find('"')?;
    let plain = end;
    while inside[end + 1..].starts_with('"') {
        end += 2 + inside[end + 2..].find('"')?;
    }
    let cell = &inside[..end];
    Some((
        if end == plain { cell.into() } else { cell.replace("\"\"", "\"").into() },
        &inside[end + 1..],
    ))
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| typed(cell).is_some_and(|value| value != Value::Null))
    }

    /// Whether this could be the header of `row`. pandas writes its index under no name.
    fn names(&self, row: &Row) -> bool {
        let mut columns = self.cells.iter().zip(&row.cells).skip(1);
        self.cells.len() == row.cells.len()
            && columns.all(|(name, cell)| !name.trim().is_empty() || cell.trim().is_empty())
    }
}

/// The index of the header among `rows`, if it is plain that those above it are none.
fn header_below_titles(rows: &[Row]) -> Option<usize> {
    let at = (1..rows.len().min(TITLES + 1)).find(|&at| {
        let (header, mut below) = (&rows[at], rows[at + 1..].iter().take(AGREEING));
        let is_above = |title: &Row| title.filled() < header.filled() && !title.names(header);
        rows[..at].iter().all(is_above) && below.all(|row| header.names(row))
    })?;
    let (header, mut below) = (&rows[at], rows[at + 1..].iter().take(AGREEING));
    // A column of sentences with a comma in each, under its own header, has none of these signs.
    let is_padded = header.filled() > 2 && rows[0].filled() == 1 && rows[0].cells.len() > 2;
    let is_apart = header.apart && rows.get(at + 1).is_some_and(|row| !row.apart);
    let is_shown = is_padded || is_apart || below.all(Row::has_number);
    // R's row names and trailing delimiters leave a header one cell short of its rows.
    let width = header.cells.len();
    let is_short_header = |pair: &[Row]| {
        pair[0].cells.len() + 1 == width && pair[1].cells.len() == width && !pair[1].apart
    };
    // A title above two columns is a cell short too, so there it takes a sign of data, like `NA`.
    let has_null = header.cells.iter().any(|cell| typed(cell).is_some());
    if (width > 2 || has_null) && rows[..=at].windows(2).any(is_short_header) {
        return None;
    }
    (at + 1 < rows.len() && !header.has_number() && is_shown).then_some(at)
}
