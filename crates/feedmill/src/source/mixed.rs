//! The files of a mixture's sources, numbered as one set.

use std::sync::Arc;

use feedmill_core::Place;
use feedmill_core::random::Key;

use super::{Origin, Row, Source};
use crate::recipe::join;

/// Each source, with the number of its first file.
#[derive(Default)]
pub(crate) struct Mixed(Vec<(u32, Arc<dyn Source>)>);

impl Mixed {
    /// Adds a source, and returns the number that its first file gets.
    pub fn push(&mut self, source: Arc<dyn Source>) -> u32 {
        let first = self.file_count() as u32;
        self.0.push((first, source));
        first
    }

    pub fn locate(&self, origin: Origin) -> Place {
        let (first, source) =
            &self.0[self.0.partition_point(|(first, _)| *first <= origin.file) - 1];
        source.locate(Origin { file: origin.file - first, ..origin })
    }

    pub fn file_count(&self) -> usize {
        self.0.last().map_or(0, |(first, last)| *first as usize + last.file_count())
    }

    pub fn listing(&self) -> Vec<(String, u64)> {
        self.0.iter().flat_map(|(_, source)| source.listing()).collect()
    }

    pub fn describe(&self) -> String {
        format!("a mix of {}", join(self.0.iter().map(|(_, source)| source.describe())))
    }
}

impl Row {
    /// A row of one source, under the id and the origins that it has in the mixture.
    pub fn in_mixture(mut self, salt: u64, first_file: u32) -> Row {
        self.origins.iter_mut().for_each(|origin| origin.file += first_file);
        Row { id: Key(salt).with(self.id).0, weight: self.record.weight(), ..self }
    }
}
