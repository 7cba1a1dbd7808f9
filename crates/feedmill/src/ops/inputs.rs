//! Brings rows to one length.

use feedmill_core::simd::append;
use feedmill_core::{Error, Fields, Record, Result, memory};
use feedmill_text::mask::IGNORE;

use super::tokens::INPUT_IDS;
use crate::op::{Action, Build, Builder, Column, Context, Positive, RowOp, TokenRow, declare};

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

/// The most tokens in a row. Planning pads several rows at once.
const LONGEST: usize = 1 << 24;

/// The bytes that a token may take in a finished row: four fields of `int64`.
const TOKEN_BYTES: u64 = 32;

/// Refuses to pad rows to a `length` that memory cannot hold.
pub(super) fn check_padding(length: usize) -> Result<()> {
    if length > LONGEST {
        return Err(Error::recipe(format!("a row of {length} tokens is too long to pad"))
            .hint("lower `length` to 2^24 or less"));
    }
    memory::check(length as u64 * TOKEN_BYTES, format_args!("a row of {length} tokens"))
        .map_err(|error| error.hint("lower `length`"))
}

impl Build for PadRow {
    fn build(self, _: &mut Builder) -> Result<Action> {
        check_padding(self.length.0.max(self.label_length.map_or(0, |own| own.0)))?;
        Action::on_rows(self)
    }
}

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
