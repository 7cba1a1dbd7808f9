//! Finds from a delimited file's first rows what parts its cells, and which row is its header.

use std::borrow::Cow;

use feedmill_core::text::BOM;
use feedmill_core::{Limits, Value};

use super::types::typed;
use super::{Csv, CsvOptions};
use crate::scanner::dialect::count;
use crate::scanner::{Boundaries, CsvDialect, Scanner};

/// The delimiters that are looked for, from the least likely to the most.
const DELIMITERS: &[u8] = b"|;\t,";

/// The most rows above a header, and how many below it must agree with it.
const TITLES: usize = 16;
const AGREEING: usize = 4;

/// One of a file's first rows.
struct HeadRow<'a> {
    bytes: &'a [u8],
    cells: Vec<Cow<'a, str>>,
    /// Whether a blank line or a row of empty cells is above it.
    apart: bool,
}

impl CsvDialect {
    /// The dialect that the first row of `head` shows.
    pub(super) fn new(options: &CsvOptions, tabs: bool, head: &[u8]) -> CsvDialect {
        let head = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
        let end = first_row_end(options, head).or_else(|| memchr::memchr(b'\n', head));
        let line = &head[..end.unwrap_or(head.len())];
        let shown = commonest(line);
        // A `.tsv` goes by its name, unless its header has another delimiter and no tab.
        let by_name =
            tabs && (shown.is_none() || line.contains(&b'\t') || options.columns.is_some());
        let shown = if by_name { Some(b'\t') } else { shown.or_else(|| below_title(head)) };
        let delimiter = options.delimiter.or(shown).unwrap_or(b',');
        CsvDialect { delimiter, quotes: options.quotes, spaced: false }
    }

    /// The dialect that the header in `head` shows, and how many rows are above that header.
    pub(super) fn below_titles(self, options: &CsvOptions, head: &[u8]) -> (CsvDialect, usize) {
        let rows = self.first_rows(head);
        let [first, below @ ..] = &rows[..] else { return (self, 0) };
        let agreeing = below.iter().filter(|row| first.could_name(row)).count();
        let others = DELIMITERS.iter().rev().filter(|_| options.delimiter.is_none());
        let titled = |&delimiter: &u8| {
            let dialect = CsvDialect { delimiter, ..self };
            let rows = dialect.first_rows(head);
            header_below_titles(&rows).map(|at| (dialect.of_header(rows[at].bytes), at))
        };
        let is_header = first.filled() > 1 && 2 * agreeing > below.len();
        let found = [self.delimiter].iter().chain(others).filter(|_| !is_header).find_map(titled);
        found.unwrap_or((self.of_header(first.bytes), 0))
    }

    fn of_header(self, header: &[u8]) -> CsvDialect {
        let spaces = header.windows(2).filter(|pair| *pair == [self.delimiter, b' ']).count();
        CsvDialect { spaced: spaces > 0 && spaces >= count(header, self.delimiter), ..self }
    }

    fn first_rows(self, head: &[u8]) -> Vec<HeadRow<'_>> {
        // Whether there are spaces is not known yet, and only quotes after them matter here.
        let dialect = CsvDialect { spaced: true, ..self };
        let mut scanner =
            Scanner::in_order(head, Boundaries::Csv(dialect), head.len(), Limits::DEFAULT);
        let (mut rows, mut end) = (Vec::new(), 0);
        while let Some(entry) = scanner.next_record(u64::MAX)
            && (head.len() < Csv::HEAD || entry.bytes.end < head.len())
            && rows.len() <= TITLES + AGREEING
        {
            let between = &head[end..entry.bytes.start];
            let apart = between.iter().filter(|&&byte| byte == b'\n').count() > 1;
            end = entry.bytes.end;
            let bytes = &head[entry.bytes];
            rows.push(HeadRow { bytes, cells: dialect.cells(bytes).unwrap_or_default(), apart });
        }
        rows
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

impl HeadRow<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.trim().is_empty()).count()
    }

    fn has_number(&self) -> bool {
        self.cells.iter().any(|cell| typed(cell).is_some_and(|value| value != Value::Null))
    }

    /// Whether this could be the header of `row`. pandas writes its index under no name.
    fn could_name(&self, row: &HeadRow) -> bool {
        let mut columns = self.cells.iter().zip(&row.cells).skip(1);
        self.cells.len() == row.cells.len()
            && columns.all(|(name, cell)| !name.trim().is_empty() || cell.trim().is_empty())
    }
}

/// The index of the header among `rows`, if it is plain that those above it are none.
fn header_below_titles(rows: &[HeadRow]) -> Option<usize> {
    let at = (1..rows.len().min(TITLES + 1)).find(|&at| {
        let (header, mut below) = (&rows[at], rows[at + 1..].iter().take(AGREEING));
        let is_above =
            |title: &HeadRow| title.filled() < header.filled() && !title.could_name(header);
        rows[..at].iter().all(is_above) && below.all(|row| header.could_name(row))
    })?;
    let (header, mut below) = (&rows[at], rows[at + 1..].iter().take(AGREEING));
    // A column of sentences with a comma in each, under its own header, has none of these signs.
    let is_padded = header.filled() > 2 && rows[0].filled() == 1 && rows[0].cells.len() > 2;
    let is_apart = header.apart && rows.get(at + 1).is_some_and(|row| !row.apart);
    let is_shown = is_padded || is_apart || below.all(HeadRow::has_number);
    // R's row names and trailing delimiters leave a header one cell short of its rows.
    let width = header.cells.len();
    let is_short_header = |pair: &[HeadRow]| {
        pair[0].cells.len() + 1 == width && pair[1].cells.len() == width && !pair[1].apart
    };
    // A title above two columns is a cell short too, so there it takes a sign of data, like `NA`.
    let has_null = header.cells.iter().any(|cell| typed(cell).is_some());
    if (width > 2 || has_null) && rows[..=at].windows(2).any(is_short_header) {
        return None;
    }
    (at + 1 < rows.len() && !header.has_number() && is_shown).then_some(at)
}
