//! Starts passes over a plan: the real one, and those that count batches or make filler.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use feedmill_core::{Error, Result};

use super::pass::{Pass, Step};
use crate::engine::{Notes, Output, Purpose, Run, Workers};
use crate::op::Remainder;
use crate::options::{Geometry, OnError, Options};
use crate::plan::Plan;
use crate::state::LaneState;

/// The epochs set aside for a pass of an endless pipeline, which only a `take` can end.
const ENDLESS: u64 = 1 << 32;

/// How a pass is laid out. A state brings its own.
#[derive(Clone, Copy)]
pub struct Shape {
    pub geometry: Geometry,
    pub lanes: usize,
    /// How many passes came before.
    pub pass: u64,
}

pub struct Runner {
    pub plan: Arc<Plan>,
    pub options: Options,
    workers: Workers,
}

impl Runner {
    pub fn new(plan: Arc<Plan>, options: Options) -> Result<Runner> {
        Ok(Runner { workers: Workers::start(options.thread_count())?, plan, options })
    }

    /// What `running` lanes of this process share.
    pub fn run(&self, shape: Shape, purpose: Purpose, running: usize) -> Arc<Run> {
        let epochs = self.plan.epochs.unwrap_or(ENDLESS);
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
            epochs: shape.pass * epochs..(shape.pass + 1) * epochs,
            purpose,
            pool: self.workers.pool.clone(),
            depth: self.options.thread_count().div_ceil(running.max(1)) + 1,
            stop: AtomicBool::new(false),
        })
    }

    /// Every lane of all ranks, at the start of the pass.
    pub fn fresh(&self, shape: Shape) -> impl Iterator<Item = LaneState> + use<> {
        let epoch = shape.pass * self.plan.epochs.unwrap_or(ENDLESS);
        (0..shape.lanes).map(move |lane| LaneState::fresh(lane, epoch))
    }

    /// A pass over those of `states` that are this rank's.
    pub fn pass(
        &self,
        shape: Shape,
        states: impl IntoIterator<Item = LaneState>,
        end: Option<u64>,
    ) -> Pass {
        let Options { rank, world_size, .. } = self.options;
        let own: Vec<_> =
            states.into_iter().filter(|state| state.lane % world_size == rank).collect();
        Pass::new(self.run(shape, Purpose::Batches, own.len()), own, end)
    }

    /// Whether the lanes must agree on where the pass ends.
    pub fn must_agree(&self, shape: Shape) -> bool {
        let agrees = matches!(self.plan.batching.remainder, Some(Remainder::Drop | Remainder::Pad));
        agrees && shape.lanes > 1 && self.plan.is_finite()
    }

    /// The batches that each of `states` has yet to give.
    fn count(&self, shape: Shape, states: &[LaneState], notes: &mut Notes) -> Result<Vec<u64>> {
        let count = |state: &LaneState| {
            let mut batches = 0;
            // A bad record is for the rank that reads it to report, in its place.
            let pass = Pass::new(
                self.run(shape, Purpose::Counting(OnError::Skip), 1),
                vec![state.clone()],
                None,
            );
            pass.drain(&self.options, |output, more| {
                batches += u64::from(output.is_some());
                notes.absorb(&more);
            })?;
            Ok(batches)
        };
        states.iter().map(count).collect()
    }

    /// The number of batches on all ranks at which the pass ends, found by running all `states`,
    /// and how many batches that leaves out.
    pub fn agree(
        &self,
        shape: Shape,
        states: &[LaneState],
        notes: &mut Notes,
    ) -> Result<(u64, u64)> {
        let counts = self.count(shape, states, notes)?;
        let totals = || states.iter().zip(&counts).map(|(state, count)| state.batches + count);
        let rounds = if self.plan.batching.remainder == Some(Remainder::Pad) {
            totals().max()
        } else {
            totals().min()
        };
        let rounds = rounds.unwrap_or(0);
        Ok((rounds * shape.lanes as u64, totals().map(|total| total.saturating_sub(rounds)).sum()))
    }

    /// Moves `end` so that the batches after `done` divide evenly among the ranks.
    pub fn align(&self, end: u64, done: u64) -> u64 {
        let (left, world) = (end.saturating_sub(done), self.options.world_size as u64);
        let pads = self.plan.batching.remainder == Some(Remainder::Pad);
        done + if pads { left.next_multiple_of(world) } else { left - left % world }
    }

    /// A batch of nothing but filler rows.
    pub fn filler(&self, shape: Shape) -> Result<Output> {
        let shape = Shape { lanes: 1, ..shape };
        let mut pass =
            Pass::new(self.run(shape, Purpose::Filler, 1), self.fresh(shape).collect(), None);
        match pass.step(&self.options)?? {
            Step::Batch(output, _) => Ok(output),
            _ => Err(Error::data("there is no row to make filler from")),
        }
    }
}
