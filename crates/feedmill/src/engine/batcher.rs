//! Decides which rows of a lane go into which batch, and where the lane stands after each.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use feedmill_core::{Error, Result};

use super::Run;
use super::apply::{Fault, Slot};
use super::chunk::{Chunk, Item};
use super::mark::{Group, Mark};
use super::reader::Closed;
use super::sheet::Strip;
use crate::op::Remainder;
use crate::options::OnError;
use crate::source::Row;
use crate::state::Budgets;
use crate::tally::Tally;

/// About how many bytes of batches one task writes.
pub const BUNDLE_BYTES: usize = 4 << 20;

/// Of the bad records behind one batch, this many are logged. All are counted.
const MOST_LOGGED: usize = 1000;

/// An endless lane is given up after empty epochs that add up to any of these. One is not enough,
/// since a small share, or a random filter, may come out empty by chance.
const BARREN: Barren = Barren { epochs: 100, records: 10_000, bytes: 32 << 20 };

/// What a lane sends: a batch, in the form `B`, or its end.
pub(crate) enum Message<B> {
    Batch(B, Mark, Notes),
    End(Notes),
    Failed(Error),
}

/// What happened since the last message.
#[derive(Default)]
pub(crate) struct Notes {
    pub tally: Tally,
    /// The bad records that were skipped.
    pub skipped: Vec<Error>,
    /// How many rows reached `batch`, whether or not they were handed over.
    pub arrived: u64,
}

impl Notes {
    /// Adds `other`'s counts, and its first bad record if there is none yet.
    pub fn absorb(&mut self, other: &Notes) {
        self.tally += other.tally;
        self.arrived += other.arrived;
        if self.skipped.is_empty() {
            self.skipped.extend(other.skipped.first().cloned());
        }
    }
}

/// A batch's rows, each with its epoch.
pub type Rows = Vec<(u64, Row)>;

/// What a batch is to be written from: rows of sheets, and then other rows.
#[derive(Default)]
pub struct Planned {
    pub strips: Vec<Strip>,
    pub rows: Rows,
    /// The number of both.
    pub count: usize,
}

#[derive(Default)]
struct Barren {
    epochs: u64,
    records: u64,
    bytes: u64,
}

pub(crate) struct Batcher<I> {
    run: Arc<Run>,
    lane: usize,
    items: I,
    closed: Closed,
    /// The size of the last batch written, which tells how many make a task. Until then, the worst.
    batch_bytes: Arc<AtomicUsize>,
    budgets: Budgets,
    /// The epoch, the group, and the slots of it that are not taken yet, with their indexes.
    epoch: u64,
    group: Option<Arc<Group>>,
    slots: std::iter::Enumerate<std::vec::IntoIter<Slot>>,
    /// The same for a group that is a sheet.
    strip: Option<Strip>,
    planned: Planned,
    /// The group of the last planned row, and how many of its slots are taken.
    last: Option<(Arc<Group>, usize)>,
    notes: Notes,
    /// Whether the epoch has brought the lane any closer to a batch.
    advanced: bool,
    empty_epochs: u64,
    ready: Vec<Message<Planned>>,
    ended: bool,
}

impl<I: Iterator<Item = Result<Item>>> Batcher<I> {
    pub fn new(run: Arc<Run>, (lane, budgets): (usize, Budgets), closed: Closed, items: I) -> Self {
        Batcher {
            run,
            lane,
            items,
            closed,
            batch_bytes: Arc::new(AtomicUsize::new(usize::MAX)),
            budgets,
            epoch: 0,
            group: None,
            slots: Vec::new().into_iter().enumerate(),
            strip: None,
            planned: Planned::default(),
            last: None,
            notes: Notes::default(),
            advanced: false,
            empty_epochs: 0,
            ready: Vec::new(),
            ended: false,
        }
    }

    pub fn batch_bytes(&self) -> Arc<AtomicUsize> {
        Arc::clone(&self.batch_bytes)
    }

    fn finish(&mut self, message: Message<Planned>) {
        self.ready.push(message);
        self.ended = true;
    }

    /// What a counter of batches has left.
    fn left(&self, index: usize) -> u64 {
        let counter = self.run.plan.counters[index];
        let saved = self.budgets.left(index, counter.scope(self.epoch));
        saved.unwrap_or(counter.share(self.lane, self.run.lanes))
    }

    /// Whether a `take` after `batch` wants no more of this epoch. Ends the lane if it wants none.
    fn satisfied(&mut self) -> bool {
        let plan = Arc::clone(&self.run.plan);
        let spent = |&&index: &&usize| plan.counters[index].takes && self.left(index) == 0;
        let Some(&index) = plan.batching.counters.iter().rfind(spent) else { return false };
        let scope = plan.counters[index].scope(self.epoch);
        self.closed.close(scope);
        (self.slots, self.strip) = (Vec::new().into_iter().enumerate(), None);
        if scope.is_none() {
            let notes = std::mem::take(&mut self.notes);
            self.finish(Message::End(notes));
        }
        true
    }

    fn open(&mut self, chunk: Chunk) {
        self.epoch = chunk.epoch;
        if self.satisfied() {
            return;
        }
        self.notes.tally += chunk.tally;
        for (index, budget) in chunk.budgets.iter().enumerate().filter(|_| chunk.replay.is_none()) {
            let Some([before, after]) = *budget else { continue };
            let counter = self.run.plan.counters[index];
            self.budgets.set(index, counter.scope(chunk.epoch), after);
            self.advanced |= !counter.per_epoch && after < before;
        }
        self.group = Group::of(&chunk);
        let room = MOST_LOGGED.saturating_sub(self.notes.skipped.len());
        self.notes.skipped.extend(chunk.skipped.into_iter().take(room));
        self.slots = chunk.slots.into_iter().enumerate();
        let taken = chunk.replay.map_or(0, |progress| progress.rows);
        if taken > chunk.sheet.as_ref().map_or(self.slots.len(), |sheet| sheet.len()) {
            let cause = "the state has passed more rows than its open group holds, so it is damaged \
                         or a Python step has changed";
            return self.finish(Message::Failed(Error::state(cause)));
        }
        if taken > 0 {
            self.slots.nth(taken - 1);
        }
        let rest = taken..chunk.sheet.as_ref().map_or(0, |sheet| sheet.len());
        self.strip = chunk.sheet.map(|sheet| (sheet, rest));
    }

    fn has_more(&self) -> bool {
        self.slots.len() > 0 || self.strip.as_ref().is_some_and(|(_, rest)| !rest.is_empty())
    }

    /// Takes slots of the open group until a batch is full or none is left.
    fn fill(&mut self) {
        let (size, before) = (self.run.plan.batching.size, self.planned.count);
        let mut taken = 0;
        if let Some((sheet, rest)) = &mut self.strip {
            taken = rest.end.min(rest.start + size - before);
            let range = std::mem::replace(&mut rest.start, taken)..taken;
            self.planned.count += range.len();
            match self.planned.rows.is_empty() {
                true => self.planned.strips.push((Arc::clone(sheet), range)),
                false => sheet.rows(range, &mut self.planned.rows),
            }
        }
        while self.planned.count < size && !self.ended {
            match self.slots.next() {
                Some((index, Slot::Row(row))) => {
                    self.planned.rows.push((self.epoch, row));
                    self.planned.count += 1;
                    taken = index + 1;
                }
                Some((_, Slot::Fault(fault))) => self.fault(fault),
                None => break,
            }
        }
        if self.planned.count > before {
            self.notes.arrived += (self.planned.count - before) as u64;
            self.last = self.group.clone().map(|group| (group, taken));
            self.advanced |= !self.run.plan.batching.per_epoch;
        }
        if self.planned.count == size {
            self.emit();
        }
    }

    fn fault(&mut self, fault: Fault) {
        let source = &*self.run.plan.source;
        if fault.fatal || self.run.errors == OnError::Raise {
            let error = fault.located(source);
            return self.finish(Message::Failed(error));
        }
        self.notes.tally.skipped += 1;
        if self.notes.skipped.len() < MOST_LOGGED {
            self.notes.skipped.push(fault.located(source));
        }
    }

    /// Makes a batch of the rows, unless a `skip` after `batch` passes over it.
    fn emit(&mut self) {
        let plan = Arc::clone(&self.run.plan);
        let room =
            Planned { rows: Vec::with_capacity(self.planned.rows.len()), ..Planned::default() };
        let rows = std::mem::replace(&mut self.planned, room);
        let Some((group, slots)) = self.last.take() else { return };
        let passes = plan.batching.counters.iter().all(|&index| {
            let (counter, left) = (plan.counters[index], self.left(index));
            self.budgets.set(index, counter.scope(self.epoch), left.saturating_sub(1));
            self.advanced |= !counter.per_epoch;
            (left > 0) == counter.takes
        });
        if passes {
            self.advanced = true;
            let mark = Mark { group, slots, budgets: self.budgets.clone() };
            self.ready.push(Message::Batch(rows, mark, std::mem::take(&mut self.notes)));
        }
        self.satisfied();
    }

    /// Deals with the rows that fill no batch.
    fn flush(&mut self) {
        if self.run.plan.batching.remainder == Some(Remainder::Drop) {
            (self.planned, self.last) = (Planned::default(), None);
        } else if self.planned.count > 0 {
            self.emit();
        }
    }

    fn end_epoch(&mut self, whole: bool) {
        if self.run.plan.batching.per_epoch {
            self.flush();
        }
        self.empty_epochs = if std::mem::take(&mut self.advanced) {
            0
        } else {
            self.empty_epochs + u64::from(whole)
        };
        let Tally { records, bytes, .. } = self.notes.tally;
        // A shuffled lane meets other files each epoch, however much it read in the last. The first
        // empty epoch's counts may include those of the full one before it.
        let same_share = self.run.lanes == 1 || !self.run.plan.shuffled;
        let enough = same_share
            && self.empty_epochs > 1
            && (records >= BARREN.records || bytes >= BARREN.bytes);
        if self.run.plan.epochs.is_none() && (enough || self.empty_epochs >= BARREN.epochs) {
            let lane = (self.run.lanes > 1).then_some(self.lane);
            let error = self.run.plan.nothing_survives(&self.notes, self.empty_epochs, lane);
            self.finish(Message::Failed(error));
        }
    }
}

impl<I: Iterator<Item = Result<Item>>> Iterator for Batcher<I> {
    /// As many messages as make one task.
    type Item = Vec<Message<Planned>>;

    fn next(&mut self) -> Option<Self::Item> {
        let bundle = BUNDLE_BYTES / self.batch_bytes.load(Ordering::Relaxed).max(1);
        while !self.ended && self.ready.len() < bundle.max(1) {
            if self.has_more() {
                self.fill();
                continue;
            } else if !self.ready.is_empty() {
                break;
            }
            match self.items.next() {
                _ if self.run.stopped() => return None,
                Some(Ok(Item::Chunk(chunk))) => self.open(*chunk),
                Some(Ok(Item::EpochEnd { whole })) => self.end_epoch(whole),
                Some(Err(error)) => self.finish(Message::Failed(error)),
                None => {
                    self.flush();
                    if !self.ended {
                        let notes = std::mem::take(&mut self.notes);
                        self.finish(Message::End(notes));
                    }
                }
            }
        }
        (!self.ready.is_empty()).then(|| std::mem::take(&mut self.ready))
    }
}
