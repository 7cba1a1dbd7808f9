//! Which tokens are special, and where a model expects them.

use super::text::matcher::Matcher;
use super::{SpecialText, Tokenizer};

/// A tokenizer's special ids.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SpecialTokens {
    /// Fills short rows.
    pub pad: Option<u32>,
    /// Stands for text that the vocabulary cannot spell.
    pub unk: Option<u32>,
    /// Hides a token from a masked language model.
    pub mask: Option<u32>,
    /// Starts a text: the model's BOS, or else its `[CLS]`.
    pub bos: Option<u32>,
    /// Ends a text: the model's EOS, or else its `[SEP]`.
    pub eos: Option<u32>,
    /// Every special id, sorted: those in the other fields, special added tokens, control pieces.
    pub all: Vec<u32>,
    /// `<extra_id_0>`, `<extra_id_1>` and so on, in that order.
    pub sentinels: Vec<u32>,
    /// What the model expects around one text.
    pub single: Template,
    /// What the model expects around two texts.
    pub pair: Template,
}

impl SpecialTokens {
    /// Whether `id` is in [`all`](Self::all).
    pub fn contains(&self, id: u32) -> bool {
        self.all.binary_search(&id).is_ok()
    }

    /// The special tokens that no text may become.
    pub(super) fn withheld(&self, special_text: SpecialText) -> SpecialTokens {
        match special_text {
            SpecialText::AsText => self.clone(),
            SpecialText::AsToken => SpecialTokens::default(),
        }
    }
}

/// Finds the places where a text spells a special token.
pub struct SpecialFinder(Option<Matcher>);

impl SpecialFinder {
    /// A finder for the special tokens of `tokenizer`.
    pub fn new(tokenizer: &Tokenizer) -> SpecialFinder {
        let spelling = |&id: &u32| Some((tokenizer.id_to_token(id)?.trim_start_matches('▁'), id));
        let tokens = tokenizer.special().all.iter().filter_map(spelling);
        SpecialFinder(Matcher::new(tokens.collect()).ok().flatten())
    }

    /// Each part of `text` that spells a special token, in order.
    pub fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let (mut search, mut from) = (self.0.as_ref().map(|matcher| matcher.search(text)), 0);
        std::iter::from_fn(move || {
            let found = search.as_mut()?.find(from)?;
            from = found.end;
            text.get(found.start..found.end)
        })
    }
}

/// The special ids around one text or two.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Template {
    /// Before the first text.
    pub prefix: Vec<u32>,
    /// Between two texts.
    pub middle: Vec<u32>,
    /// After the last text.
    pub suffix: Vec<u32>,
    /// The token type of the second text and the suffix: 1 for BERT, 0 for RoBERTa.
    pub second_type: u32,
}

impl Template {
    /// The prefix, the middle and the suffix.
    pub(super) fn sections(&self) -> [&[u32]; 3] {
        [&self.prefix, &self.middle, &self.suffix]
    }
}
