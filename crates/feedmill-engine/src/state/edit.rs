//! Carries a state's cursors over to steps or weights that have been edited.
//!
//! Where the rows have changed, the former steps say what is left of each open group. If those cannot be
//! put together again, as after a new tokenizer, the open groups come once more from their start.

use feedmill_core::Result;
use feedmill_op::{Literal, Recipe};

use super::Fit;
use crate::cursor::{Geometry, LaneState, MixState};
use crate::fingerprint::{Change, Fingerprint, recorded};
use crate::lane::{Run, dissolve_open_chunks, keep_rest_of_groups};
use crate::plan::Plan;

/// `recipe`, whose `plan` has this `fit` to the `saved` fingerprint, with the steps that it had then.
/// Its pipelines stay in today's order.
pub fn former_recipe(
    recipe: &Recipe,
    plan: &Plan,
    fit: &Fit,
    saved: &Fingerprint,
) -> Option<Recipe> {
    let mut former = if fit.change == Change::Rows {
        recipe.former(&saved.steps, recorded)?
    } else {
        recipe.clone()
    };
    let Some(mixture) = &plan.mixture else { return Some(former) };
    let first = former.steps.iter_mut().find(|step| !step.is_limits())?;
    let weighted = first
        .args
        .iter_mut()
        .zip(&mixture.settings.branches)
        .filter(|(_, branch)| branch.weight > 0.0);
    for ((arg, _), (part, fit)) in weighted.zip(mixture.parts.iter().zip(&fit.parts)) {
        if let (Literal::Pipeline(own), Some((at, fit))) = (&mut arg.value, fit) {
            *own = former_recipe(own, &part.plan, fit, &saved.parts[*at].pipeline)?;
        }
    }
    Some(former)
}

/// Whether `run`, with this `fit` to the `former` one, may make other rows of a group.
pub(super) fn has_new_rows(former: Option<&Run>, run: &Run, fit: &Fit) -> bool {
    fit.change == Change::Rows
        && former.is_none_or(|former| !run.plan.makes_rows_like(&former.plan))
}

/// Carries `lanes` of `run` over from the `former` run, if there is one, and takes on the `wanted` sizes.
/// Returns the geometry to go on with, and whether any rows will come again.
pub fn apply_edits(
    lanes: &mut [LaneState],
    run: &Run,
    former: Option<&Run>,
    fit: &Fit,
    wanted: Geometry,
) -> Result<(Geometry, bool)> {
    let (is_new, mut repeats) = (has_new_rows(former, run, fit), false);
    for lane in &mut *lanes {
        match former {
            Some(former) if is_new => keep_rest_of_groups(former, lane)?,
            None if is_new => repeats |= restart_groups(lane),
            _ => {}
        }
        let Some(mix) = lane.position.mix.as_deref_mut() else { continue };
        let (active, part_fit) =
            (run.plan.parts().len(), |part: usize| fit.parts.get(part)?.as_ref().map(|it| &it.1));
        let spoils = |part: usize| {
            part >= active
                || part_fit(part)
                    .is_none_or(|fit| fit.has_new_rows() || fit.change >= Change::Batches)
        };
        if is_new || mix.open.iter().flat_map(|open| &open.from).any(|draw| spoils(draw.part)) {
            former.map_or(Ok(()), |former| dissolve_open_chunks(former, mix))?;
            repeats |= restart_chunks(mix, |part| is_new || spoils(part));
        }
        for (part, source) in mix.parts.iter_mut().enumerate().take(active) {
            let Some(own) =
                part_fit(part).filter(|own| own.change != Change::None || fit.reweighted)
            else {
                continue;
            };
            let former = former.map(|former| former.of_part(part, source));
            let part_run = run.of_part(part, source);
            let (mut geometry, again) = apply_edits(
                &mut source.cursors,
                &part_run,
                former.as_ref(),
                own,
                run.geometry_of(part),
            )?;
            if fit.reweighted && geometry.strata > 0 && run.geometry.strata > 0 {
                geometry.adopt(run.geometry_of(part), &mut source.cursors);
            }
            (source.geometry, repeats) = (geometry, repeats || again);
        }
    }
    let mut geometry = run.geometry;
    if is_new && (geometry.strata == 0) == (wanted.strata == 0) {
        geometry.adopt(wanted, lanes);
    }
    Ok((geometry, repeats))
}

/// Has the open groups of `lane` come again, unless they are done. Returns whether there is one.
pub fn restart_groups(lane: &mut LaneState) -> bool {
    let mut repeats = false;
    for open in lane.position.jobs.iter_mut().filter_map(|job| job.open.as_mut()) {
        if open.until.or(open.extent.map(|[count, ..]| count as usize)) == Some(open.rows) {
            open.kept = Some(Vec::new());
        } else {
            repeats |= open.rows > 0;
        }
        (open.rows, open.until) = (0, None);
    }
    repeats
}

/// Has each open chunk come again that has drawn on a part which `spoils` it. Returns whether there is one.
fn restart_chunks(mix: &mut MixState, spoils: impl Fn(usize) -> bool) -> bool {
    let mut repeats = false;
    for open in mix
        .open
        .iter_mut()
        .filter(|open| open.from.iter().any(|draw| draw.count != Some(0) && spoils(draw.part)))
    {
        repeats |= open.rows > 0;
        (open.rows, open.until) = (0, None);
    }
    repeats
}
