//! What each source of a mixture has given.

use super::Loader;
use crate::cursor::LaneState;
use crate::plan::{OneOrder, Plan};
use crate::schedule::Schedule;

/// One pipeline of a `mix`: on this rank, or in the one order on all ranks together.
#[derive(Clone, Debug, Default)]
pub struct SourceStats {
    /// What `names` calls it.
    pub name: Option<String>,
    /// Its files, in a few words; empty if it has no weight.
    pub source: String,
    /// Its part of 1.
    pub weight: f64,
    /// What it has given since the loop began or the lanes were dealt, resumes included.
    pub rows: u64,
    /// The real tokens in those rows, if a task comes before the mix.
    pub tokens: u64,
    /// Its part of what all sources have given, in what the weights count.
    pub share: f64,
    /// How many epochs it has begun.
    pub epochs: u64,
}

impl Loader {
    /// The index of the stage that this rank's last batch came from, if the pipeline has stages.
    pub fn stage(&self) -> Option<usize> {
        let lanes = (!self.runner.plan.stages().is_empty()).then(|| self.pass.states(false))?;
        if let Some((_, ordered)) = self.order() {
            let ranks = self.runner.options.world_size as u64;
            let last = self
                .pass
                .batches()
                .checked_sub(1)
                .map(|step| step * ranks + self.runner.options.rank as u64);
            let row =
                ordered.schedule.row_after(ordered.start.rows, last.map_or(0, |last| last + 1));
            return Some(ordered.schedule.stage_before(row).index);
        }
        let begun = lanes.iter().filter_map(|lane| Some(lane.position.mix.as_ref()?.parts.len()));
        Some(begun.max().unwrap_or(1) - 1)
    }

    /// An entry for each argument of the `mix` that the pipeline, or its current stage, starts with.
    pub fn sources(&self) -> Vec<SourceStats> {
        let (plan, pass) = (&*self.runner.plan, self.layout.first_epoch);
        if let Some((order, ordered)) = self.order() {
            return in_one_order(plan, order, &ordered.schedule, self.next_row(ordered));
        }
        let lanes = if plan.mixture.is_some() { self.pass.states(false) } else { Vec::new() };
        let Some(stage) = self.stage() else { return of_mix(plan, &lanes, pass) };
        let in_stage = lanes
            .into_iter()
            .filter_map(|lane| lane.position.mix?.parts.get_mut(stage)?.cursors.pop());
        of_mix(&plan.parts()[stage].plan, &Vec::from_iter(in_stage), pass)
    }
}

/// The sources of `plan`, if it is a mix, whose `lanes` are in this `pass`.
fn of_mix(plan: &Plan, lanes: &[LaneState], pass: u64) -> Vec<SourceStats> {
    let Some(mixture) = &plan.mixture else { return Vec::new() };
    let (mut parts, mut all) = (mixture.parts.iter().enumerate(), Vec::new());
    for branch in &mixture.settings.branches {
        let named = SourceStats { name: branch.name.clone(), ..SourceStats::default() };
        let Some((at, part)) = (branch.weight > 0.0).then(|| parts.next()).flatten() else {
            all.push(named);
            continue;
        };
        let sources = lanes.iter().filter_map(|lane| Some(&lane.position.mix.as_ref()?.parts[at]));
        let first = sources
            .clone()
            .find_map(|source| source.first_epoch)
            .unwrap_or(part.plan.first_epoch(pass));
        let cursors = sources.flat_map(|source| &source.cursors);
        let begun = |LaneState { position, .. }: &LaneState| {
            let after = position.jobs.first().map_or(position.next_epoch, |job| job.epoch + 1);
            after + u64::from(position.mix.is_some()) - first
        };
        let earlier = pass.saturating_mul(part.plan.epochs.unwrap_or(1));
        all.push(SourceStats {
            source: part.plan.source.describe(),
            weight: part.print.weight,
            rows: cursors.clone().map(|cursor| cursor.batches).sum(),
            tokens: cursors.clone().map(|cursor| cursor.tokens).sum(),
            epochs: earlier.saturating_add(cursors.map(begun).max().unwrap_or(0)),
            ..named
        });
    }
    let given = |source: &SourceStats| {
        if mixture.row_tokens().is_some() { source.tokens } else { source.rows }
    };
    let total = all.iter().map(given).sum::<u64>().max(1);
    all.iter_mut().for_each(|source| source.share = given(source) as f64 / total as f64);
    all
}

/// The sources of `plan`, or of its stage, before this `row` of its one `order`.
fn in_one_order(plan: &Plan, order: &OneOrder, schedule: &Schedule, row: u64) -> Vec<SourceStats> {
    let stage = schedule.stage_before(row);
    let own = if plan.stages().is_empty() { plan } else { &plan.parts()[stage.index].plan };
    let (mut all, place) = (of_mix(own, &[], 0), stage.place(row));
    let mut weighted: Vec<_> = all.iter_mut().filter(|source| source.weight > 0.0).collect();
    weighted.iter_mut().for_each(|source| source.weight = 0.0);
    for (part, rows) in order.stages[stage.index].parts.iter().zip(stage.given_before(row)) {
        let Some(source) = weighted.get_mut(part.branch) else { break };
        source.weight += part.weight;
        source.rows += rows;
        source.tokens += rows * part.row_tokens();
        source.epochs =
            source.epochs.max(place.sources[part.source].epochs(part.line.tokens()).ceil() as u64);
    }
    let total = all.iter().map(|source| source.tokens).sum::<u64>().max(1);
    all.iter_mut().for_each(|source| source.share = source.tokens as f64 / total as f64);
    all
}
