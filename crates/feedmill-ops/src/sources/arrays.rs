//! `.npy` files as a source, with their shards laid end to end.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use feedmill_core::random::hash;
use feedmill_core::{DType, Error, Fields, Place, Result};
use feedmill_formats::npy::NpyShard;
use feedmill_formats::tokens::TokenFiles;
use feedmill_formats::write::{MANIFEST, ShardFormat, Written};
use feedmill_formats::{Entry, Piece};
use feedmill_op::Tally;
use feedmill_op::source::{Layout, Origin, RawEntry, Row, Source, describe, listing};
use feedmill_storage::{Object, fetch_all, or_nothing};

use super::line::{line_starts, within_files};
use crate::tokens::INPUT_IDS;

pub(crate) struct Arrays {
    shards: Vec<NpyShard>,
    /// Where each shard starts on the line, and the last one ends.
    starts: Vec<u64>,
}

fn is_npy(object: &Object) -> bool {
    object.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

impl Arrays {
    /// The source for `objects`, if they are plain arrays or the shards of `written` in `.npy`.
    pub fn find(objects: &[Object], written: &[Written]) -> Result<Option<Arrays>> {
        let is_ours = |set: &&Written| set.manifest.format == ShardFormat::Npy;
        let sets = written.iter().filter(is_ours).map(NpyShard::all_of);
        let mut shards: Vec<_> = sets.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        if !shards.is_empty() {
            refuse_other_files(objects, &shards)?;
        } else if objects.iter().all(is_npy) {
            refuse_loose_shards(&objects[0])?;
            shards = fetch_all(objects[0].is_remote(), objects, NpyShard::plain)?;
        } else if 2 * objects.iter().filter(|object| is_npy(object)).count() >= objects.len()
            && let Some(other) = objects.iter().find(|object| !is_npy(object))
        {
            let error = Error::data("the file is no `.npy` file, while the others are");
            let help = "name the arrays with a glob that ends in `.npy`";
            return Err(error.in_file(&other.path).hint(help));
        } else {
            return Ok(None);
        }
        let starts = line_starts(shards.iter().map(NpyShard::extent));
        Ok(Some(Arrays { shards, starts }))
    }
}

/// Other files cannot be read along with a data set's arrays, and must not be passed over unsaid.
fn refuse_other_files(objects: &[Object], shards: &[NpyShard]) -> Result<()> {
    let own: HashSet<_> =
        shards.iter().flat_map(NpyShard::objects).map(|object| &object.path).collect();
    objects.iter().find(|o| !own.contains(&o.path)).map_or(Ok(()), |other| {
        let error = Error::data("the file is not part of the `.npy` data set that is read with it");
        Err(error.in_file(&other.path).hint("move it away, or `mix` the two"))
    })
}

/// Without their manifest, the flat ids of a data set would pass for a record each.
fn refuse_loose_shards(object: &Object) -> Result<()> {
    match or_nothing(object.find(&object.path.with_file_name(MANIFEST)))? {
        Some(_) => {
            let error = Error::data("the file is a part of a written data set");
            Err(error.in_file(&object.path).hint("name its folder"))
        }
        None => Ok(()),
    }
}

impl Source for Arrays {
    fn layout(&self) -> Layout {
        Layout::Line(0..self.starts[self.shards.len()])
    }

    fn is_remote(&self) -> bool {
        self.shards[0].object().is_remote()
    }

    fn only_field(&self) -> Option<(&str, DType)> {
        let first = self.shards[0].only_field();
        first.filter(|_| self.shards.iter().all(|shard| shard.only_field() == first))
    }

    fn token_files(&self, wanted: &Fields) -> Result<Option<Arc<TokenFiles>>> {
        let mut fields = self.shards.iter().flat_map(NpyShard::fields);
        if fields.any(|name| *name != INPUT_IDS && wanted.contains(name)) {
            return Ok(None);
        }
        Ok(NpyShard::token_files(&self.shards, &INPUT_IDS)?.map(Arc::new))
    }

    fn record_count(&self) -> Option<u64> {
        Some(self.shards.iter().map(NpyShard::record_count).sum())
    }

    fn read(&self, ranges: &[Range<u64>], _: &Fields) -> Result<Vec<Piece>> {
        let reads = within_files(&self.starts, ranges);
        fetch_all(self.is_remote(), &reads, |(at, range)| self.shards[*at].read(*at, range))
    }

    fn position(&self, piece: &Piece, entry: &Entry) -> u64 {
        self.starts[piece.file] + entry.offset
    }

    fn decode(&self, (piece, entry): RawEntry, wanted: &Fields, _: &mut Tally) -> Result<Row> {
        let record = self.shards[piece.file].decode(&piece.data[entry.bytes.clone()], wanted);
        Ok(Row::read(record, piece, entry))
    }

    fn digest(&self, piece: &Piece, entry: &Entry) -> u64 {
        hash(&piece.data[entry.bytes.clone()])
    }

    fn locate(&self, Origin { file, at, .. }: Origin) -> Place {
        let path = self.shards[file as usize].object().path.clone();
        Place { path, position: Some(("record", at)) }
    }

    fn listing(&self) -> Vec<(String, u64)> {
        listing(self.shards.iter().map(NpyShard::object))
    }

    fn describe(&self) -> String {
        describe(self.shards.iter().flat_map(NpyShard::objects), "NumPy arrays")
    }
}
