//! `feedmill profile`: runs a pipeline as a loader would, and says where its time goes.

mod advice;
mod summary;

use std::sync::Arc;
use std::time::{Duration, Instant};

use cpu_time::ProcessTime;
use feedmill_core::Result;
use feedmill_engine::lane::worker_count;
use feedmill_engine::meter::{Ledger, Spent};
use feedmill_engine::plan::Plan;
use feedmill_engine::{Loader, Options};
use feedmill_op::report::Notice;
use feedmill_storage::POLL;

use self::advice::{Measured, diagnose};
pub use self::summary::{Profile, Share};
use crate::Pipeline;

/// Takes batches as fast as they come, for `limit` after the first or until the stream ends.
///
/// # Errors
/// As for a [`Loader`].
pub fn profile(pipeline: &Pipeline, options: Options, limit: Duration) -> Result<Profile> {
    let began = Instant::now();
    let mut loader = Loader::new(pipeline, options.clone())?;
    let (plan, ledger) = (Arc::clone(loader.plan()), Arc::<Ledger>::default());
    let threads = worker_count(&plan, &options);
    switch_on(&plan, &ledger);
    let (started, cpu) = (Instant::now(), ProcessTime::now());
    let mut going = loader.next_batch()?.is_some();
    let (first, mut warnings) = (Instant::now(), Vec::new());
    let mut polled = first;
    while going {
        let (more, now) = (loader.next_batch()?.is_some(), Instant::now());
        going = more && now - first < limit;
        if now - polled > POLL {
            options.poll_interrupt()?;
            warnings.extend(loader.notices().into_iter().filter_map(Notice::into_warning));
            polled = now;
        }
    }
    let (elapsed, tally) = (started.elapsed(), loader.stats().tally);
    warnings.extend(loader.notices().into_iter().filter_map(Notice::into_warning));
    drop(loader);
    ledger.settle();
    // The workers' time is read first, so that the process's includes all of it.
    let (spent, cpu) = (ledger.totals(), cpu.elapsed().as_secs_f64());
    let seconds = elapsed.as_secs_f64();
    let other = (cpu - spent.iter().map(|spent| spent.cpu).sum::<f64>()).max(0.0);
    let measured = Measured { plan: &plan, spent: &spent, other, seconds, threads };
    let (bottleneck, advice) = diagnose(&measured);
    let share = |spent: &Spent| Share {
        step: spent.label.step.clone(),
        ops: spent.label.ops.clone(),
        cpu_seconds: spent.cpu,
        waited_seconds: measured.waited(spent),
    };
    let rest = Share {
        step: "loader".into(),
        ops: "order and hand over".into(),
        cpu_seconds: other,
        waited_seconds: 0.0,
    };
    Ok(Profile {
        tally,
        batched: plan.batched,
        threads,
        first_batch: first - began,
        elapsed,
        steps: spent.iter().map(share).chain([rest]).collect(),
        bottleneck,
        advice,
        warnings,
    })
}

fn switch_on(plan: &Plan, ledger: &Arc<Ledger>) {
    plan.meter.switch_on(ledger);
    plan.parts().iter().for_each(|part| switch_on(&part.plan, ledger));
}
