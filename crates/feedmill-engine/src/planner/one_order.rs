//! Finds whether a plan can run in the one order, and what its sources are there.

use std::sync::Arc;

use feedmill_core::random::{Key, hash};
use feedmill_core::{Error, Result};
use feedmill_formats::tokens::{TokenFiles, TokenLine};
use feedmill_op::{Action, Node, Quoted, Remainder};

use crate::cursor::{Hex, SourceId};
use crate::plan::{OneOrder, OrderedPart, OrderedStage, Phase, Plan};

/// Why a plan has no one order.
pub(super) enum Obstacle {
    /// Some source holds no stored tokens, or nothing packs them.
    NoTokens,
    /// One of the steps stands in the way.
    Step(String),
    /// The steps ask for it, and the files do not allow it.
    Data(String),
}

type Planned<T> = Result<Result<T, Obstacle>>;

pub(super) fn warning(why: &str) -> String {
    format!(
        "these tokens are dealt as text is, and not in one order: {why}; \
         `write` stores them with an index, and `bos=False` asks for no start token"
    )
}

/// A source of a stage, with the plans from its own to the stage's.
struct Leaf<'a> {
    plans: Vec<&'a Plan>,
    name: Option<&'a str>,
    branch: usize,
    weight: f64,
    first_file: u32,
}

fn leaves(plan: &Plan) -> Vec<Leaf<'_>> {
    if plan.mixture.is_none() {
        return vec![Leaf { plans: vec![plan], name: None, branch: 0, weight: 1.0, first_file: 0 }];
    }
    let mut all = Vec::new();
    for (branch, part) in plan.parts().iter().enumerate() {
        let own = leaves(&part.plan);
        let name = part.print.name.as_deref().filter(|_| own.len() == 1);
        all.extend(own.into_iter().map(|leaf| Leaf {
            plans: [leaf.plans, vec![plan]].concat(),
            name: name.or(leaf.name),
            branch,
            weight: leaf.weight * part.print.weight,
            first_file: leaf.first_file + part.first_file,
        }));
    }
    all
}

impl Leaf<'_> {
    fn ops(&self) -> impl Iterator<Item = &Node> {
        self.plans.iter().flat_map(|plan| plan.ops())
    }

    /// What in its steps stands in the way. `top` is the plan of the whole pipeline.
    fn obstacle(&self, top: &Plan) -> Option<String> {
        let (own, stage) = (self.plans[0], self.plans[self.plans.len() - 1]);
        let mut is_packed = false;
        for node in self.ops() {
            let suits = match &node.action {
                Action::Pack(op) => {
                    !std::mem::replace(&mut is_packed, true) && op.cutting().is_some()
                }
                Action::Map(op) if !is_packed => op.passes_ids(),
                _ => node.record_op().is_some() && !node.filters(),
            };
            if !suits {
                let what = if node.packs() {
                    "does not pack by \"concat\""
                } else {
                    "needs whole documents, or drops rows"
                };
                return Some(format!("`{}` {what}", node.step.name()));
            }
        }
        let counts = |plan: &&Plan| {
            let ends = plan.counters.iter().all(|counter| counter.takes && !counter.per_epoch);
            let gathers = plan.phases.iter().any(|phase| matches!(phase, Phase::Gather));
            !plan.counters.is_empty() && (!std::ptr::eq(*plan, top) || !ends || gathers)
        };
        let ends_batches = own.epochs.is_some()
            || matches!(stage.batching.remainder, Some(Remainder::Keep | Remainder::Pad));
        let why = if self.plans.iter().any(counts)
            || own.layout.digest() != own.source.layout().digest()
        {
            "a `take` or `skip` counts anything but the run's own end"
        } else if stage.batching.budget.is_some() {
            "`batch` counts tokens"
        } else if self.plans[..self.plans.len() - 1].iter().any(|plan| plan.batched) {
            "`mix` is given batches"
        } else if stage.batching.per_epoch && ends_batches {
            "each epoch ends a batch"
        } else if self.plans.len() > 2 && own.epochs.is_some() {
            "a finite `mix` lies within another"
        } else {
            return None;
        };
        Some(why.into())
    }

    fn part(&self, files: &Arc<TokenFiles>) -> Planned<OrderedPart> {
        let (own, mut before) = (self.plans[0], Vec::from_iter(self.ops().cloned()));
        let after = before.split_off(before.iter().position(Node::packs).map_or(0, |at| at + 1));
        let Some(packer @ Node { action: Action::Pack(op), .. }) = &before.pop() else {
            return Ok(Err(Obstacle::NoTokens));
        };
        let Some(cutting) = op.cutting() else { return Ok(Err(Obstacle::NoTokens)) };
        let line = TokenLine::new(files, &cutting.around_document);
        let line = match line.map_err(|error| error.in_step("read"))? {
            Ok(line) if line.tokens() >= cutting.least as u64 => Arc::new(line),
            Ok(_) => return Ok(Err(Obstacle::NoTokens)),
            Err(why) => return Ok(Err(Obstacle::Data(why))),
        };
        Ok(Ok(OrderedPart {
            source: 0,
            branch: self.branch,
            weight: self.weight,
            description: own.source.describe(),
            is_masked: files.have_masks() && own.wanted.contains(&TokenFiles::LOSS_MASK),
            line,
            first_file: self.first_file,
            shuffled: own.shuffled,
            epochs: own.epochs,
            cutting,
            before,
            packer: packer.clone(),
            after,
        }))
    }

    fn id(&self, part: &OrderedPart) -> SourceId {
        let digests: Vec<_> = part.line.files().digests().collect();
        let names =
            self.plans[0].source.listing().into_iter().map(|(name, _)| hash(name.as_bytes()));
        let data = names.chain(digests.iter().copied()).fold(Key(part.shuffled.into()), Key::with);
        let ends = Hex(digests[0] >> 32 << 32 | digests[digests.len() - 1] >> 32);
        let (name, data) = (self.name.map(String::from), Hex(data.with(part.line.tokens()).0));
        let middle = if digests.len() > 2 { digests[digests.len() / 2] >> 32 } else { 0 };
        SourceId { name, data, ends, middle, twin: 0 }
    }
}

/// The one order of `plan`, which is that of a whole pipeline.
pub(super) fn plan(plan: &Plan) -> Planned<OneOrder> {
    let stages: Vec<&Plan> = match plan.stages() {
        [] => vec![plan],
        _ => plan.parts().iter().map(|part| &*part.plan).collect(),
    };
    let all: Vec<_> = stages.iter().map(|stage| leaves(stage)).collect();
    let mut files = Vec::new();
    for leaf in all.iter().flatten() {
        let own = leaf.plans[0];
        let found = leaf.ops().any(Node::packs).then(|| own.source.token_files(&own.wanted));
        let Some(found) = found.transpose()?.flatten() else { return Ok(Err(Obstacle::NoTokens)) };
        files.push(found);
    }
    if let Some(why) = all.iter().flatten().find_map(|leaf| leaf.obstacle(plan)) {
        return Ok(Err(Obstacle::Step(why)));
    }
    let taken = |of_batches: bool| {
        let counters = plan.counters.iter().enumerate();
        let own = counters.filter(|(at, _)| plan.batching.counters.contains(at) == of_batches);
        own.map(|(_, counter)| counter.n).min()
    };
    let mut order = OneOrder {
        stages: Vec::new(),
        sources: Vec::new(),
        taken: [taken(true), taken(false)],
        drops_rest: plan.batching.remainder == Some(Remainder::Drop),
        restarts: plan.any(|plan| plan.mixture.as_ref().is_some_and(|it| it.settings.restarts)),
    };
    let mut files = files.iter();
    for (at, (stage, leaves)) in stages.iter().zip(&all).enumerate() {
        let mut parts = Vec::<OrderedPart>::new();
        for (leaf, files) in leaves.iter().zip(&mut files) {
            let part = match leaf.part(files)? {
                Ok(part) => part,
                Err(obstacle) => return Ok(Err(obstacle)),
            };
            let id = (leaf.id(&part), part.line.tokens());
            parts.push(OrderedPart {
                source: enrol(&mut order.sources, id, &parts, leaves)?,
                ..part
            });
        }
        weigh_by_size(stage, &mut parts);
        order.stages.push(OrderedStage {
            size: stage.batching.size as u64,
            end: plan.stages().get(at).map(|stage| stage.end).filter(|&end| end < u64::MAX),
            stops_first: stage.mixture.as_ref().is_some_and(|it| it.settings.stops_first),
            parts,
        });
    }
    Ok(Ok(order))
}

/// The index among `sources` of the one with this `id`, which is added if no earlier stage has it.
/// Its own stage has these `leaves`, of which so many `parts` are planned.
fn enrol(
    sources: &mut Vec<(SourceId, u64)>,
    (id, tokens): (SourceId, u64),
    parts: &[OrderedPart],
    leaves: &[Leaf],
) -> Result<usize> {
    let is_free = |at: &usize| parts.iter().all(|part| part.source != *at);
    let is_same = |&at: &usize| match (&id.name, &sources[at].0.name) {
        (Some(name), Some(old)) => name == old,
        (_, Some(old)) if leaves.iter().any(|leaf| leaf.name == Some(old)) => false,
        _ => sources[at].0.data == id.data,
    };
    let Some(at) = (0..sources.len()).filter(is_same).find(is_free) else {
        let twin = sources.iter().filter(|(old, _)| old.data == id.data).count() as u64;
        sources.push((SourceId { twin, ..id }, tokens));
        return Ok(sources.len() - 1);
    };
    if sources[at].0.data != id.data {
        let name = Quoted(id.name.as_deref().unwrap_or_default());
        let cause =
            format!("the source {name} has other start or end tokens than in an earlier stage");
        return Err(Error::recipe(cause).hint("under another name it starts from its beginning"));
    }
    sources[at].0.name = sources[at].0.name.take().or(id.name);
    Ok(at)
}

/// Under `weights="size"`, replaces the estimates by the numbers of tokens.
fn weigh_by_size(stage: &Plan, parts: &mut [OrderedPart]) {
    let power = stage.mixture.as_ref().and_then(|mixture| mixture.settings.size_power);
    let Some(power) = power.filter(|_| parts.len() == stage.parts().len()) else { return };
    let size = |part: &OrderedPart| part.line.tokens() as f64;
    let largest = parts.iter().map(size).fold(0.0, f64::max);
    let weight = |part: &OrderedPart| match power {
        1.0 => size(part),
        _ => feedmill_op::tempered(size(part) / largest, power),
    };
    let total: f64 = parts.iter().map(weight).sum();
    parts.iter_mut().for_each(|part| part.weight = weight(part) / total);
}
