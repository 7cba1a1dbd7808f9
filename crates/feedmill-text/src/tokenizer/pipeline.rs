//! A fast path from end to end: added tokens, normalization, then chunks through the word cache.

use std::cell::RefCell;

use memchr::memmem::Finder;
use thread_local::ThreadLocal;

use super::WORD_START;
use super::model::{Model, Split};
use super::text::added::{AddedToken, AddedTokens, Segment};
use super::text::normalizer::{Normalizer, Step};
use super::words::{Cutter, Ends, Words};

/// A thread frees its buffers when one has grown past this many bytes.
const LARGE_TEXT: usize = 1 << 20;
/// How many parts are encoded as one text, where they can be.
const JOINED_PARTS: usize = 128;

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
    /// Where each of the joined parts ends in `text`.
    offsets: Vec<usize>,
    words: Words,
}

impl Pipeline {
    /// The contents of the `normalized` tokens must be normalized already.
    pub fn new(stages: Stages, added: Vec<AddedToken>) -> Result<Self, String> {
        super::unicode::prepare();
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
        let scratch = &mut **self.scratch().borrow_mut();
        if parts.len() > 1 && self.can_join() {
            for parts in parts.chunks(JOINED_PARTS) {
                self.encode_joined(parts, scratch, words, ids, ended);
            }
        } else {
            for part in parts {
                self.encode_part(part, scratch, words, ids);
                ended(ids.len());
            }
        }
        if scratch.normalized.iter().chain([&scratch.text]).any(|text| text.capacity() > LARGE_TEXT)
        {
            (scratch.normalized, scratch.text) = Default::default();
            scratch.words.shrink();
        }
    }

    /// Appends the ids of bytes that are no UTF-8, if this is a `.model` file's pipeline.
    pub fn encode_invalid(&self, bytes: &[u8], ids: &mut Vec<u32>) -> Option<()> {
        let Stages { normalizer, cutter, model, .. } = &self.stages;
        let [Step::SentencePiece(rules)] = &normalizer.0[..] else { return None };
        let (mut normalized, mut text) = Default::default();
        rules.apply_to_bytes(bytes, &mut normalized);
        self.prepare(&normalized, true, &mut text);
        let ends = Ends { offsets: &[], report: &mut |_| () };
        self.scratch().borrow_mut().words.encode(&mut text, cutter, model, false, ids, ends);
        Some(())
    }

    #[inline]
    fn scratch(&self) -> &RefCell<Box<Scratch>> {
        self.scratch.get_or(|| {
            let (normalized, text, offsets) = Default::default();
            RefCell::new(Box::new(Scratch { normalized, text, offsets, words: Words::new() }))
        })
    }

    /// Whether a space always parts words and adds no id, so that texts joined by spaces give the
    /// ids of each in turn.
    fn can_join(&self) -> bool {
        matches!(self.stages.model, Model::WordPiece(_) | Model::Unigram(Split::AtWhitespace, _))
            && self.raw_tokens.is_empty()
            && self.normalized_tokens.is_empty()
    }

    /// Encodes parts as one text. A sentence alone is too short to hide the wait for its slots.
    fn encode_joined(
        &self,
        parts: &[&str],
        scratch: &mut Scratch,
        mark: bool,
        ids: &mut Vec<u32>,
        report: &mut dyn FnMut(usize),
    ) {
        let Stages { normalizer, cutter, model, .. } = &self.stages;
        let Scratch { normalized, text, offsets, words } = scratch;
        text.clear();
        offsets.clear();
        for part in parts {
            text.push(' ');
            text.push_str(normalizer.apply(part, normalized));
            offsets.push(text.len());
        }
        words.encode(text, cutter, model, mark, ids, Ends { offsets, report });
    }

    #[inline]
    fn encode_part(&self, part: &str, scratch: &mut Scratch, mark: bool, ids: &mut Vec<u32>) {
        let Stages { normalizer, cutter, model, .. } = &self.stages;
        let Scratch { normalized, text, words, .. } = scratch;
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
                            let ends = Ends { offsets: &[], report: &mut |_| () };
                            words.encode(text, cutter, model, mark, ids, ends);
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
