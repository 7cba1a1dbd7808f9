//! Ops that drop records by their content.

use std::cmp::Ordering;

use feedmill_core::random::hash;
use feedmill_core::{Element, Error, Fields, Name, Record, Result, Value, with_items};

use crate::op::{
    Action, Build, Builder, Context, Probability, RecordOp, Traits, Verdict, builds_itself,
    choices, declare,
};
use crate::recipe::Literal;

const FILTER: Traits =
    Traits { random: false, filters: true, takes_batches: false, deferrable: false };

#[derive(Clone, Copy)]
enum Test {
    /// Whether the field equals one of the values, or none of them.
    Equal(bool),
    In(bool),
    Order(fn(Ordering) -> bool),
}

choices!(Test {
    "\"==\"" => Test::Equal(true),
    "\"!=\"" => Test::Equal(false),
    "\"<\"" => Test::Order(Ordering::is_lt),
    "\"<=\"" => Test::Order(Ordering::is_le),
    "\">\"" => Test::Order(Ordering::is_gt),
    "\">=\"" => Test::Order(Ordering::is_ge),
    "\"in\"" => Test::In(true),
    "\"not in\"" => Test::In(false),
});

declare! {
    /// Keeps the records whose field passes a test.
    ///
    /// Null and NaN pass only `!=` and `not in`. Comparing text with a number is an error, and so
    /// is a missing field, unless the value is `None`: `where("x", "!=", None)` drops such records.
    ///
    /// Example: `where("len(text)", ">", 200)`
    Where as "where" {
        /// A field, a nested one such as `json/lang`, or the length of one such as `len(text)`.
        field: Name,
        /// The comparison.
        test: Test,
        /// What the field is compared with; a list for `in` and `not in`.
        value: Literal,
    }
}

impl Build for Where {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let values = match (self.test, self.value.items()) {
            (Test::In(_), Some(items)) => items.to_vec(),
            (Test::In(_), None) => return Err(Error::recipe("`in` and `not in` take a list")),
            _ => vec![self.value],
        };
        let orders = matches!(self.test, Test::Order(_));
        if let Some(odd) = values.iter().find(|value| match value {
            Literal::Bool(_) | Literal::Int(_) | Literal::Float(_) | Literal::Str(_) => false,
            Literal::None => orders,
            _ => true,
        }) {
            return Err(Error::recipe(format!("this test cannot compare a field with {odd}")));
        }
        let measured = self.field.strip_prefix("len(").and_then(|rest| rest.strip_suffix(')'));
        let field = measured.map_or(self.field.clone(), Name::from);
        Action::record(Comparison { field, length: measured.is_some(), test: self.test, values })
    }
}

struct Comparison {
    field: Name,
    length: bool,
    test: Test,
    values: Vec<Literal>,
}

impl Comparison {
    /// The field, or its length, as a plain value.
    fn measure(&self, value: &Value) -> Result<Option<Value>> {
        let length = match value {
            Value::Array(array) if array.shape().is_empty() && !self.length => {
                return Ok(Some(
                    with_items!(array.data(), items => match array.dtype().is_float() {
                        true => items[0].to_f64().into(),
                        false => items[0].to_i64().into(),
                    }),
                ));
            }
            _ if !self.length => return Ok(None),
            Value::Null => return Ok(None),
            Value::Text(text) => text.chars().count(),
            Value::Bytes(bytes) => bytes.len(),
            Value::List(items) => items.len(),
            Value::Record(record) => record.iter().len(),
            Value::Array(array) if !array.shape().is_empty() => array.shape()[0],
            other => {
                let cause =
                    format!("`{}` holds {}, which has no length", self.field, other.describe());
                return Err(Error::data(cause));
            }
        };
        Ok(Some(Value::Int(length as i64)))
    }

    fn compare(&self, value: &Value, other: &Literal) -> Result<Option<Ordering>> {
        Ok(match (value, other) {
            (Value::Null, Literal::None) => Some(Ordering::Equal),
            (Value::Null, _) | (_, Literal::None) => None,
            (Value::Text(a), Literal::Str(b)) => Some(a.cmp(b)),
            (Value::Bytes(a), Literal::Str(b)) => Some(a[..].cmp(b.as_bytes())),
            (Value::Bool(a), Literal::Bool(b)) => Some(a.cmp(b)),
            (Value::Int(a), Literal::Bool(b)) => Some(a.cmp(&i64::from(*b))),
            (Value::Bool(a), Literal::Int(b)) => Some(i64::from(*a).cmp(b)),
            (Value::Int(a), Literal::Int(b)) => Some(a.cmp(b)),
            (Value::Int(a), Literal::Float(b)) => (*a as f64).partial_cmp(b),
            (Value::Float(a), Literal::Int(b)) => a.partial_cmp(&(*b as f64)),
            (Value::Float(a), Literal::Float(b)) => a.partial_cmp(b),
            _ => {
                let (field, found) = (&self.field, value.describe());
                let cause =
                    format!("`{field}` holds {found}, which cannot be compared with {other}");
                return Err(Error::data(cause));
            }
        })
    }
}

impl RecordOp for Comparison {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let value = match record.find(&self.field) {
            None if self.values.iter().any(|value| matches!(value, Literal::None)) => &Value::Null,
            _ => record.need(&self.field)?,
        };
        let measured = self.measure(value)?;
        let value = measured.as_ref().unwrap_or(value);
        let (passes, wanted): (fn(Ordering) -> bool, _) = match self.test {
            Test::Order(passes) => (passes, true),
            Test::Equal(wanted) | Test::In(wanted) => (Ordering::is_eq, wanted),
        };
        for other in &self.values {
            if self.compare(value, other)?.is_some_and(passes) {
                return Ok(wanted.into());
            }
        }
        Ok((!wanted).into())
    }

    fn needs(&self, later: Fields) -> Fields {
        later.with(&self.field)
    }

    fn traits(&self) -> Traits {
        FILTER
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Train,
    Validation,
}

choices!(Side {
    "\"train\"" => Side::Train,
    "\"validation\"" => Side::Validation,
});

declare! {
    /// Keeps one side of a split into training and validation data.
    ///
    /// The side follows from a hash of one field, so it is the same for every seed, epoch and rank,
    /// and duplicates fall on one side.
    ///
    /// Example: `holdout("train", fraction=0.05)`
    Holdout as "holdout" {
        /// The side to keep.
        part: Side,
        /// The share of records on the validation side.
        fraction: Probability = "0.01",
        /// The field to hash; by default `text`, else `image`.
        key: Option<Name> = "None",
    }
}

builds_itself!(Holdout);

impl RecordOp for Holdout {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let value = match &self.key {
            Some(key) => record.need(key)?,
            None => record.need("text").or_else(|error| record.get("image").ok_or(error))?,
        };
        let point = (content_hash(value)? >> 11) as f64 / (1u64 << 53) as f64;
        Ok(((point < self.fraction.0) == (self.part == Side::Validation)).into())
    }

    fn needs(&self, later: Fields) -> Fields {
        match &self.key {
            Some(key) => later.with(key),
            None => later.with("text").with("image"),
        }
    }

    fn traits(&self) -> Traits {
        FILTER
    }
}

/// Splits made with one release must hold in the next, so this may never change.
fn content_hash(value: &Value) -> Result<u64> {
    let of_parts =
        |parts: Vec<u64>| hash(&parts.iter().flat_map(|p| p.to_le_bytes()).collect::<Vec<_>>());
    let of_int = |number: i64| hash(number.to_string().as_bytes());
    match value {
        Value::Text(text) => Ok(hash(text.as_bytes())),
        Value::Bytes(bytes) => Ok(hash(bytes)),
        Value::Int(number) => Ok(of_int(*number)),
        Value::List(items) => items.iter().map(content_hash).collect::<Result<_>>().map(of_parts),
        Value::Array(array) if !array.dtype().is_float() => {
            let parts: Vec<_> = with_items!(array.data(), items => {
                items.iter().map(|item| of_int(item.to_i64())).collect()
            });
            Ok(if array.shape().is_empty() { parts[0] } else { of_parts(parts) })
        }
        other => Err(Error::data(format!("the field to split by holds {}", other.describe()))
            .hint("name a field of text, bytes or whole numbers with `key=`")),
    }
}
