//! `mix`, the source that draws from other pipelines.

use feedmill_core::wording::count;
use feedmill_core::{Error, Result};
use feedmill_op::{
    Action, Branch, Build, Builder, Literal, Recipe, Syntax, declare, from_arg, take_waiting,
};

pub(crate) struct Pipelines(Vec<Recipe>);

pub(crate) struct Weights(Vec<f64>);

from_arg!(Pipelines as Rest, "one or more pipelines", "Pipeline | str", |value| {
    let pipeline = |item: &Literal| match item {
        Literal::Pipeline(pipeline) => Some(pipeline.clone()),
        _ => None,
    };
    let all: Vec<_> = value.items()?.iter().map(pipeline).collect::<Option<_>>()?;
    (!all.is_empty()).then_some(Pipelines(all))
});

from_arg!(Weights, "a list of numbers, 0 or more and not all 0", "Sequence[float]", |value| {
    let weights: Vec<f64> = value.items()?.iter().map(f64::from_arg).collect::<Option<_>>()?;
    let total: f64 = weights.iter().sum();
    let valid = total > 0.0 && total.is_finite() && weights.iter().all(|weight| *weight >= 0.0);
    valid.then_some(Weights(weights))
});

declare! {
    /// Interleaves pipelines in exact proportion, until one with weight ends.
    ///
    /// It weights what the pipelines give: records, or after a task rows and so tokens, or whole
    /// batches. A `shuffle` or `repeat` that follows applies to each of them, so that each goes
    /// through its own epochs.
    ///
    /// Example: `mix(read("corpus/part-0.jsonl"), read("corpus/part-1.jsonl"), weights=[3, 1])`
    Mix as "mix" {
        /// The pipelines, each with its own source.
        pipelines: Pipelines,
        /// One for each, on any scale; equal by default. A pipeline without weight is never read.
        weights: Option<Weights> = "None",
        /// Lets a resume with `strict=False` start a source from its beginning, if its files or steps
        /// have changed. Its records then come again.
        restart_changed: bool = "False",
    }
}

impl Build for Mix {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let Pipelines(pipelines) = self.pipelines;
        let weights = self.weights.map_or_else(|| vec![1.0; pipelines.len()], |weights| weights.0);
        if weights.len() != pipelines.len() {
            return Err(Error::recipe(format!(
                "`mix` has {} and {}",
                count(pipelines.len() as u64, "pipeline"),
                count(weights.len() as u64, "weight")
            )));
        }
        let total: f64 = weights.iter().sum();
        let mut branches = Vec::new();
        for (pipeline, weight) in pipelines.iter().zip(weights) {
            let is_first = branches.iter().all(|branch: &Branch| branch.weight == 0.0);
            let branch = if weight == 0.0 {
                Branch::default()
            } else {
                branch(pipeline, is_first, builder)?
            };
            branches.push(Branch {
                weight: weight / total,
                restarts: self.restart_changed,
                ..branch
            });
        }
        Ok(Action::Mix(branches.into()))
    }
}

/// Builds one pipeline of a mix, and passes on to the `outer` one what its later steps need.
fn branch(pipeline: &Recipe, is_first: bool, outer: &mut Builder) -> Result<Branch> {
    let mut builder =
        Builder { limits: outer.limits, batch: outer.batch.clone(), ..Builder::default() };
    builder.assets.models = std::mem::take(&mut outer.assets.models);
    let mut nodes = builder.expand(pipeline)?;
    let Builder { schema, assets, ids, recorded, report, .. } = builder;
    outer.schema = if is_first { &schema } else { &outer.schema }.merged(&schema);
    outer.assets.models = assets.models;
    outer.report.absorb(report);
    outer.recorded.commits.extend(recorded.commits.clone());
    outer.recorded.upgrade.absorb(&recorded.upgrade);
    outer.recorded.paths.absorb(&recorded.paths);
    let guard = Recipe::parse("drop(\"input_ids\")", None, &crate::all(), &Syntax::default())?;
    let guard = Builder::default().expand(&guard)?.pop();
    let mut read = nodes.iter().take(1).flat_map(|node| &node.step.args);
    Ok(Branch {
        names_classes: read.any(|arg| arg.name.as_deref() == Some("classes")),
        waiting: take_waiting(&mut nodes),
        unvouched: outer.ids.join(ids).zip(guard),
        steps: recorded,
        nodes,
        ..Branch::default()
    })
}
