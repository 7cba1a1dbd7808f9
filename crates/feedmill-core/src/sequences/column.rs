//! One field of many sequences, with their items end to end.

use std::ops::Range;

use smallvec::SmallVec;

use super::not_numbers;
use crate::{Array, DType, Data, Element, Error, Name, Result, Value, with_items};

/// A field of any name and type. A sequence has a list of entries in it, as a rule one a token.
#[derive(Clone)]
pub struct TokenColumn {
    name: Name,
    pub(super) data: Data,
    /// The number of entries up to the end of each sequence.
    pub(super) ends: Vec<usize>,
    /// The shape of one entry, such as `[4]` for a box.
    entry_shape: SmallVec<[usize; 2]>,
    /// Whether each sequence has one bare number, and no list.
    is_scalar: bool,
    /// Whether it came from the documents' columns, and so precedes their other fields in a record.
    pub(super) is_gathered: bool,
}

impl Default for TokenColumn {
    fn default() -> TokenColumn {
        TokenColumn::new(Name::default(), Vec::<i32>::new(), Vec::new())
    }
}

impl TokenColumn {
    /// Lists of numbers. `ends` counts the items up to the end of each.
    pub fn new<T: Element>(name: Name, items: Vec<T>, ends: Vec<usize>) -> TokenColumn {
        assert_eq!(ends.last().copied().unwrap_or(0), items.len(), "the last list ends the items");
        let (data, entry_shape) = (T::wrap(items), SmallVec::new());
        TokenColumn { name, data, ends, entry_shape, is_scalar: false, is_gathered: false }
    }

    /// One number for each sequence.
    pub fn scalars<T: Element>(name: Name, items: Vec<T>) -> TokenColumn {
        let ends = (1..items.len() + 1).collect();
        TokenColumn { is_scalar: true, ..TokenColumn::new(name, items, ends) }
    }

    /// The entries along the first axis of `array`, after so many `empty` sequences.
    pub(super) fn starting_at(empty: usize, name: &Name, array: &Array) -> Result<TokenColumn> {
        let mut column = TokenColumn {
            name: name.clone(),
            data: Data::with_capacity(array.dtype(), array.data().len()),
            ends: vec![0; empty],
            entry_shape: array.shape().iter().skip(1).copied().collect(),
            ..TokenColumn::default()
        };
        column.push(array)?;
        Ok(column)
    }

    /// No sequences yet, with this column's name, type and shape, and room for so many.
    pub(super) fn empty_like(&self, sequences: usize, entries: usize) -> TokenColumn {
        TokenColumn {
            name: self.name.clone(),
            data: Data::with_capacity(self.data.dtype(), entries * self.entry_size()),
            ends: Vec::with_capacity(sequences),
            entry_shape: self.entry_shape.clone(),
            is_scalar: false,
            is_gathered: true,
        }
    }

    /// Adds a sequence. The column's type widens if it has to.
    #[inline]
    pub(super) fn push(&mut self, array: &Array) -> Result<()> {
        let Some((&entries, _)) =
            array.shape().split_first().filter(|(_, shape)| shape.iter().eq(&self.entry_shape))
        else {
            let (name, shape, others) = (&self.name, array.shape(), &self.entry_shape);
            return Err(Error::recipe(format!(
                "`{name}` has the shape {shape:?} here, and {others:?} for each token elsewhere"
            )));
        };
        self.data.extend_widening(array.data())?;
        self.ends.push(self.total() + entries);
        Ok(())
    }

    /// Adds a sequence without entries.
    pub(super) fn end_sequence(&mut self) {
        self.ends.push(self.total());
    }

    pub(super) fn make_numbers(&mut self, dtype: DType) -> Result<()> {
        let is_list = self.entry_shape.is_empty() && !self.is_scalar;
        if !is_list || self.data.dtype().is_float() {
            return Err(not_numbers(&self.name, &self.value(0).describe(), dtype));
        }
        if self.data.dtype() != dtype {
            let mut data = Data::with_capacity(dtype, self.data.len());
            data.extend_from(&self.data).map_err(|e| e.within(format_args!("`{}`", self.name)))?;
            self.data = data;
        }
        Ok(())
    }

    /// The field's name.
    #[inline]
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// The items of all sequences.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// The number of entries up to the end of each sequence.
    #[inline]
    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    /// The entries of all sequences together.
    #[inline]
    pub fn total(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The numbers in one entry.
    #[inline]
    pub(super) fn entry_size(&self) -> usize {
        self.entry_shape.iter().product()
    }

    /// The entries of one sequence.
    #[inline]
    pub fn range(&self, sequence: usize) -> Range<usize> {
        sequence.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[sequence]
    }

    /// The number of entries in each sequence.
    #[inline]
    pub fn lengths(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        lengths_from(&self.ends)
    }

    /// The shape that one sequence has as an array.
    pub fn shape(&self, sequence: usize) -> SmallVec<[usize; 3]> {
        let length = (!self.is_scalar).then(|| self.range(sequence).len());
        length.into_iter().chain(self.entry_shape.iter().copied()).collect()
    }

    /// The items of each sequence.
    ///
    /// # Panics
    /// They do not have the type `T`.
    #[inline]
    pub fn lists<T: Element>(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        let (items, size) = (T::items(&self.data).expect("the type is known"), self.entry_size());
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&end| &items[std::mem::replace(&mut start, end * size)..end * size])
    }

    /// As [`TokenColumn::lists`], to change the items.
    #[inline]
    pub fn lists_mut<T: Element>(&mut self) -> impl Iterator<Item = &mut [T]> {
        let (size, mut start) = (self.entry_size(), 0);
        let mut rest = &mut T::items_mut(&mut self.data).expect("the type is known")[..];
        self.ends.iter().map(move |&end| {
            let length = end - std::mem::replace(&mut start, end);
            rest.split_off_mut(..length * size).expect("the ends lie within the items")
        })
    }

    /// A column of the same lengths that holds `value` throughout.
    pub fn filled<T: Element>(&self, name: Name, value: T) -> TokenColumn {
        TokenColumn::new(name, vec![value; self.total()], self.ends.clone())
    }

    /// A copy under another name.
    #[must_use]
    pub fn copied(&self, name: Name) -> TokenColumn {
        TokenColumn { name, is_gathered: false, ..self.clone() }
    }

    /// Brings the sequences to these `lengths`: cuts the longer ones, and fills the others with `pad`.
    pub fn resize(&mut self, lengths: impl Iterator<Item = usize> + Clone, pad: i64) {
        if !self.is_scalar && !self.lengths().eq(lengths.clone()) {
            let size = self.entry_size();
            let old = lengths_from(&self.ends).map(|length| length * size);
            self.data.resize_lists(old, lengths.clone().map(|length| length * size), pad);
            let mut total = 0;
            for (end, length) in self.ends.iter_mut().zip(lengths) {
                total += length;
                *end = total;
            }
        }
    }

    /// One sequence, as a record holds it.
    pub(super) fn value(&self, sequence: usize) -> Value {
        let Range { start, end } = self.range(sequence);
        let items = start * self.entry_size()..end * self.entry_size();
        match &self.data {
            Data::I64(numbers) if self.is_scalar => Value::Int(numbers[sequence]),
            data => {
                let data = with_items!(data, all => Element::wrap(all[items].to_vec()));
                Array::new(&self.shape(sequence), data).into()
            }
        }
    }
}

#[inline]
fn lengths_from(ends: &[usize]) -> impl ExactSizeIterator<Item = usize> + Clone {
    let mut start = 0;
    ends.iter().map(move |&end| end - std::mem::replace(&mut start, end))
}
