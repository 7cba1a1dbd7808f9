//! Byte-level BPE, as in GPT-2, RoBERTa, Llama 3 and Qwen.

use super::Work;
use super::merges::Merges;
use super::pattern::Pattern;
use crate::tokenizer::WORD_START;
use crate::tokenizer::vocab::Vocab;

/// The printable character that stands for each byte in a vocabulary.
const BYTE_CHARS: [char; 256] = {
    let (mut chars, mut byte, mut spare) = (['\0'; 256], 0, 256);
    while byte < 256 {
        let is_printable = matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF);
        chars[byte as usize] = char::from_u32(if is_printable { byte } else { spare }).unwrap();
        spare += !is_printable as u32;
        byte += 1;
    }
    chars
};

/// The byte that a character of a byte-level vocabulary stands for.
pub fn char_to_byte(c: char) -> Option<u8> {
    static BYTES: [Option<u8>; 324] = {
        let (mut bytes, mut byte) = ([None; 324], 0);
        while byte < 256 {
            bytes[BYTE_CHARS[byte] as usize] = Some(byte as u8);
            byte += 1;
        }
        bytes
    };
    *BYTES.get(c as usize)?
}

pub struct ByteBpe {
    pattern: Pattern,
    /// A byte that the vocabulary lacks is dropped.
    byte_ids: [Option<u32>; 256],
    merges: Merges,
    /// A bit for each pair of bytes that some merge joins. A word falls apart between any others,
    /// which keeps a long run of a script that the model hardly knows from being one long word.
    joins: [[u64; 4]; 256],
    /// With `ignore_merges`, the tokens that a whole word is looked up in first.
    whole_words: Option<Vocab>,
}

impl ByteBpe {
    /// `pairs` spells the merges, and `id` looks a token up in the model's vocabulary.
    pub fn new<'a>(
        pattern: Pattern,
        id: impl Fn(&str) -> Option<u32>,
        merges: Merges,
        pairs: impl Iterator<Item = (&'a str, &'a str)>,
        whole_words: Option<Vocab>,
    ) -> Self {
        let mut joins = [[0; 4]; 256];
        for (left, right) in pairs {
            let last = left.chars().next_back().and_then(char_to_byte);
            if let (Some(last), Some(first)) = (last, right.chars().next().and_then(char_to_byte)) {
                joins[usize::from(last)][usize::from(first / 64)] |= 1 << (first % 64);
            }
        }
        let byte_ids = BYTE_CHARS.map(|c| id(c.encode_utf8(&mut [0; 4])));
        ByteBpe { pattern, byte_ids, merges, joins, whole_words }
    }

    /// Whether every byte that UTF-8 can hold has a token.
    pub fn knows_every_byte(&self) -> bool {
        (0..0xC0).chain(0xC2..=0xF4).all(|byte| self.byte_ids[byte].is_some())
    }

    /// Completes the words that [`encode`](Self::encode) left unmerged.
    pub fn finish(&self, work: &mut Work, ids: &mut [u32]) {
        self.merges.finish(ids, &mut work.merges);
    }

    pub fn encode(&self, chunk: &str, work: &mut Work, ids: &mut Vec<u32>) {
        self.pattern.each_word(chunk, |word| {
            let first = ids.len();
            self.encode_word(word, work, ids);
            if let Some(id) = ids.get_mut(first) {
                *id |= WORD_START;
            }
        });
    }

    #[inline]
    fn encode_word(&self, word: &str, work: &mut Work, ids: &mut Vec<u32>) {
        if let Some(vocab) = &self.whole_words {
            work.word.clear();
            work.word.extend(word.bytes().map(|byte| BYTE_CHARS[usize::from(byte)]));
            if let Some(id) = vocab.id(&work.word) {
                return ids.push(id);
            }
        }
        let (mut from, mut joins) = (ids.len(), &[u64::MAX; 4]);
        for byte in word.bytes().map(usize::from) {
            let Some(id) = self.byte_ids[byte] else { continue };
            if joins[byte / 64] >> (byte % 64) & 1 == 0 {
                self.merges.start(ids, from, &mut work.merges);
                from = ids.len();
            }
            ids.push(id);
            joins = &self.joins[byte];
        }
        self.merges.start(ids, from, &mut work.merges);
    }
}
