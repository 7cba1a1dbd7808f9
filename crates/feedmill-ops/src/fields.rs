//! Ops that choose, rename and convert fields.

use std::collections::HashSet;

use feedmill_core::random::Key;
use feedmill_core::sequences::Sequences;
use feedmill_core::wording::{nearest, thousands};
use feedmill_core::{Array, DType, Error, FieldSummary, Fields, Name, Record, Result, Value};
use feedmill_op::{
    Action, Context, Findings, Keywords, Map, Names, OneOrMany, Quoted, Schema, Traits, Verdict,
    builds, declare,
};

use crate::tokens::{INPUT_IDS, ROW_OP};

const ANYWHERE: Traits = Traits { takes_batches: true, ..ROW_OP };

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

builds!(Keep, |op, _| Action::map(FieldChoice { names: op.names, keeps: true }));

declare! {
    /// Removes these fields, where a record has them.
    ///
    /// Example: `drop("id")`
    DropFields as "drop" {
        /// The fields.
        names: Names,
    }
}

builds!(DropFields, |op, _| Action::map(FieldChoice { names: op.names, keeps: false }));

declare! {
    /// `drop`, for one field.
    ///
    /// Example: `scenic.delete_field("id")`
    DeleteField as "scenic.delete_field" {
        /// The field.
        key: Name,
    }
}

builds!(DeleteField, |op, _| crate::preset(&[format!("drop({})", Quoted(&op.key))]));

/// `keep` if it `keeps` the named fields, and else `drop`.
struct FieldChoice {
    names: Names,
    keeps: bool,
}

impl Map for FieldChoice {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        top_level(record, &self.names.0)?;
        record.retain(|name| self.names.contains(name) == self.keeps);
        match record.iter().len() {
            0 if self.keeps => Err(Error::missing_field(&self.names.0[0])),
            _ => Ok(Verdict::Keep),
        }
    }

    fn apply_to_sequences(&self, rows: &mut Sequences, _: &[Key], _: &mut Context) -> Result<()> {
        rows.documents().iter().try_for_each(|record| top_level(record, &self.names.0))?;
        rows.retain(|name| self.names.contains(name) == self.keeps);
        let kept_none = self.keeps && rows.names().is_empty();
        if kept_none { Err(Error::missing_field(&self.names.0[0])) } else { Ok(()) }
    }

    fn needs(&self, later: Fields) -> Fields {
        let names = self.names.0.iter().map(Name::as_str);
        match self.keeps {
            true => names.fold(Fields::NONE, Fields::with),
            false => names.fold(later, Fields::without),
        }
    }

    fn passes(&self, field: &str) -> bool {
        self.names.0.iter().any(|name| name == field) == self.keeps
    }

    fn passes_ids(&self) -> bool {
        self.passes(&crate::tokens::INPUT_IDS)
    }

    fn traits(&self) -> Traits {
        Traits { takes_sequences: true, ..ANYWHERE }
    }

    fn examine(&self, sample: &[&Record], findings: &mut Findings) {
        let step = if self.keeps { "keep" } else { "drop" };
        findings.warnings.extend(misspelt(step, &self.names, sample));
    }
}

/// The warnings for a `keep` or `drop` that names no field, but nearly does. Those ops pass over
/// absent fields, as big_vision's strings need.
fn misspelt(step: &str, named: &Names, sample: &[&Record]) -> Vec<String> {
    /// Each absent name is compared with every field, so only this many are.
    const MOST_COMPARED: usize = 64;
    let summary = FieldSummary::of(sample.iter().copied());
    let fields = summary.names().flat_map(|name| [name, name.split('/').next().unwrap_or(name)]);
    let warning = |name: &Name| {
        // A slip changes the length little: `image_page` is no misspelling of `page`.
        let others = fields.clone().filter(|field| !named.contains(&Name::new(field)));
        let near = nearest(name, others.filter(|field| field.len().abs_diff(name.len()) <= 2))?;
        let (name, near) = (name.escape_debug(), near.escape_debug());
        Some(format!(
            "`{step}` names `{name}`, which the first records lack: did you mean `{near}`?"
        ))
    };
    let present: HashSet<_> = fields.clone().collect();
    let absent = named.0.iter().filter(|name| !present.contains(name.as_str()));
    absent.take(MOST_COMPARED).filter_map(warning).collect()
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

builds!(Rename, |op, _| Action::map(op));

impl Map for Rename {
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

    fn update_schema(&self, schema: &mut Schema) {
        let lists: Vec<_> = self.names.0.iter().map(|(_, old)| schema.field(old).list).collect();
        for ((new, _), list) in self.names.0.iter().zip(lists).filter(|(_, list)| list.is_some()) {
            schema.field_mut(new).list = list;
        }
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

builds!(Cast, |op, builder| {
    // The high ids are the rare ones, so the error may come late, or be skipped with its record.
    if let Some((model, size)) = builder.ids.vocabulary()
        && op.key.as_ref().is_none_or(|names| names.0.contains(&INPUT_IDS))
        && Array::from(vec![*size as i64 - 1]).cast(op.dtype).is_err()
    {
        builder.report.warn(format!(
            "`{model}` has {} ids, and {} cannot hold the highest: a record with one of them \
             is an error, so cast to a wider type",
            thousands(*size as u64),
            op.dtype
        ));
    }
    Action::map(op)
});

impl Cast {
    fn convert(&self, name: &Name, value: &mut Value) -> Result<()> {
        let cast = std::mem::take(value).into_array().and_then(|array| array.cast(self.dtype));
        *value = cast.map_err(|error| error.within(format_args!("`{name}`")))?.into();
        Ok(())
    }
}

impl Map for Cast {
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
