//! Next-word prediction: the task, and the ops that make its rows.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::random::Rng;
use feedmill_core::{Array, DType, Data, Element, Error, Fields, Name, Record, Result, wording};
use feedmill_text::mask::IGNORE;
use smallvec::SmallVec;

use super::tasks::IdType;
use super::tokens::{INPUT_IDS, LABELS, ROW_OP, flat, flat_mut};
use crate::op::{
    Action, Build, Builder, Context, DictionaryName, GroupOp, Made, Positive, RecordOp, Traits,
    Verdict, builds_itself, declare,
};
use crate::recipe::Quoted;
use crate::tally::Tally;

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

impl Build for OverlapRows {
    fn build(self, _: &mut Builder) -> Result<Action> {
        Ok(Action::Group(Arc::new(self)))
    }
}

impl OverlapRows {
    fn rows(&self, records: &[&Record], cx: &mut Context, order: Option<Rng>) -> Vec<Made> {
        let length = self.length.0;
        let documents = || records.iter().map(|r| flat::<i32>(r, &INPUT_IDS).unwrap_or_default());
        let framing = self.start.len() + self.end.len();
        let mut all = Vec::with_capacity(documents().map(|ids| ids.len() + framing).sum());
        let mut cuts = Vec::with_capacity(all.capacity() / length + records.len());
        for (document, ids) in documents().enumerate() {
            if ids.is_empty() || ids.len() + framing < 2 {
                cx.tally.empty += 1;
                continue;
            }
            let start = all.len();
            [&self.start, ids, &self.end].into_iter().for_each(|part| all.extend_from_slice(part));
            let cut = |first: usize| (document, first..all.len().min(first + length + 1));
            cuts.extend((start..all.len() - 1).step_by(length).map(cut));
        }
        if let Some(mut order) = order {
            order.shuffle(&mut cuts);
        }
        let row = |(document, ids): (usize, Range<usize>)| {
            (Record::of(INPUT_IDS, all[ids].to_vec()), SmallVec::from_buf_and_len([document, 0], 1))
        };
        cuts.into_iter().map(row).collect()
    }
}

impl GroupOp for OverlapRows {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        flat_mut::<i32>(record, &INPUT_IDS).map(drop)
    }

    fn combine(&self, records: &[&Record], cx: &mut Context) -> Vec<Made> {
        self.rows(records, cx, None)
    }

    // Short rows cost more to fetch than to make, so they are made in the order of their use.
    fn combine_shuffled(&self, records: &[&Record], cx: &mut Context, order: Rng) -> Vec<Made> {
        self.rows(records, cx, Some(order))
    }

    fn needs(&self) -> Fields {
        Fields::NONE.with(&INPUT_IDS)
    }

    fn row_length(&self) -> usize {
        // Rows share no documents, so longer ones gain nothing from a larger group.
        1
    }

    fn is_random(&self) -> bool {
        false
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

builds_itself!(ShiftLabels);

impl ShiftLabels {
    /// The four fields of `rows`, with `outer` as the axes before a row's own.
    fn write<T: Element>(&self, rows: &[&[i32]], outer: &[usize], tally: &mut Tally) -> Record {
        let (length, widen) = (self.length.0, |&id: &i32| T::from_i64(id.into()));
        let size = rows.len() * length;
        let (mut inputs, mut labels) = (Vec::with_capacity(size), Vec::with_capacity(size));
        let (mut mask, mut lengths) = (vec![true; size], Vec::with_capacity(rows.len()));
        for (ids, mask) in rows.iter().zip(mask.chunks_exact_mut(length)) {
            let (real, end) = (ids.len().saturating_sub(1), inputs.len() + length);
            inputs.extend(ids[..real].iter().map(widen));
            labels.extend(ids[ids.len() - real..].iter().map(widen));
            if real < length {
                inputs.resize(end, widen(&self.pad_id));
                labels.resize(end, widen(&IGNORE));
                mask[real..].fill(false);
            }
            lengths.push(T::from_i64(real as i64));
            tally.tokens += real as u64;
            tally.padding += (length - real) as u64;
        }
        let shape = [outer, &[length]].concat();
        Record::from_fields(vec![
            (INPUT_IDS, Array::new(&shape, T::wrap(inputs)).into()),
            (LABELS, Array::new(&shape, T::wrap(labels)).into()),
            (MASK, Array::new(&shape, Data::Bool(mask)).into()),
            (LENGTHS, Array::new(outer, T::wrap(lengths)).into()),
        ])
    }

    fn fits(&self, ids: &[i32]) -> bool {
        ids.len() <= self.length.0 + 1
    }
}

impl RecordOp for ShiftLabels {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let ids = flat_mut::<i32>(record, &INPUT_IDS)?;
        if !self.fits(ids) {
            let (found, most) = (ids.len(), self.length.0 + 1);
            return Err(Error::data(format!("`input_ids` has {found} items, more than {most}"))
                .hint("`overlap_rows` splits long documents"));
        }
        for (name, value) in self.write::<i32>(&[ids], &[], cx.tally) {
            record.set(name, value);
        }
        Ok(Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        later.without(&LABELS).without(&MASK).without(&LENGTHS).with(&INPUT_IDS)
    }

    fn traits(&self) -> Traits {
        ROW_OP
    }

    fn write_batch(
        &self,
        records: &mut dyn Iterator<Item = &Record>,
        casts: &[(Name, DType)],
        tally: &mut Tally,
    ) -> Option<Record> {
        let dtype = casts.first()?.1;
        if casts != [INPUT_IDS, LABELS, LENGTHS].map(|name| (name, dtype)) {
            return None;
        }
        let mut rows = Vec::with_capacity(records.size_hint().0);
        for row in records {
            rows.push(flat(row, &INPUT_IDS).filter(|ids| self.fits(ids) && row.iter().len() == 1)?);
        }
        match dtype {
            DType::I32 => Some(self.write::<i32>(&rows, &[rows.len()], tally)),
            DType::I64 => Some(self.write::<i64>(&rows, &[rows.len()], tally)),
            _ => None,
        }
    }
}
