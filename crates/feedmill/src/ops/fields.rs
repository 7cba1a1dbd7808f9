//! Ops that choose, rename and convert fields.

use std::sync::Arc;

use feedmill_core::wording::thousands;
use feedmill_core::{Array, DType, Error, Fields, Name, Record, Result, Value};

use super::tokens::INPUT_IDS;
use crate::op::{
    Action, Build, Builder, Column, Context, DraftOp, Keywords, Names, OneOrMany, RecordOp, Traits,
    Verdict, builds_itself, declare,
};
use crate::recipe::Quoted;

const ANYWHERE: Traits =
    Traits { random: false, filters: false, takes_batches: true, deferrable: true };

builds_itself!(Keep, DropFields, Rename);

/// Refuses a name that leads into a nested record, which these ops would pass over.
fn top_level(record: &Record, names: &[Name]) -> Result<()> {
    let nested = |name: &&Name| {
        name.contains('/') && record.get(name).is_none() && record.find(name).is_some()
    };
    names.iter().find(nested).map_or(Ok(()), |name| {
        let help = format!(
            "name the whole record, or copy the field out first: `rename(x={})`",
            Quoted(name)
        );
        Err(Error::recipe(format!("`{name}` is inside a nested record")).with_help(help))
    })
}

declare! {
    /// Keeps these fields alone. Readers then decode no others.
    ///
    /// A name that a record lacks is passed over, but a record must have one of them. One that
    /// looks like a misspelling of a field is warned of.
    ///
    /// Example: `keep("id", "text")`
    Keep as "keep" {
        /// The fields.
        names: Names,
    }
}

impl RecordOp for Keep {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        top_level(record, &self.names.0)?;
        record.retain(|name| self.names.contains(name));
        match record.iter().len() {
            0 => Err(Error::missing_field(&self.names.0[0])),
            _ => Ok(Verdict::Keep),
        }
    }

    fn needs(&self, _: Fields) -> Fields {
        self.names.0.iter().fold(Fields::NONE, |fields, name| fields.with(name))
    }

    fn passes(&self, field: &str) -> bool {
        self.names.0.iter().any(|name| name == field)
    }

    fn traits(&self) -> Traits {
        ANYWHERE
    }
}

declare! {
    /// Removes these fields, where a record has them.
    ///
    /// Example: `drop("id")`
    DropFields as "drop" {
        /// The fields.
        names: Names,
    }
}

impl RecordOp for DropFields {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        top_level(record, &self.names.0)?;
        record.retain(|name| !self.names.contains(name));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.names.0.iter().fold(later, |fields, name| fields.without(name))
    }

    fn passes(&self, field: &str) -> bool {
        self.names.0.iter().all(|name| name != field)
    }

    fn on_drafts(self: Arc<Self>) -> Option<Arc<dyn DraftOp>> {
        Some(Arc::new(Vec::from_iter(self.names.0.iter().filter_map(|name| Column::named(name)))))
    }

    fn traits(&self) -> Traits {
        ANYWHERE
    }
}

declare! {
    /// Renames fields, all at once. A nested field, named as `outer/inner`, is copied out.
    ///
    /// Example: `rename(content="text")`
    Rename as "rename" {
        /// Each as `new="old"`.
        names: Keywords,
    }
}

impl RecordOp for Rename {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let names = &self.names.0;
        let mut values = Vec::with_capacity(names.len());
        for (at, (new, old)) in names.iter().enumerate() {
            if record.find(old).is_none() && record.get(new).is_some() {
                let help = format!("the new name comes first: `rename({old}=\"{new}\")`");
                return Err(Error::missing_field(old).with_help(help));
            }
            let needed_again = names[at + 1..].iter().any(|(_, other)| other.starts_with(&**old));
            let moved = if needed_again { None } else { record.remove(old) };
            values.push(moved.map_or_else(|| record.need(old).cloned(), Ok)?);
        }
        record.retain(|name| names.iter().all(|(_, old)| old != name));
        names.iter().zip(values).for_each(|((new, _), value)| record.set(new.clone(), value));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.names.0.iter().fold(later, |fields, (_, old)| fields.with(old))
    }

    fn passes(&self, field: &str) -> bool {
        self.names.0.iter().all(|(new, old)| new != field && old != field)
    }

    fn traits(&self) -> Traits {
        ANYWHERE
    }
}

declare! {
    /// Converts numbers, lists of numbers and arrays to arrays of `dtype`.
    ///
    /// Floats are cut toward zero. A value that does not fit is an error; nothing wraps around.
    ///
    /// Example: `encode("google-bert/bert-base-uncased") | cast("uint16", key="input_ids")`
    Cast as "cast" {
        /// A NumPy type: "bool", "int8" to "int64", "uint8" to "uint32", "float32" or "float64".
        dtype: DType,
        /// The field or fields; by default, all that hold numbers.
        key: Option<OneOrMany> = "None",
    }
}

impl Build for Cast {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        // The high ids are the rare ones, so the error may come late, or be skipped with its record.
        if let Some((model, size)) = builder.ids.vocabulary()
            && self.key.as_ref().is_none_or(|names| names.0.contains(&INPUT_IDS))
            && Array::from(vec![*size as i64 - 1]).cast(self.dtype).is_err()
        {
            builder.report.warn(format!(
                "`{model}` has {} ids, and {} cannot hold the highest: a record with one of them \
                 is an error, so cast to a wider type",
                thousands(*size as u64),
                self.dtype
            ));
        }
        Action::record(self)
    }
}

impl Cast {
    fn convert(&self, name: &Name, value: &mut Value) -> Result<()> {
        let cast = std::mem::take(value).into_array().and_then(|array| array.cast(self.dtype));
        *value = cast.map_err(|error| error.within(format_args!("`{name}`")))?.into();
        Ok(())
    }
}

impl RecordOp for Cast {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        match &self.key {
            Some(names) => names.0.iter().try_for_each(|name| {
                top_level(record, std::slice::from_ref(name))?;
                self.convert(name, record.get_mut(name).ok_or_else(|| Error::missing_field(name))?)
            })?,
            None => record
                .iter_mut()
                .filter(|(_, value)| value.is_numeric())
                .try_for_each(|(name, value)| self.convert(name, value))?,
        }
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        match &self.key {
            Some(names) => names.0.iter().fold(later, |fields, name| fields.with(name)),
            None => Fields::ALL,
        }
    }

    fn traits(&self) -> Traits {
        ANYWHERE
    }

    fn as_cast(&self) -> Option<(DType, &[Name])> {
        self.key.as_ref().map(|names| (self.dtype, &names.0[..]))
    }
}
