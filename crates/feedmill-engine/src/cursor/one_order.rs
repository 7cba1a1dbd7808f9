//! Where a run in the one order stands. It is the same for all lanes and ranks.

use serde::{Deserialize, Serialize};

use super::{Hex, is_zero};

/// The row that the lanes' first batch starts with. Batch `k` after it is that of lane `k % lanes`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OrderStart {
    /// The rows of the pass before it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub rows: u64,
    /// Where the run stood at its last edit. Without one, the order follows from the start of the pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<OrderPlace>,
}

/// All that a changed pipeline needs, to go on from one row of a pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OrderPlace {
    /// The rows before it.
    pub rows: u64,
    /// The batches that those made, on all ranks.
    pub batches: u64,
    /// The pipeline's sources, and after them any that it once had.
    pub sources: Vec<SourcePlace>,
}

/// How far one source has come.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourcePlace {
    #[serde(flatten)]
    pub id: SourceId,
    /// Its epoch within the pass.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub epoch: u64,
    /// How that epoch has been cut so far. It is empty at the epoch's start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<Cut>,
}

/// What tells a source from the others, across stages and edits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceId {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A hash of its files, of the tokens that are added to them, and of whether it is shuffled.
    pub data: Hex,
    /// The upper halves of the digests of its first and its last file, to know it by when files come or go.
    pub ends: Hex,
    /// Likewise of its middle file, if it has many.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub middle: u64,
    /// How many other sources had the same data when it came. It keys the order, with `data`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub twin: u64,
}

impl SourceId {
    /// Whether the file of this `digest` is one that the source is known by.
    pub fn is_known_by(&self, digest: u64) -> bool {
        [self.ends.0 >> 32, self.ends.0 & u64::from(u32::MAX), self.middle]
            .contains(&(digest >> 32))
    }
}

/// Some of an epoch's tokens, cut into rows of one length, which are then permuted.
///
/// An epoch's first cut has all of its tokens. Any other has a run of its `parent`'s rows, in their
/// permuted order. So rows of several lengths can share an epoch, and no token comes twice.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "[u64; 5]", into = "[u64; 5]")]
pub struct Cut {
    /// The index of an earlier cut.
    pub parent: usize,
    /// The parent's tokens before its own.
    pub start: u64,
    pub tokens: u64,
    /// The tokens in a row.
    pub stride: u64,
    /// How many of its rows have been handed over, or given to another cut.
    pub used: u64,
}

impl From<[u64; 5]> for Cut {
    fn from([parent, start, tokens, stride, used]: [u64; 5]) -> Cut {
        Cut { parent: parent as usize, start, tokens, stride, used }
    }
}

impl From<Cut> for [u64; 5] {
    fn from(Cut { parent, start, tokens, stride, used }: Cut) -> [u64; 5] {
        [parent as u64, start, tokens, stride, used]
    }
}

impl Cut {
    /// The tokens of the rows that are not used yet.
    pub fn tokens_left(&self) -> u64 {
        self.tokens.saturating_sub(self.used.saturating_mul(self.stride))
    }
}

impl SourcePlace {
    /// Whether its cuts lie within an epoch of so many `tokens`.
    pub fn fits(&self, tokens: u64) -> bool {
        let fits = |(at, cut): (usize, &Cut)| {
            let within = match at {
                0 => cut.tokens == tokens,
                _ => {
                    cut.parent < at
                        && cut.start.saturating_add(cut.tokens) <= self.cuts[cut.parent].tokens
                }
            };
            within
                && (1..1 << 32).contains(&cut.stride)
                && cut.used <= cut.tokens.div_ceil(cut.stride)
        };
        self.epoch < 1 << 61 && self.cuts.iter().enumerate().all(fits)
    }

    /// How many epochs of so many `tokens` it has gone through.
    pub fn epochs(&self, tokens: u64) -> f64 {
        let left: u64 = self.cuts.iter().map(Cut::tokens_left).sum();
        let done = if self.cuts.is_empty() { 0 } else { tokens.saturating_sub(left) };
        self.epoch as f64 + done as f64 / tokens as f64
    }
}

/// What a state holds of a run in the one order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OrderState {
    /// A hash of all that decides the rows, but for where they end.
    pub digest: Hex,
    /// The rows in a batch, for each stage.
    pub sizes: Vec<u64>,
    /// What `take` leaves of the batches, and of the rows.
    pub taken: [Option<u64>; 2],
    pub start: OrderStart,
    /// Where all ranks stand. A worker of a `DataLoader` knows only where its own lanes do.
    pub now: Option<OrderPlace>,
}
