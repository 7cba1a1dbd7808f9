//! Ops that make rows from a group of tokenized documents.

use feedmill_core::{Error, Fields, Record, Result};
use feedmill_text::pack::{Packing, accompany_ends, pack};
use feedmill_text::pairs::{Objective, Pair, Segments, pair};

use super::tokens::{INPUT_IDS, SENTENCE_ENDS, WORD_STARTS, check_word_starts, flat_mut};
use crate::op::{
    Action, Build, Builder, Column, Context, Cuts, Cutter, Document, Draft, ModelName, Positive,
    TokenRow, Tokens, choices, declare,
};

/// No rows yet for these documents. Counts the empty ones.
fn no_cuts(documents: &[Document], cx: &mut Context) -> Cuts {
    cx.tally.empty += documents.iter().filter(|document| document.ids.is_empty()).count() as u64;
    Cuts::new(documents.iter().any(|document| document.starts.is_some()))
}

choices!(Packing {
    "\"concat\"" => Packing::Concat,
    "\"best_fit\"" => Packing::BestFit,
    "\"none\"" => Packing::None,
});

declare! {
    /// Packs documents' `input_ids` into rows, splitting long ones and losing no token.
    ///
    /// A row holds `input_ids`, not padded yet, and `document_lengths`; `word_starts` is carried
    /// along and other fields are dropped. A document without tokens is counted and passed over.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(1024, end=[50256])`
    Pack as "pack" {
        /// The most tokens in a row.
        length: Positive,
        /// Ids to put before each document.
        start: Vec<i32> = "()",
        /// Ids to put after each document.
        end: Vec<i32> = "()",
        /// "concat" fills every row but a group's last. "best_fit" splits only documents longer
        /// than a row. "none" gives each document rows of its own.
        packing: Packing = "\"concat\"",
        /// Whether a row may hold nothing but `end` ids, which leave nothing to predict. If not,
        /// such a row takes over the token before them.
        end_alone: bool = "True",
    }
}

impl Build for Pack {
    fn build(self, _: &mut Builder) -> Result<Action> {
        // The row that gives up a token must keep one of its own.
        let least = self.start.len() + 2 * self.end.len() + 1;
        if !self.end_alone && self.length.0 < least {
            return Err(Error::recipe(format!(
                "for each row to have a label, `length` must be {least} or more"
            )));
        }
        Action::cutter(self)
    }
}

impl Cutter for Pack {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        let tokens = flat_mut::<i32>(record, &INPUT_IDS)?.len();
        check_word_starts(record, tokens)
    }

    fn cut(&self, documents: &[Document], cx: &mut Context) -> Cuts {
        let wrapped = |document: &Document| match document.ids.len() {
            0 => 0,
            length => self.start.len() + length + self.end.len(),
        };
        let lengths: Vec<_> = documents.iter().map(wrapped).collect();
        let mut cuts = no_cuts(documents, cx);
        let mut rows = pack(&lengths, self.length.0, self.packing);
        if !self.end_alone && cx.mends_rows {
            accompany_ends(&mut rows, &lengths, self.length.0, self.end.len());
        }
        rows.into_iter().for_each(|row| cuts.push(row, false));
        cuts
    }

    fn fill(&self, documents: &[Document], cuts: &Cuts, at: usize, row: &mut Draft) {
        let (mut tokens, spans) = (Tokens::begin(row, cuts.words), cuts.spans(at));
        for span in spans {
            tokens.push_wrapped([&self.start, &self.end], &documents[span.document], &span.tokens);
        }
        tokens.finish(row);
        let lengths = spans.iter().map(|span| span.tokens.len() as u32);
        row.write(Column::DocumentLengths, |items| items.extend(lengths));
    }

    fn needs(&self) -> Fields {
        Fields::NONE.with(&INPUT_IDS).with(&WORD_STARTS)
    }

    fn row_length(&self) -> usize {
        self.length.0
    }
}

choices!(Objective {
    "\"next_sentence\"" => Objective::NextSentence,
    "\"sentence_order\"" => Objective::SentenceOrder,
});

choices!(Segments {
    "\"segments\"" => Segments::Runs,
    "\"sentences\"" => Segments::Single,
});

/// The field that holds the label of `objective`.
pub(super) fn label_column(objective: Objective) -> Column {
    match objective {
        Objective::NextSentence => Column::NextSentenceLabel,
        Objective::SentenceOrder => Column::SentenceOrderLabel,
    }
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

impl Build for PairSentences {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let model = builder.model(&self.model)?;
        let template = &model.tokenizer().special().pair;
        if template.middle.is_empty() {
            return Err(model.lacks("separator to put between two segments"));
        }
        let frame = [&template.prefix, &template.middle, &template.suffix]
            .map(|ids| ids.iter().map(|&id| id as i32).collect::<Vec<_>>());
        let least = frame.iter().map(Vec::len).sum::<usize>() + 2;
        if self.length.0 < least {
            return Err(Error::recipe(format!("a pair needs a `length` of {least} or more")));
        }
        let (budget, second_type) = (self.length.0 + 2 - least, template.second_type as i32);
        let mode = (self.objective, self.pairs);
        Action::cutter(Pairer { frame, second_type, budget, mode })
    }
}

struct Pairer {
    /// The special tokens before, between and after the segments.
    frame: [Vec<i32>; 3],
    second_type: i32,
    budget: usize,
    mode: (Objective, Segments),
}

impl Cutter for Pairer {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        let tokens = flat_mut::<i32>(record, &INPUT_IDS)?.len();
        let ends = flat_mut::<u32>(record, &SENTENCE_ENDS)
            .map_err(|error| error.hint("put `split_sentences` before `encode`"))?;
        if !ends.is_sorted() || ends.last().map_or(0, |&end| end as usize) != tokens {
            return Err(Error::data("`sentence_ends` must rise to the length of `input_ids`"));
        }
        check_word_starts(record, tokens)
    }

    fn cut(&self, documents: &[Document], cx: &mut Context) -> Cuts {
        let mut cuts = no_cuts(documents, cx);
        let ends: Vec<_> = documents.iter().map(|document| &*document.ends).collect();
        let (pairs, unused) = pair(&ends, self.budget, self.mode, &mut cx.rng());
        cx.tally.unused_tokens += unused as u64;
        cx.tally.pairs += pairs.len() as u64;
        for Pair { first, second, follows } in pairs {
            cx.tally.true_pairs += u64::from(follows);
            cuts.push([first, second], !follows);
        }
        cuts
    }

    fn fill(&self, documents: &[Document], cuts: &Cuts, at: usize, row: &mut Draft) {
        let (mut tokens, spans) = (Tokens::begin(row, cuts.words), cuts.spans(at));
        let [before, between, after] = &self.frame;
        tokens.push_special(before);
        tokens.push(&documents[spans[0].document], spans[0].tokens.clone());
        tokens.push_special(between);
        let boundary = tokens.len();
        tokens.push(&documents[spans[1].document], spans[1].tokens.clone());
        tokens.push_special(after);
        let length = tokens.len();
        tokens.finish(row);
        row.write(Column::TokenTypeIds, |types| {
            types.resize(boundary, 0);
            types.resize(length, self.second_type);
        });
        row.write(label_column(self.mode.0), |label| label.push(i64::from(cuts.rows[at].label)));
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
