//! Plans a `mix`: each of its pipelines gets a plan of its own, and the steps after it another.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::{Error, Fields, Result};

use super::{Node, Plan, classes, expand, expand_with, waiting};
use crate::op::{Action, Builder};
use crate::ops::Unvouched;
use crate::options::{OnError, Options};
use crate::recipe::{Pipeline, join};
use crate::report::Report;
use crate::source::{Memory, Mixed, Source};
use crate::state::{Hex, PartPrint, PathHashes, Steps};

/// One argument of `mix`. Without weight it has no ops, and none of its files is looked for.
pub(crate) struct Branch {
    /// Its part of 1.
    pub weight: f64,
    /// Whether it may start afresh at a resume, once it has changed.
    restarts: bool,
    pub(super) nodes: Vec<Node>,
    /// The ops that wait for a `batch` after the mix.
    pub(super) waiting: Vec<Node>,
    pub(super) steps: Steps,
    /// Set if nothing says which tokenizer made the ids that its records may have.
    unvouched: Option<Unvouched>,
}

impl Branch {
    pub fn new(
        pipeline: &Pipeline,
        weight: f64,
        restarts: bool,
        outer: &mut Builder,
    ) -> Result<Branch> {
        if weight == 0.0 {
            return Ok(Branch {
                weight,
                restarts,
                nodes: Vec::new(),
                waiting: Vec::new(),
                steps: Steps::default(),
                unvouched: None,
            });
        }
        let mut builder = Builder {
            loaded: std::mem::take(&mut outer.loaded),
            limits: outer.limits,
            ..Builder::default()
        };
        let mut expanded = expand_with(pipeline, &mut builder)?;
        let waiting = waiting::take(&mut expanded.nodes);
        outer.loaded = builder.loaded;
        let unvouched = outer.ids.join(builder.ids);
        outer.report.absorb(expanded.report);
        outer.commits.extend(builder.commits);
        outer.upgrade.absorb(&expanded.steps.upgrade);
        outer.paths.absorb(&expanded.steps.paths);
        Ok(Branch {
            weight,
            restarts,
            nodes: expanded.nodes,
            waiting,
            steps: expanded.steps,
            unvouched,
        })
    }

    /// The op that takes its ids away, if a later step would take them for stored ones.
    pub(super) fn guard(&self, mix: &Node) -> Result<Vec<Node>> {
        if !self.unvouched.as_ref().is_some_and(Unvouched::would_pass) {
            return Ok(Vec::new());
        }
        let nodes = expand(&Pipeline::parse("drop(\"input_ids\")")?)?.nodes;
        Ok(nodes.into_iter().map(|node| Node { step: Arc::clone(&mix.step), ..node }).collect())
    }
}

/// The pipelines that a plan draws from.
pub(crate) struct Mixture {
    pub branches: Arc<[Branch]>,
    /// One for each branch that has weight.
    pub parts: Vec<Part>,
}

pub(crate) struct Part {
    pub plan: Arc<Plan>,
    /// Sets its order and draws apart from the others'. Other parts may come and go beside it.
    pub salt: u64,
    /// What its files' indexes start from, among those of the whole mixture.
    pub first_file: u32,
    pub print: PartPrint,
    pub paths: PathHashes,
    /// Whether it may start afresh at a resume, once it has changed.
    pub restarts: bool,
}

impl Mixture {
    /// Plans `branches`, and takes from the steps `after` the mix those that each must do itself.
    /// Also returns a source that names the mixture's files, and holds a few rows for trials.
    pub(super) fn new(
        (mix, branches): (&Node, &Arc<[Branch]>),
        after: &mut Vec<Node>,
        later: Fields,
        (options, report): (&Options, &mut Report),
    ) -> Result<(Mixture, Arc<dyn Source>)> {
        let inherited = take_inherited(after)?;
        let weighted: Vec<_> = branches.iter().filter(|branch| branch.weight > 0.0).collect();
        let shared = shared_ending(&weighted);
        after.splice(0..0, shared.iter().cloned());
        let wanted = Node::needs(after, later);
        let (mut parts, mut sample) = (Vec::<Part>::new(), Vec::new());
        let mut mixed = Mixed::default();
        for branch in &weighted {
            let own = &branch.nodes[..branch.nodes.len() - shared.len()];
            let nodes = [own, &branch.guard(mix)?, &inherited].concat();
            let (mut plan, tried) = Plan::checked(&nodes, wanted.clone(), options)?;
            report.absorb(std::mem::take(&mut plan.report));
            let print = PartPrint {
                weight: branch.weight,
                head: Hex(tried.head),
                counts: plan.counts(),
                paths: branch.steps.paths.sample(),
                pipeline: plan.fingerprint(branch.steps.clone()),
            };
            let twins = parts.iter().filter(|part| part.print.head == print.head).count();
            let salt = Key(print.head.0).with(twins as u64).0;
            let first_file = mixed.push(Arc::clone(&plan.source));
            if !plan.batched {
                sample.extend(tried.rows.into_iter().map(|row| row.in_mixture(salt, first_file)));
            }
            let (paths, restarts) = (branch.steps.paths.clone(), branch.restarts);
            parts.push(Part { plan: Arc::new(plan), salt, first_file, print, paths, restarts });
        }
        classes::check_alike(mix, &weighted, &parts)?;
        if parts.iter().any(|part| part.plan.batched != parts[0].plan.batched) {
            let help = "put one `batch` after `mix`, or one in each of its pipelines";
            return Err(mix.refuse("`mix` is given both records and batches", help));
        }
        // The ranks end together in one way, and filler may be made from any part's batch.
        let remainder = |part: &Part| part.plan.batching.remainder;
        if parts.iter().any(|part| part.plan.is_finite())
            && parts.iter().any(|part| remainder(part) != remainder(&parts[0]))
        {
            let help = "give each `batch` the same `remainder`";
            return Err(mix.refuse("the batches of a finite `mix` end in different ways", help));
        }
        let source = Arc::new(Memory::sample(sample, mixed));
        Ok((Mixture { branches: Arc::clone(branches), parts }, source))
    }

    /// Whether any part passes `test`.
    pub fn any(&self, test: impl Fn(&Plan) -> bool) -> bool {
        self.parts.iter().any(|part| test(&part.plan))
    }
}

/// Removes the `shuffle` and `repeat` steps, which a mixture leaves to its parts.
fn take_inherited(after: &mut Vec<Node>) -> Result<Vec<Node>> {
    let inherited = |node: &Node| matches!(node.action, Action::Shuffle { .. } | Action::Repeat(_));
    let counts = |node: &Node| {
        matches!(node.action, Action::Take(_) | Action::Skip(_) | Action::Batch { .. })
    };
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
    let waits = |node: &Node| node.can_wait(OnError::Skip);
    let first = &branches[0].nodes;
    let shared = |branch: &&Branch| {
        let pairs = branch.nodes.iter().rev().zip(first.iter().rev());
        pairs.take_while(|(node, other)| waits(node) && node.text == other.text).count()
    };
    &first[first.len() - branches.iter().map(shared).min().unwrap_or(0)..]
}

/// A `mix` as a state records it when a `cache` holds what it gave.
pub(super) fn describe(branches: &[Branch]) -> String {
    let branch = |branch: &Branch| {
        let Steps { steps, tokenizers, .. } = &branch.steps;
        format!("{} of {} [{}]", branch.weight, steps.join(" | "), join(tokenizers))
    };
    format!("mix({})", join(branches.iter().map(branch)))
}
