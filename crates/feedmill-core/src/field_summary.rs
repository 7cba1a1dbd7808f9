//! The fields and types that a sample of records has, for messages and `explain`.

use std::fmt;

use crate::{Name, NameIndex, Record, Value};

/// Each field seen, with its type in words. Nested fields are named `outer/inner`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSummary {
    fields: Vec<(Name, Type)>,
}

#[derive(Clone, Debug, PartialEq)]
struct Type {
    name: &'static str,
    /// An array's axes; `None` where the size varies.
    shape: Vec<Option<usize>>,
}

impl FieldSummary {
    /// What `records` have in common.
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>) -> FieldSummary {
        let (mut summary, mut lookup) = (FieldSummary::default(), NameIndex::default());
        records.into_iter().for_each(|record| summary.add("", record, &mut lookup));
        summary
    }

    fn add(&mut self, prefix: &str, record: &Record, lookup: &mut NameIndex) {
        for (name, value) in record.iter() {
            let path = format!("{prefix}{name}");
            let plain = |name| Type { name, shape: Vec::new() };
            let seen = match value {
                Value::Record(inner) => {
                    self.add(&format!("{path}/"), inner, lookup);
                    continue;
                }
                Value::Null => plain("null"),
                Value::Bool(_) => plain("bool"),
                Value::Int(_) => plain("int"),
                Value::Float(_) => plain("float"),
                Value::Text(_) => plain("text"),
                Value::Bytes(_) => plain("bytes"),
                Value::List(_) => plain("list"),
                Value::Array(array) => Type {
                    name: array.dtype().name(),
                    shape: array.shape().iter().copied().map(Some).collect(),
                },
            };
            match lookup.find(&self.fields, |(name, _)| name, &path) {
                Some(at) => self.fields[at].1.merge(seen),
                None => self.fields.push((path.into(), seen)),
            }
        }
    }

    /// The fields' names.
    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.fields.iter().map(|(name, _)| name.as_str())
    }
}

impl Type {
    fn merge(&mut self, other: Type) {
        if self.name == "null" {
            *self = other;
        } else if self.name == other.name && self.shape.len() == other.shape.len() {
            for (axis, size) in self.shape.iter_mut().zip(other.shape) {
                *axis = axis.filter(|_| *axis == size);
            }
        } else if other.name != "null" {
            *self = Type { name: "mixed", shape: Vec::new() };
        }
    }
}

impl fmt::Display for FieldSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, (name, Type { name: kind, shape })) in self.fields.iter().enumerate() {
            write!(f, "{}{}: {kind}", if at == 0 { "" } else { ", " }, name.escape_debug())?;
            if !shape.is_empty() {
                let axis = |size: &Option<usize>| size.map_or("?".into(), |n| n.to_string());
                write!(f, "[{}]", shape.iter().map(axis).collect::<Vec<_>>().join(", "))?;
            }
        }
        Ok(())
    }
}
