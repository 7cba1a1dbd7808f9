//! Brings rows to one length.

use feedmill_core::sequences::{Sequences, TokenColumn};
use feedmill_core::simd::append;
use feedmill_core::{Error, Name, Result, memory};
use feedmill_op::{Context, ListKind, Positive, Schema, builds, declare};
use feedmill_text::mask::IGNORE;

use crate::closures::Usage;
use crate::tokens::{
    ATTENTION_MASK, INPUT_IDS, LABELS, TOKEN_OP, TOKEN_TYPE_IDS, list_kind, per_token_kind,
};

declare! {
    /// Pads `input_ids` on the right, and with it the other per-token fields.
    ///
    /// Those are the fields that `pack` has carried, and the usual ones such as `token_type_ids`,
    /// `labels`, `loss_mask` and a page's `bbox`. Labels are padded with -100, and the others with 0.
    ///
    /// Example: `encode("openai-community/gpt2") | pad_row(64, 50256, truncate=True)`
    PadRow as "pad_row" {
        /// The length afterwards.
        length: Positive,
        /// The id to pad `input_ids` with.
        pad_id: i32 = "0",
        /// The length of `labels`, if it is not `length`.
        label_length: Option<Positive> = "None",
        /// Adds `attention_mask`, which is 0 on the padding.
        mask: bool = "True",
        /// Cuts a longer row, and counts what is lost. Otherwise such a row is an error.
        truncate: bool = "False",
        /// False leaves a short row as it is, for `batch(pad="longest")` to pad.
        fill: bool = "True",
    }
}

/// The most tokens in a row. Planning pads several rows at once.
const LONGEST: usize = 1 << 24;

/// The bytes that a token may take in a finished row: four fields of `int64`.
const TOKEN_BYTES: u64 = 32;

/// Refuses to pad rows to a `length` that memory cannot hold.
pub(crate) fn check_padding(length: usize) -> Result<()> {
    if length > LONGEST {
        return Err(Error::recipe(format!("a row of {length} tokens is too long to pad"))
            .hint("lower `length` to 2^24 or less"));
    }
    memory::check(length as u64 * TOKEN_BYTES, format_args!("a row of {length} tokens"))
        .map_err(|error| error.hint("lower `length`"))
}

/// Counts the tokens and the padding of rows of `length` that are made of `ids`, of which each has
/// so many `spare` ones that are only labels.
pub(crate) fn count_positions(
    ids: &TokenColumn,
    length: usize,
    spare: usize,
    cx: &mut Context,
) -> Result<()> {
    check_fit(ids, length + spare)?;
    let tokens: usize = ids.lengths().map(|found| found.saturating_sub(spare)).sum();
    cx.tally.tokens += tokens as u64;
    cx.tally.padding += (ids.ends().len() * length - tokens) as u64;
    Ok(())
}

/// Refuses a row of more `ids` than the `most`.
pub(crate) fn check_fit(ids: &TokenColumn, most: usize) -> Result<()> {
    ids.lengths().find(|&found| found > most).map_or(Ok(()), |found| {
        Err(Error::data(format!("`input_ids` has {found} items, more than {most}"))
            .hint("`pack` and `overlap_rows` split long documents"))
    })
}

builds!(PadRow, |op, builder| {
    check_padding(op.length.0.max(op.label_length.map_or(0, |own| own.0)))?;
    builder.schema.set_list(&INPUT_IDS, ListKind::per_token(op.pad_id.into()));
    builder.schema.is_padded = true;
    Usage::new([INPUT_IDS], TOKEN_OP).on_sequences(move |rows, _, cx| op.apply(rows, cx))
});

impl PadRow {
    /// What a list of `length` entries becomes, where a full row has `full`.
    fn fitted(&self, length: usize, full: usize) -> usize {
        if self.fill { full } else { length.min(full) }
    }

    /// Brings the field `name` to `full` entries in each row, whatever it has.
    fn fit(&self, rows: &mut Sequences, name: &Name, full: usize, pad: i32) -> Result<()> {
        let is_rich =
            |list: &mut TokenColumn| list.data().dtype().is_float() || list.shape(0).len() > 1;
        let column = match rows.column(name).is_some_and(is_rich) && *name != INPUT_IDS {
            true => rows.column(name).expect("it was just found"),
            false => rows.numbers::<i32>(name)?,
        };
        let lengths: Vec<_> = column.lengths().collect();
        if let Some(length) = lengths.iter().find(|&&length| length > full && !self.truncate) {
            return Err(Error::data(format!("`{name}` has {length} items, more than {full}"))
                .hint("`pack` splits long documents, and `truncate=True` cuts them"));
        }
        column.resize(lengths.iter().map(|&length| self.fitted(length, full)), pad.into());
        Ok(())
    }

    /// Pads the field `name` in each row where it has an entry for each of the row's `tokens`.
    fn fit_carried(&self, rows: &mut Sequences, name: &Name, tokens: &[usize], schema: &Schema) {
        let is_per_token = match list_kind(schema, name) {
            Some(kind) => matches!(kind, ListKind::PerToken { .. }),
            None => schema.is_packed && !schema.field(name).is_image,
        };
        // A box of four numbers that belongs to the whole record is no `bbox` of four tokens.
        let is_one_box = |column: &TokenColumn| name == "bbox" && column.shape(0).len() == 1;
        if is_per_token
            && let Some(column) = rows.column(name)
            && !is_one_box(column)
        {
            let fit =
                |(own, &tokens)| if own == tokens { self.fitted(own, self.length.0) } else { own };
            let lengths: Vec<_> = column.lengths().zip(tokens).map(fit).collect();
            column.resize(lengths.into_iter(), per_token_kind(schema, name).pad());
        }
    }

    fn apply(&self, rows: &mut Sequences, cx: &mut Context) -> Result<()> {
        let Positive(length) = self.length;
        let before: Vec<_> = rows.numbers::<i32>(&INPUT_IDS)?.lengths().collect();
        self.fit(rows, &INPUT_IDS, length, self.pad_id)?;
        for name in rows.names() {
            if name == LABELS {
                self.fit(rows, &name, self.label_length.map_or(length, |own| own.0), IGNORE)?;
            } else if name == TOKEN_TYPE_IDS {
                self.fit(rows, &name, length, 0)?;
            } else if name != INPUT_IDS {
                self.fit_carried(rows, &name, &before, cx.schema);
            }
        }
        let ids = rows.numbers::<i32>(&INPUT_IDS)?;
        let tokens: usize = before.iter().map(|&tokens| tokens.min(length)).sum();
        cx.tally.tokens += tokens as u64;
        cx.tally.padding += (ids.total() - tokens) as u64;
        cx.tally.truncated_tokens += (before.iter().sum::<usize>() - tokens) as u64;
        if self.mask {
            let mut mask = Vec::with_capacity(ids.total());
            for (width, &tokens) in ids.lengths().zip(&before) {
                let real = tokens.min(width) as i32;
                append(&mut mask, width, move |at| i32::from((at as i32) < real));
            }
            let mask = TokenColumn::new(ATTENTION_MASK, mask, ids.ends().into());
            rows.set(mask);
        }
        Ok(())
    }
}
