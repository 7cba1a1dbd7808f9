//! The values that a template sees.

use std::sync::Arc;

use minijinja::value::{Enumerator, Kwargs, Object, ObjectExt, Tuple, ValueKind, ValueOrKwargs};
use minijinja::{Error, ErrorKind, State, Value, functions};

/// A dict of up to this many keys is searched in order.
const FEW: usize = 32;

/// How deep a value may nest that a template makes or prints.
pub const MOST_DEPTH: usize = 160;

/// The bytes of text that one unit of fuel pays for.
pub const BYTES_A_FUEL: u64 = 64;

/// How large a value is, counting anew what it holds several times.
#[derive(Clone, Copy, Debug)]
struct Extent {
    depth: usize,
    /// The fuel that it would take to make.
    weight: u64,
}

/// A small dict, which is cheaper to make than a hash map.
#[derive(Debug)]
struct Dict {
    entries: Vec<(Value, Value)>,
    /// Known once it is frozen.
    extent: Option<Extent>,
}

impl Object for Dict {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match key.as_str() {
            Some(name) => self.get_value_by_str(name),
            None => self.entries.iter().find(|(own, _)| own == key).map(|(_, it)| it.clone()),
        }
    }

    fn get_value_by_str(self: &Arc<Self>, key: &str) -> Option<Value> {
        self.entries.iter().find(|(own, _)| own.as_str() == Some(key)).map(|(_, it)| it.clone())
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.mapped_key_value_enumerator(|dict| Box::new(dict.entries.iter().cloned()))
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.entries.len())
    }
}

fn nested_dict(entries: Vec<(Value, Value)>, extent: Option<Extent>) -> Value {
    match entries.len() {
        ..=FEW => Value::from_object(Dict { entries, extent }),
        _ => Value::from_pairs(entries),
    }
}

/// A dict of these entries, whose keys differ.
pub fn dict(entries: Vec<(Value, Value)>) -> Value {
    nested_dict(entries, None)
}

/// A dict of these names and values.
pub fn named<const N: usize>(entries: [(&str, Value); N]) -> Value {
    dict(entries.into_iter().map(|(name, value)| (name.into(), value)).collect())
}

/// The entries of a small [`dict`], which can be read without a copy.
pub fn own_entries(value: &Value) -> Option<&[(Value, Value)]> {
    value.downcast_object_ref::<Dict>().map(|dict| &dict.entries[..])
}

pub fn too_deep() -> Error {
    Error::new(ErrorKind::InvalidOperation, format!("a value nests over {MOST_DEPTH} deep"))
}

/// A copy that nothing can change, which is neither deep nor larger than the render's whole fuel.
///
/// A namespace in it becomes a dict, so that none can come to hold itself.
pub fn frozen(state: &State, value: &Value) -> Result<Value, Error> {
    Ok(freeze(state, value, MOST_DEPTH)?.0)
}

/// The value, once a look at all of it is paid for. A dict is mostly just asked for a key.
pub fn paid(state: &State, value: &Value) -> Result<Value, Error> {
    let is_read = value.downcast_object_ref::<Dict>().is_some_and(|dict| dict.extent.is_none());
    if value.as_object().is_some() && !is_read {
        state.consume_fuel(freeze(state, value, MOST_DEPTH)?.1.weight)?;
    }
    scanned(state, value)
}

/// The value, once a pass over it is paid for if it is a text.
pub fn scanned(state: &State, value: &Value) -> Result<Value, Error> {
    state.consume_fuel(value.as_str().map_or(0, |text| text.len() as u64 / 64))?;
    Ok(value.clone())
}

/// Jinja's `dict`, frozen.
pub fn make_dict(state: &State, base: Option<Value>, more: Kwargs) -> Result<Value, Error> {
    frozen(state, &functions::dict(base, more)?)
}

/// Jinja's `namespace`, of frozen values.
pub fn make_namespace(state: &State, initial: Option<ValueOrKwargs>) -> Result<Value, Error> {
    let initial = initial.map(|initial| frozen(state, &initial)).transpose()?;
    functions::namespace(initial.map(ValueOrKwargs::from))
}

fn freeze(state: &State, value: &Value, room: usize) -> Result<(Value, Extent), Error> {
    let known = match value.as_object() {
        Some(_) => value.downcast_object_ref::<Dict>().and_then(|dict| dict.extent),
        None => {
            let bytes = value.as_str().map_or(0, str::len) as u64;
            Some(Extent { depth: 0, weight: 1 + bytes / BYTES_A_FUEL })
        }
    };
    if known.map_or(1, |known| known.depth) > room {
        return Err(too_deep());
    } else if let Some(extent) = known {
        return Ok((value.clone(), extent));
    }
    let most = state.fuel_levels().map_or(u64::MAX, |(spent, left)| spent + left);
    let mut extent = Extent { depth: 1, weight: 1 };
    let mut copy = |item: &Value| {
        state.consume_fuel(1)?;
        let (item, own) = freeze(state, item, room - 1)?;
        extent =
            Extent { depth: extent.depth.max(own.depth + 1), weight: extent.weight + own.weight };
        if extent.weight > most { Err(Error::from(ErrorKind::OutOfFuel)) } else { Ok(item) }
    };
    let items = value.try_iter()?.checked();
    if value.kind() == ValueKind::Map {
        let entry = |key: Result<Value, Error>| {
            let key = key?;
            Ok((copy(&key)?, copy(&value.get_item(&key)?)?))
        };
        let entries = items.map(entry).collect::<Result<_, Error>>()?;
        return Ok((nested_dict(entries, Some(extent)), extent));
    }
    let items: Vec<_> = items.map(|item| copy(&item?)).collect::<Result<_, _>>()?;
    Ok((if value.is_tuple() { Tuple::from(items).into() } else { items.into() }, extent))
}
