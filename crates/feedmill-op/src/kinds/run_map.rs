//! A map that takes a run of records at once, as a function in another language or process does.

use std::sync::atomic::AtomicBool;

use feedmill_core::random::Key;
use feedmill_core::{Record, Result};

/// What takes the place of one record: itself, another, several or none.
pub type Outcome = Result<Vec<Record>>;

/// The form of a [`Map`](super::Map) that the engine uses on all but single batches.
pub trait RunMap: Send + Sync {
    /// The outcome of each record, which comes with the key of its draws.
    ///
    /// It may end early once `stop` is set, or after an error of the kind `Stopped`.
    fn apply_to_run(&self, records: Vec<(Record, Key)>, stop: &AtomicBool) -> Vec<Outcome>;

    /// Whether an outcome may hold several records. Such an op also has the trait `filters`.
    fn multiplies(&self) -> bool;
}
