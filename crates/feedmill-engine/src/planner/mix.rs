//! Plans a `mix`: each of its pipelines gets a plan of its own, and the steps after it another.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::{Error, Fields, Result};
use feedmill_op::report::Report;
use feedmill_op::source::{Memory, MixMember, MixedFiles, Row, Source};
use feedmill_op::{Action, Branch, Mix, Node, tempered};

use super::estimate::weighed_size;
use super::fuse::can_wait;
use super::{checked_plan, classes, fingerprint};
use crate::cursor::Hex;
use crate::fingerprint::PartPrint;
use crate::options::{OnError, Options};
use crate::plan::{MixPart, Mixture, Stage};

/// The parts of a mixture, while they are planned.
pub(super) struct Parts<'a> {
    pub node: &'a Node,
    pub settings: &'a Arc<Mix>,
    pub planned: Vec<MixPart>,
    options: &'a Options,
    report: &'a mut Report,
    files: MixedFiles,
    sample: Vec<Row>,
}

impl<'a> Parts<'a> {
    pub fn new(
        node: &'a Node,
        settings: &'a Arc<Mix>,
        options: &'a Options,
        report: &'a mut Report,
    ) -> Parts<'a> {
        Parts {
            node,
            settings,
            planned: Vec::new(),
            options,
            report,
            files: MixedFiles::default(),
            sample: Vec::new(),
        }
    }

    /// Plans `branch` as these `nodes`, of whose fields the `wanted` are used.
    pub fn add(&mut self, branch: &Branch, nodes: &[Node], wanted: &Fields) -> Result<()> {
        let (mut plan, tried) = checked_plan(nodes, wanted.clone(), self.options)?;
        if !plan.stages().is_empty() {
            return Err(nodes[0].refuse(
                "`stages` cannot be a part of another pipeline",
                "put the `mix` inside each stage",
            ));
        }
        self.report.absorb(std::mem::take(&mut plan.report));
        let print = PartPrint {
            weight: branch.weight,
            name: branch.name.clone(),
            head: Hex(tried.head),
            counts: plan.counts(),
            paths: branch.steps.paths.sample(),
            pipeline: fingerprint(&plan, branch.steps.clone()),
        };
        let twins = self.planned.iter().filter(|part| part.print.head == print.head).count();
        let (salt, first_file) =
            (Key(print.head.0).with(twins as u64).0, self.files.push(Arc::clone(&plan.source)));
        if !plan.batched {
            self.sample
                .extend(tried.rows.into_iter().map(|row| MixMember { salt, first_file }.row(row)));
        }
        self.planned.push(MixPart {
            plan: Arc::new(plan),
            salt,
            first_file,
            print,
            paths: branch.steps.paths.clone(),
        });
        Ok(())
    }

    /// The mixture, and a source that names its files and holds a few rows for trials.
    pub fn finish(self, stages: Vec<Stage>) -> (Mixture, Arc<dyn Source>) {
        let mixture = Mixture { settings: Arc::clone(self.settings), parts: self.planned, stages };
        (mixture, Arc::new(Memory::sample(self.sample, self.files)))
    }
}

/// Plans the `parts`, and takes from the steps `after` the mix those that each must do itself.
pub(super) fn plan_mix(
    parts: &mut Parts,
    after: &mut Vec<Node>,
    later: Fields,
) -> Result<Vec<Stage>> {
    let (mix, settings, inherited) = (parts.node, parts.settings, take_inherited(after)?);
    let weighted: Vec<_> = settings.weighted().collect();
    let shared = shared_ending(&weighted);
    after.splice(0..0, shared.iter().cloned());
    let wanted = Node::needs(after, later);
    for branch in &weighted {
        let own = &branch.nodes[..branch.nodes.len() - shared.len()];
        parts.add(branch, &[own, &inherited].concat(), &wanted)?;
    }
    let parts = &mut parts.planned;
    classes::check_alike(mix, &weighted, parts)?;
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
    if let Some(power) = settings.size_power {
        weigh_by_size(parts, power)?;
    }
    Ok(Vec::new())
}

/// Gives each part the weight of what it gives in an epoch, to this `power`.
fn weigh_by_size(parts: &mut [MixPart], power: f64) -> Result<()> {
    let by_tokens = parts.iter().all(|part| part.plan.row_tokens.is_some() && !part.plan.batched);
    let size = |part: &MixPart| Ok(weighed_size(&part.plan, by_tokens, parts.len())?.max(1.0));
    let sizes = parts.iter().map(size).collect::<Result<Vec<_>>>()?;
    let largest = sizes.iter().copied().fold(0.0, f64::max);
    let weight = |size: &f64| if power == 1.0 { *size } else { tempered(size / largest, power) };
    let total: f64 = sizes.iter().map(weight).sum();
    parts.iter_mut().zip(&sizes).for_each(|(part, size)| part.print.weight = weight(size) / total);
    Ok(())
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
