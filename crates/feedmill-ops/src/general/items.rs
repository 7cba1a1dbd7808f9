//! Ops that take one item of a list: by its index, or by vote.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use feedmill_core::{Error, Name, Result, Value};
use feedmill_op::{builds, declare};

use super::tensor::Tensor;
use crate::captions::{Texts, field, index};
use crate::closures::{PLAIN, map_field, set_field};

/// The item at `index` on the first axis. A negative index counts from the end.
fn item(list: &Value, index: i64) -> Result<Value> {
    let length = match list {
        Value::List(items) => items.len(),
        Value::Array(array) if !array.shape().is_empty() => array.shape()[0],
        other => return Err(Error::data(format!("{} is not a list", other.describe()))),
    };
    let at = usize::try_from(if index < 0 { index + length as i64 } else { index });
    let Some(at) = at.ok().filter(|&at| at < length) else {
        return Err(Error::data(format!("a list of {length} has no item {index}")));
    };
    if let Value::List(items) = list {
        return Ok(items[at].clone());
    }
    let mut row = Tensor::new(list.clone())?.rows(at..at + 1);
    row.shape.remove(0);
    Ok(row.into())
}

declare! {
    /// Takes the item of a list whose index another field holds. A negative one counts from the end.
    ///
    /// Example: `split_sentences | setdefault("at", 0) | getidx("text", "at", "first")`
    GetIdx as "getidx" {
        /// The field that holds the list.
        inkey: Name,
        /// The field that holds the index.
        index_key: Name,
        /// The field to write; by default, `inkey`.
        outkey: Option<Name> = "None",
    }
}

builds!(GetIdx, |op, _| {
    let GetIdx { inkey, index_key, outkey } = op;
    let output = outkey.unwrap_or(inkey.clone());
    set_field(vec![inkey.clone(), index_key.clone()], output, PLAIN, move |record, _| {
        let at = field(record, &index_key, index)?;
        field(record, &inkey, |list| item(list, at))
    })
});

declare! {
    /// Takes the commonest text or number of a list. The first wins a tie.
    ///
    /// Example: `split_sentences | majority(key="text")`
    Majority as "majority", keyed "image" => "image" {}
}

builds!(Majority, |op, _| {
    map_field(op.keys, PLAIN, |list, _| {
        let winner = if list.is_numeric() {
            let numbers = list.clone().into_array()?;
            if numbers.shape().len() != 1 {
                return Err(Error::data(format!("{} is not a flat list", list.describe())));
            }
            match numbers.dtype().is_float() {
                true => commonest(numbers.into_vec::<f64>()?.into_iter().map(f64::to_bits)),
                false => commonest(numbers.into_vec::<i64>()?),
            }
        } else {
            commonest(Texts::flat(list)?)
        };
        item(list, winner.ok_or_else(|| Error::data("the list is empty"))? as i64)
    })
});

/// Where the commonest item first comes.
fn commonest<T: Ord>(items: impl IntoIterator<Item = T>) -> Option<usize> {
    let mut votes = BTreeMap::new();
    for (at, item) in items.into_iter().enumerate() {
        votes.entry(item).or_insert((0usize, Reverse(at))).0 += 1;
    }
    votes.into_values().max().map(|(_, Reverse(at))| at)
}
