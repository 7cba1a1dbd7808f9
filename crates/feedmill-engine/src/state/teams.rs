//! Prepares the teams of small sources for an edit.
//!
//! A team divides the rows of a share, so its lanes must agree on which steps make them. The lanes are
//! therefore given their jobs up to the latest epoch that any has begun. Those keep the rows of the former
//! steps, and later epochs are dealt to teams that suit the new ones.

use feedmill_core::{Error, Result};

use super::Fit;
use super::edit::has_new_rows;
use crate::cursor::LaneState;
use crate::lane::{Dealer, Run};

/// A [`Geometry::least_share`](crate::cursor::Geometry::least_share).
type LeastShare = [u64; 2];

/// Prepares each source of `run` that has this `fit` to the `former` one. Returns the least share of `run`.
///
/// # Errors
/// A team needs it, and `lanes` are not all that there are.
pub fn prepare_teams(
    lanes: &mut [LaneState],
    run: &Run,
    former: Option<&Run>,
    fit: &Fit,
) -> Result<LeastShare> {
    let has_all = lanes.len() == run.lanes;
    prepare(lanes.iter_mut().collect(), has_all, (run, former, fit), &[])
}

/// Within a stage, `staged` has what each source needs there and in later stages.
fn prepare(
    mut lanes: Vec<&mut LaneState>,
    has_all: bool,
    (run, former, fit): (&Run, Option<&Run>, &Fit),
    staged: &[LeastShare],
) -> Result<LeastShare> {
    let own = run.geometry.least_share;
    for (part, fit) in fit.parts.iter().enumerate().take(run.plan.parts().len()) {
        let mixes = lanes.iter_mut().filter_map(|lane| lane.position.mix.as_mut());
        let mut sources: Vec<_> = mixes.filter_map(|mix| mix.parts.get_mut(part)).collect();
        let (Some((_, fit)), Some(like)) = (fit, sources.first()) else { continue };
        let (part_run, former) = (run.of_part(part, like), former.map(|it| it.of_part(part, like)));
        let staged: Vec<_> = match run.plan.stages().get(part) {
            Some(stage) => stage.sources.iter().map(|source| source.least_share).collect(),
            None => staged.get(part).copied().into_iter().collect(),
        };
        let cursors = sources.iter_mut().flat_map(|source| &mut source.cursors).collect();
        let least = prepare(cursors, has_all, (&part_run, former.as_ref(), fit), &staged)?;
        sources.into_iter().for_each(|source| source.geometry.least_share = least);
    }
    if run.plan.mixture.is_some() || run.geometry.strata == 0 || lanes.is_empty() {
        return Ok(own);
    }
    let is_new = has_new_rows(former, run, fit);
    let usual = is_new.then_some(run.plan.geometries.usual.least_share);
    let size = |[rows, units]: &LeastShare| rows.saturating_mul(*units);
    let wanted = match staged.first().copied() {
        // A later stage changes the rows, so there may be no teams.
        Some([1, units]) => [1, units.max(own[1])],
        staged => std::cmp::max_by_key(staged.or(usual).unwrap_or(own), own, size),
    };
    if !is_new && wanted == own {
        return Ok(own);
    }
    let mut later = run.clone();
    later.geometry.least_share = wanted;
    if !Dealer::new(&later)?.has_teams() && !Dealer::new(run)?.has_teams() {
        return Ok(wanted);
    } else if !has_all {
        let source = run.plan.source.describe();
        let cause = format!("the lanes share the rows of {source}, so this edit needs them all");
        return Err(Error::state(cause).hint("pass the list of all ranks' states"));
    } else if lanes.len() < run.lanes {
        // Some lanes are in another stage.
        return Ok(own);
    }
    deal_up_to_the_latest(&mut lanes, run).map(|()| wanted)
}

/// Gives each of `lanes` its jobs of all epochs that any has begun.
fn deal_up_to_the_latest(lanes: &mut [&mut LaneState], run: &Run) -> Result<()> {
    let next_epochs = || lanes.iter().map(|lane| lane.position.next_epoch);
    let (first, end) = (next_epochs().min().unwrap_or(0), next_epochs().max().unwrap_or(0));
    let dealer = Dealer::new(run)?;
    for epoch in first..end.min(run.epochs.end) {
        let order = dealer.order(run, epoch)?;
        for lane in lanes.iter_mut().filter(|lane| lane.position.next_epoch == epoch) {
            lane.position.jobs.extend(dealer.job(run, &order, lane.lane, epoch));
            lane.position.next_epoch += 1;
        }
    }
    Ok(())
}
