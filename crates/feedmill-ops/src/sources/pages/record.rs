//! Makes the record of a page, and reads its image only then.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use feedmill_core::random::{Key, hash};
use feedmill_core::{Array, Data, Error, Fields, Record, Result, Value, wording};
use feedmill_formats::{RecordRun, fatal, is_fatal};
use feedmill_op::Tally;
use feedmill_op::source::digest_record;
use feedmill_storage::{self as storage, hide_secrets};

use super::cache::{ParseResult, Parsed};
use super::images::ImageFile;
use super::{Corpus, PageRequest};

/// What a page counts as in a window or a group, which so hold 1,024 and 32 of them. Its words take
/// less, and its image is read only when its group's turn comes.
pub const PAGE_WEIGHT: usize = 32 << 10;

/// The pages that one item stands for. A bad item stands for one bad record.
pub struct DocumentPages {
    corpus: Arc<Corpus>,
    item: usize,
    parsed: ParseResult,
    /// The indexes of the pages in their document.
    pages: Range<u64>,
}

impl DocumentPages {
    /// Fails only if the storage does.
    pub fn open(corpus: Arc<Corpus>, item: usize) -> Result<DocumentPages> {
        let request = corpus.items[item].request.as_ref().map_err(Error::clone);
        let opened = request.and_then(|request| {
            let parsed = corpus.parsed(request.document)?;
            match (request.page.map(|page| page as u64), parsed.pages.len() as u64) {
                (None, pages) => Ok((parsed, 0..pages)),
                (Some(page), pages) if page <= pages => Ok((parsed, page - 1..page)),
                (Some(page), pages) => {
                    let pages = wording::count(pages, "page");
                    let cause = format!("`page-num` is {page}, but the document has {pages}");
                    Err(corpus.in_document(request.document, Error::data(cause)))
                }
            }
        });
        match opened {
            Err(error) if is_fatal(&error) => Err(error),
            Err(error) => Ok(DocumentPages { corpus, item, parsed: Err(error), pages: 0..1 }),
            Ok((parsed, pages)) => Ok(DocumentPages { corpus, item, parsed: Ok(parsed), pages }),
        }
    }

    pub fn file(&self) -> usize {
        self.corpus.items[self.item].file
    }

    /// The number by which a record is named: its manifest's line, or else its page.
    pub fn number(&self, record: u64) -> u64 {
        match self.corpus.items[self.item].line {
            0 => record + 1,
            line => line,
        }
    }

    /// A page's share of its document's files.
    pub fn stored_bytes(&self) -> u64 {
        self.parsed.as_ref().map_or(0, |parsed| parsed.stored_bytes / parsed.pages.len() as u64)
    }

    /// Says that all its pages have been read.
    pub fn finish(&self) {
        let is_last = |&document: &usize| self.corpus.documents[document].last_item == self.item;
        if let Some(document) = self.corpus.items[self.item].document().filter(is_last) {
            self.corpus.cache.release(document);
        }
    }

    fn contents(&self) -> Result<(&PageRequest, &Parsed)> {
        let request = self.corpus.items[self.item].request.as_ref().map_err(Error::clone)?;
        Ok((request, self.parsed.as_ref().map_err(Error::clone)?))
    }

    pub fn record(&self, record: u64, wanted: &Fields, tally: &mut Tally) -> Result<Record> {
        let ((request, parsed), index) = (self.contents()?, record as u32 as usize);
        let page = &parsed.pages[index];
        tally.repaired_boxes += u64::from(page.repaired);
        let mut record = Record::with_capacity(12);
        for (name, value) in request.fields.iter().filter(|(name, _)| wanted.contains(name)) {
            record.set(name.clone(), value.clone());
        }
        let mut set = |name: &str, value: &dyn Fn() -> Value| {
            if wanted.contains(name) {
                record.set(name, value());
            }
        };
        set("document", &|| self.corpus.documents[request.document].name.as_str().into());
        set("page", &|| (index as i64 + 1).into());
        set("words", &|| Value::List(page.words().map(Value::from).collect()));
        let boxes = || Data::I32(page.boxes.as_flattened().into());
        set("boxes", &|| Array::new(&[page.boxes.len(), 4], boxes()).into());
        set("line_ids", &|| page.lines.clone().into());
        if let Some(size) = page.size {
            set("ocr_size", &|| size.to_vec().into());
        }
        if ["image", "image_path", "image_page"].iter().any(|name| wanted.contains(name)) {
            let scan = self.corpus.scan_of(request, &parsed.pages, index);
            let added = scan.and_then(|scan| self.add_image(scan, index, wanted, &mut record));
            added.map_err(|error| match self.corpus.format {
                Some(_) => error,
                None => self.corpus.in_document(request.document, error),
            })?;
        }
        Ok(record)
    }

    fn add_image(
        &self,
        scan: Option<ImageFile>,
        index: usize,
        wanted: &Fields,
        record: &mut Record,
    ) -> Result<()> {
        let Some(ImageFile { path, mut page, fetched, page_if_many }) = scan else { return Ok(()) };
        let shown = hide_secrets(&path);
        if fetched {
            let file = storage::find(Path::new(&path)).map_err(fatal)?.ok_or_else(|| {
                Error::data(format!("the image of page {} is missing: {shown}", index + 1))
            })?;
            if wanted.contains("image") || page_if_many.is_some() {
                let bytes = file.read_all().map_err(fatal)?;
                let has_many = |_: &usize| feedmill_image::page_count(&bytes).is_ok_and(|n| n > 1);
                page = page_if_many.filter(has_many).or(page);
                record.set("image", Value::Bytes(bytes));
            }
        }
        // A reference that is yet to be followed needs its signature.
        record.set("image_path", if fetched { shown } else { path.clone() });
        if let Some(page) = page {
            record.set("image_page", page as i64 + 1);
        }
        Ok(())
    }
}

/// A record is named by its manifest's line in the high half, and its page's index in the low.
impl RecordRun for DocumentPages {
    fn records(&self) -> Range<u64> {
        let line = self.corpus.items[self.item].line << 32;
        line + self.pages.start..line + self.pages.end
    }

    fn weight(&self, _: u64) -> usize {
        PAGE_WEIGHT
    }

    fn digest(&self, record: u64) -> u64 {
        let Ok((request, parsed)) = self.contents() else { return 0 };
        let page = &parsed.pages[record as u32 as usize];
        let corners = page.boxes.as_flattened().iter().zip(1u32..);
        let boxes = corners.fold(0u32, |sum, (&at, n)| sum.wrapping_add(n.wrapping_mul(at as u32)));
        Key(hash(page.text().as_bytes())).with(boxes.into()).with(digest_record(&request.fields)).0
    }

    fn decode(&self, record: u64, wanted: &Fields) -> Result<Record> {
        self.record(record, wanted, &mut Tally::default())
    }
}
