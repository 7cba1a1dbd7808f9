//! What TensorFlow holds in a tensor of strings: text or bytes, alone or in nested lists.

use feedmill_core::{Error, Record, Result, Value};
use feedmill_op::Context;

/// Texts in row-major order.
pub(crate) struct Texts<'a> {
    pub shape: Vec<usize>,
    pub items: Vec<&'a [u8]>,
}

/// The items of a list. A reader may give an empty one as an array.
fn list(value: &Value) -> Option<&[Value]> {
    match value {
        Value::List(items) => Some(items),
        Value::Array(array) if array.shape() == [0] => Some(&[]),
        _ => None,
    }
}

/// The bytes of one text.
pub(super) fn one_text(value: &Value) -> Result<&[u8]> {
    match value {
        Value::Text(text) => Ok(text.as_bytes()),
        Value::Bytes(bytes) => Ok(bytes),
        other => Err(Error::data(format!("{} is not one text", other.describe()))),
    }
}

/// What `read` makes of the field `name`, which an error then names.
pub(crate) fn field<'a, T>(
    record: &'a Record,
    name: &str,
    read: impl FnOnce(&'a Value) -> Result<T>,
) -> Result<T> {
    read(record.need(name)?).map_err(|error| error.within(format_args!("`{name}`")))
}

/// The one whole number that says which item of a list is meant.
pub(crate) fn index(value: &Value) -> Result<i64> {
    match value {
        Value::Int(index) => Ok(*index),
        Value::Array(array) if array.shape().is_empty() && !array.dtype().is_float() => {
            Ok(array.clone().into_vec::<i64>()?[0])
        }
        other => Err(Error::data(format!("{} is no index", other.describe()))),
    }
}

/// One of `texts`, each as likely, or an empty text if there are none.
pub(super) fn draw<'a>(texts: &[&'a [u8]], cx: &Context) -> &'a [u8] {
    texts.get(cx.rng().below(texts.len())).copied().unwrap_or_default()
}

/// Text, or bytes if these are no UTF-8.
pub(super) fn text_value(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Text)
}

/// Nested lists of `shape`, which must hold no more than `items`.
pub(crate) fn nest(shape: &[usize], items: &mut impl Iterator<Item = Value>) -> Value {
    match shape.split_first() {
        None => items.next().unwrap_or_default(),
        Some((&length, inner)) => Value::List((0..length).map(|_| nest(inner, items)).collect()),
    }
}

impl<'a> Texts<'a> {
    pub fn of(value: &'a Value) -> Result<Texts<'a>> {
        let lists = std::iter::successors(list(value), |items| list(items.first()?));
        let (shape, mut items) = (lists.map(<[Value]>::len).collect::<Vec<_>>(), Vec::new());
        gather(value, &shape, &mut items)?;
        Ok(Texts { shape, items })
    }

    /// One text, or those of a flat list.
    pub fn flat(value: &'a Value) -> Result<Vec<&'a [u8]>> {
        match Texts::of(value)? {
            Texts { shape, items } if shape.len() <= 1 => Ok(items),
            Texts { shape, .. } => Err(Error::data(format!(
                "texts of shape {shape:?} are neither one text nor a flat list"
            ))),
        }
    }
}

fn gather<'a>(value: &'a Value, shape: &[usize], out: &mut Vec<&'a [u8]>) -> Result<()> {
    match (list(value), shape) {
        (None, []) => match one_text(value) {
            Ok(text) => out.push(text),
            Err(_) => return Err(Error::data(format!("{} is not text", value.describe()))),
        },
        (Some(items), [length, inner @ ..]) if items.len() == *length => {
            items.iter().try_for_each(|item| gather(item, inner, out))?;
        }
        _ => return Err(Error::data("its lists of texts have unequal lengths")),
    }
    Ok(())
}
