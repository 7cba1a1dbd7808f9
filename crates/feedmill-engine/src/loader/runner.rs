//! Starts passes over a plan, on one pool of threads.

use std::sync::Arc;

use feedmill_core::Result;

use super::distributed::Distributed;
use super::ending::Ending;
use super::one_order::Ordered;
use super::pass::Pass;
use crate::cursor::{Geometry, LaneState, OrderStart};
use crate::lane::{PassLayout, Purpose, Run, Workers, worker_count};
use crate::options::Options;
use crate::plan::{Geometries, Plan};

pub struct Runner {
    pub plan: Arc<Plan>,
    pub options: Options,
    pub distributed: Distributed,
    workers: Workers,
}

impl Runner {
    pub fn new(plan: Arc<Plan>, options: Options) -> Result<Runner> {
        let workers = Workers::start(worker_count(&plan, &options))?;
        Ok(Runner { plan, options, distributed: Distributed::default(), workers })
    }

    /// What `running` lanes of this process share.
    pub fn run(&self, layout: PassLayout, purpose: Purpose, running: usize) -> Arc<Run> {
        Run::new(&self.plan, &self.options, &self.workers, layout, purpose, running)
    }

    /// The geometry of a pass that starts afresh.
    pub fn geometry(&self) -> Geometry {
        let Geometries { usual, first, .. } = self.plan.geometries;
        if self.options.first_order { Geometry { mends_rows: false, ..first } } else { usual }
    }

    /// A pass in the one order from its start, if the plan has that.
    pub(super) fn fresh_order(&self) -> Result<Option<Ordered>> {
        self.plan
            .one_order
            .as_ref()
            .map(|order| Ordered::new(order, OrderStart::default()))
            .transpose()
    }

    /// Whether `lanes` can be dealt evenly among the ranks.
    pub fn divides(&self, lanes: usize) -> bool {
        lanes.is_multiple_of(self.options.world_size)
    }

    /// The lanes for a pass that follows one with `before`.
    pub fn lanes_after(&self, before: usize) -> usize {
        let Options { lanes, world_size, .. } = self.options;
        lanes.unwrap_or(if self.divides(before) { before } else { world_size })
    }

    /// Whether this rank runs `lane`. Each runs all, if they cannot be dealt evenly.
    pub fn runs(&self, layout: PassLayout, lane: usize) -> bool {
        let Options { rank, world_size, .. } = self.options;
        lane % world_size == rank || !self.divides(layout.lanes)
    }

    /// A pass over those of `states` that this rank runs.
    pub fn pass(
        &self,
        layout: PassLayout,
        mut states: Vec<LaneState>,
        ending: Option<&Ending>,
    ) -> Pass {
        states.retain(|state| self.runs(layout, state.lane));
        states
            .retain(|state| self.distributed.works_on(layout, self.options.world_size, state.lane));
        let mut pass = Pass::new(self.run(layout, Purpose::Batches, states.len()), states);
        ending.into_iter().for_each(|ending| pass.set_end(ending));
        pass.remote = self.distributed.remote.clone();
        pass
    }
}
