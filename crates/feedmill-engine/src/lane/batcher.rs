//! Decides which rows of a lane go into which batch, and where the lane stands after each.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use feedmill_core::Error;
use feedmill_op::report::Notes;
use feedmill_op::{Remainder, Tally};

use super::buckets::Ordered;
use super::chain::LaneContext;
use super::checkpoint::{Checkpoint, Group};
use super::chunk::{Chunk, LaneItem, LaneItems};
use super::reader::ClosedEpochs;
use super::{Purpose, Run};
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
    batch_bytes: Arc<AtomicUsize>,
    budgets: RemainingCounts,
    /// The open group, its epoch, and those of its slots that are not taken yet.
    group: Option<Arc<Group>>,
    epoch: u64,
    slots: VecDeque<Slot>,
    /// How many of its rows and bad records are taken, and where the lane's own end.
    taken: usize,
    until: usize,
    /// Whether the next group is at hand, so that a bundle need not end with this one.
    is_followed: bool,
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
    pub fn new(lane: &LaneContext, batch_bytes: &Arc<AtomicUsize>) -> Batcher {
        Batcher {
            run: Arc::clone(&lane.run),
            lane: lane.start.lane,
            items: lane.items(),
            closed: lane.closed.clone(),
            batch_bytes: Arc::clone(batch_bytes),
            budgets: lane.start.left.clone(),
            epoch: 0,
            group: None,
            slots: VecDeque::new(),
            taken: 0,
            until: 0,
            is_followed: false,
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

    fn open(&mut self, mut chunk: Chunk) {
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
        let ordered = Ordered::new(&self.run, chunk.epoch, std::mem::take(&mut chunk.slots));
        let own = match ordered.own(&chunk) {
            Ok(own) => own,
            Err(error) => return self.finish(Message::Failed(error)),
        };
        // A team may have fewer rows than lanes, and each lane's turn comes by chance.
        self.advanced |= own.is_empty()
            && !self.run.plan.batching.per_epoch
            && ordered.slots.iter().any(|slot| slot.fault().is_none());
        self.group = Group::of(&chunk, ordered.count(), own.end);
        self.is_followed = chunk.mix_chunk.is_some() && chunk.chunks_after > 0;
        let room = MOST_LOGGED.saturating_sub(self.notes.skipped.len());
        self.notes.skipped.extend(chunk.skipped.into_iter().take(room));
        (self.slots, self.batch_ends) = (ordered.slots.into(), ordered.ends);
        (self.taken, self.until) = (0, own.end);
        while self.taken < own.start {
            self.take(own.start - self.taken);
        }
    }

    /// The lane's next slot of the open group, cut to the `most` rows.
    fn take(&mut self, most: usize) -> Option<Slot> {
        let most = most.min(self.until - self.taken);
        if most == 0 {
            self.slots.clear();
        }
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
        // A lane may meet other files each epoch, however much it read in the last. The first
        // empty epoch's counts may include those of the full one before it.
        let same_share =
            self.run.lanes == 1 || !self.run.plan.shuffled && self.run.geometry.strata <= 1;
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
            } else if !self.ready.is_empty() && !self.is_followed {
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
