//! Brings rows to one length.

use feedmill_core::{Error, Fields, Name, Record, Result};
use feedmill_text::mask::IGNORE;

use super::tokens::{ATTENTION_MASK, INPUT_IDS, LABELS, ROW_OP, TOKEN_TYPE_IDS, flat_mut};
use crate::op::{Context, Positive, RecordOp, Traits, Verdict, builds_itself, declare};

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

builds_itself!(PadRow);

impl PadRow {
    /// Brings a field to `length`, and returns its length before.
    fn fit(&self, record: &mut Record, name: Name, length: usize, filler: i32) -> Result<usize> {
        let before = flat_mut::<i32>(record, &name)?.len();
        if before > length && !self.truncate {
            return Err(Error::data(format!("`{name}` has {before} items, more than {length}"))
                .hint("`pack` splits long documents, and `truncate=True` cuts them"));
        } else if before != length {
            let mut items = Vec::with_capacity(length);
            items.extend_from_slice(flat_mut(record, &name)?);
            items.resize(length, filler);
            record.set(name, items);
        }
        Ok(before)
    }
}

impl RecordOp for PadRow {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let length = self.length.0;
        let before = self.fit(record, INPUT_IDS, length, self.pad_id)?;
        let label_length = self.label_length.map_or(length, |length| length.0);
        for (name, length, filler) in [(TOKEN_TYPE_IDS, length, 0), (LABELS, label_length, IGNORE)]
        {
            if record.get(&name).is_some() {
                self.fit(record, name, length, filler)?;
            }
        }
        super::pages::pad(record, length)?;
        let tokens = before.min(length);
        if self.mask {
            let mut mask = vec![1i32; length];
            mask[tokens..].fill(0);
            record.set(ATTENTION_MASK, mask);
        }
        cx.tally.tokens += tokens as u64;
        cx.tally.padding += (length - tokens) as u64;
        cx.tally.truncated_tokens += (before - tokens) as u64;
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        later.with(&INPUT_IDS)
    }

    fn traits(&self) -> Traits {
        ROW_OP
    }
}
