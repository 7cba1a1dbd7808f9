//! What only trying a user's functions can tell: that one is misused, and how large its records are.

use feedmill_core::{ErrorKind, Result};
use feedmill_op::{Node, Tally};

use super::trial::{PAST_FILTERS, QUICK, Trial, TrialOutcome};
use crate::execute::{Scope, Slot};
use crate::lane::BatchWriter;
use crate::plan::Plan;

/// The most rows in the batch, which repeats the first rows of the source.
const ROWS: usize = 32;

/// See [`Plan::growth`]. A function may turn a path into an image.
pub(super) fn growth(plan: &Plan, tried: &TrialOutcome) -> u64 {
    if !plan.ops().any(Node::is_function) {
        return 0;
    }
    let made: usize = tried.rows.iter().map(|row| row.record.weight()).sum();
    (made as u64).saturating_sub(tried.read.bytes) / tried.read.records.max(1)
}

/// Tries the functions after `batch`. Any failure but one of the recipe is left for the run.
pub(super) fn try_on_batch(plan: &Plan) -> Result<()> {
    let (after, scope, tally) = (&plan.batching.after, Scope::outside(), &mut Tally::default());
    let Some(last) = after.iter().rposition(Node::is_function) else { return Ok(()) };
    let rows_of = |sample| {
        let mut trial = Trial::new(plan, sample).ok()?;
        plan.ops().try_for_each(|node| trial.run(node)).ok()?;
        let rows = trial.slots.iter().filter_map(Slot::row).cycle();
        let rows = rows.take(plan.batching.size.min(ROWS)).map(|row| (0, row.clone()));
        Some(Vec::from_iter(rows)).filter(|rows| !rows.is_empty())
    };
    let Some(rows) = rows_of(QUICK).or_else(|| rows_of(PAST_FILTERS)) else { return Ok(()) };
    let count = rows.len();
    let Ok(mut batch) = (BatchWriter { plan, scope, tally }).stack(rows, count) else {
        return Ok(());
    };
    for node in &after[..=last] {
        match scope.map(node, &mut batch.record, batch.id, tally) {
            Err(error) if error.kind() == ErrorKind::Recipe && node.is_function() => {
                return Err(node.step.mark(error));
            }
            Err(_) => break,
            Ok(_) => {}
        }
    }
    Ok(())
}
