//! Decides which rows of a lane go into which batch, and where the lane stands after each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use feedmill_core::Error;
use feedmill_op::report::Notes;
use feedmill_op::{Remainder, Tally};

use super::chain::LaneContext;
use super::checkpoint::{Checkpoint, Group};
use super::chunk::{Chunk, LaneItem, LaneItems};
use super::reader::ClosedEpochs;
use super::{Purpose, Run, bucket};
use crate::cursor::RemainingCounts;
use crate::execute::{Fault, Slot};
use crate::options::OnError;

/// About how many bytes of batches one task writes.
pub const BUNDLE_BYTES: usize = 4 << 20;

/// Of the bad records behind one batch, this many are logged. All are counted.
const MOST_LOGGED: usize = 1000;

/// An endless lane is given up after empty epochs that add up to any of these. One is not enough,
/// since a small share, or a random filter, may come out empty by chance.
const EMPTY_EPOCH_LIMIT: EmptyEpochLimit =
    EmptyEpochLimit { epochs: 100, records: 10_000, bytes: 32 << 20 };

/// What a lane sends: a batch, in the form `B`, or its end.
pub enum Message<B> {
    Batch(B, Checkpoint, Notes),
    End(Notes),
    Failed(Error),
}

/// What a batch is to be written from.
#[derive(Default)]
pub struct Planned {
    /// Records and packed rows, each with its epoch.
    pub slots: Vec<(u64, Slot)>,
    /// The number of rows.
    pub count: usize,
}

struct EmptyEpochLimit {
    epochs: u64,
    records: u64,
    bytes: u64,
}

pub struct Batcher {
    run: Arc<Run>,
    lane: usize,
    items: LaneItems,
    closed: ClosedEpochs,
    /// The size of the last batch written, which tells how many make a task. Until then, the worst.
    pub batch_bytes: Arc<AtomicUsize>,
    budgets: RemainingCounts,
    /// The open group, its epoch, and those of its slots that are not taken yet.
    group: Option<Arc<Group>>,
    epoch: u64,
    slots: VecDeque<Slot>,
    /// How many of its rows and bad records are taken.
    taken: usize,
    /// Under a budget of tokens, that number after each of its batches.
    batch_ends: Vec<usize>,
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

impl Batcher {
    pub fn new(lane: &LaneContext) -> Batcher {
        Batcher {
            run: Arc::clone(&lane.run),
            lane: lane.start.lane,
            items: lane.items(),
            closed: lane.closed.clone(),
            batch_bytes: Arc::new(AtomicUsize::new(usize::MAX)),
            budgets: lane.start.left.clone(),
            epoch: 0,
            group: None,
            slots: VecDeque::new(),
            taken: 0,
            batch_ends: Vec::new(),
            planned: Planned::default(),
            last: None,
            notes: Notes::default(),
            advanced: false,
            empty_epochs: 0,
            ready: Vec::new(),
            ended: false,
        }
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
        self.slots.clear();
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
        (self.slots, self.taken) = (chunk.slots.into(), 0);
        self.cut_by_tokens();
        let done = chunk.replay.map_or(0, |progress| progress.rows);
        while self.taken < done {
            if self.take(done - self.taken).is_none() {
                let cause = "the state has passed more rows than its open group holds, so it is \
                             damaged or a Python step has changed";
                return self.finish(Message::Failed(Error::state(cause)));
            }
        }
    }

    /// Orders the open group by its batches, if there is a budget of tokens. Faults come first.
    fn cut_by_tokens(&mut self) {
        let batching = &self.run.plan.batching;
        let Some(budget) = batching.budget else { return };
        let (slots, scope) = (std::mem::take(&mut self.slots).into(), self.run.scope(self.epoch));
        let (faults, batches) = bucket(slots, budget, batching.size, scope);
        self.slots.extend(faults.into_iter().map(Slot::Fault));
        self.batch_ends.clear();
        for batch in batches {
            self.slots.extend(batch.into_iter().map(Slot::Row));
            self.batch_ends.push(self.slots.len());
        }
    }

    /// The open group's next slot, cut to the `most` rows.
    fn take(&mut self, most: usize) -> Option<Slot> {
        let slot = match self.slots.front_mut()? {
            Slot::Packed(rows) if rows.count() > most => Slot::Packed(rows.take_front(most)),
            _ => self.slots.pop_front()?,
        };
        self.taken += slot.count();
        Some(slot)
    }

    /// Takes slots of the open group until a batch is full or none is left.
    fn fill(&mut self) {
        let (size, before) = (self.run.plan.batching.size, self.planned.count);
        // A mix gets all the packed rows that lie together, and takes them apart itself.
        let most = if self.run.purpose == Purpose::PackedRows { usize::MAX } else { size };
        let (mut is_full, mut after_last_row) = (false, 0);
        while !is_full
            && !self.ended
            && let Some(slot) = self.take(most - self.planned.count)
        {
            if let Slot::Fault(fault) = slot {
                self.fault(fault);
                continue;
            }
            self.planned.count += slot.count();
            self.planned.slots.push((self.epoch, slot));
            after_last_row = self.taken;
            is_full =
                self.planned.count >= size || self.batch_ends.binary_search(&self.taken).is_ok();
        }
        if self.planned.count > before {
            self.notes.arrived += (self.planned.count - before) as u64;
            self.last = self.group.clone().map(|group| (group, after_last_row));
            self.advanced |= !self.run.plan.batching.per_epoch;
        }
        if is_full {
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
        let room = Planned { slots: Vec::with_capacity(self.planned.slots.len()), count: 0 };
        let rows = std::mem::replace(&mut self.planned, room);
        let Some((group, slots)) = self.last.take() else { return };
        let mut passes = true;
        for &index in &plan.batching.counters {
            let (counter, left) = (plan.counters[index], self.left(index));
            self.budgets.set(index, counter.scope(self.epoch), left.saturating_sub(1));
            self.advanced |= !counter.per_epoch;
            if (left > 0) != counter.takes {
                passes = false;
                break;
            }
        }
        if passes {
            self.advanced = true;
            let checkpoint = Checkpoint { group, slots, budgets: self.budgets.clone() };
            self.ready.push(Message::Batch(rows, checkpoint, std::mem::take(&mut self.notes)));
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
            && (records >= EMPTY_EPOCH_LIMIT.records || bytes >= EMPTY_EPOCH_LIMIT.bytes);
        if self.run.plan.epochs.is_none()
            && (enough || self.empty_epochs >= EMPTY_EPOCH_LIMIT.epochs)
        {
            let lane = (self.run.lanes > 1).then_some(self.lane);
            let error = self.run.plan.nothing_survives(&self.notes, self.empty_epochs, lane);
            self.finish(Message::Failed(error));
        }
    }
}

impl Iterator for Batcher {
    /// As many messages as make one task.
    type Item = Vec<Message<Planned>>;

    fn next(&mut self) -> Option<Self::Item> {
        let bundle = BUNDLE_BYTES / self.batch_bytes.load(Ordering::Relaxed).max(1);
        while !self.ended && self.ready.len() < bundle.max(1) {
            if !self.slots.is_empty() {
                self.fill();
                continue;
            } else if !self.ready.is_empty() {
                break;
            }
            match self.items.next() {
                _ if self.run.stopped() => return None,
                Some(Ok(LaneItem::Chunk(chunk))) => self.open(*chunk),
                Some(Ok(LaneItem::EpochEnd { whole })) => self.end_epoch(whole),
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
