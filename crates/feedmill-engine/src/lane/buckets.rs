//! Orders a group's rows, by a budget of tokens if there is one, and picks the lane's own.
//!
//! No batch spans two groups, so a lane's place stays a group and a count of its rows.

use std::ops::Range;

use feedmill_core::random::Key;
use feedmill_core::{Error, Result};
use feedmill_op::TokenBudget;
use feedmill_op::source::Row;

use super::Run;
use super::chunk::Chunk;
use crate::execute::{Fault, Scope, Slot};

/// A group's slots in the order in which they are handed over.
pub struct Ordered {
    pub slots: Vec<Slot>,
    /// Under a budget of tokens, how many slots are taken after the faults, and after each batch.
    pub ends: Vec<usize>,
}

impl Ordered {
    pub fn new(run: &Run, epoch: u64, mut slots: Vec<Slot>) -> Ordered {
        let batching = &run.plan.batching;
        if run.plan.shuffled && run.plan.multiplies() {
            let first = slots.iter().find_map(Slot::row).map_or(0, |row| row.id);
            run.scope(epoch).key.named("parts").with(first).rng().shuffle(&mut slots);
        }
        let Some(budget) = batching.budget else { return Ordered { slots, ends: Vec::new() } };
        let (faults, batches) = bucket(slots, budget, batching.size, run.scope(epoch));
        let mut ordered = Ordered {
            ends: vec![faults.len()],
            slots: faults.into_iter().map(Slot::Fault).collect(),
        };
        for batch in batches {
            ordered.slots.extend(batch.into_iter().map(Slot::Row));
            ordered.ends.push(ordered.slots.len());
        }
        ordered
    }

    /// The number of rows and bad records.
    pub fn count(&self) -> usize {
        self.slots.iter().map(Slot::count).sum()
    }

    /// Which of them the lane has yet to give, if they are those of `chunk`.
    pub fn own(&self, chunk: &Chunk) -> Result<Range<usize>> {
        let count = self.count();
        let own = match (&chunk.replay, &chunk.start) {
            (Some(saved), _) => {
                let until = saved.until.unwrap_or(count);
                if saved.rows > until || until > count {
                    return Err(Error::state(
                        "the state has passed more rows than its open group holds, so it is damaged or a \
                         Python step has changed",
                    ));
                }
                saved.cut.within([saved.rows as u64, until as u64])
            }
            // Which lanes of a team get a row more than the others differs from group to group.
            (None, Some(window)) => {
                let luck = Key(window.digest).with(chunk.epoch).0 >> 32;
                window.position.jobs[0].rows.0.map(|at| (at * count as u64 + luck) >> 32)
            }
            (None, None) => [0, count as u64],
        };
        // No batch is divided between lanes.
        let whole = |at: usize| match self.ends.partition_point(|&end| end < at) {
            0 => at,
            batch => self.ends[batch],
        };
        Ok(whole(own[0] as usize)..whole(own[1] as usize))
    }
}

/// The faults among `slots` and the rows that fit no batch, and the others as batches of like
/// length and at most `size` rows. Those are in random order if the stream is shuffled, and else in
/// that of their first rows.
pub fn bucket(
    slots: Vec<Slot>,
    budget: TokenBudget,
    size: usize,
    scope: Scope,
) -> (Vec<Fault>, Vec<Vec<Row>>) {
    let (mut faults, mut rows) = (Vec::new(), Vec::with_capacity(slots.len()));
    for (at, slot) in slots.into_iter().enumerate() {
        let mut row = match slot {
            Slot::Row(row) => row,
            Slot::Fault(fault) => {
                faults.push(fault);
                continue;
            }
            Slot::Packed(_) => unreachable!("a budget gets its rows as records"),
        };
        let width = |length: usize| length.max(1).next_multiple_of(budget.multiple);
        let error = match (budget.length)(&mut row.record) {
            Ok(length) if width(length) <= budget.tokens => {
                rows.push((width(length), at, row));
                continue;
            }
            Ok(length) => Error::data(format!(
                "a row of {length} tokens does not fit in `tokens={}`",
                budget.tokens
            ))
            .hint("raise `tokens`, or split long documents with a task's `length` or `pack`"),
            Err(error) => error,
        };
        faults.push(Fault::new(error.in_step("batch"), row.origins.first().copied(), false));
    }
    let key = scope.key.named("buckets").with(rows.first().map_or(0, |(.., row)| row.id));
    // From the longest on, so that the one batch which is not full holds the shortest rows.
    rows.sort_by_key(|&(width, ..)| std::cmp::Reverse(width));
    let (mut rows, mut batches) = (rows.into_iter().peekable(), Vec::new());
    while let Some(&(width, ..)) = rows.peek() {
        let mut batch: Vec<_> = rows.by_ref().take(size.min(budget.tokens / width)).collect();
        batch.sort_by_key(|&(_, at, _)| at);
        batches.push(batch);
    }
    batches.sort_by_key(|batch| batch[0].1);
    if scope.shuffled {
        key.rng().shuffle(&mut batches);
    }
    (
        faults,
        batches.into_iter().map(|batch| batch.into_iter().map(|(.., row)| row).collect()).collect(),
    )
}
