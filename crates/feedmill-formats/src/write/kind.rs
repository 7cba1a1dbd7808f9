//! The types of a data set's columns. They are settled before the first shard, from a sample,
//! because other readers take one shard's types for those of all.

use std::fmt;

use feedmill_core::{Array, DType, Error, NameIndex, Record, Result, Value};
use serde::{Deserialize, Serialize};

use crate::items::{number, slice_rows};

/// One column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShardField {
    /// The field's name.
    pub name: String,
    /// The type of the field's values.
    #[serde(rename = "type")]
    pub kind: FieldType,
}

/// What a column holds, beside nulls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each stands for the `Value` of its name")]
pub enum FieldType {
    Null,
    Bool,
    Int,
    Float,
    Text,
    Bytes,
    /// An array of one axis or more. An axis has no size if that varies.
    Array {
        #[serde(with = "dtype_name")]
        dtype: DType,
        shape: Vec<Option<usize>>,
    },
    List(Box<FieldType>),
    Record(Vec<ShardField>),
}

mod dtype_name {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use super::DType;

    pub fn serialize<S: Serializer>(dtype: &DType, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(dtype.name())
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<DType, D::Error> {
        DType::from_name(&String::deserialize(from)?).ok_or_else(|| Error::custom("unknown dtype"))
    }
}

const HELP: &str = "`cast` or `drop` the field, or write JSON lines, which take any mixture";

/// The columns that hold all of `records`.
pub fn fields_of(records: &[Record]) -> Result<Vec<ShardField>> {
    let mut fields = Vec::new();
    records.iter().try_for_each(|record| widen_fields(&mut fields, record))?;
    Ok(fields)
}

fn widen_fields(fields: &mut Vec<ShardField>, record: &Record) -> Result<()> {
    let mut lookup = NameIndex::default();
    for (own, (name, value)) in record.iter().enumerate() {
        let at = column_of(fields, own, name, &mut lookup).unwrap_or_else(|| {
            fields.push(ShardField { name: name.to_string(), kind: FieldType::Null });
            fields.len() - 1
        });
        fields[at].kind.widen(value).map_err(|error| error.within(format_args!("`{name}`")))?;
    }
    Ok(())
}

/// The column of the field `name`. It is mostly the field's `own` place in its record.
fn column_of(
    fields: &[ShardField],
    own: usize,
    name: &str,
    lookup: &mut NameIndex,
) -> Option<usize> {
    match fields.get(own) {
        Some(field) if field.name == name => Some(own),
        _ => lookup.find(fields, |field| &field.name, name),
    }
}

/// The values of `record` in the order of `fields`, each of exactly its column's type or null.
pub fn conform(fields: &[ShardField], record: Record) -> Result<Vec<Value>> {
    let mut values = vec![Value::Null; fields.len()];
    let mut lookup = NameIndex::default();
    for (own, (name, value)) in record.into_iter().enumerate() {
        let Some(at) = column_of(fields, own, &name, &mut lookup) else {
            let cause =
                format!("the field `{name}` has no column, since the first records lack it");
            return Err(Error::data(cause).hint(HELP));
        };
        values[at] =
            fields[at].kind.conform(value).map_err(|e| e.within(format_args!("`{name}`")))?;
    }
    Ok(values)
}

/// The numbers, or the smaller arrays, along an array's first axis.
fn items(array: &Array) -> Vec<Value> {
    let Some((&length, inner)) = array.shape().split_first() else { return Vec::new() };
    (0..length).map(|at| Array::new(inner, slice_rows(array, at..at + 1)).into()).collect()
}

impl FieldType {
    /// Makes room for `value`.
    fn widen(&mut self, value: &Value) -> Result<()> {
        use FieldType::{Bool, Bytes, Float, Int, Null, Text};
        match (&mut *self, value) {
            (_, Value::Array(array)) if array.shape().is_empty() => {
                return self.widen(&number(array));
            }
            (Null | Bool, Value::Bool(_)) => *self = Bool,
            (Null | Int, Value::Int(_)) => *self = Int,
            (Null | Int | Float, Value::Float(_)) => *self = Float,
            (Null | Text, Value::Text(_)) => *self = Text,
            (Null | Bytes, Value::Bytes(_)) => *self = Bytes,
            (_, Value::Null) | (Float, Value::Int(_)) => {}
            (Null, _) => {
                *self = match value {
                    Value::Array(array) => {
                        let shape = array.shape().iter().copied().map(Some).collect();
                        FieldType::Array { dtype: array.dtype(), shape }
                    }
                    Value::Record(_) => FieldType::Record(Vec::new()),
                    _ => FieldType::List(Box::new(Null)),
                };
                return self.widen(value);
            }
            (FieldType::Array { dtype, shape }, Value::Array(array))
                if shape.len() == array.shape().len() =>
            {
                *dtype = if array.data().is_empty() { *dtype } else { dtype.common(array.dtype()) };
                for (axis, size) in shape.iter_mut().zip(array.shape()) {
                    axis.take_if(|known| known != size);
                }
            }
            (FieldType::Array { shape, .. }, Value::List(items)) if items.is_empty() => {
                shape[0] = None
            }
            (FieldType::Array { dtype, shape }, Value::List(_)) => {
                let number = match dtype {
                    DType::Bool => Bool,
                    DType::F32 | DType::F64 => Float,
                    _ => Int,
                };
                *self = shape.iter().fold(number, |item, _| FieldType::List(Box::new(item)));
                return self.widen(value);
            }
            (FieldType::List(item), Value::List(all)) => {
                all.iter().try_for_each(|v| item.widen(v))?
            }
            (FieldType::List(item), Value::Array(array)) => {
                items(array).iter().try_for_each(|value| item.widen(value))?;
            }
            (FieldType::Record(fields), Value::Record(record)) => widen_fields(fields, record)?,
            _ => return Err(self.misfit(value)),
        }
        Ok(())
    }

    /// `value` as this type, if nothing is lost by that. A nested record becomes a list of values.
    fn conform(&self, value: Value) -> Result<Value> {
        match (self, value) {
            (_, Value::Array(array)) if array.shape().is_empty() => self.conform(number(&array)),
            (_, value @ Value::Null)
            | (FieldType::Bool, value @ Value::Bool(_))
            | (FieldType::Int, value @ Value::Int(_))
            | (FieldType::Float, value @ Value::Float(_))
            | (FieldType::Text, value @ Value::Text(_))
            | (FieldType::Bytes, value @ Value::Bytes(_)) => Ok(value),
            (FieldType::Float, Value::Int(n)) if n.unsigned_abs() <= 1 << 53 => {
                Ok(Value::Float(n as f64))
            }
            (FieldType::Array { dtype, shape }, value @ (Value::Array(_) | Value::List(_)))
                if value.is_numeric() =>
            {
                let array = value.into_array()?;
                let is_exact = array.dtype() == *dtype
                    || array.data().is_empty()
                    || *dtype == DType::F64
                    || !(array.dtype().is_float() || dtype.is_float() || *dtype == DType::Bool);
                if array.shape() == [0] {
                    let shape: Vec<_> = shape.iter().skip(1).map(|n| n.unwrap_or(0)).collect();
                    Ok(Array::new(&[&[0], &shape[..]].concat(), array.cast(*dtype)?.into_data())
                        .into())
                } else if is_exact && array.shape().len() == shape.len() {
                    array.cast(*dtype).map(Value::Array)
                } else {
                    Err(self.misfit(&array.into()))
                }
            }
            (FieldType::List(_), Value::Array(array)) => self.conform(Value::List(items(&array))),
            (FieldType::List(item), Value::List(all)) => {
                all.into_iter().map(|v| item.conform(v)).collect::<Result<_>>().map(Value::List)
            }
            (FieldType::Record(fields), Value::Record(record)) => {
                conform(fields, record).map(Value::List)
            }
            (_, value) => Err(self.misfit(&value)),
        }
    }

    fn misfit(&self, value: &Value) -> Error {
        let cause =
            format!("{} fits no column of {self}, as the first records have", value.describe());
        Error::data(cause).hint(HELP)
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FieldType::Null => f.write_str("nulls"),
            FieldType::Bool => f.write_str("truth values"),
            FieldType::Int => f.write_str("whole numbers"),
            FieldType::Float => f.write_str("floats"),
            FieldType::Text => f.write_str("text"),
            FieldType::Bytes => f.write_str("bytes"),
            FieldType::Array { dtype, shape } => write!(f, "{}-D arrays of {dtype}", shape.len()),
            FieldType::List(item) => write!(f, "lists of {item}"),
            FieldType::Record(_) => f.write_str("nested records"),
        }
    }
}
