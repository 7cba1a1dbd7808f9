//! Plans each source of a pipeline on its own, to be read once and in file order, for `check`.

use feedmill_core::{Fields, Record, Result};

use super::check::{Sample, Trial};
use super::{Expanded, Node, Plan, expand};
use crate::engine::Slot;
use crate::op::Action;
use crate::options::{OnError, Options};
use crate::recipe::Pipeline;
use crate::report::Report;

/// Enough records to tell the usual from the odd.
const USUAL: Sample = (64, 1 << 20);

/// One source, with all the ops that its records go through, unfused.
pub(crate) struct Apart {
    pub plan: Plan,
    /// The `batch` that its rows go to, which other sources may share.
    pub batch: Option<Node>,
    /// Its first records, as they are read.
    pub records: Vec<Record>,
    /// What the ops before `batch` make of them.
    pub rows: Vec<Record>,
}

/// The sources of `pipeline` that have weight, and the warnings that concern them all.
pub(crate) fn apart(pipeline: &Pipeline, options: &Options) -> Result<(Vec<Apart>, Report)> {
    let Expanded { nodes, report, .. } = expand(pipeline)?;
    let options = &Options { fuse: false, errors: OnError::Skip, ..options.clone() };
    let plan = |nodes: Vec<Node>| {
        let (plan, _) = Plan::checked(&nodes, Fields::ALL, options)?;
        let records = |trial: &Trial| -> Vec<Record> {
            trial.slots.iter().filter_map(Slot::row).map(|row| row.record.clone()).collect()
        };
        let trial = Trial::new(&plan, USUAL)?;
        let first = records(&trial);
        // A field that only these few lack is for the check itself to report.
        let rows = trial.run_all().map(|trial| records(&trial)).unwrap_or_default();
        let batch = nodes.into_iter().find(|node| matches!(node.action, Action::Batch { .. }));
        Ok(Apart { plan, batch, records: first, rows })
    };
    Ok((paths(&nodes)?.into_iter().map(plan).collect::<Result<_>>()?, report))
}

/// The steps from each source to the end, without those that reorder, repeat or end the stream.
/// A `take` or `skip` straight after a source stays, since it says which records are meant.
fn paths(nodes: &[Node]) -> Result<Vec<Vec<Node>>> {
    let Some((first, rest)) = nodes.split_first() else { return Ok(vec![Vec::new()]) };
    let counts = |node: &&Node| matches!(node.action, Action::Take(_) | Action::Skip(_));
    let orders = |node: &&Node| {
        matches!(node.action, Action::Shuffle { .. } | Action::Repeat(_) | Action::Cache { .. })
    };
    let ops = rest.iter().filter(|node| !counts(node) && !orders(node)).cloned();
    let Action::Mix(branches) = &first.action else {
        let start = [first].into_iter().chain(rest.iter().take_while(counts));
        return Ok(vec![start.cloned().chain(ops).collect()]);
    };
    let mut all = Vec::new();
    for branch in branches.iter().filter(|branch| branch.weight > 0.0) {
        let later: Vec<_> = branch.guard(first)?.into_iter().chain(ops.clone()).collect();
        all.extend(paths(&branch.nodes)?.into_iter().map(|own| [own, later.clone()].concat()));
    }
    Ok(all)
}
