//! Field names, and an index that finds one in a time that does not grow with their number.

use std::collections::HashMap;

/// A field's name. Short names are copied without allocating.
pub type Name = smol_str::SmolStr;

/// A list of up to this many names is searched in order, which is faster than hashing.
pub(crate) const FEW: usize = 48;

/// An index of a list whose names are distinct, and which only grows at its end.
#[derive(Default)]
pub struct NameIndex(Option<HashMap<Name, usize>>);

impl NameIndex {
    /// The position of the item called `name` among `items`, which must be the same list each time.
    #[inline]
    pub fn find<T>(
        &mut self,
        items: &[T],
        name_of: impl Fn(&T) -> &str,
        name: &str,
    ) -> Option<usize> {
        if items.len() <= FEW {
            return items.iter().position(|item| name_of(item) == name);
        }
        let places = self.0.get_or_insert_default();
        let new = items.iter().enumerate().skip(places.len());
        places.extend(new.map(|(at, item)| (name_of(item).into(), at)));
        places.get(name).copied()
    }
}
