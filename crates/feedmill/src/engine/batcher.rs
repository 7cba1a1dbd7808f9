//! Decides which rows of a lane go into which batch, and where the lane stands after each.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use feedmill_core::{Error, Result};

use super::Run;
use super::apply::{Fault, Slot};
use super::chunk::{Chunk, Item};
use super::mark::{Group, Mark};
use super::reader::Closed;
use crate::op::Remainder;
use crate::options::OnError;
use crate::source::Row;
use crate::state::Budgets;
use crate::tally::Tally;

/// About how many bytes of batches one task writes.
const BUNDLE_BYTES: usize = 2 << 20;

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
    /// The size of the last batch written, which tells how many make a task.
    batch_bytes: Arc<AtomicUsize>,
    budgets: Budgets,
    /// The epoch, the group, and the slots of it that are not taken yet, with their indexes.
    epoch: u64,
    group: Option<Arc<Group>>,
    slots: std::iter::Enumerate<std::vec::IntoIter<Slot>>,
    rows: Rows,
    /// The group of the last of `rows`, and how many of its slots are taken.
    last: Option<(Arc<Group>, usize)>,
    notes: Notes,
    /// Whether the epoch has brought the lane any closer to a batch.
    advanced: bool,
    empty_epochs: u64,
    ready: Vec<Message<Rows>>,
    ended: bool,
}

impl<I: Iterator<Item = Result<Item>>> Batcher<I> {
    pub fn new(run: Arc<Run>, (lane, budgets): (usize, Budgets), closed: Closed, items: I) -> Self {
        Batcher {
            run,
            lane,
            items,
            closed,
            batch_bytes: Arc::new(AtomicUsize::new(BUNDLE_BYTES)),
            budgets,
            epoch: 0,
            group: None,
            slots: Vec::new().into_iter().enumerate(),
            rows: Vec::new(),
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

    fn finish(&mut self, message: Message<Rows>) {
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
        self.slots = Vec::new().into_iter().enumerate();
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
        if let Some(taken) = chunk.replay.and_then(|progress| progress.rows.checked_sub(1)) {
            self.slots.nth(taken);
        }
    }

    /// Takes slots of the open group until a batch is full or none is left.
    fn fill(&mut self) {
        let (size, before) = (self.run.plan.batching.size, self.rows.len());
        let mut taken = 0;
        while self.rows.len() < size && !self.ended {
            match self.slots.next() {
                Some((index, Slot::Row(row))) => {
                    self.rows.push((self.epoch, row));
                    taken = index + 1;
                }
                Some((_, Slot::Fault(fault))) => self.fault(fault),
                None => break,
            }
        }
        if self.rows.len() > before {
            self.notes.arrived += (self.rows.len() - before) as u64;
            self.last = self.group.clone().map(|group| (group, taken));
            self.advanced |= !self.run.plan.batching.per_epoch;
        }
        if self.rows.len() == size {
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
        let room = Vec::with_capacity(self.rows.len());
        let rows = std::mem::replace(&mut self.rows, room);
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
            (self.rows, self.last) = (Vec::new(), None);
        } else if !self.rows.is_empty() {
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
    type Item = Result<Vec<Message<Rows>>>;

    fn next(&mut self) -> Option<Self::Item> {
        let bundle = BUNDLE_BYTES / self.batch_bytes.load(Ordering::Relaxed).max(1);
        while !self.ended && self.ready.len() < bundle.max(1) {
            if self.slots.len() > 0 {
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
        (!self.ready.is_empty()).then(|| Ok(std::mem::take(&mut self.ready)))
    }
}
