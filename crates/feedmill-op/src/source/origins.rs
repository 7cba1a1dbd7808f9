//! Which source records a row came from.

use smallvec::SmallVec;

/// Which source record something came from. It becomes a [`Place`](feedmill_core::Place) only when
/// someone asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Origin {
    /// The file's index in its source.
    pub file: u32,
    /// Whether `at` is the record's number. If not, it is its offset, and lines must be counted.
    pub numbered: bool,
    /// The record's number or offset.
    pub at: u64,
}

/// The source records of one row.
pub type Origins = SmallVec<[Origin; 2]>;

/// The origins of each row of a batch. They lie end to end, so that the thread which takes the
/// batch frees them without a look at each.
#[derive(Clone, Default)]
pub struct RowOrigins {
    all: Origins,
    ends: SmallVec<[usize; 1]>,
}

impl RowOrigins {
    /// No rows yet, with room for so many.
    pub fn with_capacity(rows: usize) -> RowOrigins {
        RowOrigins { all: Origins::with_capacity(2 * rows), ends: SmallVec::with_capacity(rows) }
    }

    /// Adds a row's origins.
    #[inline]
    pub fn push(&mut self, row: impl IntoIterator<Item = Origin>) {
        row.into_iter().for_each(|origin| self.all.push(origin));
        self.ends.push(self.all.len());
    }

    /// The number of rows.
    pub fn row_count(&self) -> usize {
        self.ends.len()
    }

    /// The origins of one row.
    pub fn row(&self, at: usize) -> &[Origin] {
        &self.all[self.start(at)..self.ends[at]]
    }

    fn start(&self, at: usize) -> usize {
        at.checked_sub(1).map_or(0, |before| self.ends[before])
    }

    /// The origins of each row.
    pub fn rows(&self) -> impl Iterator<Item = &[Origin]> {
        (0..self.row_count()).map(|at| self.row(at))
    }

    /// The first row's first origin.
    pub fn first(&self) -> Option<Origin> {
        self.all.first().copied()
    }

    /// The origins of all rows together.
    pub fn pooled(self) -> Origins {
        self.all
    }

    /// Numbers the files from `first` on, as a mix or stages do.
    pub fn renumber_files(&mut self, first: u32) {
        self.all.iter_mut().for_each(|origin| origin.file += first);
    }

    /// Leaves the rows from `first` on without any.
    pub fn clear_from(&mut self, first: usize) {
        let kept = self.start(first.min(self.row_count()));
        self.all.truncate(kept);
        self.ends.iter_mut().skip(first).for_each(|end| *end = kept);
    }
}

impl<R: IntoIterator<Item = Origin>> FromIterator<R> for RowOrigins {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> RowOrigins {
        let mut origins = RowOrigins::default();
        rows.into_iter().for_each(|row| origins.push(row));
        origins
    }
}
