//! CSV and TSV, as RFC 4180 has them: rows, their cells, and the types of the columns.
//!
//! The `csv` crate takes a stray or unclosed quote without a word, which merges rows. Here it is an
//! error that names the line.

mod header;
mod types;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use feedmill_core::text::{BOM, without_crlf};
use feedmill_core::{Error, Fields, Limits, Name, Record, Result, Value, wording};

use self::header::first_row_end;
pub use self::types::ColumnType;
use self::types::{ColumnParser, ColumnSample};
use crate::budget::MemoryBudget;
use crate::scanner::CsvDialect;

/// What the user has said of delimited files.
#[derive(Clone, Debug)]
pub struct CsvOptions {
    /// What separates cells. By default the header shows it.
    pub delimiter: Option<u8>,
    /// Whether a cell that starts with `"` is quoted.
    pub quotes: bool,
    /// The names of the columns, for files without a header.
    pub columns: Option<Vec<Name>>,
    /// The types of some columns. The first rows show those of the rest.
    pub types: Vec<(Name, ColumnType)>,
}

impl Default for CsvOptions {
    fn default() -> CsvOptions {
        CsvOptions { delimiter: None, quotes: true, columns: None, types: Vec::new() }
    }
}

type ColumnNames = Arc<[Name]>;

/// The reader of a set of delimited files.
pub(crate) struct Csv {
    options: CsvOptions,
    tabs: bool,
    limits: Limits,
    /// The dialect of the first file, which holds for all if they have no headers.
    shared: OnceLock<CsvDialect>,
    /// The header of the first file that has one.
    first: OnceLock<ColumnNames>,
    /// Each file's dialect and columns, once the file has been opened.
    tables: Vec<OnceLock<(CsvDialect, Result<ColumnNames>)>>,
    /// The columns that have a type. Any other is text.
    types: BTreeMap<Name, ColumnParser>,
    /// Warnings, each with the index of its file.
    pub warnings: Vec<(usize, String)>,
}

impl Csv {
    /// The bytes of a file that show its dialect and its header.
    pub const HEAD: usize = 64 << 10;

    /// A reader for so many `files`. With `tabs`, their names say that tabs part the cells.
    pub fn new(options: &CsvOptions, tabs: bool, files: usize, limits: Limits) -> Csv {
        let named = |(name, kind): &(Name, ColumnType)| (name.clone(), ColumnParser::Named(*kind));
        Csv {
            options: options.clone(),
            tabs,
            limits,
            shared: OnceLock::new(),
            first: OnceLock::new(),
            tables: vec![OnceLock::new(); files],
            types: options.types.iter().map(named).collect(),
            warnings: Vec::new(),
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
    pub fn layout(&self, head: &[u8]) -> (CsvDialect, usize) {
        let shown = CsvDialect::new(&self.options, self.tabs, head);
        match self.options.columns {
            Some(_) if head.trim_ascii().is_empty() => (shown, 0),
            Some(_) => (*self.shared.get_or_init(|| shown), 0),
            None => shown.below_titles(&self.options, head),
        }
    }

    /// Notes a file's dialect, and takes its `header` if it should have one.
    ///
    /// # Errors
    /// A quote in the header never closes, which leaves no row to report that with.
    pub fn opened(
        &self,
        file: usize,
        dialect: CsvDialect,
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

    /// The cells of a row, unless they are too many to hold.
    fn cells<'a>(&self, dialect: CsvDialect, row: &'a [u8]) -> Result<Vec<Cow<'a, str>>> {
        if let Some(mut budget) = MemoryBudget::for_record(row.len(), &self.limits) {
            budget.spend(dialect.delimiters(row) as u64, 2 * MemoryBudget::VALUE)?;
        }
        dialect.cells(row)
    }

    fn columns(&self, dialect: CsvDialect, header: &[u8]) -> Result<ColumnNames> {
        let cells = self.cells(dialect, header).map_err(|error| error.within("the header"))?;
        let names: ColumnNames =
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
            // A first row that shares no name with the first header is data.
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
        let cells = self.cells(*dialect, row)?;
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
    ///
    /// # Errors
    /// The user has given a type to a column that the file lacks.
    pub fn learn<'a>(&mut self, file: usize, rows: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        self.check_typed(file)?;
        let mut samples = BTreeMap::<Name, ColumnSample>::new();
        let cells = rows.take(10_000).filter_map(|row| self.named(file, row).ok()).flatten();
        for (name, cell) in cells {
            if !name.eq_ignore_ascii_case("text") && !self.types.contains_key(name) {
                samples.entry(name.clone()).or_default().add(&cell);
            }
        }
        let warnings =
            samples.iter().filter_map(|(name, sample)| Some((file, sample.warning(name)?)));
        self.warnings = warnings.collect();
        let inferred = |(name, sample): (Name, ColumnSample)| Some((name, sample.column()?));
        self.types.extend(samples.into_iter().filter_map(inferred));
        Ok(())
    }

    fn check_typed(&self, file: usize) -> Result<()> {
        let Some((_, Ok(names))) = self.tables[file].get() else { return Ok(()) };
        let known: BTreeSet<_> = names.iter().collect();
        let mut typed = self.options.types.iter().map(|(name, _)| name);
        let Some(absent) = typed.find(|name| !known.contains(name)) else { return Ok(()) };
        let names = || names.iter().map(Name::as_str);
        let (name, columns) = (absent.escape_debug(), wording::list(names(), "and"));
        let cause = format!("`types` names `{name}`, but the columns are {columns}");
        Err(Error::recipe(cause).with_help(wording::did_you_mean(absent, names())))
    }

    pub fn decode(&self, file: usize, row: &[u8], wanted: &Fields) -> Result<Record> {
        let cells = self.named(file, row)?;
        let mut fields = Vec::with_capacity(cells.len());
        for (name, cell) in cells.iter().filter(|(name, _)| wanted.contains(name)) {
            let value = match self.types.get(*name) {
                Some(column) => column.value(name, cell)?,
                None => Value::Text(without_crlf(cell)),
            };
            fields.push((Name::clone(name), value));
        }
        Ok(Record::from_fields(fields))
    }
}
