//! The set of fields that later steps use, so that a reader can pass over the rest.

use crate::Name;
use crate::name::FEW;

/// A set of top-level field names, or everything but such a set.
#[derive(Clone, Debug, PartialEq)]
pub struct Fields {
    /// The names, sorted.
    names: Vec<Name>,
    /// Whether the set is every field except `names`.
    inverted: bool,
    /// Every field whose name ends with one of these is in the set too.
    endings: &'static [&'static str],
}

impl Fields {
    /// Every field.
    pub const ALL: Fields = Fields { names: Vec::new(), inverted: true, endings: &[] };
    /// No field.
    pub const NONE: Fields = Fields { names: Vec::new(), inverted: false, endings: &[] };

    /// Whether `name` is in the set.
    pub fn contains(&self, name: &str) -> bool {
        let is_named = match self.names.len() {
            ..=FEW => self.names.iter().any(|other| other == name),
            _ => self.search(name).is_ok(),
        };
        is_named != self.inverted || self.endings.iter().any(|ending| name.ends_with(ending))
    }

    fn search(&self, name: &str) -> Result<usize, usize> {
        self.names.binary_search_by(|other| other.as_str().cmp(name))
    }

    /// The set with the field `path`, and with the top-level field that `path` may be nested in.
    #[must_use]
    pub fn with(self, path: &str) -> Fields {
        let outer = path.split('/').next().unwrap_or(path);
        self.set(path, true).set(outer, true)
    }

    /// The set with every field whose name has one of these `endings`, in place of any earlier ones.
    #[must_use]
    pub fn with_endings(self, endings: &'static [&'static str]) -> Fields {
        Fields { endings, ..self }
    }

    /// The set without `name`.
    #[must_use]
    pub fn without(self, name: &str) -> Fields {
        self.set(name, false)
    }

    /// The fields from which flattening could make those of this set.
    #[must_use]
    pub fn unflattened(self) -> Fields {
        let with_outers = |fields: Fields, name: &Name| {
            let outers = name.match_indices('/').map(|(at, _)| &name[..at]);
            outers.fold(fields.with(name), Fields::with)
        };
        let is_open = self.inverted || !self.endings.is_empty();
        if is_open { Fields::ALL } else { self.names.iter().fold(Fields::NONE, with_outers) }
    }

    fn set(mut self, name: &str, present: bool) -> Fields {
        match (self.search(name), present != self.inverted) {
            (Err(at), true) => self.names.insert(at, name.into()),
            (Ok(at), false) => _ = self.names.remove(at),
            _ => {}
        }
        self
    }
}
