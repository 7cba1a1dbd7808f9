//! Starts passes over a plan, on one pool of threads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use feedmill_core::Result;

use super::company::Company;
use super::pass::Pass;
use crate::engine::{Purpose, Run, Workers};
use crate::options::{Geometry, OnError, Options};
use crate::plan::Plan;
use crate::state::LaneState;

/// How a pass is laid out. A state brings its own.
#[derive(Clone, Copy)]
pub struct Shape {
    pub geometry: Geometry,
    pub lanes: usize,
    pub first_epoch: u64,
}

impl Shape {
    /// Every lane of all ranks, at the start of the pass.
    pub fn fresh(self) -> Vec<LaneState> {
        (0..self.lanes).map(|lane| LaneState::fresh(lane, self.first_epoch)).collect()
    }
}

pub struct Runner {
    pub plan: Arc<Plan>,
    pub options: Options,
    pub company: Company,
    workers: Workers,
}

impl Runner {
    pub fn new(plan: Arc<Plan>, options: Options) -> Result<Runner> {
        let workers = Workers::start(options.thread_count())?;
        Ok(Runner { plan, options, company: Company::default(), workers })
    }

    /// What `running` lanes of this process share.
    pub fn run(&self, shape: Shape, purpose: Purpose, running: usize) -> Arc<Run> {
        Arc::new(Run {
            plan: Arc::clone(&self.plan),
            seed: self.options.seed,
            errors: match purpose {
                Purpose::Batches => self.options.errors,
                Purpose::Counting(errors) => errors,
                Purpose::Filler => OnError::Skip,
            },
            geometry: shape.geometry,
            lanes: shape.lanes,
            epochs: shape.first_epoch..shape.first_epoch + self.plan.epochs_a_pass(),
            purpose,
            pool: self.workers.pool.clone(),
            depth: self.options.thread_count().div_ceil(running.max(1)) + 1,
            running: running.max(1),
            stop: AtomicBool::new(false),
        })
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
    pub fn runs(&self, shape: Shape, lane: usize) -> bool {
        let Options { rank, world_size, .. } = self.options;
        lane % world_size == rank || !self.divides(shape.lanes)
    }

    /// A pass over those of `states` that this rank runs.
    pub fn pass(&self, shape: Shape, mut states: Vec<LaneState>, end: Option<u64>) -> Pass {
        states.retain(|state| self.runs(shape, state.lane));
        states.retain(|state| self.company.works_on(shape, self.options.world_size, state.lane));
        let mut pass = Pass::new(self.run(shape, Purpose::Batches, states.len()), states, end);
        pass.remote = self.company.remote.clone();
        pass
    }
}
