//! Arranges a pipeline's ops into what a lane runs, and refuses orders that mean nothing.
//!
//! `shuffle` and `repeat` move to the source, wherever they are written: draws are keyed by record,
//! so the steps between cannot tell. Only `take`, `skip` and `cache` can, and are settled first.

use std::sync::Arc;

use feedmill_core::{Error, Fields, Result};
use feedmill_op::report::Report;
use feedmill_op::source::{Layout, Memory, Source};
use feedmill_op::{Action, Node};

use super::{fuse, geometry, leaks, mix, scan, stages};
use crate::lane::collect_rows;
use crate::meter::Meter;
use crate::options::Options;
use crate::plan::{Batching, Counter, Geometries, Mixture, PartSizes, Phase, Plan, SortedWatch};

pub(super) fn arrange(nodes: &[Node], later: Fields, options: &Options) -> Result<Plan> {
    let cache = nodes.iter().rposition(|node| matches!(node.action, Action::Cache { .. }));
    // If a cache or a mix gives batches, how they end.
    let ending_of =
        |plan: &Plan| plan.batched.then(|| (plan.batching.remainder, plan.batching.filler.clone()));
    let (mut cached_batches, mut report) = (None, Report::default());
    let (mut former_call, mut row_tokens) = (None, None);
    let (mut mixture, mut rest) =
        (None, nodes.get(cache.unwrap_or(0) + 1..).unwrap_or(&[]).to_vec());
    let source = match (cache, nodes.first()) {
        (Some(at), Some(first)) if first.step.is_builtin("stages") => {
            return Err(stages::misplaced(&nodes[at]));
        }
        (Some(at), _) => {
            let wanted = Node::needs(&nodes[at + 1..], later.clone());
            let before = plan_cached(&nodes[..at], &nodes[at], wanted, options)?;
            (former_call, row_tokens) = (before.former_call.clone(), before.row_tokens);
            cached_batches = ending_of(&before);
            let (origin, rows) = (Arc::clone(&before.source), collect_rows(before, options)?);
            report = rows.1;
            Arc::new(Memory::cached(rows.0, origin))
        }
        (None, Some(node @ Node { action: Action::Mix(settings), .. })) => {
            let plan =
                if settings.stage_batches.is_some() { stages::plan_stages } else { mix::plan_mix };
            let mut parts = mix::Parts::new(node, settings, options, &mut report);
            let stages = plan(&mut parts, &mut rest, later.clone())?;
            let (made, source) = parts.finish(stages);
            let last = &made.parts[made.parts.len() - 1].plan;
            cached_batches =
                ending_of(if made.stages.is_empty() { &made.parts[0].plan } else { last });
            (row_tokens, mixture) = (made.row_tokens(), Some(made));
            source
        }
        (None, _) => first_source(nodes)?,
    };
    let (layout, mut rest) = match mixture {
        Some(_) => (source.layout(), rest),
        None => trim(&*source, &rest, options)?,
    };
    check_order(&rest, cached_batches.is_some())?;
    let leaks = leaks::check(&rest, mixture.as_ref())?;
    let any_part = |test: fn(&Plan) -> bool| {
        mixture.as_ref().map(|mixture| mixture.parts.iter().any(|part| test(&part.plan)))
    };
    let shuffles = |node: &Node| matches!(node.action, Action::Shuffle { .. });
    let shuffled = any_part(|part| part.shuffled).unwrap_or(rest.iter().any(shuffles));
    let is_whole = || layout.digest() == source.layout().digest();
    let layout = source.layout_to_shuffle().filter(|_| shuffled && is_whole()).unwrap_or(layout);
    let asks_for_nothing = any_part(|part| part.asks_for_nothing) == Some(true)
        || nodes.iter().any(|node| matches!(node.action, Action::Take(0)));
    let epochs = rest.iter().try_fold(1u64, |epochs, node| match node.action {
        Action::Repeat(times) => Some(epochs.saturating_mul(times?).min(1 << 32)),
        _ => Some(epochs),
    });
    let epochs = epochs.filter(|_| mixture.as_ref().is_none_or(Mixture::is_finite));
    fuse::slow_warning(&rest).into_iter().for_each(|warning| report.warn(warning));
    let wanted = Node::needs(&rest, later.clone());
    if options.fuse {
        fuse::join_maps(&mut rest, &later);
        fuse::skip_extras(&mut rest, &later);
    }
    let (phases, counters, mut batching) = phases(&rest, mixture.as_ref(), options);
    let batched = cached_batches.is_some() || batching.stacks;
    if let Some(ending) = cached_batches {
        (batching.remainder, batching.filler) = ending;
    }
    let gathers = phases.iter().any(|phase| matches!(phase, Phase::Gather));
    let counts_rows = counters.len() > batching.counters.len();
    let stream = geometry::Stream {
        source: &*source,
        layout: &layout,
        nodes: &rest,
        gathers,
        shuffled,
        epochs,
        counts_rows,
    };
    let geometries = match options.geometry {
        Some(mut usual) => {
            usual.least_share = if counts_rows { [0, 0] } else { usual.least_share };
            Geometries { usual, least: usual, first: usual, record: 0 }
        }
        None => stream.choose()?,
    };
    let packer = rest
        .iter()
        .rev()
        .find_map(|node| if let Action::Pack(op) = &node.action { Some(op) } else { None });
    let sorted = SortedWatch::default();
    report.listen(&sorted.warning_slot);
    Ok(Plan {
        wanted,
        grouped: rest.iter().any(looks_across),
        has_image_spans: rest.iter().any(|node| node.schema.has_image_spans),
        batched,
        source,
        layout,
        shuffled,
        epochs,
        phases,
        counters,
        batching,
        geometries,
        sizes: PartSizes::default(),
        row_tokens: packer.map(|op| op.row_length() as u64).or(row_tokens),
        growth: 0,
        asks_for_nothing,
        leaks,
        former_call,
        mixture,
        one_order: None,
        report,
        meter: Meter::default(),
        sorted,
    })
}

/// Whether a step works on groups of records.
fn looks_across(node: &Node) -> bool {
    node.packs() || matches!(&node.action, Action::Batch(batch) if batch.budget.is_some())
}

fn first_source(nodes: &[Node]) -> Result<Arc<dyn Source>> {
    let help = "start it with `read(...)`, or name files after the recipe on the command line";
    match nodes.first() {
        Some(Node { action: Action::Source(source), .. }) => Ok(Arc::clone(source)),
        Some(node) => Err(node.refuse("the pipeline has no source", help)),
        None => Err(Error::recipe("the pipeline is empty").hint(help)),
    }
}

/// The plan for what `cache` keeps.
fn plan_cached(before: &[Node], cache: &Node, wanted: Fields, options: &Options) -> Result<Plan> {
    refuse_frozen_draws(before, cache)?;
    let (plan, _) = super::checked_plan(before, wanted, options)?;
    // That a function draws from a global generator shows only once it has been tried.
    refuse_frozen_draws(before, cache)?;
    if !plan.is_finite() {
        return Err(
            cache.refuse("an endless stream cannot be cached", "put `cache` before `repeat`")
        );
    }
    Ok(plan)
}

fn refuse_frozen_draws(before: &[Node], cache: &Node) -> Result<()> {
    match (&cache.action, since_cache(before).find(|node| node.is_random())) {
        (Action::Cache { freeze: false }, Some(random)) => Err(cache.refuse(
            format!("`cache` would give every epoch the same draws of `{}`", random.step.name()),
            "move `cache` before that step, or pass `freeze=True` if you mean it",
        )),
        _ => Ok(()),
    }
}

fn since_cache(nodes: &[Node]) -> impl Iterator<Item = &Node> {
    nodes.iter().rev().take_while(|node| !matches!(node.action, Action::Cache { .. }))
}

/// Settles each `take` and `skip` that counts in file order, by narrowing the source.
fn trim(source: &dyn Source, nodes: &[Node], options: &Options) -> Result<(Layout, Vec<Node>)> {
    let (mut layout, mut kept): (_, Vec<Node>) = (source.layout(), Vec::new());
    let is_shuffle = |node: &Node| matches!(node.action, Action::Shuffle { .. });
    for (at, node) in nodes.iter().enumerate() {
        let before_shuffle = !kept.iter().any(is_shuffle) && nodes[at..].iter().any(is_shuffle);
        match node.action {
            Action::Take(n) | Action::Skip(n) if kept.is_empty() || before_shuffle => {
                if let Some(other) = kept.iter().find(|node| {
                    node.record_op().is_none() || node.is_random() || node.multiplies()
                }) {
                    return Err(node.refuse(
                        format!(
                            "`{}` cannot count between `{}` and `shuffle`",
                            node.step.name(),
                            other.step.name()
                        ),
                        "move `shuffle` before it, or put `cache(freeze=True)` after it",
                    ));
                }
                let takes = matches!(node.action, Action::Take(_));
                layout = scan::narrow(source, layout, &kept, (takes, n), options)?;
            }
            _ => kept.push(node.clone()),
        }
    }
    Ok((layout, kept))
}

fn check_order(nodes: &[Node], cached_batches: bool) -> Result<()> {
    let (mut batched, mut repeated) = (false, false);
    let (mut counted_since_repeat, mut waiting) = (false, None);
    for node in nodes {
        let name = node.step.name();
        let on_rows = match &node.action {
            Action::Source(_) | Action::Mix(_) => {
                return Err(node.refuse(
                    format!("`{name}` must be the first step"),
                    "`read` takes a list of paths, and `mix` several pipelines",
                ));
            }
            Action::Repeat(_) if counted_since_repeat => {
                return Err(
                    node.refuse("a second `repeat` cannot follow here", "put `cache` before it")
                );
            }
            _ if let Some(op) = node.record_op() => {
                let traits = op.traits();
                if cached_batches && traits.takes_batches {
                    batched && traits.filters
                } else {
                    !traits.takes_batches || traits.filters
                }
            }
            Action::Pack(_) | Action::Batch(_) => true,
            Action::Shuffle { .. } => batched,
            _ => false,
        };
        if on_rows && (batched || cached_batches) {
            return Err(node.refuse(
                format!("`{name}` works on records, but here come batches"),
                "move it before `batch`",
            ));
        }
        batched |= node.is_batch();
        repeated |= matches!(node.action, Action::Repeat(_));
        counted_since_repeat |=
            repeated && matches!(node.action, Action::Take(_) | Action::Skip(_) | Action::Batch(_));
        // An op that also works on a single row does so where there are no batches.
        let needs_batch = matches!(&node.action, Action::OnBatches(op) if !op.traits().deferrable);
        waiting = waiting.or(needs_batch.then_some(node));
    }
    match waiting.filter(|_| !batched) {
        Some(node) => {
            Err(node
                .refuse(format!("`{}` needs whole batches here", node.step.name()), "add `batch`"))
        }
        None => Ok(()),
    }
}

fn phases(
    nodes: &[Node],
    mixture: Option<&Mixture>,
    options: &Options,
) -> (Vec<Phase>, Vec<Counter>, Batching) {
    let is_staged = mixture.is_some_and(|mixture| !mixture.stages.is_empty());
    let position = |test: fn(&Action) -> bool| nodes.iter().position(|node| test(&node.action));
    let repeat = position(|action| matches!(action, Action::Repeat(_)));
    let before_repeat = |at: usize| repeat.is_some_and(|repeat| at < repeat);
    let drops =
        |node: &Node| node.filters() || matches!(node.action, Action::Take(_) | Action::Skip(_));
    let first_group = nodes.iter().position(looks_across);
    let gather_after = first_group.and_then(|group| nodes[..group].iter().rposition(drops));

    let (mut phases, mut counters) = (vec![Phase::Apply(Vec::new())], Vec::new());
    let mut batching = Batching { size: 1, ..Batching::default() };
    for (at, node) in nodes.iter().enumerate() {
        let runs_on_chunks = node.record_op().is_some() || node.packs();
        match (&node.action, phases.last_mut()) {
            (Action::OnBatches(_), _) => batching.after.push(node.clone()),
            _ if runs_on_chunks && batching.stacks => batching.after.push(node.clone()),
            (_, Some(Phase::Apply(ops))) if runs_on_chunks => ops.push(node.clone()),
            _ if runs_on_chunks => phases.push(Phase::Apply(vec![node.clone()])),
            (&(Action::Take(n) | Action::Skip(n)), _) => {
                if batching.stacks || is_staged {
                    batching.counters.push(counters.len())
                } else {
                    phases.push(Phase::Count(counters.len()))
                }
                let takes = matches!(node.action, Action::Take(_));
                counters.push(Counter { takes, n, per_epoch: before_repeat(at) });
            }
            (Action::Batch(settings), _) => {
                batching = Batching {
                    stacks: true,
                    size: settings.size,
                    budget: settings.budget,
                    remainder: settings.remainder,
                    filler: Some(settings.filler.clone()),
                    pad: settings
                        .pad
                        .clone()
                        .map(|op| Node { action: Action::Map(op), ..node.clone() }),
                    per_epoch: before_repeat(at),
                    ..batching
                };
            }
            _ => {}
        }
        phases.extend((gather_after == Some(at)).then_some(Phase::Gather));
    }
    if !options.fuse {
        return (phases, counters, batching);
    }
    // A budget of tokens needs each row's final length.
    let defers = batching.stacks && batching.budget.is_none();
    if let Some(Phase::Apply(ops)) = phases.last_mut().filter(|_| defers) {
        fuse::defer(ops, &mut batching, mixture.is_some(), options.errors);
    }
    fuse::fuse_images(&mut phases, &mut batching);
    let takes_sequences =
        |node: &Node| node.record_op().is_some_and(|op| op.traits().takes_sequences);
    batching.takes_packed = defers && batching.late.iter().all(takes_sequences);
    (phases, counters, batching)
}
