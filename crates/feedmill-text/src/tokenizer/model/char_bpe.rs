//! BPE over characters, as in SentencePiece and the files converted from it (Llama 2, Gemma).

use hashbrown::HashMap;

use super::merges::{GONE, MergeBuffers, Merges};
use super::{ByteIds, push_bytes};
use crate::tokenizer::WORD_START;
use crate::tokenizer::text::matcher::Matcher;
use crate::tokenizer::vocab::ID_LIMIT;

/// The symbol of a character that is not a piece. It can still be merged into one.
pub fn unknown_symbol(c: char) -> u32 {
    ID_LIMIT + c as u32
}

pub struct CharBpe {
    pub chars: HashMap<char, u32>,
    pub merges: Merges,
    /// User-defined pieces, which are taken whole and never merged.
    pub frozen: Option<Matcher>,
    pub unknown: Unknown,
    /// For each id, whether its piece starts with a space.
    pub starts_word: Vec<bool>,
}

/// What becomes of a character that is still an [`unknown_symbol`] after merging.
pub enum Unknown {
    /// One id for each of its bytes.
    Bytes(ByteIds),
    /// This id, which stands for a whole run of them if `fuse` is set.
    Id { id: u32, fuse: bool },
}

impl CharBpe {
    fn start(&self, ids: &mut [u32], from: usize, work: &mut MergeBuffers) {
        self.merges
            .start(ids, from..ids.len(), work, |_, left, right| self.merges.get(left, right));
    }

    pub fn encode(&self, word: &str, work: &mut MergeBuffers, ids: &mut Vec<u32>) {
        let first = ids.len();
        let (mut from, mut rest) = (first, word);
        while let Some(c) = rest.chars().next() {
            if let Some((len, id)) = self.frozen.as_ref().and_then(|f| f.at_start(rest.as_bytes()))
            {
                self.start(ids, from, work);
                ids.push(id);
                (from, rest) = (ids.len(), &rest[len..]);
            } else {
                ids.push(self.chars.get(&c).copied().unwrap_or(unknown_symbol(c)));
                rest = &rest[c.len_utf8()..];
            }
        }
        self.start(ids, from, work);
        self.merges.finish(ids, work);

        // The symbols are rewritten behind themselves, since one may become several ids.
        let end = ids.len();
        let mut after_unknown = false;
        for at in first..end {
            let (symbol, written) = (ids[at], ids.len());
            if symbol == GONE {
                continue;
            }
            let unknown = symbol.checked_sub(ID_LIMIT).and_then(char::from_u32);
            match (unknown, &self.unknown) {
                (None, _) => ids.push(symbol),
                (Some(c), Unknown::Bytes(bytes)) => {
                    push_bytes(bytes, c.encode_utf8(&mut [0; 4]).as_bytes(), ids);
                }
                (Some(_), Unknown::Id { fuse: true, .. }) if after_unknown => continue,
                (Some(_), Unknown::Id { id, .. }) => ids.push(*id),
            }
            if unknown.map_or_else(|| self.starts_word[symbol as usize], |c| c == ' ') {
                ids[written] |= WORD_START;
            }
            after_unknown = unknown.is_some();
        }
        ids.drain(first..end);
    }
}
