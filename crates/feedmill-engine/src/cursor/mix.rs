//! Where a mix's lane stands.

use serde::{Deserialize, Serialize};

use super::{Geometry, Hex, LaneState};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MixState {
    /// Where each source goes on, in the order of the fingerprint's.
    pub parts: Vec<SourceCursor>,
    /// The turns that each with weight has had, unless they start afresh.
    pub drawn: Vec<u64>,
    /// What was drawn before that, and is not used up.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Vec<OpenMixChunk>,
}

/// The cursors of one source that one lane holds: its own, unless the source is idle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceCursor {
    pub salt: Hex,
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
}

/// One source, as it stood before a chunk.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourceDraw {
    pub part: usize,
    pub weight: f64,
    pub drawn: u64,
    pub at: SourceCursor,
}
