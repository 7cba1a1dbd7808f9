//! Ops from text to token ids.

use std::sync::Arc;

use feedmill_core::{Error, Fields, Name, Record, Result, Value};
use feedmill_text::sentences;
use feedmill_text::tokenizer::WORD_START;

use super::tokens::{SENTENCE_ENDS, WORD_STARTS};
use crate::model::{Model, text_error};
use crate::op::{
    Action, Build, Builder, Context, ModelName, RecordOp, Verdict, builds_itself, declare,
};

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

builds_itself!(SplitSentences);

impl RecordOp for SplitSentences {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let input = self.key.as_ref().unwrap_or(&self.inkey);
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
        record.set(self.key.as_ref().unwrap_or(&self.outkey).clone(), Value::List(list));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        later.with(self.key.as_ref().unwrap_or(&self.inkey))
    }
}

declare! {
    /// Turns text into token ids (int32), adding no special tokens.
    ///
    /// Text that looks like a special token stays text. A list of texts gives their ids end to end,
    /// and in `sentence_ends` the token count after each.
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
        Action::record(Encoder {
            model: builder.model(&self.model)?,
            input: self.key.clone().unwrap_or(self.inkey),
            output: self.key.unwrap_or(self.outkey),
            words: self.word_starts,
        })
    }
}

struct Encoder {
    model: Arc<Model>,
    input: Name,
    output: Name,
    words: bool,
}

impl RecordOp for Encoder {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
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
        later.without(&self.output).without(&WORD_STARTS).without(&SENTENCE_ENDS).with(&self.input)
    }
}
