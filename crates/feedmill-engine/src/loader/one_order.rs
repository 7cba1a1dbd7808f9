//! A loader whose pass runs in the one order. Its place is a row's number, which is the same on all ranks.

use feedmill_core::{Error, Result};
use feedmill_op::Remainder;
use feedmill_op::report::Notes;

use super::Loader;
use super::ending::Ending;
use crate::cursor::{Hex, LaneState, OrderStart, OrderState};
use crate::fingerprint::{Fingerprint, Leeway};
use crate::lane::PassLayout;
use crate::plan::OneOrder;
use crate::schedule::Schedule;
use crate::state::{Fit, State, order_digest, rematch};

/// With more sources than this, a state holds only a hash of their steps and files.
const MOST_DESCRIBED: usize = 32;

/// A pass in the one order.
pub(super) struct Ordered {
    pub start: OrderStart,
    pub schedule: Schedule,
}

impl Ordered {
    pub fn new(order: &OneOrder, start: OrderStart) -> Result<Ordered> {
        Ok(Ordered { schedule: Schedule::new(order, start.edit.as_ref())?, start })
    }

    /// The batches of all ranks from the start on.
    fn batches(&self) -> u64 {
        self.schedule.batches(self.start.rows)
    }
}

impl Loader {
    /// The plan's order and the pass, if the pass runs in it.
    pub(super) fn order(&self) -> Option<(&OneOrder, &Ordered)> {
        self.runner.plan.one_order.as_ref().zip(self.ordered.as_ref())
    }

    /// So many `batches` of all ranks, as whole steps if the ranks must end together.
    pub(super) fn evened(&self, batches: u64) -> u64 {
        let ranks = self.runner.options.world_size as u64;
        match self.runner.plan.batching.remainder {
            Some(Remainder::Keep) => batches,
            Some(Remainder::Pad) => batches.next_multiple_of(ranks),
            _ => batches - batches % ranks,
        }
    }

    /// Sets the end of a pass in the one order. Returns whether it is one.
    pub(super) fn end_ordered_pass(&mut self) -> bool {
        let Some((_, ordered)) = self.order() else { return false };
        let (end, rows) =
            (self.evened(ordered.batches()), ordered.schedule.stage_before(u64::MAX).rows.end);
        self.pass.set_end(&Ending { end, dropped: 0, deals: Vec::new() });
        self.seen.iter_mut().for_each(|seen| *seen = Notes { arrived: rows, ..Notes::default() });
        true
    }

    /// The row that all ranks go on with, if they are in step with this one.
    pub(super) fn next_row(&self, ordered: &Ordered) -> u64 {
        let batches = match self.ended {
            true => self.evened(ordered.batches()),
            false => self.pass.batches() * self.runner.options.world_size as u64,
        };
        ordered.schedule.row_after(ordered.start.rows, batches)
    }

    /// Passes over up to `steps` batches of a pass in the one order, without reading them, and never over
    /// its last. Returns how many.
    #[doc(hidden)]
    pub fn leap(&mut self, steps: u64) -> Result<u64> {
        self.survive_fork()?;
        let Some((_, ordered)) = self.order().filter(|_| !self.ended && self.failure.is_none())
        else {
            return Ok(0);
        };
        let (mut lanes, count) = (self.pass.states(false), self.layout.lanes as u64);
        let (end, number) =
            (self.evened(ordered.batches()), |it: &LaneState| it.batches * count + it.lane as u64);
        let left: u64 =
            lanes.iter().map(|lane| end.saturating_sub(number(lane)).div_ceil(count)).sum();
        let (steps, own) = (steps.min(left.saturating_sub(1)), lanes.len() as u64);
        if steps > 0 {
            lanes.sort_by_key(number);
            for (lane, turn) in lanes.iter_mut().zip(0..) {
                lane.batches += steps / own + u64::from(turn < steps % own);
            }
            lanes.sort_by_key(|lane| lane.lane);
            (self.pass, self.seen) = (self.runner.pass(self.layout, lanes, None), None);
        }
        Ok(steps)
    }

    /// What a state holds of the pass, and of the pipeline.
    pub(super) fn order_state(&self) -> Option<(OrderState, Fingerprint)> {
        let ((order, ordered), mut pipeline) = (self.order()?, self.fingerprint.clone());
        let row = self.next_row(ordered);
        let is_whole = !self.runner.distributed.splits(self.layout, self.runner.options.world_size);
        let state = OrderState {
            digest: Hex(order_digest(order, &pipeline)),
            sizes: order.stages.iter().map(|stage| stage.size).collect(),
            taken: order.taken,
            start: ordered.start.clone(),
            now: is_whole.then(|| ordered.schedule.stage_before(row).place(row)),
        };
        pipeline.parts.retain(|_| order.sources.len() <= MOST_DESCRIBED);
        Some((state, pipeline))
    }

    /// Goes on from a `state` whose pass runs in the one order, as `saved`.
    pub(super) fn load_ordered(
        &mut self,
        state: &State,
        saved: &OrderState,
        strict: bool,
    ) -> Result<()> {
        let (plan, options) = (&self.runner.plan, &self.runner.options);
        let Some(order) = &plan.one_order else {
            return Err(Error::state(
                "the state's run is in one order, and this pipeline has none",
            )
            .hint("`explain` says what stands in the way; a run cannot leave the one order"));
        };
        if strict {
            state.check_in_step()?;
        }
        let sizes: Vec<_> = order.stages.iter().map(|stage| stage.size).collect();
        let has_same_rows = saved.digest.0 == order_digest(order, &self.fingerprint);
        let is_same = has_same_rows && (&sizes, order.taken) == (&saved.sizes, saved.taken);
        let mut start = saved.start.clone();
        if has_same_rows {
            start.edit = start.edit.map(|edit| rematch(order, &edit)).transpose()?;
        }
        let lanes = self.runner.lanes_after(state.run.lanes);
        let layout = PassLayout { lanes, is_ordered: true, ..state.run.layout() };
        let mut cursors = layout.fresh();
        let keeps_lanes =
            is_same && (lanes, options.world_size) == (state.run.lanes, state.run.world_size);
        let mut ended = state.cursors.iter().all(|lane| lane.ended);
        if !keeps_lanes || !self.keep_lanes(&mut cursors, state, layout) {
            let Some(now) = &saved.now else {
                return Err(Error::state(
                    "the state has only the lanes of one `DataLoader` worker",
                )
                .hint("resume with the same pipeline, and as many ranks, lanes and workers"));
            };
            let counts_batches = order.taken[0].is_some() || sizes.len() > 1;
            let rows_taken = |taken: [Option<u64>; 2], sizes: &[u64]| {
                (taken[0].map(|n| n.saturating_mul(sizes[sizes.len() - 1])), taken[1])
            };
            let is_alike = has_same_rows
                && rows_taken(order.taken, &sizes) == rows_taken(saved.taken, &saved.sizes);
            // Batches of another size must meet the same ends, if those are counted in batches.
            let keeps_order = has_same_rows
                && (sizes == saved.sizes
                    || !counts_batches
                    || is_alike && start.edit.is_none() && self.starts_a_batch(order, now.rows)?);
            if strict && is_alike && !keeps_order {
                let cause = "the batches have another size, and from the saved row on they would not meet the ends that `take` or `stages` count";
                return Err(Error::state(cause).hint("`strict=False` goes on from that row, and counts the batches so far as they were"));
            } else if strict && !is_alike {
                return Err(self.difference(state));
            }
            start.rows = now.rows;
            if !keeps_order {
                start.edit = Some(rematch(order, now)?);
            }
            (cursors, ended) = (layout.fresh(), ended && is_alike);
        }
        if start.rows >= 1 << 60 || cursors.iter().any(|lane| lane.batches >= 1 << 40) {
            return Err(Error::state("the state lies beyond the end of any run"));
        }
        let ordered = Ordered::new(order, start)?;
        if let Some(warning) = ordered.schedule.warning(order).filter(|_| !has_same_rows) {
            self.report.warn(warning);
        }
        cursors
            .iter_mut()
            .for_each(|lane| lane.position.order = Some(Box::new(ordered.start.clone())));
        let has_begun = ordered.start.rows > 0 || cursors.iter().any(|lane| lane.batches > 0);
        self.replace_pass(layout, self.runner.pass(layout, cursors, None));
        (self.ordered, self.inherited, self.origin, self.counted) =
            (Some(ordered), None, None, None);
        (self.ended, self.resumed, self.resumed_midway, self.stores_end) =
            (ended, true, has_begun, false);
        self.seen = (!has_begun).then(Notes::default);
        Ok(())
    }

    /// Moves `cursors` to where the same lanes stand in `state`. Returns whether it says that.
    fn keep_lanes(&self, cursors: &mut [LaneState], state: &State, layout: PassLayout) -> bool {
        let ranks = state.run.world_size;
        // A rank's lanes take turns, so those of any rank stand where this one's do.
        let twin = |lane: usize| {
            let alike = state.cursors.iter().filter(|other| other.lane / ranks == lane / ranks);
            alike.map(|other| other.batches).min()
        };
        let is_own = |lane: usize| {
            self.runner.runs(layout, lane) && self.runner.distributed.works_on(layout, ranks, lane)
        };
        let mut own = cursors.iter_mut().filter(|cursor| is_own(cursor.lane));
        own.all(|cursor| twin(cursor.lane).inspect(|&batches| cursor.batches = batches).is_some())
    }

    /// Whether a batch of the unedited `order` starts with this `row`.
    fn starts_a_batch(&self, order: &OneOrder, row: u64) -> Result<bool> {
        let schedule = Schedule::new(order, None)?;
        let stage = schedule.stage_before(row);
        Ok(row == stage.rows.end
            || (row - stage.rows.start).is_multiple_of(order.stages[stage.index].size))
    }

    /// The error for a `state` whose rows are not this pipeline's.
    fn difference(&self, state: &State) -> Error {
        let (plan, saved) = (&*self.runner.plan, &state.run.pipeline);
        let is_described = saved.parts.is_empty() == self.fingerprint.parts.is_empty();
        let fit = || {
            Fit::new((plan, &self.fingerprint), (saved, &state.run.counts), Leeway::None, 0).err()
        };
        is_described.then(fit).flatten().unwrap_or_else(|| {
            Error::state("the sources, their ids, their steps or their weights have changed")
                .hint("with `strict=False` each source goes on where it was")
        })
    }
}
