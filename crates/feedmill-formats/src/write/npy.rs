//! Encodes records as `.npy` files, one for each field.
//!
//! Values of one shape are stacked. Those whose first axis varies lie end to end, and a second file
//! holds where each starts, so token ids are one flat array that NumPy can map.

use feedmill_core::{DType, Data, Error, Result, Value};

use super::{FieldType, ShardField};
use crate::npy_header::{HEADER_BYTES, header, to_bytes};

const RECORDS_PER_MARK: usize = 2048;
const MOST_MARKS: usize = 1024;

/// With more axes, a shape might not fit the header.
const MOST_AXES: usize = 8;

/// What follows the shard's name in those of a field's two files.
pub fn endings(field: &str) -> [String; 2] {
    let escape = |byte: u8| match byte {
        b'_' | b'-' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(byte).to_string(),
        _ => format!("={byte:02X}"),
    };
    let name: String = field.bytes().map(escape).collect();
    [format!("{name}.npy"), format!("{name}.offsets.npy")]
}

/// The type and the axes in which a field's values are stored.
pub fn stored_type(kind: &FieldType) -> Option<(DType, Vec<Option<usize>>)> {
    match kind {
        FieldType::Bool => Some((DType::Bool, Vec::new())),
        FieldType::Int => Some((DType::I64, Vec::new())),
        FieldType::Float => Some((DType::F64, Vec::new())),
        FieldType::Array { dtype, shape } => Some((*dtype, shape.clone())),
        FieldType::List(item) => {
            stored_type(item).map(|(dtype, axes)| (dtype, [vec![None], axes].concat()))
        }
        _ => None,
    }
}

/// The fields with lists of numbers as arrays. Refuses what is no number.
pub fn as_arrays(fields: Vec<ShardField>) -> Result<Vec<ShardField>> {
    let convert = |ShardField { name, kind }| {
        let cause = match stored_type(&kind) {
            Some((_, shape)) if shape.is_empty() => return Ok(ShardField { name, kind }),
            Some((dtype, shape)) if shape.len() <= MOST_AXES && !shape[1..].contains(&None) => {
                return Ok(ShardField { name, kind: FieldType::Array { dtype, shape } });
            }
            Some(_) => format!("`{name}` holds {kind}, and in `.npy` only the first axis can vary"),
            None => format!("`{name}` holds {kind}, and `.npy` is for numbers"),
        };
        Err(Error::recipe(cause)
            .hint("leave it out, as `keep(\"input_ids\")` does, or write Parquet"))
    };
    if fields.is_empty() {
        return Err(Error::recipe("the records have no fields"));
    }
    fields.into_iter().map(convert).collect()
}

struct NpyColumnWriter<'a> {
    name: &'a str,
    dtype: DType,
    shape: Vec<Option<usize>>,
    /// Room for the header, and the values.
    bytes: Vec<u8>,
    /// Where on the first axis each value starts, and the last one ends.
    offsets: Vec<i64>,
}

pub struct NpyWriter<'a> {
    columns: Vec<NpyColumnWriter<'a>>,
    /// The bytes before each record and after the last, with one more for each record.
    positions: Vec<u64>,
}

impl<'a> NpyWriter<'a> {
    pub fn new(fields: &'a [ShardField]) -> NpyWriter<'a> {
        let column = |ShardField { name, kind }: &'a ShardField| {
            let (dtype, shape) = stored_type(kind)?;
            let bytes = vec![0; HEADER_BYTES];
            Some(NpyColumnWriter { name, dtype, shape, bytes, offsets: vec![0] })
        };
        NpyWriter { columns: fields.iter().filter_map(column).collect(), positions: vec![0] }
    }

    /// Adds a row of conformed values.
    pub fn push(&mut self, row: Vec<Value>) -> Result<()> {
        for (column, value) in self.columns.iter_mut().zip(row) {
            let NpyColumnWriter { name, shape, bytes, offsets, .. } = column;
            let refuse = |cause: String| Error::data(cause).hint("Parquet can hold that");
            let array = value.into_array();
            let array = array.map_err(|_| refuse(format!("`{name}` is missing or null")))?;
            if !array.shape().iter().skip(1).eq(shape.iter().skip(1).flatten()) {
                let cause =
                    format!("`{name}` is {:?}, and only its first axis can vary", array.shape());
                return Err(refuse(cause));
            }
            to_bytes(array.data(), bytes);
            let length = array.shape().first().copied();
            offsets.extend(length.map(|length| offsets[offsets.len() - 1] + length as i64));
            if let Some(axis) = shape.first_mut().filter(|axis| **axis != length) {
                *axis = None;
            }
        }
        let stored = self.columns.iter().map(|column| column.bytes.len() - HEADER_BYTES);
        self.positions.push((stored.sum::<usize>() + self.positions.len()) as u64);
        Ok(())
    }

    /// Each file's ending and content, and the marks: see `Shard::marks`.
    pub fn finish(self) -> (Vec<(String, Vec<u8>)>, Vec<u64>) {
        let (records, mut files) = (self.positions.len() - 1, Vec::new());
        let count = self.columns.len();
        for NpyColumnWriter { name, dtype, shape, mut bytes, offsets } in self.columns {
            let ([values_name, offsets_name], is_ragged) = (endings(name), shape.contains(&None));
            let first = if is_ragged { offsets[records] as usize } else { records };
            let shape: Vec<_> = [first].into_iter().chain(shape.into_iter().flatten()).collect();
            bytes[..HEADER_BYTES].copy_from_slice(&header(dtype, &shape));
            files.push((values_name, bytes));
            if is_ragged {
                let mut bytes = header(DType::I64, &[offsets.len()]);
                to_bytes(&Data::I64(offsets), &mut bytes);
                files.push((offsets_name, bytes));
            }
        }
        let most_runs = if files.len() == count { 1 } else { MOST_MARKS };
        let runs = (records / RECORDS_PER_MARK).clamp(1, most_runs) as u64;
        let step = self.positions[records].div_ceil(runs);
        let mark = |run| self.positions[..records].partition_point(|&at| at < run * step) as u64;
        (files, (1..runs).map(mark).collect())
    }
}
