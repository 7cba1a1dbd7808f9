//! The plan of a group's rows, and the one gather that copies every column by it.

use std::ops::Range;

use super::{Sequences, TokenColumn};
use crate::prefetch::prefetch_start;
use crate::random::Rng;
use crate::{Element, Error, Result, with_items};

/// A document's tokens are prefetched this many rows before their turn.
const PREFETCH_ROWS: usize = 4;

/// A run of one document's tokens in a row, and the special tokens around it.
#[derive(Clone, Debug, Default)]
pub struct RowSpan {
    /// The document's index in its group.
    pub document: usize,
    /// The tokens within the document.
    pub tokens: Range<usize>,
    /// The special tokens before them, as places among the plan's special ids.
    pub before: Range<u32>,
    /// The special tokens after them, likewise.
    pub after: Range<u32>,
}

impl RowSpan {
    /// The number of tokens, with the special ones.
    #[inline]
    pub fn length(&self) -> usize {
        self.before.len() + self.tokens.len() + self.after.len()
    }
}

/// What a column holds at a special token, which no document has a value for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fill {
    /// This number.
    Number(i64),
    /// What the document's nearest token has, as suits a mask or a weight.
    Nearest,
    /// For labels that use this number for "no loss". If the document's labels are its own ids and
    /// the nearest token has one, the special token's id is its label. Otherwise it has none.
    Label(i64),
}

/// Which tokens of a group's documents go into which row.
#[derive(Default)]
pub struct RowPlan {
    /// Each row's places in `spans`, and its tag.
    rows: Vec<(Range<usize>, usize)>,
    spans: Vec<RowSpan>,
    special_ids: Vec<i32>,
    /// One for each column after that of the ids.
    fills: Vec<Fill>,
    longest: usize,
}

impl RowPlan {
    /// No rows yet. `fills` has an entry for each of the documents' columns after the first.
    pub fn new(special_ids: Vec<i32>, fills: Vec<Fill>) -> RowPlan {
        RowPlan { special_ids, fills, ..RowPlan::default() }
    }

    /// Adds a row. The `tag` is a number for the packer's own use, such as the row's label.
    #[inline]
    pub fn push(&mut self, spans: impl IntoIterator<Item = RowSpan>, tag: usize) {
        let (start, mut length) = (self.spans.len(), 0);
        for span in spans {
            length += span.length();
            self.spans.push(span);
        }
        self.longest = self.longest.max(length);
        self.rows.push((start..self.spans.len(), tag));
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The tokens in the longest row.
    pub fn longest(&self) -> usize {
        self.longest
    }

    /// The spans of one row.
    #[inline]
    pub fn spans(&self, row: usize) -> &[RowSpan] {
        &self.spans[self.rows[row].0.clone()]
    }

    /// The tag that a row was pushed with.
    #[inline]
    pub fn tag(&self, row: usize) -> usize {
        self.rows[row].1
    }

    /// The documents that a row is made from.
    #[inline]
    pub fn documents(&self, row: usize) -> impl Iterator<Item = usize> {
        self.spans(row).chunk_by(|a, b| a.document == b.document).map(|run| run[0].document)
    }

    /// The tokens in one row, with the special ones.
    #[inline]
    pub fn length(&self, row: usize) -> usize {
        self.spans(row).iter().map(RowSpan::length).sum()
    }

    /// Keeps the rows whose spans pass.
    pub fn retain(&mut self, keep: impl Fn(&[RowSpan]) -> bool) {
        self.rows.retain(|(spans, _)| keep(&self.spans[spans.clone()]));
    }

    /// Takes a document out of one row, which may leave it empty.
    pub fn remove(&mut self, row: usize, document: usize) {
        let own = &mut self.rows[row].0;
        let spans = &mut self.spans[own.clone()];
        spans.sort_by_key(|span| span.document == document);
        own.end -= spans.iter().filter(|span| span.document == document).count();
    }

    /// Permutes the rows. Their spans move too, so that a gather reads them in order.
    pub fn shuffle(&mut self, rng: &mut Rng) {
        rng.shuffle(&mut self.rows);
        let mut spans = Vec::with_capacity(self.spans.len());
        for (own, _) in &mut self.rows {
            let start = spans.len();
            own.clone().for_each(|at| spans.push(self.spans[at].clone()));
            *own = start..spans.len();
        }
        self.spans = spans;
    }

    #[inline]
    fn special(&self, places: &Range<u32>) -> &[i32] {
        &self.special_ids[places.start as usize..places.end as usize]
    }
}

impl Sequences {
    /// No rows yet, with the columns of `documents` and room for so many rows of `length` tokens.
    pub fn for_rows_of(documents: &Sequences, rows: usize, length: usize) -> Sequences {
        let columns = documents.columns.iter().map(|it| it.empty_like(rows, rows * length));
        Sequences { columns: columns.collect(), ..Sequences::default() }
    }

    /// Appends these `rows` of `plan`. Each also gets the other fields of its first document, and
    /// the images of all. A document that has images must be in its row whole.
    ///
    /// # Errors
    /// The documents have other columns than the rows that are here already.
    pub fn gather(&mut self, from: &Sequences, plan: &RowPlan, rows: Range<usize>) -> Result<()> {
        let is_alike = |(a, b): (&TokenColumn, &TokenColumn)| {
            a.name() == b.name()
                && (a.data.dtype(), a.entry_size()) == (b.data.dtype(), b.entry_size())
        };
        if self.columns.len() != from.columns.len()
            || !self.columns.iter().zip(&from.columns).all(is_alike)
            || self.count > 0 && self.documents.is_empty() != from.documents.is_empty()
        {
            return Err(Error::data("the rows do not have the same fields"));
        }
        if let Some((ids, others)) = self.columns.split_first_mut() {
            gather_ids(ids, &from.columns[0], plan, rows.clone());
            for ((column, source), &fill) in
                others.iter_mut().zip(&from.columns[1..]).zip(&plan.fills)
            {
                let carried = Carried { source, ids: &from.columns[0], fill, plan };
                with_items!(&mut column.data, items => carried.gather(items, rows.clone()));
                column.ends.extend_from_slice(&ids.ends[self.count..]);
            }
        }
        self.count += rows.len();
        if !from.documents.is_empty() {
            self.documents.extend(rows.map(|row| from.fields_of_row(plan.spans(row))));
        }
        Ok(())
    }
}

fn gather_ids(out: &mut TokenColumn, from: &TokenColumn, plan: &RowPlan, rows: Range<usize>) {
    let documents = i32::items(&from.data).expect("a packer's first column holds `int32` ids");
    let run = |span: &RowSpan| &documents[from.range(span.document)][span.tokens.clone()];
    let ids = i32::items_mut(&mut out.data).expect("the ids are gathered as `int32`");
    for row in rows {
        // The documents have left the cache since they were made.
        if row + PREFETCH_ROWS < plan.row_count() {
            plan.spans(row + PREFETCH_ROWS).iter().for_each(|span| prefetch_start(run(span)));
        }
        for span in plan.spans(row) {
            // Special tokens are too few for a call to `memcpy` to pay.
            plan.special(&span.before).iter().for_each(|&id| ids.push(id));
            ids.extend_from_slice(run(span));
            plan.special(&span.after).iter().for_each(|&id| ids.push(id));
        }
        out.ends.push(ids.len());
    }
}

/// A column that travels with the ids.
struct Carried<'a> {
    source: &'a TokenColumn,
    ids: &'a TokenColumn,
    fill: Fill,
    plan: &'a RowPlan,
}

impl Carried<'_> {
    fn gather<T: Element>(&self, out: &mut Vec<T>, rows: Range<usize>) {
        let items = T::items(&self.source.data).expect("the columns are alike");
        let size = self.source.entry_size();
        for span in rows.flat_map(|row| self.plan.spans(row)) {
            let entries = self.source.range(span.document);
            let document = &items[entries.start * size..entries.end * size];
            let fill = |out: &mut Vec<T>, places: &Range<u32>, nearest: usize| {
                for &id in self.plan.special(places) {
                    let nearest = &document[nearest * size..][..size];
                    match self.fill {
                        Fill::Nearest => out.extend_from_slice(nearest),
                        Fill::Label(ignored) if self.predicts(document, span, nearest, ignored) => {
                            out.push(T::from_i64(id.into()));
                        }
                        Fill::Number(number) | Fill::Label(number) => {
                            out.resize(out.len() + size, T::from_i64(number));
                        }
                    }
                }
            };
            fill(out, &span.before, span.tokens.start.min(entries.len() - 1));
            out.extend_from_slice(&document[span.tokens.start * size..span.tokens.end * size]);
            fill(out, &span.after, span.tokens.end.saturating_sub(1));
        }
    }

    /// Whether a document's `labels` are its own ids, and the `nearest` of them counts.
    fn predicts<T: Element>(
        &self,
        labels: &[T],
        span: &RowSpan,
        nearest: &[T],
        ignored: i64,
    ) -> bool {
        let ids =
            i32::items(&self.ids.data).map_or(&[][..], |ids| &ids[self.ids.range(span.document)]);
        let agrees = |(label, &id): (&T, &i32)| [ignored, id.into()].contains(&label.to_i64());
        // A short span could agree by chance, and the whole document would take quadratic time.
        let sample = span.tokens.start.saturating_sub(64)..span.tokens.end + 64;
        let mut pairs = labels.iter().zip(ids).take(sample.end).skip(sample.start);
        matches!(nearest, [label] if label.to_i64() != ignored) && pairs.all(agrees)
    }
}
