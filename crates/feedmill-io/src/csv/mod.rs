//! CSV and TSV, as RFC 4180 has them: rows, their cells, and the types of the columns.
//!
//! The `csv` crate takes a stray or unclosed quote without a word, which merges rows. Here it is an
//! error that names the line.

mod dialect;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use feedmill_core::text::{BOM, without_crlf};
use feedmill_core::{Error, Fields, Name, Record, Result, Value, wording};

pub(crate) use self::dialect::Dialect;
use self::dialect::first_row_end;
use crate::json::number;

/// What the user has said of delimited files.
#[derive(Clone, Debug)]
pub struct CsvOptions {
    /// What separates cells. By default the header shows it.
    pub delimiter: Option<u8>,
    /// Whether a cell that starts with `"` is quoted.
    pub quotes: bool,
    /// The names of the columns, for files without a header.
    pub columns: Option<Vec<Name>>,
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

/// How near a column comes to holding numbers.
#[derive(Default)]
struct Tally {
    cells: usize,
    /// The cells that are numbers, also as other countries write them.
    numbers: usize,
    /// The first that cannot be read as one, and is no code such as `007` or `1.2.3`.
    odd: Option<String>,
}

impl Tally {
    fn add(&mut self, cell: &str, kind: Kind) {
        let digits = cell.trim().trim_start_matches('-');
        let is_of = |marks: &str| digits.chars().all(|c| c.is_ascii_digit() || marks.contains(c));
        let is_local = digits.starts_with(|c: char| c.is_ascii_digit())
            && digits.matches(',').count() == 1
            && is_of(",.\u{a0}");
        self.cells += 1;
        if is_local || matches!(kind, Kind::Int | Kind::Float) {
            self.numbers += 1;
        }
        let is_code = is_of(".") && digits.contains(|c: char| c.is_ascii_digit());
        if kind == Kind::Text && !is_code && self.odd.is_none() {
            self.odd = Some(cell.chars().take(40).collect());
        }
    }

    fn doubt(&self, name: &str) -> Option<String> {
        let odd = self.odd.as_ref().filter(|_| 4 * self.numbers >= 3 * self.cells)?;
        let name = name.escape_debug();
        Some(format!(
            "the column `{name}` holds numbers, but is read as text because of the cell {odd:?}"
        ))
    }
}

type Columns = Arc<[Name]>;

/// The reader of a set of delimited files.
pub(crate) struct Csv {
    options: CsvOptions,
    tabs: bool,
    /// The dialect of the first file, which holds for all if they have no headers.
    shared: OnceLock<Dialect>,
    /// The header of the first file that has one.
    first: OnceLock<Columns>,
    /// Each file's dialect and columns, once the file has been opened.
    tables: Vec<OnceLock<(Dialect, Result<Columns>)>>,
    kinds: BTreeMap<Name, Kind>,
    /// Warnings, each with the index of its file.
    pub doubts: Vec<(usize, String)>,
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
    /// The bytes of a file that show its dialect and its header.
    pub const HEAD: usize = 64 << 10;

    /// For so many `files`, whose names say that they have `tabs`.
    pub fn new(options: &CsvOptions, tabs: bool, files: usize) -> Csv {
        let (shared, first, tables) =
            (OnceLock::new(), OnceLock::new(), vec![OnceLock::new(); files]);
        Csv {
            options: options.clone(),
            tabs,
            shared,
            first,
            tables,
            kinds: BTreeMap::new(),
            doubts: Vec::new(),
        }
    }

    /// Whether the first row ends with CR alone, if `head` reaches far enough to show that. Excel
    /// for Mac ends rows with CR, and the lines of a cell with LF.
    pub fn has_cr_ends(&self, head: &[u8]) -> Option<bool> {
        let head = head.strip_prefix(BOM).unwrap_or(head);
        let end = first_row_end(&self.options, head)?;
        head[end..].iter().find(|&&byte| byte != b'\r').map(|&next| next != b'\n')
    }

    /// The dialect of a file that starts with `head`, and how many rows are above its header.
    pub fn layout(&self, head: &[u8]) -> (Dialect, usize) {
        let shown = Dialect::new(&self.options, self.tabs, head);
        match self.options.columns {
            Some(_) if head.trim_ascii().is_empty() => (shown, 0),
            Some(_) => (*self.shared.get_or_init(|| shown), 0),
            None => shown.below_titles(&self.options, head, head.len() < Csv::HEAD),
        }
    }

    /// Notes a file's dialect, and takes its `header` if it should have one.
    ///
    /// # Errors
    /// A quote in the header never closes, which leaves no row to report that with.
    pub fn opened(
        &self,
        file: usize,
        dialect: Dialect,
        header: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<()> {
        if let Some(given) = &self.options.columns {
            self.tables[file].get_or_init(|| (dialect, Ok(given[..].into())));
        } else if let Some(header) = header() {
            let table = self.tables[file].get_or_init(|| (dialect, self.columns(dialect, &header)));
            if let Err(error) = &table.1
                && dialect.stays_open(&header, false)
            {
                return Err(error.clone());
            }
        }
        Ok(())
    }

    fn columns(&self, dialect: Dialect, header: &[u8]) -> Result<Columns> {
        let cells = dialect.cells(header).map_err(|error| error.within("the header"))?;
        let names: Columns =
            cells.iter().map(|cell| Name::new(without_crlf(cell.trim()))).collect();
        let mut sorted: Vec<_> = names.iter().filter(|name| !name.is_empty()).collect();
        sorted.sort_unstable();
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::data(format!("the header names `{}` twice", twice[0])));
        }
        match self.first.get_or_init(|| Arc::clone(&names)) {
            first if *first == names => Ok(Arc::clone(first)),
            first if first.iter().any(|name| sorted.binary_search(&name).is_ok()) => {
                Ok(Arc::clone(&names))
            }
            // It has no header.
            _ => Err(Error::data("the file's header names none of the first file's columns")),
        }
    }

    /// Each named cell of a row.
    fn named<'a>(&'a self, file: usize, row: &'a [u8]) -> Result<Vec<(&'a Name, Cow<'a, str>)>> {
        let help =
            "the first line must be the header; without one, name the columns with `columns=`";
        let (dialect, names) = match self.tables[file].get() {
            Some((dialect, Ok(names))) => (dialect, names),
            Some((_, Err(error))) if error.help().is_some() => return Err(error.clone()),
            Some((_, Err(error))) => return Err(error.clone().hint(help)),
            None => return Err(Error::data("the file has no header")),
        };
        let cells = dialect.cells(row)?;
        if cells.len() != names.len() {
            let help = if cells.len() == names.len() + 1 && self.options.columns.is_none() {
                "quote a cell that holds the delimiter; if all rows start with a row name or end \
                 with a delimiter, put a delimiter at that end of the header; a title needs a \
                 blank line below it"
            } else {
                help
            };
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
        let (mut kinds, mut tallies) = (BTreeMap::new(), BTreeMap::<Name, Tally>::new());
        for (name, cell) in rows.take(10_000).filter_map(|row| self.named(file, row).ok()).flatten()
        {
            let kind = match typed(&cell) {
                _ if name.eq_ignore_ascii_case("text") => continue,
                Some(Value::Null) => continue,
                Some(Value::Int(_)) => Kind::Int,
                Some(Value::Float(_)) => Kind::Float,
                Some(Value::Bool(_)) => Kind::Bool,
                _ => Kind::Text,
            };
            tallies.entry(name.clone()).or_default().add(&cell, kind);
            let known = kinds.entry(name.clone()).or_insert(kind);
            *known = match (*known, kind) {
                _ if *known == kind => kind,
                (Kind::Int | Kind::Float, Kind::Int | Kind::Float) => Kind::Float,
                _ => Kind::Text,
            };
        }
        let doubts = tallies.iter().filter_map(|(name, tally)| Some((file, tally.doubt(name)?)));
        self.doubts = doubts.collect();
        kinds.retain(|_, kind| *kind != Kind::Text);
        self.kinds = kinds;
    }

    pub fn decode(&self, file: usize, row: &[u8], wanted: &Fields) -> Result<Record> {
        let field = |(name, cell): (&Name, Cow<str>)| {
            let kind = self.kinds.get(name).copied();
            let value = match (kind, kind.and_then(|_| typed(&cell))) {
                (Some(Kind::Float), Some(Value::Int(whole))) => Value::Float(whole as f64),
                (_, Some(value)) => value,
                (_, None) => Value::Text(without_crlf(&cell)),
            };
            (name.clone(), value)
        };
        let cells = self.named(file, row)?.into_iter();
        Ok(cells.filter(|(name, _)| wanted.contains(name)).map(field).collect())
    }
}
