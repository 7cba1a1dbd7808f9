//! Prints what a pipeline stands for, as a recipe that gives the same batches.

use std::fmt::Write;

use feedmill_core::wording::{count, printable, printable_json};
use feedmill_core::{FieldSummary, Fields, Result};
use feedmill_op::report::Notice;
use feedmill_op::source::Layout;
use feedmill_op::{Action, Builder, Mix, Node, Recipe, Tally, without_secrets};
use feedmill_storage::hide_secrets;

use super::arrange;
use super::one_order::{self, Obstacle};
use super::trial::{THOROUGH, Trial};
use crate::execute::{Scope, Slot, apply};
use crate::interruptible::run_interruptible;
use crate::lane::BatchWriter;
use crate::options::Options;
use crate::plan::Plan;

/// The pipeline with its tasks expanded, and in comments the fields after each step.
pub fn explain(pipeline: &impl AsRef<Recipe>, options: &Options) -> Result<String> {
    let pipeline = pipeline.as_ref().clone();
    run_interruptible(options, move |options| describe_steps(&pipeline, options))
}

fn describe_steps(pipeline: &Recipe, options: &Options) -> Result<String> {
    let mut builder = Builder::default();
    let nodes = builder.expand(pipeline)?;
    let (models, mut report) = (builder.assets.models, builder.report);
    let options = &Options { fuse: false, ..options.clone() };
    let (mut plan, _) = super::checked_plan(&nodes, Fields::ALL, options)?;
    let order = one_order::plan(&plan)?;
    // The pipelines in a `mix` may have ops that wait for this `batch`.
    let stacks = nodes.iter().find(|node| node.is_batch());
    let first: Vec<_> = nodes[..1].iter().chain(stacks).cloned().collect();
    let unprocessed = arrange::arrange(&first, Fields::ALL, options)?;
    let mut trial = Trial::new(&unprocessed, THOROUGH)?.run_all()?;
    let (mut text, mut last_summary) = (String::new(), FieldSummary::default());
    let comment = |text: &mut String, comment: &str| {
        comment.lines().for_each(|line| _ = writeln!(text, "    # {}", printable(line)));
    };
    for (at, node) in nodes.iter().enumerate() {
        if node.is_of_task() && !std::sync::Arc::ptr_eq(&node.step, &nodes[at - 1].step) {
            _ = writeln!(text, "# {} stands for:", shown(&node.step));
        }
        _ = writeln!(text, "{}{}", if at == 0 { "" } else { "| " }, shown(&node.op));
        match &node.action {
            Action::Source(source) => comment(&mut text, &source.describe()),
            Action::Mix(mix) => comment(&mut text, &describe_mix(mix, &unprocessed)),
            Action::Shuffle { .. } if order.is_ok() => {
                comment(&mut text, "a permutation of all rows of each source")
            }
            Action::Shuffle { .. } if plan.mixture.is_some() => {
                comment(&mut text, "each pipeline of the mix on its own")
            }
            Action::Shuffle { .. } => comment(&mut text, &describe_shuffle(&plan)),
            Action::Batch(_) => trial.slots = batch(&plan, &trial.slots, &nodes[..at]),
            Action::OnBatches(_) if !nodes[..at].iter().any(|n| n.is_batch()) => {}
            _ => trial.run(&on_records(node))?,
        }
        let summary = trial.summary();
        if summary != last_summary {
            let fields = if summary == FieldSummary::default() {
                "none of the first records gets here".into()
            } else {
                summary.to_string()
            };
            comment(&mut text, &fields);
            last_summary = summary;
        }
    }
    match &order {
        Ok(_) => _ = writeln!(text, "# the rows come in one order, on any number of ranks"),
        Err(Obstacle::Step(why) | Obstacle::Data(why)) => {
            _ = writeln!(text, "# no one order, since {}", printable(&hide_secrets(why)));
        }
        Err(Obstacle::NoTokens) => {}
    }
    for model in models {
        let tokenizer = model.tokenizer();
        let path = tokenizer
            .slow_reason()
            .map_or("on the fast path".into(), |why| format!("slow, because {why}"));
        let size = count(tokenizer.vocab_size() as u64, "token");
        _ = writeln!(
            text,
            "# {}: {}, {size}, {path}",
            hide_secrets(model.name()).escape_debug(),
            tokenizer.kind()
        );
    }
    for step in pipeline.steps.iter().filter(|step| step.is_limits()) {
        _ = writeln!(text, "| {step}");
    }
    let of_plan = plan.report.take().into_iter().filter_map(Notice::into_warning);
    of_plan.for_each(|warning| report.warn(warning));
    for warning in report.take().into_iter().map(Notice::into_remark) {
        _ = writeln!(text, "# warning: {}", printable(&warning));
    }
    Ok(text)
}

/// A step's text, safe to print. The recipe language reads JSON's escapes.
fn shown(step: &impl ToString) -> String {
    printable_json(&without_secrets(&step.to_string()))
}

/// The node in a form that a trial runs on whatever it holds.
fn on_records(node: &Node) -> Node {
    match &node.action {
        Action::OnBatches(op) => Node { action: Action::Map(op.clone()), ..node.clone() },
        _ => node.clone(),
    }
}

/// A batch of the sample's rows, repeated if they are too few, after the ops that wait for it.
fn batch(plan: &Plan, slots: &[Slot], before: &[Node]) -> Vec<Slot> {
    let (rows, mut tally) = (slots.iter().filter_map(Slot::row), Tally::default());
    let Some(mut first) = rows.clone().next().cloned() else { return Vec::new() };
    let size =
        if plan.batching.budget.is_some() { rows.clone().count() } else { plan.batching.size };
    let rows = rows.cycle().take(size).map(|row| (0, row.clone())).collect();
    let Ok(output) =
        (BatchWriter { plan, scope: Scope::outside(), tally: &mut tally }).stack(rows, size)
    else {
        return Vec::new();
    };
    first.record = output.record;
    let mut slots = vec![Slot::Row(first)];
    for node in before.iter().filter(|node| matches!(node.action, Action::OnBatches(_))) {
        apply(&on_records(node), &mut slots, Scope::outside(), &mut tally);
    }
    slots
}

/// A line for each pipeline of a `mix`, of which that is the `plan`.
fn describe_mix(mix: &Mix, plan: &Plan) -> String {
    let mut text = String::new();
    for (at, (branch, part)) in mix.weighted().zip(plan.parts()).enumerate() {
        let amount = match &mix.stage_batches {
            Some(batches) => batches.get(at).map_or("the rest".into(), |&n| count(n, "batch")),
            None => format!("{:.1}%", 100.0 * part.print.weight),
        };
        let name = branch.name.as_ref().map_or(String::new(), |name| format!("{name}: "));
        let ops: Vec<_> = branch.nodes.iter().map(|node| shown(&node.op)).collect();
        _ = writeln!(text, "{amount} from {name}{}", ops.join(" | "));
    }
    text
}

fn describe_shuffle(plan: &Plan) -> String {
    let geometry = plan.geometries.usual;
    let size = |units| count(units, if plan.source.counts_records() { "record" } else { "byte" });
    let from = match (&plan.layout, geometry.streams) {
        (Layout::Line(_), _) => format!("blocks of {}", size(geometry.block)),
        (_, [least, most]) if least == most => format!("{} at a time", count(most as u64, "file")),
        (_, [least, most]) => format!("{least} to {most} files at a time"),
    };
    format!("windows of {}, from {from}", size(geometry.window))
}
