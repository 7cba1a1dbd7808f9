//! The pipelines that a plan draws from: side by side in a mix, or in turn as stages.

use std::sync::Arc;

use feedmill_op::Mix;
use feedmill_op::source::{PathHashes, scale};

use super::Plan;
use crate::cursor::Geometry;
use crate::fingerprint::PartPrint;

pub struct Mixture {
    pub settings: Arc<Mix>,
    /// One for each branch that has weight.
    pub parts: Vec<MixPart>,
    /// One for each part, if they are stages.
    pub stages: Vec<Stage>,
}

pub struct MixPart {
    pub plan: Arc<Plan>,
    /// Sets its order and draws apart from the others'. Other parts may come and go beside it.
    pub salt: u64,
    /// What its files' indexes start from, among those of the whole mixture.
    pub first_file: u32,
    pub print: PartPrint,
    pub paths: PathHashes,
}

pub struct Stage {
    /// The number of the first batch after it, over all ranks.
    pub end: u64,
    /// One for each of its mix's parts, or one for itself.
    pub sources: Vec<StageSource>,
    /// Whether it is the mix of the stage before it, and only batches the rows otherwise.
    pub continues: bool,
}

#[derive(Clone, Copy)]
pub struct StageSource {
    /// The last earlier stage that has it, and its index among that one's sources.
    pub from: Option<(usize, usize)>,
    /// The [`Geometry::least_share`] that suits it in all stages.
    pub least_share: [u64; 2],
}

/// The geometry of a plan, for each way of running it.
#[derive(Clone, Copy)]
pub struct Geometries {
    /// On its own.
    pub usual: Geometry,
    /// As the rarest source of a mix.
    pub least: Geometry,
    /// In the order of version 1.
    pub first: Geometry,
    /// The source's units in a mean record, if that was measured and is more than one.
    pub record: u64,
}

/// The windows of a mix's sources add up to about this many of the usual size...
const WINDOWS: f64 = 4.0;

/// ...and their groups to this many.
const GROUPS: f64 = 32.0;

/// Rare sources have up to 4 files open each, while that makes no more than this many.
const RARE_FILES: usize = 64;

impl Geometries {
    /// The [`Geometry::least_share`] under which each lane has records of its own, and no team.
    pub fn least_share_alone(&self) -> [u64; 2] {
        match self.usual.least_share {
            [0, _] => [0, 0],
            [_, row_units] => [1, row_units.max(2 * self.record)],
        }
    }

    /// The geometry of one of so many `sources` in a mix, which gives this `portion` of the rows.
    pub fn in_mix(&self, portion: f64, sources: usize) -> Geometry {
        let Geometries { usual, least, .. } = *self;
        let shrunk = |usual: u64, least: u64, sum: f64| {
            ((usual as f64 * (portion * sum).min(1.0)).ceil() as u64).max(least).min(usual)
        };
        let group = shrunk(usual.group, least.group, GROUPS);
        let least_files = least.streams[1].max((RARE_FILES / sources).min(4));
        let files = shrunk(usual.streams[1] as u64, least_files as u64, WINDOWS) as usize;
        Geometry {
            block: shrunk(usual.block, least.block, WINDOWS),
            window: shrunk(usual.window, scale(least.window, group, least.group), WINDOWS),
            group,
            streams: usual.streams.map(|count| count.min(files)),
            ..usual
        }
    }
}

impl Plan {
    /// The parts of the mixture, if the plan is one.
    pub fn parts(&self) -> &[MixPart] {
        self.mixture.as_ref().map_or(&[], |mixture| &mixture.parts)
    }

    /// Whether it, or the plan of any part within it, passes `test`.
    pub fn any(&self, test: fn(&Plan) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.plan.any(test))
    }

    /// The stages, if the plan has any.
    pub fn stages(&self) -> &[Stage] {
        self.mixture.as_ref().map_or(&[], |mixture| &mixture.stages)
    }

    /// The name of the source that has the file of this index, if it is one of a mix and has a name.
    pub fn source_name(&self, file: u32) -> Option<&str> {
        let part = self.parts().iter().rfind(|part| part.first_file <= file)?;
        part.plan.source_name(file - part.first_file).or(part.print.name.as_deref())
    }

    /// The stage that gives the batch of this number, counted over all ranks.
    pub fn stage_of(&self, batch: u64) -> usize {
        self.stages().partition_point(|stage| stage.end <= batch)
    }

    /// The tokens in a full row, if it is a mix whose weights are shares of tokens.
    pub fn mixed_row_tokens(&self) -> Option<u64> {
        self.mixture.as_ref()?.row_tokens()
    }

    /// Whether it is a finite mix that ends with its first source to end, under this `geometry`.
    pub fn stops_first(&self, geometry: Geometry) -> bool {
        match &self.mixture {
            Some(mixture) if self.epochs.is_some() => match mixture.stages.last() {
                None => mixture.settings.stops_first || !geometry.mends_rows,
                Some(_) => mixture.parts.last().is_some_and(|last| last.plan.stops_first(geometry)),
            },
            _ => false,
        }
    }
}

impl Mixture {
    /// Whether it ends: a mix with any of its parts, and stages with their last.
    pub fn is_finite(&self) -> bool {
        self.parts[self.stages.len().saturating_sub(1)..].iter().any(|part| part.plan.is_finite())
    }

    /// The tokens in a full row, if all parts give a packer's rows.
    pub fn row_tokens(&self) -> Option<u64> {
        let of_rows = |part: &MixPart| part.plan.row_tokens.filter(|_| !part.plan.batched);
        self.parts.iter().map(of_rows).collect::<Option<Vec<_>>>()?.into_iter().max()
    }
}
