//! `mix` and `stages`, the sources that draw from other pipelines.

use feedmill_core::wording::count;
use feedmill_core::{Error, Result};
use feedmill_op::{
    Action, Branch, Builder, Literal, Positive, Quoted, Recipe, builds, choices, declare, from_arg,
    take_waiting,
};

pub(crate) struct Pipelines(Vec<Recipe>);

pub(crate) enum Weights {
    Given(Vec<f64>),
    BySize,
}

pub(crate) struct SourceNames(Vec<String>);

pub(crate) struct Temperature(f64);

pub(crate) struct BatchCounts(Vec<u64>);

#[derive(PartialEq)]
pub(crate) enum Stop {
    All,
    First,
}

choices!(Stop { "all" => Stop::All, "first" => Stop::First });

from_arg!(Pipelines as Rest, "one or more pipelines", "Pipeline | str", |value| {
    let pipeline = |item: &Literal| match item {
        Literal::Pipeline(pipeline) => Some(pipeline.clone()),
        _ => None,
    };
    let all: Vec<_> = value.items()?.iter().map(pipeline).collect::<Option<_>>()?;
    (!all.is_empty()).then_some(Pipelines(all))
});

from_arg!(
    Weights,
    "\"size\" or a list of numbers, 0 or more and not all 0",
    "Sequence[float] | Literal[\"size\"]",
    |value| {
        if value.as_str() == Some("size") {
            return Some(Weights::BySize);
        }
        let weights: Vec<f64> = value.items()?.iter().map(f64::from_arg).collect::<Option<_>>()?;
        let total: f64 = weights.iter().sum();
        let valid = total > 0.0 && total.is_finite() && weights.iter().all(|weight| *weight >= 0.0);
        valid.then_some(Weights::Given(weights))
    }
);

from_arg!(SourceNames, "a list of names", "Sequence[str]", |value| {
    let names =
        value.items()?.iter().map(|name| String::from_arg(name).filter(|it| !it.is_empty()));
    names.collect::<Option<_>>().map(SourceNames)
});

from_arg!(Temperature, "a number above 0", "float", |value| {
    f64::from_arg(value).filter(|number| *number > 0.0).map(Temperature)
});

from_arg!(BatchCounts, "a list of whole numbers from 1 to 2^31", "Sequence[int]", |value| {
    let counts = value.items()?.iter().map(|n| Some(Positive::from_arg(n)?.0 as u64));
    counts.collect::<Option<_>>().map(BatchCounts)
});

declare! {
    /// Interleaves pipelines in exact proportion.
    ///
    /// The weights are shares of what the pipelines give: of records, after a task of its real tokens,
    /// or of whole batches. A `shuffle` or `repeat` that follows applies to each pipeline, so that each
    /// goes through its own epochs.
    ///
    /// Example: `mix(read("corpus/part-0.jsonl"), read("corpus/part-1.jsonl"), weights=[3, 1])`
    Mix as "mix" {
        /// The pipelines, each with its own source.
        pipelines: Pipelines,
        /// One for each, on any scale; equal by default. A pipeline without weight is never read.
        /// "size" weighs each by what it gives in an epoch.
        weights: Option<Weights> = "None",
        /// One for each, for `stats()`, `show`, `plan` and the state. A named source keeps its place
        /// when its steps change, and from one of `stages` to the next.
        names: Option<SourceNames> = "None",
        /// "all" gives every record of every finite source. "first" ends with the first source to end.
        stop: Stop = "\"all\"",
        /// The weights are raised to the power of 1 / temperature, so a higher one evens them out.
        temperature: Temperature = "1.0",
        /// Lets a resume with `strict=False` start a source from its beginning, if it cannot go on where
        /// it was. Its records then come again.
        restart_changed: bool = "False",
    }
}

builds!(Mix, |op, builder| {
    let (Pipelines(pipelines), power) = (op.pipelines, op.temperature.0.recip());
    let (mut weights, size_power) = match op.weights {
        Some(Weights::Given(weights)) => (weights, None),
        other => (vec![1.0; pipelines.len()], other.map(|_| power)),
    };
    let names = op.names.map(|names| names.0);
    check_one_each(&pipelines, weights.len(), "weight")?;
    if let Some(names) = &names {
        check_one_each(&pipelines, names.len(), "name")?;
        if let Some((_, twice)) =
            names.iter().enumerate().find(|(at, it)| names[..*at].contains(it))
        {
            return Err(Error::recipe(format!("two pipelines are named {}", Quoted(twice))));
        }
    }
    if power != 1.0 {
        let largest = weights.iter().copied().fold(0.0, f64::max);
        for weight in weights.iter_mut().filter(|weight| **weight > 0.0) {
            *weight = feedmill_op::tempered(*weight / largest, power);
        }
    }
    let mut branches = branches(&pipelines, &weights, builder)?;
    for (branch, name) in branches.iter_mut().zip(names.into_iter().flatten()) {
        branch.name = Some(name);
    }
    let (stops_first, restarts) = (op.stop == Stop::First, op.restart_changed);
    if stops_first {
        builder.recorded.upgrade.note("mix", ("stop", "\"first\""), false);
    }
    let mix = feedmill_op::Mix { branches, stops_first, restarts, size_power, stage_batches: None };
    Ok(Action::Mix(mix.into()))
});

declare! {
    /// Runs pipelines of batches in turn, as for annealing, a long-context phase or a batch-size ramp.
    ///
    /// A source goes on where it was in an earlier stage, whatever the weights, length and batch size.
    /// It is known by its name in `mix`, or without one by its files. Only `take` and steps on whole
    /// batches may follow.
    ///
    /// Example: `stages(read("corpus") | repeat | batch(2), read("corpus") | repeat | batch(8), batches=[100])`
    Stages as "stages" {
        /// The pipelines, each with its `batch`.
        pipelines: Pipelines,
        /// How many batches each but the last gives, counted over all ranks as by `take`.
        batches: BatchCounts = "()",
    }
}

builds!(Stages, |op, builder| {
    let (Pipelines(pipelines), BatchCounts(batches)) = (op.pipelines, op.batches);
    if batches.len() + 1 != pipelines.len() {
        let (stages, numbers) =
            (count(pipelines.len() as u64, "pipeline"), count(batches.len() as u64, "number"));
        return Err(Error::recipe(format!("`stages` has {stages}, and {numbers} in `batches`"))
            .hint("`batches` has a number for each stage but the last; `take(n)` after `stages` ends the run"));
    }
    let branches = branches(&pipelines, &vec![1.0; pipelines.len()], builder)?;
    Ok(Action::Mix(
        feedmill_op::Mix { branches, stage_batches: Some(batches), ..Default::default() }.into(),
    ))
});

fn check_one_each(pipelines: &[Recipe], given: usize, noun: &str) -> Result<()> {
    if given == pipelines.len() {
        return Ok(());
    }
    let pipelines = count(pipelines.len() as u64, "pipeline");
    Err(Error::recipe(format!("`mix` has {pipelines} and {}", count(given as u64, noun))))
}

fn branches(pipelines: &[Recipe], weights: &[f64], outer: &mut Builder) -> Result<Vec<Branch>> {
    let (total, mut branches) = (weights.iter().sum::<f64>(), Vec::new());
    for (pipeline, &weight) in pipelines.iter().zip(weights) {
        let is_first = branches.iter().all(|branch: &Branch| branch.weight == 0.0);
        let built =
            if weight == 0.0 { Branch::default() } else { branch(pipeline, is_first, outer)? };
        branches.push(Branch { weight: weight / total, ..built });
    }
    Ok(branches)
}

/// Builds one pipeline of a mix, and passes on to the `outer` one what its later steps need.
fn branch(pipeline: &Recipe, is_first: bool, outer: &mut Builder) -> Result<Branch> {
    let mut builder =
        Builder { limits: outer.limits, batch: outer.batch.clone(), ..Builder::default() };
    builder.opened.clone_from(&outer.opened);
    builder.assets.models = std::mem::take(&mut outer.assets.models);
    let mut nodes = builder.expand(pipeline)?;
    let Builder { schema, assets, ids, recorded, report, .. } = builder;
    outer.schema = if is_first { &schema } else { &outer.schema }.merged(&schema);
    outer.assets.models = assets.models;
    outer.report.absorb(report);
    outer.recorded.commits.extend(recorded.commits.clone());
    outer.recorded.upgrade.absorb(&recorded.upgrade);
    outer.recorded.paths.absorb(&recorded.paths);
    outer.recorded.stamps.absorb(&recorded.stamps);
    outer.ids.join(ids);
    let mut read = nodes.iter().take(1).flat_map(|node| &node.step.args);
    Ok(Branch {
        names_classes: read.any(|arg| arg.name.as_deref() == Some("classes")),
        waiting: take_waiting(&mut nodes),
        steps: recorded,
        nodes,
        ..Branch::default()
    })
}
