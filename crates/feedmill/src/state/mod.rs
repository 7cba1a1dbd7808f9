//! A loader's saved state: cursors for its lanes, and enough to tell whether they still apply.

mod cursor;
mod fingerprint;
mod matching;
mod mix;
mod rescale;

use feedmill_core::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::cursor::{
    Budgets, Cursor, Hex, Job, LaneState, Position, Progress, Span, WHOLE_SHARE,
};
pub(crate) use self::fingerprint::{Change, Fingerprint, Steps};
pub(crate) use self::matching::{Fit, PartPrint};
pub(crate) use self::mix::{Blend, Dealt, Draw, Open, settle};
pub(crate) use self::rescale::rescale;
use crate::engine::{Order, Run};
use crate::options::{Geometry, MOST};
use crate::plan::Counter;
use crate::source::Layout;

/// The version of the format, which covers the order of the data and the draws too.
const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    version: u64,
    #[serde(flatten)]
    pub run: Header,

    /// Under `remainder="drop"` or `"pad"`, the number of batches on all ranks in this pass.
    pub end: Option<u64>,
    pub cursors: Vec<LaneState>,
}

/// What all ranks of a run have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Header {
    pub seed: Hex,
    pub world_size: usize,
    pub lanes: usize,
    /// The epoch that this pass over the pipeline began with.
    pub first_epoch: u64,
    /// The `n` of each `take` and `skip` that is counted in the lanes.
    pub counts: Vec<u64>,
    pub geometry: Geometry,
    pub pipeline: Fingerprint,
}

fn damaged(what: impl std::fmt::Display) -> Error {
    Error::state(format!("this is no Feedmill state, or it is damaged: {what}"))
}

impl State {
    pub fn new(run: Header, end: Option<u64>, cursors: Vec<LaneState>) -> State {
        State { version: VERSION, run, end, cursors }
    }

    pub fn to_json(&self) -> Value {
        serde_json::to_value(self).expect("a state holds only numbers, text and lists")
    }

    /// Reads one state, or a list of several ranks' states as one.
    pub fn from_json(json: &Value) -> Result<State> {
        let all = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
        let mut states = all.iter().map(State::from_one);
        let mut merged = states.next().unwrap_or_else(|| Err(damaged("the list is empty")))?;
        for state in states {
            let state = state?;
            if state.run != merged.run {
                return Err(Error::state(
                    "the states in the list come from different runs or epochs",
                ));
            }
            merged.end = merged.end.or(state.end);
            merged.cursors.extend(state.cursors);
        }
        merged.cursors.sort_by_key(|cursor| cursor.lane);
        merged.cursors.dedup();
        match merged.cursors.windows(2).find(|pair| pair[0].lane == pair[1].lane) {
            Some(pair) => Err(Error::state(format!(
                "the list has two different states of lane {}",
                pair[0].lane
            ))),
            None => Ok(merged),
        }
    }

    fn from_one(json: &Value) -> Result<State> {
        match json["version"].as_u64() {
            Some(VERSION) => {}
            Some(newer) if newer > VERSION => {
                let cause = format!(
                    "the state has version {newer}, and this Feedmill reads up to {VERSION}"
                );
                return Err(Error::state(cause).hint("upgrade Feedmill"));
            }
            _ => return Err(damaged("it has no version")),
        }
        let state = State::deserialize(json).map_err(damaged)?;
        let Header { world_size, lanes, geometry, .. } = state.run;
        let sane = geometry.is_sane()
            && [world_size, lanes].iter().all(|count| (1..=MOST).contains(count))
            && state.run.first_epoch < 1 << 62
            && state.end.is_none_or(|end| end < 1 << 60);
        if sane { Ok(state) } else { Err(damaged("a size is out of range")) }
    }
}

/// Fits `cursors` to `run`, which differs from their own as `how` says.
pub(crate) fn fit(cursors: &mut [LaneState], run: &Run, how: &Fit) -> Result<()> {
    let (counters, change) = (&run.plan.counters, how.change);
    mix::refit(cursors, run, how)?;
    if how.counts.len() != counters.len() {
        return Err(damaged("its counts do not match the steps"));
    }
    for (index, (counter, &n)) in counters.iter().zip(&how.counts).enumerate() {
        if counter.n != n && !run.plan.batching.counters.contains(&index) {
            return Err(Error::state("a `take` or `skip` before `batch` cannot change in mid-run"));
        }
        for lane in &mut *cursors {
            let [was, is] =
                [Counter { n, ..*counter }, *counter].map(|c| c.share(lane.lane, run.lanes));
            lane.left.update(index, |left| left.saturating_add(is).saturating_sub(was));
        }
    }
    if change == Change::Rows {
        let jobs = cursors.iter_mut().flat_map(|lane| &mut lane.position.jobs);
        jobs.filter_map(|job| job.open.as_mut()).for_each(|open| open.rows = 0);
    }
    match cursors.iter().find(|lane| !lane.fits(run)) {
        None => Ok(()),
        Some(_) if change != Change::None => {
            Err(Error::state("the state lies beyond the end of the changed pipeline"))
        }
        Some(lane) => Err(damaged(format_args!("lane {} points outside the data", lane.lane))),
    }
}

impl LaneState {
    /// Whether every cursor points into the data of `run`.
    fn fits(&self, run: &Run) -> bool {
        let length = Order::new(&run.plan.layout, run.geometry.block, None).len();
        let parts = if let Layout::Streams(parts) = &run.plan.layout { parts.len() } else { 0 };
        let job_fits = |job: &Job| {
            run.epochs.contains(&job.epoch)
                && job.unread.iter().all(|[start, end]| start < end && *end <= length)
                && job.streams.iter().all(|cursor| cursor.part < parts && cursor.share.is_sorted())
                && job.open.as_ref().is_none_or(|open| {
                    open.records.is_sorted() && open.budgets.len() == run.plan.counters.len()
                })
        };
        self.lane < run.lanes
            && self.batches < 1 << 40
            && (run.epochs.start..=run.epochs.end).contains(&self.position.next_epoch)
            && self.position.jobs.iter().all(job_fits)
    }
}
