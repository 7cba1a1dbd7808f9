//! How the lanes of a finite stream agree on its end, so that all ranks stop at the same step.
//!
//! The end follows from how many batches each lane has: by arithmetic if a `take` of batches decides
//! that, and else by counting, which runs a lane without writing its batches. Ranks that cannot talk
//! each count all lanes before the first batch. Ranks that can, and a lone one, vote before each
//! round of the lanes on whether all have a batch, and count only what their own have left after
//! the first no. Either way the end is the same, and a state leaves it out if it can be found again.

use std::sync::Arc;

use feedmill_core::random::hash;
use feedmill_core::{Error, Result};
use feedmill_op::Remainder;
use feedmill_op::report::Notes;

use super::Loader;
use super::pass::{Next, Pass};
use super::runner::Runner;
use crate::cursor::LaneState;
use crate::lane::{Output, PassLayout, Purpose};
use crate::options::{OnError, Options};

/// Replaces each number by the largest that any rank has in its place. All ranks call it together.
pub type Peers = Arc<dyn Fn(&mut [i64]) -> Result<()> + Send + Sync>;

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
    pub fn must_agree(&self, layout: PassLayout) -> bool {
        let several = self.options.world_size > 1;
        match self.plan.batching.remainder {
            Some(Remainder::Keep) => false,
            Some(_) => (several || layout.lanes > 1) && self.plan.is_finite(),
            None => several && self.plan.batched && self.plan.ends_by_taking_batches(),
        }
    }

    fn pads(&self) -> bool {
        self.plan.batching.remainder == Some(Remainder::Pad)
    }

    /// The batches that a lane has yet to give.
    fn remaining(&self, layout: PassLayout, state: &LaneState, notes: &mut Notes) -> Result<u64> {
        if self.plan.ends_by_taking_batches() {
            return Ok(self.plan.taken_batches(|index, counter| {
                state.left.left(index, None).unwrap_or(counter.share(state.lane, layout.lanes))
            }));
        }
        // A bad record is for the rank that reads it to report, in its place.
        let (run, mut batches) = (self.run(layout, Purpose::Counting(OnError::Skip), 1), 0);
        Pass::new(run, vec![state.clone()], None).drain(&self.options, |output, more| {
            batches += u64::from(output.is_some());
            notes.absorb(&more);
        })?;
        Ok(batches)
    }

    /// Whether the end is found by votes, and not by counting first.
    fn votes(&self, layout: PassLayout) -> bool {
        let world_size = self.options.world_size;
        (world_size == 1 || self.distributed.peers.is_some())
            && layout.lanes.is_multiple_of(world_size)
            && !self.distributed.splits(layout, world_size)
            && !self.plan.ends_by_taking_batches()
    }

    /// Whether all ranks say `yes`, and stand in the same `round`.
    fn vote(&self, layout: PassLayout, round: u64, yes: bool) -> Result<bool> {
        let Some(peers) = &self.distributed.peers else { return Ok(yes) };
        let (PassLayout { lanes, first_epoch, .. }, seed) = (layout, self.options.seed);
        let pass =
            [self.distributed.pipeline, seed, first_epoch, lanes as u64].map(u64::to_le_bytes);
        let (pass, round) = (hash(pass.as_flattened()) as i64, round as i64);
        // A number is the same on all ranks if its largest is the complement of its complement's.
        let mut ballot = [pass, !pass, round, !round, i64::from(!yes)];
        peers(&mut ballot)?;
        if ballot[0] != !ballot[1] {
            let cause = "the ranks are running different pipelines, files, seeds, lanes or epochs";
            return Err(Error::recipe(cause).hint(
                "under \"drop\" and \"pad\" all ranks take batches together; \
                 a loader for one rank alone needs `rank=0, world_size=1`",
            ));
        }
        Ok(ballot[2] == !ballot[3] && ballot[4] == 0)
    }

    /// How many batches each lane has in all. With peers, `states` need only hold this rank's.
    fn totals(
        &self,
        layout: PassLayout,
        states: &[LaneState],
        notes: &mut Notes,
    ) -> Result<Vec<u64>> {
        let Options { rank, world_size, .. } = self.options;
        let peers = self.distributed.peers.as_ref().filter(|_| !self.plan.ends_by_taking_batches());
        let mut totals = vec![0; layout.lanes];
        let mut own =
            states.iter().filter(|state| peers.is_none() || state.lane % world_size == rank);
        let counted = own.try_for_each(|state| {
            totals[state.lane] = state.batches + self.remaining(layout, state, notes)?.min(1 << 39);
            Ok(())
        });
        let Some(peers) = peers else { return counted.map(|()| totals) };
        if !self.vote(layout, 0, counted.is_ok())? {
            return Err(counted.err().unwrap_or_else(|| {
                Error::data("another rank could not count its batches, and reports why")
            }));
        }
        let mut shared: Vec<_> = totals.iter().chain([&notes.arrived]).map(|&n| n as i64).collect();
        peers(&mut shared)?;
        notes.arrived = shared.pop().unwrap_or(0) as u64;
        Ok(shared.into_iter().map(|total| total as u64).collect())
    }

    /// Where a pass that goes on from `states`, those of all lanes, ends.
    pub fn agree(
        &self,
        layout: PassLayout,
        states: &[LaneState],
        notes: &mut Notes,
    ) -> Result<Ending> {
        Ok(self.ending(&self.totals(layout, states, notes)?, states))
    }

    /// Before the first batch that some lane lacks, or under "pad" after the last that any has.
    fn ending(&self, totals: &[u64], from: &[LaneState]) -> Ending {
        let lanes = totals.len() as u64;
        let lacking = totals.iter().zip(0..).map(|(total, lane)| total * lanes + lane);
        let end = match self.pads() {
            true => lacking.max().map(|last| (last + 1).saturating_sub(lanes)),
            false => lacking.min(),
        };
        // In whole rounds of the lanes, the end is the same on every world size that divides them.
        let round = if self.plan.ends_by_taking_batches() { 1 } else { lanes };
        let end = self.align(self.rounded(end.unwrap_or(0), round), from);
        Ending { end, dropped: totals.iter().sum::<u64>().saturating_sub(end) }
    }

    /// Whether a pass whose state has no end keeps it on this world size, from all lanes' `states`.
    pub fn keeps_its_end(&self, layout: PassLayout, states: &[LaneState]) -> bool {
        let done = states.iter().map(|state| state.batches).sum::<u64>();
        let divides = |n: u64| n.is_multiple_of(self.options.world_size as u64);
        divides(layout.lanes as u64) && divides(done) && !self.plan.ends_by_taking_batches()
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

    /// A batch of nothing but filler rows. It is the same in every epoch, so a loader may keep it.
    pub fn filler(&self, layout: PassLayout) -> Result<Output> {
        let layout = PassLayout { lanes: 1, first_epoch: 0, ..layout };
        let run = self.run(layout, Purpose::Filler, 1);
        match Pass::new(run, layout.fresh(), None).step(&self.options)?? {
            Next::Batch(output, _) => Ok(output),
            _ => Err(Error::data("there is no row to make filler from")),
        }
    }
}

impl Loader {
    /// Finds the end of the pass, or at least that the next batch comes before it.
    pub(super) fn seek_end(&mut self) -> Result<()> {
        let (runner, layout) = (&self.runner, self.layout);
        let Some(round) = self.pass.round() else { return Ok(()) };
        let votes = runner.votes(layout);
        if votes && self.pass.voted != Some(round) {
            let whole = self.pass.has_round(round, &runner.options)?;
            self.pass.voted = runner.vote(layout, round, whole)?.then_some(round);
        }
        if self.pass.voted == Some(round) {
            return Ok(());
        }
        let (states, mut notes) = (self.pass.states(false), Notes::default());
        let begun = states.iter().any(|state| state.batches > 0);
        let totals =
            runner.totals(layout, &if votes { states } else { layout.fresh() }, &mut notes)?;
        let ending = runner.ending(&totals, &[]);
        (self.pass.end, self.counted_from_start) = (Some(ending.end), true);
        self.seen = (!begun).then_some(notes);
        self.warn_of_dropped(ending);
        Ok(())
    }

    /// The end as a state has it: only if a resumed loader could not find it again by voting.
    pub(super) fn stored_end(&self) -> Option<u64> {
        let stores = !self.counted_from_start || self.runner.plan.ends_by_taking_batches();
        self.pass.end.filter(|_| stores)
    }
}
