//! Where a mixture's lane stands, and how that is fitted to other lanes, weights and sources.
//!
//! The cursors of a source that has lost its weight are kept, idle, after those of the others. If
//! it comes back, it goes on where it was.

use std::collections::BTreeMap;

use feedmill_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Change, Fit, Hex, LaneState, damaged, fit, rescale};
use crate::engine::Run;
use crate::options::{Geometry, MOST};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Blend {
    /// Where each source goes on, in the order of the fingerprint's.
    pub parts: Vec<Dealt>,
    /// The turns that each with weight has had, unless they start afresh.
    pub drawn: Vec<u64>,
    /// What was drawn before that, and is not used up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<Open>,
}

/// The cursors of one source that one lane holds: its own, unless the source is idle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Dealt {
    pub salt: Hex,
    pub geometry: Geometry,
    /// The number of lanes that the cursors belong to.
    pub lanes: usize,
    pub cursors: Vec<LaneState>,
}

/// A stretch of mixed records. It does not depend on the lane that finishes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Open {
    pub from: Vec<Draw>,
    pub records: usize,
    /// How many of the rows and bad records made from it are done with.
    pub rows: usize,
    /// What each `take` and `skip` had left before it.
    pub budgets: Vec<u64>,
}

/// One source, as it stood before a stretch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Draw {
    pub part: usize,
    pub weight: f64,
    pub drawn: u64,
    pub at: Dealt,
}

impl Blend {
    pub fn fresh(run: &Run, lane: usize) -> Blend {
        let part = |part: usize| Dealt::fresh(run, part, lane);
        Blend { parts: (0..run.plan.parts().len()).map(part).collect(), ..Blend::default() }
    }
}

impl Dealt {
    fn fresh(run: &Run, index: usize, lane: usize) -> Dealt {
        let part = &run.plan.parts()[index];
        let cursors = vec![LaneState::fresh(lane, part.plan.first_epoch(run.epochs.start))];
        Dealt { salt: Hex(part.salt), geometry: part.plan.geometry, lanes: run.lanes, cursors }
    }

    fn is_sane(&self) -> bool {
        self.geometry.is_sane() && (1..=MOST).contains(&self.lanes)
    }
}

/// Puts the sources of `lanes` in the order of `run`, and fits each to its own changes.
pub(super) fn refit(lanes: &mut [LaneState], run: &Run, fit_of: &Fit) -> Result<()> {
    let (Fit { parts, reweighted, .. }, active) = (fit_of, run.plan.parts().len());
    let saved = parts.iter().flatten().count();
    let new_index =
        |old: usize| parts.iter().position(|part| matches!(part, Some((at, _)) if *at == old));
    let fit_part = |index: usize, dealt: &mut Dealt| match &parts[index] {
        _ if !dealt.is_sane() => Err(damaged("a size is out of range")),
        Some((_, own)) if index < active => {
            let part_run = run.of_part(index, dealt);
            fit(&mut dealt.cursors, &part_run, own)
        }
        _ => Ok(()),
    };
    // A lane that has not begun takes the order that the others have.
    let model = lanes.iter().find_map(|lane| lane.position.mix.as_deref()).cloned();
    let Some(model) = model else { return Ok(()) };
    if active == 0 {
        return Err(damaged("it is a mixture's, and its steps are not"));
    }
    for LaneState { lane, position, .. } in lanes {
        let blend = position.mix.get_or_insert_default();
        if blend.parts.len() > saved {
            return Err(damaged("its sources do not match their cursors"));
        }
        let mut old: Vec<_> = std::mem::take(&mut blend.parts).into_iter().map(Some).collect();
        for (index, part) in parts.iter().enumerate() {
            let was = part.as_ref().map(|(at, _)| *at);
            let own = was.and_then(|at| old.get_mut(at)?.take());
            let mut dealt = match (own, was.and_then(|at| model.parts.get(at))) {
                (Some(own), _) => own,
                (None, Some(like)) if index < active && like.lanes == run.lanes => {
                    Dealt { cursors: Dealt::fresh(run, index, *lane).cursors, ..*like }
                }
                (None, Some(like)) => Dealt { cursors: Vec::new(), ..*like },
                (None, None) if index < active => Dealt::fresh(run, index, *lane),
                (None, None) => break,
            };
            fit_part(index, &mut dealt)?;
            blend.parts.push(dealt);
        }
        if *reweighted {
            blend.drawn.clear();
        }
        for open in &mut blend.open {
            let mut same_rows = fit_of.change != Change::Rows;
            for draw in &mut open.from {
                draw.part = new_index(draw.part).ok_or_else(|| damaged("a source is unknown"))?;
                fit_part(draw.part, &mut draw.at)?;
                let changed = parts[draw.part].as_ref().map(|(_, own)| own.change);
                same_rows &= draw.part < active && changed < Some(Change::Batches);
            }
            open.rows = if same_rows { open.rows } else { 0 };
        }
        if !blend.is_sane(run) {
            return Err(damaged("its mixture is out of range"));
        }
    }
    Ok(())
}

impl Blend {
    fn is_sane(&self, run: &Run) -> bool {
        let draw =
            |draw: &Draw| draw.weight > 0.0 && draw.drawn < 1 << 48 && draw.at.cursors.len() == 1;
        let open = |open: &Open| {
            !open.from.is_empty()
                && open.from.iter().all(draw)
                && open.records < 1 << 24
                && open.budgets.len() == run.plan.counters.len()
        };
        (self.drawn.is_empty() || self.drawn.len() == run.plan.parts().len())
            && self.drawn.iter().all(|drawn| *drawn < 1 << 48)
            && self.open.iter().all(open)
    }
}

/// Hands the open stretches and the sources' cursors of `old` lanes to `new` ones, as they are.
pub(super) fn hand_over(old: &[LaneState], new: &mut [LaneState]) {
    let mut turn = (0..new.len()).cycle();
    for (blend, heir) in old.iter().filter_map(|lane| lane.position.mix.as_deref()).zip(&mut turn) {
        for lane in new.iter_mut().filter(|lane| lane.position.mix.is_none()) {
            let empty = |part: &Dealt| Dealt { cursors: Vec::new(), ..*part };
            let parts = blend.parts.iter().map(empty).collect();
            lane.position.mix = Some(Box::new(Blend { parts, ..Blend::default() }));
        }
        let heir = new[heir].position.mix.get_or_insert_default();
        heir.open.extend(blend.open.iter().cloned());
        for (heir, part) in heir.parts.iter_mut().zip(&blend.parts) {
            heir.cursors.extend(part.cursors.iter().cloned());
        }
    }
}

/// Gives each of `lanes` its own cursor of each source with weight, in nested mixtures too.
///
/// # Errors
/// A source must be dealt afresh, and `lanes` are not all that there are.
pub(crate) fn settle(lanes: &mut [LaneState], run: &Run) -> Result<()> {
    let all = lanes.len() == run.lanes;
    let mut blends: Vec<_> = lanes
        .iter_mut()
        .filter_map(|lane| Some((lane.lane, lane.position.mix.as_deref_mut()?)))
        .collect();
    for part in 0..run.plan.parts().len() {
        let is_own = |(lane, blend): &(usize, &mut Blend)| {
            let Dealt { lanes, cursors, .. } = &blend.parts[part];
            *lanes == run.lanes && matches!(&cursors[..], [only] if only.lane == *lane)
        };
        let settled = blends.iter().all(is_own);
        let Some(like) = blends.first().map(|(_, blend)| blend.parts[part].clone()) else { break };
        let now = run.of_part(part, &Dealt { lanes: run.lanes, ..like.clone() });
        let held = blends.iter_mut().flat_map(|(_, blend)| blend.parts[part].cursors.drain(..));
        let held: BTreeMap<_, _> = held.map(|cursor| (cursor.lane, cursor)).collect();
        let at =
            |lane| held.get(&lane).cloned().unwrap_or(LaneState::fresh(lane, now.epochs.start));
        let mut cursors: Vec<_> = match (settled, all) {
            (true, _) => blends.iter().map(|(lane, _)| at(*lane)).collect(),
            (false, true) => (0..like.lanes).map(at).collect(),
            (false, false) => {
                let error = Error::state("a source that was idle must be dealt among the lanes");
                return Err(error.hint("pass the list of all ranks' states"));
            }
        };
        if like.lanes != run.lanes {
            cursors = rescale(&run.of_part(part, &like), &cursors, run.lanes);
        }
        settle(&mut cursors, &now)?;
        for ((_, blend), cursor) in blends.iter_mut().zip(cursors) {
            (blend.parts[part].lanes, blend.parts[part].cursors) = (run.lanes, vec![cursor]);
        }
    }
    Ok(())
}
