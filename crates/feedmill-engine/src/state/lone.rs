//! Turns the state of a pipeline with one source into that of a mix which the source has become part of.

use feedmill_core::{Error, Result};

use super::State;
use crate::cursor::{LaneState, MixState, SourceCursor};
use crate::fingerprint::{Fingerprint, PartPrint};
use crate::plan::Plan;

/// Makes `state` one of a mix of just its source, if `plan` is a mix and the state's pipeline was none.
/// Returns that source's index in `plan`, and the fingerprint that the state had.
pub fn join_mix(
    state: &mut State,
    plan: &Plan,
    own: &Fingerprint,
) -> Result<Option<(usize, Fingerprint)>> {
    let saved = state.run.pipeline.clone();
    if !saved.parts.is_empty() || plan.parts().is_empty() || !plan.stages().is_empty() {
        return Ok(None);
    }
    let same_data = || {
        plan.parts().iter().enumerate().filter(|(_, part)| part.print.pipeline.has_data_of(&saved))
    };
    // Of several on the same files, it is the one with the most of the same steps.
    let likeness =
        |print: &Fingerprint| print.steps.iter().filter(|step| saved.steps.contains(step)).count();
    let Some((index, part)) =
        same_data().rev().max_by_key(|(_, part)| likeness(&part.print.pipeline))
    else {
        return Err(Error::state(
            "the pipeline is now a mix, and none of its sources has the state's files",
        ));
    };
    let (counts, inner) = (&state.run.counts, part.plan.counters.len());
    if part.plan.shuffled != saved.has_step("shuffle")
        || part.print.pipeline.has_step("cache") != saved.has_step("cache")
        || !counts.starts_with(&part.plan.counts())
        || ![0, plan.counters.len()].contains(&(counts.len() - inner))
    {
        return Err(Error::state(format!(
            "the mix cannot go on where `{}` was",
            saved.steps.join(" | ")
        ))
        .hint("keep the source's `shuffle`, `cache`, `take` and `skip` as they were"));
    }
    let outer = if counts.len() == inner { plan.counts() } else { counts[inner..].into() };
    // A mix's pass is one epoch of its own, whatever its sources do in it.
    let (first_epoch, pass) =
        (state.run.first_epoch, state.run.first_epoch / part.plan.epochs_a_pass());
    for lane in &mut state.cursors {
        let mut source = LaneState { batches: 0, inherited: 0, ended: false, ..lane.clone() };
        source.keep_counters(inner, inner);
        let (geometry, lanes) = (state.run.geometry, state.run.lanes);
        let source = SourceCursor {
            salt: None,
            first_epoch: Some(first_epoch),
            geometry,
            lanes,
            cursors: vec![source],
        };
        lane.left.renumber(|counter| counter.checked_sub(inner));
        lane.position = LaneState::fresh(lane.lane, pass).position;
        lane.position.mix = Some(Box::new(MixState { parts: vec![source], ..MixState::default() }));
    }
    let mut pipeline = own.clone();
    pipeline.parts = vec![PartPrint { weight: 1.0, ..part.print.clone() }];
    let header = &mut state.run;
    (header.pipeline, header.counts, header.first_epoch, header.geometry) =
        (pipeline, outer, pass, plan.geometries.usual);
    Ok(Some((index, saved)))
}
