//! Passes an image on row by row, so that a resize reads each while it is in the first cache.

/// What takes the rows of an 8-bit image, from the top.
pub(crate) trait Sink {
    /// Whether it needs row `y`, given all that it needed before. Others may be left out.
    fn wants(&self, _y: usize) -> bool {
        true
    }

    fn take(&mut self, y: usize, row: &[u8]);

    /// Forgets the rows so far.
    fn restart(&mut self);
}
