//! What the engine hands an op beside its data.

use feedmill_core::random::{Key, Rng};

use crate::schema::Schema;
use crate::tally::Tally;

/// What a running op may use.
pub struct Context<'a> {
    /// Names the draws of this op on this record or group, in this epoch.
    pub key: Key,
    /// The counts that `stats()` reports.
    pub tally: &'a mut Tally,
    /// What is known of the fields after this op.
    pub schema: &'a Schema,
    /// For an op whose draws in one epoch depend on those in another.
    pub visit: Visit,
    /// Whether a row that would have no label is given one. A run from a state of version 1 goes on
    /// without that.
    pub mends_rows: bool,
    /// The number of the record's file in its source, for a map on single records.
    pub file: Option<u32>,
}

impl Context<'_> {
    /// This op's draws for this record or group.
    pub fn rng(&self) -> Rng {
        self.key.rng()
    }
}

/// One of the times that an op sees a record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Visit {
    /// The epoch, from 0.
    pub epoch: u64,
    /// The seed, the op's key and the record's id.
    pub parts: [u64; 3],
}

impl Visit {
    /// Names draws of this op on this record that are the same in every epoch.
    pub fn lasting_key(&self) -> Key {
        self.parts.into_iter().fold(Key(0), Key::with)
    }
}

/// What an op has noticed in the first records of a pipeline, when it is loaded.
#[derive(Default)]
pub struct Findings {
    /// Likely mistakes in the op's arguments.
    pub warnings: Vec<String>,
    /// The call that does on these records what the op did under version 1 of the state.
    pub former_call: Option<String>,
}
