//! Ops that give a row its `labels`.

use feedmill_core::random::Key;
use feedmill_core::sequences::{Sequences, TokenColumn};
use feedmill_core::{Error, Name, Result};
use feedmill_op::assets::Model;
use feedmill_op::{ListKind, ModelName, Probability, builds, declare, from_arg};
use feedmill_text::mask::{IGNORE, Masker, Shares};
use feedmill_text::spans::Noise;

use crate::closures::{RANDOM_TOKEN_OP, Usage};
use crate::tokens::{DOCUMENT_LENGTHS, INPUT_IDS, LABELS, TOKEN_OP, WORD_STARTS, document_lengths};

/// The shares of the chosen tokens that are masked, replaced and kept.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct MaskShares(pub [f64; 3]);

impl MaskShares {
    pub const BERT: MaskShares = MaskShares([0.8, 0.1, 0.1]);
}

from_arg!(MaskShares, "three shares that add up to 1", "Sequence[float]", |value| {
    let share = |share| Probability::from_arg(share).map(|share| share.0);
    let shares: Vec<_> = value.items()?.iter().map(share).collect::<Option<_>>()?;
    let is_whole = (shares.iter().sum::<f64>() - 1.0).abs() < 1e-6;
    shares.try_into().ok().filter(|_| is_whole).map(MaskShares)
});

declare! {
    /// Masks `input_ids` as BERT does, and adds `labels`: the original where chosen, else -100.
    ///
    /// A chosen token becomes the mask token or a random ordinary token, or stays, by `shares`.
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
        /// The shares of the chosen tokens that are masked, replaced and kept.
        shares: MaskShares = "(0.8, 0.1, 0.1)",
    }
}

builds!(MaskTokens, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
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
    let MaskShares([masked, replaced, _]) = op.shares;
    let masker = Masker::new(mask, &special.all, replacements, Shares::new(masked, replaced));
    let MaskTokens { probability: Probability(probability), whole_word, .. } = op;
    let unknown = special.unk.map(u32::cast_signed);
    Usage::new([INPUT_IDS, WORD_STARTS], RANDOM_TOKEN_OP).on_sequences(move |rows, keys, cx| {
        rows.numbers::<i32>(&INPUT_IDS)?;
        let starts = whole_word.then(|| rows.take_numbers::<bool>(&WORD_STARTS)).transpose();
        let starts = starts.map_err(|error| error.hint("pass `word_starts=True` to `encode`"))?;
        let ids = rows.numbers::<i32>(&INPUT_IDS)?;
        if starts.as_ref().is_some_and(|starts| starts.ends() != ids.ends()) {
            return Err(Error::data("`word_starts` and `input_ids` differ in length"));
        }
        let mut starts = starts.as_ref().map(TokenColumn::lists::<bool>);
        let mut labels = ids.filled(LABELS, IGNORE);
        let unknown = unknown.filter(|_| probability > 0.0 && cx.mends_rows);
        for ((ids, labels), key) in ids.lists_mut().zip(labels.lists_mut()).zip(keys) {
            let (starts, rng) = (starts.as_mut().and_then(Iterator::next), &mut key.rng());
            if !masker.mask(ids, labels, starts, probability, rng)
                && let Some(unknown) = unknown
            {
                masker.mask_an_unknown([ids, labels], unknown, rng);
            }
        }
        rows.set(labels);
        Ok(())
    })
});

declare! {
    /// Adds `labels` for next-token prediction: a copy of `input_ids`, which the model shifts.
    ///
    /// Where the row has `labels` already, each -100 in them is kept, so a prompt stays without loss.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(1024, end=[50256]) | causal_labels`
    CausalLabels as "causal_labels" {
        /// Puts -100 at each document's first token, which the one before must not predict.
        isolate: bool = "True",
    }
}

builds!(CausalLabels, |op, _| {
    Usage::new([INPUT_IDS, DOCUMENT_LENGTHS, LABELS], TOKEN_OP).on_sequences(move |rows, _, _| {
        let documents = document_lengths(rows)?;
        let mut labels = rows.numbers::<i32>(&INPUT_IDS)?.copied(LABELS);
        keep_ignored(rows, &mut labels)?;
        for (labels, lengths) in labels.lists_mut::<i32>().zip(documents.lists::<u32>()) {
            let mut start = 0;
            for &length in &lengths[..lengths.len() - 1] {
                if op.isolate && length > 0 {
                    labels[start] = IGNORE;
                }
                start += length as usize;
            }
            labels[start..].fill(IGNORE);
        }
        rows.set(labels);
        Ok(())
    })
});

/// Copies each -100 of the `labels` that `rows` have, if they have a list of them, into `new` ones.
pub(crate) fn keep_ignored(rows: &mut Sequences, new: &mut TokenColumn) -> Result<()> {
    if rows.column(&LABELS).is_none() {
        return Ok(());
    }
    let old = rows.numbers::<i32>(&LABELS)?;
    if old.ends() != new.ends() {
        return Err(Error::data("`labels` and `input_ids` differ in length")
            .hint("if these labels are not the tokens', put `drop(\"labels\")` before this step"));
    }
    for (new, old) in new.lists_mut::<i32>().zip(old.lists::<i32>()) {
        for (new, &old) in new.iter_mut().zip(old) {
            *new = if old == IGNORE { IGNORE } else { *new };
        }
    }
    Ok(())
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

builds!(CorruptSpans, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    let corruption = Corruption::new(&model, op.density, op.mean_span)?;
    builder.schema.set_list(&LABELS, ListKind::OwnLength { pad: IGNORE.into() });
    Usage::new([INPUT_IDS], RANDOM_TOKEN_OP).on_sequences(move |rows, keys, cx| {
        let own = [INPUT_IDS, LABELS, DOCUMENT_LENGTHS, WORD_STARTS];
        let mut others = if cx.schema.is_packed { rows.names() } else { Vec::new() }.into_iter();
        let mut ends = |name: &Name| rows.column(name).map(|column| column.ends().to_vec());
        if let Some(name) = others.find(|it| !own.contains(it) && ends(it) == ends(&INPUT_IDS)) {
            let cause = format!("`{name}` would not line up with the tokens after this step");
            return Err(Error::recipe(cause).hint("remove it with `drop` first"));
        }
        corruption.apply(rows, keys)
    })
});

pub(crate) struct Corruption {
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

    fn apply(&self, rows: &mut Sequences, keys: &[Key]) -> Result<()> {
        let texts = rows.numbers::<i32>(&INPUT_IDS)?;
        // The kernel keeps a copy of one row behind the labels, and writes past the ends of both.
        let [mut ids, mut labels] = [(); 2].map(|()| Vec::with_capacity(2 * texts.total() + 128));
        let [mut id_ends, mut label_ends] = [(); 2].map(|()| Vec::with_capacity(keys.len()));
        for (row, key) in texts.lists::<i32>().zip(keys) {
            if let Some(objection) = self.objection(row.len()) {
                return Err(Error::data(objection));
            }
            let outputs = [&mut ids, &mut labels];
            self.noise.corrupt(row, outputs, &self.sentinels, self.eos, &mut key.rng());
            id_ends.push(ids.len());
            label_ends.push(labels.len());
        }
        rows.retain(|name| *name != DOCUMENT_LENGTHS && *name != WORD_STARTS);
        rows.set(TokenColumn::new(INPUT_IDS, ids, id_ends));
        rows.set(TokenColumn::new(LABELS, labels, label_ends));
        Ok(())
    }
}
