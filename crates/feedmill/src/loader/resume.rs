//! Saves a loader's state, and goes on from one.

use feedmill_core::wording::count;
use feedmill_core::{Error, Result};
use serde_json::Value;

use super::Loader;
use super::runner::Shape;
use crate::engine::{Notes, Purpose};
use crate::state::{Change, Header, Hex, LaneState, State, rescale};

impl Loader {
    /// Where this rank stands, after the batches handed over, as plain JSON data.
    pub fn state(&self) -> Value {
        let header = Header {
            seed: Hex(self.runner.options.seed),
            world_size: self.runner.options.world_size,
            lanes: self.shape.lanes,
            geometry: self.shape.geometry,
            pipeline: self.fingerprint.clone(),
        };
        State::new(header, self.shape.pass, self.pass.end, self.pass.states(self.ended)).to_json()
    }

    /// Goes on from this rank's state, or from the list of all ranks' states.
    ///
    /// On a world size that divides the state's lanes, the batches are those of the unbroken run.
    /// On any other, what is left is dealt afresh. Unless `strict`, the steps' arguments may have
    /// changed; the open group is then repeated, unless only the batching differs.
    ///
    /// # Errors
    /// The state does not fit. The loader is then as it was.
    pub fn load_state(&mut self, state: &Value, strict: bool) -> Result<()> {
        self.survive_fork()?;
        let (mut state, options) = (State::from_json(state)?, &self.runner.options);
        let change = self.fingerprint.compare(
            &state.run.pipeline,
            || self.runner.plan.source.listing(),
            strict,
        )?;
        if state.run.seed.0 != options.seed {
            let (was, is) = (state.run.seed.0, options.seed);
            return Err(Error::state(format!("the seed has changed: it was {was}, and is {is}"))
                .with_help(format!("load the pipeline with `seed={was}`")));
        }
        let saved =
            Shape { geometry: state.run.geometry, lanes: state.run.lanes, pass: state.pass };
        let old_run = self.runner.run(saved, Purpose::Batches, 1);
        state.validate(&old_run)?;
        let divides = saved.lanes.is_multiple_of(options.world_size);
        let lanes = options.lanes.unwrap_or(if divides { saved.lanes } else { options.world_size });
        let shape = Shape { lanes, ..saved };
        let ended = state.cursors.iter().all(|lane| lane.ended);

        let reshaped = lanes != saved.lanes
            || options.world_size != state.run.world_size
            || change != Change::None;
        let begun = state.end.is_some() || state.cursors.iter().any(|lane| lane.batches > 0);
        let settles_end =
            self.runner.must_agree(shape) && reshaped && !ended && (begun || lanes != saved.lanes);
        let needs_all = lanes != saved.lanes || settles_end;
        let needed =
            (0..saved.lanes).filter(|lane| needs_all || lane % options.world_size == options.rank);
        check_present(&state, needed, options.rank)?;

        if change == Change::Rows {
            let jobs = state.cursors.iter_mut().flat_map(|lane| &mut lane.position.jobs);
            jobs.filter_map(|job| job.open.as_mut()).for_each(|open| open.rows = 0);
        }
        let cursors = if lanes == saved.lanes {
            state.cursors
        } else {
            rescale(&old_run, &state.cursors, lanes)
        };
        let (mut end, mut dropped) =
            (state.end.filter(|_| lanes == saved.lanes && change == Change::None), 0);
        if settles_end {
            let counted = || self.runner.agree(shape, &cursors, &mut Notes::default());
            let total;
            (total, dropped) = end.map_or_else(counted, |end| Ok((end, 0)))?;
            end = Some(self.runner.align(total, cursors.iter().map(|lane| lane.batches).sum()));
        }
        let mut pass = self.runner.pass(shape, cursors, end);
        if !ended {
            pass.verify(options)?;
        }
        self.replace_pass(shape, pass);
        (self.ended, self.resumed, self.seen) = (ended, true, None);
        self.warn_of_dropped(dropped);
        Ok(())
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
