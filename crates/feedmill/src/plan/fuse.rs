//! Joins neighbouring steps on one image, and lets the last of them wait for the batch.
//!
//! A joined run decodes only the pixels that show in its result. Scaling and layout then wait, so
//! that a row stays 8-bit, a quarter of the size, until its floats are written into the batch.
//! Whatever could fail has been tried by then, so a bad record can still be skipped.

use std::sync::Arc;

use super::{Batching, Node, Phase, Plan};
use crate::op::{Action, ImageOp, Stage};

/// Steps on one image, of which all but the first read and write the field that the first writes.
pub(crate) struct ImageRun {
    /// The steps to do.
    pub nodes: Vec<Node>,
    /// The steps after those, which are only tried here, and done as the batch is written.
    pub waiting: Vec<Node>,
}

impl Node {
    pub(crate) fn image_op(&self) -> Option<&ImageOp> {
        if let Action::Record(op) = &self.action { op.as_image() } else { None }
    }

    /// Whether it works on images, joined with others or not.
    fn has_images(&self) -> bool {
        matches!(self.action, Action::Images(_)) || self.image_op().is_some()
    }
}

impl Plan {
    /// Whether rows go through image ops, and so are slow to make and large.
    pub fn has_images(&self) -> bool {
        let has =
            |phase: &Phase| matches!(phase, Phase::Apply(ops) if ops.iter().any(Node::has_images));
        self.phases.iter().any(has)
    }
}

/// The warning for a build that is slower at these steps than it could be.
pub(super) fn slow_warning(nodes: &[Node]) -> Option<String> {
    let decodes = |op: &ImageOp| matches!(op.stage, Stage::Decode(_));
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
        before.stage != Stage::Layout
            && !matches!(after.stage, Stage::Decode(_))
            && after.keys.input == before.keys.output
            && after.keys.output == before.keys.output
    })
}

fn fuse(run: &[Node], later: &[Node], batching: &mut Batching) -> Node {
    let ops = || run.iter().filter_map(Node::image_op);
    let field = &ops().next().expect("a run starts with an image op").keys.output;
    let passes = |node: &Node| matches!(&node.action, Action::Record(op) if op.passes(field));
    let can_wait = batching.stacks
        && later.iter().all(passes)
        && batching.casts.iter().all(|(name, _)| name != field);
    let waits = |op: &&ImageOp| {
        can_wait && matches!(op.stage, Stage::Values | Stage::Layout) && op.keys.input == *field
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
