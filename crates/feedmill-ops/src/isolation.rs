//! Ops that tell a model where the documents of a packed row begin and end.
//!
//! Padding counts as a last document of its own, so that no real token attends to it.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::sequences::{Sequences, TokenColumn};
use feedmill_core::simd::append;
use feedmill_core::{Array, Data, Error, Fields, Name, Record, Result, Value, memory};
use feedmill_op::{
    Action, Build, Builder, Context, ListKind, Map, Schema, Traits, Verdict, builds_itself, declare,
};

use crate::tokens::{
    ATTENTION_MASK, DOCUMENT_LENGTHS, INPUT_IDS, POSITION_IDS, ROW_OP, TOKEN_OP, document_lengths,
};

/// Sets the per-token field `name`. `number` appends a row's values, given the lengths of its
/// documents and its padding.
fn number_tokens(
    rows: &mut Sequences,
    name: Name,
    number: impl Fn(&[u32], &mut Vec<i32>),
) -> Result<()> {
    let documents = document_lengths(rows)?;
    let ids = rows.numbers::<i32>(&INPUT_IDS)?;
    let mut numbers = Vec::with_capacity(ids.total());
    documents.lists().for_each(|lengths| number(lengths, &mut numbers));
    let column = TokenColumn::new(name, numbers, ids.ends().into());
    rows.set(column);
    Ok(())
}

fn with_documents(later: Fields) -> Fields {
    later.with(&INPUT_IDS).with(&DOCUMENT_LENGTHS)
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

builds_itself!(NumberPositions, NumberDocuments);

impl Map for NumberPositions {
    fn apply_to_sequences(&self, rows: &mut Sequences, _: &[Key], _: &mut Context) -> Result<()> {
        let first = self.first;
        number_tokens(rows, POSITION_IDS, |lengths, positions| {
            for &length in lengths {
                append(positions, length as usize, move |at| first.wrapping_add(at as i32));
            }
        })
    }

    fn traits(&self) -> Traits {
        TOKEN_OP
    }

    /// Padding that is added later is then a document for each token, which no real one attends to.
    fn update_schema(&self, schema: &mut Schema) {
        schema.set_list(&POSITION_IDS, ListKind::per_token(self.first.into()));
    }

    fn needs(&self, later: Fields) -> Fields {
        with_documents(later)
    }
}

declare! {
    /// Adds `document_ids`: each token's document, from 1 in each row, and 0 on the padding.
    ///
    /// Document `n` is the `n`th of the row's `origins()`.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(1024) | number_documents`
    NumberDocuments as "number_documents" {}
}

impl Map for NumberDocuments {
    fn apply_to_sequences(&self, rows: &mut Sequences, _: &[Key], _: &mut Context) -> Result<()> {
        number_tokens(rows, Name::new_inline("document_ids"), |lengths, numbers| {
            for (at, &length) in lengths.iter().enumerate() {
                numbers.resize(numbers.len() + length as usize, ((at + 1) % lengths.len()) as i32);
            }
        })
    }

    fn traits(&self) -> Traits {
        TOKEN_OP
    }

    fn needs(&self, later: Fields) -> Fields {
        with_documents(later)
    }
}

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
    }
}

impl Build for DocumentMask {
    fn build(self, _: &mut Builder) -> Result<Action> {
        if self.on_batches { Ok(Action::OnBatches(Arc::new(self))) } else { Action::map(self) }
    }
}

impl Map for DocumentMask {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let (shape, lengths) = if self.on_batches {
            documents_by_position(record)?
        } else {
            let mut row = Sequences::of_records(vec![record.clone()]);
            let lengths = document_lengths(&mut row)?;
            let lengths: Vec<_> = lengths.lists::<u32>().flatten().map(|&n| n as usize).collect();
            (vec![lengths.iter().sum()], lengths)
        };
        record.set(ATTENTION_MASK, self.masks(&shape, &lengths)?);
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        if self.on_batches { later.with(&POSITION_IDS) } else { with_documents(later) }
    }

    fn traits(&self) -> Traits {
        Traits { takes_batches: self.on_batches, ..ROW_OP }
    }
}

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
            Value::Array(Array::new(&shape, Data::F32(mask)))
        };
        if !self.per_layer {
            return Ok(mask(self.reach));
        }
        let masks = [("full_attention", mask(None)), ("sliding_attention", mask(self.reach))];
        Ok(Record::from_iter(masks).into())
    }
}

/// The shape of `position_ids`, and the length of each document in them, row after row.
fn documents_by_position(batch: &Record) -> Result<(Vec<usize>, Vec<usize>)> {
    let positions = batch.need(&POSITION_IDS)?.clone().into_array()?;
    let shape = positions.shape().to_vec();
    let width = shape.last().map_or(1, |&width| width.max(1));
    let positions: Vec<i64> = positions.into_vec()?;
    let runs = positions.chunks(width).flat_map(|row| row.chunk_by(|a, b| a.wrapping_add(1) == *b));
    Ok((shape, runs.map(<[i64]>::len).collect()))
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

impl Build for FlashBounds {
    fn build(self, _: &mut Builder) -> Result<Action> {
        Ok(Action::OnBatches(Arc::new(self)))
    }
}

impl Map for FlashBounds {
    fn apply(&self, batch: &mut Record, _: &mut Context) -> Result<Verdict> {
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

    fn needs(&self, later: Fields) -> Fields {
        later.with(&POSITION_IDS)
    }

    fn traits(&self) -> Traits {
        Traits { takes_batches: true, ..Traits::default() }
    }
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

impl Build for DisableCache {
    fn build(self, _: &mut Builder) -> Result<Action> {
        Ok(Action::OnBatches(Arc::new(self)))
    }
}

impl Map for DisableCache {
    fn apply(&self, batch: &mut Record, _: &mut Context) -> Result<Verdict> {
        batch.set("use_cache", Value::Bool(false));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        later
    }

    fn traits(&self) -> Traits {
        Traits { takes_batches: true, ..Traits::default() }
    }
}
