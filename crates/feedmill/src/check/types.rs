//! Counts the types that each field has.

use feedmill_core::{Name, Place, Record, Value};
use feedmill_op::source::{Origin, Source};

/// Data that uses its keys as values has no end of fields.
const MOST_KINDS: usize = 256;

/// What one field holds, over all records that could be read.
#[derive(Clone, Debug)]
pub struct FieldTypes {
    /// Its name.
    pub name: Name,
    /// Its types, the commonest first.
    pub types: Vec<TypeCount>,
    /// How many records lack it.
    pub absent: u64,
}

/// How often a field has one type.
#[derive(Clone, Debug)]
pub struct TypeCount {
    /// "text", "number", "null" and so on.
    pub name: &'static str,
    /// How many records.
    pub records: u64,
    /// One of them.
    pub example: Place,
}

#[derive(Default)]
pub struct TypeCounter {
    records: u64,
    kinds: Vec<TypeEntry>,
}

struct TypeEntry {
    field: Name,
    name: &'static str,
    records: u64,
    first: Origin,
}

impl TypeCounter {
    pub fn add(&mut self, record: &Record, first: Origin) {
        self.records += 1;
        for (field, value) in record.iter() {
            let name = match value {
                Value::Null => "null",
                Value::Bool(_) => "bool",
                Value::Int(_) | Value::Float(_) => "number",
                Value::Text(_) => "text",
                Value::Bytes(_) => "bytes",
                Value::Array(_) => "array",
                Value::List(_) => "list",
                Value::Record(_) => "record",
            };
            self.count(TypeEntry { field: field.clone(), name, records: 1, first });
        }
    }

    pub fn absorb(&mut self, later: TypeCounter) {
        self.records += later.records;
        later.kinds.into_iter().for_each(|kind| self.count(kind));
    }

    fn count(&mut self, more: TypeEntry) {
        let has_room = self.kinds.len() < MOST_KINDS;
        match self.kinds.iter_mut().find(|kind| kind.field == more.field && kind.name == more.name)
        {
            Some(kind) => kind.records += more.records,
            None => self.kinds.extend(has_room.then_some(more)),
        }
    }

    pub fn finish(self, source: &dyn Source) -> Vec<FieldTypes> {
        let mut fields = Vec::<FieldTypes>::new();
        for TypeEntry { field, name, records, first } in self.kinds {
            let at = fields.iter().position(|other| other.name == field).unwrap_or(fields.len());
            if at == fields.len() {
                fields.push(FieldTypes { name: field, types: Vec::new(), absent: self.records });
            }
            fields[at].types.push(TypeCount { name, records, example: source.locate(first) });
            fields[at].types.sort_by_key(|kind| std::cmp::Reverse(kind.records));
            fields[at].absent -= records;
        }
        fields
    }
}
