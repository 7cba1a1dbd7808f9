//! Ops that give a row its `labels`.

use feedmill_core::{Error, Fields, Result};
use feedmill_text::mask::{IGNORE, Masker};
use feedmill_text::spans::Noise;

use super::tokens::{DOCUMENT_LENGTHS, INPUT_IDS, WORD_STARTS, check_word_starts, documents};
use crate::model::Model;
use crate::op::{
    Action, Build, Builder, Column, Context, ModelName, Probability, RowOp, TokenRow,
    builds_itself, declare,
};

declare! {
    /// Masks `input_ids` as BERT does, and adds `labels`: the original where chosen, else -100.
    ///
    /// Of the chosen tokens 80% become the mask token, 10% a random ordinary token, and 10% stay.
    /// A row with any text has a target. Special tokens are never chosen, but for one unknown token
    /// in a row whose text is all unknown.
    ///
    /// Example: `encode("FacebookAI/roberta-base") | mask_tokens("FacebookAI/roberta-base")`
    MaskTokens as "mask_tokens" {
        /// The model whose vocabulary the ids are from.
        model: ModelName,
        /// The share of ordinary tokens to choose.
        probability: Probability = "0.15",
        /// Chooses a word's tokens together, by the `word_starts` of `encode`, which it uses up.
        whole_word: bool = "False",
    }
}

impl Build for MaskTokens {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        let model = builder.model(&self.model)?;
        let (tokenizer, special) = (model.tokenizer(), model.tokenizer().special());
        let mask = special.mask.ok_or_else(|| model.lacks("mask token"))?;
        // BERT's vocabulary reserves a thousand entries that no text ever holds.
        let ordinary = |id: &u32| {
            special.all.binary_search(id).is_err()
                && tokenizer.id_to_token(*id).is_some_and(|token| !token.starts_with("[unused"))
        };
        let ids = (0..tokenizer.vocab_size() as u32).filter(ordinary);
        let replacements: Vec<_> = ids.map(u32::cast_signed).collect();
        if replacements.is_empty() {
            return Err(model.lacks("ordinary token"));
        }
        let masker = Masker::new(mask, &special.all, replacements);
        Action::on_rows(Masking {
            masker,
            unknown: special.unk.map(u32::cast_signed),
            probability: self.probability.0,
            whole_word: self.whole_word,
        })
    }
}

struct Masking {
    masker: Masker,
    unknown: Option<i32>,
    probability: f64,
    whole_word: bool,
}

impl RowOp for Masking {
    const RANDOM: bool = true;

    fn run(&self, row: &mut impl TokenRow, cx: &mut Context) -> Result<()> {
        let (mut ids, mut labels) = (row.take(Column::InputIds)?, row.blank(Column::Labels));
        let mut starts = None;
        if self.whole_word {
            check_word_starts(row, ids.len())?;
            let found = row.items(Column::WordStarts);
            starts =
                Some(&*found.map_err(|error| error.hint("pass `word_starts=True` to `encode`"))?);
        }
        let (probability, rng) = (self.probability, &mut cx.rng());
        if !self.masker.mask(&mut ids, &mut labels, starts, probability, rng)
            && let Some(unknown) = self.unknown.filter(|_| probability > 0.0 && cx.mends_rows)
        {
            self.masker.mask_an_unknown([&mut ids, &mut labels], unknown, rng);
        }
        if self.whole_word {
            row.forget(Column::WordStarts);
        }
        row.put(Column::InputIds, ids);
        row.put(Column::Labels, labels);
        Ok(())
    }

    fn needs(&self, later: Fields) -> Fields {
        later.with(&INPUT_IDS).with(&WORD_STARTS)
    }
}

declare! {
    /// Adds `labels` for next-token prediction: a copy of `input_ids`, which the model shifts.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(1024, end=[50256]) | causal_labels`
    CausalLabels as "causal_labels" {
        /// Puts -100 at each document's first token, which the one before must not predict.
        isolate: bool = "True",
    }
}

builds_itself!(CausalLabels => on_rows);

impl RowOp for CausalLabels {
    fn run(&self, row: &mut impl TokenRow, _: &mut Context) -> Result<()> {
        let (lengths, mut labels) = (documents(row)?, row.blank(Column::Labels));
        labels.extend_from_slice(row.items::<i32>(Column::InputIds)?);
        let mut start = 0;
        for &length in &lengths[..lengths.len() - 1] {
            if self.isolate && length > 0 {
                labels[start] = IGNORE;
            }
            start += length;
        }
        labels[start..].fill(IGNORE);
        row.put(Column::Labels, labels);
        Ok(())
    }

    fn needs(&self, later: Fields) -> Fields {
        later.with(&INPUT_IDS).with(&DOCUMENT_LENGTHS)
    }
}

declare! {
    /// Replaces spans of `input_ids` by sentinels as T5 does, and puts the spans in `labels`.
    ///
    /// Both end with EOS. A span may lie anywhere, the row's ends included.
    ///
    /// Example: `encode("google-t5/t5-small") | pack(568) | corrupt_spans("google-t5/t5-small")`
    CorruptSpans as "corrupt_spans" {
        /// The model whose sentinels and EOS are used.
        model: ModelName,
        /// The share of tokens in spans.
        density: Probability = "0.15",
        /// The mean tokens in a span.
        mean_span: f64 = "3",
    }
}

impl Build for CorruptSpans {
    fn build(self, builder: &mut Builder) -> Result<Action> {
        Action::on_rows(Corruption::new(
            &*builder.model(&self.model)?,
            self.density,
            self.mean_span,
        )?)
    }
}

pub(super) struct Corruption {
    pub noise: Noise,
    sentinels: Vec<i32>,
    eos: i32,
}

impl Corruption {
    pub fn new(model: &Model, density: Probability, mean_span: f64) -> Result<Corruption> {
        if !(0.001..=0.95).contains(&density.0) || !(1.0..=1e6).contains(&mean_span) {
            return Err(Error::recipe(
                "`density` must be from 0.001 to 0.95, and `mean_span` 1 or more",
            ));
        }
        let (tokenizer, special) = (model.tokenizer(), model.tokenizer().special());
        let mut sentinels: Vec<_> = special.sentinels.iter().map(|&id| id as i32).collect();
        if sentinels.is_empty() && model.name().ends_with(".model") {
            // T5's SentencePiece files leave its 100 sentinels out; they follow the last piece.
            sentinels.extend((0..100).rev().map(|extra| tokenizer.vocab_size() as i32 + extra));
        }
        if sentinels.is_empty() {
            return Err(model.lacks("sentinels such as `<extra_id_0>`"));
        }
        let eos = special.eos.ok_or_else(|| model.lacks("EOS token"))? as i32;
        Ok(Corruption { noise: Noise { density: density.0, mean_span }, sentinels, eos })
    }

    /// Why a row of `tokens` cannot be corrupted, if it cannot.
    pub fn objection(&self, tokens: usize) -> Option<String> {
        if tokens == 0 {
            return Some("the row has no tokens".into());
        }
        let (spans, sentinels) = (self.noise.counts(tokens).1, self.sentinels.len());
        (spans > sentinels)
            .then(|| format!("a row needs {spans} sentinels, but there are {sentinels}"))
    }
}

impl RowOp for Corruption {
    const RANDOM: bool = true;

    fn run(&self, row: &mut impl TokenRow, cx: &mut Context) -> Result<()> {
        if let Some(objection) = self.objection(row.items::<i32>(Column::InputIds)?.len()) {
            return Err(Error::data(objection));
        }
        let (mut ids, mut labels) = (row.take(Column::InputIds)?, row.blank(Column::Labels));
        self.noise.corrupt([&mut ids, &mut labels], &self.sentinels, self.eos, &mut cx.rng());
        row.forget(Column::DocumentLengths);
        row.forget(Column::WordStarts);
        row.put(Column::InputIds, ids);
        row.put(Column::Labels, labels);
        Ok(())
    }

    fn needs(&self, later: Fields) -> Fields {
        later.with(&INPUT_IDS)
    }
}
