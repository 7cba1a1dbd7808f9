//! The chain of iterators that takes a lane from its files to the slots of its batches.

use std::sync::Arc;

use super::Run;
use super::chunk::{LaneItem, LaneItems, chunks};
use super::mix::Mixer;
use super::pool::Priority;
use super::reader::ClosedEpochs;
use super::sequence::{count, gather};
use super::work::work;
use crate::cursor::LaneState;
use crate::plan::Phase;

/// What the links of one lane's chain share.
#[derive(Clone)]
pub struct LaneContext {
    pub run: Arc<Run>,
    /// Where the lane began.
    pub start: Arc<LaneState>,
    pub closed: ClosedEpochs,
}

impl LaneContext {
    pub fn new(run: &Arc<Run>, start: &LaneState) -> LaneContext {
        let (run, start) = (Arc::clone(run), Arc::new(start.clone()));
        LaneContext { run, start, closed: ClosedEpochs::default() }
    }

    /// The chunks of the lane's windows, or those that it draws from a mix, after each phase.
    pub fn items(&self) -> LaneItems {
        let (run, is_mix) = (&self.run, self.run.plan.mixture.is_some());
        let mut items = if is_mix { Box::new(Mixer::new(self)) } else { chunks(self) };
        for (at, phase) in run.plan.phases.iter().enumerate() {
            let shared = Arc::clone(run);
            items = match phase {
                Phase::Count(index) => count(self.clone(), *index, items),
                Phase::Gather => gather(shared, items),
                Phase::Apply(nodes) if nodes.is_empty() && is_mix => items,
                Phase::Apply(_) => {
                    run.pool.map(Priority::Apply, run.depth(), items, move |mut item| {
                        if let (LaneItem::Chunk(chunk), false) = (&mut item, shared.stopped()) {
                            work(&shared, at, chunk);
                        }
                        item
                    })
                }
            };
        }
        items
    }
}
