//! Runs a plan to its end on one lane, for `cache` and `check`.

use std::sync::Arc;

use feedmill_core::Result;
use feedmill_op::Tally;
use feedmill_op::report::{Notes, Report};
use feedmill_op::source::Row;

use super::chain::LaneContext;
use super::chunk::LaneItem;
use super::{Lane, Message, Output, PassLayout, Purpose, Run, Workers};
use crate::cursor::{Geometry, LaneState};
use crate::options::Options;
use crate::plan::{Observation, Plan};

/// How many compressed files a sweep reads side by side. It is fixed, so that the groups are.
const SWEPT_FILES: usize = 16;

/// The least that a sweep reads at a time, so that each of those files gives a fair part.
const SWEPT_BYTES: u64 = 32 << 20;

/// Calls `body` with a run of one lane, and then stops its threads.
fn with_run(
    plan: &Arc<Plan>,
    geometry: Geometry,
    options: &Options,
    body: impl FnOnce(&Arc<Run>) -> Result<()>,
) -> Result<()> {
    let workers = Workers::start(options.thread_count())?;
    let layout = PassLayout::new(geometry, 1, 0);
    let run = Run::new(plan, options, &workers, layout, Purpose::Batches, 1);
    let outcome = body(&run);
    run.halt();
    outcome
}

/// All that `plan` gives, and what came up on the way.
pub fn collect_rows(mut plan: Plan, options: &Options) -> Result<(Vec<Row>, Report)> {
    let (mut report, plan) = (std::mem::take(&mut plan.report), Arc::new(plan));
    let (mut rows, mut seen) = (Vec::new(), Notes::default());
    let options = &Options { rank: 0, world_size: 1, ..options.clone() };
    // The states of version 1 point into these rows, so their order stays as it was then.
    with_run(&plan, plan.geometries.first, options, |run| {
        let mut lane = Lane::start(run, &LaneState::fresh(0, 0))?;
        loop {
            options.poll_interrupt()?;
            let (output, notes) = match lane.next(&|| options.poll_interrupt())? {
                Message::Batch(output, _, notes) => (Some(output), notes),
                Message::End(notes) => (None, notes),
                Message::Failed(error) => return Err(error),
            };
            seen.absorb(&notes);
            report.add(notes);
            let Some(output) = output else { return Ok(()) };
            rows.push(Output::into_row(output));
        }
    })?;
    if rows.is_empty() && !plan.asks_for_nothing {
        return Err(plan.nothing_survives(&seen, 1, None));
    }
    report.examine(true);
    // The rows are counted again as they are handed over, and as records.
    report.stats.tally = Tally { records: 0, bytes: 0, rows: 0, batches: 0, ..report.stats.tally };
    Ok((rows, report))
}

/// Takes all of a source through its phases, and passes what the options' observer finds to `take`,
/// in an order that no timing changes. It makes no batches.
pub fn sweep(
    plan: &Arc<Plan>,
    options: &Options,
    mut take: impl FnMut(Observation) -> Result<()>,
) -> Result<()> {
    let window = plan.geometries.first.window.max(SWEPT_BYTES / plan.source.unit_bytes());
    with_run(
        plan,
        Geometry { window, streams: [SWEPT_FILES; 2], ..plan.geometries.first },
        options,
        |run| {
            LaneContext::new(run, &LaneState::fresh(0, 0)).items().try_for_each(
                |item| match item? {
                    LaneItem::Chunk(chunk) => {
                        chunk.observations.into_iter().try_for_each(&mut take)
                    }
                    LaneItem::EpochEnd { .. } => Ok(()),
                },
            )
        },
    )
}
