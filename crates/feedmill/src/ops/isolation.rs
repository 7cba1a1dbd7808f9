//! Ops that tell a model where the documents of a packed row begin and end.
//!
//! Padding counts as a last document of its own, so that no real token attends to it.

use std::sync::Arc;

use feedmill_core::simd::append;
use feedmill_core::{Array, Data, Error, Fields, Record, Result, Value};

use super::tokens::{ATTENTION_MASK, DOCUMENT_LENGTHS, INPUT_IDS, POSITION_IDS, ROW_OP, documents};
use crate::op::{
    Action, Build, Builder, Column, Context, RecordOp, RowOp, TokenRow, Traits, Verdict,
    builds_itself, declare,
};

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

builds_itself!(NumberPositions, NumberDocuments => on_rows);

impl RowOp for NumberPositions {
    fn run(&self, row: &mut impl TokenRow, _: &mut Context) -> Result<()> {
        let (lengths, first) = (documents(row)?, self.first);
        row.write(Column::PositionIds, |positions| {
            for length in lengths {
                append(positions, length, move |at| first.wrapping_add(at as i32));
            }
        });
        Ok(())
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

impl RowOp for NumberDocuments {
    fn run(&self, row: &mut impl TokenRow, _: &mut Context) -> Result<()> {
        let lengths = documents(row)?;
        row.write(Column::DocumentIds, |numbers| {
            for (at, &length) in lengths.iter().enumerate() {
                numbers.resize(numbers.len() + length, ((at + 1) % lengths.len()) as i32);
            }
        });
        Ok(())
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
    }
}

builds_itself!(DocumentMask);

impl RecordOp for DocumentMask {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let lengths = documents(record)?;
        record.set(ATTENTION_MASK, self.derive(&lengths, lengths.iter().sum()));
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        with_documents(later)
    }

    fn traits(&self) -> Traits {
        ROW_OP
    }
}

impl DocumentMask {
    fn derive(&self, lengths: &[usize], total: usize) -> Value {
        let mask = |reach: Option<u64>| {
            let reach = reach.map_or(total, |reach| total.min(reach as usize));
            let (mut mask, mut start) = (vec![f32::MIN; total * total], 0);
            for &length in lengths {
                for query in start..start + length {
                    let end = query + 1 + if self.causal { 0 } else { reach };
                    let keys = start.max(query.saturating_sub(reach))..end.min(start + length);
                    mask[query * total..][keys].fill(0.0);
                }
                start += length;
            }
            Value::Array(Array::new(&[1, total, total], Data::F32(mask)))
        };
        if !self.per_layer {
            return mask(self.reach);
        }
        Record::from_iter([("full_attention", mask(None)), ("sliding_attention", mask(self.reach))])
            .into()
    }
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

impl RecordOp for FlashBounds {
    fn apply(&self, batch: &mut Record, _: &mut Context) -> Result<Verdict> {
        let positions = batch.need(&POSITION_IDS)?.clone().into_array()?;
        let length = positions.shape().last().map_or(1, |&length| length.max(1));
        let positions: Vec<i64> = positions.into_vec()?;
        let total = i32::try_from(positions.len())
            .map_err(|_| Error::data("the batch has too many tokens for 32-bit bounds"))?;
        let starts = |&at: &usize| at % length == 0 || positions[at] != positions[at - 1] + 1;
        let starts = (0..positions.len()).filter(starts).map(|at| at as i32);
        let bounds: Vec<_> = starts.chain([total]).collect();
        let longest = bounds.windows(2).map(|pair| i64::from(pair[1] - pair[0])).max().unwrap_or(0);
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
