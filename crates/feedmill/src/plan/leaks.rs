//! Refuses a second epoch of `shuffle | take` and `shuffle | skip`.
//!
//! Other loaders split data that way. Here each epoch has a new order, so the two sides would get
//! each other's records.

use feedmill_core::{Error, Result};

use super::{Mixture, Node};
use crate::op::Action;

/// Refuses a `repeat` that would leak. Returns the error for a second loop, if that would.
pub(super) fn check(nodes: &[Node], mixture: Option<&Mixture>) -> Result<Option<Error>> {
    let is_repeat = |node: &Node| matches!(node.action, Action::Repeat(times) if times != Some(1));
    let repeat = nodes.iter().position(is_repeat);
    let parts = mixture.map_or(&[][..], |mixture| &mixture.parts);
    let mut shuffled = parts.iter().any(|part| part.plan.shuffled && part.plan.epochs == Some(1));
    let mut batched = false;
    for node in &nodes[..repeat.unwrap_or(nodes.len())] {
        match node.action {
            Action::Shuffle { .. } => shuffled = true,
            Action::Batch { .. } => batched = true,
            // This only limits the steps of each loop.
            Action::Take(_) if batched && repeat.is_none() => {}
            Action::Take(count) | Action::Skip(count) if shuffled && !count.resample => {
                return if repeat.is_some() { Err(leak(node)) } else { Ok(Some(leak(node))) };
            }
            _ => {}
        }
    }
    Ok(parts.iter().find_map(|part| part.plan.second_loop.clone()))
}

fn leak(node: &Node) -> Error {
    node.refuse(
        format!(
            "after `shuffle`, `{}` picks other records in a second epoch, so a split made this way \
             would leak",
            node.step.name()
        ),
        "split with `holdout(\"train\")` and `holdout(\"validation\")`; `cache(freeze=True)` after \
         this step keeps its records, and `resample=True` asks for others each epoch",
    )
}
