//! Files that store their records in blocks, as a source: Parquet, Arrow, ArrayRecord.
//!
//! Each is read in order, so that a block is decoded once. A few files are cut at their blocks into
//! many parts, for lanes and windows to draw from. Many files are parts enough, and are not opened
//! before their turn.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Error, Fields, Place, Result};
use feedmill_formats::{
    Block, BlockStream, Container, ContentSize, Entry, Piece, Stream, TfdsShard, is_fatal,
};
use feedmill_op::Tally;
use feedmill_op::source::{
    Layout, Origin, RawEntry, Row, Source, StreamPart, describe, listing, scale,
};
use feedmill_storage::{Object, fetch_all};

/// Small blocks are joined into about this many parts...
const PARTS: u64 = 256;

/// ...of no more than these stored bytes.
const PART_BYTES: u64 = 8 << 20;

/// A block that is larger than that, and than this share of the data, is cut, so that data in one
/// block still comes out mixed. Each cut costs a pass over the block's pages up to there.
const LEAST_PARTS: u64 = 16;

pub(crate) struct Blocks {
    objects: Vec<Object>,
    container: Arc<dyn Container>,
    parts: Vec<StreamPart>,
    /// The stored and the decoded bytes of each file, if all were asked for their blocks.
    sizes: Vec<Option<(u64, ContentSize)>>,
}

impl Blocks {
    /// All records of `objects`, of which there is at least one.
    pub fn new(objects: Vec<Object>, container: Arc<dyn Container>) -> Result<Blocks> {
        let indexed = if objects.len() <= container.most_indexed() { &objects[..] } else { &[] };
        let indexes =
            fetch_all(objects[0].is_remote(), indexed, |object| index(&*container, object))?;
        let total = objects.iter().map(|object| object.size).sum();
        let mut parts = Vec::new();
        for (file, object) in objects.iter().enumerate() {
            match indexes.get(file).and_then(Option::as_ref) {
                Some(blocks) => cut(file, blocks, total, &mut parts),
                None => parts.push(part(file, 0..u64::MAX, object.size)),
            }
        }
        let sizes = indexes.iter().map(|blocks| blocks.as_deref().map(sizes)).collect();
        Ok(Blocks { objects, container, parts, sizes })
    }

    /// Some records of each file, whose number of records is known already.
    pub fn of_runs(runs: Vec<TfdsShard>, container: Arc<dyn Container>) -> Blocks {
        // Records count alike, since a small shard is mostly padding.
        let stored = runs.iter().map(|(object, ..)| object.size).sum();
        let length = runs.iter().map(|(.., length)| length).sum();
        let bytes =
            |(_, records, _): &TfdsShard| scale(stored, records.end - records.start, length);
        let (total, mut parts): (u64, _) = (runs.iter().map(bytes).sum(), Vec::new());
        for (file, run) in runs.iter().enumerate() {
            let pieces = scale(bytes(run), LEAST_PARTS, total).clamp(1, LEAST_PARTS);
            parts.extend(divide(part(file, run.1.clone(), bytes(run)), pieces));
        }
        let sizes = vec![None; runs.len()];
        Blocks { objects: runs.into_iter().map(|run| run.0).collect(), container, parts, sizes }
    }
}

/// A file's blocks. A damaged one has none, and becomes one part that reports the damage in its turn.
fn index(container: &dyn Container, object: &Object) -> Result<Option<Vec<Block>>> {
    container
        .blocks(object)
        .map(Some)
        .or_else(|error| if is_fatal(&error) { Err(error) } else { Ok(None) })
}

fn sizes(blocks: &[Block]) -> (u64, ContentSize) {
    let bytes = blocks.iter().map(|block| block.content).fold(0, u64::saturating_add);
    (blocks.iter().map(|block| block.bytes).sum(), ContentSize { bytes, is_exact: true })
}

fn part(file: usize, records: Range<u64>, bytes: u64) -> StreamPart {
    StreamPart { file, records, weight: bytes.max(1), seeks: true }
}

/// Cuts a part into `pieces` with equal numbers of records.
fn divide(whole: StreamPart, pieces: u64) -> impl Iterator<Item = StreamPart> {
    let Range { start, end } = whole.records;
    let pieces = pieces.min(end - start);
    let at = move |piece| start + scale(end - start, piece, pieces);
    (0..pieces).map(move |n| part(whole.file, at(n)..at(n + 1), whole.weight / pieces))
}

/// Adds the parts of a file, out of `total` bytes in all files.
fn cut(file: usize, blocks: &[Block], total: u64, parts: &mut Vec<StreamPart>) {
    let (least, most) = ((total / PARTS).min(PART_BYTES), (total / LEAST_PARTS).max(PART_BYTES));
    let (mut records, mut bytes) = (0..0, 0);
    for (at, block) in blocks.iter().enumerate() {
        (records.end, bytes) = (records.end + block.records, bytes + block.bytes);
        if bytes >= least || at + 1 == blocks.len() {
            parts.extend(divide(part(file, records.clone(), bytes), bytes.div_ceil(most).max(1)));
            (records.start, bytes) = (records.end, 0);
        }
    }
}

impl Source for Blocks {
    fn layout(&self) -> Layout {
        Layout::Streams(self.parts.clone())
    }

    fn is_remote(&self) -> bool {
        self.objects.first().is_some_and(Object::is_remote)
    }

    fn stream(&self, file: usize, wanted: &Fields) -> Result<Box<dyn Stream>> {
        let (container, object) = (Arc::clone(&self.container), self.objects[file].clone());
        Ok(Box::new(BlockStream::new(container, file, object, wanted.clone())))
    }

    fn weigh(&self, file: usize, records: &Range<u64>) -> Result<u64> {
        let length = self.stream(file, &Fields::NONE)?.length()?.unwrap_or(u64::MAX);
        let taken = records.end.min(length).saturating_sub(records.start);
        Ok(scale(self.objects[file].size, taken, length))
    }

    fn content_size(&self, file: usize) -> Result<Option<(u64, ContentSize)>> {
        if let Some(known) = self.sizes.get(file) {
            return Ok(*known);
        }
        let object = &self.objects[file];
        Ok(index(&*self.container, object)?.map(|blocks| (object.size, sizes(&blocks).1)))
    }

    fn decode(&self, (piece, entry): RawEntry, wanted: &Fields, _: &mut Tally) -> Result<Row> {
        let rows = piece.rows.as_ref().ok_or_else(|| Error::data("the block is missing"))?;
        Ok(Row::read(rows.decode(entry.offset, wanted)?, piece, entry))
    }

    fn digest(&self, piece: &Piece, entry: &Entry) -> u64 {
        piece.rows.as_ref().map_or(0, |rows| rows.digest(entry.offset))
    }

    fn locate(&self, Origin { file, at, .. }: Origin) -> Place {
        Place { path: self.objects[file as usize].path.clone(), position: Some(("record", at)) }
    }

    fn listing(&self) -> Vec<(String, u64)> {
        listing(self.objects.iter())
    }

    fn file_count(&self) -> usize {
        self.objects.len()
    }

    fn describe(&self) -> String {
        describe(self.objects.iter(), &self.container.describe())
    }
}
