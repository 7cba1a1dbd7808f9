//! How the lanes of a finite stream agree on its end, so that all ranks stop at the same step.
//!
//! The end follows from how many batches each lane has: by arithmetic if a `take` of batches decides
//! that, and else by counting, which runs a lane without writing its batches. Ranks that cannot talk
//! each count all lanes before the first batch. Ranks that can, and a lone one, vote before each
//! round of the lanes on whether all have a batch, and count only what their own have left after
//! the first no. Either way the end is the same, and a state leaves it out if it can be found again.
//!
//! Under `remainder="drop"`, the first lane to end would cut all others short. So what they have left is
//! dealt afresh there, as often as that gains a round.

use std::sync::Arc;
use std::time::Instant;

use feedmill_core::random::hash;
use feedmill_core::{Error, Result};
use feedmill_op::Remainder;
use feedmill_op::report::Notes;
use feedmill_storage::POLL;

use super::Loader;
use super::pass::{Next, Pass};
use super::runner::Runner;
use crate::cursor::LaneState;
use crate::lane::{Checkpoint, Lane, Message, Output, PassLayout, Purpose};
use crate::options::OnError;
use crate::plan::Counter;
use crate::state::redeal;

/// Replaces each number by the largest that any rank has in its place. All ranks call it together.
pub type Peers = Arc<dyn Fn(&mut [i64]) -> Result<()> + Send + Sync>;

/// Where a pass ends.
#[derive(Clone)]
pub struct Ending {
    /// The number of batches on all ranks.
    pub end: u64,
    /// How many batches of the lanes that leaves out.
    pub dropped: u64,
    /// Where each lane goes on after some number of its batches, in that order.
    pub deals: Vec<LaneState>,
}

/// The rest is dealt afresh if more than one batch in this many would be lost.
const TOLERATED_LOSS: u64 = 400;

/// How many batches each lane has in all, and for those that were counted here, their first checkpoints.
struct Count {
    totals: Vec<u64>,
    lanes: Vec<(LaneState, Vec<Checkpoint>)>,
}

impl Count {
    /// The rounds that all lanes have.
    fn rounds(&self) -> u64 {
        self.totals.iter().copied().min().unwrap_or(0)
    }

    /// The lanes that were counted here, after those rounds. One that began later stays as it is.
    fn after_rounds(&self) -> Vec<LaneState> {
        let state = |(start, checkpoints): &(LaneState, Vec<Checkpoint>)| {
            let last = self
                .rounds()
                .checked_sub(start.batches + 1)
                .and_then(|at| checkpoints.get(at as usize));
            last.map_or(start.clone(), |last| LaneState {
                batches: self.rounds(),
                ..last.state(start)
            })
        };
        self.lanes.iter().map(state).collect()
    }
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

    /// Whether what is left is dealt afresh when a lane ends. A run in the order of version 1 keeps its end.
    fn redeals(&self, layout: PassLayout) -> bool {
        self.plan.batching.remainder == Some(Remainder::Drop)
            && !self.plan.ends_by_taking_batches()
            && !self.plan.stops_first(layout.geometry)
            && (layout.geometry.strata > 0 || layout.is_reshaped)
    }

    /// The batches that a lane has yet to give, and the checkpoints of the first, up to `kept`.
    fn remaining(
        &self,
        layout: PassLayout,
        state: &LaneState,
        kept: u64,
        notes: &mut Notes,
    ) -> Result<(u64, Vec<Checkpoint>)> {
        let (mut batches, mut checkpoints) = (0, Vec::new());
        if self.plan.ends_by_taking_batches() {
            let left = |index, counter: Counter| {
                state.left.left(index, None).unwrap_or(counter.share(state.lane, layout.lanes))
            };
            return Ok((self.plan.taken_batches(left), checkpoints));
        }
        // A bad record is for the rank that reads it to report, in its place.
        let (run, mut asked) =
            (self.run(layout, Purpose::Counting(OnError::Skip), 1), Instant::now());
        let mut lane = Lane::start(&run, state)?;
        let mut count = || loop {
            match lane.next(&|| self.options.poll_interrupt())? {
                Message::Batch(_, checkpoint, more) => {
                    checkpoints.extend((batches < kept).then_some(checkpoint));
                    batches += 1;
                    notes.absorb(&more);
                }
                Message::End(more) => {
                    notes.absorb(&more);
                    break Ok(());
                }
                Message::Failed(error) => break Err(error),
            }
            if asked.elapsed() >= POLL {
                self.options.poll_interrupt()?;
                asked = Instant::now();
            }
        };
        count().inspect_err(|_| run.halt()).map(|()| (batches, checkpoints))
    }

    /// Whether the end is found by votes, and not by counting first.
    pub fn votes(&self, layout: PassLayout) -> bool {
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

    /// The ranks that share the counting, if any do.
    fn counting_peers(&self) -> Option<&Peers> {
        self.distributed.peers.as_ref().filter(|_| !self.plan.ends_by_taking_batches())
    }

    /// Whether it is for this rank to count `lane`.
    pub fn counts(&self, lane: usize) -> bool {
        self.counting_peers().is_none() || lane % self.options.world_size == self.options.rank
    }

    /// Counts the batches of all lanes. `states` need only hold those that this rank [counts](Runner::counts).
    fn count(&self, layout: PassLayout, states: &[LaneState], notes: &mut Notes) -> Result<Count> {
        let mut count = Count { totals: vec![0; layout.lanes], lanes: Vec::new() };
        let mut rounds = if self.redeals(layout) { u64::MAX } else { 0 };
        let counted = states.iter().filter(|state| self.counts(state.lane)).try_for_each(|state| {
            let (batches, checkpoints) =
                self.remaining(layout, state, rounds.saturating_sub(state.batches), notes)?;
            count.totals[state.lane] = state.batches + batches.min(1 << 39);
            count.lanes.push((state.clone(), checkpoints));
            rounds = rounds.min(count.totals[state.lane]);
            Ok(())
        });
        let Some(peers) = self.counting_peers() else { return counted.map(|()| count) };
        if !self.vote(layout, 0, counted.is_ok())? {
            return Err(counted.err().unwrap_or_else(|| {
                Error::data("another rank could not count its batches, and reports why")
            }));
        }
        let mut shared: Vec<_> =
            count.totals.iter().chain([&notes.arrived]).map(|&n| n as i64).collect();
        peers(&mut shared)?;
        notes.arrived = shared.pop().unwrap_or(0) as u64;
        Ok(Count { totals: shared.into_iter().map(|total| total as u64).collect(), ..count })
    }

    /// All lanes, from the `own` that each rank has counted.
    fn gather(&self, layout: PassLayout, own: Vec<LaneState>) -> Result<Vec<LaneState>> {
        let Some(peers) = self.counting_peers() else { return Ok(own) };
        let mut texts = vec![Vec::new(); layout.lanes];
        own.iter()
            .for_each(|state| texts[state.lane] = serde_json::to_vec(state).unwrap_or_default());
        // Each rank fills in its own text, as numbers that are larger than the others' zeros.
        let mut lengths: Vec<_> = texts.iter().map(|text| text.len().div_ceil(7) as i64).collect();
        peers(&mut lengths)?;
        let mut numbers = Vec::new();
        for (text, &length) in texts.iter_mut().zip(&lengths) {
            let filler = if text.is_empty() { 0 } else { b' ' };
            text.resize(7 * length as usize, filler);
            numbers.extend(
                text.chunks(7).map(|bytes| {
                    bytes.iter().fold(0, |number, &byte| number << 8 | i64::from(byte))
                }),
            );
        }
        peers(&mut numbers)?;
        let bytes: Vec<_> = numbers
            .into_iter()
            .flat_map(|number| number.to_be_bytes().into_iter().skip(1))
            .collect();
        let states =
            serde_json::Deserializer::from_slice(&bytes).into_iter().collect::<Result<_, _>>();
        states.map_err(|_| Error::recipe("the ranks do not understand each other's lanes"))
    }

    /// Where a pass that goes on from `states` ends. With `aligns`, they are those of all lanes, and what
    /// they have left divides evenly among the ranks.
    pub fn agree(
        &self,
        layout: PassLayout,
        states: &[LaneState],
        aligns: bool,
        notes: &mut Notes,
    ) -> Result<Ending> {
        let (mut count, mut deals) = (self.count(layout, states, notes)?, Vec::new());
        while self.redeals(layout) {
            let (rounds, all) = (count.rounds(), count.totals.iter().sum::<u64>());
            if (all - rounds * layout.lanes as u64) * TOLERATED_LOSS <= all {
                break;
            }
            let at_end = self.gather(layout, count.after_rounds())?;
            if at_end.iter().any(|lane| lane.batches != rounds) {
                break;
            }
            let dealt = redeal(&self.run(layout, Purpose::Batches, 1), &at_end)?;
            let again = self.count(layout, &dealt, &mut Notes::default())?;
            if again.rounds() <= rounds {
                break;
            }
            count = again;
            deals.extend(dealt);
        }
        Ok(Ending { deals, ..self.ending(&count.totals, if aligns { states } else { &[] }) })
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
        Ending { end, dropped: totals.iter().sum::<u64>().saturating_sub(end), deals: Vec::new() }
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
        match Pass::new(run, layout.fresh()).step(&self.options)?? {
            Next::Batch(output, _) => Ok(output),
            _ => Err(Error::data("there is no row to make filler from")),
        }
    }
}

impl Loader {
    /// Finds the end of the pass, or at least that the next batch comes before it.
    pub(super) fn seek_end(&mut self) -> Result<()> {
        if self.end_ordered_pass() {
            return Ok(());
        }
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
        let ending = runner.agree(
            layout,
            &if votes { states } else { self.origin()? },
            false,
            &mut notes,
        )?;
        self.pass.set_end(&ending);
        self.seen = (!begun && !layout.is_reshaped).then_some(notes);
        self.warn_of_dropped(&ending);
        // A vote in mid-pass knows nothing of the deals before it.
        let is_complete = !layout.is_reshaped && (!votes || !self.resumed_midway);
        (self.counted, self.stores_end) = (is_complete.then_some(ending), layout.is_reshaped);
        Ok(())
    }

    /// All lanes, at a point from which the pass can be counted.
    pub(super) fn origin(&self) -> Result<Vec<LaneState>> {
        match &self.origin {
            _ if !self.layout.is_reshaped => Ok(self.layout.fresh()),
            Some(lanes) => Ok(lanes.clone()),
            None => Err(Error::state(
                "this epoch was reshaped at a resume, and its end follows from all its lanes",
            )
            .hint("pass the list of all ranks' states")),
        }
    }

    /// The end as a state has it: only if a resumed loader could not find it again by voting.
    pub(super) fn stored_ending(&self) -> Option<Ending> {
        let is_needed = self.stores_end || self.runner.plan.ends_by_taking_batches();
        self.pass.ending().filter(|_| is_needed && self.ordered.is_none())
    }
}
