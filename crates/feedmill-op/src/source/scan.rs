//! Reads a source from its start, on the caller's thread.

use std::ops::ControlFlow;

use feedmill_core::{Fields, Result};
use feedmill_formats::Piece;

use super::{Layout, Source, StreamPart};

/// The bytes read at first. The steps then double, since a scan that has gone far may go much further.
const FIRST_STEP: u64 = 128 << 10;

/// The most bytes read at a time.
const LONGEST_STEP: u64 = 8 << 20;

/// Passes each piece to `visit`, in file order, until it breaks. For streams, it also gets the
/// index of the part and that of the piece's first record.
pub fn scan<T>(
    source: &dyn Source,
    layout: &Layout,
    wanted: &Fields,
    mut visit: impl FnMut(&Piece, (usize, u64)) -> Result<ControlFlow<T>>,
) -> Result<Option<T>> {
    match layout {
        Layout::Line(units) => {
            let (mut start, mut step) = (units.start, FIRST_STEP);
            while start < units.end {
                let range = start..units.end.min(start + (step / source.unit_bytes()).max(1));
                for piece in source.read(std::slice::from_ref(&range), wanted)? {
                    if let ControlFlow::Break(found) = visit(&piece, (0, 0))? {
                        return Ok(Some(found));
                    }
                }
                (start, step) = (range.end, (2 * step).min(LONGEST_STEP));
            }
        }
        Layout::Streams(parts) => {
            for (at, StreamPart { file, records, .. }) in parts.iter().enumerate() {
                let mut stream = source.stream(*file, wanted)?;
                while !stream.ended() && stream.records() < records.end {
                    let first = stream.records();
                    let piece = match first < records.start {
                        true => stream.pass(records.start)?,
                        false => stream.read(FIRST_STEP as usize, records.end, &|_, _| true)?,
                    };
                    if let ControlFlow::Break(found) = visit(&piece, (at, first))? {
                        return Ok(Some(found));
                    }
                }
            }
        }
    }
    Ok(None)
}
