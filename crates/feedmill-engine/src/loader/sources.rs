//! What each source of a mixture has given.

use super::Loader;
use crate::cursor::LaneState;

/// One pipeline of a `mix`, on this rank.
#[derive(Clone, Debug, Default)]
pub struct SourceStats {
    /// Its files, in a few words; empty if it has no weight.
    pub source: String,
    /// Its part of 1.
    pub weight: f64,
    /// What it has given since the loop began or the lanes were dealt, resumes included.
    pub rows: u64,
    /// Those as a part of all that the sources have given.
    pub share: f64,
    /// How many epochs it has begun.
    pub epochs: u64,
}

impl Loader {
    /// An entry for each argument of the pipeline's `mix`, if it starts with one.
    pub fn sources(&self) -> Vec<SourceStats> {
        let Some(mixture) = &self.runner.plan.mixture else { return Vec::new() };
        let (lanes, pass) = (self.pass.states(false), self.layout.first_epoch);
        let mut parts = mixture.parts.iter().enumerate();
        let mut all = Vec::new();
        for weight in mixture.branches.iter().map(|branch| branch.weight) {
            let Some((at, part)) = (weight > 0.0).then(|| parts.next()).flatten() else {
                all.push(SourceStats::default());
                continue;
            };
            let mixes = lanes.iter().filter_map(|lane| lane.position.mix.as_ref());
            let cursors = mixes.flat_map(|mix| &mix.parts[at].cursors);
            let begun = |LaneState { position, .. }: &LaneState| {
                let after = position.jobs.first().map_or(position.next_epoch, |job| job.epoch + 1);
                after + u64::from(position.mix.is_some()) - part.plan.first_epoch(pass)
            };
            let earlier = pass.saturating_mul(part.plan.epochs.unwrap_or(1));
            all.push(SourceStats {
                source: part.plan.source.describe(),
                weight,
                rows: cursors.clone().map(|cursor| cursor.batches).sum(),
                share: 0.0,
                epochs: earlier.saturating_add(cursors.map(begun).max().unwrap_or(0)),
            });
        }
        let total = all.iter().map(|source| source.rows).sum::<u64>().max(1);
        all.iter_mut().for_each(|source| source.share = source.rows as f64 / total as f64);
        all
    }
}
