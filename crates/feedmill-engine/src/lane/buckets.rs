//! Cuts a group's rows into batches by a budget of tokens.
//!
//! No batch spans two groups, so a lane's place stays a group and a count of its rows.

use feedmill_core::Error;
use feedmill_op::TokenBudget;
use feedmill_op::source::Row;

use crate::execute::{Fault, Scope, Slot};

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
        faults.push(Fault {
            error: error.in_step("batch"),
            origin: row.origins.first().copied(),
            fatal: false,
        });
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
