//! REVEAL's ops from text to rows of T5's ids.

use feedmill_core::{Array, Data, Error, Fields, Record, Result, Value};
use feedmill_op::assets::Ends;
use feedmill_op::{Action, Build, Builder, Context, Keys, Map, ModelName, Verdict, declare};
use feedmill_text::prefix::BOS;
use feedmill_text::tokenizer::SentencePieceLibrary;

use super::texts::Texts;
use super::tokenize::{Length, RowEncoder};

/// The most texts that `multi_t5_tokenize` takes.
const MOST_ANSWERS: usize = 10;

declare! {
    /// Turns a text, or a list's first, into 32001, a prompt and T5's ids (int32), as REVEAL does.
    ///
    /// The ids are TensorFlow Text's. Nothing is lower-cased, and a cut text loses its EOS.
    ///
    /// Example: `t5_tokenize(32, prompt="Summarize:", model="google-t5/t5-small", inkey="text")`
    T5Tokenize as "t5_tokenize", keyed "texts" => "tokens" {
        /// The length that the text's ids are cut to, or padded to with 0. The prompt is extra.
        max_num_tokens: Option<Length>,
        /// Ends the text with EOS.
        append_eos: bool = "True",
        /// Text whose ids come before those of the field.
        prompt: Option<String> = "None",
        /// The SentencePiece model, as for `tokenize`.
        model: ModelName = "\"t5\"",
    }
}

declare! {
    /// Makes a row as `t5_tokenize` does of each text in a list. One text gives one row.
    ///
    /// Example: `split_sentences | list_t5_tokenize(32, model="google-t5/t5-small", inkey="text")`
    ListT5Tokenize as "list_t5_tokenize", keyed "texts" => "tokens" {
        /// The length that each text's ids are cut or padded to; if None, that of the longest.
        max_num_tokens: Option<Length>,
        /// Text whose ids come before those of each text.
        prompt: Option<String> = "None",
        /// The SentencePiece model, as for `tokenize`.
        model: ModelName = "\"t5\"",
    }
}

declare! {
    /// Makes a row of T5's ids (int32) of each of a list's first 10 texts, with no 32001 or prompt.
    ///
    /// Lists in a list, such as the answers of `get_vqa_pair`, keep their axis. Scenic fails on them.
    ///
    /// Example: `split_sentences | multi_t5_tokenize(32, model="google-t5/t5-small", inkey="text")`
    MultiT5Tokenize as "multi_t5_tokenize", keyed "texts" => "tokens" {
        /// The length that each row is cut or padded to; if None, that of the longest.
        max_num_tokens: Option<Length>,
        /// Ends each text with EOS.
        append_eos: bool = "True",
        /// The SentencePiece model, as for `tokenize`.
        model: ModelName = "\"t5\"",
    }
}

fn encoder(
    model: &ModelName,
    length: Option<Length>,
    eos: bool,
    builder: &mut Builder,
) -> Result<RowEncoder> {
    let model =
        builder.assets.sentencepiece(&model.0, SentencePieceLibrary::TensorFlowText, &[])?;
    let (ends, length) = (model.ends(false, eos)?, length.map(|length| (length.0, 0)));
    Ok(RowEncoder { model, ends, length, sticky: false })
}

fn head(rows: &RowEncoder, prompt: Option<String>) -> Result<Vec<i32>> {
    rows.model.encode(prompt.unwrap_or_default().as_bytes(), Ends { bos: Some(BOS), eos: None })
}

impl Build for T5Tokenize {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let rows = encoder(&self.model, self.max_num_tokens, self.append_eos, builder)?;
        Action::map(Rows { keys: self.keys, head: head(&rows, self.prompt)?, rows, most: None })
    }
}

impl Build for ListT5Tokenize {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let rows = encoder(&self.model, self.max_num_tokens, true, builder)?;
        let head = head(&rows, self.prompt)?;
        Action::map(Rows { keys: self.keys, head, rows, most: Some(usize::MAX) })
    }
}

impl Build for MultiT5Tokenize {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let rows = encoder(&self.model, self.max_num_tokens, self.append_eos, builder)?;
        Action::map(Rows { keys: self.keys, head: Vec::new(), rows, most: Some(MOST_ANSWERS) })
    }
}

struct Rows {
    keys: Keys,
    /// The ids that start each row.
    head: Vec<i32>,
    rows: RowEncoder,
    /// How many rows to stack; with `None`, the first row stands alone.
    most: Option<usize>,
}

impl Rows {
    /// The texts that make rows, and their shape. Of lists in a list, each is cut to the most.
    fn texts<'a>(&self, value: &'a Value) -> Result<(Vec<usize>, Vec<&'a [u8]>)> {
        let Texts { mut shape, items } = match self.most {
            Some(_) => Texts::of(value)?,
            None => Texts { shape: Vec::new(), items: Texts::flat(value)? },
        };
        let length = shape.pop().unwrap_or(items.len());
        let kept = length.min(self.most.unwrap_or(1));
        shape.push(kept);
        Ok((shape, items.chunks(length.max(1)).flat_map(|list| &list[..kept]).copied().collect()))
    }
}

impl Map for Rows {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        self.keys.map(record, |value| {
            let (mut shape, texts) = self.texts(value)?;
            let rows = texts.into_iter().map(|text| self.rows.encode(text, cx.tally));
            let rows = rows.collect::<Result<Vec<_>>>()?;
            let longest = rows.iter().map(Vec::len).max().unwrap_or(0);
            let width = self.head.len() + self.rows.length.map_or(longest, |(length, _)| length);
            let mut ids = Vec::with_capacity(rows.len() * width);
            for (row, count) in rows.iter().zip(1..) {
                ids.extend(self.head.iter().chain(row));
                ids.resize(count * width, 0);
            }
            shape.push(width);
            match self.most {
                None if rows.is_empty() => Err(Error::data("the list has no first text")),
                None => Ok(ids.into()),
                Some(_) => Ok(Array::new(&shape, Data::I32(ids)).into()),
            }
        })
    }

    fn needs(&self, later: Fields) -> Fields {
        self.keys.needs(later)
    }
}
