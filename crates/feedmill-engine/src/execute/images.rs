//! Runs the image steps that the planner has joined.
//!
//! The joined form serves the common case: one good image. Anything else (a list, a stack, a bad
//! record) goes through the steps one by one, so its result or its error is that of the plain plan.

use feedmill_core::{Name, Record, Result};
use feedmill_image::Chain;
use feedmill_op::source::Row;
use feedmill_op::{Action, ImageRun, Node, Tally, Verdict};

use super::{BatchBuilder, Scope};
use crate::meter::Fusion;

impl Scope<'_> {
    /// The field that `nodes` write, and what they are about to make of the image in the row `id`.
    fn chain<'a>(self, nodes: &[Node], record: &'a Record, id: u64) -> Option<(Name, Chain<'a>)> {
        let first = nodes.first()?.image_op()?;
        let mut chain = first.open(record.find(&first.keys.input)?).ok()?;
        for node in nodes {
            (node.image_op()?.edit)(&mut chain, &mut self.key_for(node, id).rng()).ok()?;
        }
        Some((first.keys.output.clone(), chain))
    }

    pub(super) fn images(self, run: &ImageRun, record: &mut Record, id: u64) -> Result<Verdict> {
        let one_by_one = |nodes: &[Node], record: &mut Record| {
            self.fusions.note(Fusion::Retreat);
            nodes
                .iter()
                .try_for_each(|node| self.map(node, record, id, &mut Tally::default()).map(drop))
        };
        let joined = self.chain(&run.nodes, record, id);
        match joined.and_then(|(field, chain)| Some((field, chain.finish().ok()?))) {
            Some((field, image)) => {
                self.fusions.note(Fusion::JoinedImages);
                record.set(field, image);
            }
            None if run.nodes.is_empty() => {}
            None => one_by_one(&run.nodes, record)?,
        }
        if !run.waiting.is_empty() && self.chain(&run.waiting, record, id).is_none() {
            one_by_one(&run.waiting, &mut record.clone())?;
        }
        Ok(Verdict::Keep)
    }

    /// If `node` is image steps whose result fits its column in `batch`, writes it straight there.
    pub fn image_into(
        self,
        batch: &mut BatchBuilder,
        node: &Node,
        row: &Row,
    ) -> Option<Result<()>> {
        let Action::Images(run) = &node.action else { return None };
        let (field, chain) = self.chain(&run.nodes, &row.record, row.id)?;
        let column = batch.write_ahead(&field, &chain.shape(), chain.dtype())?;
        self.fusions.note(Fusion::ImageIntoBatch);
        Some(chain.write(column))
    }
}
