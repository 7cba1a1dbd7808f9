//! BERT's pre-tokenizer and WordPiece: the longest piece first, or one unknown for the whole word.
//!
//! Normalizing and splitting treat nearly every character the same wherever it stands. So each
//! thread notes what they make of a character when it first meets it, and then takes one pass.

use unicode_normalization_alignments::char::canonical_combining_class;

use crate::tokenizer::text::normalizer::{Normalizer, NormalizerStep};
use crate::tokenizer::trie::{Trie, TrieNode};
use crate::tokenizer::{WORD_START, unicode};

/// Room for a Hangul syllable in NFD.
const MOST_BYTES: usize = 12;

pub struct WordPiece {
    /// Runs on each chunk, so that a cache hit skips it. It must be [local](Normalizer::is_local).
    normalizer: Normalizer,
    /// Whether it puts neighbouring marks in order.
    sorts_marks: bool,
    trie: Trie,
    /// Where the prefix of later pieces, usually `##`, leads.
    continuation: Option<TrieNode>,
    unk: u32,
    /// A word of more characters than this is unknown.
    longest_word: usize,
}

/// What becomes of a character.
#[derive(Clone, Copy)]
enum CharRole {
    Unseen,
    /// It adds so many of these bytes to its word.
    Letters(u8, [u8; MOST_BYTES]),
    Space,
    /// It is a word by itself, with this id.
    Word(u32),
    /// It depends on its neighbours, or is none of the above.
    Other,
}

/// One thread's buffers for one model.
#[derive(Default)]
pub struct WordBuffers {
    /// By code point, for the first plane. It grows to the highest that was met.
    roles: Vec<CharRole>,
    word: Vec<u8>,
    normalized: [String; 2],
}

fn is_word_end(c: char) -> bool {
    unicode::is(c, unicode::PUNCTUATION) || c.is_whitespace()
}

impl WordPiece {
    pub fn new(
        normalizer: Normalizer,
        trie: Trie,
        prefix: &str,
        unk: u32,
        longest_word: usize,
    ) -> Self {
        let sorts_marks = normalizer.0.iter().any(|step| matches!(step, NormalizerStep::Form(_)));
        let continuation = trie.descend(prefix);
        WordPiece { normalizer, sorts_marks, trie, continuation, unk, longest_word }
    }

    pub fn encode(&self, chunk: &str, buffers: &mut WordBuffers, ids: &mut Vec<u32>) {
        let WordBuffers { roles, word, normalized } = buffers;
        let (chunk, first) = (chunk.strip_prefix(' ').unwrap_or(chunk), ids.len());
        word.clear();
        for c in chunk.chars() {
            if matches!(roles.get(c as usize), None | Some(CharRole::Unseen)) {
                self.learn(c, roles, normalized);
            }
            match roles.get(c as usize) {
                Some(CharRole::Letters(len, bytes)) => {
                    let end = word.len() + usize::from(*len);
                    word.extend_from_slice(bytes);
                    word.truncate(end);
                    continue;
                }
                Some(CharRole::Space) => self.encode_word(word, ids),
                Some(&CharRole::Word(id)) => {
                    self.encode_word(word, ids);
                    ids.push(id);
                }
                _ => {
                    ids.truncate(first);
                    return self.encode_normalized(self.normalizer.apply(chunk, normalized), ids);
                }
            }
            word.clear();
        }
        self.encode_word(word, ids);
    }

    #[cold]
    fn learn(&self, c: char, roles: &mut Vec<CharRole>, buffers: &mut [String; 2]) {
        if c <= '\u{FFFF}' {
            roles.resize(roles.len().max(c as usize + 1), CharRole::Unseen);
            roles[c as usize] =
                self.role(self.normalizer.apply(c.encode_utf8(&mut [0; 3]), buffers));
        }
    }

    /// The role of a character that is normalized to `text`.
    fn role(&self, text: &str) -> CharRole {
        if self.sorts_marks && text.chars().any(|c| canonical_combining_class(c) != 0) {
            return CharRole::Other;
        }
        if text.len() <= MOST_BYTES && !text.contains(is_word_end) {
            let mut bytes = [0; MOST_BYTES];
            bytes[..text.len()].copy_from_slice(text.as_bytes());
            return CharRole::Letters(text.len() as u8, bytes);
        }
        let mut ids = Vec::new();
        self.encode_normalized(text, &mut ids);
        match ids[..] {
            [] => CharRole::Space,
            [id] if text.starts_with(is_word_end) && text.ends_with(is_word_end) => {
                CharRole::Word(id)
            }
            _ => CharRole::Other,
        }
    }

    fn encode_normalized(&self, text: &str, ids: &mut Vec<u32>) {
        let mut start = 0;
        for (at, end) in text.match_indices(is_word_end) {
            self.encode_word(&text.as_bytes()[start..at], ids);
            start = at + end.len();
            if end.starts_with(|c| unicode::is(c, unicode::PUNCTUATION)) {
                self.encode_word(end.as_bytes(), ids);
            }
        }
        self.encode_word(&text.as_bytes()[start..], ids);
    }

    /// `word` is UTF-8.
    #[inline]
    pub fn encode_word(&self, word: &[u8], ids: &mut Vec<u32>) {
        let first = ids.len();
        let chars = || word.iter().filter(|&&byte| byte & 0xC0 != 0x80).count();
        let fits = word.len() <= self.longest_word || chars() <= self.longest_word;
        let (mut rest, mut node) = (word, fits.then(|| self.trie.root()));
        let mut flag = WORD_START;
        while !rest.is_empty() {
            let Some((len, id)) = node.and_then(|node| self.trie.longest(node, rest)) else {
                ids.truncate(first);
                ids.push(self.unk | WORD_START);
                return;
            };
            ids.push(id | flag);
            (rest, node, flag) = (&rest[len..], self.continuation, 0);
        }
    }
}
