//! Saves a loader's state, and goes on from one.

use std::sync::Arc;

use feedmill_core::wording::count;
use feedmill_core::{Error, Result};
use feedmill_op::report::Notes;
use serde_json::Value;

use super::Loader;
use super::ending::Ending;
use super::runner::Runner;
use crate::cursor::{Hex, LaneState};
use crate::fingerprint::{Change, Fingerprint, Leeway};
use crate::lane::{PassLayout, Purpose};
use crate::state::{Fit, Header, State, fit, join_mix, rescale, settle};

impl Loader {
    /// Where this rank stands, after the batches handed over, as plain JSON data.
    pub fn state(&self) -> Value {
        self.state_with(self.stored_ending())
    }

    /// As [`Loader::state`], for a copy of the loader that will have no peers to vote with.
    #[doc(hidden)]
    pub fn state_for_copy(&self) -> Result<Value> {
        if !self.lacks_end()
            || !self.layout.is_reshaped
            || self.origin.is_none()
            || self.runner.options.world_size == 1
        {
            return Ok(self.state());
        }
        let alone = Runner::new(Arc::clone(&self.runner.plan), self.runner.options.clone())?;
        let ending = alone.agree(self.layout, &self.origin()?, false, &mut Notes::default())?;
        Ok(self
            .state_with(alone.pass(self.layout, self.pass.states(false), Some(&ending)).ending()))
    }

    fn state_with(&self, ending: Option<Ending>) -> Value {
        let (order, pipeline) = self.order_state().unzip();
        let pipeline = pipeline
            .unwrap_or_else(|| self.inherited.as_ref().unwrap_or(&self.fingerprint).clone());
        let header = Header {
            seed: Hex(self.runner.options.seed),
            counts: self.runner.plan.counts(),
            world_size: self.runner.options.world_size,
            lanes: self.layout.lanes,
            first_epoch: self.layout.first_epoch,
            geometry: self.layout.geometry,
            pipeline,
            reshaped: self.layout.is_reshaped,
        };
        let (end, deals) = ending.map(|ending| (ending.end, ending.deals)).unzip();
        let mut cursors = self.pass.states(self.ended);
        cursors.iter_mut().for_each(|lane| lane.position.order = None);
        State::new(header, end, cursors, deals.unwrap_or_default(), order).to_json()
    }

    /// Goes on from this rank's state, or from the list of all ranks' states.
    ///
    /// On a world size that divides the state's lanes, the batches are those of the unbroken run.
    /// On any other, what is left is dealt afresh. A `mix(stop="first")` would then end early, in any lane
    /// that got little of one source. So it keeps its lanes to its end, and every rank runs them all and
    /// takes its share of their batches.
    ///
    /// Unless `strict`, the steps and the sources may have changed.
    ///
    /// # Errors
    /// The state does not fit. The loader is then as it was.
    pub fn load_state(&mut self, state: &Value, strict: bool) -> Result<()> {
        self.survive_fork()?;
        let (mut state, runner) = (State::from_json(state)?, &self.runner);
        let Runner { plan, options, .. } = runner;
        if state.run.seed.0 != options.seed {
            let (was, is) = (state.run.seed.0, options.seed);
            return Err(Error::state(format!("the seed has changed: it was {was}, and is {is}"))
                .with_help(format!("load the pipeline with `seed={was}`")));
        }
        if let Some(saved) = &state.order {
            return self.load_ordered(&state, saved, strict);
        }
        let lone = if strict { None } else { join_mix(&mut state, plan, &self.fingerprint)? };
        let (saved, leeway) =
            (state.run.layout(), if strict { Leeway::None } else { Leeway::Steps });
        let was = (&state.run.pipeline, &state.run.counts[..]);
        let mut how = Fit::new((plan, &self.fingerprint), was, leeway, state.begun_stages())?;
        // A mix of the state's source alone has no other change to show.
        how.change = how.change.max(if lone.is_some() { Change::Length } else { Change::None });
        let (old_run, is_edited) =
            (runner.run(saved, Purpose::Batches, 1), how.change != Change::None);
        fit(&mut state.cursors, &old_run, &how)?;
        if strict {
            state.check_in_step()?;
        }
        let same_ranks = options.world_size == state.run.world_size;
        let some_ended = state.cursors.iter().any(|lane| lane.ended);
        if !same_ranks
            || !state.counts_steps()
            || some_ended
            || is_edited
            || state.check_in_step().is_err()
        {
            state.cursors.iter_mut().for_each(|lane| lane.inherited = lane.batches);
        }
        let ended = how.change != Change::Length && state.cursors.iter().all(|lane| lane.ended);
        let begun = state.cursors.iter().any(LaneState::has_begun);

        let keeps_lanes = plan.stops_first(saved.geometry) && begun && !ended;
        let lanes = if keeps_lanes { saved.lanes } else { runner.lanes_after(saved.lanes) };
        let (redealt, is_changed) = (lanes != saved.lanes, lanes != saved.lanes || is_edited);
        let agrees = runner.must_agree(PassLayout { lanes, ..saved }) && !ended;
        let is_reshaped = agrees && (saved.is_reshaped || is_changed && begun);
        let mut layout = PassLayout { lanes, is_reshaped, ..saved };
        let known = state.end.filter(|_| !is_changed).map(|end| Ending {
            end,
            dropped: 0,
            deals: state.deals.clone(),
        });
        let lacks_end = is_reshaped && known.is_none() && !runner.votes(layout);
        let settles_end =
            agrees && (begun || state.end.is_some()) && (is_changed || !same_ranks || lacks_end);
        let own = move |lane| {
            runner.runs(layout, lane)
                && runner.distributed.works_on(layout, options.world_size, lane)
        };
        check_present(
            &state,
            (0..saved.lanes).filter(|&lane| redealt || settles_end || own(lane)),
            options.rank,
        )?;

        let mut cursors =
            if redealt { rescale(&old_run, &state.cursors, lanes)? } else { state.cursors.clone() };
        settle(&mut cursors, &runner.run(layout, Purpose::Batches, 1), redealt)?;
        let (mut warnings, has_new_rows) =
            (std::mem::take(&mut how.warnings), lone.is_some() || how.has_new_rows());
        if is_edited && !ended {
            let needed = |lane| {
                own(lane)
                    || settles_end
                        && (!has_new_rows || runner.counts(lane) && !plan.ends_by_taking_batches())
            };
            warnings.extend(self.carry_over(
                &mut cursors,
                needed,
                &mut layout,
                (&how, &state.run.pipeline),
                lone,
            )?);
        }
        // Ranks that vote find the end as they go. Any other can count an unchanged pass from its start.
        let finds_end_later = runner.keeps_its_end(layout, &cursors)
            && (!is_reshaped || runner.votes(layout) && !has_new_rows);
        let ending = match known {
            known if !settles_end => known,
            None if finds_end_later => None,
            Some(known) => Some(Ending { end: runner.align(known.end, &cursors), ..known }),
            None => Some(runner.agree(layout, &cursors, true, &mut Notes::default())?),
        };
        let origin =
            (is_reshaped && ending.is_none() && cursors.len() == lanes).then(|| cursors.clone());
        let mut pass = runner.pass(layout, cursors, ending.as_ref());
        if !ended {
            // A `cache` holds what the steps give, so a new default shows as other data.
            let hint = |error| state.run.pipeline.with_upgrade_hint(error);
            pass.verify(options).map_err(|e| hint(e.with_help(warnings.first().cloned())))?;
        }
        self.seen = (!begun && options.world_size == 1).then(Notes::default);
        self.replace_pass(layout, pass);
        (self.inherited, self.origin, self.counted, self.ordered) =
            (Some(how.pipeline), origin, None, None);
        warnings.into_iter().for_each(|warning| self.report.warn(warning));
        (self.ended, self.resumed, self.resumed_midway, self.stores_end) =
            (ended, true, begun, ending.is_some());
        ending.iter().for_each(|ending| self.warn_of_dropped(ending));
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
        Fit::new((plan, &self.fingerprint), (saved, &plan.counts()), Leeway::None, 0).map(drop)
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
