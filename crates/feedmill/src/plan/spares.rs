//! Rows from all over a source, for an op that needs a kind of row that its group may lack.

use std::ops::ControlFlow;
use std::sync::Arc;

use feedmill_core::{Fields, Record, Result};

use super::scan::outside;
use super::{Node, Plan};
use crate::engine::{Slot, apply, decode};
use crate::op::Action;
use crate::source::{Layout, Source, scan};
use crate::tally::Tally;

/// How many places the rows are taken from.
const PLACES: u64 = 16;

/// A search gives up after this many records.
const MOST_TRIED: u64 = 8192;

/// Reads rows as they would reach an op. They depend on the files and the steps alone.
pub(crate) struct Spares {
    source: Arc<dyn Source>,
    layout: Layout,
    before: Vec<Node>,
    wanted: Fields,
}

/// Offers each group op of a plan the rows that come to it.
pub(super) fn offer(plan: &Plan) {
    let nodes: Vec<_> = plan.ops().cloned().collect();
    for (at, node) in nodes.iter().enumerate() {
        if let Action::Group(op) = &node.action {
            op.offer(&|| Spares {
                source: Arc::clone(&plan.source),
                layout: plan.layout.clone(),
                before: nodes[..at].into(),
                wanted: plan.wanted.clone(),
            });
        }
    }
}

impl Spares {
    /// The first row at each of a few places that are spread over the source.
    pub fn spread(&self) -> Result<Vec<Record>> {
        let places: Vec<_> = match &self.layout {
            Layout::Line(units) => {
                let at = |n| units.start + crate::source::scale(units.end - units.start, n, PLACES);
                (0..PLACES).map(|n| Layout::Line(at(n)..at(n + 1))).collect()
            }
            Layout::Streams(parts) => {
                let runs = parts.chunks(parts.len().div_ceil(PLACES as usize).max(1));
                runs.map(|parts| Layout::Streams(parts.into())).collect()
            }
        };
        places.iter().filter_map(|place| self.first(place, &|_| true).transpose()).collect()
    }

    /// The first row of the source that passes `test`.
    pub fn find(&self, test: &dyn Fn(&Record) -> bool) -> Result<Option<Record>> {
        self.first(&self.layout, test)
    }

    /// Bad records are left for the run to report when it comes to them. A failure to read is an
    /// error here, since passing over it would make the rows depend on chance.
    fn first(&self, place: &Layout, test: &dyn Fn(&Record) -> bool) -> Result<Option<Record>> {
        let (source, mut tally) = (&*self.source, Tally::default());
        let found = scan(source, place, &self.wanted, |piece, _| {
            for entry in &piece.entries {
                let mut slots =
                    Vec::from_iter(decode(source, (piece, Some(entry)), &self.wanted, &mut tally));
                self.before.iter().for_each(|node| apply(node, &mut slots, outside(), &mut tally));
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
