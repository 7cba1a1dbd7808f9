//! CSV and TSV, as RFC 4180 has them: rows, their cells, and the types of the columns.
//!
//! The `csv` crate takes a stray or unclosed quote without a word, which merges rows. Here it is an
//! error that names the line.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use feedmill_core::{Error, Fields, Name, Record, Result, Value, wording};

use crate::format::{BOM, utf8};
use crate::json::number;

/// What the user has said of delimited files.
#[derive(Clone, Debug)]
pub struct CsvOptions {
    /// What separates cells. By default the first line shows it.
    pub delimiter: Option<u8>,
    /// Whether a cell that starts with `"` is quoted.
    pub quotes: bool,
    /// The names of the columns, for files without a header.
    pub columns: Option<Vec<Name>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    delimiter: u8,
    quotes: bool,
}

impl Default for CsvOptions {
    fn default() -> CsvOptions {
        CsvOptions { delimiter: None, quotes: true, columns: None }
    }
}

/// What a column holds, going by the first rows.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Text,
    Int,
    Float,
    Bool,
}

/// The reader of a set of delimited files.
pub(crate) struct Csv {
    pub dialect: Dialect,
    given: Option<Arc<[Name]>>,
    /// Each file's header, once the file has been opened.
    headers: Vec<OnceLock<Result<Arc<[Name]>>>>,
    kinds: Vec<(Name, Kind)>,
}

impl Dialect {
    /// The dialect of a file that starts with `head`.
    fn new(options: &CsvOptions, tabs: bool, head: &[u8]) -> Dialect {
        let head = head.strip_prefix(BOM).unwrap_or(head).trim_ascii_start();
        let line = head.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let shown = commonest(line);
        // A `.tsv` goes by its name, unless its header has another delimiter and no tab.
        let by_name =
            tabs && (shown.is_none() || line.contains(&b'\t') || options.columns.is_some());
        let shown = if by_name { Some(b'\t') } else { shown.or_else(|| below_title(head)) };
        Dialect { delimiter: options.delimiter.or(shown).unwrap_or(b','), quotes: options.quotes }
    }

    /// Whether a quoted cell is open at the end of `line`, given whether one was at its start.
    pub fn stays_open(self, line: &[u8], mut open: bool) -> bool {
        let mut closed_at = None;
        for at in memchr::memchr_iter(b'"', line).filter(|_| self.quotes) {
            if open {
                (open, closed_at) = (false, Some(at));
            } else {
                open = at == 0 || line[at - 1] == self.delimiter || closed_at == Some(at - 1);
            }
        }
        open
    }

    /// Whether a line is no row: one of empty cells, or Excel's note of the delimiter.
    pub fn is_filler(self, line: &[u8], first: bool) -> bool {
        line.iter().all(|&byte| byte == self.delimiter || byte.is_ascii_whitespace())
            || (first && line.len() == 5 && line.starts_with(b"sep="))
    }

    fn cells(self, row: &[u8]) -> Result<Vec<Cow<'_, str>>> {
        let (mut rest, mut cells) = (utf8(row)?, Vec::new());
        let delimiter = char::from(self.delimiter);
        loop {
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
fn count(line: &[u8], delimiter: u8) -> usize {
    let unquoted = line.split(|&byte| byte == b'"').step_by(2).flatten();
    unquoted.filter(|&&byte| byte == delimiter).count()
}

/// The delimiter that a line holds most of.
fn commonest(line: &[u8]) -> Option<u8> {
    let present = b"|;\t,".iter().copied().filter(|&each| count(line, each) > 0);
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

/// A cell as a number or a truth value. `007` is neither, since its zeros would be lost.
fn typed(cell: &str) -> Option<Value> {
    match cell.trim() {
        "" | "NA" | "N/A" | "n/a" | "#N/A" | "NULL" | "null" => Some(Value::Null),
        "True" | "true" | "TRUE" => Some(Value::Bool(true)),
        "False" | "false" | "FALSE" => Some(Value::Bool(false)),
        "nan" | "NaN" => Some(Value::Float(f64::NAN)),
        "inf" => Some(Value::Float(f64::INFINITY)),
        "-inf" => Some(Value::Float(f64::NEG_INFINITY)),
        cell if cell.starts_with('.') || cell.starts_with("-.") => {
            cell.parse().ok().map(Value::Float)
        }
        cell => number(cell).filter(Value::is_numeric),
    }
}

impl Csv {
    /// For so many `files`, of which the first starts with `head`.
    pub fn new(options: &CsvOptions, tabs: bool, head: &[u8], files: usize) -> Csv {
        Csv {
            dialect: Dialect::new(options, tabs, head),
            given: options.columns.as_deref().map(Arc::from),
            headers: vec![OnceLock::new(); files],
            kinds: Vec::new(),
        }
    }

    pub fn has_headers(&self) -> bool {
        self.given.is_none()
    }

    /// Notes the first row of a file.
    pub fn set_header(&self, file: usize, row: &[u8]) {
        self.headers[file].get_or_init(|| {
            let cells = self.dialect.cells(row).map_err(|error| error.within("the header"))?;
            let names: Vec<Name> = cells.iter().map(|cell| cell.trim().into()).collect();
            let mut sorted: Vec<_> = names.iter().filter(|name| !name.is_empty()).collect();
            sorted.sort_unstable();
            if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
                return Err(Error::data(format!("the header names `{}` twice", twice[0])));
            }
            match self.headers[0].get() {
                Some(Ok(first)) if first[..] == names => Ok(Arc::clone(first)),
                // It has no header, or another delimiter.
                Some(Ok(first)) if !names.iter().any(|name| first.contains(name)) => {
                    Err(Error::data("the file's header names none of the first file's columns"))
                }
                _ => Ok(names.into()),
            }
        });
    }

    /// Each named cell of a row.
    fn named<'a>(&'a self, file: usize, row: &'a [u8]) -> Result<Vec<(&'a Name, Cow<'a, str>)>> {
        let help =
            "the first line must be the header; without one, name the columns with `columns=`";
        let names = match (&self.given, self.headers[file].get()) {
            (Some(names), _) | (_, Some(Ok(names))) => names,
            (_, Some(Err(error))) => return Err(error.clone().hint(help)),
            (None, None) => return Err(Error::data("the file has no header")),
        };
        let cells = self.dialect.cells(row)?;
        if cells.len() != names.len() {
            let cells = wording::count(cells.len() as u64, "cell");
            let columns = wording::list(names.iter().map(Name::as_str), "and");
            let cause = format!("the row has {cells}, but the columns are {columns}");
            return Err(Error::data(cause).hint(help));
        }
        // pandas writes its index under no name.
        let nameless = |at: &usize| names[*at].is_empty() && !cells[*at].trim().is_empty();
        if let Some(at) = (1..names.len()).find(nameless) {
            return Err(Error::data(format!("column {} has no name", at + 1)).hint(help));
        }
        Ok(names.iter().zip(cells).filter(|(name, _)| !name.is_empty()).collect())
    }

    /// Settles the types of the columns from the first `rows` of a file.
    pub fn learn<'a>(&mut self, file: usize, rows: impl Iterator<Item = &'a [u8]>) {
        let mut kinds: Vec<(Name, Kind)> = Vec::new();
        for (name, cell) in rows.take(10_000).filter_map(|row| self.named(file, row).ok()).flatten()
        {
            let kind = match typed(&cell) {
                _ if name == "text" => Kind::Text,
                Some(Value::Null) => continue,
                Some(Value::Int(_)) => Kind::Int,
                Some(Value::Float(_)) => Kind::Float,
                Some(Value::Bool(_)) => Kind::Bool,
                _ => Kind::Text,
            };
            match kinds.iter_mut().find(|(other, _)| other == name) {
                Some((_, known)) if *known == kind => {}
                Some((_, known @ (Kind::Int | Kind::Float)))
                    if matches!(kind, Kind::Int | Kind::Float) =>
                {
                    *known = Kind::Float
                }
                Some((_, known)) => *known = Kind::Text,
                None => kinds.push((name.clone(), kind)),
            }
        }
        kinds.retain(|(_, kind)| *kind != Kind::Text);
        self.kinds = kinds;
    }

    pub fn decode(&self, file: usize, row: &[u8], wanted: &Fields) -> Result<Record> {
        let field = |(name, cell): (&Name, Cow<str>)| {
            let kind = self.kinds.iter().find(|(other, _)| other == name).map(|(_, kind)| *kind);
            let value = match (kind, kind.and_then(|_| typed(&cell))) {
                (Some(Kind::Float), Some(Value::Int(whole))) => Value::Float(whole as f64),
                (_, Some(value)) => value,
                (_, None) => Value::Text(cell.into_owned()),
            };
            (name.clone(), value)
        };
        let cells = self.named(file, row)?.into_iter();
        Ok(cells.filter(|(name, _)| wanted.contains(name)).map(field).collect())
    }
}
