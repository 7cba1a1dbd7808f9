//! A source whose files are in Hive's partitions, which add fields to each record.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Fields, Name, Place, Result, Value};
use feedmill_formats::data_files::Partitions;
use feedmill_formats::{Entry, Piece, Stream};
use feedmill_op::Tally;
use feedmill_op::source::{Layout, Origin, Row, Source};

pub(crate) struct Partitioned {
    source: Arc<dyn Source>,
    names: Vec<Name>,
    /// For each file, the value of each field.
    values: Vec<Vec<Value>>,
}

impl Partitioned {
    pub fn new(source: Arc<dyn Source>, partitions: Partitions) -> Partitioned {
        let path = |file| source.locate(Origin { file, numbered: true, at: 1 }).path;
        let files = 0..source.file_count() as u32;
        let values = files.map(|file| partitions.values(&path(file))).collect();
        Partitioned { source, names: partitions.names, values }
    }
}

impl Source for Partitioned {
    /// A field that the record has already is left as it is.
    fn decode(
        &self,
        piece: &Piece,
        entry: &Entry,
        wanted: &Fields,
        tally: &mut Tally,
    ) -> Result<Row> {
        let mut row = self.source.decode(piece, entry, wanted, tally)?;
        for (name, value) in self.names.iter().zip(&self.values[piece.file]) {
            if wanted.contains(name) && matches!(row.record.get(name), None | Some(Value::Null)) {
                row.record.set(name.clone(), value.clone());
            }
        }
        Ok(row)
    }

    fn layout(&self) -> Layout {
        self.source.layout()
    }

    fn layout_to_shuffle(&self) -> Option<Layout> {
        self.source.layout_to_shuffle()
    }

    fn unit_bytes(&self) -> u64 {
        self.source.unit_bytes()
    }

    fn counts_records(&self) -> bool {
        self.source.counts_records()
    }

    fn block_records(&self) -> u64 {
        self.source.block_records()
    }

    fn is_remote(&self) -> bool {
        self.source.is_remote()
    }

    fn waits_to_decode(&self) -> bool {
        self.source.waits_to_decode()
    }

    fn stored_bytes(&self, piece: &Piece, entry: &Entry) -> u64 {
        self.source.stored_bytes(piece, entry)
    }

    fn read(&self, ranges: &[Range<u64>], wanted: &Fields) -> Result<Vec<Piece>> {
        self.source.read(ranges, wanted)
    }

    fn position(&self, piece: &Piece, entry: &Entry) -> u64 {
        self.source.position(piece, entry)
    }

    fn stream(&self, file: usize, wanted: &Fields) -> Result<Box<dyn Stream>> {
        self.source.stream(file, wanted)
    }

    fn weigh(&self, file: usize, records: &Range<u64>) -> Result<u64> {
        self.source.weigh(file, records)
    }

    fn digest(&self, piece: &Piece, entry: &Entry) -> u64 {
        self.source.digest(piece, entry)
    }

    fn locate(&self, origin: Origin) -> Place {
        self.source.locate(origin)
    }

    fn listing(&self) -> Vec<(String, u64)> {
        self.source.listing()
    }

    fn file_count(&self) -> usize {
        self.source.file_count()
    }

    fn classes(&self) -> &[String] {
        self.source.classes()
    }

    fn describe(&self) -> String {
        self.source.describe()
    }
}
