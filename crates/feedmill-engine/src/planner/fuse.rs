//! Fusions: the steps that are joined, or put off until their batch is written. None changes a result.
//!
//! A joined run of image steps decodes only the pixels that show. Scaling and layout then wait, so
//! that a row stays 8-bit, a quarter of the size, until its floats are written into the batch.
//! Whatever could fail has been tried by then, so a bad record can still be skipped.

use std::sync::Arc;

use feedmill_core::Fields;
use feedmill_op::{Action, ImageOp, ImageRun, ImageStage, Node};

use crate::options::OnError;
use crate::plan::{Batching, Phase};

/// Whether an op can wait until its row's batch is written. A row cannot be skipped once it has a
/// place there, but a task's own ops never fail on one.
pub(super) fn can_wait(node: &Node, errors: OnError) -> bool {
    matches!(&node.action, Action::Map(op) if op.traits().deferrable)
        && (errors == OnError::Raise || node.is_of_task())
}

/// Moves the ops after the last packer, or a `mix`, to where batches are written, if all can wait.
pub(super) fn defer(ops: &mut Vec<Node>, batching: &mut Batching, mixed: bool, errors: OnError) {
    batching.late = match ops.iter().rposition(|node| !can_wait(node, errors)) {
        Some(last) if ops[last].packs() => ops.split_off(last + 1),
        None if mixed => std::mem::take(ops),
        _ => return,
    };
    if let Some((dtype, names)) = batching.late.last().and_then(|node| node.record_op()?.as_cast())
    {
        batching.casts = names.iter().map(|name| (name.clone(), dtype)).collect();
        batching.late.pop();
    }
}

/// Joins each map with the one before it, if it can be and the field between them is not used.
pub(super) fn join_maps(nodes: &mut Vec<Node>, later: &Fields) {
    for at in (1..nodes.len()).rev() {
        let (previous, node) = (&nodes[at - 1], &nodes[at]);
        if let (Action::Map(_), Action::Map(op)) = (&previous.action, &node.action)
            && let Some((joined, unwritten)) = op.joined_with_previous(previous.step.name())
            && !Node::needs(&nodes[at + 1..], later.clone()).contains(&unwritten)
        {
            let (action, joined) = (Action::Map(joined), Some(Arc::clone(&previous.op)));
            nodes[at - 1] = Node { action, joined, ..nodes.remove(at) };
        }
    }
}

/// Spares each map the work on a field that no later step uses.
pub(super) fn skip_extras(nodes: &mut [Node], later: &Fields) {
    // Beside a user's function, the rows' sizes decide where chunks are cut.
    if nodes.iter().any(Node::is_function) {
        return;
    }
    for at in 0..nodes.len() {
        if let Action::Map(op) = &nodes[at].action
            && let Some((faster, unwritten)) = op.without_extra()
            && !Node::needs(&nodes[at + 1..], later.clone()).contains(&unwritten)
        {
            nodes[at].action = Action::Map(faster);
        }
    }
}

/// The warning for a build that is slower at these steps than it could be.
pub(super) fn slow_warning(nodes: &[Node]) -> Option<String> {
    let decodes = |op: &ImageOp| matches!(op.stage, ImageStage::Decode(_));
    nodes.iter().filter_map(Node::image_op).find(|op| decodes(op))?;
    feedmill_image::slow_jpeg_reason().map(String::from)
}

pub(super) fn fuse_images(phases: &mut [Phase], batching: &mut Batching) {
    // From the last phase back, with the steps that come between a run and the batch.
    let mut later = batching.late.clone();
    for phase in phases.iter_mut().rev() {
        let Phase::Apply(ops) = phase else { continue };
        let mut fused = Vec::new();
        for run in ops.chunk_by(joins).rev() {
            fused.push(match run[0].image_op() {
                Some(_) => fuse(run, &later, batching),
                None => run[0].clone(),
            });
            later.extend_from_slice(run);
        }
        fused.reverse();
        *ops = fused;
    }
}

fn joins(before: &Node, after: &Node) -> bool {
    before.image_op().zip(after.image_op()).is_some_and(|(before, after)| {
        before.stage != ImageStage::Layout
            && !matches!(after.stage, ImageStage::Decode(_))
            && after.keys.input == before.keys.output
            && after.keys.output == before.keys.output
    })
}

fn fuse(run: &[Node], later: &[Node], batching: &mut Batching) -> Node {
    let ops = || run.iter().filter_map(Node::image_op);
    let field = &ops().next().expect("a run starts with an image op").keys.output;
    let passes = |node: &Node| matches!(&node.action, Action::Map(op) if op.passes(field));
    let can_wait = batching.stacks
        && later.iter().all(passes)
        && batching.casts.iter().all(|(name, _)| name != field);
    let waits = |op: &&ImageOp| {
        can_wait
            && matches!(op.stage, ImageStage::Values | ImageStage::Cover | ImageStage::Layout)
            && op.keys.input == *field
    };
    let (nodes, waiting) = run.split_at(run.len() - ops().rev().take_while(waits).count());
    let node = |nodes: &[Node], waiting: &[Node]| {
        let joined = ImageRun { nodes: nodes.into(), waiting: waiting.into() };
        Node { action: Action::Images(Arc::new(joined)), ..run[0].clone() }
    };
    if !waiting.is_empty() {
        batching.late.push(node(waiting, &[]));
    }
    node(nodes, waiting)
}
