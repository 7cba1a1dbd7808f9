//! Ops between text, words and a dictionary's ids.

use feedmill_core::{Array, DType, Error, Record, Result, Value, simd};
use feedmill_op::{Action, DictionaryName, Keys, Tally, Traits, builds, declare};
use feedmill_text::dictionary::{Dictionary, words};

use crate::captions::nest;
use crate::closures::{ALSO_BATCHES, PLAIN, set_field};
use crate::encode::texts;

/// An op whose `make` gets the record and the name of the field to read, for its own errors.
pub(super) fn derive_field(
    keys: Keys,
    traits: Traits,
    make: impl Fn(&Record, &str, &mut Tally) -> Result<Value> + Send + Sync + 'static,
) -> Result<Action> {
    let Keys { input, output } = keys;
    set_field(vec![input.clone()], output, traits, move |record, cx| make(record, &input, cx.tally))
}

declare! {
    /// Splits a text, or a list of texts, into one list of words.
    ///
    /// Words are what Python's `str.split()` gives: the runs between white space, with their case
    /// and punctuation. `word_lm` and `feedmill vocab` split by the same rule.
    ///
    /// Example: `split_words | where("len(words)", ">", 3)`
    SplitWords as "split_words", keyed "text" => "words" {}
}

builds!(SplitWords, |op, _| {
    derive_field(op.keys, PLAIN, |record, name, _| {
        let words = texts(record, name)?.into_iter().flat_map(words);
        Ok(Value::List(words.map(Value::from).collect()))
    })
});

declare! {
    /// Turns a text, or a list of texts, into the ids of its words (int32), adding no special ids.
    ///
    /// It gives the ids of `split_words | dictionary_lookup`, many times faster.
    ///
    /// Example: `encode_words("words.dict")`
    EncodeWords as "encode_words", keyed "text" => "input_ids" {
        /// A dictionary's file, or in Python a `Dictionary`.
        dictionary: DictionaryName,
    }
}

builds!(EncodeWords, |op, builder| {
    let dictionary = builder.assets.dictionary(&op.dictionary.0)?;
    derive_field(op.keys, PLAIN, move |record, name, tally| {
        let (ids, unknown) = (dictionary.encode(&texts(record, name)?), dictionary.unknown());
        tally.text_tokens += ids.len() as u64;
        tally.unknown_tokens += simd::count(bytemuck::cast_slice(&ids), unknown.cast_unsigned());
        Ok(ids.into())
    })
});

declare! {
    /// Turns tokens into a dictionary's ids (int64), keeping their shape.
    ///
    /// Tokens are text or bytes, alone or in lists of any depth, and must match exactly. An unknown
    /// one gives the unknown id, or -1 if there is none. Lists of unequal lengths stay lists.
    ///
    /// Example: `split_words | dictionary_lookup("words.dict")`
    DictionaryLookup as "dictionary_lookup", keyed "words" => "input_ids" {
        /// A dictionary's file, or in Python a `Dictionary`.
        dictionary: DictionaryName,
    }
}

builds!(DictionaryLookup, |op, builder| {
    let dictionary = builder.assets.dictionary(&op.dictionary.0)?;
    derive_field(op.keys, ALSO_BATCHES, move |record, name, tally| {
        look_up(&dictionary, record.need(name)?, tally).map_err(|found| {
            Error::data(format!("`{name}` holds {}, not a token", found.describe()))
        })
    })
});

/// The ids of `tokens`, or the value among them that is no token.
fn look_up<'a>(
    dictionary: &Dictionary,
    tokens: &'a Value,
    tally: &mut Tally,
) -> Result<Value, &'a Value> {
    let id = match tokens {
        Value::Text(token) => dictionary.lookup(token.as_bytes()),
        Value::Bytes(token) => dictionary.lookup(token),
        Value::List(items) => {
            let ids = items.iter().map(|item| look_up(dictionary, item, tally));
            let ids = Value::List(ids.collect::<Result<_, _>>()?);
            return Ok(ids.clone().into_array().map_or(ids, Value::Array));
        }
        other => return Err(other),
    };
    tally.text_tokens += 1;
    tally.unknown_tokens += u64::from(id == dictionary.unknown());
    Ok(Value::Int(id.into()))
}

declare! {
    /// Turns a dictionary's ids into its tokens, as text in lists of the same shape.
    ///
    /// A special id, a negative one and one beyond the dictionary give "".
    ///
    /// Example: `encode_words("words.dict") | dictionary_reverse_lookup("words.dict")`
    DictionaryReverseLookup as "dictionary_reverse_lookup", keyed "input_ids" => "words" {
        /// A dictionary's file, or in Python a `Dictionary`.
        dictionary: DictionaryName,
    }
}

builds!(DictionaryReverseLookup, |op, builder| {
    let dictionary = builder.assets.dictionary(&op.dictionary.0)?;
    derive_field(op.keys, ALSO_BATCHES, move |record, name, _| {
        map_ids(name, record.need(name)?, &|ids| {
            let shape = ids.shape().to_vec();
            let ids = ids.into_vec::<i64>()?;
            Ok(nest(&shape, &mut ids.iter().map(|&id| dictionary.reverse_lookup(id).into())))
        })
    })
});

/// Applies `map` to an array of ids, or to each of a ragged list of them.
pub(super) fn map_ids(
    name: &str,
    ids: &Value,
    map: &dyn Fn(Array) -> Result<Value>,
) -> Result<Value> {
    match (whole_numbers(name, ids), ids) {
        (Err(_), Value::List(items)) => {
            let mapped = items.iter().map(|item| map_ids(name, item, map));
            mapped.collect::<Result<_>>().map(Value::List)
        }
        (array, _) => map(array?),
    }
}

/// The content of the field `name`, as an array of integers of any shape.
pub(super) fn whole_numbers(name: &str, value: &Value) -> Result<Array> {
    let is_whole = |array: &Array| !array.dtype().is_float() && array.dtype() != DType::Bool;
    value.clone().into_array().ok().filter(is_whole).ok_or_else(|| {
        Error::data(format!("`{name}` holds {}, not an array of whole numbers", value.describe()))
    })
}
