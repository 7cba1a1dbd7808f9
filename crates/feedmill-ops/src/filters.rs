//! `where`, which drops records by their content.

use std::cmp::Ordering;
use std::collections::HashSet;

use feedmill_core::{Element, Error, Name, Record, Result, Value, with_items};
use feedmill_op::{Action, Literal, Verdict, builds, choices, declare};

use crate::closures::{FILTER, Usage};
use crate::patterns::{compile, text_of};
use crate::value_set::ValueSet;

#[derive(Clone, Copy)]
enum Test {
    /// Whether the field equals one of the values, or none of them.
    Equal(bool),
    In(bool),
    /// Whether a regular expression is found in the field, or is not.
    Matches(bool),
    Order(fn(Ordering) -> bool),
}

choices!(Test {
    "==" => Test::Equal(true),
    "!=" => Test::Equal(false),
    "<" => Test::Order(Ordering::is_lt),
    "<=" => Test::Order(Ordering::is_le),
    ">" => Test::Order(Ordering::is_gt),
    ">=" => Test::Order(Ordering::is_ge),
    "in" => Test::In(true),
    "not in" => Test::In(false),
    "matches" => Test::Matches(true),
    "not matches" => Test::Matches(false),
});

declare! {
    /// Keeps the records whose field passes a test.
    ///
    /// `matches` looks for a regular expression anywhere in a text, with the syntax of `replace`.
    /// Null and NaN pass only `!=` and the tests with `not`. Comparing text with a number is an
    /// error, and so is a missing field, unless the value is `None`: `where("x", "!=", None)` drops
    /// such records.
    ///
    /// Example: `where("len(text)", ">", 200)`
    Where as "where" {
        /// A field, a nested one such as `json/lang`, or the length of one such as `len(text)`.
        field: Name,
        /// The comparison.
        test: Test,
        /// What the field is compared with; for `in` and `not in` a list, of any length.
        value: Literal,
    }
}

builds!(Where, |op, _| {
    let measured = op.field.strip_prefix("len(").and_then(|rest| rest.strip_suffix(')'));
    let values = match (op.test, op.value.items()) {
        (Test::Matches(_), _) if measured.is_some() => {
            return Err(Error::recipe("a length is a number, and no pattern matches it"));
        }
        (Test::Matches(wanted), _) => return matching(op.field, &op.value, wanted),
        (Test::In(_), Some(items)) => items.to_vec(),
        (Test::In(_), None) => return Err(Error::recipe("`in` and `not in` take a list")),
        _ => vec![op.value],
    };
    let orders = matches!(op.test, Test::Order(_));
    if let Some(odd) = values.iter().find(|value| match value {
        Literal::Bool(_) | Literal::Int(_) | Literal::Float(_) | Literal::Str(_) => false,
        Literal::None => orders,
        _ => true,
    }) {
        return Err(Error::recipe(format!("this test cannot compare a field with {odd}")));
    }
    let (set, values) = (ValueSet::new(&values), first_of_each_kind(values));
    let field = measured.map_or(op.field.clone(), Name::from);
    let comparison =
        Comparison { field: field.clone(), length: measured.is_some(), test: op.test, set, values };
    Usage::new([field], FILTER).on_records(move |record, _| comparison.judge(record))
});

fn matching(field: Name, pattern: &Literal, wanted: bool) -> Result<Action> {
    let pattern =
        pattern.as_str().ok_or_else(|| Error::recipe("`matches` takes a regular expression"));
    let pattern = compile(pattern?)?;
    Usage::new([field.clone()], FILTER).on_records(move |record, _| {
        let is_found = match record.need(&field)? {
            Value::Null => false,
            value => pattern
                .is_match(text_of(value).map_err(|error| error.within(format_args!("`{field}`")))?),
        };
        Ok((is_found == wanted).into())
    })
}

fn first_of_each_kind(mut values: Vec<Literal>) -> Vec<Literal> {
    let mut kinds = HashSet::new();
    values.retain(|value| kinds.insert(std::mem::discriminant(value)));
    values
}

struct Comparison {
    field: Name,
    length: bool,
    test: Test,
    set: ValueSet,
    /// The first value of each kind, by which a field of another kind is refused.
    values: Vec<Literal>,
}

impl Comparison {
    fn judge(&self, record: &Record) -> Result<Verdict> {
        let value = match record.find(&self.field) {
            None if self.values.iter().any(|value| matches!(value, Literal::None)) => &Value::Null,
            _ => record.need(&self.field)?,
        };
        let measured = self.measure(value)?;
        let value = measured.as_ref().unwrap_or(value);
        let (passes, wanted): (fn(Ordering) -> bool, _) = match self.test {
            Test::Order(passes) => (passes, true),
            Test::In(wanted) if self.set.contains(value) => return Ok(wanted.into()),
            Test::Equal(wanted) | Test::In(wanted) | Test::Matches(wanted) => {
                (Ordering::is_eq, wanted)
            }
        };
        for other in &self.values {
            if self.compare(value, other)?.is_some_and(passes) {
                return Ok(wanted.into());
            }
        }
        Ok((!wanted).into())
    }

    /// The field, or its length, as a plain value.
    fn measure(&self, value: &Value) -> Result<Option<Value>> {
        let length = match value {
            Value::Array(array) if array.shape().is_empty() && !self.length => {
                let number = with_items!(array.data(), items => match array.dtype().is_float() {
                    true => items[0].to_f64().into(),
                    false => items[0].to_i64().into(),
                });
                return Ok(Some(number));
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
