//! A group's rows as cuts in its documents, and the writing of batches straight from those.
//!
//! No row is a record of its own here. Each is copied into one draft, finished there by the ops that
//! waited for the batch, and appended to the batch's arrays.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::prefetch::prefetch_start;
use feedmill_core::random::Key;
use feedmill_core::{Array, Filling, Record};

use super::Run;
use super::apply::{Scope, Slot};
use super::batcher::Rows;
use super::stack::MOST_RESERVED;
use crate::op::{Column, Cuts, Cutter, Document, Draft};
use crate::plan::Node;
use crate::source::{Origin, Origins, Row, RowOrigins};
use crate::tally::Tally;

/// How many rows before its turn a row is fetched.
const AHEAD: usize = 4;

pub struct Sheet {
    op: Arc<dyn Cutter>,
    documents: Vec<Document<'static>>,
    origins: Vec<Origins>,
    cuts: Cuts,
    pub epoch: u64,
    /// The first document's id.
    id: u64,
}

/// Some rows of a sheet.
pub type Strip = (Arc<Sheet>, Range<usize>);

impl Sheet {
    /// Takes the prepared rows of a group, unless a fault is among them.
    pub fn cut(
        (node, op): (&Node, &Arc<dyn Cutter>),
        slots: &mut Vec<Slot>,
        scope: Scope,
        tally: &mut Tally,
    ) -> Option<Sheet> {
        let id = slots.first()?.row()?.id;
        if slots.iter().any(|slot| slot.fault().is_some()) {
            return None;
        }
        let rows = std::mem::take(slots).into_iter().filter_map(|slot| match slot {
            Slot::Row(row) => Some((Document::take(row.record), row.origins)),
            Slot::Fault(_) => None,
        });
        Some(Sheet::new((node, op), (id, rows), scope, tally))
    }

    /// Cuts a group's documents, the first of which has this id.
    pub fn new(
        (node, op): (&Node, &Arc<dyn Cutter>),
        (id, documents): (u64, impl Iterator<Item = (Document<'static>, Origins)>),
        scope: Scope,
        tally: &mut Tally,
    ) -> Sheet {
        let (documents, origins): (Vec<_>, _) = documents.unzip();
        let cx = &mut scope.context(node, id, tally);
        let mut cuts = op.cut(&documents, cx);
        scope.shuffle_rows(cx.key, &mut cuts.rows);
        cuts.tidy();
        Sheet { op: Arc::clone(op), documents, origins, cuts, epoch: scope.epoch, id }
    }

    pub fn len(&self) -> usize {
        self.cuts.rows.len()
    }

    pub fn row_id(&self, at: usize) -> u64 {
        Key(self.id).with(at as u64).0
    }

    /// Starts to fetch a row's tokens, which have left the cache since they were made.
    #[inline]
    fn expect(&self, at: usize) {
        for span in if at < self.len() { self.cuts.spans(at) } else { &[] } {
            prefetch_start(self.documents[span.document].ids.bytes(&span.tokens));
        }
    }

    #[inline]
    fn origins(&self, at: usize) -> impl Iterator<Item = Origin> {
        self.cuts.sources(at).flat_map(|source| &self.origins[source]).copied()
    }

    /// These rows, as records.
    pub fn rows(&self, range: Range<usize>, rows: &mut Rows) {
        let mut draft = Draft::default();
        for at in range {
            self.op.fill(&self.documents, &self.cuts, at, &mut draft);
            let (record, id, origins) =
                (draft.to_record(), self.row_id(at), self.origins(at).collect());
            rows.push((self.epoch, Row { record, id, origins, weight: 0 }));
        }
    }
}

/// One field of a batch: its column, the items that each row has, and the rows so far.
type Field = (Column, usize, Filling);

/// The batch of the `count` rows in `strips`, and their origins. If anything is amiss it gives
/// `None` and counts nothing, and stacking the rows as records will tell what.
pub fn write(
    run: &Run,
    (strips, count): (&[Strip], usize),
    tally: &mut Tally,
) -> Option<(Record, RowOrigins)> {
    let batching = &run.plan.batching;
    let (ops, mut counted) = (batching.on_drafts.as_ref()?, *tally);
    let (mut draft, mut fields) = (Draft::default(), Vec::<Field>::new());
    let mut origins = RowOrigins::with_capacity(count);
    for (sheet, range) in strips {
        let scope = run.scope(sheet.epoch);
        for at in range.clone() {
            sheet.expect(at + AHEAD);
            sheet.op.fill(&sheet.documents, &sheet.cuts, at, &mut draft);
            let id = sheet.row_id(at);
            for (node, op) in batching.late.iter().zip(ops) {
                let finish = || op.finish(&mut draft, &mut scope.context(node, id, &mut counted));
                run.plan.meter.time_late(node, finish).ok()?;
            }
            if origins.len() == 0 {
                fields = begin(run, &draft, count)?;
            }
            if draft.columns().len() != fields.len() {
                return None;
            }
            for (&own, (column, length, data)) in draft.columns().iter().zip(&mut fields) {
                let items =
                    Some(draft.data(own)).filter(|items| own == *column && items.len() == *length);
                data.push(items?).ok()?;
            }
            origins.push(sheet.origins(at));
        }
    }
    let mut record = Record::with_capacity(fields.len());
    for (column, length, data) in fields {
        let shape = &[count, length][..if column.is_single() { 1 } else { 2 }];
        record.set(column.name(), Array::new(shape, data.finish()));
    }
    *tally = counted;
    Some((record, origins))
}

/// Empty fields for `count` rows like `first`.
fn begin(run: &Run, first: &Draft, count: usize) -> Option<Vec<Field>> {
    let casts = &run.plan.batching.casts;
    let field = |&column: &Column| {
        let (name, items) = (column.name(), first.data(column));
        let dtype = casts.iter().find(|cast| cast.0 == name).map_or(items.dtype(), |cast| cast.1);
        let room = items.len().saturating_mul(count).min(MOST_RESERVED / dtype.size());
        (column, items.len(), Filling::new(dtype, room))
    };
    let is_there = |name| first.columns().iter().any(|column| column.name() == name);
    casts
        .iter()
        .all(|cast| is_there(cast.0.clone()))
        .then(|| first.columns().iter().map(field).collect())
}
