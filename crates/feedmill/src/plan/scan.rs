//! Reads a source from its start, on the caller's thread: for samples, and to find the nth record.

use std::ops::ControlFlow;
use std::sync::atomic::AtomicBool;

use feedmill_core::random::Key;
use feedmill_core::{Fields, Result};
use feedmill_io::Piece;

use super::Node;
use crate::engine::{Scope, Slot, apply, decode};
use crate::options::{OnError, Options};
use crate::source::{Layout, Part, Source};
use crate::tally::Tally;

/// The bytes read at a time.
const STEP: u64 = 128 << 10;

/// The stored bytes from which the records in a compressed file are estimated.
const ESTIMATE_BYTES: u64 = 1 << 20;

/// The scope of ops that run outside any epoch.
pub(super) fn outside() -> Scope<'static> {
    static NEVER: AtomicBool = AtomicBool::new(false);
    Scope { key: Key(0), seed: 0, epoch: 0, shuffled: false, stop: &NEVER }
}

/// Passes each piece to `visit`, in file order, until it breaks. For streams, it also gets the
/// index of the part and that of the piece's first record.
pub(super) fn scan<T>(
    source: &dyn Source,
    layout: &Layout,
    mut visit: impl FnMut(&Piece, (usize, u64)) -> Result<ControlFlow<T>>,
) -> Result<Option<T>> {
    match layout {
        Layout::Line(units) => {
            let step = (STEP / source.unit_bytes()).max(1);
            for start in units.clone().step_by(step as usize) {
                for piece in
                    source.read(std::slice::from_ref(&(start..units.end.min(start + step))))?
                {
                    if let ControlFlow::Break(found) = visit(&piece, (0, 0))? {
                        return Ok(Some(found));
                    }
                }
            }
        }
        Layout::Streams(parts) => {
            for (at, Part { file, records, .. }) in parts.iter().enumerate() {
                let mut stream = source.stream(*file, u64::MAX)?;
                while !stream.ended() && stream.records() < records.end {
                    let first = stream.records().max(records.start);
                    let piece = stream
                        .read(STEP as usize, records.end, |record| record >= records.start)?;
                    if let ControlFlow::Break(found) = visit(&piece, (at, first))? {
                        return Ok(Some(found));
                    }
                }
            }
        }
    }
    Ok(None)
}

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
                ops.iter().for_each(|node| apply(node, &mut slots, outside(), &mut tally));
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
    let found = if n == 0 { None } else { scan(source, &layout, find)? };
    let Some((position, part, index)) = found else {
        return Ok(if takes == (n == 0) { Layout::Line(0..0) } else { layout });
    };
    Ok(match layout {
        Layout::Line(units) if takes => Layout::Line(units.start..position.min(units.end)),
        Layout::Line(units) => Layout::Line(position.min(units.end)..units.end),
        Layout::Streams(mut parts) => {
            let Part { file, records, .. } = parts[part].clone();
            let records = if takes { records.start..index } else { index..records.end };
            parts[part] = Part { file, weight: weigh(source, file, &records)?, records };
            Layout::Streams(if takes { parts[..=part].into() } else { parts[part..].into() })
        }
    })
}

/// About how many stored bytes some of a compressed file's records take.
fn weigh(source: &dyn Source, file: usize, records: &std::ops::Range<u64>) -> Result<u64> {
    let mut stream = source.stream(file, ESTIMATE_BYTES)?;
    while !stream.ended() {
        stream.read(STEP as usize, u64::MAX, |_| false)?;
    }
    let stored = source.listing()[file].1;
    let at = |record: u64| {
        let bytes = u128::from(record) * u128::from(stored.min(ESTIMATE_BYTES))
            / u128::from(stream.records().max(1));
        bytes.min(stored.into()) as u64
    };
    Ok((at(records.end) - at(records.start)).max(1))
}
