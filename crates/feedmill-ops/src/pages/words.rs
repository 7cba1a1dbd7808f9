//! Ops on a page's words and their boxes.

use std::sync::Arc;

use feedmill_core::{Error, Name, Record, Result, Value, simd};
use feedmill_op::assets::{Model, text_error};
use feedmill_op::{Context, ListKind, ModelName, Verdict, builds, declare};
use feedmill_page::boxes::{Bounds, guess_lines, line_boxes, repair};
use feedmill_text::mask::IGNORE;

use super::fields::{
    BBOX, BOXES, LINE_BOXES, LINE_IDS, TOKEN_LINES, WORD_LENGTHS, WORDS, box_array, box_value,
    boxes, boxes_mut, check_length,
};
use super::units::are_fractions;
use crate::closures::{PLAIN, Usage};
use crate::encode::texts;
use crate::tokens::{INPUT_IDS, LABELS, flat, flat_mut};

declare! {
    /// Turns a page's `words` into `input_ids`, and gives each token its word's box in `bbox`.
    ///
    /// `boxes` are left, top, right and bottom, from 0 to 1000. One that is not is clamped and put
    /// in order, and counted in `repaired_boxes`; a page of mostly such boxes is an error. Each word
    /// is encoded alone, with a space before it if the tokenizer tells, and never gives a special
    /// token.
    ///
    /// It also adds `word_lengths`, `line_boxes` and each token's index among those, `token_lines`.
    /// Lines are the words' `line_ids`; without these, a line is a run of words side by side.
    ///
    /// Example: `read("pages") | encode_page("FacebookAI/roberta-base")`
    EncodePage as "encode_page" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// A field with a class number for each word. It adds `labels`, which has that number at the
        /// word's first token, and -100 at its others.
        label_key: Option<Name> = "None",
    }
}

builds!(EncodePage, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let encode = |text| {
        let mut ids = Vec::new();
        model.tokenizer().encode(text, &mut ids).map(|()| ids).map_err(text_error)
    };
    let spaced = encode("a a")? != encode("a")?.repeat(2);
    let pad = model.tokenizer().special().pad.unwrap_or(0);
    builder.schema.set_list(&INPUT_IDS, ListKind::per_token(pad.into()));
    if op.label_key.is_some() {
        builder.schema.set_list(&LABELS, ListKind::per_token(IGNORE.into()));
    }
    let reads = [WORDS, BOXES, LINE_IDS].into_iter().chain(op.label_key.clone());
    let made = [INPUT_IDS, BBOX, WORD_LENGTHS, TOKEN_LINES, LINE_BOXES];
    let encoder = PageEncoder { model, spaced, label_key: op.label_key };
    Usage::new(reads, PLAIN).replacing(made).on_records(move |page, cx| encoder.apply(page, cx))
});

struct PageEncoder {
    model: Arc<Model>,
    /// Whether a word needs the space before it, as under byte-level BPE.
    spaced: bool,
    label_key: Option<Name>,
}

impl PageEncoder {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let (ids, lengths) = match record.need(&WORDS)? {
            Value::Text(_) => return Err(Error::data("`words` holds text, not a list of words")),
            Value::Array(array) if array.data().is_empty() => Default::default(),
            _ => self.encode(&texts(record, &WORDS)?)?,
        };
        let words = ("words", lengths.len());
        check_unit(record)?;
        let bounds = boxes_mut(record, &BOXES)?;
        check_length((&BOXES, bounds.len()), words)?;
        let repaired = bounds.iter_mut().map(|bounds| usize::from(repair(bounds))).sum();
        check_repairs(repaired, bounds.len())?;
        cx.tally.boxes += bounds.len() as u64;
        cx.tally.repaired_boxes += repaired as u64;
        if let Some(key) = &self.label_key {
            let labels = first_token_labels(record, key, &lengths)?;
            record.set(LABELS, labels);
        }
        let has_lines = !matches!(record.get(&LINE_IDS), None | Some(Value::Null));
        if has_lines && !lengths.is_empty() {
            check_length((&LINE_IDS, flat_mut::<i32>(record, &LINE_IDS)?.len()), words)?;
        }
        let bounds: &[Bounds] = boxes(record, &BOXES);
        let (lines, line_boxes) = match flat(record, &LINE_IDS) {
            Some(lines) => line_boxes(bounds, lines),
            None => line_boxes(bounds, &guess_lines(bounds)),
        };
        let bbox = by_token(bounds, &lengths, ids.len());
        let token_lines = by_token(&lines, &lengths, ids.len());
        let unknown = self.model.tokenizer().special().unk;
        cx.tally.text_tokens += ids.len() as u64;
        cx.tally.unknown_tokens += unknown.map_or(0, |unknown| simd::count(&ids, unknown));
        record.set(INPUT_IDS, ids.into_iter().map(u32::cast_signed).collect::<Vec<_>>());
        record.set(BBOX, box_value(bbox));
        record.set(WORD_LENGTHS, lengths);
        record.set(TOKEN_LINES, token_lines);
        record.set(LINE_BOXES, box_value(line_boxes));
        Ok(Verdict::Keep)
    }

    /// The ids, and how many each word has.
    fn encode(&self, words: &[&str]) -> Result<(Vec<u32>, Vec<u32>)> {
        let mut text = String::new();
        let mut with_space = Vec::new();
        if self.spaced {
            let is_bare = |word: &str| !word.is_empty() && !word.starts_with(' ');
            let mut ends = vec![0];
            for word in words {
                text.extend([if is_bare(word) { " " } else { "" }, word]);
                ends.push(text.len());
            }
            with_space.extend(ends.windows(2).map(|ends| &text[ends[0]..ends[1]]));
        }
        let (mut ids, mut lengths) =
            (Vec::with_capacity(2 * words.len()), Vec::with_capacity(words.len()));
        let parts = if self.spaced { &with_space } else { words };
        let tokenizer = self.model.tokenizer();
        tokenizer.encode_parts(parts, false, &mut ids, &mut lengths).map_err(text_error)?;
        let mut start = 0;
        lengths.iter_mut().for_each(|end| *end -= std::mem::replace(&mut start, *end));
        Ok((ids, lengths))
    }
}

/// Refuses boxes that are fractions of the page, which would all become 0.
fn check_unit(record: &mut Record) -> Result<()> {
    let array = box_array(record, &BOXES)?;
    if array.dtype().is_float() && are_fractions(&array.clone().into_vec()?) {
        return Err(Error::data("`boxes` holds fractions, not numbers from 0 to 1000")
            .hint("pass `boxes=\"fractions\"` to `layoutlm`, or put `scale_boxes(1)` first"));
    }
    Ok(())
}

/// Refuses a page most of whose boxes are wrong, since those are no slips but another convention.
fn check_repairs(repaired: usize, boxes: usize) -> Result<()> {
    const FEWEST: usize = 16;
    if boxes < FEWEST || repaired * 2 <= boxes {
        return Ok(());
    }
    let cause = format!("{repaired} of the {boxes} `boxes` lie off the page or are out of order");
    Err(Error::data(cause).hint(
        "a box is left, top, right and bottom, with no width or height; for pixels, pass \
         `boxes=\"pixels\"` to `layoutlm`, or put `scale_boxes` first",
    ))
}

/// Each word's item, once for each of its tokens.
fn by_token<T: Copy>(items: &[T], lengths: &[u32], tokens: usize) -> Vec<T> {
    // Writing this many and cutting them back takes no branch on a word's length.
    const USUAL: usize = 4;
    let mut repeated = Vec::with_capacity(tokens + USUAL);
    for (&item, &length) in items.iter().zip(lengths) {
        let end = repeated.len() + length as usize;
        repeated.extend_from_slice(&[item; USUAL]);
        repeated.resize(end, item);
    }
    repeated
}

/// A label for each token: that of the field `key` at each word's first, and -100 at the others.
fn first_token_labels(record: &mut Record, key: &str, lengths: &[u32]) -> Result<Vec<i32>> {
    let of_words = flat_mut::<i32>(record, key).map_err(|error| match error.field() {
        Some(_) => error,
        None => error.hint("a word's label is its class's number, so number the names first"),
    })?;
    check_length((key, of_words.len()), ("words", lengths.len()))?;
    let mut labels = Vec::new();
    for (&label, &length) in of_words.iter().zip(lengths).filter(|(_, length)| **length > 0) {
        labels.push(label);
        labels.resize(labels.len() + length as usize - 1, IGNORE);
    }
    Ok(labels)
}
