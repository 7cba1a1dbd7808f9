//! A loader's saved state: cursors for its lanes, and enough to tell whether they still apply.

mod edit;
mod lone;
mod matching;
mod mix;
mod one_order;
mod rescale;
mod teams;

use std::collections::BTreeMap;

use feedmill_core::random::hash;
use feedmill_core::wording::count;
use feedmill_core::{Error, Result};
use feedmill_op::source::Layout;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::edit::{apply_edits, former_recipe, restart_groups};
pub use self::lone::join_mix;
pub use self::matching::Fit;
pub use self::mix::settle;
pub use self::one_order::{order_digest, rematch};
pub use self::rescale::{redeal, rescale};
pub use self::teams::prepare_teams;
use crate::cursor::{Deal, Geometry, Hex, Job, LaneState, MOST, OrderState, Progress};
use crate::fingerprint::{Change, Fingerprint, VERSION};
use crate::lane::{Order, PassLayout, Run};
use crate::plan::Counter;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    version: u64,
    #[serde(flatten)]
    pub run: Header,
    /// Under `remainder="drop"` or `"pad"`, the number of batches on all ranks in this pass.
    pub end: Option<u64>,
    pub cursors: Vec<LaneState>,
    /// With an `end`, where each lane goes on after some number of its batches, when all that is left
    /// is dealt afresh.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub deals: Vec<LaneState>,
    /// Set if the pass runs in the one order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<OrderState>,
    /// A hash of all the above.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checksum: Option<Hex>,
}

/// What all ranks of a run have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub seed: Hex,
    pub world_size: usize,
    pub lanes: usize,
    /// The epoch that this pass over the pipeline began with.
    pub first_epoch: u64,
    /// The `n` of each `take` and `skip` that is counted in the lanes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub counts: Vec<u64>,
    pub geometry: Geometry,
    pub pipeline: Fingerprint,
    /// See [`PassLayout::is_reshaped`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reshaped: bool,
}

impl Header {
    pub fn layout(&self) -> PassLayout {
        PassLayout {
            is_reshaped: self.reshaped,
            ..PassLayout::new(self.geometry, self.lanes, self.first_epoch)
        }
    }
}

fn damaged(what: impl std::fmt::Display) -> Error {
    Error::state(format!("this is no Feedmill state, or it is damaged: {what}"))
}

impl State {
    pub fn new(
        run: Header,
        end: Option<u64>,
        cursors: Vec<LaneState>,
        deals: Vec<LaneState>,
        order: Option<OrderState>,
    ) -> State {
        let mut state = State { version: VERSION, run, end, cursors, deals, order, checksum: None };
        state.checksum = Some(state.digest());
        state
    }

    fn digest(&self) -> Hex {
        Hex(hash(&serde_json::to_vec(self).unwrap_or_default()))
    }

    /// How many stages any of its lanes has begun.
    pub fn begun_stages(&self) -> usize {
        let mixes = self.cursors.iter().filter_map(|lane| lane.position.mix.as_ref());
        mixes.map(|mix| mix.parts.len()).max().unwrap_or(0)
    }

    /// Whether its ranks are known to have handed over as many batches each, if they kept in step.
    pub fn counts_steps(&self) -> bool {
        self.version > 1
    }

    /// Refuses a list whose ranks stand at different steps. One that has ended may be behind.
    pub fn check_in_step(&self) -> Result<()> {
        let Header { world_size, lanes, .. } = self.run;
        let mut ranks: BTreeMap<usize, Vec<&LaneState>> = BTreeMap::new();
        for cursor in &self.cursors {
            ranks.entry(cursor.lane % world_size).or_default().push(cursor);
        }
        ranks.retain(|_, own| own.len() * world_size == lanes && self.counts_steps());
        let step = |own: &[&LaneState]| {
            own.iter().map(|lane| lane.batches.saturating_sub(lane.inherited)).sum::<u64>()
        };
        let ahead = ranks.iter().max_by_key(|(_, own)| step(own));
        let behind = ranks.iter().filter(|(_, own)| !own[0].ended).min_by_key(|(_, own)| step(own));
        match ahead.zip(behind) {
            Some(((a, ahead), (b, behind))) if step(ahead) != step(behind) => {
                let lead = count(step(ahead) - step(behind), "step");
                Err(Error::state(format!(
                    "the states in the list come from different steps: rank {a} is {lead} ahead of \
                     rank {b}"
                ))
                .hint(
                    "take them all from one checkpoint; if the ranks do not keep in step, \
                     `strict=False` goes on from where each was",
                ))
            }
            _ => Ok(()),
        }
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
            let starts =
                [&state, &merged].map(|it| it.order.as_ref().map(|it| (it.digest, &it.start)));
            if state.run != merged.run || starts[0] != starts[1] {
                return Err(Error::state(
                    "the states in the list come from different runs or epochs",
                ));
            }
            // Ranks that are out of step go on from the one that is furthest behind.
            let rows = |order: &OrderState| order.now.as_ref().map_or(u64::MAX, |now| now.rows);
            merged.order = merged.order.into_iter().chain(state.order).min_by_key(rows);
            merged.end = merged.end.or(state.end);
            merged.cursors.extend(state.cursors);
            merged.deals.extend(state.deals);
        }
        merged.cursors.sort_by_key(|cursor| cursor.lane);
        merged.cursors.dedup();
        merged.deals.sort_by_key(|deal| (deal.batches, deal.lane));
        merged.deals.dedup();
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
            Some(1..=VERSION) => {}
            Some(newer) if newer > VERSION => {
                let cause = format!(
                    "the state has version {newer}, and this Feedmill reads up to {VERSION}"
                );
                return Err(Error::state(cause).hint("upgrade Feedmill"));
            }
            _ => return Err(damaged("it has no version")),
        }
        let mut state = State::deserialize(json).map_err(damaged)?;
        let checksum = state.checksum.take();
        if checksum != (state.version > 1).then(|| state.digest()) {
            return Err(damaged("it has been changed since it was saved, as its checksum shows"));
        }
        let Header { world_size, lanes, geometry, .. } = state.run;
        let sane = geometry.is_sane()
            && [world_size, lanes].iter().all(|count| (1..=MOST).contains(count))
            && state.run.first_epoch < 1 << 62
            && state.order.as_ref().is_none_or(|order| !order.sizes.is_empty())
            && state.cursors.iter().chain(&state.deals).all(|lane| lane.position.order.is_none())
            && (state.deals.is_empty() || state.version > 1)
            && state.end.is_none_or(|end| end < 1 << 60);
        if sane { Ok(state) } else { Err(damaged("a size is out of range")) }
    }
}

/// Fits `cursors` to `run`, which differs from their own as `how` says.
pub fn fit(cursors: &mut [LaneState], run: &Run, how: &Fit) -> Result<()> {
    let (counters, change) = (&run.plan.counters, how.change);
    mix::refit(cursors, run, how)?;
    if how.counts.len() != counters.len() {
        return Err(match change {
            Change::None => damaged("its counts do not match the steps"),
            _ => Error::state("a `take` or `skip` cannot come or go in mid-run"),
        });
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
    // The order of version 1 is the only one whose jobs do not state the length of their line.
    let has_plain_jobs =
        cursors.iter().flat_map(|lane| &lane.position.jobs).any(|job| job.deal.is_none());
    let length = if has_plain_jobs { Order::new(run, 0, 1, 0)?.length() } else { 0 };
    match cursors.iter().find(|lane| !lane.fits(run, length)) {
        None => Ok(()),
        Some(_) if change != Change::None => {
            Err(Error::state("the state lies beyond the end of the changed pipeline"))
        }
        Some(lane) => Err(damaged(format_args!("lane {} points outside the data", lane.lane))),
    }
}

impl LaneState {
    /// Whether every cursor points into the data of `run`, whose line by default has this `length`.
    fn fits(&self, run: &Run, length: u64) -> bool {
        let parts = if let Layout::Streams(parts) = &run.plan.layout { parts.len() } else { 0 };
        let last_epoch = if run.is_staged { u64::MAX } else { run.epochs.end };
        let progress_fits = |open: &Progress| {
            open.records.is_sorted()
                && open.later.is_none_or(|later| later.is_sorted())
                && open.cut.is_sane()
                && open.then.is_sane()
                && open.budgets.len() == run.plan.counters.len()
        };
        let job_fits = |job: &Job| {
            let Deal { shares, length, .. } =
                job.deal.unwrap_or(Deal { shares: 1, samples: 0, length });
            (run.epochs.start..last_epoch).contains(&job.epoch)
                && (1..=MOST).contains(&shares)
                && job.rows.is_sane()
                && job.unread.iter().all(|[start, end]| start < end && *end <= length)
                && job.streams.iter().all(|cursor| cursor.part < parts && cursor.share.is_sane())
                && job.open.as_ref().is_none_or(progress_fits)
        };
        self.lane < run.lanes
            && self.batches < 1 << 40
            && (run.epochs.start..=last_epoch).contains(&self.position.next_epoch)
            && self.position.jobs.iter().all(job_fits)
    }
}
