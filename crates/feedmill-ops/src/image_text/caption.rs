//! Ops that make a caption into a row, as Hugging Face's processors do.

use feedmill_core::{Error, Result, Value};
use feedmill_op::{Positive, Verdict, builds, declare};

use crate::closures::{PLAIN, Usage, map_field, random_if};
use crate::tokens::{INPUT_IDS, take_flat};

fn text(value: &Value) -> Result<&str> {
    match value {
        Value::Text(text) => Ok(text),
        Value::Bytes(bytes) => str::from_utf8(bytes).map_err(|error| {
            Error::data(format!("the text is not UTF-8 from byte {} on", error.valid_up_to()))
        }),
        other => Err(Error::data(format!("expected text, found {}", other.describe()))),
    }
}

declare! {
    /// Takes one text of a list. A single text stays, and bytes are read as UTF-8.
    ///
    /// Example: `split_sentences | pick_text(sample=True)`
    PickText as "pick_text", keyed "text" => "text" {
        /// Draws the text afresh each epoch. Otherwise it is the first.
        sample: bool = "False",
    }
}

builds!(PickText, |op, _| {
    map_field(op.keys, random_if(op.sample), move |value, cx| {
        let Value::List(items) = value else { return text(value).map(Value::from) };
        let item = items.get(if op.sample { cx.rng().below(items.len()) } else { 0 });
        text(item.ok_or_else(|| Error::data("the list of texts is empty"))?).map(Value::from)
    })
});

declare! {
    /// Cleans a text as SigLIP's tokenizer does: no ASCII punctuation, single spaces, lower case.
    ///
    /// Example: `clean_text`
    CleanText as "clean_text", keyed "text" => "text" {
        /// Lowers the case of all Unicode letters.
        lower: bool = "True",
    }
}

builds!(CleanText, |op, _| {
    // Python's white space, and SentencePiece's sign for it.
    let is_space = |c: char| c.is_whitespace() || matches!(c, '\x1c'..='\x1f' | '▁');
    map_field(op.keys, PLAIN, move |value, _| {
        let mut text = text(value).map(if op.lower { str::to_lowercase } else { str::to_owned })?;
        text.retain(|c| !c.is_ascii_punctuation());
        let words: Vec<_> = text.split(is_space).filter(|word| !word.is_empty()).collect();
        Ok(words.join(" ").into())
    })
});

declare! {
    /// Puts `input_ids` between special ids, cut so that the whole fits `length`.
    ///
    /// The tokens that are cut off are counted in `truncated_tokens`.
    ///
    /// Example: `encode("google-bert/bert-base-uncased") | wrap_row(16, start=[101], end=[102])`
    WrapRow as "wrap_row" {
        /// The most ids afterwards.
        length: Positive,
        /// The ids to put first.
        start: Vec<i32> = "()",
        /// The ids to put last.
        end: Vec<i32> = "()",
    }
}

builds!(WrapRow, |op, _| {
    if op.start.len() + op.end.len() >= op.length.0 {
        return Err(Error::recipe("`length` leaves no room beside the special tokens"));
    }
    Usage::new([INPUT_IDS], PLAIN).on_records(move |record, cx| {
        let ids = take_flat::<i32>(record, &INPUT_IDS)?;
        let kept = ids.len().min(op.length.0 - op.start.len() - op.end.len());
        cx.tally.truncated_tokens += (ids.len() - kept) as u64;
        record.set(INPUT_IDS, [&op.start, &ids[..kept], &op.end].concat());
        Ok(Verdict::Keep)
    })
});
