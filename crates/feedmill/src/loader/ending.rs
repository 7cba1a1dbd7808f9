//! How the lanes of a finite stream agree on its end, so that all ranks stop at the same step.
//!
//! Ranks do not talk to each other. Each learns how many batches every lane has, by arithmetic if a
//! `take` of batches decides that, and else by running the lanes without writing their batches.

use feedmill_core::{Error, Result};

use super::pass::{Pass, Step};
use super::runner::{Runner, Shape};
use crate::engine::{Notes, Output, Purpose};
use crate::op::Remainder;
use crate::options::OnError;
use crate::state::LaneState;

/// Where a pass ends.
#[derive(Clone, Copy)]
pub struct Ending {
    /// The number of batches on all ranks.
    pub end: u64,
    /// How many batches of the lanes that leaves out.
    pub dropped: u64,
}

impl Runner {
    /// Whether the lanes must agree on where the pass ends.
    pub fn must_agree(&self, shape: Shape) -> bool {
        let several = self.options.world_size > 1;
        match self.plan.batching.remainder {
            Some(Remainder::Keep) => false,
            Some(_) => (several || shape.lanes > 1) && self.plan.is_finite(),
            None => several && self.plan.batched && self.plan.ends_by_taking_batches(),
        }
    }

    fn pads(&self) -> bool {
        self.plan.batching.remainder == Some(Remainder::Pad)
    }

    /// The batches that a lane has yet to give.
    fn remaining(&self, shape: Shape, state: &LaneState, notes: &mut Notes) -> Result<u64> {
        if self.plan.ends_by_taking_batches() {
            return Ok(self.plan.taken_batches(|index, counter| {
                state.left.left(index, None).unwrap_or(counter.share(state.lane, shape.lanes))
            }));
        }
        // A bad record is for the rank that reads it to report, in its place.
        let (run, mut batches) = (self.run(shape, Purpose::Counting(OnError::Skip), 1), 0);
        Pass::new(run, vec![state.clone()], None).drain(&self.options, |output, more| {
            batches += u64::from(output.is_some());
            notes.absorb(&more);
        })?;
        Ok(batches)
    }

    /// Where the pass ends, if `states` are those of all lanes: before the first batch that some
    /// lane lacks, or under "pad" after the last that any has.
    pub fn agree(&self, shape: Shape, states: &[LaneState], notes: &mut Notes) -> Result<Ending> {
        let (lanes, mut all, mut lacking) = (shape.lanes as u64, 0u64, Vec::new());
        for state in states {
            let total = state.batches + self.remaining(shape, state, notes)?.min(1 << 39);
            all += total;
            lacking.push(total * lanes + state.lane as u64);
        }
        let end = match self.pads() {
            true => lacking.into_iter().max().map(|last| (last + 1).saturating_sub(lanes)),
            false => lacking.into_iter().min(),
        };
        // In whole rounds of the lanes, the end is the same on every world size that divides them.
        let round = if self.plan.ends_by_taking_batches() { 1 } else { lanes };
        let end = self.align(self.rounded(end.unwrap_or(0), round), states);
        Ok(Ending { end, dropped: all.saturating_sub(end) })
    }

    /// Moves `end` so that the batches which `states` have left divide evenly among the ranks.
    pub fn align(&self, end: u64, states: &[LaneState]) -> u64 {
        let done: u64 = states.iter().map(|state| state.batches).sum();
        done + self.rounded(end.saturating_sub(done), self.options.world_size as u64)
    }

    /// A multiple of `unit`: the next above `batches` when padding, else the next below.
    fn rounded(&self, batches: u64, unit: u64) -> u64 {
        if self.pads() { batches.next_multiple_of(unit) } else { batches - batches % unit }
    }

    /// A batch of nothing but filler rows.
    pub fn filler(&self, shape: Shape) -> Result<Output> {
        let shape = Shape { lanes: 1, ..shape };
        let run = self.run(shape, Purpose::Filler, 1);
        match Pass::new(run, shape.fresh(), None).step(&self.options)?? {
            Step::Batch(output, _) => Ok(output),
            _ => Err(Error::data("there is no row to make filler from")),
        }
    }
}
