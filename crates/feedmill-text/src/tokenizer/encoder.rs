//! A fast path from end to end: added tokens, normalization, then chunks through the word cache.

use super::words::CacheSize;
use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering};

use memchr::memmem::Finder;
use thread_local::ThreadLocal;

use super::WORD_START;
use super::model::{TokenModel, WordSplit};
use super::text::added::{AddedToken, AddedTokens, Segment};
use super::text::normalizer::{Normalizer, NormalizerStep};
use super::words::{CutRule, PartEnds, WordEncoder};

/// A thread frees its buffers when one has grown past this many bytes.
const LARGE_TEXT: usize = 1 << 20;
/// How many parts are encoded as one text, where they can be.
const JOINED_PARTS: usize = 128;

/// When a space is put before each run of text between added tokens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpacePrefix {
    Never,
    Always,
    /// Unless the run starts with a space.
    Missing,
    /// Unless the run starts with a space, and only at the start of the whole text.
    MissingAtStart,
}

/// A model, and how text is made ready for it.
pub struct EncoderStages {
    pub normalizer: Normalizer,
    pub prefix: SpacePrefix,
    /// Whether each `▁` of the normalized text becomes a space.
    pub plain_spaces: bool,
    pub cut_rule: CutRule,
    pub model: TokenModel,
}

pub struct FastEncoder {
    pub stages: EncoderStages,
    /// The added tokens that are matched before normalization, and after it.
    raw_tokens: AddedTokens,
    normalized_tokens: AddedTokens,
    space_mark: Finder<'static>,
    scratch: ThreadLocal<RefCell<Box<Scratch>>>,
    /// How many threads have one.
    threads: AtomicUsize,
}

struct Scratch {
    normalized: [String; 2],
    text: String,
    /// Where each of the joined parts ends in `text`.
    offsets: Vec<usize>,
    words: WordEncoder,
}

impl FastEncoder {
    /// The contents of the `normalized` tokens must be normalized already.
    pub fn new(stages: EncoderStages, added: Vec<AddedToken>) -> Result<Self, String> {
        super::unicode::prepare();
        let (normalized, raw) = added.into_iter().partition(|token| token.normalized);
        Ok(FastEncoder {
            stages,
            raw_tokens: AddedTokens::new(raw)?,
            normalized_tokens: AddedTokens::new(normalized)?,
            space_mark: Finder::new("▁"),
            scratch: ThreadLocal::new(),
            threads: AtomicUsize::new(0),
        })
    }

    /// Appends each part's ids, and reports the length of `ids` after each.
    pub fn encode(
        &self,
        parts: &[&str],
        words: bool,
        ids: &mut Vec<u32>,
        ended: &mut dyn FnMut(usize),
    ) -> Result<(), String> {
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
        scratch.words.failure.take().map_or(Ok(()), Err)
    }

    /// Appends the ids of bytes that are no UTF-8, if this is a `.model` file's encoder.
    pub fn encode_invalid(&self, bytes: &[u8], ids: &mut Vec<u32>) -> Option<()> {
        let EncoderStages { normalizer, cut_rule, model, .. } = &self.stages;
        let [NormalizerStep::SentencePiece(rules)] = &normalizer.0[..] else { return None };
        let (mut normalized, mut text) = Default::default();
        rules.apply_to_bytes(bytes, &mut normalized);
        self.prepare(&normalized, true, &mut text);
        let ends = PartEnds { offsets: &[], report: &mut |_| () };
        self.scratch().borrow_mut().words.encode(&mut text, cut_rule, model, false, ids, ends);
        Some(())
    }

    #[inline]
    fn scratch(&self) -> &RefCell<Box<Scratch>> {
        self.scratch.get_or(|| {
            let (normalized, text, offsets) = Default::default();
            let words =
                WordEncoder::new(CacheSize::after(self.threads.fetch_add(1, Ordering::Relaxed)));
            RefCell::new(Box::new(Scratch { normalized, text, offsets, words }))
        })
    }

    /// Whether a space always parts words and adds no id, so that texts joined by spaces give the
    /// ids of each in turn.
    fn can_join(&self) -> bool {
        matches!(
            self.stages.model,
            TokenModel::WordPiece(_) | TokenModel::Unigram(WordSplit::AtWhitespace, _)
        ) && self.raw_tokens.is_empty()
            && self.normalized_tokens.is_empty()
    }

    /// Encodes parts as one text. One sentence is too short for prefetching to hide cache misses.
    fn encode_joined(
        &self,
        parts: &[&str],
        scratch: &mut Scratch,
        mark: bool,
        ids: &mut Vec<u32>,
        report: &mut dyn FnMut(usize),
    ) {
        let EncoderStages { normalizer, cut_rule, model, .. } = &self.stages;
        let Scratch { normalized, text, offsets, words } = scratch;
        text.clear();
        offsets.clear();
        for part in parts {
            text.push(' ');
            text.push_str(normalizer.apply(part, normalized));
            offsets.push(text.len());
        }
        words.encode(text, cut_rule, model, mark, ids, PartEnds { offsets, report });
    }

    #[inline]
    fn encode_part(&self, part: &str, scratch: &mut Scratch, mark: bool, ids: &mut Vec<u32>) {
        let EncoderStages { normalizer, cut_rule, model, .. } = &self.stages;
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
                            let ends = PartEnds { offsets: &[], report: &mut |_| () };
                            words.encode(text, cut_rule, model, mark, ids, ends);
                            if let Some(id) = ids.get_mut(first) {
                                *id |= flag;
                            }
                            if mark {
                                model.mark_added(&mut ids[first..]);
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
        let EncoderStages { prefix, plain_spaces, .. } = self.stages;
        let has_space = || run.starts_with(' ') || plain_spaces && run.starts_with('▁');
        out.clear();
        let adds_space = match prefix {
            SpacePrefix::Never => false,
            SpacePrefix::Always => true,
            SpacePrefix::Missing => !has_space(),
            SpacePrefix::MissingAtStart => at_start && !has_space(),
        };
        if adds_space {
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
