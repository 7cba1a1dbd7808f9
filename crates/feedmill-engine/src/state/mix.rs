//! Fits the cursors of a mix to other lanes, weights and sources.
//!
//! The cursors of a source that has lost its weight are kept, idle, after those of the others. If
//! it comes back, it goes on where it was.

use std::collections::BTreeMap;

use feedmill_core::{Error, Result};

use super::rescale::divide;
use super::{Fit, damaged, fit, rescale};
use crate::cursor::{LaneState, MOST, MixState, OpenMixChunk, SourceCursor, SourceDraw};
use crate::lane::Run;

impl SourceCursor {
    fn is_sane(&self) -> bool {
        self.geometry.is_sane()
            && (1..=MOST).contains(&self.lanes)
            && self.first_epoch < Some(1 << 62)
    }
}

/// Puts the sources of `lanes` in the order of `run`, and fits each to its own changes.
pub(super) fn refit(lanes: &mut [LaneState], run: &Run, fit_of: &Fit) -> Result<()> {
    let (Fit { parts, reweighted, .. }, active) = (fit_of, run.plan.parts().len());
    let saved = parts.iter().flatten().count();
    let new_index =
        |old: usize| parts.iter().position(|part| matches!(part, Some((at, _)) if *at == old));
    let fit_part = |index: usize, dealt: &mut SourceCursor| match &parts[index] {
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
    if !run.plan.stages().is_empty() {
        for mix in lanes.iter_mut().filter_map(|lane| lane.position.mix.as_deref_mut()) {
            if mix.parts.len() > saved
                || mix.parts.last().is_none_or(|last| last.cursors.len() != 1)
            {
                return Err(damaged("its stages do not match their cursors"));
            } else if run.plan.stage_of(mix.next_batch) + 1 < mix.parts.len() {
                return Err(Error::state(
                    "the run has gone past the stage that its next batch is now of",
                ));
            }
            mix.parts
                .iter_mut()
                .enumerate()
                .try_for_each(|(index, stage)| fit_part(index, stage))?;
        }
        return Ok(());
    }
    for LaneState { lane, position, .. } in lanes {
        let mix = position.mix.get_or_insert_default();
        if mix.parts.len() > saved {
            return Err(damaged("its sources do not match their cursors"));
        }
        let mut old: Vec<_> = std::mem::take(&mut mix.parts).into_iter().map(Some).collect();
        for (index, part) in parts.iter().enumerate() {
            let was = part.as_ref().map(|(at, _)| *at);
            let own = was.and_then(|at| old.get_mut(at)?.take());
            let mut dealt = match (own, was.and_then(|at| model.parts.get(at))) {
                (Some(own), _) => own,
                (None, Some(like)) if index < active && like.lanes == run.lanes => SourceCursor {
                    cursors: vec![LaneState::fresh(*lane, run.of_part(index, like).epochs.start)],
                    ..*like
                },
                (None, Some(like)) => SourceCursor { cursors: Vec::new(), ..*like },
                (None, None) if index < active => run.fresh_source(index, *lane),
                (None, None) => break,
            };
            fit_part(index, &mut dealt)?;
            mix.parts.push(dealt);
        }
        if *reweighted || parts.iter().flatten().any(|(_, part)| part.has_new_rows()) {
            mix.drawn.clear();
        }
        for draw in mix.open.iter_mut().flat_map(|open| &mut open.from) {
            draw.part = new_index(draw.part).ok_or_else(|| damaged("a source is unknown"))?;
            fit_part(draw.part, &mut draw.at)?;
        }
        if !mix.is_sane(run) {
            return Err(damaged("its mixture is out of range"));
        }
    }
    Ok(())
}

impl MixState {
    fn is_sane(&self, run: &Run) -> bool {
        let draw = |draw: &SourceDraw| {
            draw.weight > 0.0 && draw.drawn < 1 << 48 && draw.at.cursors.len() == 1
        };
        let open = |open: &OpenMixChunk| {
            !open.from.is_empty()
                && open.from.iter().all(draw)
                && open.records < 1 << 24
                && open.cut.is_sane()
                && open.budgets.len() == run.plan.counters.len()
        };
        (self.drawn.is_empty() || self.drawn.len() == run.plan.parts().len())
            && self.drawn.iter().all(|drawn| *drawn < 1 << 48)
            && self.open.iter().all(open)
    }
}

/// Hands the sources' cursors of `old` lanes to `new` ones as they are, and divides the open chunks.
pub(super) fn hand_over(old: &[LaneState], new: &mut [LaneState]) {
    let (mixes, lanes): (Vec<_>, _) =
        (old.iter().filter_map(|lane| lane.position.mix.as_deref()).collect(), new.len());
    let Some(model) = mixes.first() else { return };
    let empty = |part: &SourceCursor| SourceCursor { cursors: Vec::new(), ..*part };
    let mut heirs =
        vec![
            MixState { parts: model.parts.iter().map(empty).collect(), ..MixState::default() };
            lanes
        ];
    for (at, mix) in mixes.iter().enumerate() {
        for (heir, part) in heirs[at % lanes].parts.iter_mut().zip(&mix.parts) {
            heir.cursors.extend(part.cursors.iter().cloned());
        }
    }
    let open: Vec<_> = mixes.iter().flat_map(|mix| &mix.open).collect();
    let rows = |open: &&OpenMixChunk| {
        let [start, end] = open.cut.within(
            [open.rows, open.until.unwrap_or(open.records).max(open.rows)].map(|n| n as u64),
        );
        (end - start).max(u64::from(open.until.is_none()))
    };
    for (lane, at, share) in divide(&Vec::from_iter(open.iter().map(rows)), lanes, &mut 0) {
        heirs[lane]
            .open
            .push(OpenMixChunk { cut: open[at].cut.narrowed(share), ..open[at].clone() });
    }
    new.iter_mut().zip(heirs).for_each(|(lane, heir)| lane.position.mix = Some(Box::new(heir)));
}

/// Gives each of `lanes` its own cursor of each source with weight, in nested mixtures too. With
/// `afresh`, what each source has left is dealt again even if the number of lanes is the same.
///
/// # Errors
/// A source must be dealt afresh, and `lanes` are not all that there are.
pub fn settle(lanes: &mut [LaneState], run: &Run, afresh: bool) -> Result<()> {
    let all = lanes.len() == run.lanes;
    let mut mixes: Vec<_> = lanes
        .iter_mut()
        .filter_map(|lane| Some((lane.lane, lane.position.mix.as_deref_mut()?)))
        .collect();
    for part in 0..run.plan.parts().len() {
        // A stage has cursors from when a lane begins it until no later one needs them.
        let is_in_use =
            |mix: &MixState| mix.parts.get(part).is_some_and(|it| !it.cursors.is_empty());
        let is_staged = !run.plan.stages().is_empty();
        let mut mixes: Vec<_> =
            mixes.iter_mut().filter(|(_, mix)| !is_staged || afresh || is_in_use(mix)).collect();
        if is_staged && !mixes.iter().any(|(_, mix)| is_in_use(mix)) {
            continue;
        }
        let is_own = |(lane, mix): &&mut (usize, &mut MixState)| {
            let SourceCursor { lanes, cursors, .. } = &mix.parts[part];
            *lanes == run.lanes && matches!(&cursors[..], [only] if only.lane == *lane)
        };
        let settled = !afresh && mixes.iter().all(is_own);
        let Some(like) = mixes.first().map(|(_, mix)| mix.parts[part].clone()) else { break };
        let now = run.of_part(part, &SourceCursor { lanes: run.lanes, ..like.clone() });
        let held = mixes.iter_mut().flat_map(|(_, mix)| mix.parts[part].cursors.drain(..));
        let held: BTreeMap<_, _> = held.map(|cursor| (cursor.lane, cursor)).collect();
        let at =
            |lane| held.get(&lane).cloned().unwrap_or(LaneState::fresh(lane, now.epochs.start));
        let mut cursors: Vec<_> = match (settled, all) {
            (true, _) => mixes.iter().map(|(lane, _)| at(*lane)).collect(),
            (false, true) => (0..like.lanes).map(at).collect(),
            (false, false) => {
                let error = Error::state("a source that was idle must be dealt among the lanes");
                return Err(error.hint("pass the list of all ranks' states"));
            }
        };
        let is_dealt = afresh || like.lanes != run.lanes;
        if is_dealt {
            cursors = rescale(&run.of_part(part, &like), &cursors, run.lanes)?;
        }
        settle(&mut cursors, &now, is_dealt)?;
        for ((_, mix), cursor) in mixes.into_iter().zip(cursors) {
            (mix.parts[part].lanes, mix.parts[part].cursors) = (run.lanes, vec![cursor]);
        }
    }
    Ok(())
}
