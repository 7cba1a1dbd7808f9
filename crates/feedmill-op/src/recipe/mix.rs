//! What `mix` and `stages` ask of the engine.

use super::{Node, RecordedSteps};

/// Pipelines that are drawn from.
#[derive(Default)]
pub struct Mix {
    /// One for each pipeline.
    pub branches: Vec<Branch>,
    /// Whether a finite mix ends with its first source to end.
    pub stops_first: bool,
    /// Whether a source may start afresh at a resume, once it has changed.
    pub restarts: bool,
    /// If the weights follow from the sources' sizes, the power that those are raised to.
    pub size_power: Option<f64>,
    /// For `stages`, the batches of each pipeline but the last.
    pub stage_batches: Option<Vec<u64>>,
}

impl Mix {
    /// The branches that are read.
    pub fn weighted(&self) -> impl Iterator<Item = &Branch> {
        self.branches.iter().filter(|branch| branch.weight > 0.0)
    }
}

/// One pipeline of a [`Mix`]. Without weight it has no ops, and none of its files is looked for.
#[derive(Default)]
pub struct Branch {
    /// Its part of 1.
    pub weight: f64,
    /// What the user calls it.
    pub name: Option<String>,
    /// Whether its `read` names the classes, and so has chosen their labels.
    pub names_classes: bool,
    /// Its ops.
    pub nodes: Vec<Node>,
    /// Its ops that wait for a `batch` after the mix.
    pub waiting: Vec<Node>,
    /// What a state records of it.
    pub steps: RecordedSteps,
}

/// `share`, which is at most 1, to this `power`. Libraries differ in a power's last bits, and the turns
/// of a mix must not, so it is rounded.
pub fn tempered(share: f64, power: f64) -> f64 {
    (share.powf(power) as f32).max(f32::MIN_POSITIVE).into()
}
