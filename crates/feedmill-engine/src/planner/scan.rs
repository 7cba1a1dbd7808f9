//! Finds the nth record of a source, for a `take` or `skip` that counts in file order.

use std::ops::ControlFlow;

use feedmill_core::{Fields, Result};
use feedmill_formats::Piece;
use feedmill_op::source::{Layout, Source, StreamPart, scan};
use feedmill_op::{Node, Tally};

use crate::execute::{Scope, Slot, apply, decode};
use crate::options::{OnError, Options};

/// The part of `layout` that `take(n)` or `skip(n)` leaves, counting the records that pass `ops`.
pub(super) fn narrow(
    source: &dyn Source,
    layout: Layout,
    ops: &[Node],
    (takes, n): (bool, u64),
    options: &Options,
) -> Result<Layout> {
    // What is skipped is never read again, so its faults must be raised here.
    let raises = !takes && options.errors == OnError::Raise;
    let (wanted, mut tally, mut left) = (Node::needs(ops, Fields::NONE), Tally::default(), n);
    let find = |piece: &Piece, (part, first): (usize, u64)| {
        options.poll_interrupt()?;
        for (index, entry) in (first..).zip(&piece.entries) {
            if !ops.is_empty() {
                let mut slots =
                    Vec::from_iter(decode(source, (piece, Some(entry)), &wanted, &mut tally));
                ops.iter().for_each(|node| apply(node, &mut slots, Scope::outside(), &mut tally));
                match slots.pop() {
                    Some(Slot::Row(_)) => {}
                    Some(Slot::Fault(fault)) if raises || fault.fatal => {
                        return Err(fault.located(source));
                    }
                    _ => continue,
                }
            }
            left -= 1;
            if left == 0 {
                return Ok(ControlFlow::Break((
                    source.position(piece, entry) + 1,
                    part,
                    index + 1,
                )));
            }
        }
        piece.broken.clone().filter(|_| raises).map_or(Ok(ControlFlow::Continue(())), Err)
    };
    let found = if n == 0 { None } else { scan(source, &layout, &wanted, find)? };
    let Some((position, part, index)) = found else {
        return Ok(if takes == (n == 0) { Layout::Line(0..0) } else { layout });
    };
    Ok(match layout {
        Layout::Line(units) if takes => Layout::Line(units.start..position.min(units.end)),
        Layout::Line(units) => Layout::Line(position.min(units.end)..units.end),
        Layout::Streams(mut parts) => {
            let StreamPart { file, records, seeks, .. } = parts[part].clone();
            let records = if takes { records.start..index } else { index..records.end };
            parts[part] =
                StreamPart { file, weight: source.weigh(file, &records)?.max(1), records, seeks };
            Layout::Streams(if takes { parts[..=part].into() } else { parts[part..].into() })
        }
    })
}
