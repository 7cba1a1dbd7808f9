//! OCR output as a source of pages: files as they lie, or as a SageMaker manifest lists them.
//!
//! A document's pages are not known before it is parsed, so the source is streams: a part is a run
//! of items, read in order. An open stream keeps its document from one window to the next, and so a
//! document is parsed once however many windows it fills.

mod cache;
mod files;
mod images;
mod manifest;
mod open;
mod record;
mod stream;

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Error, Fields, Place, Record, Result, wording};
use feedmill_formats::{Entry, Piece, Reading, Stream};
use feedmill_op::Tally;
use feedmill_op::source::{Layout, Origin, RawEntry, Row, Source, StreamPart, describe, listing};
use feedmill_page::OcrFormat;
use feedmill_storage::{Object, expand_home, is_url};

use self::cache::DocumentCache;
use self::images::ImageFinder;
pub(crate) use self::open::{PageFiles, PagePlaces};
use self::record::DocumentPages;
use self::stream::PageStream;

/// Small documents are joined into about this many parts...
const PARTS: u64 = 256;

/// ...of no more than these stored bytes.
const PART_BYTES: u64 = 2 << 20;

pub(crate) struct Pages(Arc<Corpus>);

struct Corpus {
    /// The manifests, or else the documents' files. Origins name these.
    files: Vec<Object>,
    /// What the files hold, unless they are manifests.
    format: Option<OcrFormat>,
    reading: Reading,
    documents: Vec<OcrResult>,
    items: Vec<WorkItem>,
    /// The items of each stream: first in their own order, then with each document's together.
    runs: Vec<Vec<usize>>,
    /// How many of the runs are in the items' own order.
    ordered: usize,
    finder: ImageFinder,
    cache: DocumentCache,
    /// Whether any document is behind a network.
    remote_documents: bool,
    /// Whether any image may be behind a network.
    remote_images: bool,
}

/// One document, as an OCR engine has read it.
struct OcrResult {
    /// Its path below the root, which tells it from others wherever the root is.
    name: String,
    stored: Location,
    /// The last item that reads it.
    last_item: usize,
}

enum Location {
    /// These of the corpus's files, which are several if a job wrote it in parts.
    Listed(Range<usize>),
    /// What a manifest names, which is looked for when its turn comes.
    At(String),
}

/// A line of a manifest, or a document that was listed.
struct WorkItem {
    file: usize,
    /// 0 outside a manifest.
    line: u64,
    /// About how many stored bytes it stands for.
    weight: u64,
    request: Result<PageRequest>,
}

#[derive(Default)]
struct PageRequest {
    document: usize,
    /// The one page that is wanted, from 1.
    page: Option<usize>,
    /// Where its image is, if that is given.
    image: Option<String>,
    /// What each of its pages carries along.
    fields: Record,
}

impl WorkItem {
    fn document(&self) -> Option<usize> {
        self.request.as_ref().ok().map(|request| request.document)
    }
}

impl Pages {
    fn new(
        files: Vec<Object>,
        format: Option<OcrFormat>,
        documents: Vec<OcrResult>,
        items: Vec<WorkItem>,
        finder: ImageFinder,
        reading: &Reading,
    ) -> Pages {
        let mut order: Vec<_> = (0..items.len()).collect();
        let mut runs = cut(&order, &items);
        let ordered = runs.len();
        if !items.iter().filter_map(WorkItem::document).is_sorted() {
            order.sort_by_key(|&item| items[item].document());
            runs.extend(cut(&order, &items));
        }
        let remote_documents = documents.iter().any(|document| match &document.stored {
            Location::Listed(parts) => files[parts.start].is_remote(),
            Location::At(path) => is_url(path),
        });
        let mut named = items.iter().flat_map(|item| item.request.as_ref().ok()?.image.as_deref());
        let remote_images =
            finder.folder.as_deref().map_or(remote_documents, is_url) || named.any(is_url);
        Pages(Arc::new(Corpus {
            files,
            format,
            reading: reading.clone(),
            documents,
            items,
            runs,
            ordered,
            finder,
            cache: DocumentCache::default(),
            remote_documents,
            remote_images,
        }))
    }

    fn parts(&self, runs: Range<usize>) -> Layout {
        let part = |file| StreamPart {
            file,
            records: 0..u64::MAX,
            weight: self.weight(file),
            seeks: true,
        };
        Layout::Streams(runs.map(part).collect())
    }

    fn weight(&self, run: usize) -> u64 {
        self.0.runs[run].iter().map(|&item| self.0.items[item].weight).sum()
    }
}

/// Cuts `order` into runs, never between two items of one document.
fn cut(order: &[usize], items: &[WorkItem]) -> Vec<Vec<usize>> {
    let least = (items.iter().map(|item| item.weight).sum::<u64>() / PARTS).min(PART_BYTES);
    let (mut runs, mut filled) = (Vec::<Vec<usize>>::new(), u64::MAX);
    for same in order.chunk_by(|&a, &b| items[a].document() == items[b].document()) {
        let weight: u64 = same.iter().map(|&item| items[item].weight).sum();
        match runs.last_mut().filter(|_| filled < least) {
            Some(run) => {
                run.extend(same);
                filled += weight;
            }
            None => {
                runs.push(same.into());
                filled = weight;
            }
        }
    }
    runs
}

fn document_pages(piece: &Piece) -> Option<&DocumentPages> {
    (piece.rows.as_deref()? as &dyn Any).downcast_ref()
}

impl Source for Pages {
    fn layout(&self) -> Layout {
        self.parts(0..self.0.ordered)
    }

    fn layout_to_shuffle(&self) -> Option<Layout> {
        (self.0.ordered < self.0.runs.len()).then(|| self.parts(self.0.ordered..self.0.runs.len()))
    }

    fn is_remote(&self) -> bool {
        self.0.remote_documents
    }

    fn waits_to_decode(&self) -> bool {
        self.0.remote_images
    }

    fn stream(&self, run: usize, _: &Fields) -> Result<Box<dyn Stream>> {
        Ok(Box::new(PageStream::new(Arc::clone(&self.0), run)))
    }

    fn weigh(&self, run: usize, records: &Range<u64>) -> Result<u64> {
        let length = self.stream(run, &Fields::NONE)?.length()?.unwrap_or(u64::MAX);
        let taken = records.end.min(length).saturating_sub(records.start);
        Ok(feedmill_op::source::scale(self.weight(run), taken, length))
    }

    fn stored_bytes(&self, piece: &Piece, _: &Entry) -> u64 {
        document_pages(piece).map_or(0, DocumentPages::stored_bytes)
    }

    fn decode(&self, (piece, entry): RawEntry, wanted: &Fields, tally: &mut Tally) -> Result<Row> {
        let pages = document_pages(piece).ok_or_else(|| Error::data("the document is missing"))?;
        Ok(Row::read(pages.record(entry.offset, wanted, tally)?, piece, entry))
    }

    fn digest(&self, piece: &Piece, entry: &Entry) -> u64 {
        piece.rows.as_ref().map_or(0, |rows| rows.digest(entry.offset))
    }

    fn locate(&self, Origin { file, at, .. }: Origin) -> Place {
        let unit = if self.0.format.is_some() { "page" } else { "line" };
        Place { path: self.0.files[file as usize].path.clone(), position: Some((unit, at)) }
    }

    fn listing(&self) -> Vec<(String, u64)> {
        listing(self.0.files.iter())
    }

    fn describe(&self) -> String {
        let lines = wording::count(self.0.items.len() as u64, "line");
        let manifest = format!("SageMaker manifest, {lines}");
        describe(self.0.files.iter(), self.0.format.map_or(&manifest, |format| format.title()))
    }
}

/// `name` in `folder`, which may be a URL, or empty for the working directory.
fn join(folder: &str, name: &str) -> String {
    match folder {
        "" => name.into(),
        _ => format!("{}/{name}", folder.trim_end_matches('/')),
    }
}

/// The folder and the name of a path or a URL.
fn split(path: &str) -> (&str, &str) {
    match path.rfind(['/', std::path::MAIN_SEPARATOR]) {
        Some(at) => (&path[..at.max(1)], &path[at + 1..]),
        None => ("", path),
    }
}

/// A name without its last extension, and that extension in lower case.
fn stem_and_extension(name: &str) -> (&str, String) {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    (stem, extension.to_ascii_lowercase())
}

/// A folder that stays the same if the working directory changes.
fn anchored(folder: &str) -> String {
    let local = expand_home(if folder.is_empty() { "." } else { folder });
    match std::path::absolute(&local) {
        Ok(path) if !is_url(folder) => path.to_string_lossy().into(),
        _ => folder.into(),
    }
}
