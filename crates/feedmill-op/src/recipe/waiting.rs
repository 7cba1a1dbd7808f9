//! Carries the ops that wait for `batch` out of a `mix`, and past a `cache`.
//!
//! What comes before either is planned on its own, and there such an op would meet no batch.

use std::sync::Arc;

use feedmill_core::Result;

use super::Node;
use crate::recipe::Action;

fn waits(node: &Node) -> bool {
    matches!(node.action, Action::OnBatches(_))
}

/// Removes the ops that wait for a `batch` which `nodes` lack.
pub fn take_waiting(nodes: &mut Vec<Node>) -> Vec<Node> {
    if nodes.iter().any(Node::is_batch) {
        return Vec::new();
    }
    nodes.extract_if(.., |node| waits(node)).collect()
}

/// Puts the waiting ops of a mix's pipelines after it, and all of them after any `cache` of rows.
pub(super) fn move_on(nodes: &mut Vec<Node>) -> Result<()> {
    let of_mix = nodes.first().map_or(Ok(Vec::new()), of_mix)?;
    if !of_mix.is_empty() {
        nodes.splice(1..1, of_mix);
    }
    let on_rows = nodes.iter().take_while(|node| !node.is_batch()).enumerate();
    let caches = on_rows.filter(|(_, node)| matches!(node.action, Action::Cache { .. }));
    if let Some((cache, _)) = caches.last() {
        // The sort is stable, so the others keep their order, and so do those that wait.
        nodes[..=cache].sort_by_key(waits);
    }
    Ok(())
}

/// The ops that each pipeline of `mix` leaves waiting, if the node is a mix.
fn of_mix(mix: &Node) -> Result<Vec<Node>> {
    let Action::Mix(made) = &mix.action else { return Ok(Vec::new()) };
    let mut all = made.weighted().map(|branch| &branch.waiting);
    let Some(first) = all.next() else { return Ok(Vec::new()) };
    let ops = |nodes: &[Node]| nodes.iter().map(|node| Arc::clone(&node.op)).collect::<Vec<_>>();
    if all.any(|other| ops(other) != ops(first)) {
        return Err(mix.refuse(
            "the pipelines of `mix` keep their documents apart in different ways",
            "give each task the same model and `isolate`, or each pipeline its own `batch`",
        ));
    }
    Ok(first.iter().map(|node| Node { step: Arc::clone(&mix.step), ..node.clone() }).collect())
}
