//! Runs ops on a run of records.
//!
//! A bad record leaves a fault in its place, and the others go on as if it had never been there.
//! So the rows are the same whether faults are raised or skipped, and a state fits both.

mod batch_builder;
mod damage;
mod images;
mod packed;
mod runs;

use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::random::{GOLDEN, Key};
use feedmill_core::{Error, ErrorKind, Fields, Record, Result};
use feedmill_formats::{Entry, Piece, is_fatal};
use feedmill_op::source::{Origin, Row, Source};
use feedmill_op::{Action, Context, Node, Tally, Verdict, Visit};

pub use self::batch_builder::BatchBuilder;
pub use self::packed::{GroupBuilder, PackedRows, gather, unpack};
pub use self::runs::part_id;
use crate::cursor::Kept;
use crate::meter::{Fusion, FusionLog};

/// A place in a chunk.
#[derive(Clone)]
pub enum Slot {
    Row(Row),
    /// Rows that a packer has planned. Only `batch` and a `mix` before it take these.
    Packed(PackedRows),
    Fault(Fault),
}

#[derive(Clone)]
pub struct Fault {
    pub error: Error,
    pub origin: Option<Origin>,
    /// Whether it ends the run even under `errors="skip"`.
    pub fatal: bool,
    /// Whether it has no slot of its own, because its record was only a part of a planned row.
    pub is_aside: bool,
}

impl Fault {
    /// A fault that takes its record's slot.
    pub fn new(error: Error, origin: Option<Origin>, fatal: bool) -> Fault {
        Fault { error, origin, fatal, is_aside: false }
    }

    /// The failure of one record in the step of `node`. Only one of the data can be skipped.
    fn of(node: &Node, error: Error, origin: Option<Origin>) -> Fault {
        let fatal = error.kind() != ErrorKind::Data || is_fatal(&error);
        Fault::new(error.in_step(node.step.name()), origin, fatal)
    }

    /// The error, with its file and line.
    pub fn located(self, source: &dyn Source) -> Error {
        match self.origin {
            Some(origin) => self.error.at(source.locate(origin)),
            None => self.error,
        }
    }
}

impl Slot {
    /// A failure that ends the run, and belongs to no record.
    pub fn fatal(error: Error) -> Slot {
        Slot::Fault(Fault::new(error, None, true))
    }

    /// How many rows or faults it stands for.
    pub fn count(&self) -> usize {
        if let Slot::Packed(rows) = self { rows.count() } else { 1 }
    }

    pub fn row(&self) -> Option<&Row> {
        if let Slot::Row(row) = self { Some(row) } else { None }
    }

    pub fn fault(&self) -> Option<&Fault> {
        if let Slot::Fault(fault) = self { Some(fault) } else { None }
    }
}

/// What ops run under.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    /// The key of the seed and the epoch.
    pub key: Key,
    pub seed: u64,
    pub epoch: u64,
    /// Whether the rows of a group are shuffled.
    pub shuffled: bool,
    pub mends_rows: bool,
    /// Whether bad records are skipped.
    pub skips: bool,
    /// What an edit has left of the group, if it was open then.
    pub kept: &'a [Kept],
    pub stop: &'a AtomicBool,
    pub fusions: &'a FusionLog,
}

impl Scope<'_> {
    /// The scope of ops that run outside any epoch.
    pub fn outside() -> Scope<'static> {
        static NEVER: AtomicBool = AtomicBool::new(false);
        static UNREAD: FusionLog = FusionLog::new();
        let (key, kept, stop, fusions) = (Key(0), &[], &NEVER, &UNREAD);
        Scope {
            key,
            seed: 0,
            epoch: 0,
            shuffled: false,
            mends_rows: true,
            skips: false,
            kept,
            stop,
            fusions,
        }
    }

    /// The same run's scope in another epoch.
    #[must_use]
    pub fn in_epoch(self, epoch: u64) -> Self {
        Scope { key: Key::new(self.seed).with(epoch), epoch, ..self }
    }

    /// The key of one op's draws on one row.
    pub fn key_for(&self, node: &Node, id: u64) -> Key {
        Key(self.key.0 ^ node.key.0).with(id)
    }

    /// What one op may use on one row.
    #[inline]
    pub fn context<'a>(&self, node: &'a Node, id: u64, tally: &'a mut Tally) -> Context<'a> {
        let visit = Visit { epoch: self.epoch, parts: [self.seed, node.key.0, id] };
        Context {
            key: self.key_for(node, id),
            tally,
            schema: &node.schema,
            visit,
            mends_rows: self.mends_rows,
            file: None,
        }
    }

    /// Runs a map on one record, or on a batch, of this `id`.
    pub fn map(self, node: &Node, row: &mut Record, id: u64, tally: &mut Tally) -> Result<Verdict> {
        let applied = match (&node.action, node.any_map()) {
            (Action::Images(run), _) => self.images(run, row, id),
            (_, Some(op)) => op.apply(row, &mut self.context(node, id, tally)),
            _ => Ok(Verdict::Keep),
        };
        applied.map_err(|error| error.in_step(node.step.name()))
    }
}

/// The id that a row is handed over under. It differs by epoch, so that copies in a cache draw apart.
#[inline]
pub fn output_id(epoch: u64, row: u64) -> u64 {
    row.wrapping_add(epoch.wrapping_mul(GOLDEN))
}

/// The row's own id, from its [`output_id`].
pub fn record_of_output(epoch: u64, output: u64) -> u64 {
    output.wrapping_sub(epoch.wrapping_mul(GOLDEN))
}

/// Takes out the faults that have no slot of their own.
pub fn take_aside(slots: &mut Vec<Slot>) -> impl Iterator<Item = Fault> {
    let aside = slots.extract_if(.., |slot| slot.fault().is_some_and(|fault| fault.is_aside));
    aside.filter_map(|slot| slot.fault().cloned())
}

/// A source record as a row or a fault. No entry stands for the piece's damage, if it has any.
pub fn decode(
    source: &dyn Source,
    (piece, entry): (&Piece, Option<&Entry>),
    wanted: &Fields,
    tally: &mut Tally,
) -> Option<Slot> {
    let decoded = match entry {
        Some(entry) => source.decode((piece, entry), wanted, tally),
        None => Err(piece.broken.clone()?),
    };
    tally.records += 1;
    tally.bytes += entry.map_or(0, |entry| source.stored_bytes(piece, entry));
    let origin = entry.map(|entry| Origin::of(piece, entry));
    let fault = |error: Error| {
        let fatal = is_fatal(&error);
        Slot::Fault(Fault::new(error.in_step("read"), origin, fatal))
    };
    Some(decoded.map_or_else(fault, Slot::Row))
}

/// Runs a map, an image op or a packer on `slots`, and leaves records. Other steps do nothing.
pub fn apply(node: &Node, slots: &mut Vec<Slot>, scope: Scope, tally: &mut Tally) {
    if node.joined.is_some() {
        scope.fusions.note(Fusion::JoinedMaps);
    }
    match &node.action {
        Action::Map(op) if let Some(op) = op.as_run_map() => {
            runs::map_run((node, op), slots, scope, tally);
        }
        Action::Map(_) | Action::Image(_) | Action::Images(_) => {
            map_rows(node, slots, scope, tally)
        }
        Action::Pack(_) => {
            let mut group = GroupBuilder::new(node);
            group.add(slots);
            *slots = unpack(group.plan(scope, tally));
        }
        _ => {}
    }
}

fn map_rows(node: &Node, slots: &mut Vec<Slot>, scope: Scope, tally: &mut Tally) {
    slots.retain_mut(|slot| {
        let Slot::Row(row) = slot else { return true };
        if scope.stop.load(Ordering::Relaxed) {
            return false;
        }
        let applied = match &node.action {
            Action::Map(op) => {
                let file = row.origins.first().map(|origin| origin.file);
                op.apply(
                    &mut row.record,
                    &mut Context { file, ..scope.context(node, row.id, tally) },
                )
            }
            _ => scope.map(node, &mut row.record, row.id, tally),
        };
        match applied {
            Ok(Verdict::Keep) => {}
            Ok(Verdict::Drop) => {
                tally.filtered += 1;
                return false;
            }
            Err(error) => *slot = Slot::Fault(Fault::of(node, error, row.origins.first().copied())),
        }
        true
    });
}
