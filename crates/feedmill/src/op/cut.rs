//! Group ops whose rows are runs of their documents' tokens.
//!
//! Such an op first decides what goes into each row, which takes little time and memory. The tokens
//! are copied later, when a row is wanted.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Element, Fields, Name, Record, Result};
use feedmill_text::pack::Span;

use super::draft::{Column, Draft, TokenRow};
use super::tokens::{INPUT_IDS, SENTENCE_ENDS, WORD_STARTS, flat};
use super::{Context, GroupOp, Made, TokenIds};

/// The token fields of a prepared record.
pub(crate) struct Document<'a> {
    pub ids: TokenIds<'a>,
    pub starts: Option<Cow<'a, [bool]>>,
    pub ends: Cow<'a, [u32]>,
}

impl<'a> Document<'a> {
    fn of(record: &'a Record) -> Document<'a> {
        Document {
            ids: TokenIds::Decoded(flat(record, &INPUT_IDS).unwrap_or_default().into()),
            starts: flat(record, &WORD_STARTS).map(Cow::from),
            ends: flat(record, &SENTENCE_ENDS).unwrap_or_default().into(),
        }
    }

    pub fn take(mut record: Record) -> Document<'static> {
        fn own<T: Element>(record: &mut Record, name: &Name) -> Option<Cow<'static, [T]>> {
            flat::<T>(record, name)?;
            record.remove(name)?.into_array().ok()?.into_vec().ok().map(Cow::from)
        }
        Document {
            ids: TokenIds::Decoded(own(&mut record, &INPUT_IDS).unwrap_or_default()),
            starts: own(&mut record, &WORD_STARTS),
            ends: own(&mut record, &SENTENCE_ENDS).unwrap_or_default(),
        }
    }
}

/// What goes into one row.
#[derive(Clone)]
pub(crate) struct Cut {
    spans: Range<u32>,
    pub label: bool,
}

/// The rows of a group.
#[derive(Default)]
pub(crate) struct Cuts {
    pub rows: Vec<Cut>,
    spans: Vec<Span>,
    /// Whether the rows get `word_starts`.
    pub words: bool,
}

impl Cuts {
    pub fn new(words: bool) -> Cuts {
        Cuts { words, ..Cuts::default() }
    }

    #[inline]
    pub fn push(&mut self, spans: impl IntoIterator<Item = Span>, label: bool) {
        let start = self.spans.len() as u32;
        self.spans.extend(spans);
        self.rows.push(Cut { spans: start..self.spans.len() as u32, label });
    }

    #[inline]
    pub fn spans(&self, row: usize) -> &[Span] {
        let Range { start, end } = self.rows[row].spans;
        &self.spans[start as usize..end as usize]
    }

    /// Lays out the spans in the order that the rows have come to be in.
    pub fn tidy(&mut self) {
        let mut spans = Vec::with_capacity(self.spans.len());
        for Cut { spans: own, .. } in &mut self.rows {
            let start = spans.len() as u32;
            own.clone().for_each(|at| spans.push(self.spans[at as usize].clone()));
            *own = start..spans.len() as u32;
        }
        self.spans = spans;
    }

    /// The documents that a row is made from.
    #[inline]
    pub fn sources(&self, row: usize) -> impl Iterator<Item = usize> {
        self.spans(row).chunk_by(|a, b| a.document == b.document).map(|run| run[0].document)
    }
}

/// A row's tokens being put together.
pub(crate) struct Tokens {
    ids: Vec<i32>,
    starts: Option<Vec<bool>>,
}

impl Tokens {
    #[inline(always)]
    pub fn begin(row: &mut Draft, words: bool) -> Tokens {
        row.clear();
        Tokens {
            ids: row.blank(Column::InputIds),
            starts: words.then(|| row.blank(Column::WordStarts)),
        }
    }

    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline(always)]
    pub fn push(&mut self, document: &Document, range: Range<usize>) {
        document.ids.append(range.clone(), &mut self.ids);
        match (&mut self.starts, &document.starts) {
            (Some(starts), Some(theirs)) => starts.extend_from_slice(&theirs[range]),
            (Some(starts), None) => starts.resize(self.ids.len(), true),
            (None, _) => {}
        }
    }

    /// Adds special tokens, each a word of its own.
    #[inline(always)]
    pub fn push_special(&mut self, ids: &[i32]) {
        // There are too few for a call to `memcpy` to pay.
        ids.iter().for_each(|&id| self.ids.push(id));
        if let Some(starts) = &mut self.starts {
            starts.resize(self.ids.len(), true);
        }
    }

    /// Adds `range` of a document that stands between `start` and `end`.
    #[inline(always)]
    pub fn push_wrapped(
        &mut self,
        [start, end]: [&[i32]; 2],
        document: &Document,
        range: &Range<usize>,
    ) {
        let part = |offset: usize, length: usize| {
            let within = |at: usize| at.saturating_sub(offset).min(length);
            within(range.start)..within(range.end)
        };
        self.push_special(&start[part(0, start.len())]);
        let length = document.ids.len();
        self.push(document, part(start.len(), length));
        self.push_special(&end[part(start.len() + length, end.len())]);
    }

    #[inline(always)]
    pub fn finish(self, row: &mut Draft) {
        row.put(Column::InputIds, self.ids);
        if let Some(starts) = self.starts {
            row.put(Column::WordStarts, starts);
        }
    }
}

/// The methods that it shares with [`GroupOp`] mean the same.
pub(crate) trait Cutter: Send + Sync {
    fn prepare(&self, record: &mut Record) -> Result<()>;

    fn cut(&self, documents: &[Document], cx: &mut Context) -> Cuts;

    /// Writes the row `at` of `cuts` over `row`.
    fn fill(&self, documents: &[Document], cuts: &Cuts, at: usize, row: &mut Draft);

    fn needs(&self) -> Fields;

    fn row_length(&self) -> usize;

    fn is_random(&self) -> bool {
        false
    }
}

/// A [`Cutter`] as a step.
pub(crate) struct Cutting(pub Arc<dyn Cutter>);

impl GroupOp for Cutting {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        self.0.prepare(record)
    }

    fn combine(&self, records: &mut [&mut Record], cx: &mut Context) -> Vec<Made> {
        let documents: Vec<_> = records.iter().map(|record| Document::of(record)).collect();
        let (cuts, mut draft) = (self.0.cut(&documents, cx), Draft::default());
        let make = |at| {
            self.0.fill(&documents, &cuts, at, &mut draft);
            (draft.to_record(), cuts.sources(at).collect())
        };
        (0..cuts.rows.len()).map(make).collect()
    }

    fn as_cutter(&self) -> Option<&Arc<dyn Cutter>> {
        Some(&self.0)
    }

    fn needs(&self) -> Fields {
        self.0.needs()
    }

    fn row_length(&self) -> usize {
        self.0.row_length()
    }

    fn is_random(&self) -> bool {
        self.0.is_random()
    }
}
