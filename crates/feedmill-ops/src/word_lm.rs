//! Next-word prediction: the task, and the ops that make its rows.

use feedmill_core::sequences::{RowPlan, Sequences, TokenColumn};
use feedmill_core::{Error, Fields, Name, Record, Result, wording};
use feedmill_op::{
    Action, Context, DictionaryName, ListKind, Packer, Positive, Quoted, builds, declare,
};
use feedmill_text::mask::IGNORE;
use feedmill_text::pack::Span;

use crate::batch::fill_argument;
use crate::closures::Usage;
use crate::frame::Frame;
use crate::pack::{arrays, token_counts};
use crate::padding::{check_fit, check_padding};
use crate::targets::keep_ignored;
use crate::tasks::IdType;
use crate::tokens::{DOCUMENT_LENGTHS, INPUT_IDS, LABELS, TOKEN_OP, document_lengths, flat_mut};

const MASK: Name = Name::new_inline("mask");
const LENGTHS: Name = Name::new_inline("lengths");

declare! {
    /// Next-word prediction with a word dictionary, as for keyboard models.
    ///
    /// A row holds `input_ids`, `labels`, `mask` and `lengths`. A text's inputs are BOS and its
    /// words, and its labels are its words and EOS, so they are shifted already. A long text goes on
    /// in further rows. After a row's `lengths` positions, the inputs are EOS, the labels -100 and
    /// the mask False. Words are those of `split_words`.
    ///
    /// Example: `word_lm("words.dict", length=20) | batch(32)`
    WordLm as "word_lm" {
        /// A dictionary's file, or in Python a `Dictionary`. It needs all three special ids.
        dictionary: DictionaryName,
        /// The positions in a row.
        length: Positive = "20",
        /// The field that holds the text.
        key: Name = "\"text\"",
        /// The type of the ids and the lengths.
        dtype: IdType = "\"int64\"",
    }
}

builds!(WordLm, |op, builder| {
    let name = &op.dictionary.0;
    let special = builder.assets.dictionary(name)?.special();
    let (Some(_), Some(bos), Some(eos)) = (special.unk, special.bos, special.eos) else {
        let lacking = special.named().into_iter().filter(|(_, id)| id.is_none());
        let lacking = wording::list(lacking.map(|(name, _)| name), "or");
        return Err(Error::recipe(format!("`{name}` has no {lacking}, which `word_lm` needs"))
            .hint("`feedmill vocab` gives all three, as does `from_tokens(tokens, unk_id=0, bos_id=1, eos_id=2)`"));
    };
    let (length, dtype) = (op.length.0, op.dtype.0);
    crate::preset(&[
        format!("encode_words({}, inkey={})", Quoted(name), Quoted(&op.key)),
        format!("overlap_rows({length}, start=[{bos}], end=[{eos}])"),
        format!("shift_labels({length}, pad_id={eos}{})", fill_argument(builder)),
        format!("cast({dtype:?}, key=[\"input_ids\", \"labels\", \"lengths\"])"),
    ])
});

declare! {
    /// Cuts each document's `input_ids` into rows that overlap by one id, for `shift_labels`.
    ///
    /// Each row starts with the last id of the one before, so every id but the document's first is
    /// predicted once. Other fields are dropped. A document without ids is counted and passed over.
    ///
    /// Example: `encode_words("words.dict") | overlap_rows(20, start=[1], end=[2])`
    OverlapRows as "overlap_rows" {
        /// The most predictions in a row, which holds one id more.
        length: Positive,
        /// Ids to put before each document.
        start: Vec<i32> = "()",
        /// Ids to put after each document.
        end: Vec<i32> = "()",
    }
}

builds!(OverlapRows, |op, _| Action::pack(op));

impl Packer for OverlapRows {
    fn add(&self, mut record: Record, documents: &mut Sequences) -> Result<()> {
        flat_mut::<i32>(&mut record, &INPUT_IDS)?;
        documents.push(&arrays(&record, &[INPUT_IDS]), None)
    }

    fn plan(&self, documents: &mut Sequences, cx: &mut Context) -> Result<RowPlan> {
        let (length, frame) = (self.length.0, Frame::new(&self.start, &self.end));
        let mut plan = RowPlan::new([&self.start[..], &self.end].concat(), Vec::new());
        for (document, tokens) in token_counts(documents, cx)?.into_iter().enumerate() {
            let total = if tokens == 0 { 0 } else { self.start.len() + tokens + self.end.len() };
            cx.tally.empty += u64::from(total == 1);
            for first in (0..total.saturating_sub(1)).step_by(length) {
                let span = Span { document, tokens: first..total.min(first + length + 1) };
                plan.push([frame.within(&span, tokens)], 0);
            }
        }
        Ok(plan)
    }

    fn needs(&self) -> Fields {
        Fields::NONE.with(&INPUT_IDS)
    }
}

declare! {
    /// Makes each id the label of the one before it, and pads the row.
    ///
    /// `input_ids` loses its last id, and `labels` is all but the first. `lengths` is how many each
    /// has, and `mask` is True that far. A -100 in `labels` that the row has already is kept.
    ///
    /// Example: `encode_words("words.dict") | overlap_rows(20) | shift_labels(20)`
    ShiftLabels as "shift_labels" {
        /// The length afterwards.
        length: Positive,
        /// The id to pad `input_ids` with. Labels take -100.
        pad_id: i32 = "0",
        /// False leaves a short row as it is, for `batch(pad="longest")` to pad.
        fill: bool = "True",
        /// The label of each document's last token, where a packed row has no id between documents.
        /// A token that is this id already gets -100.
        end: Option<i32> = "None",
    }
}

builds!(ShiftLabels, |op, builder| {
    check_padding(op.length.0)?;
    builder.schema.set_list(&INPUT_IDS, ListKind::per_token(op.pad_id.into()));
    builder.schema.set_list(&MASK, ListKind::per_token(0));
    builder.schema.is_padded = true;
    let usage =
        Usage::new([INPUT_IDS, LABELS, DOCUMENT_LENGTHS], TOKEN_OP).replacing([MASK, LENGTHS]);
    usage.on_sequences(move |rows, _, cx| op.apply(rows, cx))
});

/// Gives each document's first token, which is the target of the one before, the label `end`.
fn end_documents(rows: &mut Sequences, targets: &mut TokenColumn, end: i32) -> Result<()> {
    let documents = document_lengths(rows)?;
    let rows = rows.numbers::<i32>(&INPUT_IDS)?.lists::<i32>().zip(documents.lists::<u32>());
    for ((ids, lengths), targets) in rows.zip(targets.lists_mut::<i32>()) {
        // From the back, so that each decision sees the label that the last token came with.
        let mut start = ids.len();
        for &length in lengths.iter().rev() {
            start -= length as usize;
            if (1..ids.len()).contains(&start) {
                let counts = ids[start - 1] != end && targets[start - 1] != IGNORE;
                targets[start] = if counts { end } else { IGNORE };
            }
        }
        // `pack(last=)` has added it to a document that had one.
        if ids.ends_with(&[end, end]) {
            targets[ids.len() - 1] = IGNORE;
        }
    }
    Ok(())
}

/// Shortens each row's last document by the token that is no input.
fn leave_out_last_token(documents: &mut TokenColumn) {
    let mut counts = Vec::with_capacity(documents.ends().len());
    for lengths in documents.lists_mut::<u32>() {
        lengths.last_mut().into_iter().for_each(|last| *last = last.saturating_sub(1));
        counts.push(lengths.len() - usize::from(lengths.last() == Some(&0)));
    }
    documents.resize(counts.into_iter(), 0);
}

impl ShiftLabels {
    fn apply(&self, rows: &mut Sequences, cx: &mut Context) -> Result<()> {
        let length = self.length.0;
        let mut targets = rows.numbers::<i32>(&INPUT_IDS)?.copied(LABELS);
        check_fit(&targets, length + 1)?;
        keep_ignored(rows, &mut targets)?;
        if let Some(end) = self.end {
            end_documents(rows, &mut targets, end)?;
        }
        if rows.has(&DOCUMENT_LENGTHS) {
            leave_out_last_token(rows.numbers::<u32>(&DOCUMENT_LENGTHS)?);
        }
        let lengths: Vec<_> =
            targets.lengths().map(|found| found.saturating_sub(1) as i32).collect();
        let (mut ends, mut total) = (Vec::with_capacity(lengths.len()), 0);
        for &real in &lengths {
            total += if self.fill { length } else { real as usize };
            ends.push(total);
        }
        let (mut ids, mut labels) = (vec![self.pad_id; total], vec![IGNORE; total]);
        let (mut mask, mut start) = (vec![false; total], 0);
        let texts = rows.numbers::<i32>(&INPUT_IDS)?.lists::<i32>().zip(targets.lists::<i32>());
        for ((text, targets), &end) in texts.zip(&ends) {
            let real = text.len().saturating_sub(1);
            ids[start..][..real].copy_from_slice(&text[..real]);
            labels[start..][..real].copy_from_slice(&targets[text.len() - real..]);
            mask[start..][..real].fill(true);
            start = end;
        }
        let tokens: u64 = lengths.iter().map(|&real| real as u64).sum();
        cx.tally.tokens += tokens;
        cx.tally.padding += total as u64 - tokens;
        rows.set(TokenColumn::new(INPUT_IDS, ids, ends.clone()));
        rows.set(TokenColumn::new(LABELS, labels, ends.clone()));
        rows.set(TokenColumn::new(MASK, mask, ends));
        rows.set(TokenColumn::scalars(LENGTHS, lengths));
        Ok(())
    }
}
