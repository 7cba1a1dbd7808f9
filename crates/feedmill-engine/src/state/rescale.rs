//! Deals what a set of lanes has left into another number of lanes, losing and repeating nothing.
//!
//! The jobs of an epoch are laid end to end, each as long as the rows that it has left, and every new
//! lane gets an equal length. A job that is cut is divided in all its parts: its open group by rows, the
//! rest of its window by records, and its open and unread files. Lanes may stand in different epochs, so
//! each epoch is dealt on its own.

use std::collections::BTreeMap;

use feedmill_core::Result;
use feedmill_op::source::scale;

use super::settle;
use crate::cursor::{Job, LaneState, Share};
use crate::lane::{Dealer, Order, Run, begin_stages};
use crate::plan::Counter;

/// `lanes` new lanes for all the `old` ones, which belong to `run`. The sources of a mixture are dealt
/// by [`settle`].
pub fn rescale(run: &Run, old: &[LaneState], lanes: usize) -> Result<Vec<LaneState>> {
    let mut old = old.to_vec();
    let batches = in_one_stage(run, &mut old)?;
    let next_epoch =
        old.iter().map(|lane| lane.position.next_epoch).max().unwrap_or(run.epochs.start);
    let epochs = jobs_by_epoch(run, &old, next_epoch)?;
    let density = Density::of(run, epochs.values().flatten());
    let mut new: Vec<_> = (0..lanes).map(|lane| LaneState::fresh(lane, next_epoch)).collect();
    // The sources of a mix give their spare rows to different lanes.
    let mut turn = (run.seed % lanes as u64) as usize;
    for jobs in epochs.values() {
        let order = Order::of(run, &jobs[0])?;
        let rows: Vec<_> = jobs.iter().map(|job| density.rows_left(&order, job)).collect();
        for (lane, at, share) in divide(&rows, lanes, &mut turn) {
            let mut job = jobs[at].clone();
            match &mut job.open {
                Some(open) => {
                    (open.cut, open.then) = (open.cut.narrowed(share), open.then.narrowed(share))
                }
                None if job.rows.is_whole() => order.narrow(run, &mut job, share),
                None => job.rows = job.rows.narrowed(share),
            }
            new[lane].position.jobs.push(job);
        }
    }
    deal_budgets(run, &old, &mut new, &epochs.into_keys().collect::<Vec<_>>());
    super::mix::hand_over(&old, &mut new);
    for (lane, batches) in new.iter_mut().zip(batches.into_iter().cycle()) {
        lane.position.mix.iter_mut().for_each(|mix| mix.next_batch = batches + lane.lane as u64);
    }
    Ok(new)
}

/// All the lanes of `run`, which have given as many batches each, with what is left dealt afresh.
pub fn redeal(run: &Run, old: &[LaneState]) -> Result<Vec<LaneState>> {
    fn keep_counts(new: &mut LaneState, old: &LaneState) {
        (new.batches, new.inherited, new.tokens) = (old.batches, old.inherited, old.tokens);
        let Some((new, old)) = new.position.mix.as_mut().zip(old.position.mix.as_ref()) else {
            return;
        };
        for (new, old) in new.parts.iter_mut().zip(&old.parts) {
            new.cursors.iter_mut().zip(&old.cursors).for_each(|(new, old)| keep_counts(new, old));
        }
    }
    let mut new = rescale(run, old, run.lanes)?;
    settle(&mut new, run, true)?;
    new.iter_mut().zip(old).for_each(|(new, old)| keep_counts(new, old));
    Ok(new)
}

/// Brings lanes of `stages` to the latest stage that any has begun. Returns how many batches all have given.
fn in_one_stage(run: &Run, lanes: &mut [LaneState]) -> Result<Option<u64>> {
    let mixes = lanes.iter().filter_map(|lane| lane.position.mix.as_ref());
    let Some(begun) =
        mixes.map(|mix| mix.parts.len()).max().filter(|_| !run.plan.stages().is_empty())
    else {
        return Ok(None);
    };
    let mut sum = 0;
    for lane in &mut *lanes {
        begin_stages(run, lane, begun - 1)?;
        sum += lane
            .position
            .mix
            .as_ref()
            .map_or(0, |mix| mix.next_batch.saturating_sub(lane.lane as u64));
    }
    Ok(Some(sum / lanes.len() as u64))
}

/// The jobs of `lanes`, with those that they would be dealt before the epoch `end`.
fn jobs_by_epoch(run: &Run, lanes: &[LaneState], end: u64) -> Result<BTreeMap<u64, Vec<Job>>> {
    let mut epochs = BTreeMap::<u64, Vec<Job>>::new();
    let mut add = |job: Job| epochs.entry(job.epoch).or_default().push(job);
    lanes.iter().flat_map(|lane| &lane.position.jobs).cloned().for_each(&mut add);
    let first = lanes.iter().map(|lane| lane.position.next_epoch).min().unwrap_or(end);
    for epoch in first..end.min(run.epochs.end) {
        let dealer = Dealer::new(run)?;
        let (order, behind) = (
            dealer.order(run, epoch)?,
            lanes.iter().filter(|lane| lane.position.next_epoch <= epoch),
        );
        behind.filter_map(|lane| dealer.job(run, &order, lane.lane, epoch)).for_each(&mut add);
    }
    Ok(epochs)
}

/// How many rows so many positions of the line make, going by the open groups.
struct Density {
    rows: u64,
    positions: u64,
}

impl Density {
    fn of<'a>(run: &Run, jobs: impl Iterator<Item = &'a Job>) -> Density {
        let extents = jobs.filter_map(|job| job.open.as_ref()?.extent);
        match extents.fold((0u64, 0u64), |sum, [rows, positions, ..]| {
            (sum.0.saturating_add(rows), sum.1.saturating_add(positions))
        }) {
            (rows @ 1.., positions @ 1..) => Density { rows, positions },
            _ => Density { rows: 1, positions: run.geometry.least_share[1].max(1) },
        }
    }

    /// About how many rows `job` has left. It is 0 only if it has none.
    fn rows_left(&self, order: &Order, job: &Job) -> u64 {
        let rows = |share: Share, positions: u64| match positions > 0 && share.width() > 0 {
            true => scale(share.of(positions), 2 * self.rows, self.positions)
                .div_ceil(2)
                .clamp(1, 1 << 40),
            false => 0,
        };
        let Some(open) = &job.open else { return rows(job.rows, order.weight(job)) };
        let Some([count, _, later, after]) = open.extent else {
            return rows(open.cut, order.weight(job).max(1));
        };
        let until = open.until.map_or(count, |until| until as u64);
        let [start, end] = open.cut.within([until.min(open.rows as u64), until]);
        // Until it is made, a group that an edit has left may have any number of rows.
        let unknown =
            u64::from(open.kept.as_ref().is_some_and(|kept| !kept.is_empty()) && open.rows == 0);
        (end - start).clamp(unknown, 1 << 40) + rows(open.cut, later) + rows(open.then, after)
    }
}

/// Lays things of these `lengths` end to end, and gives each of the `lanes` an equal length. Returns
/// each lane, the index of a thing, and the lane's share of it. Lanes take the odd ones by `turn`.
pub(super) fn divide(
    lengths: &[u64],
    lanes: usize,
    turn: &mut usize,
) -> Vec<(usize, usize, Share)> {
    let total: u64 = lengths.iter().sum();
    let (each, odd) = (total / lanes as u64, (total % lanes as u64) as usize);
    let (mut pieces, mut at, mut used) = (Vec::new(), 0, 0);
    for lane in 0..lanes {
        let mut wanted = each + u64::from((lane + lanes - *turn) % lanes < odd);
        while wanted > 0 {
            let taken = wanted.min(lengths[at] - used);
            pieces.extend(
                (taken > 0).then(|| (lane, at, Share::taking([used, used + taken], lengths[at]))),
            );
            (wanted, used) = (wanted - taken, used + taken);
            if used == lengths[at] {
                (at, used) = (at + 1, 0);
            }
        }
    }
    *turn = (*turn + odd) % lanes;
    pieces
}

/// Deals what each `take` and `skip` has left among the new lanes that have data for it.
fn deal_budgets(run: &Run, old: &[LaneState], new: &mut [LaneState], epochs: &[u64]) {
    let has_data = |lane: &LaneState, scope: Option<u64>| {
        let position = &lane.position;
        position.next_epoch <= scope.unwrap_or(run.epochs.end - 1)
            || position.jobs.iter().any(|job| scope.is_none_or(|epoch| epoch == job.epoch))
    };
    let mut budgets = vec![Vec::new(); new.len()];
    for (index, counter) in run.plan.counters.iter().enumerate() {
        let mut scopes: Vec<_> = epochs.iter().map(|&epoch| counter.scope(epoch)).collect();
        scopes.extend((!counter.per_epoch).then_some(None));
        scopes.dedup();
        for scope in scopes {
            let left = |lane: &LaneState| {
                lane.left.left(index, scope).unwrap_or(counter.share(lane.lane, old.len()))
            };
            let n = old.iter().filter(|lane| has_data(lane, scope)).map(left).sum();
            let takers: Vec<_> = new.iter().filter(|lane| has_data(lane, scope)).collect();
            for (at, lane) in takers.iter().enumerate() {
                let share = Counter { n, ..*counter }.share(at, takers.len());
                budgets[lane.lane].push((index, scope, share));
            }
        }
    }
    new.iter_mut().zip(budgets).for_each(|(lane, budgets)| lane.left = budgets.into());
}
