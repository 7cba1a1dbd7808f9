//! Follows the range of each image's values, and refuses a step whose arguments are for another.

use feedmill_core::{Name, Result};

use crate::op::{Action, RecordOp, Span, Stage};
use crate::plan::Node;

pub(super) fn check(nodes: &[Node]) -> Result<()> {
    let mut known: Vec<(&Name, Span)> = Vec::new();
    for node in nodes {
        let Some(op) = node.image_op() else {
            match &node.action {
                Action::Record(op) => known.retain(|(name, _)| keeps_values(&**op, name)),
                Action::Group(_) | Action::OnBatches(_) => known.clear(),
                _ => {}
            }
            continue;
        };
        let mut span = match op.stage {
            Stage::Decode(_) => Some(Span::LEVELS),
            _ => known.iter().find(|(name, _)| **name == op.keys.input).map(|(_, span)| *span),
        };
        if let Some(scaling) = &op.scaling {
            if let Some(span) = span {
                // A task scales as its model's own processor does.
                if !node.is_of_task() {
                    scaling.check(span).map_err(|error| node.step.mark(error))?;
                }
                scaling.vouch();
            }
            span = scaling.apply(span);
        }
        known.retain(|(name, _)| **name != op.keys.output);
        known.extend(span.map(|span| (&op.keys.output, span)));
    }
    Ok(())
}

fn keeps_values(op: &dyn RecordOp, field: &str) -> bool {
    op.passes(field) || op.as_cast().is_some_and(|(dtype, _)| dtype.is_float())
}
