//! Ops between text, words and a dictionary's ids.

use feedmill_core::{Array, Error, Fields, Record, Result, Value, simd};
use feedmill_op::{
    Action, Build, Builder, Context, DictionaryName, Keys, Map, Tally, Traits, Verdict, declare,
};
use feedmill_text::dictionary::{Dictionary, words};

use super::captions::nest;
use super::encode::texts;
use super::id_masks::whole_numbers;

/// An op that makes one field from another.
pub(super) struct Derive<F> {
    keys: Keys,
    takes_batches: bool,
    make: F,
}

impl<F: Fn(&Record, &str, &mut Tally) -> Result<Value> + Send + Sync + 'static> Derive<F> {
    /// `make` gets the record and the name of the field to read.
    pub fn action(keys: Keys, takes_batches: bool, make: F) -> Result<Action> {
        Action::map(Derive { keys, takes_batches, make })
    }
}

impl<F: Fn(&Record, &str, &mut Tally) -> Result<Value> + Send + Sync + 'static> Map for Derive<F> {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        record.set(self.keys.output.clone(), (self.make)(record, &self.keys.input, cx.tally)?);
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.keys.needs(later)
    }

    fn traits(&self) -> Traits {
        Traits { takes_batches: self.takes_batches, ..Traits::default() }
    }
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

impl Build for SplitWords {
    fn build(self, _: &mut Builder) -> Result<Action> {
        Derive::action(self.keys, false, |record, name, _| {
            Ok(Value::List(
                texts(record, name)?.into_iter().flat_map(words).map(Value::from).collect(),
            ))
        })
    }
}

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

impl Build for EncodeWords {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let dictionary = builder.assets.dictionary(&self.dictionary.0)?;
        Derive::action(self.keys, false, move |record, name, tally| {
            let (ids, unknown) = (dictionary.encode(&texts(record, name)?), dictionary.unknown());
            tally.text_tokens += ids.len() as u64;
            tally.unknown_tokens +=
                simd::count(bytemuck::cast_slice(&ids), unknown.cast_unsigned());
            Ok(ids.into())
        })
    }
}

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

impl Build for DictionaryLookup {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let dictionary = builder.assets.dictionary(&self.dictionary.0)?;
        Derive::action(self.keys, true, move |record, name, tally| {
            look_up(&dictionary, record.need(name)?, tally).map_err(|found| {
                Error::data(format!("`{name}` holds {}, not a token", found.describe()))
            })
        })
    }
}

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

impl Build for DictionaryReverseLookup {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let dictionary = builder.assets.dictionary(&self.dictionary.0)?;
        Derive::action(self.keys, true, move |record, name, _| {
            map_ids(name, record.need(name)?, &|ids| {
                let shape = ids.shape().to_vec();
                let ids = ids.into_vec::<i64>()?;
                Ok(nest(&shape, &mut ids.iter().map(|&id| dictionary.reverse_lookup(id).into())))
            })
        })
    }
}

/// Applies `map` to an array of ids, or to each of a ragged list of them.
pub(super) fn map_ids(
    name: &str,
    ids: &Value,
    map: &dyn Fn(Array) -> Result<Value>,
) -> Result<Value> {
    match (whole_numbers(name, ids), ids) {
        (Err(_), Value::List(items)) => items
            .iter()
            .map(|item| map_ids(name, item, map))
            .collect::<Result<_>>()
            .map(Value::List),
        (array, _) => map(array?),
    }
}
