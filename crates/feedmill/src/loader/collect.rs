//! Runs a plan to its end, for `cache`.

use std::sync::Arc;

use feedmill_core::Result;

use super::runner::{Runner, Shape};
use crate::engine::{Notes, Output};
use crate::options::Options;
use crate::plan::Plan;
use crate::report::Report;
use crate::source::Row;
use crate::tally::Tally;

/// All that `plan` gives on one lane, and what came up on the way.
pub(crate) fn collect_rows(mut plan: Plan, options: &Options) -> Result<(Vec<Row>, Report)> {
    let shape = Shape { geometry: plan.geometry, lanes: 1, first_epoch: 0 };
    let mut report = std::mem::take(&mut plan.report);
    let runner =
        Runner::new(Arc::new(plan), Options { rank: 0, world_size: 1, ..options.clone() })?;
    let (mut rows, mut seen) = (Vec::new(), Notes::default());
    runner.pass(shape, shape.fresh(), None).drain(options, |output, notes| {
        seen.absorb(&notes);
        report.add(notes);
        rows.extend(output.map(|Output { record, id, origins }| Row {
            record,
            id,
            origins: origins.pooled(),
            weight: 0,
        }));
    })?;
    if rows.is_empty() && !runner.plan.asks_for_nothing {
        return Err(runner.plan.nothing_survives(&seen, 1, None));
    }
    report.examine(true);
    // The rows are counted again as they are handed over, and as records.
    report.stats.tally = Tally { records: 0, bytes: 0, rows: 0, batches: 0, ..report.stats.tally };
    Ok((rows, report))
}
