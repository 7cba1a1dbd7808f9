//! Ops from text to token ids.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::sequences::Sequences;
use feedmill_core::{Element, Error, Fields, Name, Record, Result, Value, simd};
use feedmill_op::assets::{Stored, holds_ids, text_error};
use feedmill_op::{
    Action, Context, Keys, ListKind, Map, ModelName, Schema, SentenceSplit, Traits, Verdict,
    builds, declare,
};
use feedmill_text::sentences;
use feedmill_text::tokenizer::{SpecialText, Tokenizer, WORD_START};

use crate::stored_ids::{check_vocabulary, remove_padding};
use crate::tokens::{
    ATTENTION_MASK, INPUT_IDS, LABEL_LIST, SENTENCE_ENDS, WORD_STARTS, flat_mut, is_label,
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
pub fn texts<'a>(record: &'a Record, name: &str) -> Result<Vec<&'a str>> {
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
    SplitSentences as "split_sentences", keyed "text" => "text" {
        /// Starts each sentence with the white space before it, as byte-level tokenizers need.
        keep_space: bool = "False",
    }
}

builds!(SplitSentences, |op, builder| {
    let SplitSentences { keys: Keys { input, output }, keep_space } = op;
    let passes_ids = builder.ids.are_stored(&input)?;
    Action::map(Splitter(SentenceSplit { input, output, keep_space, passes_ids }))
});

#[derive(Clone)]
struct Splitter(SentenceSplit);

impl Splitter {
    fn split<'a>(&self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let (mut ranges, mut previous) = (Vec::with_capacity(text.len() / 96 + 1), 0);
        sentences::split(text, &mut ranges);
        ranges.into_iter().map(move |range| {
            let previous = std::mem::replace(&mut previous, range.end);
            &text[if self.0.keep_space { previous } else { range.start }..range.end]
        })
    }
}

impl Map for Splitter {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let input = &self.0.input;
        if self.0.passes_ids && holds_ids(record, input) {
            let space = if self.0.keep_space { "(keep_space=True)" } else { "" };
            need(record, &SENTENCE_ENDS, &format!("`split_sentences{space}` before `encode`"))?;
            return Ok(Verdict::Keep);
        }
        let list = match record.need(input)? {
            Value::List(items) => parts(input, items)?.into_iter().map(Value::from).collect(),
            Value::Text(text) => self.split(text).map(Value::from).collect(),
            other => return Err(not_text(input, other)),
        };
        record.set(self.0.output.clone(), Value::List(list));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        if self.0.passes_ids { later.with(&INPUT_IDS).with(&SENTENCE_ENDS) } else { later }
            .with(&self.0.input)
    }

    fn update_schema(&self, schema: &mut Schema) {
        schema.last_step.split = Some(self.0.clone()).filter(|split| split.input == split.output);
    }
}

declare! {
    /// Turns text into token ids (int32), adding no special tokens.
    ///
    /// A list of texts gives their ids end to end, and in `sentence_ends` the token count after
    /// each. A record that has ids in place of the text goes on with those, less any padding that its
    /// `attention_mask` marks. An id beyond the vocabulary is an error.
    ///
    /// Example: `encode("openai-community/gpt2")`
    Encode as "encode", keyed "text" => "input_ids" {
        /// A hub name, a folder, or a tokenizer's file, such as a `tokenizer.json`.
        model: ModelName,
        /// Adds `word_starts`, which is True at each word's first token.
        word_starts: bool = "False",
        /// Lets text spell control tokens such as `<|im_start|>`, as a rendered chat template
        /// does. By default such text stays text.
        special: bool = "False",
    }
}

builds!(Encode, |op, builder| {
    let (model, Keys { input, output }) = (builder.assets.model(&op.model.0)?, op.keys);
    let stored = if output == INPUT_IDS {
        builder.ids.encode(&model, &input, op.special)?
    } else {
        Stored::Unknown
    };
    let special_text = if op.special { SpecialText::AsToken } else { SpecialText::AsText };
    let tokenizer = model.tokenizer_for(special_text)?;
    let split = builder.schema.last_step.split.clone().filter(|split| split.output == input);
    let (splitter, words) = (split.map(Splitter), op.word_starts);
    Action::map(Encoder { splitter, tokenizer, special_text, input, output, words, stored })
});

#[derive(Clone)]
struct Encoder {
    /// The step before this one, if it splits the same field into sentences.
    splitter: Option<Splitter>,
    tokenizer: Arc<Tokenizer>,
    special_text: SpecialText,
    input: Name,
    output: Name,
    words: bool,
    stored: Stored,
}

/// Ids, and where the sentences end if there are any.
type Encoded = (Vec<u32>, Option<Vec<u32>>);

/// Room for the ids of most texts of so many bytes, and for what the tokenizer reserves beyond them.
fn room_for(bytes: usize) -> Vec<u32> {
    Vec::with_capacity(bytes / 4 + bytes.min(768) + 8)
}

impl Encoder {
    fn encode_text(&self, text: &str) -> Result<Encoded> {
        let (tokenizer, mut ids) = (&self.tokenizer, room_for(text.len()));
        let done = match self.words {
            true => tokenizer.encode_words(text, &mut ids),
            false => tokenizer.encode(text, &mut ids),
        };
        done.map(|()| (ids, None)).map_err(text_error)
    }

    fn encode_parts(&self, parts: &[&str]) -> Result<Encoded> {
        let mut ids = room_for(parts.iter().map(|part| part.len()).sum());
        let mut ends = Vec::with_capacity(parts.len());
        let done = self.tokenizer.encode_parts(parts, self.words, &mut ids, &mut ends);
        done.map(|()| (ids, Some(ends))).map_err(text_error)
    }

    fn store(&self, (mut ids, ends): Encoded, record: &mut Record, cx: &mut Context) -> Verdict {
        if let Some(ends) = ends {
            record.set(SENTENCE_ENDS, ends);
        }
        if self.words {
            record.set(WORD_STARTS, ids.iter().map(|id| id & WORD_START != 0).collect::<Vec<_>>());
            ids.iter_mut().for_each(|id| *id &= !WORD_START);
        }
        cx.tally.text_tokens += ids.len() as u64;
        if let Some(unknown) = self.tokenizer.special().unk {
            cx.tally.unknown_tokens += simd::count(&ids, unknown);
        }
        record.set(self.output.clone(), ids.into_iter().map(u32::cast_signed).collect::<Vec<_>>());
        Verdict::Keep
    }

    /// Leaves a record with stored ids as encoding its text would have.
    fn pass_on(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        if self.input != INPUT_IDS
            && let Some(ids) = record.find(&self.input).cloned()
        {
            record.remove(&self.input);
            record.set(INPUT_IDS, ids);
        }
        if self.words {
            need(record, &WORD_STARTS, "`encode(..., word_starts=True)`")?;
        } else {
            record.remove(&WORD_STARTS);
        }
        remove_padding(record)?;
        let ids = flat_mut::<i32>(record, &INPUT_IDS)?;
        check_vocabulary(ids, self.tokenizer.vocab_size())?;
        cx.tally.text_tokens += ids.len() as u64;
        Ok(Verdict::Keep)
    }
}

impl Map for Encoder {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        match &self.stored {
            Stored::Usable if holds_ids(record, &self.input) => return self.pass_on(record, cx),
            Stored::Foreign(error) if holds_ids(record, &self.input) => return Err(error.clone()),
            Stored::Unknown
                if self.output == INPUT_IDS
                    && record.find(&self.input).is_none()
                    && record.get(&INPUT_IDS).is_some() =>
            {
                return Err(Error::missing_field(&self.input)
                    .hint("`key=\"input_ids\"` takes the ids in its place"));
            }
            _ => {}
        }
        let encoded = match record.need(&self.input)? {
            Value::Text(text) => self.encode_text(text),
            Value::List(items) => self.encode_parts(&parts(&self.input, items)?),
            other => Err(not_text(&self.input, other)),
        };
        Ok(self.store(encoded?, record, cx))
    }

    fn needs(&self, later: Fields) -> Fields {
        let later = later.without(&WORD_STARTS);
        match self.stored {
            Stored::Unknown => later.without(&self.output).without(&SENTENCE_ENDS),
            _ if self.words => later.with(&INPUT_IDS).with(&ATTENTION_MASK).with(&WORD_STARTS),
            _ => later.with(&INPUT_IDS).with(&ATTENTION_MASK),
        }
        .with(&self.input)
    }

    /// Counts stored ids that come without records around them.
    fn apply_to_sequences(&self, rows: &mut Sequences, _: &[Key], cx: &mut Context) -> Result<()> {
        let ids = rows.column(&INPUT_IDS).ok_or_else(|| Error::missing_field(&self.input))?;
        cx.tally.text_tokens += ids.total() as u64;
        check_vocabulary(i32::items(ids.data()).map_or(&[], |ids| ids), self.tokenizer.vocab_size())
    }

    fn passes_ids(&self) -> bool {
        self.traits().takes_sequences
    }

    fn traits(&self) -> Traits {
        let hands_on = matches!(self.stored, Stored::Usable) && !self.words;
        Traits { takes_sequences: hands_on, ..Traits::default() }
    }

    fn update_schema(&self, schema: &mut Schema) {
        let special = self.tokenizer.special();
        let pad = special.pad.or(special.eos).unwrap_or(0).into();
        let kind = match &self.output {
            name if *name == INPUT_IDS => ListKind::per_token(pad),
            name if is_label(name) => ListKind::OwnLength { pad: LABEL_LIST.pad() },
            _ => ListKind::OwnLength { pad },
        };
        schema.set_list(&self.output, kind);
        if self.output == INPUT_IDS {
            (schema.is_packed, schema.is_padded) = (false, false);
        }
        if self.special_text == SpecialText::AsText {
            schema.last_step.encoded = Some((self.input.clone(), Arc::clone(&self.tokenizer)));
        }
    }

    fn joined_with_previous(&self, previous_step: &str) -> Option<(Arc<dyn Map>, Name)> {
        let (splitter, encoder) = (self.splitter.clone()?, self.clone());
        let joined = Sentences { splitter, step: previous_step.into(), encoder };
        Some((Arc::new(joined), self.input.clone()))
    }
}

/// `split_sentences` and `encode` as one op that makes no list of sentences.
struct Sentences {
    splitter: Splitter,
    /// The step that the splitter's errors belong to.
    step: Name,
    encoder: Encoder,
}

impl Map for Sentences {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let Some(Value::Text(text)) = record.get(&self.splitter.0.input) else {
            self.splitter.apply(record, cx).map_err(|error| error.in_step(&self.step))?;
            return self.encoder.apply(record, cx);
        };
        let encoded = self.encoder.encode_parts(&Vec::from_iter(self.splitter.split(text)))?;
        Ok(self.encoder.store(encoded, record, cx))
    }

    fn needs(&self, later: Fields) -> Fields {
        self.splitter.needs(self.encoder.needs(later))
    }
}

/// Checks that ids were stored with the field `name`, which the steps `how` would have made.
fn need(record: &Record, name: &str, how: &str) -> Result<()> {
    record.get(name).map(drop).ok_or_else(|| {
        Error::recipe(format!("this needs `{name}`, and the ids were stored without it"))
            .with_help(format!("write them with {how}, and keep `{name}`"))
    })
}
