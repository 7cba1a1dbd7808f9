//! The types of a data set's columns. They are settled before the first shard, from a sample,
//! because other readers take one shard's types for those of all.

use std::fmt;

use feedmill_core::{Array, DType, Element, Error, NameIndex, Record, Result, Value, with_items};
use serde::{Deserialize, Serialize};

/// One column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// The field's name.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub kind: Kind,
}

/// What a column holds, beside nulls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "each stands for the `Value` of its name")]
pub enum Kind {
    Null,
    Bool,
    Int,
    Float,
    Text,
    Bytes,
    /// Of one axis or more. An axis has no size if that varies.
    Array {
        #[serde(with = "dtype_name")]
        dtype: DType,
        shape: Vec<Option<usize>>,
    },
    List(Box<Kind>),
    Record(Vec<Field>),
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
pub fn fields_of(records: &[Record]) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    records.iter().try_for_each(|record| widen_fields(&mut fields, record))?;
    Ok(fields)
}

fn widen_fields(fields: &mut Vec<Field>, record: &Record) -> Result<()> {
    let mut lookup = NameIndex::default();
    for (own, (name, value)) in record.iter().enumerate() {
        let at = column_of(fields, (own, name), &mut lookup).unwrap_or_else(|| {
            fields.push(Field { name: name.to_string(), kind: Kind::Null });
            fields.len() - 1
        });
        fields[at].kind.widen(value).map_err(|error| error.within(format_args!("`{name}`")))?;
    }
    Ok(())
}

/// The column of the field that has this place in its record, which is mostly the same.
fn column_of(
    fields: &[Field],
    (own, name): (usize, &str),
    lookup: &mut NameIndex,
) -> Option<usize> {
    match fields.get(own) {
        Some(field) if field.name == name => Some(own),
        _ => lookup.find(fields, |field| &field.name, name),
    }
}

/// The values of `record` in the order of `fields`, each of exactly its column's type or null.
pub fn conform(fields: &[Field], record: Record) -> Result<Vec<Value>> {
    let mut values = vec![Value::Null; fields.len()];
    let mut lookup = NameIndex::default();
    for (own, (name, value)) in record.into_iter().enumerate() {
        let Some(at) = column_of(fields, (own, &name), &mut lookup) else {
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
    let size: usize = inner.iter().product();
    let item = |at: usize| {
        let data =
            with_items!(array.data(), all => Element::wrap(all[at * size..][..size].to_vec()));
        Value::Array(Array::new(inner, data))
    };
    (0..length).map(item).collect()
}

/// An array without axes, as a plain number.
pub(crate) fn number(array: &Array) -> Value {
    with_items!(array.data(), items => match array.dtype() {
        DType::Bool => Value::Bool(items[0].to_i64() != 0),
        DType::F32 | DType::F64 => Value::Float(items[0].to_f64()),
        _ => Value::Int(items[0].to_i64()),
    })
}

impl Kind {
    /// Makes room for `value`.
    fn widen(&mut self, value: &Value) -> Result<()> {
        match (&mut *self, value) {
            (_, Value::Array(array)) if array.shape().is_empty() => {
                return self.widen(&number(array));
            }
            (Kind::Null | Kind::Bool, Value::Bool(_)) => *self = Kind::Bool,
            (Kind::Null | Kind::Int, Value::Int(_)) => *self = Kind::Int,
            (Kind::Null | Kind::Int | Kind::Float, Value::Float(_)) => *self = Kind::Float,
            (Kind::Null | Kind::Text, Value::Text(_)) => *self = Kind::Text,
            (Kind::Null | Kind::Bytes, Value::Bytes(_)) => *self = Kind::Bytes,
            (_, Value::Null) | (Kind::Float, Value::Int(_)) => {}
            (Kind::Null, _) => {
                *self = match value {
                    Value::Array(array) => {
                        let shape = array.shape().iter().copied().map(Some).collect();
                        Kind::Array { dtype: array.dtype(), shape }
                    }
                    Value::Record(_) => Kind::Record(Vec::new()),
                    _ => Kind::List(Box::new(Kind::Null)),
                };
                return self.widen(value);
            }
            (Kind::Array { dtype, shape }, Value::Array(array))
                if shape.len() == array.shape().len() =>
            {
                *dtype = if array.data().is_empty() { *dtype } else { dtype.common(array.dtype()) };
                let sizes = shape.iter_mut().zip(array.shape());
                sizes.for_each(|(axis, size)| *axis = axis.filter(|known| known == size));
            }
            (Kind::Array { shape, .. }, Value::List(items)) if items.is_empty() => shape[0] = None,
            (Kind::Array { dtype, shape }, Value::List(_)) => {
                let number = Kind::of_number(*dtype);
                *self = shape.iter().fold(number, |item, _| Kind::List(Box::new(item)));
                return self.widen(value);
            }
            (Kind::List(item), Value::List(all)) => all.iter().try_for_each(|v| item.widen(v))?,
            (Kind::List(item), Value::Array(array)) => {
                items(array).iter().try_for_each(|value| item.widen(value))?;
            }
            (Kind::Record(fields), Value::Record(record)) => widen_fields(fields, record)?,
            _ => return Err(self.misfit(value)),
        }
        Ok(())
    }

    fn of_number(dtype: DType) -> Kind {
        match dtype {
            DType::Bool => Kind::Bool,
            DType::F32 | DType::F64 => Kind::Float,
            _ => Kind::Int,
        }
    }

    /// `value` as this type, if nothing is lost by that. A nested record becomes a list of values.
    fn conform(&self, value: Value) -> Result<Value> {
        match (self, value) {
            (_, Value::Array(array)) if array.shape().is_empty() => self.conform(number(&array)),
            (_, value @ Value::Null)
            | (Kind::Bool, value @ Value::Bool(_))
            | (Kind::Int, value @ Value::Int(_))
            | (Kind::Float, value @ Value::Float(_))
            | (Kind::Text, value @ Value::Text(_))
            | (Kind::Bytes, value @ Value::Bytes(_)) => Ok(value),
            (Kind::Float, Value::Int(n)) if n.unsigned_abs() <= 1 << 53 => {
                Ok(Value::Float(n as f64))
            }
            (Kind::Array { dtype, shape }, value @ (Value::Array(_) | Value::List(_)))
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
            (Kind::List(_), Value::Array(array)) => self.conform(Value::List(items(&array))),
            (Kind::List(item), Value::List(all)) => {
                all.into_iter().map(|v| item.conform(v)).collect::<Result<_>>().map(Value::List)
            }
            (Kind::Record(fields), Value::Record(record)) => {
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

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Kind::Null => f.write_str("nulls"),
            Kind::Bool => f.write_str("truth values"),
            Kind::Int => f.write_str("whole numbers"),
            Kind::Float => f.write_str("floats"),
            Kind::Text => f.write_str("text"),
            Kind::Bytes => f.write_str("bytes"),
            Kind::Array { dtype, shape } => write!(f, "{}-D arrays of {dtype}", shape.len()),
            Kind::List(item) => write!(f, "lists of {item}"),
            Kind::Record(_) => f.write_str("nested records"),
        }
    }
}
