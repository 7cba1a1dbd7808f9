//! Follows what is known of a field from step to step, to refuse a step that would misread it.

mod axes;
mod boxes;
mod holdout;
mod scales;

use feedmill_core::Result;

use super::Node;

/// Checks the order of `nodes`, and leaves out a check of records that it makes needless.
pub(super) fn check(nodes: &mut Vec<Node>) -> Result<()> {
    axes::check(nodes)?;
    scales::check(nodes)?;
    holdout::check(nodes)?;
    boxes::settle(nodes)
}
