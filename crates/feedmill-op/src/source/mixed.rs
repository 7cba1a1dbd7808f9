//! The files of a mixture's sources, numbered as one set.

use std::sync::Arc;

use feedmill_core::Place;
use feedmill_core::random::Key;

use super::{Origin, Row, Source};

/// Each source, with the number of its first file.
#[derive(Default)]
pub struct MixedFiles(Vec<(u32, Arc<dyn Source>)>);

impl MixedFiles {
    /// Adds a source, and returns the number that its first file gets.
    pub fn push(&mut self, source: Arc<dyn Source>) -> u32 {
        let first = self.file_count() as u32;
        self.0.push((first, source));
        first
    }

    pub(super) fn locate(&self, origin: Origin) -> Place {
        let (first, source) =
            &self.0[self.0.partition_point(|(first, _)| *first <= origin.file) - 1];
        source.locate(Origin { file: origin.file - first, ..origin })
    }

    pub(super) fn file_count(&self) -> usize {
        self.0.last().map_or(0, |(first, last)| *first as usize + last.file_count())
    }

    pub(super) fn listing(&self) -> Vec<(String, u64)> {
        self.0.iter().flat_map(|(_, source)| source.listing()).collect()
    }

    pub(super) fn describe(&self) -> String {
        let each: Vec<_> = self.0.iter().map(|(_, source)| source.describe()).collect();
        format!("a mix of {}", each.join(", "))
    }
}

/// What sets the rows of one source apart from the others of its mix.
#[derive(Clone, Copy)]
pub struct MixMember {
    /// Keys the source's order and draws.
    pub salt: u64,
    /// The number of its first file, among those of the whole mix.
    pub first_file: u32,
}

impl MixMember {
    /// The id that a row of the source has in the mix.
    #[inline]
    pub fn id(self, own: u64) -> u64 {
        Key(self.salt).with(own).0
    }

    /// An origin in the source, as the mix numbers it.
    #[inline]
    pub fn origin(self, own: Origin) -> Origin {
        Origin { file: own.file + self.first_file, ..own }
    }

    /// A row of the source, under the id and the origins that it has in the mix.
    pub fn row(self, mut row: Row) -> Row {
        row.origins.iter_mut().for_each(|origin| *origin = self.origin(*origin));
        Row { id: self.id(row.id), weight: row.record.weight(), ..row }
    }
}
