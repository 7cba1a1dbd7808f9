//! Encodes records as a Parquet file. An array becomes nested lists.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Float32Array, Float64Array, Int8Array, Int16Array,
    Int32Array, Int64Array, ListArray, NullArray, RecordBatch, StringArray, StructArray,
    UInt8Array, UInt16Array, UInt32Array,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use feedmill_core::{DType, Data, Error, Result, Value};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::{FieldType, ShardField, failed};
use crate::table::AXIS;

/// The bytes of values in a row group, which is what a reader's shuffle moves as one.
const GROUP_BYTES: usize = 4 << 20;

/// Arrow counts a column's bytes in 31 bits.
const MOST_RECORD_BYTES: usize = 1 << 30;

/// Refuses what Parquet cannot hold.
pub fn check(fields: Vec<ShardField>) -> Result<Vec<ShardField>> {
    fn is_hollow(kind: &FieldType) -> bool {
        match kind {
            FieldType::List(item) => is_hollow(item),
            FieldType::Record(fields) => {
                fields.is_empty() || fields.iter().any(|f| is_hollow(&f.kind))
            }
            _ => false,
        }
    }
    let cause = match fields.iter().find(|field| is_hollow(&field.kind)) {
        Some(ShardField { name, .. }) => format!("`{name}` holds a nested record without fields"),
        None if fields.is_empty() => "the records have no fields".into(),
        None => return Ok(fields),
    };
    Err(Error::recipe(format!("{cause}, which Parquet has no form for")).hint("write JSON lines"))
}

pub struct ParquetWriter<'a> {
    fields: &'a [ShardField],
    writer: Option<ArrowWriter<Vec<u8>>>,
    /// The rows of the open group, and their weight.
    rows: Vec<Value>,
    weight: usize,
}

impl<'a> ParquetWriter<'a> {
    pub fn new(fields: &'a [ShardField]) -> ParquetWriter<'a> {
        ParquetWriter { fields, writer: None, rows: Vec::new(), weight: 0 }
    }

    /// Adds a row of conformed values.
    pub fn push(&mut self, row: Vec<Value>, weight: usize) -> Result<()> {
        if weight > MOST_RECORD_BYTES {
            return Err(Error::data("the record is over 1 GiB, which is too large for Parquet"));
        }
        self.rows.push(Value::List(row));
        self.weight += weight;
        if self.weight >= GROUP_BYTES { self.end_group() } else { Ok(()) }
    }

    fn end_group(&mut self) -> Result<()> {
        let group = RecordBatch::from(structs(self.fields, std::mem::take(&mut self.rows))?);
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let settings = WriterProperties::builder().set_compression(Compression::SNAPPY);
                let writer =
                    ArrowWriter::try_new(Vec::new(), group.schema(), Some(settings.build()));
                none.insert(writer.map_err(failed)?)
            }
        };
        self.weight = 0;
        writer.write(&group).and_then(|()| writer.flush()).map_err(failed)
    }

    pub fn finish(mut self) -> Result<Vec<u8>> {
        if !self.rows.is_empty() {
            self.end_group()?;
        }
        self.writer.map_or(Ok(Vec::new()), |writer| writer.into_inner().map_err(failed))
    }
}

fn nulls(values: &[Value]) -> Option<NullBuffer> {
    let present = values.iter().map(|value| !matches!(value, Value::Null));
    Some(present.collect()).filter(|nulls: &NullBuffer| nulls.null_count() > 0)
}

/// `rows` are null, or lists with a value for each field.
fn structs(fields: &[ShardField], rows: Vec<Value>) -> Result<StructArray> {
    let (nulls, mut columns) = (nulls(&rows), vec![Vec::new(); fields.len()]);
    for row in rows {
        let mut values =
            if let Value::List(values) = row { values } else { Vec::new() }.into_iter();
        columns.iter_mut().for_each(|column| column.push(values.next().unwrap_or_default()));
    }
    let arrays = fields.iter().zip(columns).map(|(field, values)| column(&field.kind, values));
    let arrays = arrays.collect::<Result<Vec<_>>>()?;
    let describe = |(field, array): (&ShardField, &ArrayRef)| {
        arrow_schema::Field::new(&field.name, array.data_type().clone(), true)
    };
    StructArray::try_new(fields.iter().zip(&arrays).map(describe).collect(), arrays, nulls)
        .map_err(failed)
}

fn column(kind: &FieldType, values: Vec<Value>) -> Result<ArrayRef> {
    macro_rules! plain {
        ($array:ty, $variant:ident($item:pat) => $take:expr) => {{
            let take = |value| if let Value::$variant($item) = value { Some($take) } else { None };
            Arc::new(values.into_iter().map(take).collect::<$array>())
        }};
    }
    Ok(match kind {
        FieldType::Null => Arc::new(NullArray::new(values.len())),
        FieldType::Bool => plain!(BooleanArray, Bool(truth) => truth),
        FieldType::Int => plain!(Int64Array, Int(number) => number),
        FieldType::Float => plain!(Float64Array, Float(number) => number),
        FieldType::Text => plain!(StringArray, Text(text) => text),
        FieldType::Bytes => plain!(BinaryArray, Bytes(bytes) => bytes),
        FieldType::Array { dtype, shape } => arrays(*dtype, shape.len(), &values)?,
        FieldType::Record(fields) => Arc::new(structs(fields, values)?),
        FieldType::List(item) => {
            let (nulls, mut lengths, mut all) = (nulls(&values), Vec::new(), Vec::new());
            for value in values {
                let items = if let Value::List(items) = value { items } else { Vec::new() };
                lengths.push(items.len());
                all.extend(items);
            }
            lists(column(item, all)?, lengths, nulls, false)?
        }
    })
}

fn lists(
    items: ArrayRef,
    lengths: Vec<usize>,
    nulls: Option<NullBuffer>,
    is_axis: bool,
) -> Result<ArrayRef> {
    let mark = HashMap::<_, _>::from_iter(is_axis.then(|| (AXIS.to_owned(), String::from("true"))));
    let item = arrow_schema::Field::new("element", items.data_type().clone(), true);
    let item = Arc::new(item.with_metadata(mark));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(item, offsets, items, nulls).map_err(failed)?))
}

fn arrays(dtype: DType, rank: usize, values: &[Value]) -> Result<ArrayRef> {
    let (mut data, mut lengths) = (Data::with_capacity(dtype, 0), vec![Vec::new(); rank]);
    for value in values {
        let Value::Array(array) = value else {
            if let Some(outermost) = lengths.first_mut() {
                outermost.push(0);
            }
            continue;
        };
        data.extend_from(array.data())?;
        let mut lists = 1;
        for (lengths, &size) in lengths.iter_mut().zip(array.shape()) {
            lengths.extend(std::iter::repeat_n(size, lists));
            lists *= size;
        }
    }
    let numbers: ArrayRef = match data {
        Data::Bool(items) => Arc::new(BooleanArray::from(items)),
        Data::U8(items) => Arc::new(UInt8Array::from(items)),
        Data::I8(items) => Arc::new(Int8Array::from(items)),
        Data::U16(items) => Arc::new(UInt16Array::from(items)),
        Data::I16(items) => Arc::new(Int16Array::from(items)),
        Data::U32(items) => Arc::new(UInt32Array::from(items)),
        Data::I32(items) => Arc::new(Int32Array::from(items)),
        Data::I64(items) => Arc::new(Int64Array::from(items)),
        Data::F32(items) => Arc::new(Float32Array::from(items)),
        Data::F64(items) => Arc::new(Float64Array::from(items)),
    };
    lengths.into_iter().enumerate().try_rfold(numbers, |items, (axis, lengths)| {
        lists(items, lengths, if axis == 0 { nulls(values) } else { None }, axis + 1 < rank)
    })
}
