//! Rows from all over a source, for an op that needs a kind of row that its group may lack.

use std::ops::ControlFlow;
use std::sync::Arc;

use feedmill_core::{Fields, Record, Result};
use feedmill_op::source::{Layout, Source, scan};
use feedmill_op::{Action, FallbackSamples, Node, Tally};

use crate::execute::{Scope, Slot, apply, decode};
use crate::plan::Plan;

/// How many places the rows are taken from.
const PLACES: u64 = 16;

/// A search gives up after this many records.
const MOST_TRIED: u64 = 8192;

/// Reads rows as they would reach an op. They depend on the files and the steps alone.
struct Sampler {
    source: Arc<dyn Source>,
    layout: Layout,
    before: Vec<Node>,
    wanted: Fields,
}

/// Offers each packer of a plan the rows that come to it.
pub(super) fn offer(plan: &Plan) {
    let nodes: Vec<_> = plan.ops().cloned().collect();
    for (at, node) in nodes.iter().enumerate() {
        if let Action::Pack(op) = &node.action {
            op.use_fallback_samples(&|| {
                Box::new(Sampler {
                    source: Arc::clone(&plan.source),
                    layout: plan.layout.clone(),
                    before: nodes[..at].into(),
                    wanted: plan.wanted.clone(),
                })
            });
        }
    }
}

impl FallbackSamples for Sampler {
    fn spread(&self) -> Result<Vec<Record>> {
        let places: Vec<_> = match &self.layout {
            Layout::Line(units) => {
                let at = |n| {
                    units.start + feedmill_op::source::scale(units.end - units.start, n, PLACES)
                };
                (0..PLACES).map(|n| Layout::Line(at(n)..at(n + 1))).collect()
            }
            Layout::Streams(parts) => {
                let runs = parts.chunks(parts.len().div_ceil(PLACES as usize).max(1));
                runs.map(|parts| Layout::Streams(parts.into())).collect()
            }
        };
        places.iter().filter_map(|place| self.first(place, &|_| true).transpose()).collect()
    }

    fn find(&self, test: &dyn Fn(&Record) -> bool) -> Result<Option<Record>> {
        self.first(&self.layout, test)
    }
}

impl Sampler {
    /// Bad records are left for the run to report when it comes to them. A failure to read is an
    /// error here, since passing over it would make the rows depend on chance.
    fn first(&self, place: &Layout, test: &dyn Fn(&Record) -> bool) -> Result<Option<Record>> {
        let (source, mut tally) = (&*self.source, Tally::default());
        let found = scan(source, place, &self.wanted, |piece, _| {
            for entry in &piece.entries {
                let mut slots =
                    Vec::from_iter(decode(source, (piece, Some(entry)), &self.wanted, &mut tally));
                self.before
                    .iter()
                    .for_each(|node| apply(node, &mut slots, Scope::outside(), &mut tally));
                if let Some(fault) = slots.iter().filter_map(Slot::fault).find(|fault| fault.fatal)
                {
                    return Err(fault.clone().located(source));
                }
                let found = slots.iter().filter_map(Slot::row).find(|row| test(&row.record));
                if found.is_some() || tally.records >= MOST_TRIED {
                    return Ok(ControlFlow::Break(found.map(|row| row.record.clone())));
                }
            }
            Ok(ControlFlow::Continue(()))
        });
        Ok(found?.flatten())
    }
}
