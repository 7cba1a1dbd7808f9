//! Chooses the sizes of blocks, windows and groups, from the data and the pipeline alone.

use std::ops::ControlFlow;

use feedmill_core::{Fields, Result};
use feedmill_op::source::{Layout, Source, scale, scan};
use feedmill_op::{Action, BatchSettings, Node};
use feedmill_storage::fetch_all;

use crate::cursor::Geometry;
use crate::plan::Geometries;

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

/// Beyond 8 MiB a group has only so many bytes for each token of a row, which wastes about 0.6%, and in a
/// rare source of a mix it may have as few as the last two numbers say.
const LONG_GROUP_BYTES: (u64, u64) = (8 << 20, 384);
const RARE_GROUP_BYTES: (u64, u64) = (256 << 10, 256);

/// The rows of a group are shuffled, so it holds this many records if a window does, however long.
const GROUP_RECORDS: u64 = 64;

/// Where images stand among tokens, a record's size says little of its tokens, and each may name files
/// to look into. So a group holds so many records, or one for each so many tokens of a row.
const IMAGE_GROUP_RECORDS: (u64, u64) = (256, 2);

/// The least and the most compressed files that fill a window. A resume decompresses each up to its
/// cursor, so beyond the least they store no more than [`OPEN_BYTES`].
const STREAMS: [usize; 2] = [4, 16];
const OPEN_BYTES: u64 = 4 << 30;

/// The least and the most of a file that the lanes which share it divide among them at a time. A window
/// should have a stripe of each open file.
const STRIPED_BYTES: (u64, u64) = (4 << 10, 2 << 20);

/// A table's rows are large from this size on. A window of the usual size holds too few of them, and a
/// reader must decode many at once. So it holds all of a local table of up to [`TABLE_BYTES`]. A larger
/// one is read at as many places as take that much, up to [`TABLE_PLACES`], into a larger window.
const LARGE_ROW_BYTES: u64 = 16 << 10;
const TABLE_BYTES: u64 = 640 << 20;
const TABLE_PLACES: u64 = 128;

/// A share of a small source has at least this many packed rows, each reckoned at so many bytes a token.
const SHARE_ROWS: u64 = 64;
const SHARE_TOKEN_BYTES: u64 = 6;

/// A source that stores less may have fewer records than there are lanes.
const TINY_BYTES: u64 = 1 << 20;

/// What the sizes depend on.
pub(super) struct Stream<'a> {
    pub source: &'a dyn Source,
    pub layout: &'a Layout,
    pub nodes: &'a [Node],
    pub gathers: bool,
    pub shuffled: bool,
    /// The epochs in a pass; `None` is endless.
    pub epochs: Option<u64>,
    /// Whether a `take` or `skip` counts rows.
    pub counts_rows: bool,
}

/// What the steps ask for.
#[derive(Default)]
struct Wishes {
    /// The tokens in a packer's row.
    row: Option<u64>,
    /// Whether the packer's documents list images.
    has_image_spans: bool,
    /// The bytes of a group that a budget of tokens needs.
    budget: Option<u64>,
    /// The `buffer` and the `files` of a shuffle.
    shuffle: Option<(Option<u64>, Option<usize>)>,
}

impl Stream<'_> {
    pub fn choose(&self) -> Result<Geometries> {
        let wishes = self.wishes();
        let is_tiny = self.stored_bytes() < TINY_BYTES && self.epochs != Some(1);
        let record = match self.shuffled || self.gathers || is_tiny || wishes.has_image_spans {
            true => Some(mean_record(self.source, self.layout)?),
            false => None,
        };
        let (row, unit) = (wishes.row.unwrap_or(0), self.source.unit_bytes());
        let group_of = |bytes: u64| bytes.max(wishes.budget.unwrap_or(0)).max(GROUP_BYTES.0);
        let first_group = group_of(row * GROUP_BYTES.1);
        let first = self.sized(&wishes, record, first_group, 4 * first_group);

        let of_rows = (row * GROUP_BYTES.1).min(LONG_GROUP_BYTES.0.max(row * LONG_GROUP_BYTES.1));
        let of_records =
            record.filter(|_| self.shuffled && row > 1).map_or(0, |bytes| GROUP_RECORDS * bytes);
        let group = match record.filter(|_| wishes.has_image_spans) {
            Some(bytes) => {
                let records = IMAGE_GROUP_RECORDS.0.max(row / IMAGE_GROUP_RECORDS.1);
                (bytes * records).min(WINDOW_BYTES)
            }
            None => group_of(of_rows.max(of_records.min(WINDOW_BYTES))),
        };
        let mut usual =
            self.sized(&wishes, record, group, (4 * group).min(WINDOW_BYTES).max(group));
        if let (Some((buffer, None)), Layout::Streams(parts)) = (wishes.shuffle, self.layout) {
            let affordable = scale(parts.len() as u64, OPEN_BYTES, self.stored_bytes()) as usize;
            let seeks = parts.iter().all(|part| part.seeks);
            usual.streams =
                [if seeks { STREAMS[1] } else { affordable.clamp(STREAMS[0], STREAMS[1]) }; 2];
            let is_large =
                record > Some(LARGE_ROW_BYTES) && wishes.row.is_none() && buffer.is_none();
            if seeks
                && is_large
                && let Some(content) = self.content_bytes()?
            {
                let is_whole = content <= TABLE_BYTES && !self.source.is_remote();
                usual.window = if is_whole { content.max(WINDOW_BYTES) } else { 4 * WINDOW_BYTES };
                let places = scale(parts.len() as u64, TABLE_BYTES, content).min(TABLE_PLACES);
                usual.streams = [STREAMS[1].max(places as usize); 2];
            }
        }
        let is_in_files = matches!(self.layout, Layout::Streams(_));
        if is_in_files {
            usual.block =
                (usual.window / STREAMS[1] as u64).clamp(STRIPED_BYTES.0, STRIPED_BYTES.1);
        }
        usual.strata = if self.shuffled || self.epochs.is_none() {
            STREAMS[1].max(usual.streams[1])
        } else {
            1
        };
        usual.least_share = match record {
            _ if self.epochs == Some(1) || self.counts_rows => [0, 0],
            _ if row > 1 => [SHARE_ROWS, (row * SHARE_TOKEN_BYTES).div_ceil(unit)],
            _ if self.source.counts_records() => [1, 1],
            Some(record) if self.has_sizes()? => [1, 2 * record],
            _ => [0, 0],
        };

        let rare = RARE_GROUP_BYTES
            .0
            .max(row * RARE_GROUP_BYTES.1)
            .max(wishes.budget.unwrap_or(0))
            .max(if wishes.has_image_spans { group / 4 } else { 0 })
            .min(group);
        let (buffer, files) = wishes.shuffle.unwrap_or_default();
        let least = Geometry {
            block: match is_in_files {
                true => usual.block,
                false => RARE_GROUP_BYTES.0 / 4 + record.unwrap_or(0) * self.source.block_records(),
            },
            window: if buffer.is_some() { usual.window } else { (rare / unit).max(SINGLE_RECORDS) },
            group: rare,
            streams: if files.is_some() { usual.streams } else { [1, 1] },
            ..usual
        };
        let record = record.filter(|_| !self.source.counts_records()).map_or(0, |it| it / unit);
        Ok(Geometries { usual, least, first, record })
    }

    fn wishes(&self) -> Wishes {
        let mut wishes = Wishes::default();
        for node in self.nodes {
            match &node.action {
                Action::Pack(op) => {
                    wishes.row = wishes.row.max(Some(op.row_length() as u64));
                    wishes.has_image_spans |= node.schema.has_image_spans;
                }
                Action::Batch(BatchSettings { budget: Some(budget), .. }) => {
                    // Rows in memory have been tokenized as a rule, and take more bytes than their text.
                    let token =
                        if self.source.counts_records() { 4 * TOKEN_BYTES } else { TOKEN_BYTES };
                    let batch = budget.tokens as u64 * token;
                    wishes.budget = Some((GROUP_BATCHES * batch).min(WINDOW_BYTES).max(4 * batch));
                }
                &Action::Shuffle { buffer, files, .. } => {
                    wishes.shuffle = wishes.shuffle.max(Some((buffer, files)))
                }
                _ => {}
            }
        }
        wishes
    }

    /// The geometry in version 1's order, for records of this mean size and groups of so many bytes.
    /// By default a window holds at least `groups` bytes.
    fn sized(&self, wishes: &Wishes, record: Option<u64>, group: u64, groups: u64) -> Geometry {
        let (source, record) = (self.source, record.unwrap_or(1));
        let (unit, is_grouped) = (source.unit_bytes(), wishes.row.or(wishes.budget).is_some());
        let (window, least_block) = match wishes.shuffle {
            Some((Some(records), _)) => {
                // Records that are fetched singly are permuted as a whole, whatever the window holds.
                let window = match source.counts_records() {
                    true => records.min((WINDOW_BYTES / unit).max(SINGLE_RECORDS)),
                    false => records.saturating_mul(record),
                };
                (
                    window.max(if is_grouped { group / unit } else { 1 }),
                    record * source.block_records().max(1) / unit,
                )
            }
            // Groups end with their window, so what a filter leaves of a small one would pack badly.
            None if !self.gathers => ((UNSHUFFLED_BYTES.max(groups) / unit).max(SINGLE_RECORDS), 1),
            _ => {
                let bytes = WINDOW_BYTES.min(WINDOW_RECORDS.saturating_mul(record)).max(groups);
                ((bytes / unit).max(SINGLE_RECORDS), (record * source.block_records()).max(4096))
            }
        };
        let length =
            if let Layout::Line(units) = self.layout { units.end - units.start } else { 0 };
        // Small data is cut finer, so that a lane's share of it changes from epoch to epoch too.
        let block = (window / BLOCKS_A_WINDOW).min(length / 256).max(least_block).min(length / 16);
        Geometry {
            block: if source.counts_records() { 1 } else { block.max(1) },
            window: window.clamp(1, 1 << 55),
            group,
            streams: wishes
                .shuffle
                .map_or([1, 1], |(_, files)| files.map_or(STREAMS, |files| [files.min(1024); 2])),
            mends_rows: true,
            strata: 0,
            least_share: [0, 0],
        }
    }

    fn stored_bytes(&self) -> u64 {
        match self.layout {
            Layout::Line(units) => {
                (units.end - units.start).saturating_mul(self.source.unit_bytes())
            }
            Layout::Streams(parts) => parts.iter().map(|part| part.weight).sum(),
        }
    }

    /// About how many bytes the records take, going by the first file, if a position stands for one.
    fn content_bytes(&self) -> Result<Option<u64>> {
        let Layout::Streams(parts) = self.layout else { return Ok(Some(self.stored_bytes())) };
        let first = parts.first().map(|part| self.source.content_size(part.file)).transpose()?;
        Ok(first
            .flatten()
            .map(|(stored, content)| scale(self.stored_bytes(), content.bytes, stored)))
    }

    /// Whether a position on the line stands for a byte of a record. For pages it does not.
    fn has_sizes(&self) -> Result<bool> {
        let seeks =
            matches!(self.layout, Layout::Streams(parts) if parts.iter().any(|part| part.seeks));
        Ok(!seeks || self.content_bytes()?.is_some())
    }
}

/// The mean bytes of a record, from samples spread over the source.
fn mean_record(source: &dyn Source, layout: &Layout) -> Result<u64> {
    const SAMPLES: u64 = 16;
    if let Some(known) = source.mean_record_bytes() {
        return Ok(known.max(1));
    }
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
