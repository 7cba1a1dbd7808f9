//! The forecast of a run in the one order, where every number is known.

use feedmill_core::Result;
use feedmill_engine::plan::{OneOrder, OrderedPart};
use feedmill_engine::schedule::{Schedule, ScheduledStage};
use feedmill_op::Remainder;

use super::{SourceForecast, StageForecast};

pub(super) fn stages(
    order: &OneOrder,
    remainder: Option<Remainder>,
    ranks: u64,
) -> Result<Vec<StageForecast>> {
    let schedule = Schedule::new(order, None)?;
    let fills_steps = matches!(remainder, Some(Remainder::Pad | Remainder::Keep));
    let forecast = |stage: &ScheduledStage| {
        let (own, rows) = (&order.stages[stage.index], &stage.rows);
        let batches = schedule.batches(rows.start) - schedule.batches(rows.end);
        let end = schedule.row_after(rows.start, batches);
        let (places, given) =
            ([rows.start, end].map(|row| stage.place(row)), stage.given_before(end));
        let is_finite = !stage.is_endless();
        let epochs = |part: &OrderedPart| {
            places.each_ref().map(|it| it.sources[part.source].epochs(part.line.tokens()))
        };
        // Only a source that ends has short rows.
        let tokens = |(part, &rows): (&OrderedPart, &u64)| {
            let ([before, after], full) = (epochs(part), rows.saturating_mul(part.stride()));
            let read = part.epochs.map_or(full, |_| {
                full.min(((after - before) * part.line.tokens() as f64).round() as u64)
            });
            read.saturating_add(rows.saturating_mul(part.row_tokens() - part.stride()))
        };
        let total = own.parts.iter().zip(&given).map(tokens).fold(0, u64::saturating_add);
        let pace = |part: &OrderedPart| part.weight / part.row_tokens() as f64;
        let all_paces: f64 = own.parts.iter().map(pace).sum();
        let source = |(part, rows): (&OrderedPart, &u64)| {
            let ([before, after], epoch) = (epochs(part), part.line.tokens());
            let step_rows = (own.size * ranks) as f64 * pace(part) / all_paces;
            SourceForecast {
                name: order.sources[part.source].0.name.clone(),
                source: part.description.clone(),
                records: part.line.files().documents(),
                tokens: Some(epoch),
                exact: true,
                share: if is_finite && total > 0 {
                    tokens((part, rows)) as f64 / total as f64
                } else {
                    part.weight
                },
                steps_per_epoch: (epoch as f64 / part.stride() as f64 / step_rows).round() as u64,
                epochs: is_finite.then_some(after - before),
                total_epochs: is_finite.then_some(after),
            }
        };
        StageForecast {
            batches: is_finite.then_some(batches),
            steps: is_finite
                .then(|| if fills_steps { batches.div_ceil(ranks) } else { batches / ranks }),
            tokens: is_finite.then_some(total),
            sources: own.parts.iter().zip(&given).map(source).collect(),
        }
    };
    Ok(schedule.stages.iter().map(forecast).collect())
}
