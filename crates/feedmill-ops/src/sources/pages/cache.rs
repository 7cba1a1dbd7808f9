//! Parses documents, and keeps those of which some pages have yet to be read.
//!
//! A manifest may name a document's pages far apart, and several lanes may share one. A document
//! leaves when its last page is read, so nothing is kept from one epoch for the next.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use feedmill_core::process::PerProcess;
use feedmill_core::{Error, Result};
use feedmill_formats::{Reading, fatal, is_fatal};
use feedmill_page::{OcrFormat, Page};
use feedmill_storage::{self as storage, Folder, Object, hide_secrets};

use super::files::part_number;
use super::{Corpus, Location, join};

/// Beyond this many bytes of parsed pages, some 25,000 of them, the oldest documents are let go.
const MOST_BYTES: usize = 256 << 20;

thread_local! {
    /// The buffer that this thread reads one document after another into.
    static BUFFER: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

pub struct Parsed {
    pub pages: Vec<Page>,
    /// The size of its files.
    pub stored_bytes: u64,
}

pub type ParseResult = Result<Arc<Parsed>>;

#[derive(Default)]
pub struct DocumentCache(PerProcess<Mutex<CacheState>>);

#[derive(Default)]
struct CacheState {
    /// Each document's place in `by_age`, and the outcome of its parse, for which others wait.
    documents: HashMap<usize, (u64, Arc<OnceLock<ParseResult>>)>,
    /// Each document, with its bytes.
    by_age: BTreeMap<u64, (usize, usize)>,
    arrivals: u64,
    bytes: usize,
}

impl CacheState {
    fn remove(&mut self, document: usize) {
        let held = self.documents.remove(&document).and_then(|(age, _)| self.by_age.remove(&age));
        self.bytes -= held.map_or(0, |(_, bytes)| bytes);
    }
}

impl DocumentCache {
    fn lock(&self) -> MutexGuard<'_, CacheState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get(&self, document: usize, parse: impl FnOnce() -> ParseResult) -> ParseResult {
        let (age, cell) = {
            let held = &mut *self.lock();
            held.arrivals += 1;
            held.documents.entry(document).or_insert((held.arrivals, Arc::default())).clone()
        };
        let outcome = cell.get_or_init(parse).clone();
        let held = &mut *self.lock();
        if outcome.as_ref().is_err_and(is_fatal) {
            held.remove(document);
        } else if held.documents.get(&document).is_some_and(|(other, _)| *other == age)
            && !held.by_age.contains_key(&age)
        {
            let pages = outcome.iter().flat_map(|parsed| &parsed.pages);
            let bytes = 512 + pages.map(Page::weight).sum::<usize>();
            while let Some(&(oldest, _)) =
                held.by_age.values().next().filter(|_| held.bytes + bytes > MOST_BYTES)
            {
                held.remove(oldest);
            }
            held.by_age.insert(age, (document, bytes));
            held.bytes += bytes;
        }
        outcome
    }

    /// Lets go of a document whose last page has been read.
    pub fn release(&self, document: usize) {
        self.lock().remove(document);
    }
}

impl Corpus {
    /// A document's pages. An error names its file, and is marked if it is the storage's.
    pub fn parsed(&self, document: usize) -> ParseResult {
        self.cache.get(document, || {
            let reading = &self.reading;
            let parsed = match &self.documents[document].stored {
                Location::Listed(parts) => parse(&self.files[parts.clone()], self.format, reading),
                Location::At(path) => {
                    find_parts(path).and_then(|parts| parse(&parts, None, reading))
                }
            };
            parsed.map_err(|error| self.in_document(document, error))
        })
    }

    /// Names the document's file: as the place, or in the cause if the place is a manifest's line.
    pub fn in_document(&self, document: usize, error: Error) -> Error {
        match &self.documents[document].stored {
            _ if error.place().is_some() => error,
            Location::Listed(parts) => error.in_file(&self.files[parts.start].path),
            Location::At(path) => error.within(hide_secrets(path)),
        }
    }
}

/// The file at `path`, or the numbered parts that a job wrote into the folder of that name.
pub fn find_parts(path: &str) -> Result<Vec<Object>> {
    let find = |path: &str| storage::find(Path::new(path)).map_err(fatal);
    if let Some(file) = find(path)? {
        return Ok(vec![file]);
    }
    let entries = Folder::new(path).and_then(|folder| folder.entries("")).unwrap_or_default();
    let mut numbers: Vec<_> = entries.iter().filter_map(|(name, _)| part_number(name)).collect();
    numbers.sort_unstable();
    let parts = numbers.iter().filter_map(|n| find(&join(path, &n.to_string())).transpose());
    let parts: Vec<_> = parts.collect::<Result<_>>()?;
    if parts.is_empty() {
        let help =
            "a reference leads from the manifest's folder, or from `textract_path` if it is set";
        return Err(Error::data("there is no such file").hint(help));
    }
    Ok(parts)
}

/// Without a `format`, the content tells.
fn parse(parts: &[Object], format: Option<OcrFormat>, reading: &Reading) -> ParseResult {
    let numbers = parts.iter().filter_map(|part| part_number(part.path.file_name()?.to_str()?));
    if let Some((due, _)) = (1..).zip(numbers).find(|(due, found)| due != found && parts.len() > 1)
    {
        return Err(Error::data(format!("the response is incomplete: its part {due} is missing")));
    }
    let mut buffer = BUFFER.take();
    let contents: Vec<_> = match parts {
        [file] => vec![reading.whole_text_in(file, &mut buffer)?],
        _ => {
            parts.iter().map(|part| Ok(reading.whole_text(part)?.into())).collect::<Result<_>>()?
        }
    };
    let contents: Vec<_> = contents.iter().map(|content| &**content).collect();
    let head = &contents[0][..contents[0].len().min(8 << 10)];
    let format = format.or_else(|| OcrFormat::detect(head)).unwrap_or(OcrFormat::Textract);
    let stored_bytes = parts.iter().map(|part| part.size).sum();
    let pages = format.parse(&contents);
    BUFFER.set(buffer);
    Ok(Arc::new(Parsed { pages: pages?, stored_bytes }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gets a document of about a third of the cache, and says whether it had to be parsed.
    fn parses(cache: &DocumentCache, document: usize) -> bool {
        let mut parsed = false;
        let pages = || vec![Page::default(); MOST_BYTES / 3 / Page::default().weight() - 9];
        let outcome = cache.get(document, || {
            parsed = true;
            Ok(Arc::new(Parsed { pages: pages(), stored_bytes: 0 }))
        });
        outcome.is_ok() && parsed
    }

    #[test]
    fn a_document_stays_until_it_is_released_or_room_runs_out() {
        let cache = DocumentCache::default();
        let parsed = [0, 1, 0, 2, 0, 3, 1, 0].map(|document| parses(&cache, document));
        assert_eq!(parsed, [true, true, false, true, false, true, false, true]);
        cache.release(3);
        assert!(parses(&cache, 3) && cache.lock().bytes <= MOST_BYTES);
    }
}
