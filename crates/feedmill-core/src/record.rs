//! A record: names mapped to values, in the order in which they were set.

mod value;

use std::collections::HashMap;
use std::fmt;

pub use self::value::Value;
use crate::name::FEW;
use crate::{Error, Name, Result};

/// Named values. Most records have few fields, which are searched in order.
#[derive(Clone, Default)]
pub struct Record {
    fields: Vec<(Name, Value)>,
    /// The place of each field, in a record of many.
    #[expect(clippy::box_collection, reason = "a bare map would make each `Value` larger")]
    places: Option<Box<HashMap<Name, usize>>>,
    tuple: bool,
}

impl Record {
    /// A record with no fields, and room for `capacity`.
    #[inline]
    pub fn with_capacity(capacity: usize) -> Record {
        Record { fields: Vec::with_capacity(capacity), ..Record::default() }
    }

    /// A record of one field.
    #[inline]
    pub fn of(name: Name, value: impl Into<Value>) -> Record {
        Record { fields: vec![(name, value.into())], ..Record::default() }
    }

    /// A record of these fields. Of two with one name, the later value is kept.
    pub fn from_fields(mut fields: Vec<(Name, Value)>) -> Record {
        let repeats = |at: usize| fields[..at].iter().any(|(name, _)| *name == fields[at].0);
        if fields.len() <= 16 && !(1..fields.len()).any(repeats) {
            return Record { fields, ..Record::default() };
        }
        let mut places = HashMap::with_capacity(fields.len());
        for (name, value) in std::mem::take(&mut fields) {
            let at = *places.entry(name.clone()).or_insert(fields.len());
            match fields.get_mut(at) {
                Some(field) => field.1 = value,
                None => fields.push((name, value)),
            }
        }
        Record { places: (fields.len() > FEW).then(|| Box::new(places)), fields, tuple: false }
    }

    /// A record that Python sees as a tuple. Its fields are named `0`, `1` and so on.
    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Record {
        let fields = items.into_iter().enumerate().map(|(at, item)| (at.to_string().into(), item));
        Record { fields: fields.collect(), places: None, tuple: true }
    }

    /// Whether it was made by [`Record::tuple`].
    pub fn is_tuple(&self) -> bool {
        self.tuple
    }

    #[inline]
    fn position(&self, name: &str) -> Option<usize> {
        match self.places {
            None => self.fields.iter().position(|(other, _)| other == name),
            Some(_) => self.indexed_position(name),
        }
    }

    #[cold]
    fn indexed_position(&self, name: &str) -> Option<usize> {
        self.places.as_ref()?.get(name).copied()
    }

    /// Adds the fields that the index lacks, which are the last.
    #[cold]
    fn index(&mut self) {
        let places = self.places.get_or_insert_default();
        let new = self.fields.iter().enumerate().skip(places.len());
        places.extend(new.map(|(at, (name, _))| (name.clone(), at)));
    }

    /// The field `name`.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.position(name).map(|at| &self.fields[at].1)
    }

    /// The field `name`.
    #[inline]
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Value> {
        self.position(name).map(|at| &mut self.fields[at].1)
    }

    /// The field `path`, or else what `a/b/c` leads to through nested records.
    ///
    /// # Errors
    /// There is no such field.
    pub fn need(&self, path: &str) -> Result<&Value> {
        self.find(path).ok_or_else(|| Error::missing_field(path))
    }

    /// As [`Record::need`], with `None` for a missing field.
    pub fn find(&self, path: &str) -> Option<&Value> {
        self.get(path).or_else(|| {
            let (outer, rest) = path.split_once('/')?;
            if let Value::Record(inner) = self.get(outer)? { inner.find(rest) } else { None }
        })
    }

    /// Sets a field, in its old place if it has one.
    pub fn set(&mut self, name: impl Into<Name>, value: impl Into<Value>) {
        let (name, value) = (name.into(), value.into());
        match self.get_mut(&name) {
            Some(old) => *old = value,
            None => {
                self.fields.push((name, value));
                if self.fields.len() > FEW || self.places.is_some() {
                    self.index();
                }
            }
        }
    }

    /// Takes a field out.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let at = self.position(name)?;
        if let Some(places) = &mut self.places {
            places.remove(name);
            places.values_mut().filter(|place| **place > at).for_each(|place| *place -= 1);
        }
        Some(self.fields.remove(at).1)
    }

    /// Keeps the fields whose names pass.
    pub fn retain(&mut self, mut keep: impl FnMut(&Name) -> bool) {
        self.fields.retain(|(name, _)| keep(name));
        let is_stale = self.places.take_if(|places| places.len() != self.fields.len()).is_some();
        if is_stale && self.fields.len() > FEW {
            self.index();
        }
    }

    /// The fields, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Name, &Value)> {
        self.fields.iter().map(|(name, value)| (name, value))
    }

    /// The fields, in order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Name, &mut Value)> {
        self.fields.iter_mut().map(|(name, value)| (&*name, value))
    }

    /// About how many bytes of memory the values take.
    pub fn weight(&self) -> usize {
        self.fields.iter().map(|(_, value)| value.weight()).sum()
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Record) -> bool {
        self.fields == other.fields && self.tuple == other.tuple
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl IntoIterator for Record {
    type Item = (Name, Value);
    type IntoIter = std::vec::IntoIter<(Name, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.fields.into_iter()
    }
}

impl<N: Into<Name>> FromIterator<(N, Value)> for Record {
    fn from_iter<I: IntoIterator<Item = (N, Value)>>(fields: I) -> Record {
        Record::from_fields(fields.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}
