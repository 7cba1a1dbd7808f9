//! Chooses the sizes of blocks, windows and groups, from the data and the pipeline alone.

use std::ops::ControlFlow;

use feedmill_core::{Fields, Result};
use feedmill_op::source::{Layout, Source, scan};
use feedmill_op::{Action, BatchSettings, Node};
use feedmill_storage::fetch_all;

use crate::cursor::Geometry;

/// The default shuffle window.
const WINDOW_BYTES: u64 = 32 << 20;

/// It holds no more than about this many records, since each takes memory of its own.
const WINDOW_RECORDS: u64 = 1 << 19;

/// What is read at a time when the order does not matter.
const UNSHUFFLED_BYTES: u64 = 4 << 20;

/// A window of records that are fetched singly holds at least this many, however large they are.
const SINGLE_RECORDS: u64 = 32;

/// A window is filled from about this many blocks.
const BLOCKS_A_WINDOW: u64 = 128;

/// The least bytes in a group, and its bytes for each token of a row. At 4.5 bytes a token that is
/// 220 rows or more, so that the one short row of a group wastes about 0.2%.
const GROUP_BYTES: (u64, u64) = (1 << 20, 1024);

/// Under a budget of tokens, a group holds about so many batches, at so many bytes a token. Its rows
/// are sorted by length, so the more there are, the less padding they need.
const GROUP_BATCHES: u64 = 64;
const TOKEN_BYTES: u64 = 4;

/// The least and the most compressed files that fill a window.
const STREAMS: [usize; 2] = [4, 16];

pub(super) fn choose(
    source: &dyn Source,
    layout: &Layout,
    nodes: &[Node],
    gathers: bool,
) -> Result<Geometry> {
    let (mut group, mut shuffle) = (None, None);
    for node in nodes {
        match &node.action {
            Action::Pack(op) => group = group.max(Some(op.row_length() as u64 * GROUP_BYTES.1)),
            Action::Batch(BatchSettings { budget: Some(budget), .. }) => {
                // Rows in memory have been tokenized as a rule, and take more bytes than their text.
                let token = if source.counts_records() { 4 * TOKEN_BYTES } else { TOKEN_BYTES };
                let batch = budget.tokens as u64 * token;
                group = group.max(Some((GROUP_BATCHES * batch).min(WINDOW_BYTES).max(4 * batch)));
            }
            &Action::Shuffle { buffer, files, .. } => shuffle = shuffle.max(Some((buffer, files))),
            _ => {}
        }
    }
    let least_window = group.map_or(1, |group| group.max(GROUP_BYTES.0));
    let group = least_window.max(GROUP_BYTES.0);
    let unit = source.unit_bytes();
    let (window, least_block) = match shuffle {
        Some((Some(records), _)) => {
            let record = mean_record(source, layout)?;
            // Records that are fetched singly are permuted as a whole, whatever the window holds.
            let window = match source.counts_records() {
                true => records.min((WINDOW_BYTES / unit).max(SINGLE_RECORDS)),
                false => records.saturating_mul(record),
            };
            (window.max(least_window / unit), record * source.block_records().max(1) / unit)
        }
        // Groups end with their window, so what a filter leaves of a small one would pack badly.
        None if !gathers => ((UNSHUFFLED_BYTES.max(4 * group) / unit).max(SINGLE_RECORDS), 1),
        _ => {
            let record = mean_record(source, layout)?;
            let bytes = WINDOW_BYTES.min(WINDOW_RECORDS.saturating_mul(record)).max(4 * group);
            ((bytes / unit).max(SINGLE_RECORDS), (record * source.block_records()).max(4096))
        }
    };
    let length = if let Layout::Line(units) = layout { units.end - units.start } else { 0 };
    // Small data is cut finer, so that a lane's share of it changes from epoch to epoch too.
    let block = (window / BLOCKS_A_WINDOW).min(length / 256).max(least_block).min(length / 16);
    let streams =
        shuffle.map_or([1, 1], |(_, files)| files.map_or(STREAMS, |files| [files.min(1024); 2]));
    let block = if source.counts_records() { 1 } else { block.max(1) };
    Ok(Geometry { block, window: window.clamp(1, 1 << 55), group, streams, mends_rows: true })
}

/// The mean bytes of a record, from samples spread over the source.
fn mean_record(source: &dyn Source, layout: &Layout) -> Result<u64> {
    const SAMPLES: u64 = 16;
    let samples: Vec<_> = match layout {
        Layout::Line(units) => {
            let start = |sample| units.start + (units.end - units.start) / SAMPLES * sample;
            let end = |sample| if sample == SAMPLES { units.end } else { start(sample) };
            (0..SAMPLES).map(|sample| Layout::Line(start(sample)..end(sample + 1))).collect()
        }
        Layout::Streams(parts) => {
            let spread = parts.iter().step_by(parts.len().div_ceil(SAMPLES as usize).max(1));
            spread.map(|part| Layout::Streams(vec![part.clone()])).collect()
        }
    };
    let measure = |sample: &Layout| {
        scan(source, sample, &Fields::NONE, |piece, _| {
            let bytes: u64 = piece.entries.iter().map(|entry| entry.bytes.len() as u64 + 1).sum();
            Ok(match piece.entries.len() as u64 {
                0 => ControlFlow::Continue(()),
                records => ControlFlow::Break((bytes, records)),
            })
        })
    };
    let measures = fetch_all(source.is_remote(), &samples, measure)?.into_iter().flatten();
    let (bytes, records) = measures.fold((0, 0), |sum, more| (sum.0 + more.0, sum.1 + more.1));
    Ok(bytes.div_ceil(records.max(1)).max(1))
}
