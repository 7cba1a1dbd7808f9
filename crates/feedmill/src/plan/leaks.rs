//! Refuses a second epoch of `shuffle | take` and `shuffle | skip`.
//!
//! Other loaders split data that way. Here each epoch has a new order, so the two sides would get
//! each other's records.

use feedmill_core::{Error, Result};

use super::{Mixture, Node};
use crate::op::Action;

/// What a plan's later epochs would leak.
pub(crate) struct Leaks {
    /// The error for a loop after the first, if its epoch would leak.
    pub second_loop: Option<Error>,
    /// Whether a `take` or `skip` after the whole plan would.
    if_counted: bool,
}

/// Refuses a `repeat` that would leak.
pub(super) fn check(nodes: &[Node], mixture: Option<&Mixture>) -> Result<Leaks> {
    let is_repeat = |node: &Node| matches!(node.action, Action::Repeat(times) if times != Some(1));
    let repeat = nodes.iter().position(is_repeat);
    let parts = || mixture.iter().flat_map(|mixture| &mixture.parts).map(|part| &part.plan.leaks);
    let mut second_loop = parts().find_map(|part| part.second_loop.clone());
    let (mut shuffled, mut batched) = (parts().any(|part| part.if_counted), false);
    for node in &nodes[..repeat.unwrap_or(nodes.len())] {
        match node.action {
            Action::Shuffle { resample, .. } => shuffled |= !resample,
            Action::Batch { .. } => batched = true,
            // This only limits the steps of each loop.
            Action::Take(_) if batched && repeat.is_none() => {}
            Action::Take(_) | Action::Skip(_) if shuffled => match repeat {
                Some(_) => return Err(leak(node)),
                None => second_loop = Some(leak(node)),
            },
            _ => {}
        }
    }
    Ok(Leaks { second_loop, if_counted: shuffled && repeat.is_none() })
}

fn leak(node: &Node) -> Error {
    node.refuse(
        format!(
            "after `shuffle`, `{}` picks other records in a second epoch, so a split made this way \
             would leak",
            node.step.name()
        ),
        "split with `holdout(\"train\")` and `holdout(\"validation\")`; `cache(freeze=True)` after \
         this step keeps its records, and `shuffle(resample=True)` asks for others each epoch",
    )
}
