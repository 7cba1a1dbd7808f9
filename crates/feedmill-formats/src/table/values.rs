//! Turns one cell of an Arrow array into a value.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, StructArray, downcast_dictionary_array};
use arrow_schema::DataType;
use feedmill_core::{Element, Error, Name, Record, Result, Value};

use super::AXIS;
use crate::budget::MemoryBudget;
use crate::items::uint64;

pub(super) fn value(array: &dyn Array, row: usize, budget: &mut MemoryBudget) -> Result<Value> {
    use DataType::*;
    if array.is_null(row) {
        return Ok(Value::Null);
    }
    macro_rules! cell {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
    }
    Ok(match array.data_type() {
        Null => Value::Null,
        Boolean => array.as_boolean().value(row).into(),
        Int8 => Value::Int(cell!(Int8Type).into()),
        Int16 => Value::Int(cell!(Int16Type).into()),
        Int32 => Value::Int(cell!(Int32Type).into()),
        Int64 => Value::Int(cell!(Int64Type)),
        UInt8 => Value::Int(cell!(UInt8Type).into()),
        UInt16 => Value::Int(cell!(UInt16Type).into()),
        UInt32 => Value::Int(cell!(UInt32Type).into()),
        UInt64 => uint64(cell!(UInt64Type)),
        Float16 => Value::Float(cell!(Float16Type).into()),
        Float32 => Value::Float(cell!(Float32Type).into()),
        Float64 => Value::Float(cell!(Float64Type)),
        Date32 | Time32(_) => Value::Int(array.to_data().buffer::<i32>(0)[row].into()),
        Date64 | Time64(_) | Timestamp(..) | Duration(_) => {
            Value::Int(array.to_data().buffer::<i64>(0)[row])
        }
        Decimal32(..) => array.as_primitive::<Decimal32Type>().value_as_string(row).into(),
        Decimal64(..) => array.as_primitive::<Decimal64Type>().value_as_string(row).into(),
        Decimal128(..) => array.as_primitive::<Decimal128Type>().value_as_string(row).into(),
        Decimal256(..) => array.as_primitive::<Decimal256Type>().value_as_string(row).into(),
        Utf8 => array.as_string::<i32>().value(row).into(),
        LargeUtf8 => array.as_string::<i64>().value(row).into(),
        Utf8View => array.as_string_view().value(row).into(),
        Binary => Value::Bytes(array.as_binary::<i32>().value(row).into()),
        LargeBinary => Value::Bytes(array.as_binary::<i64>().value(row).into()),
        BinaryView => Value::Bytes(array.as_binary_view().value(row).into()),
        FixedSizeBinary(_) => Value::Bytes(array.as_fixed_size_binary().value(row).into()),
        List(item) if item.metadata().contains_key(AXIS) => {
            tensor(array.as_list::<i32>().value(row), budget)?
        }
        List(_) => list(&array.as_list::<i32>().value(row), budget)?,
        LargeList(_) => list(&array.as_list::<i64>().value(row), budget)?,
        ListView(_) => list(&array.as_list_view::<i32>().value(row), budget)?,
        LargeListView(_) => list(&array.as_list_view::<i64>().value(row), budget)?,
        FixedSizeList(..) => list(&array.as_fixed_size_list().value(row), budget)?,
        Struct(_) => nested(array.as_struct(), row, budget)?,
        Map(..) => map(&array.as_map().value(row), budget)?,
        other => downcast_dictionary_array!(
            array => array.key(row).map_or(Ok(Value::Null), |key| value(array.values(), key, budget))?,
            _ => {
                let error = Error::data(format!("there is no value for the type {other}"));
                return Err(error.hint("leave the column out with `drop`"));
            }
        ),
    })
}

/// One item of a list or a map. Any number of them may stand for one long string.
fn item(items: &dyn Array, at: usize, budget: &mut MemoryBudget) -> Result<Value> {
    let value = value(items, at, budget)?;
    let is_counted = matches!(value, Value::List(_) | Value::Array(_));
    budget.spend(if is_counted { 0 } else { value.weight() as u64 }, 1)?;
    Ok(value)
}

/// Numbers without nulls become an array, in one copy.
fn list(items: &ArrayRef, budget: &mut MemoryBudget) -> Result<Value> {
    fn dense<T: ArrowPrimitiveType<Native: Element>>(items: &ArrayRef) -> Value {
        items.as_primitive::<T>().values().to_vec().into()
    }
    budget.spend(items.len() as u64, items.data_type().primitive_width().unwrap_or(1) as u64)?;
    let mut each = || {
        budget.spend(items.len() as u64, MemoryBudget::VALUE)?;
        (0..items.len()).map(|at| item(items, at, budget)).collect::<Result<_>>()
    };
    Ok(match items.data_type() {
        _ if items.null_count() > 0 => Value::List(each()?),
        DataType::Boolean => items.as_boolean().values().iter().collect::<Vec<_>>().into(),
        DataType::Int8 => dense::<Int8Type>(items),
        DataType::Int16 => dense::<Int16Type>(items),
        DataType::Int32 => dense::<Int32Type>(items),
        DataType::Int64 => dense::<Int64Type>(items),
        DataType::UInt8 => dense::<UInt8Type>(items),
        DataType::UInt16 => dense::<UInt16Type>(items),
        DataType::UInt32 => dense::<UInt32Type>(items),
        DataType::Float16 => {
            let halves = items.as_primitive::<Float16Type>().values().iter();
            halves.map(|half| half.to_f32()).collect::<Vec<_>>().into()
        }
        DataType::Float32 => dense::<Float32Type>(items),
        DataType::Float64 => dense::<Float64Type>(items),
        _ => Value::List(each()?),
    })
}

/// Nested lists that were written from one array, as that array again.
fn tensor(mut items: ArrayRef, budget: &mut MemoryBudget) -> Result<Value> {
    let mut shape = vec![items.len()];
    while let Some(lists) = items.as_list_opt::<i32>() {
        let (start, end) = (lists.value_offsets()[0], lists.value_offsets()[lists.len()]);
        shape.push(lists.offsets().lengths().next().unwrap_or(0));
        items = lists.values().slice(start as usize, (end - start) as usize);
    }
    let size = shape.iter().try_fold(1usize, |size, &axis| size.checked_mul(axis));
    match list(&items, budget)? {
        Value::Array(flat) if size == Some(items.len()) => {
            Ok(feedmill_core::Array::new(&shape, flat.into_data()).into())
        }
        _ => Err(Error::data("the lists of an array are of unequal lengths")),
    }
}

/// A nested record, or the encoded file of a Hugging Face image or audio column.
fn nested(array: &StructArray, row: usize, budget: &mut MemoryBudget) -> Result<Value> {
    budget.spend(array.num_columns() as u64, MemoryBudget::VALUE)?;
    let fields = array.fields().iter().zip(array.columns());
    let fields =
        fields.map(|(field, column)| Ok((Name::from(field.name()), value(column, row, budget)?)));
    let mut record = Record::from_fields(fields.collect::<Result<_>>()?);
    let holds_bytes = |column: &ArrayRef| column.data_type().is_binary();
    if array.num_columns() != 2 || !array.column_by_name("bytes").is_some_and(holds_bytes) {
        return Ok(record.into());
    }
    match (record.get("bytes"), record.get("path")) {
        // `load_file` and `chat` follow a path that has no bytes.
        (_, None) | (Some(Value::Null), Some(Value::Text(_))) => Ok(record.into()),
        _ => Ok(record.remove("bytes").unwrap_or_default()),
    }
}

/// A nested record if the keys are text, and else a list of pairs.
fn map(entries: &StructArray, budget: &mut MemoryBudget) -> Result<Value> {
    budget.spend(entries.len() as u64, 2 * MemoryBudget::VALUE)?;
    let (keys, items) = (entries.column(0), entries.column(1));
    let pairs =
        (0..entries.len()).map(|at| Ok((item(keys, at, budget)?, item(items, at, budget)?)));
    let pairs = pairs.collect::<Result<Vec<_>>>()?.into_iter();
    if !keys.data_type().is_string() {
        return Ok(Value::List(pairs.map(|(key, item)| Value::List(vec![key, item])).collect()));
    }
    let named = |(key, item)| if let Value::Text(name) = key { Some((name, item)) } else { None };
    Ok(Value::Record(pairs.filter_map(named).collect()))
}
