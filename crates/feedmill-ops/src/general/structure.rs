//! Ops that nest, unnest and fill in fields.

use std::collections::HashSet;

use feedmill_core::{Error, Fields, Name, Record, Result, Value, wording};
use feedmill_op::{Action, Context, Map, OneOrMany, Traits, Verdict, builds, declare};

use super::tensor::{Constant, Tensor};
use crate::closures::{ALSO_BATCHES, PLAIN, Usage, set_field};

declare! {
    /// Turns nested records into fields named `outer/inner`.
    ///
    /// Lists and arrays stay whole, and an empty record vanishes. It is an error if two fields get
    /// the same name.
    ///
    /// Example: `tuplify(["id", "text"], "pair") | flatten | keep("pair/1")`
    Flatten as "flatten" {
        /// The field or fields to flatten; by default, all.
        keys: Option<OneOrMany> = "None",
    }
}

fn flatten_into(fields: &mut Vec<(Name, Value)>, name: Name, value: Value) {
    match value {
        Value::Record(record) => record.into_iter().for_each(|(inner, value)| {
            flatten_into(fields, format!("{name}/{inner}").into(), value);
        }),
        leaf => fields.push((name, leaf)),
    }
}

builds!(Flatten, |op, _| Action::map(op));

impl Map for Flatten {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let keys = self.keys.as_ref().map_or(&[][..], |keys| &keys.0);
        let mut fields = Vec::with_capacity(record.iter().len());
        for (name, value) in std::mem::take(record) {
            match keys.is_empty() || keys.contains(&name) {
                true => flatten_into(&mut fields, name, value),
                false => fields.push((name, value)),
            }
        }
        let mut seen = HashSet::new();
        if let Some((name, _)) = fields.iter().find(|(n, _)| n.contains('/') && !seen.insert(n)) {
            return Err(Error::data(format!("two fields would be named `{name}`"))
                .hint("`rename` or `drop` one of them first"));
        }
        *record = Record::from_fields(fields);
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        later.unflattened()
    }

    fn passes(&self, field: &str) -> bool {
        !field.contains('/')
    }

    fn traits(&self) -> Traits {
        ALSO_BATCHES
    }
}

declare! {
    /// Copies a field.
    ///
    /// Example: `copy("text", "original")`
    CopyField as "copy" {
        /// The field to read.
        inkey: Name,
        /// The field to write.
        outkey: Name,
    }
}

builds!(CopyField, |op, _| {
    set_field(vec![op.inkey.clone()], op.outkey, ALSO_BATCHES, move |record, _| {
        record.need(&op.inkey).cloned()
    })
});

declare! {
    /// Renames the first of several fields that a record has, and that is not null.
    ///
    /// Example: `find_field(["caption", "text"], "content")`
    FindField as "find_field" {
        /// The fields to look for, in order. A nested one, named as `outer/inner`, is copied out.
        inkeys: OneOrMany,
        /// The field to write.
        outkey: Name,
        /// Whether a record that has none of them is an error.
        required: bool = "True",
        /// Whether it is an error if the field holds anything but numbers.
        numeric: bool = "False",
    }
}

builds!(FindField, |op, _| Action::map(op));

impl Map for FindField {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let names = &self.inkeys.0;
        let present = |name: &&Name| record.find(name).is_some_and(|value| *value != Value::Null);
        if let Some(name) = names.iter().find(present) {
            let value = record.remove(name).map_or_else(|| record.need(name).cloned(), Ok)?;
            if self.numeric && !value.is_numeric() {
                let cause = format!("`{name}` holds {}, not a number", value.describe());
                return Err(Error::data(cause)
                    .hint("name a field that holds the class's number, or `drop` this one"));
            }
            record.set(self.outkey.clone(), value);
        } else if self.required {
            if let Some(name) = names.iter().find(|name| record.find(name).is_some()) {
                return Err(Error::data(format!("`{name}` is null")));
            }
            let (first, others) =
                names.split_first().ok_or_else(|| Error::recipe("`inkeys` names no field"))?;
            let help = (!others.is_empty()).then(|| {
                let others = wording::list(others.iter().map(Name::as_str), "or");
                format!("{others} would do too; `rename` another field to one of these")
            });
            return Err(Error::missing_field(first).with_help(help));
        }
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.inkeys.0.iter().fold(later, |fields, name| fields.with(name))
    }

    fn passes(&self, field: &str) -> bool {
        self.outkey.as_str() != field && !self.needs(Fields::NONE).contains(field)
    }
}

declare! {
    /// Fills in a field that is missing, null or an empty list.
    ///
    /// A missing or null field becomes `value`, with numbers as int32 or float32. An empty list or
    /// array becomes `[value]`. An empty text stays.
    ///
    /// Example: `setdefault("language", "en")`
    SetDefault as "setdefault" {
        /// The field.
        key: Name,
        /// A number, a text or a list of them.
        value: Constant,
    }
}

impl SetDefault {
    /// The value in the type and the shape of `empty`, with 1 for each size of 0.
    fn in_place_of(&self, empty: Tensor) -> Result<Tensor> {
        let value = Tensor::new(self.value.0.clone())?;
        let shape: Vec<_> = empty.shape.iter().map(|&size| size.max(1)).collect();
        if value.len() != 1 && !shape.ends_with(&value.shape) {
            let cause = format!("a value of shape {:?} cannot fill {shape:?}", value.shape);
            return Err(Error::data(cause));
        }
        let dtype = empty.dtype().or(value.dtype());
        value.cast(dtype)?.repeated(shape)
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(array) => array.data().is_empty(),
        Value::List(items) => items.iter().all(is_empty),
        _ => false,
    }
}

builds!(SetDefault, |op, _| {
    Usage::new([op.key.clone()], PLAIN).on_records(move |record, _| {
        let filled = match record.find(&op.key) {
            None | Some(Value::Null) => op.value.typed(),
            Some(empty) if is_empty(empty) => {
                Tensor::new(empty.clone()).and_then(|empty| op.in_place_of(empty))
            }
            Some(_) if record.get(&op.key).is_some() => return Ok(Verdict::Keep),
            Some(nested) => {
                record.set(op.key.clone(), nested.clone());
                return Ok(Verdict::Keep);
            }
        };
        let filled = filled.map_err(|error| error.within(format_args!("`{}`", op.key)))?;
        record.set(op.key.clone(), filled);
        Ok(Verdict::Keep)
    })
});

declare! {
    /// Puts copies of fields into one tuple. In a batch it is a tuple of batched fields.
    ///
    /// Example: `tuplify(["id", "text"], "pair") | keep("pair") | batch(4)`
    Tuplify as "tuplify" {
        /// The fields to read.
        inkeys: OneOrMany,
        /// The field to write.
        outkey: Name,
    }
}

builds!(Tuplify, |op, _| {
    set_field(op.inkeys.0.clone(), op.outkey, ALSO_BATCHES, move |record, _| {
        let items = op.inkeys.0.iter().map(|name| record.need(name).cloned());
        Ok(Record::tuple(items.collect::<Result<Vec<_>>>()?).into())
    })
});
