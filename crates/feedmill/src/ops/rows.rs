//! Ops that make rows from a group of tokenized documents.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Error, Fields, Name, Record, Result};
use feedmill_text::pack::{Packing, Span, pack};
use feedmill_text::pairs::{Objective, Pair, Segments, pair};

use super::tokens::{
    DOCUMENT_LENGTHS, INPUT_IDS, SENTENCE_ENDS, TOKEN_TYPE_IDS, WORD_STARTS, check_word_starts,
    flat, flat_mut,
};
use crate::op::{
    Action, Build, Builder, Context, GroupOp, Made, ModelName, Positive, choices, declare,
};

/// A document's tokens, with its word starts if it has them.
#[derive(Clone, Copy)]
struct Tokens<'a> {
    ids: &'a [i32],
    starts: Option<&'a [bool]>,
}

impl<'a> Tokens<'a> {
    fn of(record: &'a Record) -> Tokens<'a> {
        Tokens {
            ids: flat(record, &INPUT_IDS).unwrap_or_default(),
            starts: flat(record, &WORD_STARTS),
        }
    }

    /// Special tokens, each a word of its own.
    fn special(ids: &'a [i32]) -> Tokens<'a> {
        Tokens { ids, starts: None }
    }
}

/// A row being put together.
struct RowWriter {
    ids: Vec<i32>,
    starts: Option<Vec<bool>>,
}

impl RowWriter {
    fn new(length: usize, words: bool) -> RowWriter {
        RowWriter { ids: Vec::with_capacity(length), starts: words.then(Vec::new) }
    }

    fn push(&mut self, tokens: Tokens, range: Range<usize>) {
        self.ids.extend_from_slice(&tokens.ids[range.clone()]);
        match (&mut self.starts, tokens.starts) {
            (Some(starts), Some(theirs)) => starts.extend_from_slice(&theirs[range]),
            (Some(starts), None) => starts.resize(self.ids.len(), true),
            (None, _) => {}
        }
    }

    fn push_special(&mut self, ids: &[i32]) {
        self.push(Tokens::special(ids), 0..ids.len());
    }

    fn finish(self) -> Record {
        let mut record = Record::with_capacity(5);
        record.set(INPUT_IDS, self.ids);
        if let Some(starts) = self.starts {
            record.set(WORD_STARTS, starts);
        }
        record
    }
}

/// Each record's tokens, and whether they come with word starts. Counts the empty ones.
fn documents<'a>(records: &[&'a Record], cx: &mut Context) -> (Vec<Tokens<'a>>, bool) {
    let documents: Vec<_> = records.iter().map(|record| Tokens::of(record)).collect();
    cx.tally.empty += documents.iter().filter(|tokens| tokens.ids.is_empty()).count() as u64;
    let words = documents.iter().any(|tokens| tokens.starts.is_some());
    (documents, words)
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
    }
}

impl Build for Pack {
    fn build(self, _: &mut Builder) -> Result<Action> {
        Ok(Action::Group(Arc::new(self)))
    }
}

impl GroupOp for Pack {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        let tokens = flat_mut::<i32>(record, &INPUT_IDS)?.len();
        check_word_starts(record, tokens)
    }

    fn combine(&self, records: &[&Record], cx: &mut Context) -> Vec<Made> {
        let (documents, words) = documents(records, cx);
        let wrapped = |tokens: &Tokens| match tokens.ids.len() {
            0 => 0,
            length => self.start.len() + length + self.end.len(),
        };
        let lengths: Vec<_> = documents.iter().map(wrapped).collect();
        let make = |spans: Vec<Span>| {
            let mut row = RowWriter::new(spans.iter().map(|span| span.tokens.len()).sum(), words);
            for Span { document, tokens } in &spans {
                let mut offset = 0;
                for part in
                    [Tokens::special(&self.start), documents[*document], Tokens::special(&self.end)]
                {
                    let within = |at: usize| at.saturating_sub(offset).min(part.ids.len());
                    row.push(part, within(tokens.start)..within(tokens.end));
                    offset += part.ids.len();
                }
            }
            let mut record = row.finish();
            let lengths: Vec<_> = spans.iter().map(|span| span.tokens.len() as u32).collect();
            record.set(DOCUMENT_LENGTHS, lengths);
            (record, spans.iter().map(|span| span.document).collect())
        };
        pack(&lengths, self.length.0, self.packing).into_iter().map(make).collect()
    }

    fn needs(&self) -> Fields {
        Fields::NONE.with(&INPUT_IDS).with(&WORD_STARTS)
    }

    fn row_length(&self) -> usize {
        self.length.0
    }

    fn is_random(&self) -> bool {
        false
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
pub(super) fn label_name(objective: Objective) -> Name {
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
        Ok(Action::Group(Arc::new(Pairer { frame, second_type, budget, mode })))
    }
}

struct Pairer {
    /// The special tokens before, between and after the segments.
    frame: [Vec<i32>; 3],
    second_type: i32,
    budget: usize,
    mode: (Objective, Segments),
}

impl GroupOp for Pairer {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        let tokens = flat_mut::<i32>(record, &INPUT_IDS)?.len();
        let ends = flat_mut::<u32>(record, &SENTENCE_ENDS)
            .map_err(|error| error.hint("put `split_sentences` before `encode`"))?;
        if !ends.is_sorted() || ends.last().map_or(0, |&end| end as usize) != tokens {
            return Err(Error::data("`sentence_ends` must rise to the length of `input_ids`"));
        }
        check_word_starts(record, tokens)
    }

    fn combine(&self, records: &[&Record], cx: &mut Context) -> Vec<Made> {
        let (documents, words) = documents(records, cx);
        let ends: Vec<_> =
            records.iter().map(|r| flat(r, &SENTENCE_ENDS).unwrap_or_default()).collect();
        let (pairs, unused) = pair(&ends, self.budget, self.mode, &mut cx.rng());
        cx.tally.unused_tokens += unused as u64;
        cx.tally.pairs += pairs.len() as u64;
        cx.tally.true_pairs += pairs.iter().filter(|pair| pair.follows).count() as u64;
        let [before, between, after] = &self.frame;
        let framing = before.len() + between.len() + after.len();
        let make = |Pair { first, second, follows }| {
            let mut row = RowWriter::new(framing + first.tokens.len() + second.tokens.len(), words);
            row.push_special(before);
            row.push(documents[first.document], first.tokens);
            row.push_special(between);
            let boundary = row.ids.len();
            row.push(documents[second.document], second.tokens);
            row.push_special(after);
            let mut types = vec![self.second_type; row.ids.len()];
            types[..boundary].fill(0);
            let mut record = row.finish();
            record.set(TOKEN_TYPE_IDS, types);
            record.set(label_name(self.mode.0), i64::from(!follows));
            let mut sources = smallvec::smallvec![first.document, second.document];
            smallvec::SmallVec::dedup(&mut sources);
            (record, sources)
        };
        pairs.into_iter().map(make).collect()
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
