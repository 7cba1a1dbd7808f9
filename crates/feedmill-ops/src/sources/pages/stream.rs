//! Reads a run of items in order, a document at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use feedmill_core::Result;
use feedmill_formats::{Entry, Keep, Piece, RecordRun, Stream, is_fatal};
use feedmill_storage::fetch_all;

use super::Corpus;
use super::record::{DocumentPages, PAGE_WEIGHT};

/// How many remote documents are fetched side by side.
const AHEAD: usize = 16;

pub struct PageStream {
    corpus: Arc<Corpus>,
    run: usize,
    /// How many of the run's items have been opened.
    opened: usize,
    /// Those of them that are not read to their end, and how many pages of the first are.
    open: VecDeque<Arc<DocumentPages>>,
    done: u64,
    records: u64,
}

impl PageStream {
    pub fn new(corpus: Arc<Corpus>, run: usize) -> PageStream {
        PageStream { corpus, run, opened: 0, open: VecDeque::new(), done: 0, records: 0 }
    }

    fn open(&self, items: &[usize]) -> Result<Vec<Arc<DocumentPages>>> {
        // The lines of one document would only wait for the first.
        let document = |item: usize| self.corpus.items[item].document();
        let groups: Vec<_> = items.chunk_by(|&a, &b| document(a) == document(b)).collect();
        let opened = fetch_all(self.corpus.remote_documents, &groups, |items| {
            let open = |&item| DocumentPages::open(Arc::clone(&self.corpus), item).map(Arc::new);
            items.iter().map(open).collect::<Result<Vec<_>>>()
        })?;
        Ok(opened.concat())
    }
}

impl Stream for PageStream {
    fn records(&self) -> u64 {
        self.records
    }

    fn offset(&self) -> u64 {
        self.records * PAGE_WEIGHT as u64
    }

    fn ended(&self) -> bool {
        self.open.is_empty() && self.opened == self.corpus.runs[self.run].len()
    }

    fn read(&mut self, bytes: usize, end: u64, keep: Keep) -> Result<Piece> {
        let wanted = (bytes.div_ceil(PAGE_WEIGHT) as u64).min(end.saturating_sub(self.records));
        if self.open.is_empty() {
            let rest = &self.corpus.runs[self.run][self.opened..];
            let ahead = if self.corpus.remote_documents { AHEAD } else { 1 };
            self.open = self.open(&rest[..rest.len().min(ahead)])?.into();
            self.opened += self.open.len();
        }
        let Some(pages) = self.open.front().cloned() else { return Ok(Piece::default()) };
        let left = pages.records().start + self.done..pages.records().end;
        let taken = wanted.clamp(1, left.end - left.start);
        let entry = |offset| Entry { offset, line: pages.number(offset), bytes: 0..PAGE_WEIGHT };
        let kept = (0..taken)
            .filter(|at| keep(self.records + at, (self.records + at) * PAGE_WEIGHT as u64));
        let entries = kept.map(|at| entry(left.start + at)).collect();
        self.records += taken;
        self.done += taken;
        if left.start + taken == left.end {
            pages.finish();
            self.open.pop_front();
            self.done = 0;
        }
        Ok(Piece { file: pages.file(), entries, rows: Some(pages), ..Piece::default() })
    }

    fn length(&self) -> Result<Option<u64>> {
        let pages = |&item: &usize| match &self.corpus.items[item].request {
            Ok(request) if request.page.is_none() => match self.corpus.parsed(request.document) {
                Err(error) if is_fatal(&error) => Err(error),
                parsed => Ok(parsed.map_or(1, |parsed| parsed.pages.len() as u64)),
            },
            _ => Ok(1),
        };
        let items = &self.corpus.runs[self.run];
        Ok(Some(fetch_all(self.corpus.remote_documents, items, pages)?.into_iter().sum()))
    }
}
