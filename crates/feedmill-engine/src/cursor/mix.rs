//! Where a lane of a mix, or of stages, stands.

use serde::{Deserialize, Serialize};

use super::{Geometry, Hex, LaneState, Share, is_zero};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MixState {
    /// Where each source goes on, in the order of the fingerprint's. Of stages, it has those begun.
    pub parts: Vec<SourceCursor>,
    /// The rows or tokens that each with weight has given, unless the turns start afresh.
    pub drawn: Vec<u64>,
    /// What was drawn before that, and is not used up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<OpenMixChunk>,
    /// Of stages, the number of the lane's next batch among those of all lanes.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub next_batch: u64,
}

/// The cursors of one source that one lane holds: its own, unless the source is idle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceCursor {
    /// Sets its order and draws apart from the other sources'. One that began alone has none.
    pub salt: Option<Hex>,
    /// The epoch that it began with, if it did so outside the mix.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_epoch: Option<u64>,
    pub geometry: Geometry,
    /// The number of lanes that the cursors belong to.
    pub lanes: usize,
    pub cursors: Vec<LaneState>,
}

/// A chunk of mixed records. It does not depend on the lane that finishes it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenMixChunk {
    pub from: Vec<SourceDraw>,
    pub records: usize,
    /// How many of the rows and bad records made from it are done with.
    pub rows: usize,
    /// What each `take` and `skip` had left before it.
    pub budgets: Vec<u64>,
    /// Where the lane's rows end, and the share of them that a rescale has left it.
    #[serde(default)]
    pub until: Option<usize>,
    #[serde(default, skip_serializing_if = "Share::is_whole")]
    pub cut: Share,
    /// The tokens in a full row, if the turns went by tokens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub row_tokens: Option<u64>,
}

/// One source, as it stood before a chunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceDraw {
    pub part: usize,
    pub weight: f64,
    pub drawn: u64,
    /// How many of the chunk's records it gave. Version 1 leaves that to the turns.
    #[serde(default)]
    pub count: Option<u64>,
    pub at: SourceCursor,
}
