//! Where records come from, as the engine sees it.

mod files;
mod memory;
mod mixed;
mod origins;
mod paths;
mod scan;
mod stamps;

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::{DType, Error, Fields, Place, Record, Result, wording};
use feedmill_formats::tokens::TokenFiles;
use feedmill_formats::{ContentSize, Entry, Piece, Stream, data_files};
use feedmill_storage::Object;

pub use self::memory::{Memory, digest_record};
pub use self::mixed::{MixMember, MixedFiles};
pub use self::origins::{Origin, Origins, RowOrigins};
pub use self::paths::{PathHashes, PathSample};
pub use self::scan::scan;
pub use self::stamps::{FileStamps, OpenedFiles, StampsByPath};
use crate::tally::Tally;

/// The field in which a source numbers its [classes](Source::classes).
pub const CLASS_FIELD: &str = "label";

/// A record that is read and not yet decoded: its piece, and its place in it.
pub type RawEntry<'a> = (&'a Piece, &'a Entry);

/// A record on its way through a pipeline.
#[derive(Clone, Debug)]
pub struct Row {
    /// Its fields.
    pub record: Record,
    /// Keys the row's draws. It is the same in every epoch, lane and run.
    pub id: u64,
    /// The source records that it came from.
    pub origins: Origins,
    /// The bytes of source that it stands for.
    pub weight: usize,
    /// The tokens that a packer has put into it, padding aside.
    pub tokens: usize,
    /// The runs of its tokens that are still to come, if a resumed run has given the others.
    pub rest: Option<TokenRuns>,
}

/// Runs of one document's tokens, in order. One that ends at `usize::MAX` has its end tokens too.
pub type TokenRuns = Arc<Vec<Range<usize>>>;

/// The part of a source that a pipeline reads.
#[derive(Clone, Debug)]
pub enum Layout {
    /// Units laid end to end, of which any range can be read: bytes of files, or single records.
    Line(Range<u64>),
    /// Files, or runs of their records, that are each read in order.
    Streams(Vec<StreamPart>),
}

impl Layout {
    /// A number that tells one part of a source from another.
    pub fn digest(&self) -> u64 {
        let with = |key: Key, range: &Range<u64>| key.with(range.start).with(range.end);
        match self {
            Layout::Line(units) => with(Key(0), units).0,
            Layout::Streams(parts) => {
                parts
                    .iter()
                    .fold(Key(1), |key, part| with(key.with(part.file as u64), &part.records))
                    .0
            }
        }
    }
}

/// Some or all of the records of one stream.
#[derive(Clone, Debug)]
pub struct StreamPart {
    /// The stream's index in its source.
    pub file: usize,
    /// The indexes of the records.
    pub records: Range<u64>,
    /// The stored bytes that they take; at least 1.
    pub weight: u64,
    /// Whether the stream can start at any record, without reading those before it.
    pub seeks: bool,
}

/// A set of records.
pub trait Source: Send + Sync {
    /// How the records are laid out for dealing.
    fn layout(&self) -> Layout;

    /// The same records in parts that suit a shuffle better, if their order would be costly to keep.
    fn layout_to_shuffle(&self) -> Option<Layout> {
        None
    }

    /// The mean bytes that a unit of [`Layout::Line`] holds.
    fn unit_bytes(&self) -> u64 {
        1
    }

    /// Whether a unit is a record, which can be fetched on its own.
    fn counts_records(&self) -> bool {
        false
    }

    /// How many records a block of the line should hold, for what entering it costs.
    fn block_records(&self) -> u64 {
        0
    }

    /// Whether reads wait for a network. If so, one call of `read` gets all of a window's ranges,
    /// and should fetch them side by side.
    fn is_remote(&self) -> bool {
        false
    }

    /// Whether `decode` waits for a network, so that a chunk's records are best decoded side by side.
    fn waits_to_decode(&self) -> bool {
        false
    }

    /// The name and type of the records' one field, if an entry's bytes are its little-endian items.
    fn only_field(&self) -> Option<(&str, DType)> {
        None
    }

    /// The number of records, if it is known without reading them. The line then has a unit for each,
    /// and one for each of their bytes.
    fn record_count(&self) -> Option<u64> {
        None
    }

    /// The ids end to end, if the records have no other `wanted` field but a loss mask.
    fn token_files(&self, _wanted: &Fields) -> Result<Option<Arc<TokenFiles>>> {
        Ok(None)
    }

    /// Has `id` end each document, in files of ids that do not say where their documents are.
    fn end_documents_with(&self, _id: i32) {}

    /// About how many bytes a record has, if that is known without reading any.
    fn mean_record_bytes(&self) -> Option<u64> {
        None
    }

    /// What to try the steps on in place of the first records, if those may be very costly to read.
    fn stand_in(&self) -> Result<Option<Piece>> {
        Ok(None)
    }

    /// Whether its records are known to hold token ids and no text.
    fn holds_only_ids(&self) -> bool {
        false
    }

    /// The bytes of source that a record stands for, if that is not its weight.
    fn stored_bytes(&self, _piece: &Piece, entry: &Entry) -> u64 {
        entry.bytes.len() as u64
    }

    /// The records that belong to these ranges of the line, in order, ready for `wanted`.
    fn read(&self, _ranges: &[Range<u64>], _wanted: &Fields) -> Result<Vec<Piece>> {
        Err(Error::data("this source has only streams"))
    }

    /// The unit of the line at which a record starts.
    fn position(&self, _piece: &Piece, entry: &Entry) -> u64 {
        entry.offset
    }

    /// Opens one of [`Layout::Streams`], ready for `wanted`.
    fn stream(&self, _file: usize, _wanted: &Fields) -> Result<Box<dyn Stream>> {
        Err(Error::data("this source has no streams"))
    }

    /// About how many stored bytes some of a stream's records take.
    fn weigh(&self, _file: usize, _records: &Range<u64>) -> Result<u64> {
        Ok(1)
    }

    /// The stored bytes of a stream's file, and the size of its content, if that can be told.
    fn content_size(&self, _file: usize) -> Result<Option<(u64, ContentSize)>> {
        Ok(None)
    }

    /// A record's `wanted` fields, and perhaps others. An error makes it a bad record, unless
    /// [`feedmill_formats::fatal`] marks it.
    fn decode(&self, at: RawEntry, wanted: &Fields, tally: &mut Tally) -> Result<Row>;

    /// A hash of a record's content.
    fn digest(&self, piece: &Piece, entry: &Entry) -> u64;

    /// The file and the line of a record.
    fn locate(&self, origin: Origin) -> Place;

    /// The name and the size of each file, with names that stay the same when the folder moves.
    fn listing(&self) -> Vec<(String, u64)>;

    /// The length of the listing.
    fn file_count(&self) -> usize {
        self.listing().len()
    }

    /// The names of the classes that `label` numbers, if folders give them.
    fn classes(&self) -> &[String] {
        &[]
    }

    /// What the source is, in a few words.
    fn describe(&self) -> String;
}

impl Origin {
    /// The origin of one entry of a piece.
    pub fn of(piece: &Piece, entry: &Entry) -> Origin {
        let numbered = entry.line != 0;
        Origin {
            file: piece.file as u32,
            numbered,
            at: if numbered { entry.line } else { entry.offset },
        }
    }
}

impl Row {
    /// A row that stands for no bytes of source, and has not been packed.
    #[inline]
    pub fn new(record: Record, id: u64, origins: Origins) -> Row {
        Row { record, id, origins, weight: 0, tokens: 0, rest: None }
    }

    /// A record as it leaves its source.
    pub fn read(record: Record, piece: &Piece, entry: &Entry) -> Row {
        let origins = smallvec::smallvec![Origin::of(piece, entry)];
        Row { weight: entry.bytes.len(), ..Row::new(record, record_id(piece, entry), origins) }
    }
}

/// `value * numerator / denominator`, without overflow.
pub fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    let exact = u128::from(value) * u128::from(numerator) / u128::from(denominator.max(1));
    exact.try_into().unwrap_or(u64::MAX)
}

/// The id that keys a source record's draws.
pub fn record_id(piece: &Piece, entry: &Entry) -> u64 {
    Key(piece.file as u64).with(entry.offset).0
}

/// The deepest folder that holds all of `objects`.
pub fn common_folder<'a>(objects: impl IntoIterator<Item = &'a Object>) -> &'a Path {
    let parents = objects.into_iter().map(|object| object.path.parent().unwrap_or(Path::new("")));
    data_files::common_ancestor(parents)
}

/// A file's name below `folder`.
pub fn name_in(folder: &Path, object: &Object) -> String {
    object.path.strip_prefix(folder).unwrap_or(&object.path).to_string_lossy().into()
}

/// [`Source::listing`] for these files.
pub fn listing<'a>(objects: impl Iterator<Item = &'a Object> + Clone) -> Vec<(String, u64)> {
    let folder = common_folder(objects.clone());
    objects.map(|object| (name_in(folder, object), object.size)).collect()
}

/// [`Source::describe`] for these files, which hold `format`.
pub fn describe<'a>(mut objects: impl Iterator<Item = &'a Object> + Clone, format: &str) -> String {
    let bytes = wording::count(objects.clone().map(|object| object.size).sum(), "byte");
    let which = match (objects.clone().count(), objects.next()) {
        (1, Some(only)) => only.path.display().to_string(),
        (files, _) => wording::count(files as u64, "file"),
    };
    format!("{which} ({format}; {bytes})")
}
