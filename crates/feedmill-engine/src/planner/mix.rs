//! Plans a `mix`: each of its pipelines gets a plan of its own, and the steps after it another.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::{Error, Fields, Result};
use feedmill_op::report::Report;
use feedmill_op::source::{Memory, MixMember, MixedFiles, Source};
use feedmill_op::{Action, Branch, Node};

use super::fuse::can_wait;
use super::{checked_plan, classes, fingerprint};
use crate::cursor::Hex;
use crate::fingerprint::PartPrint;
use crate::options::{OnError, Options};
use crate::plan::{MixPart, Mixture};

/// Plans `branches`, and takes from the steps `after` the mix those that each must do itself.
/// Also returns a source that names the mixture's files, and holds a few rows for trials.
pub(super) fn plan_parts(
    mix: &Node,
    branches: &Arc<[Branch]>,
    after: &mut Vec<Node>,
    later: Fields,
    options: &Options,
    report: &mut Report,
) -> Result<(Mixture, Arc<dyn Source>)> {
    let inherited = take_inherited(after)?;
    let weighted: Vec<_> = branches.iter().filter(|branch| branch.weight > 0.0).collect();
    let shared = shared_ending(&weighted);
    after.splice(0..0, shared.iter().cloned());
    let wanted = Node::needs(after, later);
    let (mut parts, mut sample) = (Vec::<MixPart>::new(), Vec::new());
    let mut mixed = MixedFiles::default();
    for branch in &weighted {
        let own = &branch.nodes[..branch.nodes.len() - shared.len()];
        let nodes = [own, branch.guard(mix).as_slice(), &inherited].concat();
        let (mut plan, tried) = checked_plan(&nodes, wanted.clone(), options)?;
        report.absorb(std::mem::take(&mut plan.report));
        let print = PartPrint {
            weight: branch.weight,
            head: Hex(tried.head),
            counts: plan.counts(),
            paths: branch.steps.paths.sample(),
            pipeline: fingerprint(&plan, branch.steps.clone()),
        };
        let twins = parts.iter().filter(|part| part.print.head == print.head).count();
        let salt = Key(print.head.0).with(twins as u64).0;
        let first_file = mixed.push(Arc::clone(&plan.source));
        if !plan.batched {
            sample
                .extend(tried.rows.into_iter().map(|row| MixMember { salt, first_file }.row(row)));
        }
        let (paths, restarts) = (branch.steps.paths.clone(), branch.restarts);
        parts.push(MixPart { plan: Arc::new(plan), salt, first_file, print, paths, restarts });
    }
    classes::check_alike(mix, &weighted, &parts)?;
    if parts.iter().any(|part| part.plan.batched != parts[0].plan.batched) {
        let help = "put one `batch` after `mix`, or one in each of its pipelines";
        return Err(mix.refuse("`mix` is given both records and batches", help));
    }
    // The ranks end together in one way, and filler may be made from any part's batch.
    let remainder = |part: &MixPart| part.plan.batching.remainder;
    if parts.iter().any(|part| part.plan.is_finite())
        && parts.iter().any(|part| remainder(part) != remainder(&parts[0]))
    {
        let help = "give each `batch` the same `remainder`";
        return Err(mix.refuse("the batches of a finite `mix` end in different ways", help));
    }
    let source = Arc::new(Memory::sample(sample, mixed));
    Ok((Mixture { branches: Arc::clone(branches), parts }, source))
}

/// Removes the `shuffle` and `repeat` steps, which a mixture leaves to its parts.
fn take_inherited(after: &mut Vec<Node>) -> Result<Vec<Node>> {
    let inherited = |node: &Node| matches!(node.action, Action::Shuffle { .. } | Action::Repeat(_));
    let counts =
        |node: &Node| matches!(node.action, Action::Take(_) | Action::Skip(_) | Action::Batch(_));
    if let Some(at) = after.iter().position(counts)
        && let Some(late) = after[at..].iter().find(|node| inherited(node))
    {
        let (name, other) = (late.step.name(), after[at].step.name());
        let error = Error::recipe(format!("after `mix`, `{name}` cannot follow `{other}`"));
        return Err(late.step.mark(error.with_help(format!("move `{name}` before `{other}`"))));
    }
    Ok(after.extract_if(.., |node| inherited(node)).collect())
}

/// The last ops of a task that all branches end with. They wait for `batch`, as without a mix.
fn shared_ending<'a>(branches: &[&'a Branch]) -> &'a [Node] {
    // The draws follow from where an op runs, so that must not depend on `errors`.
    let waits = |node: &Node| can_wait(node, OnError::Skip);
    let first = &branches[0].nodes;
    let shared = |branch: &&Branch| {
        let pairs = branch.nodes.iter().rev().zip(first.iter().rev());
        pairs.take_while(|(node, other)| waits(node) && node.op == other.op).count()
    };
    &first[first.len() - branches.iter().map(shared).min().unwrap_or(0)..]
}
