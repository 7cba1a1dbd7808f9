//! Runs the image steps that the planner has joined.
//!
//! The joined form serves the common case: one good image. Anything else (a list, a stack, a bad
//! record) goes through the steps one by one, so its result or its error is that of the plain plan.

use feedmill_core::{Name, Record, Result};
use feedmill_image::Chain;
use feedmill_op::{ImageRun, Node, Tally, Verdict};

use super::{BatchBuilder, Scope};
use crate::meter::Fusion;

/// The field that `nodes` write, and what they are about to make of the image in the row `id`.
fn chain<'a, 'n>(
    nodes: &'n [Node],
    record: &'a Record,
    scope: Scope,
    id: u64,
) -> Option<(&'n Name, Chain<'a>)> {
    let first = nodes.first()?.image_op()?;
    let mut chain = first.open(record.find(&first.keys.input)?).ok()?;
    for node in nodes {
        (node.image_op()?.edit)(&mut chain, &mut scope.key_for(node, id).rng()).ok()?;
    }
    Some((&first.keys.output, chain))
}

pub(super) fn apply_run(
    run: &ImageRun,
    record: &mut Record,
    scope: Scope,
    id: u64,
    tally: &mut Tally,
) -> Result<Verdict> {
    let mut one_by_one = |nodes: &[Node], record: &mut Record| {
        nodes.iter().try_for_each(|node| {
            scope.fusions.note(Fusion::Retreat);
            scope.map(node, record, id, tally).map(drop)
        })
    };
    let joined = chain(&run.nodes, record, scope, id);
    match joined.and_then(|(field, chain)| Some((field, chain.finish().ok()?))) {
        Some((field, image)) => {
            scope.fusions.note(Fusion::JoinedImages);
            record.set(field.clone(), image);
        }
        None => one_by_one(&run.nodes, record)?,
    }
    if !run.waiting.is_empty() && chain(&run.waiting, record, scope, id).is_none() {
        one_by_one(&run.waiting, &mut record.clone())?;
    }
    Ok(Verdict::Keep)
}

/// Writes the result of `run` straight into the next row of `batch`, if it fits its column there.
pub fn apply_into_batch(
    run: &ImageRun,
    record: &Record,
    batch: &mut BatchBuilder,
    scope: Scope,
    id: u64,
) -> Option<Result<()>> {
    let (field, chain) = chain(&run.nodes, record, scope, id)?;
    let column = batch.write_ahead(field, &chain.shape(), chain.dtype())?;
    scope.fusions.note(Fusion::ImageIntoBatch);
    Some(chain.write(column))
}
