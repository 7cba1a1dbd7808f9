//! Saves a loader's state, and goes on from one.

use feedmill_core::wording::count;
use feedmill_core::{Error, Result};
use feedmill_op::Remainder;
use feedmill_op::report::Notes;
use serde_json::Value;

use super::Loader;
use super::ending::Ending;
use crate::cursor::{Hex, LaneState};
use crate::fingerprint::{Change, Fingerprint};
use crate::lane::{PassLayout, Purpose};
use crate::state::{Fit, Header, State, fit, rescale, settle};

impl Loader {
    /// Where this rank stands, after the batches handed over, as plain JSON data.
    pub fn state(&self) -> Value {
        let header = Header {
            seed: Hex(self.runner.options.seed),
            counts: self.runner.plan.counts(),
            world_size: self.runner.options.world_size,
            lanes: self.layout.lanes,
            first_epoch: self.layout.first_epoch,
            geometry: self.layout.geometry,
            pipeline: self.inherited.as_ref().unwrap_or(&self.fingerprint).clone(),
        };
        State::new(header, self.stored_end(), self.pass.states(self.ended)).to_json()
    }

    /// Goes on from this rank's state, or from the list of all ranks' states.
    ///
    /// On a world size that divides the state's lanes, the batches are those of the unbroken run.
    /// On any other, what is left is dealt afresh. But that can leave a lane nearly empty, and
    /// `remainder="drop"` or a finite `mix` would then end early. So such a pass keeps its lanes to
    /// its end, and every rank runs them all and takes its share of their batches.
    ///
    /// Unless `strict`, the steps' arguments may have changed. The open group is then repeated, if
    /// the change is to the rows.
    ///
    /// # Errors
    /// The state does not fit. The loader is then as it was.
    pub fn load_state(&mut self, state: &Value, strict: bool) -> Result<()> {
        self.survive_fork()?;
        let (mut state, options) = (State::from_json(state)?, &self.runner.options);
        let plan = &self.runner.plan;
        let how =
            Fit::new((plan, &self.fingerprint), (&state.run.pipeline, &state.run.counts), strict)?;
        let change = how.change;
        if state.run.seed.0 != options.seed {
            let (was, is) = (state.run.seed.0, options.seed);
            return Err(Error::state(format!("the seed has changed: it was {was}, and is {is}"))
                .with_help(format!("load the pipeline with `seed={was}`")));
        }
        let Header { geometry, lanes, first_epoch, .. } = state.run;
        let saved = PassLayout { geometry, lanes, first_epoch };
        let old_run = self.runner.run(saved, Purpose::Batches, 1);
        fit(&mut state.cursors, &old_run, &how)?;
        if strict {
            state.check_in_step()?;
        }
        let same_ranks = options.world_size == state.run.world_size && state.counts_steps();
        let some_ended = state.cursors.iter().any(|lane| lane.ended);
        if !same_ranks || some_ended || change != Change::None || state.check_in_step().is_err() {
            state.cursors.iter_mut().for_each(|lane| lane.inherited = lane.batches);
        }
        let ended = change != Change::Length && state.cursors.iter().all(|lane| lane.ended);
        let begun = state.cursors.iter().any(LaneState::has_begun);

        let drops = plan.batching.remainder == Some(Remainder::Drop) && plan.is_finite();
        let ends_with_a_source = plan.mixture.is_some() && plan.epochs.is_some();
        let ends_with_shortest = drops && !plan.ends_by_taking_batches() || ends_with_a_source;
        let keeps_lanes = ends_with_shortest && begun && !ended;
        let lanes = if keeps_lanes { saved.lanes } else { self.runner.lanes_after(saved.lanes) };
        let (layout, redealt) = (PassLayout { lanes, ..saved }, lanes != saved.lanes);
        let known_end = state.end.filter(|_| !redealt && change == Change::None);
        let reshaped =
            redealt || options.world_size != state.run.world_size || change != Change::None;
        let settles_end =
            self.runner.must_agree(layout) && !ended && (begun || state.end.is_some()) && reshaped;
        let own = |lane| {
            self.runner.runs(saved, lane)
                && self.runner.distributed.works_on(saved, options.world_size, lane)
        };
        let needed = |&lane: &usize| redealt || settles_end || own(lane);
        check_present(&state, (0..saved.lanes).filter(needed), options.rank)?;

        let mut cursors =
            if redealt { rescale(&old_run, &state.cursors, lanes) } else { state.cursors };
        settle(&mut cursors, &self.runner.run(layout, Purpose::Batches, 1))?;
        let unchanged = !redealt && change == Change::None;
        let ending = match known_end {
            _ if !settles_end => None,
            None if unchanged && self.runner.keeps_its_end(layout, &cursors) => None,
            Some(end) => Some(Ending { end: self.runner.align(end, &cursors), dropped: 0 }),
            None => Some(self.runner.agree(layout, &cursors, &mut Notes::default())?),
        };
        let mut pass =
            self.runner.pass(layout, cursors, ending.map(|ending| ending.end).or(known_end));
        if !ended {
            // A `cache` holds what the steps give, so a new default shows as other data.
            let hint = |error| state.run.pipeline.with_upgrade_hint(error);
            pass.verify(options).map_err(|e| hint(e.with_help(how.warnings.first().cloned())))?;
        }
        self.seen = (!begun && options.world_size == 1).then(Notes::default);
        self.replace_pass(layout, pass);
        self.inherited = Some(how.pipeline);
        how.warnings.into_iter().for_each(|warning| self.report.warn(warning));
        (self.ended, self.resumed, self.counted_from_start) = (ended, true, false);
        ending.into_iter().for_each(|ending| self.warn_of_dropped(ending));
        Ok(())
    }

    /// What a state records of the pipeline.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }

    /// Checks that `saved` is the fingerprint of the same steps, files and tokenizers.
    #[doc(hidden)]
    pub fn check_fingerprint(&self, saved: &Fingerprint) -> Result<()> {
        let plan = &*self.runner.plan;
        Fit::new((plan, &self.fingerprint), (saved, &plan.counts()), true).map(drop)
    }
}

fn check_present(state: &State, needed: impl Iterator<Item = usize>, rank: usize) -> Result<()> {
    let has = |lane: &usize| {
        state.cursors.binary_search_by_key(lane, |cursor: &LaneState| cursor.lane).is_ok()
    };
    let Some(lane) = needed.into_iter().find(|lane| !has(lane)) else { return Ok(()) };
    let (owner, ranks) = (lane % state.run.world_size, count(state.run.world_size as u64, "rank"));
    Err(Error::state(format!(
        "rank {rank} needs the state that rank {owner} of {ranks} saved, for lane {lane}"
    ))
    .hint("pass the list of all ranks' states"))
}
