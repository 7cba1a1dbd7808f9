//! Writes a record as one line of JSON, with arrays as nested lists.

use std::io::{self, Write};

use feedmill_core::{DType, Element, Record, Value, with_items};

/// Writes `record` without a line break. Bytes become a list of numbers.
pub fn write_record<W: Write>(out: &mut W, record: &Record) -> io::Result<()> {
    write_each(out, *b"{}", record.iter(), |out, (name, value)| {
        serde_json::to_writer(&mut *out, name.as_str())?;
        out.write_all(b":")?;
        write_value(out, value)
    })
}

fn write_value<W: Write>(out: &mut W, value: &Value) -> io::Result<()> {
    match value {
        Value::Null => out.write_all(b"null"),
        Value::Bool(value) => write_number(out, *value),
        Value::Int(value) => write_number(out, *value),
        Value::Float(value) => write_number(out, *value),
        Value::Text(text) => Ok(serde_json::to_writer(out, text)?),
        Value::Bytes(bytes) => write_items(out, &[bytes.len()], bytes),
        Value::Array(array) => {
            with_items!(array.data(), items => write_items(out, array.shape(), items))
        }
        Value::List(items) => write_each(out, *b"[]", items, write_value),
        Value::Record(tuple) if tuple.is_tuple() => {
            write_each(out, *b"[]", tuple.iter(), |out, (_, item)| write_value(out, item))
        }
        Value::Record(record) => write_record(out, record),
    }
}

fn write_items<W: Write, T: Element>(out: &mut W, shape: &[usize], items: &[T]) -> io::Result<()> {
    let Some((&length, inner)) = shape.split_first() else { return write_number(out, items[0]) };
    let size: usize = inner.iter().product();
    write_each(out, *b"[]", 0..length, |out, at| {
        write_items(out, inner, &items[at * size..][..size])
    })
}

/// Numbers that JSON lacks are spelled as Python spells them, which `read` takes back.
fn write_number<T: Element>(out: &mut impl Write, number: T) -> io::Result<()> {
    match number.to_f64() {
        infinite if infinite.is_infinite() => {
            write!(out, "{}Infinity", if infinite < 0.0 { "-" } else { "" })
        }
        _ if T::DTYPE.is_float() || T::DTYPE == DType::Bool => write!(out, "{number:?}"),
        _ => Ok(serde_json::to_writer(out, &number.to_i64())?),
    }
}

fn write_each<W: Write, T>(
    out: &mut W,
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    mut write: impl FnMut(&mut W, T) -> io::Result<()>,
) -> io::Result<()> {
    out.write_all(&[open])?;
    for (at, item) in items.into_iter().enumerate() {
        out.write_all(if at == 0 { b"" } else { b"," })?;
        write(out, item)?;
    }
    out.write_all(&[close])
}
