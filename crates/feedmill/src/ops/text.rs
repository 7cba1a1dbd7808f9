//! Ops from text to token ids.

use std::sync::Arc;

use feedmill_core::{Error, Fields, Name, Record, Result, Value};
use feedmill_text::sentences;
use feedmill_text::tokenizer::WORD_START;

use super::stored_ids::{Stored, need, stands_in};
use super::tokens::{INPUT_IDS, SENTENCE_ENDS, WORD_STARTS, flat_mut};
use crate::model::{Model, text_error};
use crate::op::{Action, Build, Builder, Context, ModelName, RecordOp, Verdict, declare};

fn not_text(name: &str, value: &Value) -> Error {
    Error::data(format!("`{name}` holds {}, not text", value.describe()))
}

/// The texts of a list.
fn parts<'a>(name: &str, items: &'a [Value]) -> Result<Vec<&'a str>> {
    let text = |item: &'a Value| match item {
        Value::Text(text) => Ok(text.as_str()),
        other => Err(not_text(name, other)),
    };
    items.iter().map(text).collect()
}

/// The text, or the list of texts, in the field `name`.
pub(crate) fn texts<'a>(record: &'a Record, name: &str) -> Result<Vec<&'a str>> {
    match record.need(name)? {
        Value::List(items) => parts(name, items),
        single => parts(name, std::slice::from_ref(single)),
    }
}

declare! {
    /// Splits a text into a list of its sentences. A list of texts counts as split already.
    ///
    /// The rules know common abbreviations and the full stops of Chinese, Japanese, Indic and
    /// Arabic scripts. A line break ends a sentence, unless it only wraps one.
    ///
    /// Example: `split_sentences(outkey="sentences")`
    SplitSentences as "split_sentences" {
        /// Sets both `inkey` and `outkey`.
        key: Option<Name> = "None",
        /// The field to read.
        inkey: Name = "\"text\"",
        /// The field to write.
        outkey: Name = "\"text\"",
        /// Starts each sentence with the white space before it, as byte-level tokenizers need.
        keep_space: bool = "False",
    }
}

impl Build for SplitSentences {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        Action::record(Splitter {
            input: self.key.clone().unwrap_or(self.inkey),
            output: self.key.unwrap_or(self.outkey),
            keep_space: self.keep_space,
            passes_ids: builder.ids.are_stored(),
        })
    }
}

struct Splitter {
    input: Name,
    output: Name,
    keep_space: bool,
    /// Whether stored ids may come in place of the text.
    passes_ids: bool,
}

impl RecordOp for Splitter {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let input = &self.input;
        if self.passes_ids && stands_in(record, input) {
            let space = if self.keep_space { "(keep_space=True)" } else { "" };
            need(record, &SENTENCE_ENDS, &format!("`split_sentences{space}` before `encode`"))?;
            return Ok(Verdict::Keep);
        }
        let list = match record.need(input)? {
            Value::List(items) => parts(input, items)?.into_iter().map(Value::from).collect(),
            Value::Text(text) => {
                let mut ranges = Vec::with_capacity(text.len() / 96 + 1);
                sentences::split(text, &mut ranges);
                let mut previous = 0;
                let sentence = |range: std::ops::Range<usize>| {
                    let previous = std::mem::replace(&mut previous, range.end);
                    text[if self.keep_space { previous } else { range.start }..range.end].into()
                };
                ranges.into_iter().map(sentence).collect()
            }
            other => return Err(not_text(input, other)),
        };
        record.set(self.output.clone(), Value::List(list));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        if self.passes_ids { later.with(&INPUT_IDS).with(&SENTENCE_ENDS) } else { later }
            .with(&self.input)
    }
}

declare! {
    /// Turns text into token ids (int32), adding no special tokens.
    ///
    /// Text that looks like a special token stays text. A list of texts gives their ids end to end,
    /// and in `sentence_ends` the token count after each. A record of a written data set that has
    /// this tokenizer's ids and no text goes on as it is.
    ///
    /// Example: `encode("openai-community/gpt2")`
    Encode as "encode" {
        /// A hub name, a folder, or a `tokenizer.json`, `vocab.txt` or SentencePiece `.model`.
        model: ModelName,
        /// Sets both `inkey` and `outkey`.
        key: Option<Name> = "None",
        /// The field to read.
        inkey: Name = "\"text\"",
        /// The field to write.
        outkey: Name = "\"input_ids\"",
        /// Adds `word_starts`, which is True at each word's first token.
        word_starts: bool = "False",
    }
}

impl Build for Encode {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let (model, input) = (builder.model(&self.model)?, self.key.clone().unwrap_or(self.inkey));
        let output = self.key.unwrap_or(self.outkey);
        let stored = if output == INPUT_IDS { builder.ids.encode(&model) } else { Stored::Unknown };
        Action::record(Encoder { model, input, output, words: self.word_starts, stored })
    }
}

struct Encoder {
    model: Arc<Model>,
    input: Name,
    output: Name,
    words: bool,
    stored: Stored,
}

impl Encoder {
    /// Leaves a record with stored ids as encoding its text would have.
    fn pass_on(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        if self.words {
            need(record, &WORD_STARTS, "`encode(..., word_starts=True)`")?;
        } else {
            record.remove(&WORD_STARTS);
        }
        cx.tally.text_tokens += flat_mut::<i32>(record, &INPUT_IDS)?.len() as u64;
        Ok(Verdict::Keep)
    }
}

impl RecordOp for Encoder {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        match &self.stored {
            Stored::Usable if stands_in(record, &self.input) => return self.pass_on(record, cx),
            Stored::Foreign(error) if stands_in(record, &self.input) => return Err(error.clone()),
            _ => {}
        }
        let tokenizer = self.model.tokenizer();
        let value = record.need(&self.input)?;
        let mut ids = Vec::with_capacity(value.weight() / 4 + 64);
        match value {
            Value::Text(text) if self.words => {
                tokenizer.encode_words(text, &mut ids).map_err(text_error)?
            }
            Value::Text(text) => tokenizer.encode(text, &mut ids).map_err(text_error)?,
            Value::List(items) => {
                let (parts, mut ends) =
                    (parts(&self.input, items)?, Vec::with_capacity(items.len()));
                tokenizer
                    .encode_parts(&parts, self.words, &mut ids, &mut ends)
                    .map_err(text_error)?;
                record.set(SENTENCE_ENDS, ends);
            }
            other => return Err(not_text(&self.input, other)),
        }
        if self.words {
            record.set(WORD_STARTS, ids.iter().map(|id| id & WORD_START != 0).collect::<Vec<_>>());
            ids.iter_mut().for_each(|id| *id &= !WORD_START);
        }
        cx.tally.text_tokens += ids.len() as u64;
        if let Some(unknown) = tokenizer.special().unk {
            let count: u32 = ids.iter().map(|&id| u32::from(id == unknown)).sum();
            cx.tally.unknown_tokens += u64::from(count);
        }
        record.set(self.output.clone(), ids.into_iter().map(u32::cast_signed).collect::<Vec<_>>());
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        let later = later.without(&WORD_STARTS);
        match self.stored {
            Stored::Unknown => later.without(&self.output).without(&SENTENCE_ENDS),
            _ if self.words => later.with(&INPUT_IDS).with(&WORD_STARTS),
            _ => later.with(&INPUT_IDS),
        }
        .with(&self.input)
    }
}
