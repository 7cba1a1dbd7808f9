//! Runs ops on a run of records.
//!
//! A bad record leaves a fault in its place, and the others go on as if it had never been there.
//! So the rows are the same whether faults are raised or skipped, and a state fits both.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::random::Key;
use feedmill_core::{Error, Fields, Result};
use feedmill_formats::{Entry, Piece, is_fatal};

use super::sheet::Sheet;
use crate::op::{Action, Context, GroupOp, Verdict, Visit};
use crate::plan::Node;
use crate::source::{Origin, Origins, Row, Source};
use crate::tally::Tally;

#[derive(Clone)]
pub(crate) enum Slot {
    Row(Row),
    Fault(Fault),
}

#[derive(Clone)]
pub(crate) struct Fault {
    pub error: Error,
    pub origin: Option<Origin>,
    /// Whether it ends the run even under `errors="skip"`.
    pub fatal: bool,
}

impl Fault {
    /// The error, with its file and line.
    pub fn located(self, source: &dyn Source) -> Error {
        match self.origin {
            Some(origin) => self.error.at(source.locate(origin)),
            None => self.error,
        }
    }
}

impl Slot {
    pub fn row(&self) -> Option<&Row> {
        if let Slot::Row(row) = self { Some(row) } else { None }
    }

    pub fn fault(&self) -> Option<&Fault> {
        if let Slot::Fault(fault) = self { Some(fault) } else { None }
    }
}

/// What ops run under.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    /// The key of the seed and the epoch.
    pub key: Key,
    pub seed: u64,
    pub epoch: u64,
    /// Whether the rows of a group are shuffled.
    pub shuffled: bool,
    pub mends_rows: bool,
    pub stop: &'a AtomicBool,
}

impl Scope<'_> {
    /// The key of one op's draws on one row.
    pub fn key_for(&self, node: &Node, id: u64) -> Key {
        Key(self.key.0 ^ node.key.0).with(id)
    }

    /// Puts the rows of a group in their order, given the key of the op that made them.
    pub fn shuffle_rows<T>(&self, key: Key, rows: &mut [T]) {
        if self.shuffled {
            key.named("rows").rng().shuffle(rows);
        }
    }

    /// What one op may use on one row.
    #[inline]
    pub fn context<'a>(&self, node: &Node, id: u64, tally: &'a mut Tally) -> Context<'a> {
        let visit = Visit { epoch: self.epoch, parts: [self.seed, node.key.0, id] };
        Context { key: self.key_for(node, id), tally, visit, mends_rows: self.mends_rows }
    }
}

/// A source record as a row or a fault. No entry stands for the piece's damage, if it has any.
pub(crate) fn decode(
    source: &dyn Source,
    (piece, entry): (&Piece, Option<&Entry>),
    wanted: &Fields,
    tally: &mut Tally,
) -> Option<Slot> {
    let decoded = match entry {
        Some(entry) => source.decode(piece, entry, wanted, tally),
        None => Err(piece.broken.clone()?),
    };
    tally.records += 1;
    tally.bytes += entry.map_or(0, |entry| source.stored_bytes(piece, entry));
    let origin = entry.map(|entry| Origin::of(piece, entry));
    let fault = |error: Error| {
        Slot::Fault(Fault { fatal: is_fatal(&error), error: error.in_step("read"), origin })
    };
    Some(decoded.map_or_else(fault, Slot::Row))
}

/// Runs a record op or a group op on `slots`. Other steps leave them alone.
pub(crate) fn apply(node: &Node, slots: &mut Vec<Slot>, scope: Scope, tally: &mut Tally) {
    match &node.action {
        Action::Record(op) => op.around(&mut || {
            each_row(node, slots, scope, tally, |row, cx| op.apply(&mut row.record, cx));
        }),
        Action::Images(run) => each_row(node, slots, scope, tally, |row, cx| {
            run.apply(&mut row.record, (scope, row.id), cx.tally).map(|()| Verdict::Keep)
        }),
        Action::Group(op) => {
            prepare(node, &**op, slots, scope, tally);
            *slots = combine(node, &**op, slots, scope, tally);
        }
        _ => {}
    }
}

/// As [`apply`], for an op whose rows go straight to `batch`. They may come as a sheet instead.
pub fn apply_last(
    node: &Node,
    slots: &mut Vec<Slot>,
    scope: Scope,
    tally: &mut Tally,
) -> Option<Arc<Sheet>> {
    if let Action::Group(op) = &node.action
        && let Some(cutter) = op.as_cutter()
    {
        prepare(node, &**op, slots, scope, tally);
        if let Some(sheet) = Sheet::cut((node, cutter), slots, scope, tally) {
            return Some(Arc::new(sheet));
        }
        *slots = combine(node, &**op, slots, scope, tally);
    } else {
        apply(node, slots, scope, tally);
    }
    None
}

fn prepare(node: &Node, op: &dyn GroupOp, slots: &mut Vec<Slot>, scope: Scope, tally: &mut Tally) {
    each_row(node, slots, scope, tally, |row, _| {
        op.prepare(&mut row.record).map(|()| Verdict::Keep)
    });
}

fn each_row(
    node: &Node,
    slots: &mut Vec<Slot>,
    scope: Scope,
    tally: &mut Tally,
    op: impl Fn(&mut Row, &mut Context) -> Result<Verdict>,
) {
    slots.retain_mut(|slot| {
        let Slot::Row(row) = slot else { return true };
        if scope.stop.load(Ordering::Relaxed) {
            return false;
        }
        let cx = &mut scope.context(node, row.id, tally);
        match op(row, cx) {
            Ok(verdict) => {
                tally.filtered += u64::from(verdict == Verdict::Drop);
                verdict == Verdict::Keep
            }
            Err(error) => {
                let fatal = error.kind() != feedmill_core::ErrorKind::Data;
                let (error, origin) =
                    (error.in_step(node.step.name()), row.origins.first().copied());
                *slot = Slot::Fault(Fault { error, origin, fatal });
                true
            }
        }
    });
}

/// The rows of a group. Each fault comes before the first row that uses a record after it.
fn combine(
    node: &Node,
    op: &dyn GroupOp,
    slots: &mut [Slot],
    scope: Scope,
    tally: &mut Tally,
) -> Vec<Slot> {
    let (mut rows, mut faults) = (Vec::with_capacity(slots.len()), Vec::new());
    for slot in slots {
        match slot {
            Slot::Row(row) => rows.push(row),
            Slot::Fault(fault) => faults.push((rows.len(), &*fault)),
        }
    }
    let id = rows.first().map_or(0, |row| row.id);
    let mut records: Vec<_> = rows.iter_mut().map(|row| &mut row.record).collect();
    let cx = &mut scope.context(node, id, tally);
    let mut made = op.combine(&mut records, cx);
    scope.shuffle_rows(cx.key, &mut made);
    if let Some(error) = op.failure() {
        let error = error.in_step(node.step.name());
        return vec![Slot::Fault(Fault { error, origin: None, fatal: true })];
    }
    let mut faults = faults.into_iter().peekable();
    let mut out = Vec::with_capacity(made.len());
    for (index, (record, sources)) in made.into_iter().enumerate() {
        while let Some((_, fault)) =
            faults.next_if(|(at, _)| sources.iter().any(|source| source >= at))
        {
            out.push(Slot::Fault(fault.clone()));
        }
        let mut origins = Origins::new();
        sources.iter().flat_map(|&source| &rows[source].origins).for_each(|&one| origins.push(one));
        out.push(Slot::Row(Row { record, id: Key(id).with(index as u64).0, origins, weight: 0 }));
    }
    out.extend(faults.map(|(_, fault)| Slot::Fault(fault.clone())));
    out
}
