//! `pair_sentences`, which makes the rows of BERT and ALBERT.

use std::ops::Range;

use feedmill_core::sequences::{RowPlan, RowSpan, Sequences, TokenColumn};
use feedmill_core::{Error, Fields, Name, Record, Result};
use feedmill_op::{Action, Context, ModelName, Packer, Positive, builds, declare};
use feedmill_text::pack::Span;
use feedmill_text::pairs::{Objective, Pair, Segments, pair};

use crate::pack::{arrays, fills, token_counts};
use crate::tokens::{INPUT_IDS, SENTENCE_ENDS, TOKEN_TYPE_IDS, WORD_STARTS, flat_mut};

/// The field that holds the label of `objective`.
pub(crate) fn label_field(objective: Objective) -> Name {
    Name::new_inline(match objective {
        Objective::NextSentence => "next_sentence_label",
        Objective::SentenceOrder => "sentence_order_label",
    })
}

declare! {
    /// Makes rows of two segments from documents' `input_ids` and `sentence_ends`.
    ///
    /// A row holds `input_ids` with the model's special tokens, `token_type_ids`, and either
    /// `next_sentence_label` (1: the second segment is from another document) or
    /// `sentence_order_label` (1: the two are swapped). A sentence longer than half a row counts as
    /// several. Text that can make no pair is counted in `unused_tokens`.
    ///
    /// Example: `split_sentences | encode("albert/albert-base-v2") | pair_sentences("albert/albert-base-v2")`
    PairSentences as "pair_sentences" {
        /// The model whose special tokens frame the segments.
        model: ModelName,
        /// The most tokens in a row.
        length: Positive = "128",
        /// What the label tells.
        objective: Objective = "\"next_sentence\"",
        /// "segments" fills the row with runs of sentences; "sentences" pairs single ones.
        pairs: Segments = "\"segments\"",
    }
}

builds!(PairSentences, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let template = &model.tokenizer().special().pair;
    if template.middle.is_empty() {
        return Err(model.lacks("separator to put between two segments"));
    }
    let frame = [&template.prefix, &template.middle, &template.suffix]
        .map(|ids| ids.iter().map(|&id| id as i32).collect::<Vec<_>>());
    let least = frame.iter().map(Vec::len).sum::<usize>() + 2;
    if op.length.0 < least {
        return Err(Error::recipe(format!("a pair needs a `length` of {least} or more")));
    }
    let (budget, second_type) = (op.length.0 + 2 - least, template.second_type as i32);
    let (objective, segments) = (op.objective, op.pairs);
    (builder.schema.is_packed, builder.schema.is_padded) = (false, false);
    Action::pack(Pairer { frame, second_type, budget, objective, segments })
});

struct Pairer {
    /// The special tokens before, between and after the segments.
    frame: [Vec<i32>; 3],
    second_type: i32,
    /// The most tokens in both segments together.
    budget: usize,
    objective: Objective,
    segments: Segments,
}

impl Packer for Pairer {
    fn add(&self, mut record: Record, documents: &mut Sequences) -> Result<()> {
        let tokens = flat_mut::<i32>(&mut record, &INPUT_IDS)?.len();
        let ends = flat_mut::<u32>(&mut record, &SENTENCE_ENDS)
            .map_err(|error| error.hint("put `split_sentences` before `encode`"))?;
        if !ends.is_sorted() || ends.last().map_or(0, |&end| end as usize) != tokens {
            return Err(Error::data("`sentence_ends` must rise to the length of `input_ids`"));
        }
        if record.get(&WORD_STARTS).is_some()
            && flat_mut::<bool>(&mut record, &WORD_STARTS)?.len() != tokens
        {
            return Err(Error::data("`word_starts` and `input_ids` differ in length"));
        }
        documents.push(&arrays(&record, &[INPUT_IDS, SENTENCE_ENDS, WORD_STARTS]), None)
    }

    fn plan(&self, documents: &mut Sequences, cx: &mut Context) -> Result<RowPlan> {
        token_counts(documents, cx)?;
        let ends = documents.take_numbers::<u32>(&SENTENCE_ENDS)?;
        let (ends, mode) = (Vec::from_iter(ends.lists()), (self.objective, self.segments));
        let (pairs, unused) = pair(&ends, self.budget, mode, &mut cx.rng());
        cx.tally.unused_tokens += unused as u64;
        cx.tally.pairs += pairs.len() as u64;
        let mut plan = RowPlan::new(self.frame.concat(), fills(documents, cx.schema));
        let [before, between, after] = self.frame.each_ref().map(|ids| ids.len() as u32);
        let (middle, last) = (before..before + between, before + between..before + between + after);
        let span =
            |Span { document, tokens }, before, after| RowSpan { document, tokens, before, after };
        for Pair { first, second, follows } in pairs {
            cx.tally.true_pairs += u64::from(follows);
            let spans = [span(first, 0..before, middle.clone()), span(second, 0..0, last.clone())];
            plan.push(spans, usize::from(!follows));
        }
        Ok(plan)
    }

    fn finish(&self, rows: &mut Sequences, planned: &[(&RowPlan, Range<usize>)]) {
        let mut types = rows.columns()[0].filled(TOKEN_TYPE_IDS, self.second_type);
        let mut labels = Vec::with_capacity(rows.len());
        let each =
            planned.iter().flat_map(|(plan, range)| range.clone().map(move |row| (plan, row)));
        for (types, (plan, row)) in types.lists_mut::<i32>().zip(each) {
            types[..plan.spans(row)[0].length()].fill(0);
            labels.push(plan.tag(row) as i64);
        }
        rows.set(types);
        rows.set(TokenColumn::scalars(label_field(self.objective), labels));
    }

    fn needs(&self) -> Fields {
        Fields::NONE.with(&INPUT_IDS).with(&WORD_STARTS).with(&SENTENCE_ENDS)
    }

    fn row_length(&self) -> usize {
        self.budget
    }

    fn is_random(&self) -> bool {
        true
    }
}
