//! Reads `.npy` files: the shards of a written data set, or plain arrays, a record a row.
//!
//! A shard's records lie on a line, each as long as its values and one byte more. A record belongs
//! to the range that holds its start, so shares are even in bytes however the lengths vary.

use std::collections::HashMap;
use std::ops::Range;

use feedmill_core::{DType, Error, Fields, Name, Record, Result, Value};
use feedmill_storage::{Object, RangeReader, fetch_all};

use crate::items::ItemType;
use crate::npy_header::{HEADER_BYTES, ItemLayout, MOST_HEADER_BYTES, parse};
use crate::piece::{Entry, Piece};
use crate::tokens::{IdType, TokenFile, TokenFiles};
use crate::write::npy::{endings, stored_type};
use crate::write::{self, ShardField, Written};

/// The field that a plain array's rows become.
const PLAIN_FIELD: &str = "array";

/// Strips of a Fortran array that are up to this long share their reads.
const SHORT_STRIP: u64 = 256 << 10;

/// Some records, with a file or two for each field.
pub struct NpyShard {
    records: u64,
    columns: Vec<NpyColumn>,
    /// See [`write::Shard::marks`].
    marks: Vec<u64>,
}

struct NpyColumn {
    name: Name,
    layout: ItemLayout,
    values: Object,
    /// The shape of what lies along the file's first axis.
    row: Vec<usize>,
    row_bytes: u64,
    /// Which rows each record has. Without it, a record has one.
    offsets: Option<Object>,
}

fn damaged(object: &Object, cause: &str) -> Error {
    Error::data(format!("the file is damaged: {cause}")).in_file(&object.path)
}

impl NpyColumn {
    fn new(name: &str, layout: ItemLayout, row: Vec<usize>, values: Object) -> NpyColumn {
        let item_bytes = layout.items.size() as u64;
        let row_bytes = row.iter().fold(item_bytes, |all, &n| all.saturating_mul(n as u64));
        NpyColumn { name: name.into(), layout, values, row, row_bytes, offsets: None }
    }

    fn bytes(&self) -> u64 {
        self.values.size.saturating_sub(self.layout.start)
    }

    /// Checks the files' sizes against the number of records.
    fn checked(self, records: u64) -> Result<NpyColumn> {
        let offsets =
            records.saturating_add(1).saturating_mul(8).saturating_add(HEADER_BYTES as u64);
        let (file, fits) = match &self.offsets {
            None => (&self.values, self.row_bytes.checked_mul(records) == Some(self.bytes())),
            Some(file) => (file, file.size == offsets),
        };
        if fits { Ok(self) } else { Err(damaged(file, "its size does not fit its shape")) }
    }

    /// Where among the items' bytes each of `records` starts, and the last one ends.
    fn bounds(&self, records: &Range<u64>) -> Result<Vec<u64>> {
        let Some(file) = &self.offsets else {
            return Ok((records.start..=records.end).map(|at| at * self.row_bytes).collect());
        };
        let at = |record: u64| HEADER_BYTES as u64 + 8 * record;
        let stored = file.read(at(records.start)..at(records.end + 1))?;
        let rows = stored.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
        let bounds: Vec<_> = rows.map(|rows| rows.saturating_mul(self.row_bytes)).collect();
        let fits = bounds.is_sorted() && bounds.last().is_some_and(|&end| end <= self.bytes());
        if fits { Ok(bounds) } else { Err(damaged(file, "its offsets do not fit the values")) }
    }

    /// The items of some whole rows, little-endian and row by row. `bytes` counts them that way.
    fn read(&self, bytes: Range<u64>) -> Result<Vec<u8>> {
        let ItemLayout { start, is_fortran, .. } = self.layout;
        let mut items = match is_fortran {
            true => self.gather(bytes.start / self.row_bytes..bytes.end / self.row_bytes)?,
            false => self.values.read(start + bytes.start..start + bytes.end)?,
        };
        if self.layout.is_big_endian {
            items.chunks_exact_mut(self.layout.items.size()).for_each(<[u8]>::reverse);
        }
        Ok(items)
    }

    /// The items of `rows` of an array in Fortran order, which stores each place in a row as a
    /// strip through all rows.
    fn gather(&self, rows: Range<u64>) -> Result<Vec<u8>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let (row_bytes, size) = (self.row_bytes, self.layout.items.size());
        let strips = row_bytes / size as u64;
        let strip_bytes = self.bytes() / strips;
        let mut file = match strip_bytes > SHORT_STRIP {
            true => RangeReader::sparse(&self.values),
            false => RangeReader::dense(&self.values, self.values.size),
        };
        let mut items = vec![0; ((rows.end - rows.start) * row_bytes) as usize];
        for strip in 0..strips {
            let at = |row: u64| self.layout.start + strip * strip_bytes + row * size as u64;
            let stored = file.get(at(rows.start)..at(rows.end));
            let stored = stored.map_err(|error| error.in_file(&self.values.path))?;
            let step = |(place, rest), &axis| (place * axis + rest % axis, rest / axis);
            let (place, _) = self.row.iter().fold((0, strip as usize), step);
            for (row, item) in items.chunks_exact_mut(row_bytes as usize).zip(stored.chunks(size)) {
                row[place * size..][..size].copy_from_slice(item);
            }
        }
        Ok(items)
    }

    fn value(&self, bytes: &[u8]) -> Value {
        let (row, items) = (&self.row, self.layout.items);
        let rows = || bytes.len().checked_div(self.row_bytes as usize).unwrap_or(0);
        match (&self.offsets, &row[..]) {
            (Some(_), []) => items.value(&[rows()], bytes),
            (Some(_), _) => items.value(&[&[rows()], &row[..]].concat(), bytes),
            (None, _) => items.value(row, bytes),
        }
    }
}

impl NpyShard {
    /// A plain array, each row of which is a record.
    pub fn plain(object: &Object) -> Result<NpyShard> {
        let head = parse(&object.read(0..MOST_HEADER_BYTES)?);
        let (layout, shape) = head.map_err(|error| error.in_file(&object.path))?;
        let Some((&records, row)) = shape.split_first().filter(|(_, row)| !row.contains(&0)) else {
            return Err(Error::data("the array has no rows with items").in_file(&object.path));
        };
        let column = NpyColumn::new(PLAIN_FIELD, layout, row.into(), object.clone());
        let records = records as u64;
        Ok(NpyShard { records, columns: vec![column.checked(records)?], marks: Vec::new() })
    }

    /// The shards of a data set in `.npy`.
    pub fn all_of(written: &Written) -> Result<Vec<NpyShard>> {
        let shards = written.manifest.shards.iter().zip(&written.shards);
        let fields = &written.manifest.fields;
        shards.map(|(shard, files)| NpyShard::written(fields, shard, files)).collect()
    }

    fn written(fields: &[ShardField], shard: &write::Shard, files: &[Object]) -> Result<NpyShard> {
        let misfit = || Error::data("the manifest is damaged: its fields do not fit its shards");
        let write::Shard { records, marks, .. } = shard;
        let named = shard.files.iter().zip(files);
        let by_ending: HashMap<_, _> = named
            .filter_map(|(file, object)| Some((file.name.split_once('.')?.1, object)))
            .collect();
        let column = |ShardField { name, kind }: &ShardField| {
            let [values, offsets] =
                endings(name).map(|ending| by_ending.get(&*ending).map(|&file| file.clone()));
            let (values, (dtype, shape)) = values.zip(stored_type(kind)).ok_or_else(misfit)?;
            let row: Option<_> = shape.into_iter().skip(offsets.is_some().into()).collect();
            let row = row.ok_or_else(misfit)?;
            let column = NpyColumn::new(name, ItemLayout::written(dtype), row, values);
            NpyColumn { offsets, ..column }.checked(*records)
        };
        let columns: Vec<_> = fields.iter().map(column).collect::<Result<_>>()?;
        let marks_fit = marks.is_sorted() && marks.last().is_none_or(|last| last <= records);
        if columns.is_empty() || !marks_fit || *records >= 1 << 48 {
            return Err(misfit());
        }
        Ok(NpyShard { records: *records, columns, marks: marks.clone() })
    }

    /// The file of the first field, which stands for the shard in messages.
    pub fn object(&self) -> &Object {
        &self.columns[0].values
    }

    /// All of the shard's files.
    pub fn objects(&self) -> impl Iterator<Item = &Object> + Clone {
        self.columns.iter().flat_map(|column| [&column.values].into_iter().chain(&column.offsets))
    }

    /// The name and type of the only field, if there is just one and each record is a flat run.
    pub fn only_field(&self) -> Option<(&str, DType)> {
        let [NpyColumn { name, layout, row, offsets: Some(_), .. }] = &self.columns[..] else {
            return None;
        };
        let ItemType::Plain(dtype) = layout.items else { return None };
        row.is_empty().then_some((name, dtype))
    }

    /// The field `name` of `shards` as token files, if each record has a flat run of whole numbers there.
    pub fn token_files(shards: &[NpyShard], name: &str) -> Result<Option<TokenFiles>> {
        let open = |shard: &NpyShard| {
            let parts =
                shard.columns.iter().find(|column| column.name == name).and_then(|column| {
                    let ItemType::Plain(dtype) = column.layout.items else { return None };
                    let offsets = column.offsets.clone().filter(|_| column.row.is_empty())?;
                    Some(([column.values.clone(), offsets], IdType::new(dtype)?))
                });
            let header = HEADER_BYTES as u64;
            parts
                .map(|(files, dtype)| TokenFile::written(files, header, dtype, shard.records))
                .transpose()
        };
        let files = fetch_all(shards[0].object().is_remote(), shards, open)?;
        Ok(files.into_iter().collect::<Option<_>>().map(TokenFiles::new))
    }

    /// The name of each field.
    pub fn fields(&self) -> impl Iterator<Item = &Name> {
        self.columns.iter().map(|column| &column.name)
    }

    /// The number of records.
    pub fn record_count(&self) -> u64 {
        self.records
    }

    /// The length of the line that the shard's records lie on.
    pub fn extent(&self) -> u64 {
        self.columns.iter().map(NpyColumn::bytes).sum::<u64>() + self.records
    }

    /// Records among which are all that start in `range`.
    fn around(&self, range: &Range<u64>) -> Range<u64> {
        if self.columns.iter().all(|column| column.offsets.is_none()) {
            let length = self.columns.iter().map(|column| column.row_bytes).sum::<u64>() + 1;
            return range.start.div_ceil(length)..range.end.div_ceil(length);
        }
        let step = self.extent().div_ceil(self.marks.len() as u64 + 1).max(1);
        let mark = |run: u64| match run.checked_sub(1) {
            Some(at) => self.marks.get(at as usize).copied().unwrap_or(self.records),
            None => 0,
        };
        mark(range.start / step)..mark(range.end.div_ceil(step))
    }

    /// The records that start in `range` of the line. The shard is the `file`th of its source.
    pub fn read(&self, file: usize, range: &Range<u64>) -> Result<Piece> {
        let (near, remote) = (self.around(range), self.object().is_remote());
        let bounds = fetch_all(remote, &self.columns, |column| column.bounds(&near))?;
        let position =
            |at: usize| near.start + at as u64 + bounds.iter().map(|b| b[at]).sum::<u64>();
        let count = (near.end - near.start) as usize;
        let from = |start| (0..count).find(|&at| position(at) >= start).unwrap_or(count);
        let own = from(range.start)..from(range.end);
        let columns: Vec<_> = self.columns.iter().zip(&bounds).collect();
        let mut stored = fetch_all(remote, &columns, |(column, bounds)| {
            column.read(bounds[own.start]..bounds[own.end])
        })?;
        let span = |bounds: &[u64], at: usize| {
            (bounds[at] - bounds[own.start]) as usize..(bounds[at + 1] - bounds[own.start]) as usize
        };
        let entry =
            |at, bytes| Entry { offset: position(at), line: near.start + at as u64 + 1, bytes };
        // One field, as token ids have, is read straight into place.
        if let [bounds] = &bounds[..] {
            let entries = own.clone().map(|at| entry(at, span(bounds, at))).collect();
            return Ok(Piece { file, data: stored.swap_remove(0), entries, ..Piece::default() });
        }
        let mut piece = Piece { file, ..Piece::default() };
        for at in own.clone() {
            let start = piece.data.len();
            for (bounds, stored) in bounds.iter().zip(&stored) {
                let value = &stored[span(bounds, at)];
                piece.data.extend_from_slice(&value.len().to_le_bytes());
                piece.data.extend_from_slice(value);
            }
            piece.entries.push(entry(at, start..piece.data.len()));
        }
        Ok(piece)
    }

    /// The `wanted` fields in the bytes of an entry that [`NpyShard::read`] made.
    pub fn decode(&self, mut bytes: &[u8], wanted: &Fields) -> Record {
        let mut record = Record::with_capacity(self.columns.len());
        for column in &self.columns {
            let value;
            (value, bytes) = match bytes.split_first_chunk().filter(|_| self.columns.len() > 1) {
                Some((length, rest)) => rest.split_at(usize::from_le_bytes(*length)),
                None => (bytes, &[][..]),
            };
            if wanted.contains(&column.name) {
                record.set(column.name.clone(), column.value(value));
            }
        }
        record
    }
}
