//! The kernels under `feedmill.compat.textract` that no op offers on their own.

use feedmill_page::boxes::{Bounds, rect};
use pyo3::prelude::*;

/// The first word of each chunk, and the one after its last.
#[pyfunction]
pub fn split_page(lengths: Vec<u32>, budget: usize) -> Vec<(usize, usize)> {
    let chunks = feedmill_page::split(&lengths, budget);
    chunks.into_iter().map(|words| (words.start, words.end)).collect()
}

/// The pixels under a box.
#[pyfunction]
pub fn page_rect(bounds: Bounds, width: usize, height: usize) -> [usize; 4] {
    rect(bounds, [width.max(1), height.max(1)])
}
