//! The models: each gives the ids of one chunk, with `WORD_START` on those that start a word.
//!
//! They run only when the word cache misses. SentencePiece's `▁` is a plain space in here.

pub mod byte_bpe;
pub mod char_bpe;
mod merge_queue;
pub mod merges;
mod pair_table;
pub mod pattern;
pub mod unigram;
mod whole_chars;
pub mod whole_words;
pub mod wordpiece;

use std::ops::Range;

use byte_bpe::{ByteBpe, ChunkBatch};
use char_bpe::{CharBatch, CharBpe};
use unigram::Unigram;
use wordpiece::WordPiece;

pub enum TokenModel {
    WordPiece(WordPiece),
    ByteBpe(Box<ByteBpe>),
    /// Hugging Face's unigram, which scores each word from zero.
    Unigram(WordSplit, Unigram),
    /// A `.model` file's unigram, which carries one rounded score through the whole text.
    RunningUnigram(Unigram),
    CharBpe(WordSplit, CharBpe),
}

/// Buffers that the models reuse.
#[derive(Default)]
pub struct ModelBuffers {
    pieces: wordpiece::WordBuffers,
    word: String,
    lattice: unigram::Lattice,
}

/// The chunks that wait for a model that [takes batches](TokenModel::takes_batches).
#[derive(Default)]
pub struct ModelBatch {
    bytes: ChunkBatch,
    chars: CharBatch,
    word: String,
}

impl TokenModel {
    pub fn name(&self) -> &'static str {
        match self {
            TokenModel::WordPiece(_) => "WordPiece",
            TokenModel::ByteBpe(_) => "byte-level BPE",
            TokenModel::Unigram(..) | TokenModel::RunningUnigram(_) => "unigram",
            TokenModel::CharBpe(..) => "SentencePiece BPE",
        }
    }

    /// Appends a chunk's ids. `cached` tells whether they will be kept for another time.
    pub fn encode(&self, chunk: &str, cached: bool, work: &mut ModelBuffers, ids: &mut Vec<u32>) {
        match self {
            TokenModel::WordPiece(model) => model.encode(chunk, &mut work.pieces, ids),
            TokenModel::ByteBpe(_) | TokenModel::CharBpe(..) => {
                unreachable!("it takes its chunks in batches")
            }
            TokenModel::Unigram(split, model) => split.each_word(chunk, &mut work.word, |word| {
                model.encode(word.as_bytes(), &mut work.lattice, ids);
            }),
            TokenModel::RunningUnigram(model) => {
                model.propose(chunk.as_bytes(), cached, &mut work.lattice, ids);
            }
        }
    }

    /// Whether chunks go through [`add`](Self::add) and [`finish`](Self::finish) instead, so that
    /// their merges can wait for memory together.
    #[inline(always)]
    pub fn takes_batches(&self) -> bool {
        matches!(self, TokenModel::ByteBpe(_) | TokenModel::CharBpe(..))
    }

    /// Adds a chunk to a batch, and returns where it will be among the batch's ids.
    #[inline(always)]
    pub fn add(&self, chunk: &str, batch: &mut ModelBatch) -> Range<usize> {
        match self {
            TokenModel::ByteBpe(model) => model.add(chunk, &mut batch.bytes),
            TokenModel::CharBpe(split, model) => {
                let from = batch.chars.size();
                split.each_word(chunk, &mut batch.word, |word| model.add(word, &mut batch.chars));
                from..batch.chars.size()
            }
            _ => unreachable!("it takes no batches"),
        }
    }

    /// Empties a batch, and appends its ids, with [`GONE`](merges::GONE) among them.
    #[inline(always)]
    pub fn finish(&self, batch: &mut ModelBatch, ids: &mut Vec<u32>) {
        match self {
            TokenModel::ByteBpe(model) => model.encode(&mut batch.bytes, ids),
            TokenModel::CharBpe(_, model) => model.encode(&mut batch.chars, ids),
            _ => unreachable!("it takes no batches"),
        }
    }

    /// Marks each added token that the model itself has matched as a word, and the start of the next.
    pub fn mark_added(&self, ids: &mut [u32]) {
        if let TokenModel::CharBpe(_, model) = self {
            model.mark_added(ids);
        }
    }

    /// Whether the result of [`encode`](Self::encode) is only a proposal, which must go through
    /// [`confirm`](Self::confirm) each time it is used.
    #[inline]
    pub fn needs_running_score(&self) -> bool {
        matches!(self, TokenModel::RunningUnigram(_))
    }

    /// Turns the proposal in `ids[from..]` into the `keep` bits of the chunk's ids, and adds the
    /// chunk to `score`.
    #[inline(always)]
    pub fn confirm(
        &self,
        chunk: &[u8],
        score: &mut f32,
        work: &mut ModelBuffers,
        keep: u32,
        ids: &mut Vec<u32>,
        from: usize,
    ) {
        if let TokenModel::RunningUnigram(model) = self
            && !model.accept(score, ids, from)
        {
            ids.truncate(from);
            *score = model.encode_from(*score, chunk, &mut work.lattice, ids);
            ids[from..].iter_mut().for_each(|id| *id &= keep);
        }
    }
}

/// Where a SentencePiece-style pre-tokenizer ends the model's words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WordSplit {
    /// Nowhere: the model sees the whole text.
    Never,
    /// Before each space.
    AtSpaces,
    /// At whitespace, which is dropped and leaves one space before each word; and before each `▁`.
    AtWhitespace,
}

impl WordSplit {
    #[inline]
    fn each_word(self, chunk: &str, buffer: &mut String, mut each: impl FnMut(&str)) {
        let mut rest = match self {
            WordSplit::Never => {
                each(chunk);
                return;
            }
            WordSplit::AtSpaces => chunk,
            WordSplit::AtWhitespace if chunk.len() > 1 && is_one_word(chunk.as_bytes()) => {
                each(chunk);
                return;
            }
            WordSplit::AtWhitespace => {
                buffer.clear();
                let mut after_white = false;
                for c in chunk.chars() {
                    let is_white = c.is_whitespace();
                    if c == '▁' || after_white && !is_white {
                        buffer.push(' ');
                    }
                    if c != '▁' && !is_white {
                        buffer.push(c);
                    }
                    after_white = is_white;
                }
                buffer
            }
        };
        while !rest.is_empty() {
            let len = rest.bytes().skip(1).position(|b| b == b' ').map_or(rest.len(), |at| at + 1);
            each(&rest[..len]);
            rest = &rest[len..];
        }
    }
}

/// Whether a chunk surely has no `▁`, and no whitespace but a space at its start.
#[inline]
fn is_one_word(chunk: &[u8]) -> bool {
    let word = chunk.strip_prefix(b" ").unwrap_or(chunk);
    // ASCII's whitespace, and the first bytes of all other.
    const SUSPECT: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0);
        while byte < 256 {
            table[byte] = matches!(byte, 0..=0x20 | 0xC2 | 0xE1..=0xE3);
            byte += 1;
        }
        table
    };
    let may_part = |rest: &[u8]| {
        matches!(rest, [0..=b' ', ..] | [0xC2, 0x85 | 0xA0, ..] | [0xE1, 0x9A, ..])
            || matches!(rest, [0xE2, 0x80 | 0x81 | 0x96, ..] | [0xE3, 0x80, 0x80, ..])
    };
    !(0..word.len()).any(|at| SUSPECT[usize::from(word[at])] && may_part(&word[at..]))
}

/// A character of a piece as the models spell it, with a plain space for `▁`.
pub fn plain_space(c: char) -> char {
    if c == '▁' { ' ' } else { c }
}

/// The ids of `<0x00>` to `<0xFF>`.
pub type ByteIds = Box<[u32; 256]>;

/// Appends the id of each byte of `text`, which is spelled as the models spell it.
fn push_bytes(byte_ids: &[u32; 256], text: &[u8], ids: &mut Vec<u32>) {
    for byte in text {
        let bytes = if *byte == b' ' { "▁".as_bytes() } else { std::slice::from_ref(byte) };
        ids.extend(bytes.iter().map(|&byte| byte_ids[usize::from(byte)]));
    }
}
