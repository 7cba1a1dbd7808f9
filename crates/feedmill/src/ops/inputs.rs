//! Brings rows to one length.

use feedmill_core::simd::append;
use feedmill_core::{Error, Fields, Record, Result};
use feedmill_text::mask::IGNORE;

use super::tokens::INPUT_IDS;
use crate::op::{Column, Context, Positive, RowOp, TokenRow, builds_itself, declare};

declare! {
    /// Pads `input_ids` on the right, and with it `token_type_ids` and `labels` if there are any.
    ///
    /// A page's `bbox` is padded with empty boxes, and its `imline_mask_label` with -100.
    ///
    /// Example: `encode("openai-community/gpt2") | pad_row(64, 50256, truncate=True)`
    PadRow as "pad_row" {
        /// The length afterwards.
        length: Positive,
        /// The id to pad `input_ids` with. Token types take 0, and labels -100.
        pad_id: i32 = "0",
        /// The length of `labels`, if it is not `length`.
        label_length: Option<Positive> = "None",
        /// Adds `attention_mask`, which is 0 on the padding.
        mask: bool = "True",
        /// Cuts a longer row, and counts what is lost. Otherwise such a row is an error.
        truncate: bool = "False",
    }
}

builds_itself!(PadRow => on_rows);

impl PadRow {
    /// Brings a field to `length`, and returns its length before.
    #[inline]
    fn fit(
        &self,
        row: &mut impl TokenRow,
        column: Column,
        length: usize,
        filler: i32,
    ) -> Result<usize> {
        let before = row.items::<i32>(column)?.len();
        if before > length && !self.truncate {
            let name = column.name();
            return Err(Error::data(format!("`{name}` has {before} items, more than {length}"))
                .hint("`pack` splits long documents, and `truncate=True` cuts them"));
        } else if before != length {
            let mut items = row.take(column)?;
            items.reserve_exact(length.saturating_sub(before));
            items.resize(length, filler);
            row.put(column, items);
        }
        Ok(before)
    }
}

impl RowOp for PadRow {
    fn run(&self, row: &mut impl TokenRow, cx: &mut Context) -> Result<()> {
        let length = self.length.0;
        let before = self.fit(row, Column::InputIds, length, self.pad_id)?;
        if row.has(Column::TokenTypeIds) {
            self.fit(row, Column::TokenTypeIds, length, 0)?;
        }
        if row.has(Column::Labels) {
            self.fit(row, Column::Labels, self.label_length.map_or(length, |own| own.0), IGNORE)?;
        }
        let tokens = before.min(length);
        if self.mask {
            row.write(Column::AttentionMask, |mask| {
                let real = tokens as i32;
                append(mask, length, move |at| i32::from((at as i32) < real));
            });
        }
        cx.tally.tokens += tokens as u64;
        cx.tally.padding += (length - tokens) as u64;
        cx.tally.truncated_tokens += (before - tokens) as u64;
        Ok(())
    }

    fn run_on_others(&self, record: &mut Record) -> Result<()> {
        super::pages::pad(record, self.length.0)
    }

    fn needs(&self, later: Fields) -> Fields {
        later.with(&INPUT_IDS)
    }
}
