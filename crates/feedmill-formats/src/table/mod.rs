//! Columnar files: Parquet and Arrow. Both decode to Arrow arrays, of which a row becomes a record.

mod arrow;
mod claims;
mod delta;
mod group;
mod levels;
mod old_writers;
mod pages;
mod parquet;
mod thrift;
mod values;

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use feedmill_core::panics::catch_quietly;
use feedmill_core::random::Key;
use feedmill_core::{Error, Fields, Limits, Name, Record, Result};

use self::arrow::Arrow;
use self::parquet::Parquet;
use crate::budget::MemoryBudget;
use crate::container::{BlockRead, Container, FileCache};
use crate::format::Format;
use crate::piece::RecordRun;

/// The key in the metadata of a list's items that says that they are the rows of one array.
pub const AXIS: &str = "feedmill.axis";

/// The reader of Parquet files if that is the `format`, and else of Arrow files.
///
/// # Errors
/// This build lacks the `tables` feature.
pub fn table_reader(format: Format, limits: Limits) -> Result<Arc<dyn Container>> {
    Ok(match format {
        Format::Parquet => Arc::new(Parquet { limits, footers: FileCache::default() }),
        _ => Arc::new(Arrow { limits, indexes: FileCache::default() }),
    })
}

/// Some rows of the columns that were wanted.
struct TableRun {
    records: Range<u64>,
    columns: Vec<(Name, ArrayRef)>,
    weight: usize,
    /// A hash of what the file says of the block.
    digest: u64,
    limits: Limits,
}

impl TableRun {
    /// The `records` of a file that `batch` holds. Without a batch, they have no fields.
    fn found(
        batch: Option<RecordBatch>,
        records: Range<u64>,
        weight: u64,
        digest: u64,
        limits: Limits,
    ) -> BlockRead {
        let columns = batch.iter().flat_map(|batch| {
            let names = batch.schema_ref().fields().iter().map(|field| field.name().into());
            names.zip(batch.columns().iter().cloned())
        });
        let weight = weight.clamp(1, 1 << 30) as usize;
        let run = TableRun { records, columns: columns.collect(), weight, digest, limits };
        BlockRead::Records(Arc::new(run))
    }
}

impl RecordRun for TableRun {
    fn records(&self) -> Range<u64> {
        self.records.clone()
    }

    fn weight(&self, _: u64) -> usize {
        self.weight
    }

    fn digest(&self, record: u64) -> u64 {
        Key(self.digest).with(record).0
    }

    fn decode(&self, record: u64, _: &Fields) -> Result<Record> {
        let row = (record - self.records.start) as usize;
        let mut budget = MemoryBudget::new(&self.limits);
        let field =
            |(name, column): &(Name, ArrayRef)| match values::value(column, row, &mut budget) {
                Ok(value) => Ok((name.clone(), value)),
                Err(error) => Err(error.within(format_args!("the column `{name}`"))),
            };
        self.columns.iter().map(field).collect::<Result<_>>().map(Record::from_fields)
    }
}

/// Calls into the Arrow crates, which meet some damage with a panic. That becomes an error about
/// `what`, as their own errors do, and is not printed.
fn guard<T, E: Display>(what: &str, call: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let cause = match catch_quietly(call) {
        Some(Ok(value)) => return Ok(value),
        Some(Err(error)) => error.to_string(),
        None => "its parts do not agree".into(),
    };
    // The crates put the name of each layer before a message.
    let cause = cause.rsplit("error: ").next().unwrap_or_default();
    Err(Error::data(format!("{what} is damaged: {cause}")))
}
