//! Reads a `tokenizer.json`.
//!
//! The vocabulary and the merges are most of the file, so they borrow from its text and never
//! become `serde_json::Value`s.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::config::{Config, Hints};
use super::{Loaded, template};
use crate::tokenizer::Engine;
use crate::tokenizer::fallback::Fallback;
use crate::tokenizer::vocab::Vocab;

/// A parsed file.
pub struct Contents<'a> {
    pub text: &'a str,
    /// The model's tokens and the added ones.
    pub vocab: Vocab,
    /// A unigram model's scores, by id.
    pub scores: Vec<f64>,
    /// The model's other fields.
    pub model: Value,
}

impl Contents<'_> {
    /// The id that the model gives to text it cannot spell.
    pub fn unk(&self) -> Option<u32> {
        match self.model["unk_id"].as_u64() {
            Some(id) => (id < self.scores.len() as u64).then_some(id as u32),
            None => self.vocab.id(self.model["unk_token"].as_str()?),
        }
    }
}

#[derive(Deserialize)]
struct File<'a> {
    #[serde(borrow)]
    model: Model<'a>,
    #[serde(default)]
    added_tokens: Vec<AddedToken>,
    #[serde(default)]
    post_processor: Value,
}

#[derive(Deserialize)]
struct AddedToken {
    content: String,
    special: bool,
}

pub(super) fn load(text: &str, config: &Config) -> Result<Loaded, String> {
    let file: File =
        serde_json::from_str(text).map_err(|error| format!("not a tokenizer.json: {error}"))?;
    let Model { tokens, scores, fields, .. } = file.model;
    let mut vocab = Vocab::with_capacity(tokens.len());
    for (token, id) in &tokens {
        vocab.insert(&token.0, *id)?;
    }

    // Hugging Face numbers the added tokens in order, whatever ids the file gives them.
    let mut next_id = vocab.distinct().max(scores.len()) as u32;
    let mut marked = Vec::new();
    for token in file.added_tokens.iter().filter(|token| !token.content.is_empty()) {
        let id = vocab.id(&token.content).unwrap_or(next_id);
        if id == next_id {
            vocab.insert(&token.content, id)?;
            next_id += 1;
        }
        marked.extend(token.special.then_some(id));
    }

    let templates = template::read(&file.post_processor).ok_or("its post_processor is damaged")?;
    let contents = Contents { text, vocab, scores, model: Value::Object(fields) };
    let hints = Hints { unk: contents.unk(), marked: marked.clone(), ..Hints::default() };
    let special = config.special(&contents.vocab, hints, |id| marked.contains(&id), |_| templates);
    let reason = "no fast path is built yet".to_owned();
    let engine = Engine::Slow { tokenizer: Fallback::new(&contents, &special, &reason)?, reason };
    Ok(Loaded { vocab: contents.vocab, special, engine, settings: Vec::new() })
}

/// A string that borrows from the file unless it holds an escape.
#[derive(Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Default)]
struct Model<'a> {
    tokens: Vec<(Text<'a>, u32)>,
    scores: Vec<f64>,
    fields: serde_json::Map<String, Value>,
}

impl<'de: 'a, 'a> Deserialize<'de> for Model<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ModelVisitor)
    }
}

struct ModelVisitor;

impl<'de> Visitor<'de> for ModelVisitor {
    type Value = Model<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a model")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Model<'de>, A::Error> {
        let mut model = Model::default();
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "vocab" => map.next_value_seed(VocabVisitor(&mut model))?,
                _ => drop(model.fields.insert(key, map.next_value()?)),
            }
        }
        if model.tokens.is_empty() {
            return Err(de::Error::custom("the vocabulary is empty"));
        }
        Ok(model)
    }
}

struct VocabVisitor<'m, 'de>(&'m mut Model<'de>);

impl<'de> de::DeserializeSeed<'de> for VocabVisitor<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        (self.0.tokens, self.0.scores) = Default::default();
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for VocabVisitor<'_, 'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map of ids or a list of scored pieces")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.tokens.push(entry);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        while let Some((piece, number)) = seq.next_element::<(Text, &RawValue)>()? {
            let score = score(number.get()).ok_or_else(|| de::Error::custom("a bad score"))?;
            self.0.tokens.push((piece, self.0.scores.len() as u32));
            self.0.scores.push(score);
        }
        Ok(())
    }
}

/// Parses a number as the Hugging Face wheel does: its digits as an integer, scaled by a power of
/// ten. That can be one bit off the nearest float, and the bit decides between equal splits.
fn score(number: &str) -> Option<f64> {
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let unsigned = digits.strip_prefix('-').unwrap_or(digits);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let mut significand: u64 = whole.parse().ok()?;
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?);
    for digit in fraction.chars() {
        let digit = u64::from(digit.to_digit(10)?);
        let Some(longer) = significand.checked_mul(10).and_then(|n| n.checked_add(digit)) else {
            break;
        };
        significand = longer;
        exponent -= 1;
    }
    let power = match exponent.unsigned_abs() {
        small @ 0..=19 => 10u64.pow(small as u32) as f64,
        large => format!("1e{large}").parse().ok()?,
    };
    let size = if exponent < 0 { significand as f64 / power } else { significand as f64 * power };
    size.is_finite().then_some(if digits.starts_with('-') { -size } else { size })
}
