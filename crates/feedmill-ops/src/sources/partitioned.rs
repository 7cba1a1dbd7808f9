//! A source whose files are in Hive's partitions, which add fields to each record.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Fields, Name, Place, Result, Value};
use feedmill_formats::data_files::Partitions;
use feedmill_formats::{ContentSize, Entry, Piece, Stream};
use feedmill_op::Tally;
use feedmill_op::source::{Layout, Origin, RawEntry, Row, Source};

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

/// Implements each of these methods by calling that of `self.source`.
macro_rules! forward {
    ($(fn $name:ident(&self $(, $arg:ident: $ty:ty)*) -> $result:ty;)+) => {
        $(fn $name(&self $(, $arg: $ty)*) -> $result {
            self.source.$name($($arg),*)
        })+
    };
}

impl Source for Partitioned {
    /// A field that the record has already is left as it is.
    fn decode(&self, (piece, entry): RawEntry, wanted: &Fields, tally: &mut Tally) -> Result<Row> {
        let mut row = self.source.decode((piece, entry), wanted, tally)?;
        for (name, value) in self.names.iter().zip(&self.values[piece.file]) {
            if wanted.contains(name) && matches!(row.record.get(name), None | Some(Value::Null)) {
                row.record.set(name.clone(), value.clone());
            }
        }
        Ok(row)
    }

    forward! {
        fn layout(&self) -> Layout;
        fn layout_to_shuffle(&self) -> Option<Layout>;
        fn unit_bytes(&self) -> u64;
        fn counts_records(&self) -> bool;
        fn block_records(&self) -> u64;
        fn is_remote(&self) -> bool;
        fn waits_to_decode(&self) -> bool;
        fn stored_bytes(&self, piece: &Piece, entry: &Entry) -> u64;
        fn read(&self, ranges: &[Range<u64>], wanted: &Fields) -> Result<Vec<Piece>>;
        fn position(&self, piece: &Piece, entry: &Entry) -> u64;
        fn stream(&self, file: usize, wanted: &Fields) -> Result<Box<dyn Stream>>;
        fn weigh(&self, file: usize, records: &Range<u64>) -> Result<u64>;
        fn content_size(&self, file: usize) -> Result<Option<(u64, ContentSize)>>;
        fn digest(&self, piece: &Piece, entry: &Entry) -> u64;
        fn locate(&self, origin: Origin) -> Place;
        fn listing(&self) -> Vec<(String, u64)>;
        fn file_count(&self) -> usize;
        fn classes(&self) -> &[String];
        fn describe(&self) -> String;
    }
}
