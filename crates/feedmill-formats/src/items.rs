//! Numbers as NumPy and TensorFlow store them, in more types than an array of a record has.

use std::ops::Range;

use feedmill_core::{Array, DType, Data, Element, Value, with_items};
use half::f16;

/// The type of stored items.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ItemType {
    Plain(DType),
    /// Half floats become `float32`, which holds each value exactly.
    Float16,
    UInt64,
}

impl ItemType {
    /// The type that NumPy calls `name`.
    pub fn named(name: &str) -> Option<ItemType> {
        match name {
            "float16" => Some(ItemType::Float16),
            "uint64" => Some(ItemType::UInt64),
            _ => DType::from_name(name).map(ItemType::Plain),
        }
    }

    /// The bytes of one item.
    pub fn size(self) -> usize {
        match self {
            ItemType::Plain(dtype) => dtype.size(),
            ItemType::Float16 => 2,
            ItemType::UInt64 => 8,
        }
    }

    /// The array of this `shape` whose little-endian items are `bytes`, or a number if the shape
    /// has no axes. The bytes must fill the shape.
    pub fn value(self, shape: &[usize], bytes: &[u8]) -> Value {
        let data = match self {
            ItemType::Plain(dtype) => {
                Data::from_le_bytes(dtype, bytes).expect("the bytes fill the shape")
            }
            ItemType::Float16 => {
                let halves = bytes.as_chunks().0.iter().map(|&half| f16::from_le_bytes(half));
                Data::F32(halves.map(f16::to_f32).collect())
            }
            ItemType::UInt64 => {
                let bits = bytes.as_chunks().0.iter().map(|&bits| i64::from_le_bytes(bits));
                return unsigned(shape, bits.collect());
            }
        };
        array_or_number(shape, data)
    }
}

/// An array, or a plain number if `shape` has no axes.
pub(crate) fn array_or_number(shape: &[usize], data: Data) -> Value {
    let array = Array::new(shape, data);
    if shape.is_empty() { number(&array) } else { array.into() }
}

/// One `uint64`. As in JSON, it is text beyond 64 signed bits, since a float would change it.
pub(crate) fn uint64(number: u64) -> Value {
    i64::try_from(number).map_or_else(|_| number.to_string().into(), Value::Int)
}

/// The `uint64` items that have these `bits`: an `int64` array if all fit, and else lists.
pub(crate) fn unsigned(shape: &[usize], bits: Vec<i64>) -> Value {
    match bits.iter().all(|&item| item >= 0) {
        true => array_or_number(shape, Data::I64(bits)),
        false => nest(bits.into_iter().map(|item| uint64(item.cast_unsigned())).collect(), shape),
    }
}

/// `values` as lists in lists with these axes.
pub(crate) fn nest(mut values: Vec<Value>, axes: &[usize]) -> Value {
    for &size in axes.iter().skip(1).rev() {
        let (lists, mut items) = (values.len() / size.max(1), values.into_iter());
        values = (0..lists).map(|_| Value::List(items.by_ref().take(size).collect())).collect();
    }
    if axes.is_empty() { values.pop().unwrap_or_default() } else { Value::List(values) }
}

/// The items of these `rows` along an array's first axis.
pub(crate) fn slice_rows(array: &Array, rows: Range<usize>) -> Data {
    let width: usize = array.shape()[1..].iter().product();
    let range = rows.start * width..rows.end * width;
    with_items!(array.data(), items => Element::wrap(items[range].to_vec()))
}

/// An array without axes, as a plain number.
pub(crate) fn number(array: &Array) -> Value {
    with_items!(array.data(), items => match array.dtype() {
        DType::Bool => Value::Bool(items[0].to_i64() != 0),
        DType::F32 | DType::F64 => Value::Float(items[0].to_f64()),
        _ => Value::Int(items[0].to_i64()),
    })
}
