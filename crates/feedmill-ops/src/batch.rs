//! `batch`: its arguments, the padding of rows to the longest, and what makes a row filler.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::sequences::Sequences;
use feedmill_core::{
    DType, Element, Error, Fields, Name, Record, Result, Value, memory, with_items,
};
use feedmill_op::{
    Action, BatchSettings, Builder, Context, Filler, ListKind, Map, Positive, Remainder,
    TokenBudget, builds, choices, declare,
};
use feedmill_text::mask::IGNORE;

use crate::tokens::{
    ATTENTION_MASK, INPUT_IDS, LABELS, POSITION_IDS, is_label, list_kind, per_token_kind,
};
use crate::trainer_rows::{MEGATRON_IDS, TARGETS_SEGMENTATION};

/// The field that tells real rows from filler.
pub(crate) const IS_REAL: Name = Name::new_inline("_mask");

/// The one way of padding that `batch` has.
pub(crate) struct Longest;

choices!(Longest { "longest" => Longest });

declare! {
    /// Stacks records: each field gains a first axis.
    ///
    /// Numbers and arrays become arrays, and must have one shape. Text and bytes become lists.
    ///
    /// With `pad` or `tokens`, rows may differ in length, and a task does not pad them to its
    /// `length`. Each per-token field is padded on the right: `input_ids` with the tokenizer's pad id,
    /// labels with -100, and the others with 0. Rows that no task has finished get an `attention_mask`.
    ///
    /// Example: `batch(8, remainder="drop")`
    Batch as "batch" {
        /// The rows in a batch, on each rank. With `tokens` it is the most, and may be left out.
        size: Option<Positive> = "None",
        /// How a finite stream ends. "keep" yields short batches. "drop" stops all ranks together.
        /// "pad" fills up until all have ended, with rows whose labels are -100 and whose `_mask`
        /// is False. Unset, it is "keep" on one rank and an error on several.
        remainder: Option<Remainder> = "None",
        /// "longest" pads each per-token field to the batch's longest row.
        pad: Option<Longest> = "None",
        /// Pads further, to a multiple of this.
        multiple: Positive = "1",
        /// The most positions in a batch, padding included. Rows of like length then share a batch,
        /// and are padded to its longest. A longer row is a bad record.
        tokens: Option<Positive> = "None",
    }
}

builds!(Batch, |op, _| {
    let (pads, multiple) = (op.pad.is_some() || op.tokens.is_some(), op.multiple.0);
    let Some(Positive(size)) = op.size.or(op.tokens) else {
        return Err(Error::recipe("`batch` needs `size` or `tokens`")
            .hint("write `batch(8)` for 8 rows, or `batch(tokens=8192)` for that many positions"));
    };
    if multiple > 1 && !pads {
        return Err(Error::recipe("`multiple` needs `pad=\"longest\"` or `tokens`"));
    } else if op.tokens.is_some_and(|tokens| tokens.0 < multiple) {
        return Err(Error::recipe("`tokens` must be `multiple` or more"));
    }
    let budget = |Positive(tokens)| TokenBudget { tokens, multiple, length: row_length };
    Ok(Action::Batch(BatchSettings {
        size,
        budget: op.tokens.map(budget),
        remainder: op.remainder,
        pad: pads.then(|| Arc::new(PadToLongest { multiple }) as _),
        filler: Filler { flag: IS_REAL, remove_loss },
    }))
});

/// The argument by which a task leaves the padding to its `batch`, if that pads.
pub(crate) fn fill_argument(builder: &Builder) -> &'static str {
    let Some(batch) = &builder.batch else { return "" };
    let pads = batch.arg::<Longest>("pad").is_some() || batch.arg::<Positive>("tokens").is_some();
    if pads { ", fill=False" } else { "" }
}

fn no_tokens() -> Error {
    Error::missing_field(&INPUT_IDS)
        .hint("`pad` and `tokens` need ids: put `encode` or a task first")
}

/// The tokens in a row: its `input_ids`, or without these its first list of numbers.
fn row_length(row: &mut Record) -> Result<usize> {
    let has_ids = row.get(&INPUT_IDS).is_some();
    let mut fields = row.iter_mut().filter(|(name, _)| !has_ids || **name == INPUT_IDS);
    let length = fields.find_map(|(_, value)| match value {
        Value::List(items) if items.is_empty() && has_ids => Some(0),
        _ => value.as_list().map(|array| array.shape()[0]),
    });
    length.ok_or_else(no_tokens)
}

/// Pads all the rows of one batch.
struct PadToLongest {
    multiple: usize,
}

/// The value to pad the field `name` with, if it is one to pad. `lengths` are its rows' own.
fn pad_value(name: &Name, lengths: &[usize], tokens: &[usize], cx: &Context) -> Option<i64> {
    // A target of its own length is known by its name, but a vector of fixed length may have it too.
    let is_target = is_label(name) || name.ends_with("_ids") || name.ends_with("_mask");
    let is_ragged = lengths.iter().any(|&length| length != lengths[0]);
    match list_kind(cx.schema, name) {
        Some(ListKind::OwnLength { pad }) => Some(pad),
        _ if lengths == tokens || is_target && is_ragged => {
            Some(per_token_kind(cx.schema, name).pad())
        }
        _ => None,
    }
}

impl Map for PadToLongest {
    fn apply_to_sequences(&self, rows: &mut Sequences, _: &[Key], cx: &mut Context) -> Result<()> {
        let mut names = rows.names();
        names.retain(|name| !cx.schema.field(name).is_image);
        let has_ids = rows.has(&INPUT_IDS);
        // Empty lists have no type, and so make no column unless they are given one.
        let no_ids = Value::List(Vec::new());
        if rows.documents().iter().all(|row| row.get(&INPUT_IDS) == Some(&no_ids)) {
            rows.documents_mut().iter_mut().for_each(|row| row.set(INPUT_IDS, Vec::<i64>::new()));
        }
        let mut lists = names.iter().filter(|name| !has_ids || **name == INPUT_IDS);
        let tokens = lists.find_map(|name| Some(Vec::from_iter(rows.column(name)?.lengths())));
        let Some(tokens) = tokens else {
            // Ids that are no lists of numbers fail as they are stacked.
            return if has_ids { Ok(()) } else { Err(no_tokens()) };
        };
        let width = |lengths: &[usize]| {
            lengths.iter().max().map_or(0, |n| n.next_multiple_of(self.multiple))
        };
        let (real, positions) = (tokens.iter().sum::<usize>(), tokens.len() * width(&tokens));
        memory::check(positions as u64 * 8, format_args!("a batch of {positions} positions"))?;
        cx.tally.padding += (positions - real) as u64;
        if !cx.schema.is_padded {
            cx.tally.tokens += real as u64;
            if has_ids && !rows.has(&ATTENTION_MASK) && !rows.has(&POSITION_IDS) {
                let mask =
                    rows.column(&INPUT_IDS).ok_or_else(no_tokens)?.filled(ATTENTION_MASK, 1i32);
                rows.set(mask);
                names.push(ATTENTION_MASK);
            }
        }
        for name in &names {
            let Some(column) = rows.column(name) else { continue };
            let lengths = Vec::from_iter(column.lengths());
            if let Some(pad) = pad_value(name, &lengths, &tokens, cx) {
                column.resize(std::iter::repeat_n(width(&lengths), lengths.len()), pad);
            }
        }
        Ok(())
    }

    fn needs(&self, later: Fields) -> Fields {
        later
    }
}

/// Takes the loss off the rows of `batch` from `first` on.
fn remove_loss(batch: &mut Record, first: usize) {
    // Beside labels, `mask` says which of them count.
    let has_labels = batch.get(&LABELS).is_some();
    // Megatron's labels are all ids, and its `loss_mask` alone says which count.
    let is_megatron = MEGATRON_IDS.iter().all(|name| batch.get(name).is_some())
        && batch.get("loss_mask").is_some();
    for (name, value) in batch.iter_mut() {
        let Value::Array(array) = value else { continue };
        let filler = match array.dtype() {
            DType::Bool if *name == IS_REAL || has_labels && name == "mask" => 0,
            _ if is_megatron && *name == LABELS => 0,
            DType::I8 | DType::I16 | DType::I32 | DType::I64 if is_label(name) => IGNORE,
            _ if name == "loss_mask" || name == TARGETS_SEGMENTATION => 0,
            _ => continue,
        };
        let start = array.shape().iter().skip(1).product::<usize>() * first;
        with_items!(array.data_mut(), items => {
            items.iter_mut().skip(start).for_each(|item| *item = Element::from_i64(filler.into()));
        });
    }
}
