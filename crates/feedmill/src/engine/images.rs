//! Runs the image steps that the planner joined (`plan/fuse.rs`).
//!
//! The joined form serves the common case: one good image. Anything else (a list, a stack, a bad
//! record) goes through the steps one by one, so its result or its error is that of the plain plan.

use feedmill_core::{Name, Record, Result};
use feedmill_image::Chain;

use super::apply::Scope;
use super::stack::Stack;
use crate::op::{ImageOp, RecordOp};
use crate::plan::{ImageRun, Node};
use crate::tally::Tally;

/// Which row it is, which keys each step's own draws.
type Keyed<'a> = (Scope<'a>, u64);

fn ops(nodes: &[Node]) -> impl Iterator<Item = (&Node, &ImageOp)> {
    nodes.iter().filter_map(|node| Some((node, node.image_op()?)))
}

/// The field that `nodes` write, and what they are about to make of the record's image.
fn chain<'a, 'n>(
    nodes: &'n [Node],
    record: &'a Record,
    (scope, id): Keyed,
) -> Option<(&'n Name, Chain<'a>)> {
    let first = nodes.first()?.image_op()?;
    let mut chain = first.open(record.find(&first.keys.input)?).ok()?;
    for (node, op) in ops(nodes) {
        (op.step)(&mut chain, &mut scope.key_for(node, id).rng()).ok()?;
    }
    Some((&first.keys.output, chain))
}

fn one_by_one(nodes: &[Node], record: &mut Record, row: Keyed, tally: &mut Tally) -> Result<()> {
    ops(nodes).try_for_each(|(node, op)| {
        let applied = op.apply(record, &mut row.0.context(node, row.1, tally));
        applied.map(drop).map_err(|error| error.in_step(node.step.name()))
    })
}

impl ImageRun {
    pub(super) fn apply(&self, record: &mut Record, row: Keyed, tally: &mut Tally) -> Result<()> {
        let joined = chain(&self.nodes, record, row);
        match joined.and_then(|(field, chain)| Some((field, chain.finish().ok()?))) {
            Some((field, image)) => record.set(field.clone(), image),
            None => one_by_one(&self.nodes, record, row, tally)?,
        }
        if self.waiting.is_empty() || chain(&self.waiting, record, row).is_some() {
            return Ok(());
        }
        one_by_one(&self.waiting, &mut record.clone(), row, &mut Tally::default())
    }

    /// As [`ImageRun::apply`], but straight into the batch if the result fits its column.
    pub(super) fn apply_into(
        &self,
        stack: &mut Stack,
        record: &mut Record,
        row: Keyed,
        tally: &mut Tally,
    ) -> Result<()> {
        if let Some((field, chain)) = chain(&self.nodes, record, row)
            && let Some(column) = stack.write_ahead(field, &chain.shape(), chain.dtype())
        {
            return chain.write(column);
        }
        self.apply(record, row, tally)
    }
}
