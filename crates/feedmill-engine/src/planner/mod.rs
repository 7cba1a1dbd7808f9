//! Turns a recipe into a plan: finds its files and models, checks it, and arranges its steps.

mod arrange;
mod classes;
mod estimate;
mod explain;
mod fallback_samples;
mod functions;
mod fuse;
mod geometry;
mod leaks;
mod mix;
mod one_order;
mod per_source;
mod preprocess;
mod scan;
mod stages;
mod trial;

use feedmill_core::{Fields, Result};
use feedmill_op::{Builder, Node, Recipe, RecordedSteps, join};

pub use self::classes::classes;
pub use self::estimate::{Estimate, Yield, estimate};
pub use self::explain::explain;
pub use self::per_source::{SourcePlan, per_source};
pub use self::preprocess::Preprocessor;
use self::trial::TrialOutcome;
use crate::fingerprint::Fingerprint;
use crate::options::Options;
use crate::plan::Plan;
use crate::schedule::Schedule;

/// The plan for `recipe`, checked against its first records, and what a state keeps of it.
pub fn plan(recipe: &Recipe, options: &Options) -> Result<(Plan, Fingerprint)> {
    let mut builder = Builder { opened: options.opened.clone(), ..Builder::default() };
    let nodes = builder.expand(recipe)?;
    let (mut plan, _) = checked_plan(&nodes, Fields::ALL, options)?;
    plan.report.absorb(builder.report);
    if options.one_order && options.geometry.is_none() {
        match one_order::plan(&plan)? {
            Ok(order) => {
                Schedule::new(&order, None)?
                    .warning(&order)
                    .into_iter()
                    .for_each(|it| plan.report.warn(it));
                plan.one_order = Some(order);
            }
            Err(one_order::Obstacle::Data(why)) => plan.report.warn(one_order::warning(&why)),
            Err(_) => {}
        }
    }
    let is_dealt = options.lanes.unwrap_or(options.world_size) > 1;
    if let Some(leak) = plan.leaks.if_dealt.take().filter(|_| is_dealt) {
        return Err(leak);
    }
    let batch = nodes.iter().rfind(|node| node.is_batch());
    // Batches without a `batch` are those of the pipelines in a `mix`.
    if let Some(batch) = batch.or(nodes.first().filter(|_| plan.batched)) {
        plan.check_remainder(options.world_size).map_err(|error| batch.step.mark(error))?;
    }
    // Beside an image, a caption takes little time on any path.
    for model in if plan.has_images() { &[] } else { &builder.assets.models[..] } {
        if let (name, Some(reason)) = (model.name(), model.tokenizer().slow_reason()) {
            plan.report.warn(format!(
                "the tokenizer of `{name}` has no fast path, and is many times slower: {reason}"
            ));
        }
    }
    let fingerprint = fingerprint(&plan, builder.recorded);
    Ok((plan, fingerprint))
}

/// The plan for `nodes`, whose `later` fields are used, and what its ops made of the first records.
fn checked_plan(nodes: &[Node], later: Fields, options: &Options) -> Result<(Plan, TrialOutcome)> {
    let mut plan = arrange::arrange(nodes, later, options)?;
    let mut tried = trial::check(&plan)?;
    plan.former_call = plan.former_call.or(tried.findings.former_call.take());
    trial::batch_fits(&plan, nodes, &tried.rows)?;
    functions::try_on_batch(&plan)?;
    plan.growth = functions::growth(&plan, &tried);
    tried.findings.warnings.drain(..).for_each(|warning| plan.report.warn(warning));
    fallback_samples::offer(&plan);
    Ok((plan, tried))
}

fn fingerprint(plan: &Plan, mut steps: RecordedSteps) -> Fingerprint {
    if let Some(call) = &plan.former_call {
        steps.upgrade.require(call.clone());
    }
    let Some(mixture) = &plan.mixture else {
        return Fingerprint::new(steps, &plan.source.listing(), plan.layout.digest());
    };
    let first = match &mixture.settings.stage_batches {
        Some(batches) => format!("stages(batches=[{}])", join(batches)),
        None if mixture.settings.stops_first => "mix(stop=\"first\")".into(),
        None => "mix".into(),
    };
    Fingerprint::of_mix(steps, first, mixture.parts.iter().map(|part| part.print.clone()))
}
