//! BPE over characters, as in SentencePiece and the files converted from it (Llama 2, Gemma).

use std::ops::Range;

use hashbrown::HashMap;

use super::merges::{GONE, Merge, MergeBuffers, Merges};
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

/// Words that wait to be encoded.
#[derive(Default)]
pub struct CharBatch {
    /// Each word's symbols, and after them room for the bytes of its unknown characters.
    symbols: Vec<u32>,
    /// The runs of symbols that merge.
    runs: Vec<Range<usize>>,
    /// The words that have unknown characters, with their room.
    unknown: Vec<Range<usize>>,
    spelled: Vec<u32>,
    merges: MergeBuffers,
}

impl CharBatch {
    /// How many ids the batch will have.
    pub fn size(&self) -> usize {
        self.symbols.len()
    }
}

impl CharBpe {
    #[inline]
    pub fn add(&self, word: &str, CharBatch { symbols, runs, unknown, .. }: &mut CharBatch) {
        let start = symbols.len();
        let (mut from, mut rest, mut room) = (start, word, 0);
        while let Some(c) = rest.chars().next() {
            if let Some((len, id)) = self.frozen.as_ref().and_then(|f| f.at_start(rest.as_bytes()))
            {
                runs.push(from..symbols.len());
                symbols.push(id);
                (from, rest) = (symbols.len(), &rest[len..]);
            } else {
                symbols.push(self.chars.get(&c).copied().unwrap_or_else(|| {
                    room += char::MAX.len_utf8() - 1;
                    unknown_symbol(c)
                }));
                rest = &rest[c.len_utf8()..];
            }
        }
        runs.push(from..symbols.len());
        if room > 0 {
            symbols.resize(symbols.len() + room, GONE);
            unknown.push(start..symbols.len());
        }
    }

    /// Empties a batch, and appends an id or [`GONE`] for each of its places.
    pub fn encode(&self, batch: &mut CharBatch, ids: &mut Vec<u32>) {
        let CharBatch { symbols, runs, unknown, spelled, merges: work } = batch;
        for run in runs.drain(..) {
            self.merges.start(symbols, run, work, None::<fn(usize) -> Merge>);
        }
        self.merges.finish(symbols, work);
        for symbol in &mut *symbols {
            let starts = self.starts_word.get(*symbol as usize).is_some_and(|&starts| starts);
            *symbol |= if starts { WORD_START } else { 0 };
        }
        for word in unknown.drain(..) {
            self.spell(&symbols[word.clone()], spelled);
            spelled.resize(word.len(), GONE);
            symbols[word].swap_with_slice(spelled);
        }
        ids.append(symbols);
    }

    /// Writes the ids of a merged word, in which some symbols may be unknown characters.
    fn spell(&self, symbols: &[u32], ids: &mut Vec<u32>) {
        ids.clear();
        let mut after_unknown = false;
        for &symbol in symbols.iter().filter(|&&symbol| symbol != GONE) {
            let (unknown, written) =
                (symbol.checked_sub(ID_LIMIT).and_then(char::from_u32), ids.len());
            match (unknown, &self.unknown) {
                (None, _) => ids.push(symbol),
                (Some(c), Unknown::Bytes(bytes)) => {
                    push_bytes(bytes, c.encode_utf8(&mut [0; 4]).as_bytes(), ids);
                }
                (Some(_), Unknown::Id { fuse: true, .. }) if after_unknown => continue,
                (Some(_), Unknown::Id { id, .. }) => ids.push(*id),
            }
            if unknown == Some(' ') {
                ids[written] |= WORD_START;
            }
            after_unknown = unknown.is_some();
        }
    }
}
