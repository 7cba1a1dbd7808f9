//! `mix`, the source that draws from other pipelines.

use feedmill_core::wording::count;
use feedmill_core::{Error, Result};

use crate::op::{Action, Build, Builder, declare, from_arg};
use crate::plan::Branch;
use crate::recipe::{Literal, Pipeline};

pub(crate) struct Pipelines(Vec<Pipeline>);

pub(crate) struct Weights(Vec<f64>);

from_arg!(Pipelines, Rest, "one or more pipelines", "Pipeline | str", |value| {
    let pipeline = |item: &Literal| match item {
        Literal::Pipeline(pipeline) => Some(pipeline.clone()),
        _ => None,
    };
    let all: Vec<_> = value.items()?.iter().map(pipeline).collect::<Option<_>>()?;
    (!all.is_empty()).then_some(Pipelines(all))
});

from_arg!(
    Weights,
    Plain,
    "a list of numbers, 0 or more and not all 0",
    "Sequence[float]",
    |value| {
        let weights: Vec<f64> = value.items()?.iter().map(f64::from_arg).collect::<Option<_>>()?;
        let total: f64 = weights.iter().sum();
        let valid = total > 0.0 && total.is_finite() && weights.iter().all(|weight| *weight >= 0.0);
        valid.then_some(Weights(weights))
    }
);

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
        let branch = |(pipeline, weight): (Pipeline, f64)| {
            Branch::new(&pipeline, weight / total, self.restart_changed, builder)
        };
        Ok(Action::Mix(pipelines.into_iter().zip(weights).map(branch).collect::<Result<_>>()?))
    }
}
