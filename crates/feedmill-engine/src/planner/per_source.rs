//! Plans each source of a pipeline on its own, to be read once and in file order, for `check`.

use feedmill_core::{Fields, Record, Result};
use feedmill_op::report::Report;
use feedmill_op::{Action, Builder, Node, Recipe};

use super::trial::{Sample, Trial};
use crate::execute::Slot;
use crate::options::{OnError, Options};
use crate::plan::{Phase, Plan};

/// Enough records to tell the usual from the odd.
const USUAL: Sample = (64, 1 << 20);

/// One source, with all the ops that its records go through, unfused.
pub struct SourcePlan {
    /// Its first phase has the ops before any packer, and its last the rest.
    pub plan: Plan,
    /// The `batch` that its rows go to, which other sources may share.
    pub batch: Option<Node>,
    /// Its first records, as they are read.
    pub records: Vec<Record>,
    /// What the ops before `batch` make of them.
    pub rows: Vec<Record>,
}

/// The sources of `pipeline` that have weight, and the warnings that concern them all.
pub fn per_source(pipeline: &Recipe, options: &Options) -> Result<(Vec<SourcePlan>, Report)> {
    let mut builder = Builder::default();
    let nodes = builder.expand(pipeline)?;
    let options = &Options { fuse: false, errors: OnError::Skip, ..options.clone() };
    let plan = |nodes: Vec<Node>| {
        let (mut plan, _) = super::checked_plan(&nodes, Fields::ALL, options)?;
        let records = |trial: &Trial| -> Vec<Record> {
            trial.slots.iter().filter_map(Slot::row).map(|row| row.record.clone()).collect()
        };
        let trial = Trial::new(&plan, USUAL)?;
        let first = records(&trial);
        // A field that only these few lack is for the check itself to report.
        let rows = trial.run_all().map(|trial| records(&trial)).unwrap_or_default();
        let batch = nodes.into_iter().find(|node| node.is_batch());
        let mut alone: Vec<_> = plan.ops().cloned().collect();
        let together = alone.split_off(alone.iter().position(Node::packs).unwrap_or(alone.len()));
        let gather = plan.gathers().then_some(Phase::Gather);
        plan.phases = [Phase::Apply(alone)]
            .into_iter()
            .chain(gather)
            .chain([Phase::Apply(together)])
            .collect();
        Ok(SourcePlan { plan, batch, records: first, rows })
    };
    Ok((paths(&nodes).into_iter().map(plan).collect::<Result<_>>()?, builder.report))
}

/// The steps from each source to the end, without those that reorder, repeat or end the stream.
/// A `take` or `skip` straight after a source stays, since it says which records are meant.
fn paths(nodes: &[Node]) -> Vec<Vec<Node>> {
    let Some((first, rest)) = nodes.split_first() else { return vec![Vec::new()] };
    let counts = |node: &&Node| matches!(node.action, Action::Take(_) | Action::Skip(_));
    let orders = |node: &&Node| {
        matches!(node.action, Action::Shuffle { .. } | Action::Repeat(_) | Action::Cache { .. })
    };
    let ops = rest.iter().filter(|node| !counts(node) && !orders(node)).cloned();
    let Action::Mix(mix) = &first.action else {
        let start = [first].into_iter().chain(rest.iter().take_while(counts));
        return vec![start.cloned().chain(ops).collect()];
    };
    let mut all = Vec::new();
    for branch in mix.weighted() {
        let later: Vec<_> = ops.clone().collect();
        all.extend(paths(&branch.nodes).into_iter().map(|own| [own, later.clone()].concat()));
    }
    all
}
