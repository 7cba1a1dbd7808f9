//! Sequences of tokens and the data that travels with them, stored column by column.
//!
//! The same type holds a group's documents before they are packed, and the rows that are gathered
//! from them. An op looks up a column once for many rows, and then loops over plain slices.

mod column;
mod gather;
mod media;

pub use self::column::TokenColumn;
pub use self::gather::{Fill, RowPlan, RowSpan};
pub use self::media::{IMAGE_SPANS, MediaSpan};
use crate::{Array, DType, Element, Error, Name, Record, Result, Value};

/// Some documents or rows, with any number of named columns.
#[derive(Clone, Default)]
pub struct Sequences {
    count: usize,
    /// In the order of a record's fields. When rows are gathered, the first holds the ids.
    columns: Vec<TokenColumn>,
    /// The other fields of each sequence, such as a page's image. It is empty if there are none.
    documents: Vec<Record>,
}

impl Sequences {
    /// Records as sequences. A field becomes a column when it is first asked for.
    pub fn of_records(documents: Vec<Record>) -> Sequences {
        Sequences { count: documents.len(), columns: Vec::new(), documents }
    }

    /// The sequences of one column.
    pub fn of_column(column: TokenColumn) -> Sequences {
        Sequences { count: column.ends().len(), columns: vec![column], documents: Vec::new() }
    }

    /// The number of sequences.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there is no sequence.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[TokenColumn] {
        &self.columns
    }

    /// Each sequence's fields that are not columns, if any has such.
    pub fn documents(&self) -> &[Record] {
        &self.documents
    }

    /// As [`Sequences::documents`], to change them.
    pub fn documents_mut(&mut self) -> &mut [Record] {
        &mut self.documents
    }

    /// The name of every field, be it a column yet or not.
    pub fn names(&self) -> Vec<Name> {
        let others = self.documents.iter().take(1).flat_map(Record::iter).map(|(name, _)| name);
        let others = others.filter(|name| self.position(name).is_none());
        self.columns.iter().map(TokenColumn::name).chain(others).cloned().collect()
    }

    /// Adds a sequence with one array for each column, the ids first, and perhaps other fields.
    ///
    /// # Errors
    /// It and the sequences before it do not have the same columns. One without tokens needs none.
    pub fn push(&mut self, arrays: &[(&Name, &Array)], document: Option<Record>) -> Result<()> {
        let differs = |name: &Name| {
            Error::recipe(format!("only some of the records have `{name}`"))
                .hint("give every record that field, or leave it out with `drop`")
        };
        let had_tokens = self.columns.first().is_some_and(|ids| ids.total() > 0);
        let has_tokens = arrays.first().is_some_and(|(_, ids)| !ids.data().is_empty());
        for (at, &(name, array)) in arrays.iter().enumerate() {
            let in_place = self.columns.get(at).is_some_and(|column| column.name() == name);
            match if in_place { Some(at) } else { self.position(name) } {
                Some(at) => self.columns[at].push(array)?,
                None if had_tokens => return Err(differs(name)),
                None => self.columns.push(TokenColumn::starting_at(self.count, name, array)?),
            }
        }
        self.count += 1;
        for column in self.columns.iter_mut().filter(|column| column.ends().len() < self.count) {
            if has_tokens {
                return Err(differs(column.name()));
            }
            column.end_sequence();
        }
        self.documents.extend(document);
        Ok(())
    }

    #[inline]
    fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name() == name)
    }

    /// Whether the sequences have the field `name`.
    #[inline]
    pub fn has(&self, name: &str) -> bool {
        self.position(name).is_some()
            || self.documents.first().is_some_and(|document| document.get(name).is_some())
    }

    /// The field `name`, if every sequence has an array or a list of numbers there.
    pub fn column(&mut self, name: &Name) -> Option<&mut TokenColumn> {
        let at = self.position(name).or_else(|| self.make_column(name))?;
        Some(&mut self.columns[at])
    }

    /// Moves a field out of the documents. A null keeps its place among their fields.
    fn make_column(&mut self, name: &Name) -> Option<usize> {
        let mut column: Option<TokenColumn> = None;
        for (at, document) in self.documents.iter_mut().enumerate() {
            match (document.get_mut(name)?, &mut column) {
                (Value::List(items), column) if items.is_empty() => {
                    column.iter_mut().for_each(TokenColumn::end_sequence);
                }
                (value, Some(column)) => column.push(value.as_list()?).ok()?,
                (value, None) => {
                    column = Some(TokenColumn::starting_at(at, name, value.as_list()?).ok()?);
                }
            }
        }
        self.columns.push(column?);
        self.documents.iter_mut().for_each(|document| document.set(name.clone(), Value::Null));
        Some(self.columns.len() - 1)
    }

    /// The field `name` as lists of `T`, which is a type of whole numbers or `bool`.
    ///
    /// # Errors
    /// The field is missing, or holds something else.
    pub fn numbers<T: Element>(&mut self, name: &Name) -> Result<&mut TokenColumn> {
        if self.position(name).is_none() {
            for document in &mut self.documents {
                flat_mut::<T>(document, name)?;
            }
        }
        let column = self.column(name).ok_or_else(|| Error::missing_field(name))?;
        column.make_numbers(T::DTYPE)?;
        Ok(column)
    }

    /// Sets a column, in its old place if the field has one.
    ///
    /// # Panics
    /// The column has another number of sequences.
    pub fn set(&mut self, mut column: TokenColumn) {
        assert_eq!(column.ends().len(), self.count, "a column has every sequence");
        match self.position(column.name()) {
            Some(at) => {
                column.is_gathered = self.columns[at].is_gathered;
                self.columns[at] = column;
            }
            None => self.columns.push(column),
        }
    }

    /// Takes the field `name` out, as [`Sequences::numbers`] gives it.
    pub fn take_numbers<T: Element>(&mut self, name: &Name) -> Result<TokenColumn> {
        self.numbers::<T>(name)?;
        let at = self.position(name).expect("the field was just made a column");
        self.documents.iter_mut().for_each(|document| drop(document.remove(name)));
        Ok(self.columns.remove(at))
    }

    /// Keeps the fields whose names pass.
    pub fn retain(&mut self, keep: impl Fn(&Name) -> bool) {
        self.columns.retain(|column| keep(column.name()));
        self.documents.iter_mut().for_each(|document| document.retain(&keep));
    }

    /// Each sequence as a record.
    pub fn into_records(self) -> impl Iterator<Item = Record> {
        let mut documents = self.documents.into_iter();
        (0..self.count).map(move |at| {
            let field = |column: &TokenColumn| (column.name().clone(), column.value(at));
            let gathered = self.columns.iter().filter(|column| column.is_gathered);
            let mut record = documents.next().unwrap_or_default();
            if gathered.clone().next().is_some() {
                record = gathered.map(field).chain(record).collect();
            }
            for (name, value) in self.columns.iter().filter(|it| !it.is_gathered).map(field) {
                record.set(name, value);
            }
            record
        })
    }
}

/// The field `name` as a flat array of `T`, converted in place if it is not one yet.
///
/// # Errors
/// The field is missing, or holds no list of whole numbers that fit `T`.
pub fn flat_mut<'a, T: Element>(record: &'a mut Record, name: &str) -> Result<&'a mut [T]> {
    let value = record.get_mut(name).ok_or_else(|| Error::missing_field(name))?;
    if !matches!(value, Value::Array(array) if array.dtype() == T::DTYPE && array.shape().len() == 1)
    {
        let found = value.describe();
        let array = std::mem::take(value).into_array().ok();
        let array = array.filter(|array| array.shape().len() == 1 && !array.dtype().is_float());
        let array = array.ok_or_else(|| not_numbers(name, &found, T::DTYPE))?;
        *value =
            array.cast(T::DTYPE).map_err(|error| error.within(format_args!("`{name}`")))?.into();
    }
    let Value::Array(array) = value else { unreachable!("the field was just made an array") };
    Ok(array.items_mut().unwrap_or_default())
}

fn not_numbers(name: &str, found: &str, wanted: DType) -> Error {
    let wanted = if wanted == DType::Bool { "truth values" } else { "whole numbers" };
    Error::data(format!("`{name}` holds {found}, not a list of {wanted}"))
}
