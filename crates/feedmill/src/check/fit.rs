//! Finds the rows that `batch` could not stack with the others.
//!
//! A run can only say that two rows of a batch disagree. A check holds every row to the commonest
//! form, and so can say which is the odd one.

use std::collections::BTreeMap;

use feedmill_core::random::Key;
use feedmill_core::{Record, Result, Value};
use feedmill_engine::execute::{BatchBuilder, Fault, Slot};

/// The first of the rows whose form the most of them have.
pub fn commonest<'a>(rows: impl Iterator<Item = &'a Record>) -> Option<&'a Record> {
    let mut forms = BTreeMap::new();
    for (at, row) in rows.enumerate() {
        forms.entry(form(row)).or_insert((0, std::cmp::Reverse(at), row)).0 += 1;
    }
    forms.into_values().max_by_key(|&(rows, first, _)| (rows, first)).map(|(.., row)| row)
}

/// Turns each row that does not stack with the `usual` one, or else with most, into a fault.
pub fn mark_unstackable(slots: &mut [Slot], usual: Option<&Record>) {
    let own = || commonest(slots.iter().filter_map(Slot::row).map(|row| &row.record));
    let Some(usual) = usual.or_else(own).cloned() else { return };
    let usual_form = form(&usual);
    for slot in slots {
        if let Slot::Row(row) = slot
            && form(&row.record) != usual_form
            && let Err(error) = stack([&usual, &usual, &row.record])
        {
            let (error, origin) = (error.in_step("batch"), row.origins.first().copied());
            *slot = Slot::Fault(Fault::new(error, origin, false));
        }
    }
}

fn stack(rows: [&Record; 3]) -> Result<()> {
    let mut stack = BatchBuilder::new(rows.len(), &[]);
    rows.into_iter().try_for_each(|row| stack.push(row.clone()))?;
    stack.finish().map(drop).map_err(|(_, error)| error)
}

/// A hash of the names and the shapes. Rows with equal ones stack; others may.
fn form(record: &Record) -> u64 {
    record.iter().map(|(name, value)| shape(value).named(name).0).fold(0, u64::wrapping_add)
}

fn shape(value: &Value) -> Key {
    match value {
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => Key(0),
        Value::Array(array) => array.shape().iter().fold(Key(0), |key, &n| key.with(n as u64)),
        Value::List(items) if value.is_numeric() => {
            items.iter().fold(Key(1), |key, item| key.with(shape(item).0))
        }
        Value::Record(record) => Key(2).with(form(record)),
        _ => Key(3),
    }
}
