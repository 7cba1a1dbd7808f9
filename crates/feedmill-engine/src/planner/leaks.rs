//! Refuses `shuffle | take` and `shuffle | skip` where they would leak.
//!
//! Other loaders split data that way. Here the order differs by epoch, by the number of lanes and in
//! a mix, so the two sides would get each other's records.

use feedmill_core::{Error, Result};
use feedmill_op::{Action, Node};

use crate::plan::{Leaks, Mixture};

/// Refuses a `repeat` that would leak.
pub(super) fn check(nodes: &[Node], mixture: Option<&Mixture>) -> Result<Leaks> {
    let is_repeat = |node: &Node| matches!(node.action, Action::Repeat(times) if times != Some(1));
    let repeat = nodes.iter().position(is_repeat);
    let parts = || mixture.iter().flat_map(|mixture| &mixture.parts).map(|part| &part.plan.leaks);
    if let Some(error) = parts().find_map(|part| part.if_dealt.clone()) {
        return Err(error);
    }
    let mut if_dealt = None;
    let mut second_loop = parts().find_map(|part| part.second_loop.clone());
    let (mut shuffled, mut batched) = (parts().any(|part| part.if_counted), false);
    for node in &nodes[..repeat.unwrap_or(nodes.len())] {
        match node.action {
            Action::Shuffle { resample, .. } => shuffled |= !resample,
            Action::Batch(_) => batched = true,
            // This only limits the steps of each loop.
            Action::Take(_) if batched && repeat.is_none() => {}
            Action::Take(_) | Action::Skip(_) if shuffled => {
                let error = leak(node, "in a second epoch");
                if repeat.is_some() {
                    return Err(error);
                }
                second_loop = Some(error);
                if matches!(node.action, Action::Skip(_)) && !batched {
                    if_dealt = Some(leak(node, "on several lanes, and in a mix"));
                }
            }
            _ => {}
        }
    }
    Ok(Leaks { second_loop, if_dealt, if_counted: shuffled && repeat.is_none() })
}

fn leak(node: &Node, when: &str) -> Error {
    node.refuse(
        format!(
            "after `shuffle`, `{}` picks other records {when}, so a split made this way would leak",
            node.step.name()
        ),
        "split with `holdout(\"train\")` and `holdout(\"validation\")`; `cache(freeze=True)` after \
         this step keeps its records, and `shuffle(resample=True)` accepts others",
    )
}
