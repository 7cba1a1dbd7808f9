//! The plan of a run in the one order: its sources are stored tokens, and its rows are cut from them at
//! equal distances. Any row can then be worked out from its number.

use std::sync::Arc;

use feedmill_formats::tokens::TokenLine;
use feedmill_op::{Cutting, Node};

use crate::cursor::SourceId;

pub struct OneOrder {
    /// One for each of `stages`, or else one.
    pub stages: Vec<OrderedStage>,
    /// The sources of all stages, once each, with the tokens in an epoch.
    pub sources: Vec<(SourceId, u64)>,
    /// What `take` leaves of the batches of all ranks, and of the rows.
    pub taken: [Option<u64>; 2],
    /// Whether a last, short batch is left out.
    pub drops_rest: bool,
    /// Whether a source that has changed may start afresh at a resume.
    pub restarts: bool,
}

pub struct OrderedStage {
    /// The rows in a batch.
    pub size: u64,
    /// The number of the first batch after it, unless it is the last.
    pub end: Option<u64>,
    /// Whether it ends with the first source to end.
    pub stops_first: bool,
    pub parts: Vec<OrderedPart>,
}

/// One source in one stage, with the ops of all the mixes around it.
pub struct OrderedPart {
    /// Its index among the sources of all stages.
    pub source: usize,
    /// Its index among the parts of the stage's mix, where it may lie within another.
    pub branch: usize,
    /// Its part of the stage's tokens.
    pub weight: f64,
    /// Its files, in a few words.
    pub description: String,
    pub line: Arc<TokenLine>,
    /// Whether its loss mask is read.
    pub is_masked: bool,
    /// What its files' indexes start from, among those of the stage.
    pub first_file: u32,
    pub shuffled: bool,
    /// The epochs that it ends after.
    pub epochs: Option<u64>,
    pub cutting: Cutting,
    /// The ops before the packer, which pass the ids on.
    pub before: Vec<Node>,
    pub packer: Node,
    /// The maps after it that do not wait for the batch.
    pub after: Vec<Node>,
}

impl OrderedPart {
    pub fn stride(&self) -> u64 {
        self.cutting.stride as u64
    }

    /// The tokens that a full row trains on.
    pub fn row_tokens(&self) -> u64 {
        self.stride() + self.cutting.around_row.iter().map(|ids| ids.len() as u64).sum::<u64>()
    }
}
