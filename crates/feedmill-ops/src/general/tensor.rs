//! Numbers and texts of any shape, as one kind of thing that can be cut and joined.

use std::ops::Range;

use feedmill_core::{Array, DType, Data, Error, Result, Value, with_items};
use feedmill_op::{Literal, from_arg};

use crate::captions::nest;

/// The most items that an op makes up, so that a mistyped size is an error and no abort.
const MOST_ITEMS: usize = 1 << 28;

/// The items in an array of `shape`.
///
/// # Errors
/// They are too many to allocate.
pub fn checked_size(shape: &[usize]) -> Result<usize> {
    // Empty lists take room too.
    match shape.iter().fold(1usize, |size, &axis| size.saturating_mul(axis.max(1))) {
        ..=MOST_ITEMS => Ok(shape.iter().product()),
        _ => Err(Error::data(format!("the shape {shape:?} has over 2^28 items"))),
    }
}

/// An argument that is a number, a text, or lists of them.
pub struct Constant(pub Value);

impl Constant {
    /// The value as TensorFlow types a constant.
    pub fn typed(&self) -> Result<Tensor> {
        let value = Tensor::new(self.0.clone())?;
        Ok(match value.dtype() {
            Some(DType::F64) => value.cast(Some(DType::F32))?,
            Some(DType::I64) => value.clone().cast(Some(DType::I32)).unwrap_or(value),
            _ => value,
        })
    }
}

fn constant(literal: &Literal) -> Option<Value> {
    Some(match literal {
        Literal::Bool(value) => Value::Bool(*value),
        Literal::Int(value) => Value::Int(*value),
        Literal::Float(value) => Value::Float(*value),
        Literal::Str(text) => Value::Text(text.clone()),
        other => Value::List(other.items()?.iter().map(constant).collect::<Option<_>>()?),
    })
}

from_arg!(Constant, "a number, a text or a list of them", "object", |literal| {
    constant(literal).map(Constant)
});

/// A value's items in row-major order.
#[derive(Clone)]
pub struct Tensor {
    pub shape: Vec<usize>,
    items: Items,
}

#[derive(Clone)]
enum Items {
    Numbers(Data),
    /// Texts or bytes; or nothing, from an empty list, which has no type.
    Texts(Vec<Value>),
}

impl Tensor {
    /// # Errors
    /// The value is not a rectangle of numbers alone or of texts alone.
    pub fn new(value: Value) -> Result<Tensor> {
        let (mut shape, mut first) = (Vec::new(), Some(&value));
        while let Some(Value::List(items)) = first {
            shape.push(items.len());
            first = items.first();
        }
        if first.is_some_and(Value::is_numeric) {
            let array = value.into_array()?;
            let shape = array.shape().into();
            return Ok(Tensor { shape, items: Items::Numbers(array.into_data()) });
        }
        let mut texts = Vec::new();
        gather(value, &shape, &mut texts)?;
        Ok(Tensor { shape, items: Items::Texts(texts) })
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn is_text(&self) -> bool {
        matches!(&self.items, Items::Texts(texts) if !texts.is_empty())
    }

    /// The type of the items, if they are numbers.
    pub fn dtype(&self) -> Option<DType> {
        if let Items::Numbers(data) = &self.items { Some(data.dtype()) } else { None }
    }

    /// The same items as numbers of `dtype`, or as texts for `None`.
    ///
    /// # Errors
    /// An item does not fit that type, or would lose its fraction.
    pub fn cast(self, dtype: Option<DType>) -> Result<Tensor> {
        let items = match (self.items, dtype) {
            (Items::Numbers(data), Some(dtype)) if data.dtype() == dtype => Items::Numbers(data),
            (Items::Numbers(Data::F64(all)), Some(dtype))
                if !dtype.is_float() && all.iter().any(|number| number.fract() != 0.0) =>
            {
                return Err(Error::data(format!("a fraction does not fit in {dtype}")));
            }
            (Items::Numbers(data), Some(dtype)) => {
                let mut cast = Data::with_capacity(dtype, data.len());
                cast.extend_from(&data)?;
                Items::Numbers(cast)
            }
            (Items::Texts(texts), None) => Items::Texts(texts),
            (Items::Texts(_), Some(dtype)) if self.shape.contains(&0) => {
                Items::Numbers(Data::with_capacity(dtype, 0))
            }
            (Items::Numbers(_), None) if self.shape.contains(&0) => Items::Texts(Vec::new()),
            _ => return Err(Error::data("texts and numbers do not mix")),
        };
        Ok(Tensor { shape: self.shape, items })
    }

    /// A tensor of `shape` that repeats these items, or holds zeros or `""` if there are none.
    pub fn repeated(&self, shape: Vec<usize>) -> Result<Tensor> {
        fn repeat<T: Clone>(items: &[T], blank: T, size: usize) -> Vec<T> {
            match items {
                [] => vec![blank; size],
                [only] => vec![only.clone(); size],
                _ => items.iter().cycle().take(size).cloned().collect(),
            }
        }
        let size = checked_size(&shape)?;
        let items = match &self.items {
            Items::Texts(texts) => Items::Texts(repeat(texts, "".into(), size)),
            Items::Numbers(data) => Items::Numbers(with_items!(data, items => {
                feedmill_core::Element::wrap(repeat(items, Default::default(), size))
            })),
        };
        Ok(Tensor { shape, items })
    }

    /// A part of the first axis, which must have it.
    pub fn rows(&self, rows: Range<usize>) -> Tensor {
        let run: usize = self.shape[1..].iter().product();
        let range = rows.start * run..rows.end * run;
        let items = match &self.items {
            Items::Texts(texts) => Items::Texts(texts[range].to_vec()),
            Items::Numbers(data) => Items::Numbers(with_items!(data, items => {
                feedmill_core::Element::wrap(items[range].to_vec())
            })),
        };
        Tensor { shape: [&[rows.len()], &self.shape[1..]].concat(), items }
    }

    /// Appends some items of `other`, which has the same type.
    fn push(&mut self, other: &Tensor, range: Range<usize>) {
        match (&mut self.items, &other.items) {
            (Items::Texts(texts), Items::Texts(more)) => texts.extend_from_slice(&more[range]),
            (Items::Numbers(data), Items::Numbers(more)) => with_items!(more, more => {
                let items = feedmill_core::Element::items_mut(data).expect("the types are the same");
                Vec::extend_from_slice(items, &more[range]);
            }),
            _ => unreachable!("the types are the same"),
        }
    }

    /// Joins tensors along `axis`. They have one type, and the same sizes along the other axes.
    pub fn join(parts: &[&Tensor], axis: usize) -> Tensor {
        let mut shape = parts[0].shape.clone();
        shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        let size = shape.iter().product();
        let items = match parts[0].dtype() {
            Some(dtype) => Items::Numbers(Data::with_capacity(dtype, size)),
            None => Items::Texts(Vec::with_capacity(size)),
        };
        let mut joined = Tensor { shape, items };
        for outer in 0..parts[0].shape[..axis].iter().product() {
            for part in parts {
                let run: usize = part.shape[axis..].iter().product();
                joined.push(part, outer * run..(outer + 1) * run);
            }
        }
        joined
    }
}

/// Moves the texts of nested lists of `shape` to `texts`.
fn gather(value: Value, shape: &[usize], texts: &mut Vec<Value>) -> Result<()> {
    match (value, shape) {
        (text @ (Value::Text(_) | Value::Bytes(_)), []) => texts.push(text),
        (Value::List(items), [length, inner @ ..]) if items.len() == *length => {
            items.into_iter().try_for_each(|item| gather(item, inner, texts))?;
        }
        (Value::List(_) | Value::Text(_) | Value::Bytes(_), _) => {
            return Err(Error::data("lists of unequal lengths make no array"));
        }
        (other, _) => {
            let cause =
                format!("{} has no place in an array of texts or numbers", other.describe());
            return Err(Error::data(cause));
        }
    }
    Ok(())
}

impl From<Tensor> for Value {
    fn from(Tensor { shape, items }: Tensor) -> Value {
        match items {
            Items::Numbers(data) => Array::new(&shape, data).into(),
            Items::Texts(texts) => nest(&shape, &mut texts.into_iter()),
        }
    }
}
