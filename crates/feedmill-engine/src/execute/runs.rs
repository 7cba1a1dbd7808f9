//! Runs a map that takes many records at once, and may give several for one.

use feedmill_core::random::Key;
use feedmill_core::{ErrorKind, Record};
use feedmill_op::source::Row;
use feedmill_op::{Node, RunMap, Tally};

use super::{Fault, Scope, Slot};
use crate::cursor::{Hex, Kept};

pub fn map_run(
    (node, op): (&Node, &dyn RunMap),
    slots: &mut Vec<Slot>,
    scope: Scope,
    tally: &mut Tally,
) {
    let input = |slot: &mut Slot| {
        let Slot::Row(row) = slot else { return None };
        Some((std::mem::take(&mut row.record), scope.key_for(node, row.id)))
    };
    let mut outcomes =
        op.apply_to_run(slots.iter_mut().filter_map(input).collect(), scope.stop).into_iter();
    for slot in std::mem::replace(slots, Vec::with_capacity(slots.len())) {
        let Slot::Row(row) = slot else {
            slots.push(slot);
            continue;
        };
        match outcomes.next() {
            Some(Ok(records)) if records.is_empty() => tally.filtered += 1,
            Some(Ok(records)) if op.multiplies() => add_parts(node, &row, records, scope, slots),
            Some(Ok(mut records)) => {
                slots.push(Slot::Row(Row { record: records.swap_remove(0), ..row }));
            }
            Some(Err(error)) => {
                let is_cut_short = error.kind() == ErrorKind::Stopped;
                let fault = Slot::Fault(Fault::of(node, error, row.origins.first().copied()));
                // A part of a group would make other batches than the whole, so none of it goes on.
                if is_cut_short {
                    return *slots = vec![fault];
                }
                slots.push(fault);
            }
            None => return slots.clear(),
        }
    }
}

/// The id of the part of this `index` that the op of this `key` makes of the row `whole`.
pub fn part_id(whole: u64, key: Key, index: usize) -> u64 {
    Key(whole).with(key.0).with(index as u64).0
}

/// Adds the `records` that were made of `whole`. Each has an id of its own, and so its own draws.
fn add_parts(node: &Node, whole: &Row, records: Vec<Record>, scope: Scope, slots: &mut Vec<Slot>) {
    let id = |at: usize| part_id(whole.id, node.key, at);
    let left = |at: usize| Kept::left_of(scope.kept, Hex(id(at)));
    // After an edit, the parts that are still to come are listed, unless this step is new.
    let is_listed = (0..records.len()).any(|at| left(at).is_some());
    slots.extend(records.into_iter().enumerate().filter_map(|(at, record)| {
        let (rest, weight) = (if is_listed { left(at)? } else { None }, record.weight());
        let (origins, tokens) = (whole.origins.clone(), whole.tokens);
        Some(Slot::Row(Row { record, id: id(at), origins, weight, tokens, rest }))
    }));
}
