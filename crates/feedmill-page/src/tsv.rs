//! Tesseract's TSV: a row for each page, block, paragraph, line and word. Nothing in it is quoted.

use feedmill_core::{Error, Result};

use crate::Page;
use crate::format::measure;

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

/// The place of each of [`COLUMNS`] in a header.
fn places(header: &str) -> Option<[usize; 10]> {
    let names: Vec<_> = header.split('\t').map(|name| name.trim().trim_matches('"')).collect();
    let places = COLUMNS
        .iter()
        .map(|column| names.iter().position(|name| name.eq_ignore_ascii_case(column)));
    places.collect::<Option<Vec<_>>>()?.try_into().ok()
}

pub fn is_header(line: &[u8]) -> bool {
    str::from_utf8(line).is_ok_and(|line| places(line).is_some())
}

pub fn parse(text: &str) -> Result<Vec<Page>> {
    let mut rows = (1..).zip(text.lines()).filter(|(_, row)| !row.trim().is_empty());
    let header = rows.next().map_or("", |(_, header)| header);
    let places = places(header).ok_or_else(|| {
        Error::data("the first line is not Tesseract's header")
            .hint("it names the columns `level`, `page_num` and so on, with tabs between them")
    })?;
    // Tesseract quotes nothing, but a program that quotes the header has quoted the words too.
    let quoted = header.contains('"');
    let (mut pages, mut cells) = (Vec::<Page>::new(), Vec::new());
    // The number of the open page, the numbers that name the open line, and that line's index.
    let (mut open_page, mut open_line, mut line) = (None, None, -1);
    for (number, row) in rows.filter(|(_, row)| row.trim_start_matches('\u{feff}') != header) {
        let fault = |cause: String| Error::data(format!("{cause}, at line {number}"));
        cells.clear();
        cells.extend(row.split('\t'));
        let mut values = [0.0; 9];
        for ((value, place), name) in values.iter_mut().zip(places).zip(COLUMNS) {
            let cell = cells.get(place).ok_or_else(|| fault(format!("`{name}` is missing")))?;
            // A fraction would be a spreadsheet's way to write thousands.
            *value = measure(cell.trim_matches('"'))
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
                    Some(word) if cells.len() <= header.matches('\t').count() + 1 => *word,
                    Some(_) => return Err(fault("there are more cells than columns".into())),
                    // An editor that trims lines takes a blank word's tab away.
                    None if cells.len() == places[9] => "",
                    None => return Err(fault("`text` is missing".into())),
                };
                let word = unquoted(word, quoted);
                page.push_measured(&word, [left, top, left + width, top + height], line);
            }
        }
    }
    Ok(pages)
}

/// A word without the quotes that pandas or a spreadsheet puts around one that holds a quote.
fn unquoted(word: &str, always: bool) -> std::borrow::Cow<'_, str> {
    match word.strip_prefix('"').and_then(|word| word.strip_suffix('"')) {
        Some(inner) if always || inner.contains("\"\"") => inner.replace("\"\"", "\"").into(),
        _ => word.into(),
    }
}
