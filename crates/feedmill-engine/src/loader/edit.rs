//! Goes on from a state whose pipeline has been edited.

use std::sync::Arc;

use feedmill_core::{ErrorKind, Result};
use feedmill_op::{Literal, Recipe};

use super::Loader;
use crate::cursor::{Geometry, LaneState};
use crate::fingerprint::{Change, Fingerprint, Leeway, recorded};
use crate::interruptible::run_interruptible;
use crate::lane::{PassLayout, Purpose, Run, keep_rest_for_mix};
use crate::options::Options;
use crate::plan::Plan;
use crate::state::{Fit, apply_edits, former_recipe, prepare_teams, restart_groups};

const REPEATS: &str = "the rows of the open group, about 1 MiB of data a lane, come again: the steps that made \
    them cannot be run any more, since a tokenizer, a function or a source has gone";

impl Loader {
    /// Carries the `needed` ones of `lanes` over to this pipeline, which has this `fit` to the `saved` one.
    /// If a `lone` source has joined a mix, that has its index and its former fingerprint.
    ///
    /// Returns a warning if any rows will come again.
    pub(super) fn carry_over(
        &self,
        lanes: &mut [LaneState],
        needed: impl Fn(usize) -> bool,
        layout: &mut PassLayout,
        (fit, saved): (&Fit, &Fingerprint),
        lone: Option<(usize, Fingerprint)>,
    ) -> Result<Option<String>> {
        let (plan, options) = (&self.runner.plan, &self.runner.options);
        let recipe = match &lone {
            Some((index, saved)) => self.steps_around(*index).former(&saved.steps, recorded),
            None => {
                fit.has_new_rows().then(|| former_recipe(&self.recipe, plan, fit, saved)).flatten()
            }
        };
        let former = self.plan_former(
            recipe,
            lone.as_ref().map_or(saved, |(_, saved)| saved),
            fit.parts.iter().flatten().count(),
        )?;
        let run = self.runner.run(*layout, Purpose::Batches, 1);
        let wanted =
            if layout.geometry.strata == 0 { plan.geometries.first } else { plan.geometries.usual };
        let mut own = lanes.to_vec();
        let is_needed: Vec<_> = (0..layout.lanes).map(&needed).collect();
        let (fit, stopper) = (fit.clone(), Arc::clone(&run));
        let carried = run_interruptible(options, move |_| {
            let like = former.as_ref().filter(|it| it.parts().len() == run.plan.parts().len());
            let (like, mut of_teams) = (like.map(|former| run.with_plan(former)), fit.clone());
            if let Some((index, _)) = lone
                && former
                    .as_ref()
                    .is_none_or(|it| !run.plan.parts()[index].plan.makes_rows_like(it))
                && let Some((_, part)) = &mut of_teams.parts[index]
            {
                part.change = Change::Rows;
            }
            let least_share = prepare_teams(&mut own, &run, like.as_ref(), &of_teams)?;
            own.retain(|lane| is_needed[lane.lane]);
            let mut repeats = false;
            if let Some((index, _)) = lone {
                repeats = carry_lone(&mut own, &run, index, former.as_ref())?;
            }
            let (geometry, again) = apply_edits(&mut own, &run, like.as_ref(), &fit, wanted)?;
            Ok((own, Geometry { least_share, ..geometry }, repeats || again))
        });
        let (own, geometry, repeats) = carried.inspect_err(|_| stopper.halt())?;
        lanes
            .iter_mut()
            .filter(|lane| needed(lane.lane))
            .zip(own)
            .for_each(|(lane, edited)| *lane = edited);
        layout.geometry = geometry;
        Ok(repeats.then(|| REPEATS.into()))
    }

    /// The steps of the mix's part `index`, and then those after the mix.
    fn steps_around(&self, index: usize) -> Recipe {
        let (mut steps, branches) = (
            self.recipe.steps.clone(),
            self.runner.plan.mixture.iter().flat_map(|it| &it.settings.branches),
        );
        if let Some(at) = steps.iter().position(|step| !step.is_limits()) {
            let mut weighted =
                steps[at].args.iter().zip(branches).filter(|(_, branch)| branch.weight > 0.0);
            if let Some(Literal::Pipeline(own)) =
                weighted.nth(index).map(|(arg, _)| arg.value.clone())
            {
                steps.splice(at..=at, own.steps);
            }
        }
        Recipe { steps }
    }

    /// The plan of `recipe`, if it makes the rows that the `saved` pipeline made in the stages `begun`.
    fn plan_former(
        &self,
        recipe: Option<Recipe>,
        saved: &Fingerprint,
        begun: usize,
    ) -> Result<Option<Arc<Plan>>> {
        let Some(recipe) = recipe else { return Ok(None) };
        let alone = Options { rank: 0, world_size: 1, lanes: None, ..self.runner.options.clone() };
        let (plan, print) = match run_interruptible(&alone, move |options| {
            crate::planner::plan(&recipe, options)
        }) {
            Err(error) if error.kind() == ErrorKind::Recipe => return Ok(None),
            planned => planned?,
        };
        let fit = Fit::new((&plan, &print), (saved, &plan.counts()), Leeway::Steps, begun);
        Ok(fit.is_ok_and(|fit| !fit.has_new_rows()).then(|| Arc::new(plan)))
    }
}

/// Carries the source `index` of a mix's `lanes` over from the `former` plan, in which it was alone.
/// Returns whether any rows will come again.
fn carry_lone(
    lanes: &mut [LaneState],
    run: &Run,
    index: usize,
    former: Option<&Arc<Plan>>,
) -> Result<bool> {
    let mut repeats = false;
    for source in
        lanes.iter_mut().filter_map(|lane| lane.position.mix.as_mut()?.parts.get_mut(index))
    {
        let (own, lane) = (run.of_part(index, source), &mut source.cursors[0]);
        match former {
            Some(former) if own.plan.makes_rows_like(former) => {}
            Some(former) => keep_rest_for_mix(&own.with_plan(former), lane)?,
            None => repeats |= restart_groups(lane),
        }
        lane.keep_counters(own.plan.counters.len(), own.plan.counters.len());
        if source.geometry.strata > 0 {
            source.geometry.adopt(run.geometry_of(index), &mut source.cursors);
        }
    }
    Ok(repeats)
}
