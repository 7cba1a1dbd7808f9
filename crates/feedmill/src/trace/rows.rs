//! Takes a batch apart into its rows.

use feedmill_core::{Array, Element, Record, Value, with_items};

/// The rows in the first field of `batch` that has any.
pub(super) fn count(batch: &Record) -> Option<usize> {
    batch.iter().find_map(|(_, value)| length(value))
}

fn length(column: &Value) -> Option<usize> {
    match column {
        Value::Array(array) => array.shape().first().copied(),
        Value::List(items) => Some(items.len()),
        Value::Record(record) => count(record),
        _ => None,
    }
}

/// Whether a field belongs to the whole batch, even if its first axis is as long as the rows are many.
type IsOfBatch<'a> = &'a dyn Fn(&str) -> bool;

/// Row `at` of each field that has `size` rows.
pub(super) fn row(batch: &Record, at: usize, size: usize, is_of_batch: IsOfBatch) -> Record {
    let item = |column: &Value| match column {
        _ if length(column) != Some(size) => None,
        Value::Array(array) => {
            let width = array.data().len() / size;
            let data = with_items!(array.data(), items => {
                Element::wrap(items[at * width..][..width].to_vec())
            });
            Some(Array::new(&array.shape()[1..], data).into())
        }
        Value::List(items) => Some(items[at].clone()),
        Value::Record(record) => Some(row(record, at, size, &|_| false).into()),
        _ => None,
    };
    let fields = batch.iter().filter(|(name, _)| !is_of_batch(name));
    fields.filter_map(|(name, column)| Some((name.clone(), item(column)?))).collect()
}

/// The other fields, but for long arrays that would say nothing as numbers.
pub(super) fn shared(batch: &Record, size: usize, is_of_batch: IsOfBatch) -> Record {
    const MOST_BYTES: usize = 512;
    let others = batch.iter().filter(|(name, column)| match is_of_batch(name) {
        true => column.weight() <= MOST_BYTES,
        false => length(column) != Some(size),
    });
    others.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Whether two values are equal, taking NaN as equal to itself.
pub fn same(a: &Value, b: &Value) -> bool {
    fn all_same<T: Element>(items: &[T], other: &Array) -> bool {
        let equal = |(a, b): (&T, &T)| a == b || a.to_f64().is_nan() && b.to_f64().is_nan();
        other.items().is_some_and(|others| items.iter().zip(others).all(equal))
    }
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => a == b || a.is_nan() && b.is_nan(),
        (Value::Array(a), Value::Array(b)) if a.dtype().is_float() => {
            a.shape() == b.shape() && with_items!(a.data(), items => all_same(items, b))
        }
        (Value::List(a), Value::List(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Record(a), Value::Record(b)) => same_records(a, b),
        _ => a == b,
    }
}

pub(super) fn same_records(a: &Record, b: &Record) -> bool {
    a.iter().len() == b.iter().len()
        && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| same(a, b)))
}
