//! Ops that tell a model where the documents of a packed row begin and end.
//!
//! Padding counts as a last document of its own, so that no real token attends to it.

use std::borrow::Cow;

use feedmill_core::sequences::{Sequences, TokenColumn};
use feedmill_core::simd::append;
use feedmill_core::{Array, Data, Error, Name, Record, Result, Value, memory};
use feedmill_op::{Action, Context, ListKind, Traits, Verdict, builds, declare};

use crate::closures::{ALSO_BATCHES, Usage};
use crate::tokens::{
    ATTENTION_MASK, DOCUMENT_LENGTHS, INPUT_IDS, POSITION_IDS, ROW_OP, TOKEN_OP, document_lengths,
};

/// An op that sets the per-token field `name`. `number` appends a row's values, given the lengths of
/// its documents and its padding.
fn number_tokens(
    name: Name,
    number: impl Fn(&[u32], &mut Vec<i32>) + Send + Sync + 'static,
) -> Result<Action> {
    Usage::new([INPUT_IDS, DOCUMENT_LENGTHS], TOKEN_OP).on_sequences(move |rows, _, _| {
        let documents = document_lengths(rows)?;
        let ids = rows.numbers::<i32>(&INPUT_IDS)?;
        let mut numbers = Vec::with_capacity(ids.total());
        documents.lists().for_each(|lengths| number(lengths, &mut numbers));
        let column = TokenColumn::new(name.clone(), numbers, ids.ends().into());
        rows.set(column);
        Ok(())
    })
}

declare! {
    /// Adds `position_ids`, which restart at each document of a packed row, and at its padding.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(1024) | number_positions`
    NumberPositions as "number_positions" {
        /// The model's first position: 2 for RoBERTa.
        first: i32 = "0",
    }
}

builds!(NumberPositions, |NumberPositions { first }, builder| {
    // Padding that is added later is then a document for each token, which no real one attends to.
    builder.schema.set_list(&POSITION_IDS, ListKind::per_token(first.into()));
    number_tokens(POSITION_IDS, move |lengths, positions| {
        for &length in lengths {
            append(positions, length as usize, move |at| first.wrapping_add(at as i32));
        }
    })
});

declare! {
    /// Adds `document_ids`: each token's document, from 1 in each row, and 0 on the padding.
    ///
    /// Document `n` is the `n`th of the row's `origins()`.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(1024) | number_documents`
    NumberDocuments as "number_documents" {}
}

builds!(NumberDocuments, |_, _| {
    number_tokens(Name::new_inline("document_ids"), |lengths, numbers| {
        for (at, &length) in lengths.iter().enumerate() {
            numbers.resize(numbers.len() + length as usize, ((at + 1) % lengths.len()) as i32);
        }
    })
});

declare! {
    /// Adds a float32 `attention_mask` of shape [1, L, L] that keeps packed documents apart.
    ///
    /// It is 0 where a token may attend, and the lowest float elsewhere.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(64) | document_mask(causal=True)`
    DocumentMask as "document_mask" {
        /// Hides later tokens too.
        causal: bool = "False",
        /// The greatest distance between tokens that attend, for sliding-window attention.
        reach: Option<u64> = "None",
        /// Makes two masks, `full_attention` and `sliding_attention`, for a model with both layers.
        per_layer: bool = "False",
        /// Waits for `batch`, if there is one, and reads the documents from `position_ids`. The
        /// steps in between then hold no masks.
        on_batches: bool = "False",
        /// Makes it Megatron's mask of truth values, which is True where a token may not attend.
        boolean: bool = "False",
    }
}

builds!(DocumentMask, |op, _| {
    if op.on_batches {
        let usage = Usage::new([POSITION_IDS], Traits { takes_batches: true, ..ROW_OP });
        return usage.on_batches(move |batch, _| {
            let (shape, lengths) = documents_by_position(batch)?;
            batch.set(ATTENTION_MASK, op.masks(&shape, &lengths)?);
            Ok(Verdict::Keep)
        });
    }
    Usage::new([INPUT_IDS, DOCUMENT_LENGTHS], ROW_OP).on_records(move |row, _| {
        let lengths = document_lengths(&mut Sequences::of_records(vec![row.clone()]))?;
        let lengths: Vec<_> = lengths.lists::<u32>().flatten().map(|&n| n as usize).collect();
        row.set(ATTENTION_MASK, op.masks(&[lengths.iter().sum()], &lengths)?);
        Ok(Verdict::Keep)
    })
});

impl DocumentMask {
    /// The masks for tokens of this `shape`, whose rows hold documents of these `lengths` in turn.
    fn masks(&self, shape: &[usize], lengths: &[usize]) -> Result<Value> {
        let (&width, rows) = shape.split_last().unwrap_or((&1, &[]));
        let tokens: usize = shape.iter().product();
        let bytes =
            (tokens as u64).saturating_mul(width as u64 * 4 * (1 + u64::from(self.per_layer)));
        let shape = [rows, &[1, width, width]].concat();
        memory::check(bytes, format_args!("a mask of shape {shape:?}"))
            .map_err(|error| error.hint("lower `length`, or the size of `batch`"))?;
        let mask = |reach: Option<u64>| {
            let reach = reach.map_or(width, |reach| width.min(reach as usize));
            let (mut mask, mut first) = (vec![f32::MIN; tokens * width], 0);
            for &length in lengths {
                let ahead = if self.causal { 0 } else { reach };
                for at in 0..length {
                    let keys = at.saturating_sub(reach)..length.min(at + ahead + 1);
                    mask[(first + at) * width + first % width..][keys].fill(0.0);
                }
                first += length;
            }
            let data = match self.boolean {
                true => Data::Bool(mask.iter().map(|&bias| bias < 0.0).collect()),
                false => Data::F32(mask),
            };
            Value::Array(Array::new(&shape, data))
        };
        if !self.per_layer {
            return Ok(mask(self.reach));
        }
        let masks = [("full_attention", mask(None)), ("sliding_attention", mask(self.reach))];
        Ok(Record::from_iter(masks).into())
    }
}

/// The causal masks of a batch's full and sliding-window layers, from its `position_ids`.
pub(crate) fn layer_masks(batch: &Record, reach: u64) -> Result<Value> {
    let (shape, lengths) = documents_by_position(batch)?;
    let reach = Some(reach);
    DocumentMask { causal: true, reach, per_layer: true, on_batches: true, boolean: false }
        .masks(&shape, &lengths)
}

/// Removes what [`FlashBounds`] has added.
pub(crate) fn remove_bounds(batch: &mut Record) {
    batch.retain(|name| !name.starts_with("cu_seq_lens_") && !name.starts_with("max_length_"));
}

/// The shape of `position_ids`, and the length of each document in them, row after row.
fn documents_by_position(batch: &Record) -> Result<(Vec<usize>, Vec<usize>)> {
    let (shape, positions) = match batch.need(&POSITION_IDS)? {
        Value::Array(array) if let Some(items) = array.items::<i64>() => {
            (array.shape().to_vec(), Cow::Borrowed(items))
        }
        other => {
            let array = other.clone().into_array()?;
            (array.shape().to_vec(), Cow::Owned(array.into_vec()?))
        }
    };
    let (width, mut lengths) = (shape.last().map_or(1, |&width| width.max(1)), Vec::new());
    for mut rest in positions.chunks(width) {
        while !rest.is_empty() {
            let length = run_length(rest);
            lengths.push(length);
            rest = &rest[length..];
        }
    }
    Ok((shape, lengths))
}

/// How many of the `positions` count up from the first. Whole blocks are compared at once.
fn run_length(positions: &[i64]) -> usize {
    const BLOCK: usize = 32;
    let gap = |(a, b): (&i64, &i64)| a.wrapping_add(1) ^ b;
    let blocks = positions.as_chunks::<BLOCK>().0.iter().zip(positions[1..].as_chunks::<BLOCK>().0);
    let unbroken =
        blocks.take_while(|(a, b)| a.iter().zip(*b).fold(0, |any, it| any | gap(it)) == 0);
    let done = BLOCK * unbroken.count();
    let pairs = positions[done..].iter().zip(&positions[done + 1..]);
    done + 1 + pairs.take_while(|&pair| gap(pair) == 0).count()
}

declare! {
    /// Adds the document bounds that flash attention takes, from a batch's `position_ids`.
    ///
    /// They are `cu_seq_lens_q` and `cu_seq_lens_k` (int32, over the flattened batch), and the
    /// numbers `max_length_q` and `max_length_k`. Written before `batch`, it runs after it.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(64) | pad_row(64) | number_positions | keep("position_ids") | flash_bounds | batch(2)`
    FlashBounds as "flash_bounds" {}
}

builds!(FlashBounds, |_, _| Usage::new([POSITION_IDS], ALSO_BATCHES).on_batches(add_bounds));

fn add_bounds(batch: &mut Record, _: &mut Context) -> Result<Verdict> {
    let (_, lengths) = documents_by_position(batch)?;
    if i32::try_from(lengths.iter().sum::<usize>()).is_err() {
        return Err(Error::data("the batch has too many tokens for 32-bit bounds"));
    }
    let mut bounds = vec![0];
    for &length in &lengths {
        bounds.push(bounds[bounds.len() - 1] + length as i32);
    }
    let longest = lengths.iter().max().map_or(0, |&longest| longest as i64);
    batch.set("cu_seq_lens_q", bounds.clone());
    batch.set("cu_seq_lens_k", bounds);
    batch.set("max_length_q", longest);
    batch.set("max_length_k", longest);
    Ok(Verdict::Keep)
}

declare! {
    /// Adds `use_cache=False` to each batch.
    ///
    /// A decoder of Transformers finds the documents in `position_ids` only when it keeps no cache.
    /// Written before `batch`, it runs after it.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(64) | pad_row(64) | keep("input_ids") | disable_cache | batch(2)`
    DisableCache as "disable_cache" {}
}

builds!(DisableCache, |_, _| {
    Usage::new(Vec::<Name>::new(), ALSO_BATCHES).on_batches(|batch, _| {
        batch.set("use_cache", Value::Bool(false));
        Ok(Verdict::Keep)
    })
});
