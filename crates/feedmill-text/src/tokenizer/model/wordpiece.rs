//! BERT's pre-tokenizer and WordPiece: the longest piece first, or one unknown for the whole word.

use crate::tokenizer::text::normalizer::{Normalizer, NormalizerStep};
use crate::tokenizer::trie::{Trie, TrieNode};
use crate::tokenizer::{WORD_START, unicode};

pub struct WordPiece {
    /// Runs on each chunk, so that a cache hit skips it. It must be [local](Normalizer::is_local).
    normalizer: Normalizer,
    lowercases: bool,
    trie: Trie,
    /// Where the prefix of later pieces, usually `##`, leads.
    continuation: Option<TrieNode>,
    unk: u32,
    /// A word of more characters than this is unknown.
    longest_word: usize,
}

impl WordPiece {
    pub fn new(
        normalizer: Normalizer,
        trie: Trie,
        prefix: &str,
        unk: u32,
        longest_word: usize,
    ) -> Self {
        let lowercases = normalizer.0.iter().any(|step| matches!(step, NormalizerStep::Lowercase));
        let continuation = trie.descend(prefix);
        WordPiece { normalizer, lowercases, trie, continuation, unk, longest_word }
    }

    pub fn encode(&self, chunk: &str, buffers: &mut [String; 2], ids: &mut Vec<u32>) {
        let word = chunk.strip_prefix(' ').unwrap_or(chunk);
        if word.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            let copy = &mut buffers[0];
            word.clone_into(copy);
            if self.lowercases {
                copy.make_ascii_lowercase();
            }
            self.encode_word(copy, ids);
            return;
        }
        let text = self.normalizer.apply(word, buffers);
        let mut start = 0;
        for (at, c) in text.char_indices() {
            let is_punctuation = unicode::is(c, unicode::PUNCTUATION);
            if is_punctuation || c.is_whitespace() {
                self.encode_word(&text[start..at], ids);
                start = at + c.len_utf8();
                if is_punctuation {
                    self.encode_word(&text[at..start], ids);
                }
            }
        }
        self.encode_word(&text[start..], ids);
    }

    #[inline]
    pub fn encode_word(&self, word: &str, ids: &mut Vec<u32>) {
        let first = ids.len();
        let fits = word.len() <= self.longest_word || word.chars().count() <= self.longest_word;
        let (mut rest, mut node) = (word.as_bytes(), fits.then(|| self.trie.root()));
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
