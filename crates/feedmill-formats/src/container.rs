//! Formats that store their records in blocks and say how many each holds, so that a reader can
//! start at any record.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use feedmill_core::process::PerProcess;
use feedmill_core::wording::thousands;
use feedmill_core::{Error, Fields, Place, Result};
use feedmill_storage::{Object, is_fatal};

use crate::piece::{Entry, Piece, RecordRun};
use crate::stream::{Keep, Stream};

/// Records that are stored, and so decoded, together: a row group, a record batch, a chunk.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// How many records there are.
    pub records: u64,
    /// The bytes that they take in the file.
    pub bytes: u64,
    /// About how many they take once they are decoded.
    pub content: u64,
}

/// What reading a [`Container`] gives next.
pub enum BlockRead {
    /// The next run of records.
    Records(Arc<dyn RecordRun>),
    /// The records before this index cannot be read, for this reason. Reading goes on after them.
    Lost(u64, Error),
}

/// The runs of a file's records, with no gap between them. An error ends them.
pub type BlockReads = Box<dyn Iterator<Item = Result<BlockRead>> + Send>;

/// A format with blocks. Its errors count as damage, unless [`fatal`](crate::fatal) marks them.
pub trait Container: Send + Sync {
    /// The format, in words.
    fn describe(&self) -> String;

    /// The file's blocks, in order.
    fn blocks(&self, object: &Object) -> Result<Vec<Block>>;

    /// Up to how many files it is worth asking each for its blocks before a run.
    fn most_indexed(&self) -> usize {
        256
    }

    /// Reads `records`, whose end may lie past the file's. The runs may start before them and end
    /// after them, but where one ends and the next begins must not depend on them.
    fn open(&self, object: &Object, records: Range<u64>, wanted: &Fields) -> Result<BlockReads>;
}

/// One file of a [`Container`] as a stream. It opens the file at the first read.
pub struct BlockStream {
    container: Arc<dyn Container>,
    file: usize,
    object: Object,
    wanted: Fields,
    runs: Option<BlockReads>,
    rows: Option<Arc<dyn RecordRun>>,
    records: u64,
    offset: u64,
    ended: bool,
}

impl BlockStream {
    /// A stream of the `wanted` fields of `object`, which has the index `file` in its set.
    pub fn new(
        container: Arc<dyn Container>,
        file: usize,
        object: Object,
        wanted: Fields,
    ) -> BlockStream {
        let (runs, rows, records, offset) = (None, None, 0, 0);
        BlockStream { container, file, object, wanted, runs, rows, records, offset, ended: false }
    }

    /// Brings the next record into `rows`, unless the file ends or that record is lost.
    fn load(&mut self, end: u64) -> Result<()> {
        while self.rows.as_ref().is_none_or(|rows| rows.records().end <= self.records) {
            self.rows = None;
            self.ended = true;
            let runs = match &mut self.runs {
                Some(runs) => runs,
                none => none.insert(self.container.open(
                    &self.object,
                    self.records..end,
                    &self.wanted,
                )?),
            };
            let Some(found) = runs.next().transpose()? else { return Ok(()) };
            self.ended = false;
            match found {
                BlockRead::Records(rows) => self.rows = Some(rows),
                BlockRead::Lost(until, _) if until <= self.records => {}
                BlockRead::Lost(until, error) => {
                    let others = until.min(end) - self.records - 1;
                    self.records = until;
                    let help = format!("the next {} are lost with this record", thousands(others));
                    return Err(error.with_help((others > 0).then_some(help)));
                }
            }
        }
        Ok(())
    }
}

impl Stream for BlockStream {
    fn records(&self) -> u64 {
        self.records
    }

    fn offset(&self) -> u64 {
        self.offset
    }

    fn ended(&self) -> bool {
        self.ended
    }

    fn read(&mut self, bytes: usize, end: u64, keep: Keep) -> Result<Piece> {
        let mut piece = Piece { file: self.file, ..Piece::default() };
        let number = self.records + 1;
        if let Err(error) = self.load(end) {
            if is_fatal(&error) {
                return Err(error);
            }
            // A file that fails before its first record has failed as a whole.
            let position = self.runs.is_some().then_some(("record", number));
            piece.broken = Some(error.at(Place { path: self.object.path.clone(), position }));
        }
        let Some(rows) = &self.rows else { return Ok(piece) };
        let (stop, end) = (self.offset + bytes.max(1) as u64, end.min(rows.records().end));
        while self.records < end && self.offset < stop {
            let (at, weight) = (self.records, rows.weight(self.records));
            if keep(at, self.offset) {
                piece.entries.push(Entry { offset: at, line: at + 1, bytes: 0..weight });
            }
            self.records += 1;
            self.offset += weight as u64 + 1;
        }
        piece.rows = Some(Arc::clone(rows));
        Ok(piece)
    }

    fn prime(&mut self, end: u64) -> Result<()> {
        if self.records < end { self.load(end) } else { Ok(()) }
    }

    fn pass(&mut self, record: u64) -> Result<Piece> {
        (self.records, self.runs, self.rows) = (record, None, None);
        Ok(Piece { file: self.file, ..Piece::default() })
    }

    fn length(&self) -> Result<Option<u64>> {
        match self.container.blocks(&self.object) {
            Ok(blocks) => Ok(Some(blocks.iter().map(|block| block.records).sum())),
            Err(error) if is_fatal(&error) => Err(error),
            // The first read reports the damage.
            Err(_) => Ok(None),
        }
    }
}

/// What was learned of the files that were used last, such as their footers.
pub(crate) struct FileCache<T>(PerProcess<Mutex<VecDeque<Cached<T>>>>);

type Cached<T> = (PathBuf, Arc<T>);

impl<T> Default for FileCache<T> {
    fn default() -> Self {
        FileCache(PerProcess::new())
    }
}

impl<T> FileCache<T> {
    const MOST: usize = 32;

    pub fn get(&self, object: &Object) -> Option<Arc<T>> {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().find(|(path, _)| *path == object.path).map(|(_, found)| Arc::clone(found))
    }

    pub fn get_or(&self, object: &Object, learn: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(found) = self.get(object) {
            return Ok(found);
        }
        let learned = Arc::new(learn()?);
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.truncate(Self::MOST - 1);
        known.push_front((object.path.clone(), Arc::clone(&learned)));
        Ok(learned)
    }
}
