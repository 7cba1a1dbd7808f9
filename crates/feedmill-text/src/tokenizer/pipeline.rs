//! A fast path from end to end: added tokens, normalization, then chunks through the word cache.

use std::cell::RefCell;

use memchr::memmem::Finder;
use thread_local::ThreadLocal;

use super::WORD_START;
use super::model::Model;
use super::text::added::{AddedToken, AddedTokens, Segment};
use super::text::normalizer::Normalizer;
use super::words::{Cutter, Words};

/// A thread frees its buffers after a text of more bytes than this.
const LARGE_TEXT: usize = 1 << 20;

/// When a space is put before each run of text between added tokens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Prefix {
    Never,
    Always,
    /// Unless it starts with one.
    Missing,
    /// The same, only at the start of the whole text.
    MissingAtStart,
}

/// A model, and how text is made ready for it.
pub struct Stages {
    pub normalizer: Normalizer,
    pub prefix: Prefix,
    /// Whether each `▁` of the normalized text becomes a space.
    pub plain_spaces: bool,
    pub cutter: Cutter,
    pub model: Model,
}

pub struct Pipeline {
    stages: Stages,
    /// The added tokens that are matched before normalization, and after it.
    raw_tokens: AddedTokens,
    normalized_tokens: AddedTokens,
    space_mark: Finder<'static>,
    scratch: ThreadLocal<RefCell<Box<Scratch>>>,
}

struct Scratch {
    normalized: [String; 2],
    text: String,
    words: Words,
}

impl Pipeline {
    /// The contents of the `normalized` tokens must be normalized already.
    pub fn new(stages: Stages, added: Vec<AddedToken>) -> Result<Self, String> {
        let (normalized, raw) = added.into_iter().partition(|token| token.normalized);
        Ok(Pipeline {
            stages,
            raw_tokens: AddedTokens::new(raw)?,
            normalized_tokens: AddedTokens::new(normalized)?,
            space_mark: Finder::new("▁"),
            scratch: ThreadLocal::new(),
        })
    }

    pub fn name(&self) -> &'static str {
        self.stages.model.name()
    }

    /// Appends each part's ids, and reports the length of `ids` after each.
    pub fn encode(
        &self,
        parts: &[&str],
        words: bool,
        ids: &mut Vec<u32>,
        ended: &mut dyn FnMut(usize),
    ) {
        let scratch = self.scratch.get_or(|| {
            let (normalized, text) = Default::default();
            RefCell::new(Box::new(Scratch { normalized, text, words: Words::new() }))
        });
        let scratch = &mut **scratch.borrow_mut();
        for part in parts {
            self.encode_part(part, scratch, words, ids);
            ended(ids.len());
            if part.len() > LARGE_TEXT {
                (scratch.normalized, scratch.text) = Default::default();
                scratch.words.shrink();
            }
        }
    }

    #[inline]
    fn encode_part(&self, part: &str, scratch: &mut Scratch, mark: bool, ids: &mut Vec<u32>) {
        let Stages { normalizer, cutter, model, .. } = &self.stages;
        let Scratch { normalized, text, words } = scratch;
        let flag = if mark { WORD_START } else { 0 };
        self.raw_tokens.split(part, |segment| match segment {
            Segment::Token(id) => ids.push(id | flag),
            Segment::Text(outer, raw) => {
                self.normalized_tokens.split(normalizer.apply(raw, normalized), |segment| {
                    match segment {
                        Segment::Token(id) => ids.push(id | flag),
                        Segment::Text(inner, run) => {
                            self.prepare(run, outer + inner == 0, text);
                            let first = ids.len();
                            words.encode(text, cutter, model, mark, ids);
                            if let Some(id) = ids.get_mut(first) {
                                *id |= flag;
                            }
                        }
                    }
                });
            }
        });
    }

    /// Writes a run of normalized text as the model wants it.
    #[inline]
    fn prepare(&self, run: &str, at_start: bool, out: &mut String) {
        let Stages { prefix, plain_spaces, .. } = self.stages;
        let has_space = || run.starts_with(' ') || plain_spaces && run.starts_with('▁');
        out.clear();
        if match prefix {
            Prefix::Never => false,
            Prefix::Always => true,
            Prefix::Missing => !has_space(),
            Prefix::MissingAtStart => at_start && !has_space(),
        } {
            out.push(' ');
        }
        let mut done = 0;
        if plain_spaces {
            for at in self.space_mark.find_iter(run.as_bytes()) {
                out.extend([&run[done..at], " "]);
                done = at + '▁'.len_utf8();
            }
        }
        out.push_str(&run[done..]);
    }
}
