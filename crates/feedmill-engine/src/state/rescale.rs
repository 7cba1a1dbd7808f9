//! Deals what a set of lanes has left into another number of lanes, losing and repeating nothing.
//!
//! An open window, with its open files, passes whole to one new lane. What no lane has touched is
//! cut into equal shares. Lanes may stand in different epochs, so each epoch is dealt on its own.

use std::collections::BTreeMap;

use crate::cursor::{Job, LaneState, Span};
use crate::lane::{Run, split, take_front};

/// What is left of one epoch.
#[derive(Default)]
struct Rest {
    begun: Vec<Job>,
    unread: Vec<Span>,
}

/// `lanes` new lanes for all the `old` ones, which belong to `run`.
pub fn rescale(run: &Run, old: &[LaneState], lanes: usize) -> Vec<LaneState> {
    let next_epochs = || old.iter().map(|lane| lane.position.next_epoch);
    let next_epoch = next_epochs().max().unwrap_or(run.epochs.start);
    let mut rests: BTreeMap<u64, Rest> = BTreeMap::new();
    for mut job in old.iter().flat_map(|lane| lane.position.jobs.iter().cloned()) {
        let rest = rests.entry(job.epoch).or_default();
        let taken = take_front(&mut job.unread, job.open.as_ref().map_or(0, |open| open.reach));
        rest.unread.extend(std::mem::replace(&mut job.unread, taken));
        rest.begun.extend((job.open.is_some() || !job.streams.is_empty()).then_some(job));
    }
    for epoch in next_epochs().min().unwrap_or(next_epoch)..next_epoch {
        let order = run.order(epoch);
        let behind = old.iter().filter(|lane| lane.position.next_epoch <= epoch);
        rests
            .entry(epoch)
            .or_default()
            .unread
            .extend(behind.flat_map(|lane| order.share(lane.lane, old.len())));
    }
    let mut new: Vec<_> = (0..lanes).map(|lane| LaneState::fresh(lane, next_epoch)).collect();
    let mut turn = (0..lanes).cycle();
    for (&epoch, Rest { begun, unread }) in &mut rests {
        for (job, lane) in begun.drain(..).zip(&mut turn) {
            new[lane].position.jobs.push(job);
        }
        for (lane, share) in new.iter_mut().zip(split(std::mem::take(unread), lanes)) {
            lane.position.jobs.extend((!share.is_empty()).then(|| Job::unread(epoch, share)));
        }
    }
    deal_budgets(run, old, &mut new, &rests.into_keys().collect::<Vec<_>>());
    super::mix::hand_over(old, &mut new);
    new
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
                let share = crate::plan::Counter { n, ..*counter }.share(at, takers.len());
                budgets[lane.lane].push((index, scope, share));
            }
        }
    }
    new.iter_mut().zip(budgets).for_each(|(lane, budgets)| lane.left = budgets.into());
}
