//! Takes the documents with a broken image out of their planned rows, under `errors="skip"`.
//!
//! An image is packed by its size alone, so its damage shows later. The rows are not planned anew:
//! a run that raises and one that skips must number their slots alike, for a state to fit both.

use std::collections::BTreeMap;

use feedmill_core::Error;
use feedmill_core::sequences::RowPlan;

/// A document that has left its row.
pub struct Removed {
    pub row: usize,
    pub document: usize,
    pub error: Error,
    /// Whether nothing is left of the row, so that the fault takes its slot.
    pub empties_row: bool,
}

/// Removes the `damaged` documents from `plan`, and lists them by row.
pub fn remove(plan: &mut RowPlan, mut damaged: BTreeMap<usize, Error>) -> Vec<Removed> {
    let mut removed = Vec::new();
    for row in 0..plan.row_count() {
        for document in Vec::from_iter(plan.documents(row)) {
            if let Some(error) = damaged.remove(&document) {
                plan.remove(row, document);
                removed.push(Removed { row, document, error, empties_row: plan.length(row) == 0 });
            }
        }
    }
    removed
}
