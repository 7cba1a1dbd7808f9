//! REVEAL's ops from text to rows of T5's ids.

use feedmill_core::{Array, Data, Error, Result};
use feedmill_op::assets::Ends;
use feedmill_op::{Action, Builder, Keys, ModelName, builds, declare};
use feedmill_text::prefix::BOS;
use feedmill_text::tokenizer::SentencePieceLibrary::TensorFlowText;

use super::texts::Texts;
use super::tokenize::{Length, RowEncoder};
use crate::closures::{PLAIN, map_field};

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
    let model = builder.assets.sentencepiece(&model.0, TensorFlowText, &[])?;
    let (ends, length) = (model.ends(false, eos)?, length.map(|length| (length.0, 0)));
    Ok(RowEncoder { model, ends, length, sticky: false })
}

fn head(rows: &RowEncoder, prompt: Option<String>) -> Result<Vec<i32>> {
    rows.model.encode(prompt.unwrap_or_default().as_bytes(), Ends { bos: Some(BOS), eos: None })
}

builds!(T5Tokenize, |op, builder| {
    let rows = encoder(&op.model, op.max_num_tokens, op.append_eos, builder)?;
    stack_rows(op.keys, head(&rows, op.prompt)?, rows, None)
});

builds!(ListT5Tokenize, |op, builder| {
    let rows = encoder(&op.model, op.max_num_tokens, true, builder)?;
    stack_rows(op.keys, head(&rows, op.prompt)?, rows, Some(usize::MAX))
});

builds!(MultiT5Tokenize, |op, builder| {
    let rows = encoder(&op.model, op.max_num_tokens, op.append_eos, builder)?;
    stack_rows(op.keys, Vec::new(), rows, Some(MOST_ANSWERS))
});

/// An op that makes a row of `head` and a text's ids for each of the first `most` texts of a list,
/// or of each list in a list. With `None`, the first text's row stands alone.
fn stack_rows(
    keys: Keys,
    head: Vec<i32>,
    encoder: RowEncoder,
    most: Option<usize>,
) -> Result<Action> {
    map_field(keys, PLAIN, move |value, cx| {
        let Texts { mut shape, items } = match most {
            Some(_) => Texts::of(value)?,
            None => Texts { shape: Vec::new(), items: Texts::flat(value)? },
        };
        let length = shape.pop().unwrap_or(items.len());
        let kept = length.min(most.unwrap_or(1));
        let texts = items.chunks(length.max(1)).flat_map(|list| &list[..kept]);
        let rows = texts.map(|text| encoder.encode(text, cx.tally)).collect::<Result<Vec<_>>>()?;
        let longest = rows.iter().map(Vec::len).max().unwrap_or(0);
        let width = head.len() + encoder.length.map_or(longest, |(length, _)| length);
        let mut ids = Vec::with_capacity(rows.len() * width);
        for (row, count) in rows.iter().zip(1..) {
            ids.extend(head.iter().chain(row));
            ids.resize(count * width, 0);
        }
        shape.extend([kept, width]);
        match most {
            None if rows.is_empty() => Err(Error::data("the list has no first text")),
            None => Ok(ids.into()),
            Some(_) => Ok(Array::new(&shape, Data::I32(ids)).into()),
        }
    })
}
