//! A plan: a pipeline's source and steps, arranged for lanes to run.

mod ends;
mod mixture;
mod one_order;
mod sizes;
mod sorted;

use std::any::Any;
use std::sync::Arc;

use feedmill_core::{DType, Error, Fields, Name};
use feedmill_op::report::Report;
use feedmill_op::source::{Layout, Source};
use feedmill_op::{Action, Callee, Filler, Node, Remainder, Step, Tally, TokenBudget};

pub use self::mixture::{Geometries, MixPart, Mixture, Stage, StageSource};
pub use self::one_order::{OneOrder, OrderedPart, OrderedStage};
pub use self::sizes::{FEW_SAMPLES, MANY_SAMPLES, PartSize, PartSizes, SMALL_SOURCE_BYTES};
pub use self::sorted::SortedWatch;
use crate::execute::{Scope, Slot};
use crate::meter::Meter;

/// The epochs set aside for a pass of an endless pipeline, which only a `take` can end.
const ENDLESS: u64 = 1 << 32;

/// One stage of a lane.
pub enum Phase {
    /// Ops that run on chunks in parallel. The first phase also decodes them.
    Apply(Vec<Node>),
    /// The `take` or `skip` of this index.
    Count(usize),
    /// Joins filtered chunks into groups.
    Gather,
}

/// A `take` or `skip` that is counted as the data goes by.
#[derive(Clone, Copy, PartialEq)]
pub struct Counter {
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
pub struct Batching {
    pub stacks: bool,
    pub size: usize,
    pub budget: Option<TokenBudget>,
    pub remainder: Option<Remainder>,
    pub filler: Option<Filler>,
    /// Whether `repeat` follows, so that no batch spans two epochs.
    pub per_epoch: bool,
    /// The ops that run on each row as it is stacked.
    pub late: Vec<Node>,
    /// Whether a packer's rows may come as they are planned, since all of those take sequences.
    pub takes_packed: bool,
    /// The op that evens out the lengths of a batch's rows.
    pub pad: Option<Node>,
    /// The casts that are done as rows are copied.
    pub casts: Vec<(Name, DType)>,
    /// The ops on whole batches.
    pub after: Vec<Node>,
    /// The indexes of the counters that count batches.
    pub counters: Vec<usize>,
}

pub struct Plan {
    pub source: Arc<dyn Source>,
    pub layout: Layout,
    /// The pipelines that the rows come from instead, if the first step is `mix` or `stages`.
    pub mixture: Option<Mixture>,
    /// Set in a loader's own plan, if a pass that starts afresh runs in the one order.
    pub one_order: Option<OneOrder>,
    /// The fields that the source must decode.
    pub wanted: Fields,
    pub shuffled: bool,
    /// The epochs in a pass; `None` is endless.
    pub epochs: Option<u64>,
    /// Whether a packer or a budget of tokens looks across records.
    pub grouped: bool,
    /// Whether its rows list images among their tokens.
    pub has_image_spans: bool,
    /// Whether what comes out is batches.
    pub batched: bool,
    pub phases: Vec<Phase>,
    pub counters: Vec<Counter>,
    pub batching: Batching,
    pub geometries: Geometries,
    pub sizes: PartSizes,
    /// The tokens in a full row, if the rows come from a packer.
    pub row_tokens: Option<u64>,
    /// The bytes by which the first records grew on average, if a user's function is among the ops.
    pub growth: u64,
    /// Whether there is a `take(0)`, after which an empty stream is no surprise.
    pub asks_for_nothing: bool,
    pub leaks: Leaks,
    /// A call that a state of version 1 needs, because of the fields that the first records have.
    pub former_call: Option<String>,
    /// What came up in planning, for the loader to pass on.
    pub report: Report,
    pub meter: Meter,
    pub sorted: SortedWatch,
}

/// What a plan's later epochs would leak.
pub struct Leaks {
    /// The error for a loop after the first, if its epoch would leak.
    pub second_loop: Option<Error>,
    /// The error for a `skip` whose records no `take` would match, on several lanes or in a mix.
    pub if_dealt: Option<Error>,
    /// Whether a `take` or `skip` after the whole plan would.
    pub if_counted: bool,
}

/// Watches a lane's ops run, for `check` and `show`.
pub trait Observer: Send + Sync {
    /// Takes a chunk through the ops of one phase, by [`apply`](crate::execute::apply). What it
    /// returns travels on with the chunk.
    fn run_phase(&self, work: PhaseWork) -> Option<Observation>;
}

/// A chunk's slots, and the ops of one phase that are to run on them.
pub struct PhaseWork<'a> {
    pub plan: &'a Plan,
    pub is_first: bool,
    pub nodes: &'a [Node],
    pub slots: &'a mut Vec<Slot>,
    pub scope: Scope<'a>,
    pub tally: &'a mut Tally,
}

/// What an [`Observer`] has found in a chunk.
pub type Observation = Box<dyn Any + Send>;

impl Phase {
    /// The ops that it runs.
    pub fn nodes(&self) -> &[Node] {
        if let Phase::Apply(nodes) = self { nodes } else { &[] }
    }
}

impl Plan {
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

    /// The ops that run on chunks, in order.
    pub fn ops(&self) -> impl Iterator<Item = &Node> {
        self.phases.iter().flat_map(Phase::nodes)
    }

    /// Those of them that decide which rows there are: all up to the last packer or filter.
    pub fn row_makers(&self) -> Vec<&Node> {
        let mut nodes: Vec<_> = self.ops().collect();
        let decides =
            |node: &&Node| node.packs() || node.filters() || self.batching.budget.is_some();
        nodes.truncate(nodes.iter().rposition(decides).map_or(0, |last| last + 1));
        nodes
    }

    /// Whether it is sure to make the same rows of a group as `other`, in the same order.
    pub fn makes_rows_like(&self, other: &Plan) -> bool {
        fn steps(plan: &Plan) -> Vec<&Step> {
            plan.row_makers().into_iter().flat_map(Node::ops).collect()
        }
        let budget = |plan: &Plan| {
            plan.batching.budget.map(|budget| (budget.tokens, budget.multiple, plan.batching.size))
        };
        // Two functions may have one name.
        let is_known = steps(self).iter().all(|step| matches!(step.callee, Callee::Op(_)));
        is_known && steps(self) == steps(other) && budget(self) == budget(other)
    }

    /// The counters before `batch`, which come first.
    pub fn row_counters(&self) -> &[Counter] {
        &self.counters[..self.counters.len() - self.batching.counters.len()]
    }

    /// Whether there is a `flat_map` that no packer follows, so that a record's parts lie together.
    pub fn multiplies(&self) -> bool {
        self.ops().fold(false, |found, node| node.multiplies() || found && !node.packs())
    }

    /// Whether filtered chunks are joined into groups.
    pub fn gathers(&self) -> bool {
        self.phases.iter().any(|phase| matches!(phase, Phase::Gather))
    }

    /// Whether rows go through image ops, and so are slow to make and large.
    pub fn has_images(&self) -> bool {
        self.ops().any(|node| matches!(node.action, Action::Image(_) | Action::Images(_)))
    }
}
