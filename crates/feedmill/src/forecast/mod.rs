//! Works out what a run will take of each source, and for how many steps, for `feedmill plan`.

mod exact;
mod summary;

use feedmill_core::Result;
use feedmill_engine::plan::{Counter, Plan};
use feedmill_engine::planner::{self, Estimate, Yield, estimate};
use feedmill_engine::{Options, run_interruptible};
use feedmill_op::Remainder;
use feedmill_op::report::Notice;

pub use self::summary::{Forecast, SourceForecast, StageForecast};
use crate::Pipeline;

/// The bytes that are sampled of each source, and of all together if that is less.
const SAMPLED_BYTES: (u64, u64) = (64 << 20, 512 << 20);

/// One source of a stage.
struct Leaf<'a> {
    plan: &'a Plan,
    name: Option<&'a str>,
    estimate: Estimate,
    /// Its epochs, for some amount of the whole mix.
    pace: f64,
}

impl Leaf<'_> {
    /// What an epoch of it comes to in the end.
    fn last(&self) -> Yield {
        self.estimate.yields[self.estimate.yields.len() - 1]
    }
}

/// What `pipeline` will do on so many ranks as `options` say.
///
/// # Errors
/// As for a [`Loader`](crate::Loader).
pub fn forecast(pipeline: &Pipeline, options: &Options) -> Result<Forecast> {
    options.check()?;
    let pipeline = pipeline.without_writing(options)?;
    run_interruptible(options, move |options| {
        let (mut plan, _) = planner::plan(&pipeline, options)?;
        let warnings = plan.report.take().into_iter().filter_map(Notice::into_warning).collect();
        let (world_size, batched) = (options.world_size, plan.batched);
        Ok(Forecast { world_size, batched, stages: stages(&plan, world_size as u64)?, warnings })
    })
}

fn stages(plan: &Plan, world_size: u64) -> Result<Vec<StageForecast>> {
    if let Some(order) = &plan.one_order {
        return exact::stages(order, plan.batching.remainder, world_size);
    }
    let bytes = SAMPLED_BYTES.0.min(SAMPLED_BYTES.1 / count_sources(plan));
    if plan.stages().is_empty() {
        return Ok(vec![stage(plan, &leaves(&[plan], None, bytes)?, &[], taken(plan), world_size)]);
    }
    let (mut all, mut start, total) =
        (Vec::<StageForecast>::new(), 0, taken(plan).unwrap_or(u64::MAX));
    for (own, part) in plan.stages().iter().zip(plan.parts()) {
        let so_far = |(stage, index): (usize, usize)| all[stage].sources[index].total_epochs;
        let before: Vec<_> =
            own.sources.iter().map(|source| source.from.and_then(so_far).unwrap_or(0.0)).collect();
        let end = own.end.min(total);
        let batches =
            (end < u64::MAX).then(|| end - start).into_iter().chain(taken(&part.plan)).min();
        all.push(stage(
            &part.plan,
            &leaves(&[&part.plan], None, bytes)?,
            &before,
            batches,
            world_size,
        ));
        start = end;
    }
    Ok(all)
}

fn count_sources(plan: &Plan) -> u64 {
    plan.parts().iter().map(|part| count_sources(&part.plan)).sum::<u64>().max(1)
}

/// The most batches that the `take` steps leave of a pass.
fn taken(plan: &Plan) -> Option<u64> {
    let ends = |(index, counter): (usize, &Counter)| {
        let of_rows = !plan.batching.counters.contains(&index);
        (counter.takes && !counter.per_epoch)
            .then(|| counter.n.div_ceil(if of_rows { plan.batching.size as u64 } else { 1 }))
    };
    match plan.ends_by_taking_batches() {
        true => Some(plan.taken_batches(|_, counter| counter.n)),
        false => plan.counters.iter().enumerate().filter_map(ends).min(),
    }
}

/// The sources of the first of `plans`, which has this `name`. The others are the mixes around it.
fn leaves<'a>(plans: &[&'a Plan], name: Option<&'a str>, bytes: u64) -> Result<Vec<Leaf<'a>>> {
    let plan = plans[0];
    if plan.mixture.is_none() {
        return Ok(vec![Leaf { plan, name, estimate: estimate(plans, bytes)?, pace: 1.0 }]);
    }
    let mut all = Vec::new();
    for part in plan.parts() {
        let own =
            leaves(&[&[&*part.plan], plans].concat(), part.print.name.as_deref().or(name), bytes)?;
        let given = |leaf: &Leaf| {
            let Yield { items, tokens } =
                leaf.estimate.yields[leaf.estimate.yields.len() - plans.len() - 1];
            leaf.pace * if plan.mixed_row_tokens().is_some() { tokens } else { items }
        };
        let pace = part.print.weight / own.iter().map(given).sum::<f64>().max(1e-9);
        all.extend(own.into_iter().map(|leaf| Leaf { pace: leaf.pace * pace, ..leaf }));
    }
    Ok(all)
}

/// One stage, which gives at most so many `batches`. Its `leaves` have had so many epochs `before`.
fn stage(
    plan: &Plan,
    leaves: &[Leaf],
    before: &[f64],
    batches: Option<u64>,
    world_size: u64,
) -> StageForecast {
    let before = |at: usize| before.get(at).copied().unwrap_or(0.0);
    let left = |at: usize| {
        leaves[at].plan.epochs.map_or(f64::INFINITY, |all| (all as f64 - before(at)).max(0.0))
    };
    // An amount of the mix, as each source's epochs, and as what all those come to.
    let epochs = |amount: f64, at: usize| (amount * leaves[at].pace).min(left(at));
    let total = |amount: f64, of: fn(Yield) -> f64| -> f64 {
        leaves.iter().enumerate().map(|(at, leaf)| epochs(amount, at) * of(leaf.last())).sum()
    };
    let ends = (0..leaves.len()).map(|at| left(at) / leaves[at].pace).filter(|end| end.is_finite());
    let end =
        ends.reduce(if plan.stops_first(plan.geometries.usual) { f64::min } else { f64::max });
    let pace: f64 =
        leaves.iter().map(|leaf| leaf.pace * leaf.last().items).sum::<f64>().max(1e-300);
    let (amount, batches) = match (end, batches) {
        (Some(end), Some(batches)) if total(end, |it| it.items) > batches as f64 => {
            (Some(solve(batches as f64, end, |amount| total(amount, |it| it.items))), Some(batches))
        }
        (Some(end), _) => {
            let items = (total(end, |it| it.items) * 1e6).round() / 1e6;
            (
                Some(end),
                Some(if plan.batching.remainder == Some(Remainder::Drop) {
                    items
                } else {
                    items.ceil()
                } as u64),
            )
        }
        (None, batches) => (batches.map(|batches| batches as f64 / pace), batches),
    };
    let has_tokens = leaves.iter().all(|leaf| leaf.last().tokens > 0.0);
    let drawn = |at: usize| {
        let epochs = amount
            .filter(|amount| *amount > 0.0)
            .map_or(leaves[at].pace, |amount| epochs(amount, at));
        epochs * if has_tokens { leaves[at].last().tokens } else { leaves[at].last().items }
    };
    let all_drawn: f64 = (0..leaves.len()).map(drawn).sum();
    let source = |(at, leaf): (usize, &Leaf)| SourceForecast {
        name: leaf.name.map(String::from),
        source: leaf.plan.source.describe(),
        records: Some(leaf.estimate.records.round() as u64),
        tokens: (leaf.last().tokens > 0.0).then_some(leaf.last().tokens as u64),
        exact: leaf.estimate.is_exact,
        share: drawn(at) / all_drawn.max(1e-300),
        steps_per_epoch: (pace / leaf.pace / world_size as f64).round() as u64,
        epochs: amount.map(|amount| epochs(amount, at)),
        total_epochs: amount.map(|amount| before(at) + epochs(amount, at)),
    };
    let fills_steps = matches!(plan.batching.remainder, Some(Remainder::Pad | Remainder::Keep));
    StageForecast {
        batches,
        steps: batches.map(|n| if fills_steps { n.div_ceil(world_size) } else { n / world_size }),
        tokens: amount
            .filter(|_| has_tokens)
            .map(|amount| total(amount, |it| it.tokens).round() as u64),
        sources: leaves.iter().enumerate().map(source).collect(),
    }
}

/// Where below `most` a rising `function` reaches `wanted`.
fn solve(wanted: f64, most: f64, function: impl Fn(f64) -> f64) -> f64 {
    let halved = |(low, high): (f64, f64), _| match low.midpoint(high) {
        middle if function(middle) < wanted => (middle, high),
        middle => (low, middle),
    };
    (0..64).fold((0.0, most), halved).1
}
