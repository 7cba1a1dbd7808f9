//! Records in memory as a source: those of `from_records`, and those that `cache` has kept.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::random::{Key, hash};
use feedmill_core::{Fields, Place, Record, Result, Value, with_items, wording};
use feedmill_formats::{Entry, Piece};

use super::{Layout, MixedFiles, Origin, Origins, RawEntry, Row, Source};
use crate::tally::Tally;

const NAME: &str = "<records>";

/// Records in memory.
pub struct Memory {
    records: Arc<[Record]>,
    weights: Vec<usize>,
    mean_weight: u64,
    cached: Option<Cached>,
}

/// Where cached records came from.
struct Cached {
    source: MixedFiles,
    /// Whether the rows are only a sample of a mixture.
    sample: bool,
    /// The id, the origins and the tokens of each row.
    rows: Vec<(u64, Origins, usize)>,
}

impl Memory {
    /// Records that are their own origin.
    pub fn new(records: Arc<[Record]>) -> Memory {
        let weights: Vec<_> = records.iter().map(Record::weight).collect();
        let mean_weight = (weights.iter().sum::<usize>() / weights.len().max(1)).max(1) as u64;
        Memory { records, weights, mean_weight, cached: None }
    }

    /// Rows that were read from `source`, and go on naming it as their origin.
    pub fn cached(rows: Vec<Row>, source: Arc<dyn Source>) -> Memory {
        let mut alone = MixedFiles::default();
        alone.push(source);
        Memory::of_rows(rows, alone, false)
    }

    /// What stands for a mixture in a plan: its files, and a few of its rows for trials.
    pub fn sample(rows: Vec<Row>, source: MixedFiles) -> Memory {
        Memory::of_rows(rows, source, true)
    }

    fn of_rows(rows: Vec<Row>, source: MixedFiles, sample: bool) -> Memory {
        let split = |row: Row| (row.record, (row.id, row.origins, row.tokens));
        let (records, rows): (Vec<_>, _) = rows.into_iter().map(split).unzip();
        Memory { cached: Some(Cached { source, sample, rows }), ..Memory::new(records.into()) }
    }
}

impl Source for Memory {
    fn layout(&self) -> Layout {
        Layout::Line(0..self.records.len() as u64)
    }

    fn unit_bytes(&self) -> u64 {
        self.mean_weight
    }

    fn counts_records(&self) -> bool {
        true
    }

    fn read(&self, ranges: &[Range<u64>], _: &Fields) -> Result<Vec<Piece>> {
        let entry =
            |at: u64| Entry { offset: at, line: at + 1, bytes: 0..self.weights[at as usize] };
        let entries = ranges.iter().cloned().flatten().map(entry).collect();
        Ok(vec![Piece { entries, ..Piece::default() }])
    }

    fn decode(&self, (piece, entry): RawEntry, wanted: &Fields, _: &mut Tally) -> Result<Row> {
        let fields = self.records[entry.offset as usize].iter();
        let fields = fields.filter(|(name, _)| wanted.contains(name));
        let record = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
        let mut row = Row::read(record, piece, entry);
        if let Some(cached) = &self.cached {
            (row.id, row.origins, row.tokens) = cached.rows[entry.offset as usize].clone();
        }
        Ok(row)
    }

    fn digest(&self, _: &Piece, entry: &Entry) -> u64 {
        digest_record(&self.records[entry.offset as usize])
    }

    fn locate(&self, origin: Origin) -> Place {
        match &self.cached {
            Some(cached) => cached.source.locate(origin),
            None => Place { path: NAME.into(), position: Some(("record", origin.at)) },
        }
    }

    fn listing(&self) -> Vec<(String, u64)> {
        match &self.cached {
            Some(cached) => cached.source.listing(),
            None => vec![(NAME.into(), self.weights.iter().map(|&w| w as u64 + 1).sum())],
        }
    }

    fn file_count(&self) -> usize {
        self.cached.as_ref().map_or(1, |cached| cached.source.file_count())
    }

    fn describe(&self) -> String {
        match &self.cached {
            Some(cached) if cached.sample => cached.source.describe(),
            _ => format!("{} in memory", wording::count(self.records.len() as u64, "record")),
        }
    }
}

/// A quick hash of a record, which samples its arrays. States hold it, so it may never change.
pub fn digest_record(record: &Record) -> u64 {
    record.iter().map(|(name, value)| Key(digest(value)).named(name).0).fold(0, u64::wrapping_add)
}

fn digest(value: &Value) -> u64 {
    use feedmill_core::Element;
    match value {
        Value::Null => 0,
        Value::Bool(value) => u64::from(*value),
        Value::Int(value) => *value as u64,
        Value::Float(value) => value.to_bits(),
        Value::Text(text) => hash(text.as_bytes()),
        Value::Bytes(bytes) => hash(bytes),
        // A few items tell one array from another, and all would cost more than the pipeline.
        Value::Array(array) => with_items!(array.data(), items => {
            let sample = items.iter().step_by(items.len() / 8 + 1);
            sample.fold(Key(items.len() as u64), |key, item| key.with(item.to_f64().to_bits())).0
        }),
        Value::List(items) => items.iter().fold(Key(0), |key, item| key.with(digest(item))).0,
        Value::Record(record) => digest_record(record),
    }
}
