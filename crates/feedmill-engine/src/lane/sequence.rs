//! The steps that must see chunks in order: counting for `take` and `skip`, and gathering groups.

use std::sync::Arc;

use super::Run;
use super::chain::LaneContext;
use super::chunk::{Chunk, GROUP_RECORDS, LaneItem, LaneItems};
use crate::execute::Slot;
use crate::plan::Counter;

/// Applies the plan's counter `index` to the rows of one lane.
pub fn count(lane: LaneContext, index: usize, items: LaneItems) -> LaneItems {
    let LaneContext { run, start, closed } = lane;
    let (counter, mut budgets) = (run.plan.counters[index], start.left.clone());
    Box::new(items.filter_map(move |item| {
        let Ok(LaneItem::Chunk(mut chunk)) = item else { return Some(item) };
        let scope = counter.scope(chunk.epoch);
        let before = match &chunk.replay {
            Some(progress) => progress.budgets[index],
            None => budgets.left(index, scope).unwrap_or(counter.share(start.lane, run.lanes)),
        };
        let left = apply_counter(counter, before, &mut chunk.slots);
        chunk.budgets[index] = Some([before, left]);
        if chunk.replay.is_none() {
            budgets.set(index, scope, left);
            if counter.takes && left == 0 {
                closed.close(scope);
                chunk.chunks_after = 0;
            }
        }
        (before > 0 || !counter.takes).then_some(Ok(LaneItem::Chunk(chunk)))
    }))
}

/// Keeps those of `slots` that pass a counter with so much `left`. Returns what it has left then.
pub fn apply_counter(counter: Counter, mut left: u64, slots: &mut Vec<Slot>) -> u64 {
    slots.retain(|slot| {
        let within = left > 0;
        left -= u64::from(within && slot.row().is_some());
        if counter.takes { within } else { !within || slot.fault().is_some() }
    });
    left
}

/// Joins the chunks of a window until what the filters left of them is enough for a group.
pub fn gather(run: Arc<Run>, items: LaneItems) -> LaneItems {
    let mut open: Option<(Box<Chunk>, Size)> = None;
    Box::new(items.filter_map(move |item| {
        let Ok(LaneItem::Chunk(chunk)) = item else {
            // Only a `take` further on, which wants nothing more of it, leaves a window unfinished.
            open = None;
            return Some(item);
        };
        let rows = || chunk.slots.iter().filter_map(Slot::row);
        let (bytes, records) = (rows().map(|row| row.weight as u64).sum::<u64>(), rows().count());
        let (group, mut size) = match open.take().filter(|(group, _)| group.precedes(&chunk)) {
            Some((group, size)) => (join(group, *chunk), size),
            None => (chunk, Size::default()),
        };
        size = Size {
            bytes: size.bytes + bytes,
            records: size.records + records,
            chunks: size.chunks + 1,
        };
        // A group also takes in a rest of the window that would make a smaller one.
        let full = size.bytes >= run.geometry.group / 4 * 3
            && size.records >= GROUP_RECORDS
            && group.chunks_after >= size.chunks;
        if full || group.chunks_after == 0 || group.replay.is_some() {
            return Some(Ok(LaneItem::Chunk(group)));
        }
        open = Some((group, size));
        None
    }))
}

#[derive(Default)]
struct Size {
    bytes: u64,
    records: usize,
    chunks: usize,
}

impl Chunk {
    fn precedes(&self, next: &Chunk) -> bool {
        matches!((&self.start, &next.start), (Some(a), Some(b)) if Arc::ptr_eq(a, b))
    }
}

fn join(mut group: Box<Chunk>, next: Chunk) -> Box<Chunk> {
    group.records.end = next.records.end;
    (group.later, group.positions) =
        (next.later, [group.positions[0], next.positions[1], next.positions[2]]);
    group.slots.extend(next.slots);
    group.observations.extend(next.observations);
    group.tally += next.tally;
    group.chunks_after = next.chunks_after;
    for (budget, later) in group.budgets.iter_mut().zip(next.budgets) {
        *budget = budget.zip(later).map(|([before, _], [_, after])| [before, after]);
    }
    group
}
