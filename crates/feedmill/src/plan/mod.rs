//! Turns a pipeline into a plan: finds its files and models, checks it, and arranges its steps.

mod apart;
mod arrange;
mod check;
mod classes;
mod ends;
mod explain;
mod flow;
mod fuse;
mod fuse_text;
mod geometry;
mod leaks;
mod mix;
mod preprocess;
mod scan;
mod spares;
mod waiting;

use std::collections::HashMap;
use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::{DType, Error, ErrorKind, Fields, Name, Result};

pub(crate) use self::apart::{Apart, apart};
use self::check::Tried;
pub use self::classes::classes;
pub use self::explain::explain;
pub(crate) use self::fuse::ImageRun;
use self::leaks::Leaks;
pub(crate) use self::mix::{Branch, Mixture, Part};
pub use self::preprocess::Preprocessor;
pub(crate) use self::scan::outside;
pub(crate) use self::spares::Spares;
use crate::engine::SortedWatch;
use crate::meter::Meter;
use crate::model::Model;
use crate::op::{Action, Builder, DraftOp, Remainder};
use crate::options::{Geometry, OnError, Options};
use crate::recipe::{Pipeline, Step};
use crate::report::Report;
use crate::source::{Layout, Source};
use crate::state::{Fingerprint, Steps};
use crate::trace::{Tracer, Vocabulary};

/// The epochs set aside for a pass of an endless pipeline, which only a `take` can end.
const ENDLESS: u64 = 1 << 32;

/// One op to run. A task becomes several.
#[derive(Clone)]
pub(crate) struct Node {
    /// The step that the user wrote, which errors point to.
    pub step: Arc<Step>,
    /// The op itself, as recipe text.
    pub text: String,
    /// Keys the op's draws by its name and occurrence, so that other steps leave them alone.
    pub key: Key,
    pub action: Action,
    /// The vocabulary that the op names.
    pub vocabulary: Option<Vocabulary>,
}

/// One stage of a lane.
pub(crate) enum Phase {
    /// Ops that run on chunks in parallel. The first phase also decodes them.
    Apply(Vec<Node>),
    /// The `take` or `skip` of this index.
    Count(usize),
    /// Joins filtered chunks into groups.
    Gather,
}

/// A `take` or `skip` that is counted as the data goes by.
#[derive(Clone, Copy)]
pub(crate) struct Counter {
    pub takes: bool,
    pub n: u64,
    /// Whether it comes before `repeat`, and so starts again each epoch.
    pub per_epoch: bool,
}

impl Counter {
    /// The epoch that its count belongs to, if it is not the whole pass.
    pub fn scope(&self, epoch: u64) -> Option<u64> {
        self.per_epoch.then_some(epoch)
    }

    fn ends_the_pass(&self) -> bool {
        self.takes && !self.per_epoch
    }

    pub fn share(&self, lane: usize, lanes: usize) -> u64 {
        self.n / lanes as u64 + u64::from((lane as u64) < self.n % lanes as u64)
    }
}

/// How rows are handed over. Without `batch` it is one at a time, as they are.
#[derive(Default)]
pub(crate) struct Batching {
    pub stacks: bool,
    pub size: usize,
    pub remainder: Option<Remainder>,
    /// Whether `repeat` follows, so that no batch spans two epochs.
    pub per_epoch: bool,
    /// The ops that run on each row as it is stacked.
    pub late: Vec<Node>,
    /// The same ops, if rows come from a cutter and all of these can finish them as drafts.
    pub on_drafts: Option<Vec<Arc<dyn DraftOp>>>,
    /// The casts that are done as rows are copied.
    pub casts: Vec<(Name, DType)>,
    /// The ops on whole batches.
    pub after: Vec<Node>,
    /// The indexes of the counters that count batches.
    pub counters: Vec<usize>,
}

pub(crate) struct Plan {
    pub source: Arc<dyn Source>,
    pub layout: Layout,
    /// The pipelines that the rows come from instead, if the first step is `mix`.
    pub mixture: Option<Mixture>,
    /// The fields that the source must decode.
    pub wanted: Fields,
    pub shuffled: bool,
    /// The epochs in a pass; `None` is endless.
    pub epochs: Option<u64>,
    /// Whether an op looks across records.
    pub grouped: bool,
    /// Whether what comes out is batches.
    pub batched: bool,
    pub phases: Vec<Phase>,
    pub counters: Vec<Counter>,
    pub batching: Batching,
    pub geometry: Geometry,
    /// Whether there is a `take(0)`, after which an empty stream is no surprise.
    pub asks_for_nothing: bool,
    pub leaks: Leaks,
    /// A call that a state of version 1 needs, because of the fields that the first records have.
    pub former_call: Option<String>,
    /// What came up in planning, for the loader to pass on.
    pub report: Report,
    pub tracer: Option<Arc<Tracer>>,
    pub meter: Meter,
    pub sorted: SortedWatch,
}

/// A pipeline's ops, with their files and models found.
struct Expanded {
    nodes: Vec<Node>,
    models: Vec<Arc<Model>>,
    steps: Steps,
    report: Report,
}

impl Plan {
    /// The plan for `pipeline`, checked against its first records, and what a state keeps of it.
    pub fn new(pipeline: &Pipeline, options: &Options) -> Result<(Plan, Fingerprint)> {
        let Expanded { nodes, models, steps, report } = expand(pipeline)?;
        let (mut plan, _) = Plan::checked(&nodes, Fields::ALL, options)?;
        plan.report.absorb(report);
        let is_dealt = options.lanes.unwrap_or(options.world_size) > 1;
        if let Some(leak) = plan.leaks.if_dealt.take().filter(|_| is_dealt) {
            return Err(leak);
        }
        let batch = nodes.iter().rfind(|node| matches!(node.action, Action::Batch { .. }));
        // Batches without a `batch` are those of the pipelines in a `mix`.
        if let Some(batch) = batch.or(nodes.first().filter(|_| plan.batched)) {
            plan.check_remainder(options).map_err(|error| batch.step.mark(error))?;
        }
        // Beside an image, a caption takes little time on any path.
        for model in if plan.has_images() { &[] } else { &models[..] } {
            if let (name, Some(reason)) = (model.name(), model.tokenizer().slow_reason()) {
                plan.report.warn(format!(
                    "the tokenizer of `{name}` has no fast path, and is many times slower: {reason}"
                ));
            }
        }
        let fingerprint = plan.fingerprint(steps);
        Ok((plan, fingerprint))
    }

    fn fingerprint(&self, mut steps: Steps) -> Fingerprint {
        if let Some(call) = &self.former_call {
            steps.upgrade.require(call.clone());
        }
        match &self.mixture {
            Some(mixture) => {
                Fingerprint::of_mix(steps, mixture.parts.iter().map(|p| p.print.clone()))
            }
            None => Fingerprint::new(steps, &self.source.listing(), self.layout.digest()),
        }
    }

    /// The parts of the mixture, if the plan is one.
    pub fn parts(&self) -> &[Part] {
        self.mixture.as_ref().map_or(&[], |mixture| &mixture.parts)
    }

    /// The `n` of each counter.
    pub fn counts(&self) -> Vec<u64> {
        self.counters.iter().map(|counter| counter.n).collect()
    }

    /// The epochs that a pass takes up. A mixture's pass is one, whatever its parts do in it.
    pub fn epochs_a_pass(&self) -> u64 {
        if self.mixture.is_some() { 1 } else { self.epochs.unwrap_or(ENDLESS) }
    }

    /// The epoch that a part of a mixture begins with, in the mixture's `pass`.
    pub fn first_epoch(&self, pass: u64) -> u64 {
        if self.mixture.is_some() { pass } else { pass % (1 << 30) * ENDLESS }
    }

    /// The plan for `nodes`, and what its ops made of the first records.
    fn checked(nodes: &[Node], later: Fields, options: &Options) -> Result<(Plan, Tried)> {
        let mut plan = arrange::arrange(nodes, later, options)?;
        let mut tried = check::check(&plan)?;
        plan.former_call = plan.former_call.or(tried.former_call.take());
        check::batch_fits(&plan, nodes, &tried.rows)?;
        tried.doubts.drain(..).for_each(|doubt| plan.report.warn(doubt));
        spares::offer(&plan);
        Ok((plan, tried))
    }

    /// The ops that run on chunks, in order.
    pub fn ops(&self) -> impl Iterator<Item = &Node> {
        self.phases.iter().flat_map(|phase| match phase {
            Phase::Apply(nodes) => &nodes[..],
            _ => &[],
        })
    }
}

/// Builds each step, with tasks replaced by the ops that they stand for.
fn expand(pipeline: &Pipeline) -> Result<Expanded> {
    expand_with(pipeline, &mut Builder::default())
}

fn expand_with(pipeline: &Pipeline, builder: &mut Builder) -> Result<Expanded> {
    let (mut nodes, mut steps) = (Vec::<Node>::new(), Vec::new());
    let mut occurrences: HashMap<String, u64> = HashMap::new();
    for step in pipeline.steps.iter().filter(|step| step.is_limits()) {
        step.build(builder)?;
    }
    for step in pipeline.steps.iter().filter(|step| !step.is_limits()) {
        let written = Arc::new(step.clone());
        let mut pending = vec![step.clone()];
        while let Some(step) = pending.pop() {
            let action = step.build(builder).map_err(|error| match error.kind() {
                ErrorKind::Recipe => written.mark(error),
                _ => error.in_step(written.name()),
            })?;
            let vocabulary = builder.vocabulary.take();
            if let Action::Preset(steps) = &action {
                pending.extend(Pipeline::parse(&steps.join(" | "))?.steps.into_iter().rev());
                continue;
            }
            let occurrence =
                occurrences.entry(step.name().into()).and_modify(|n| *n += 1).or_default();
            let key = Key::new(*occurrence).named(step.name());
            let text = step.to_string();
            nodes.push(Node { step: Arc::clone(&written), text, key, action, vocabulary });
        }
        steps.push(match nodes.last().map(|node| &node.action) {
            Some(Action::Mix(branches)) if step.name() == "mix" => mix::describe(branches),
            _ => step.fingerprint(&mut builder.upgrade)?,
        });
    }
    flow::check(&mut nodes)?;
    waiting::move_on(&mut nodes)?;
    let dictionaries = builder.dictionaries.iter().map(|(_, found)| found.digest());
    let tokenizers = builder.models.iter().map(|model| model.tokenizer().digest());
    let files = tokenizers.chain(dictionaries).chain(builder.digests.iter().copied());
    let steps = Steps {
        steps,
        tokenizers: files.collect(),
        commits: builder.commits.clone(),
        paths: std::mem::take(&mut builder.paths),
        upgrade: std::mem::take(&mut builder.upgrade),
    };
    let mut report = std::mem::take(&mut builder.report);
    report.counts_words |= !builder.dictionaries.is_empty();
    Ok(Expanded { nodes, models: builder.loaded.clone(), steps, report })
}

impl Node {
    fn refuse(&self, cause: impl Into<String>, help: &str) -> Error {
        self.step.mark(Error::recipe(cause).hint(help))
    }

    /// Whether it is one of the ops that a task stands for.
    fn is_of_task(&self) -> bool {
        self.text != self.step.to_string()
    }

    /// The name of the op itself, or those of the text ops that are joined in it.
    pub fn op_names(&self) -> impl Iterator<Item = &str> {
        let names = self.text.split(" | ").filter_map(|op| op.split('(').next());
        // A bar may also be inside an argument.
        let is_op = |name: &&str| crate::ops().any(|spec| spec.name == *name);
        names.clone().take(1).chain(names.skip(1).filter(is_op))
    }

    /// Whether it can wait until its row's batch is written. A row cannot be skipped once it has a
    /// place there, but a task's own ops never fail on one.
    fn can_wait(&self, errors: OnError) -> bool {
        matches!(&self.action, Action::Record(op) if op.traits().deferrable)
            && (errors == OnError::Raise || self.is_of_task())
    }

    fn is_random(&self) -> bool {
        match &self.action {
            Action::Record(op) | Action::OnBatches(op) => op.traits().random,
            Action::Group(op) => op.is_random(),
            Action::Mix(branches) => branches.iter().flat_map(|b| &b.nodes).any(Node::is_random),
            action => matches!(action, Action::Shuffle { .. }),
        }
    }

    /// The fields that must come into `nodes`, for `later` to come out of them.
    pub fn needs(nodes: &[Node], later: Fields) -> Fields {
        nodes.iter().rfold(later, |later, node| match &node.action {
            Action::Record(op) | Action::OnBatches(op) => op.needs(later),
            Action::Group(op) => op.needs(),
            _ => later,
        })
    }
}
