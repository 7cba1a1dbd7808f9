//! What `batch` asks of the engine. All that depends on a field's name comes with it.

use std::sync::Arc;

use feedmill_core::{Name, Record, Result};

use super::Map;

/// How rows become batches.
#[derive(Clone)]
pub struct BatchSettings {
    /// The rows in a batch. With a `budget` it is the most.
    pub size: usize,
    /// Set if batches are cut by their tokens.
    pub budget: Option<TokenBudget>,
    /// How a finite stream ends.
    pub remainder: Option<Remainder>,
    /// An op that gets all the rows of a batch as one `Sequences`, to even out their lengths.
    pub pad: Option<Arc<dyn Map>>,
    /// How rows become filler.
    pub filler: Filler,
}

/// What sets apart the rows that only fill up a batch, under [`Remainder::Pad`].
#[derive(Clone)]
pub struct Filler {
    /// The field that is added to say which rows are real.
    pub flag: Name,
    /// Clears that flag and takes the loss off the rows of a batch, from this one on.
    pub remove_loss: fn(&mut Record, usize),
}

/// The size of a batch, in tokens.
#[derive(Clone, Copy)]
pub struct TokenBudget {
    /// The most positions in a batch, with its padding.
    pub tokens: usize,
    /// Rows are padded to a multiple of this.
    pub multiple: usize,
    /// The tokens in a row.
    pub length: fn(&mut Record) -> Result<usize>,
}

/// What happens to a finite stream's last, short batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remainder {
    /// It is handed over.
    Keep,
    /// It is left out, and all ranks stop together.
    Drop,
    /// It is filled up, and so are the batches of a rank that has ended before the others.
    Pad,
}
