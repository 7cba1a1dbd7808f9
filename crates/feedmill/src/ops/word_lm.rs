//! Next-word prediction: the task, and the ops that make its rows.

use feedmill_core::{Error, Fields, Name, Record, Result, wording};
use feedmill_text::mask::IGNORE;
use feedmill_text::pack::Span;

use super::inputs::check_padding;
use super::tasks::IdType;
use super::tokens::{INPUT_IDS, flat_mut};
use crate::op::{
    Action, Build, Builder, Column, Context, Cuts, Cutter, DictionaryName, Document, Draft,
    Positive, RowOp, TokenRow, Tokens, builds_itself, declare,
};
use crate::recipe::Quoted;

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

impl Build for WordLm {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let (special, name) = (builder.dictionary(&self.dictionary)?.special(), &self.dictionary.0);
        let (Some(_), Some(bos), Some(eos)) = (special.unk, special.bos, special.eos) else {
            let lacking = special.named().into_iter().filter(|(_, id)| id.is_none());
            let lacking = wording::list(lacking.map(|(name, _)| name), "or");
            return Err(Error::recipe(format!("`{name}` has no {lacking}, which `word_lm` needs"))
                .hint("`feedmill vocab` gives all three, as does `from_tokens(tokens, unk_id=0, bos_id=1, eos_id=2)`"));
        };
        let (length, dtype) = (self.length.0, self.dtype.0);
        Ok(Action::Preset(vec![
            format!("encode_words({}, inkey={})", Quoted(name), Quoted(&self.key)),
            format!("overlap_rows({length}, start=[{bos}], end=[{eos}])"),
            format!("shift_labels({length}, pad_id={eos})"),
            format!("cast({dtype:?}, key=[\"input_ids\", \"labels\", \"lengths\"])"),
        ]))
    }
}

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

builds_itself!(OverlapRows => cutter);

impl Cutter for OverlapRows {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        flat_mut::<i32>(record, &INPUT_IDS).map(drop)
    }

    fn cut(&self, documents: &[Document], cx: &mut Context) -> Cuts {
        let (length, mut cuts) = (self.length.0, Cuts::new(false));
        for (document, Document { ids, .. }) in documents.iter().enumerate() {
            let total = self.start.len() + ids.len() + self.end.len();
            if ids.is_empty() || total < 2 {
                cx.tally.empty += 1;
                continue;
            }
            for first in (0..total - 1).step_by(length) {
                cuts.push([Span { document, tokens: first..total.min(first + length + 1) }], false);
            }
        }
        cuts
    }

    fn fill(&self, documents: &[Document], cuts: &Cuts, at: usize, row: &mut Draft) {
        let (mut tokens, span) = (Tokens::begin(row, false), &cuts.spans(at)[0]);
        tokens.push_wrapped([&self.start, &self.end], &documents[span.document], &span.tokens);
        tokens.finish(row);
    }

    fn needs(&self) -> Fields {
        Fields::NONE.with(&INPUT_IDS)
    }

    fn row_length(&self) -> usize {
        // Rows share no documents, so longer ones gain nothing from a larger group.
        1
    }
}

declare! {
    /// Makes each id the label of the one before it, and pads the row.
    ///
    /// `input_ids` loses its last id, and `labels` is all but the first. `lengths` is how many each
    /// has, and `mask` is True that far.
    ///
    /// Example: `encode_words("words.dict") | overlap_rows(20) | shift_labels(20)`
    ShiftLabels as "shift_labels" {
        /// The length afterwards.
        length: Positive,
        /// The id to pad `input_ids` with. Labels take -100.
        pad_id: i32 = "0",
    }
}

impl Build for ShiftLabels {
    fn build(self, _: &mut Builder) -> Result<Action> {
        check_padding(self.length.0)?;
        Action::on_rows(self)
    }
}

impl RowOp for ShiftLabels {
    fn run(&self, row: &mut impl TokenRow, cx: &mut Context) -> Result<()> {
        let (length, found) = (self.length.0, row.items::<i32>(Column::InputIds)?.len());
        if found > length + 1 {
            let most = length + 1;
            return Err(Error::data(format!("`input_ids` has {found} items, more than {most}"))
                .hint("`overlap_rows` splits long documents"));
        }
        let (mut ids, real) = (row.take(Column::InputIds)?, found.saturating_sub(1));
        row.write(Column::Labels, |labels| {
            labels.extend_from_slice(&ids[found - real..]);
            labels.resize(length, IGNORE);
        });
        ids.truncate(real);
        ids.resize(length, self.pad_id);
        row.put(Column::InputIds, ids);
        row.write(Column::Mask, |mask| {
            mask.resize(real, true);
            mask.resize(length, false);
        });
        row.write(Column::Lengths, |lengths| lengths.push(real as i32));
        cx.tally.tokens += real as u64;
        cx.tally.padding += (length - real) as u64;
        Ok(())
    }

    fn needs(&self, later: Fields) -> Fields {
        let made = [Column::Labels, Column::Mask, Column::Lengths];
        made.iter().fold(later, |later, column| later.without(&column.name())).with(&INPUT_IDS)
    }
}
