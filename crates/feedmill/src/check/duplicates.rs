//! Finds exact duplicates by a 64-bit digest of each record's content, in bounded memory.
//!
//! When the table is full it keeps only the digests that end in one more zero bit. Copies have one
//! digest, so they are kept or left out together, and each that is found stands for twice as many.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use feedmill_core::Place;
use feedmill_op::source::{Origin, Source};

/// What a table of 2^23 slots holds, in about 280 MB.
const MOST_DIGESTS: usize = 7 << 20;

const MOST_EXAMPLES: usize = 100;

/// The records of a source whose content came before, in it or in an earlier source.
#[derive(Clone, Debug, Default)]
pub struct Duplicates {
    /// How many there are.
    pub records: u64,
    /// Whether that is an estimate from a sample, as it is beyond 7 million different records.
    pub estimated: bool,
    /// Some of them, each with the record that it repeats.
    pub examples: Vec<(Place, Place)>,
}

pub struct DuplicateFinder {
    /// Each digest with the source and the record that had it first.
    seen: HashMap<u64, (u32, Origin)>,
    most: usize,
    zero_bits: u32,
    sources: Vec<Arc<dyn Source>>,
    found: Duplicates,
}

impl Default for DuplicateFinder {
    fn default() -> DuplicateFinder {
        let (seen, sources, found) = Default::default();
        DuplicateFinder { seen, most: MOST_DIGESTS, zero_bits: 0, sources, found }
    }
}

impl DuplicateFinder {
    /// Says which source the next records are from.
    pub fn begin(&mut self, source: Arc<dyn Source>) {
        self.sources.push(source);
    }

    pub fn add(&mut self, digest: u64, origin: Origin) {
        if self.seen.len() >= self.most {
            self.zero_bits += 1;
            self.seen.retain(|digest, _| digest.trailing_zeros() >= self.zero_bits);
        }
        if digest.trailing_zeros() < self.zero_bits {
            return;
        }
        let source = self.sources.len() - 1;
        match self.seen.entry(digest) {
            Entry::Vacant(vacant) => _ = vacant.insert((source as u32, origin)),
            Entry::Occupied(first) => {
                self.found.records += 1 << self.zero_bits;
                if self.found.examples.len() < MOST_EXAMPLES {
                    let (theirs, first) = *first.get();
                    let first = self.sources[theirs as usize].locate(first);
                    self.found.examples.push((self.sources[source].locate(origin), first));
                }
            }
        }
    }

    /// The duplicates of the last source.
    pub fn finish(&mut self) -> Duplicates {
        Duplicates { estimated: self.zero_bits > 0, ..std::mem::take(&mut self.found) }
    }
}

#[cfg(test)]
mod tests {
    use feedmill_core::random::Key;
    use feedmill_op::source::Memory;

    use super::*;

    #[test]
    fn a_full_table_estimates_within_its_bound() {
        let mut contents = DuplicateFinder { most: 4096, ..DuplicateFinder::default() };
        contents.begin(Arc::new(Memory::new([].into())));
        // Every fifth record repeats one from long before.
        for at in 0..100_000 {
            let content = if at % 5 == 4 { at / 10 * 5 } else { at };
            contents.add(Key(0).with(content).0, Origin { file: 0, numbered: true, at });
            assert!(contents.seen.len() <= 4096);
        }
        let found = contents.finish();
        assert!(found.estimated && (18_000..22_000).contains(&found.records), "{}", found.records);
    }
}
