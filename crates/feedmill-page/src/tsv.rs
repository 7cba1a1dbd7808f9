//! Tesseract's TSV: a row for each page, block, paragraph, line and word.
//!
//! Tesseract quotes nothing. A copy that a spreadsheet or pandas saved may have quotes, a title,
//! another delimiter and tidied names.

use feedmill_core::{Error, Result};

use crate::Page;
use crate::parsing::parse_number;

const COLUMNS: [&str; 10] = [
    "level",
    "page_num",
    "block_num",
    "par_num",
    "line_num",
    "left",
    "top",
    "width",
    "height",
    "text",
];

const PAGE: f64 = 1.0;
const LINE: f64 = 4.0;
const WORD: f64 = 5.0;

const DELIMITERS: [char; 4] = ['\t', ';', ',', '|'];

/// The most rows above the header.
const TITLES: usize = 16;

/// A column's name without what its spellings differ in, as `page_num` and `Page Num` do.
fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !b" _-.".contains(byte)).map(|byte| byte.to_ascii_lowercase())
}

/// The place of each of [`COLUMNS`] in a header.
fn places(header: &str, delimiter: char) -> Option<[usize; 10]> {
    let names: Vec<_> = header.split(delimiter).map(|name| name.trim().trim_matches('"')).collect();
    let place = |column| names.iter().position(|name| letters(name).eq(letters(column)));
    COLUMNS.into_iter().map(place).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn is_filled(row: &str) -> bool {
    !row.trim_matches(|c: char| c.is_whitespace() || DELIMITERS.contains(&c)).is_empty()
}

/// Takes `rows` up to the header, and gives it with its delimiter and its places.
fn find_header<'a>(rows: impl Iterator<Item = &'a str>) -> Option<(&'a str, char, [usize; 10])> {
    for row in rows.take(TITLES + 1) {
        for delimiter in DELIMITERS {
            if let Some(places) = places(row, delimiter) {
                return Some((row, delimiter, places));
            }
        }
        // A row of the table is no title.
        if row.split(DELIMITERS).filter_map(parse_number).count() >= COLUMNS.len() - 1 {
            break;
        }
    }
    None
}

/// Whether a file that starts with `head` has Tesseract's header.
pub fn has_header(head: &[u8]) -> bool {
    let head = String::from_utf8_lossy(head);
    find_header(head.split(['\r', '\n']).filter(|row| is_filled(row))).is_some()
}

pub fn parse(text: &str) -> Result<Vec<Page>> {
    let mut rows = (1..).zip(text.lines()).filter(|(_, row)| is_filled(row));
    let found = find_header(rows.by_ref().map(|(_, row)| row));
    let (header, delimiter, places) = found.ok_or_else(|| {
        Error::data("the file does not start with Tesseract's header")
            .hint("that names the columns `level`, `page_num` and so on, with tabs between them")
    })?;
    // Tesseract quotes nothing, but a program that quotes the header has quoted the words too.
    let quoted = header.contains('"');
    let columns = header.split(delimiter).count();
    let (mut pages, mut cells) = (Vec::<Page>::new(), Vec::new());
    // The number of the open page, the numbers that name the open line, and that line's index.
    let (mut open_page, mut open_line, mut line) = (None, None, -1);
    for (number, row) in rows.filter(|(_, row)| row.trim_start_matches('\u{feff}') != header) {
        let fault = |cause: String| Error::data(format!("{cause}, at line {number}"));
        cells.clear();
        cells.extend(row.splitn(columns, delimiter));
        let mut values = [0.0; 9];
        for ((value, place), name) in values.iter_mut().zip(places).zip(COLUMNS) {
            let cell = cells.get(place).ok_or_else(|| fault(format!("`{name}` is missing")))?;
            // A fraction would be a spreadsheet's way to write thousands.
            *value = parse_number(cell.trim_matches('"'))
                .filter(|number| number.fract() == 0.0)
                .ok_or_else(|| fault(format!("`{name}` is {cell:?}, which is no whole number")))?;
        }
        let [level, page, block, paragraph, in_paragraph, left, top, width, height] = values;
        if level == PAGE {
            if width <= 0.0 || height <= 0.0 {
                return Err(fault("the page has no size".into()));
            }
            pages.push(Page::of_size([width, height]));
            (open_page, open_line, line) = (Some(page), None, -1);
        } else if level == LINE || level == WORD {
            let Some(page) = pages.last_mut().filter(|_| open_page == Some(page)) else {
                return Err(fault(format!("no row of level 1 gives the size of page {page}")));
            };
            let this = Some([block, paragraph, in_paragraph]);
            line += i32::from(std::mem::replace(&mut open_line, this) != this);
            if level == WORD {
                let word = match cells.get(places[9]) {
                    Some(word) if !cells[cells.len() - 1].contains(delimiter) => *word,
                    Some(word) if places[9] == columns - 1 && is_one_cell(word, delimiter) => *word,
                    Some(_) => return Err(fault("there are more cells than columns".into())),
                    // An editor that trims lines takes a blank word's tab away.
                    None if cells.len() == places[9] => "",
                    None => return Err(fault("`text` is missing".into())),
                };
                let word = unquoted(word, quoted || word.contains(delimiter));
                page.push_measured(&word, [left, top, left + width, top + height], line);
            }
        }
    }
    Ok(pages)
}

/// Whether quotes make one cell of a `word` that holds the delimiter. No word holds a tab.
fn is_one_cell(word: &str, delimiter: char) -> bool {
    let inner = word.strip_prefix('"').and_then(|word| word.strip_suffix('"'));
    delimiter != '\t' && inner.is_some_and(|inner| !inner.replace("\"\"", "").contains('"'))
}

/// A word without the quotes that pandas or a spreadsheet puts around one that holds a quote.
fn unquoted(word: &str, always: bool) -> std::borrow::Cow<'_, str> {
    match word.strip_prefix('"').and_then(|word| word.strip_suffix('"')) {
        Some(inner) if always || inner.contains("\"\"") => inner.replace("\"\"", "\"").into(),
        _ => word.into(),
    }
}
