//! The values that a record's fields hold.

use crate::{Array, DType, Data, Element, Error, Record, Result};

/// One field's content.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// JSON's `null`, Python's `None`.
    #[default]
    Null,
    /// A truth value.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// A floating-point number.
    Float(f64),
    /// Unicode text.
    Text(String),
    /// Raw bytes.
    Bytes(Vec<u8>),
    /// A dense array.
    Array(Array),
    /// Values of any types.
    List(Vec<Value>),
    /// A nested record.
    Record(Record),
}

impl Value {
    /// The kind of value, in words that fit after "holds".
    pub fn describe(&self) -> String {
        match self {
            Value::Null => "null".into(),
            Value::Bool(value) => format!("the truth value {value}"),
            Value::Int(value) => format!("the number {value}"),
            Value::Float(value) => format!("the number {value:?}"),
            Value::Text(_) => "text".into(),
            Value::Bytes(_) => "bytes".into(),
            Value::Array(array) => format!("an array of {}{:?}", array.dtype(), array.shape()),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Record(record) if record.is_tuple() => "a tuple".into(),
            Value::Record(_) => "a nested record".into(),
        }
    }

    /// About how many bytes of memory the content takes.
    pub fn weight(&self) -> usize {
        match self {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Array(array) => array.data().len() * array.dtype().size(),
            Value::List(items) => items.iter().map(Value::weight).sum(),
            Value::Record(record) => record.weight(),
            _ => 8,
        }
    }

    /// Whether this is a number, an array, or a list of nothing else.
    pub fn is_numeric(&self) -> bool {
        match self {
            Value::Bool(_) | Value::Int(_) | Value::Float(_) | Value::Array(_) => true,
            Value::List(items) => items.iter().all(Value::is_numeric),
            _ => false,
        }
    }

    /// The value if it is an array with an axis. A rectangular list of numbers becomes one first,
    /// but not an empty list, whose type is unknown.
    pub fn as_list(&mut self) -> Option<&Array> {
        if matches!(self, Value::List(items) if !items.is_empty()) && self.is_numeric() {
            *self = self.clone().into_array().ok()?.into();
        }
        match self {
            Value::Array(array) if !array.shape().is_empty() => Some(array),
            _ => None,
        }
    }

    /// A number, an array or a rectangular list of them, as an array.
    ///
    /// # Errors
    /// The value holds something else, or lists of unequal lengths.
    pub fn into_array(self) -> Result<Array> {
        match self {
            Value::Array(array) => Ok(array),
            Value::Bool(value) => Ok(Array::new(&[], Data::Bool(vec![value]))),
            Value::Int(value) => Ok(Array::new(&[], Data::I64(vec![value]))),
            Value::Float(value) => Ok(Array::new(&[], Data::F64(vec![value]))),
            Value::List(items) => list_to_array(items),
            other => Err(Error::data(format!("{} is no number", other.describe()))),
        }
    }
}

fn list_to_array(items: Vec<Value>) -> Result<Array> {
    let int = |item: &Value| if let Value::Int(value) = item { Some(*value) } else { None };
    if let Some(ints) = items.iter().map(int).collect::<Option<Vec<i64>>>() {
        return Ok(ints.into());
    }
    let parts = items.into_iter().map(Value::into_array).collect::<Result<Vec<_>>>()?;
    let inner = parts[0].shape();
    if parts.iter().any(|part| part.shape() != inner) {
        return Err(Error::data("lists of unequal lengths make no array"));
    }
    let dtype = parts.iter().map(Array::dtype).reduce(DType::common).unwrap_or(DType::I64);
    let mut data = Data::with_capacity(dtype, parts.len() * parts[0].data().len());
    parts.iter().try_for_each(|part| data.extend_from(part.data()))?;
    Ok(Array::new(&[&[parts.len()], inner].concat(), data))
}

macro_rules! value_from {
    ($($ty:ty => $variant:ident),*) => {
        $(impl From<$ty> for Value {
            fn from(value: $ty) -> Value {
                Value::$variant(value.into())
            }
        })*
    };
}

value_from!(bool => Bool, i64 => Int, f64 => Float, String => Text, &str => Text);
value_from!(Array => Array, Record => Record);

impl<T: Element> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Value {
        Value::Array(items.into())
    }
}
