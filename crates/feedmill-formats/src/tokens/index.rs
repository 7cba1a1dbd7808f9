//! Where a file's documents start, from an index that stays in its own file and is read by pages.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use feedmill_core::process::PerProcess;
use feedmill_core::{Error, Result};
use feedmill_storage::{Object, RandomAccess, fatal};

use super::megatron::MegatronIndex;

/// The documents in a page.
const PAGE: u64 = 256;

/// The documents whose pages a process keeps, at 8 bytes each. Of the others it keeps each page's
/// first start, so that a row costs one more read.
static KEPT_DOCUMENTS: AtomicU64 = AtomicU64::new(8 << 20);

pub(super) enum IndexKind {
    /// After so many bytes, each document's start and then the last one's end.
    Starts(u64),
    /// Each document's end.
    Ends,
    Megatron(MegatronIndex),
}

pub(super) struct Index {
    pub file: RandomAccess,
    pub kind: IndexKind,
    pub documents: u64,
    tokens: u64,
    cache: PerProcess<OnceLock<Cache>>,
}

struct Cache {
    /// Each page's first start plus one, or 0 if it is not known yet.
    firsts: Box<[AtomicU64]>,
    /// Empty if the process keeps too many already.
    pages: Box<[OnceLock<Box<[u64]>>]>,
}

impl Drop for Cache {
    fn drop(&mut self) {
        KEPT_DOCUMENTS.fetch_add(self.pages.len() as u64 * PAGE, Relaxed);
    }
}

/// `count` little-endian numbers of 8 bytes, from the byte `start` of `file`.
pub(super) fn numbers(file: &RandomAccess, start: u64, count: u64) -> Result<Vec<u64>> {
    let mut bytes = vec![0; 8 * count as usize];
    file.read_at(start, &mut bytes)?;
    Ok(bytes.as_chunks().0.iter().map(|&number| u64::from_le_bytes(number)).collect())
}

/// The error for an `index` that does not fit its ids.
pub(super) fn disagrees(index: &Object, how: impl std::fmt::Display) -> Error {
    let error = Error::data(format!("the index disagrees with its data: {how}"));
    fatal(error.in_file(&index.path).hint("copy both files again, from the same run"))
}

impl Index {
    pub fn new(file: RandomAccess, kind: IndexKind, documents: u64, tokens: u64) -> Index {
        Index { file, kind, documents, tokens, cache: PerProcess::new() }
    }

    pub fn of_starts(file: Object, header: u64, documents: u64, tokens: u64) -> Index {
        Index::new(RandomAccess::new(file), IndexKind::Starts(header), documents, tokens)
    }

    /// The start of each of these `documents`, and then the end of the last.
    pub fn read(&self, documents: Range<u64>) -> Result<Vec<u64>> {
        let (Range { start, end }, file) = (documents, &self.file);
        let starts = match &self.kind {
            IndexKind::Starts(header) => numbers(file, header + 8 * start, end - start + 1)?,
            IndexKind::Ends if start == 0 => [vec![0], numbers(file, 0, end)?].concat(),
            IndexKind::Ends => numbers(file, 8 * (start - 1), end - start + 1)?,
            IndexKind::Megatron(index) => index.document_starts(file, start..end)?,
        };
        let last = starts[starts.len() - 1];
        let covers = (start > 0 || starts[0] == 0) && (end < self.documents || last == self.tokens);
        if covers && starts.is_sorted() && last <= self.tokens {
            return Ok(starts);
        }
        let how =
            format!("the bounds of documents {} to {end} are out of order or range", start + 1);
        Err(disagrees(&file.object, how))
    }

    fn page_count(&self) -> u64 {
        self.documents.div_ceil(PAGE).max(1)
    }

    fn cache(&self) -> &Cache {
        self.cache.get_or_init(|| {
            let pages = self.page_count();
            let room = |left: u64| left.checked_sub(pages * PAGE);
            let kept = KEPT_DOCUMENTS.fetch_update(Relaxed, Relaxed, room).map_or(0, |_| pages);
            Cache {
                firsts: (0..=pages).map(|_| AtomicU64::new(0)).collect(),
                pages: (0..kept).map(|_| OnceLock::new()).collect(),
            }
        })
    }

    /// What [`Index::read`] gives for the documents of one page.
    fn page<'a>(&self, cache: &'a Cache, page: u64) -> Result<Cow<'a, [u64]>> {
        let slot = cache.pages.get(page as usize);
        if let Some(kept) = slot.and_then(OnceLock::get) {
            return Ok(Cow::Borrowed(kept));
        }
        let starts = self.read(page * PAGE..self.documents.min((page + 1) * PAGE))?;
        cache.firsts[page as usize].store(starts[0] + 1, Relaxed);
        cache.firsts[page as usize + 1].store(starts[starts.len() - 1] + 1, Relaxed);
        Ok(match slot {
            Some(slot) => Cow::Borrowed(slot.get_or_init(|| starts.into())),
            None => Cow::Owned(starts),
        })
    }

    /// The last page whose first document lies at or before `at`, on a line on which each document has
    /// so many places `added`.
    fn find_page(&self, cache: &Cache, added: u64, at: u64) -> Result<u64> {
        let (mut low, mut high) =
            ((0, 0), (self.page_count(), self.tokens + added * self.documents));
        let mut probes = 0;
        while high.0 - low.0 > 1 {
            // Documents are spread about evenly, so a guess saves most reads. Halving bounds the rest.
            probes += 1;
            let share = (at - low.1) as f64 / high.1.saturating_sub(low.1).max(1) as f64;
            let step = (high.0 - low.0) as f64 * if probes % 4 == 0 { 0.5 } else { share };
            let page = (low.0 + step as u64).clamp(low.0 + 1, high.0 - 1);
            let first = match cache.firsts[page as usize].load(Relaxed) {
                0 => self.page(cache, page)?[0],
                known => known - 1,
            };
            let probe = (page, first + added * page * PAGE);
            *(if probe.1 <= at { &mut low } else { &mut high }) = probe;
        }
        Ok(low.0)
    }

    /// Passes `visit` the number and the tokens of each document that has a place in `range`, on a
    /// line on which each document has so many places `added`.
    pub fn visit(
        &self,
        added: u64,
        range: Range<u64>,
        mut visit: impl FnMut(u64, Range<u64>),
    ) -> Result<()> {
        let cache = self.cache();
        for page in self.find_page(cache, added, range.start)?..self.page_count() {
            let (starts, first) = (self.page(cache, page)?, page * PAGE);
            let place = |at: usize| starts[at] + added * (first + at as u64);
            let (mut at, mut beyond) = (0, starts.len() - 1);
            while at < beyond {
                let middle = at.midpoint(beyond);
                if place(middle + 1) <= range.start { at = middle + 1 } else { beyond = middle }
            }
            for at in (at..starts.len() - 1).take_while(|&at| place(at) < range.end) {
                visit(first + at as u64, starts[at]..starts[at + 1]);
            }
            if place(starts.len() - 1) >= range.end {
                break;
            }
        }
        Ok(())
    }
}
