//! Takes all of a source through the pool once, for a caller that looks at every record itself.
//!
//! It reads and cuts chunks as a lane does, but keeps no place and makes no batches.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use feedmill_core::Result;

use super::apply::{Scope, Slot};
use super::chunk::{Item, chunks};
use super::lane::events;
use super::pool::Priority;
use super::reader::{Closed, Reader};
use super::sequence::gather;
use super::{Purpose, Run, Workers};
use crate::options::{Geometry, OnError, Options};
use crate::plan::{Phase, Plan};
use crate::state::LaneState;
use crate::tally::Tally;

/// How many compressed files are read side by side. It is fixed, so that the groups are.
const STREAMS: usize = 16;

/// The least that is read at a time, so that each of them has a fair stretch to read.
const WINDOW_BYTES: u64 = 32 << 20;

/// What is done to each chunk, on any thread.
pub(crate) trait Sweeper: Send + Sync + 'static {
    type Found: Send + 'static;

    /// Runs the ops up to the first that looks across records. `read` counts the decoding.
    fn on_records(&self, slots: &mut Vec<Slot>, read: Tally, scope: Scope) -> Self::Found;

    /// Runs the rest, on a group.
    fn on_group(&self, slots: Vec<Slot>, scope: Scope) -> Self::Found;
}

/// Passes what `sweeper` finds to `take`, in an order that no timing changes, until that fails.
pub(crate) fn sweep<S: Sweeper>(
    plan: &Arc<Plan>,
    options: &Options,
    sweeper: &Arc<S>,
    take: impl FnMut(S::Found) -> Result<()>,
) -> Result<()> {
    let workers = Workers::start(options.thread_count())?;
    let window = plan.geometry.window.max(WINDOW_BYTES / plan.source.unit_bytes());
    let run = Arc::new(Run {
        plan: Arc::clone(plan),
        seed: options.seed,
        errors: OnError::Skip,
        geometry: Geometry { window, streams: [STREAMS; 2], ..plan.geometry },
        lanes: 1,
        epochs: 0..1,
        purpose: Purpose::Batches,
        pool: workers.pool.clone(),
        depth: options.thread_count() + 1,
        running: 1,
        stop: AtomicBool::new(false),
    });
    let outcome = drive(&run, sweeper, take);
    run.halt();
    outcome
}

fn drive<S: Sweeper>(
    run: &Arc<Run>,
    sweeper: &Arc<S>,
    take: impl FnMut(S::Found) -> Result<()>,
) -> Result<()> {
    let (take, closed) = (RefCell::new(take), Closed::default());
    let position = LaneState::fresh(0, 0).position;
    let reader = Reader { run: Arc::clone(run), lane: 0, position, closed: closed.clone() };
    let items = chunks(Arc::clone(run), closed, events(reader)?);

    let (shared, own) = (Arc::clone(run), Arc::clone(sweeper));
    let records = run.pool.map((Priority::Apply, run.depth), items, move |mut item| {
        let Item::Chunk(chunk) = &mut item else { return (item, None) };
        chunk.decode(&shared, &shared.plan.wanted);
        let found = own.on_records(&mut chunk.slots, chunk.tally, shared.scope(0));
        (item, Some(found))
    });
    let mut groups: Box<dyn Iterator<Item = Result<Item>> + '_> = Box::new(records.map(|done| {
        let (item, found) = done?;
        found.map_or(Ok(()), &mut *take.borrow_mut()).map(|()| item)
    }));
    if run.plan.phases.iter().any(|phase| matches!(phase, Phase::Gather)) {
        groups = Box::new(gather(Arc::clone(run), groups));
    }

    let (shared, own) = (Arc::clone(run), Arc::clone(sweeper));
    let mut rows = run.pool.map((Priority::Assemble, run.depth), groups, move |item| match item {
        Item::Chunk(chunk) => Some(own.on_group(chunk.slots, shared.scope(0))),
        Item::EpochEnd { .. } => None,
    });
    rows.try_for_each(|found| found?.map_or(Ok(()), &mut *take.borrow_mut()))
}
