//! Passes an image on row by row, so that a resize reads each while it is in the first cache.

/// A consumer of the rows of an 8-bit image, from the top.
pub(crate) trait RowSink {
    /// Whether the sink needs row `y`, given the rows so far. A row that it does not may be left out.
    fn wants(&self, _y: usize) -> bool {
        true
    }

    fn take(&mut self, y: usize, row: &[u8]);

    /// Forgets the rows so far.
    fn restart(&mut self);
}
