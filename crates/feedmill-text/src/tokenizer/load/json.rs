//! Reads a `tokenizer.json`.
//!
//! The vocabulary and the merges are most of the file, so they borrow from its text and never
//! become `serde_json::Value`s.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::class::TokenizerClass;
use super::config::{SpecialHints, TokenizerSettings};
use super::{LoadedTokenizer, add_special, added_settings, recognise, settings};
use crate::tokenizer::fallback::Fallback;
use crate::tokenizer::text::added::AddedToken;
use crate::tokenizer::vocab::Vocab;
use crate::tokenizer::{Engine, SpecialText, SpecialTokens, Template};

/// A parsed file. [`build`] fills in the fields that serde skips.
#[derive(Deserialize)]
pub struct JsonFile<'a> {
    #[serde(borrow)]
    pub model: JsonModel<'a>,
    #[serde(default, rename = "added_tokens")]
    pub added: Vec<AddedToken>,
    #[serde(default)]
    pub normalizer: Value,
    #[serde(default)]
    pub pre_tokenizer: Value,
    #[serde(default)]
    pub post_processor: Value,
    #[serde(default)]
    pub decoder: Value,
    /// The model's tokens and the added ones.
    #[serde(skip)]
    pub vocab: Vocab,
    /// The ids of the added tokens that the model lacks.
    #[serde(skip)]
    extra_ids: Range<u32>,
}

#[derive(Default)]
pub struct JsonModel<'a> {
    tokens: Vec<(JsonStr<'a>, u32)>,
    /// A unigram model's scores, by id.
    pub scores: Vec<f64>,
    pub merges: Option<Vec<MergePair<'a>>>,
    /// The model's other fields.
    pub fields: Value,
}

impl JsonFile<'_> {
    pub fn tokens(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.model.tokens.iter().map(|(token, id)| (&*token.0, *id))
    }

    pub fn merge_pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.model.merges.iter().flatten().map(|pair| (&*pair.0, &*pair.1))
    }

    /// A token's id, unless it is only an added token.
    pub fn model_id(&self, token: &str) -> Option<u32> {
        self.vocab.id(token).filter(|id| !self.extra_ids.contains(id))
    }

    /// An id's token, unless it is only an added token.
    pub fn model_token(&self, id: u32) -> Option<&str> {
        self.vocab.token(id).filter(|_| !self.extra_ids.contains(&id))
    }

    /// The id that the model gives to text it cannot spell.
    pub fn unk(&self) -> Option<u32> {
        match self.model.fields["unk_id"].as_u64() {
            Some(id) => (id < self.model.scores.len() as u64).then_some(id as u32),
            None => self.model_id(self.model.fields["unk_token"].as_str()?),
        }
    }

    /// Adds tokens as Hugging Face does, which numbers them in order whatever ids they state.
    /// Returns whether one of them took the id of one of the model's.
    fn add(&mut self, tokens: Vec<AddedToken>) -> Result<bool, String> {
        let (mut ids_collide, mut places) = (false, BTreeMap::new());
        for mut token in tokens.into_iter().filter(|token| !token.content.is_empty()) {
            if let Some(id) = self.vocab.id(&token.content) {
                token.id = id;
            } else {
                token.id = self.extra_ids.end;
                self.extra_ids.end += 1;
                ids_collide |= self.vocab.token(token.id).is_some();
                self.vocab.insert(&token.content, token.id)?;
            }
            let place = *places.entry(token.content.clone()).or_insert(self.added.len());
            match self.added.get_mut(place) {
                Some(old) => *old = AddedToken { special: old.special || token.special, ..token },
                None => self.added.push(token),
            }
        }
        Ok(ids_collide)
    }

    /// The special tokens, if the added tokens were `added`.
    fn special(
        &self,
        config: &TokenizerSettings,
        added: &[AddedToken],
        templates: impl FnOnce(&SpecialTokens) -> (Template, Template),
    ) -> SpecialTokens {
        let listed: HashSet<_> = added.iter().map(|token| token.content.as_str()).collect();
        let id = |token: &str| match listed.contains(token) {
            true => self.vocab.id(token),
            false => self.model_id(token),
        };
        let marked = added.iter().filter(|token| token.special);
        let marked: Vec<_> = marked.filter_map(|token| id(&token.content)).collect();
        let hints =
            SpecialHints { unk: self.unk(), marked: marked.clone(), ..SpecialHints::default() };
        config.special(&id, hints, |id| marked.contains(&id), templates)
    }

    /// What decides the ids of a text, beyond the model, if the added tokens were `added`.
    fn stages(&self, added: &[AddedToken], special: &SpecialTokens) -> Value {
        let flags = |token: &AddedToken| {
            let normalized = token.normalized && !self.normalizer.is_null();
            [normalized, token.single_word, token.lstrip, token.rstrip]
        };
        let id = |token: &AddedToken| self.vocab.id(&token.content);
        let matched: BTreeMap<_, _> = added
            .iter()
            .filter(|token| !token.content.is_empty())
            .filter(|token| !id(token).is_some_and(|id| special.contains(id)))
            .map(|token| (&token.content, flags(token)))
            .collect();
        json!([self.normalizer, self.pre_tokenizer, matched])
    }

    /// The file's `text` with these stages and added tokens, for the `tokenizers` crate.
    fn rewrite(&self, text: &str) -> serde_json::Result<String> {
        let changed = [
            ("added_tokens", to_raw_value(&self.added)?),
            ("normalizer", to_raw_value(&self.normalizer)?),
            ("pre_tokenizer", to_raw_value(&self.pre_tokenizer)?),
            ("decoder", to_raw_value(&self.decoder)?),
        ];
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
        fields.extend(changed.iter().map(|(name, value)| ((*name).into(), &**value)));
        serde_json::to_string(&fields)
    }
}

pub fn parse(text: &str) -> Result<JsonFile<'_>, String> {
    serde_json::from_str(text).map_err(|error| format!("not a tokenizer.json: {error}"))
}

/// `file` was parsed from `text`. Its `own` templates hold unless its class sets others.
pub(super) fn build(
    mut file: JsonFile,
    text: &str,
    own: impl FnOnce(&SpecialTokens) -> (Template, Template),
    config: &TokenizerSettings,
    special_text: SpecialText,
) -> Result<LoadedTokenizer, String> {
    file.vocab = Vocab::of(file.tokens())?;
    let first_extra = file.vocab.distinct().max(file.model.scores.len()) as u32;
    file.extra_ids = first_extra..first_extra;

    let added_tokens = std::mem::take(&mut file.added);
    let mut added = config.merge_added(&added_tokens);
    let is_own = |text: &str| added_tokens.iter().any(|token| token.content == text);
    added.extend(config.unlisted(&added, |text| file.vocab.id(text).is_some() || is_own(text)));
    let ids_collide = file.add(added)?;

    let templates = |special: &_| settings::templates(config, &file.vocab, special);
    let special = file.special(config, &file.added, |s| templates(s).unwrap_or_else(|| own(s)));
    let (single, pair) = (special.single.clone(), special.pair.clone());
    let digested = file.special(config, &added_tokens, |_| (single, pair));

    let as_written = file.stages(&added_tokens, &digested);
    settings::apply(config, special_text, &mut file);
    // A file whose ids the configs leave alone gets no settings, and so keeps its digest.
    let (mut stages, mut settings) = (file.stages(&file.added, &special), Vec::new());
    if stages != as_written {
        stages.sort_all_objects();
        settings = [stages.to_string().into_bytes(), added_settings(&file.added)].concat();
    }
    if special_text == SpecialText::AsToken && config.class != TokenizerClass::Plain {
        add_special(&mut file.added, &special, &file.vocab);
    }

    let withheld = special.withheld(special_text);
    let fast = if ids_collide {
        Err("an added token has the id of one of the model's tokens".into())
    } else {
        recognise::fast_engine(&file, &withheld)
    };
    let engine = match fast {
        Ok(engine) => engine,
        Err(reason) => {
            let text = file.rewrite(text).map_err(|error| error.to_string())?;
            Engine::Slow { tokenizer: Fallback::new(&text, &file, &withheld, &reason)?, reason }
        }
    };
    Ok(LoadedTokenizer { vocab: file.vocab, special, engine, digested, settings })
}

/// A string that borrows from the file unless it holds an escape.
#[derive(Deserialize)]
struct JsonStr<'a>(#[serde(borrow)] Cow<'a, str>);

/// A merge, which a file gives as `"a b"` or as `["a", "b"]`.
pub struct MergePair<'a>(Cow<'a, str>, Cow<'a, str>);

impl<'de> Deserialize<'de> for MergePair<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PairVisitor)
    }
}

struct PairVisitor;

impl<'de> Visitor<'de> for PairVisitor {
    type Value = MergePair<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a merge of two tokens")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<MergePair<'de>, E> {
        let space = text.bytes().position(|byte| byte == b' ');
        let space = space.ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))?;
        Ok(MergePair(text[..space].into(), text[space + 1..].into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<MergePair<'de>, E> {
        let MergePair(left, right) = PairVisitor.visit_borrowed_str::<E>(text)?;
        Ok(MergePair(left.into_owned().into(), right.into_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<MergePair<'de>, A::Error> {
        match (seq.next_element::<JsonStr>()?, seq.next_element::<JsonStr>()?) {
            (Some(left), Some(right)) => Ok(MergePair(left.0, right.0)),
            _ => Err(de::Error::custom("a merge has fewer than two tokens")),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for JsonModel<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ModelVisitor)
    }
}

struct ModelVisitor;

impl<'de> Visitor<'de> for ModelVisitor {
    type Value = JsonModel<'de>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a model")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<JsonModel<'de>, A::Error> {
        let mut model = JsonModel::default();
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "vocab" => map.next_value_seed(VocabVisitor(&mut model))?,
                "merges" => model.merges = Some(map.next_value()?),
                _ => model.fields[key] = map.next_value()?,
            }
        }
        if model.tokens.is_empty() {
            return Err(de::Error::custom("the vocabulary is empty"));
        }
        Ok(model)
    }
}

struct VocabVisitor<'m, 'de>(&'m mut JsonModel<'de>);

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
        while let Some((piece, number)) = seq.next_element::<(JsonStr, &RawValue)>()? {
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
