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
    /// The symbols of the first plane by code point, and the pieces beyond it.
    first_plane: Vec<u32>,
    rare_chars: HashMap<char, u32>,
    merges: Merges,
    /// The merge of each two ASCII characters.
    first_merges: Vec<Merge>,
    unknown: Unknown,
    /// For each id, whether its piece starts with a space.
    starts_word: Vec<bool>,
    /// Pieces that are taken whole and never merged: user-defined ones, or added tokens.
    frozen: Option<Matcher>,
    /// For each id up to the last of those added tokens, whether it is one.
    is_added: Vec<bool>,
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
    /// The first byte of each symbol's text.
    leads: Vec<u8>,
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
    /// `chars` are the pieces of one character. Of equal ones, the later counts.
    pub fn new(
        chars: impl Iterator<Item = (char, u32)>,
        merges: Merges,
        unknown: Unknown,
        starts_word: Vec<bool>,
        frozen: Option<Matcher>,
    ) -> CharBpe {
        let mut first_plane = Vec::from_iter(ID_LIMIT..ID_LIMIT + 0x10000);
        let mut rare_chars = HashMap::new();
        for (c, id) in chars {
            match first_plane.get_mut(c as usize) {
                Some(symbol) => *symbol = id,
                None => _ = rare_chars.insert(c, id),
            }
        }
        let merge = |pair: usize| merges.get(first_plane[pair / 128], first_plane[pair % 128]);
        let (first_merges, is_added) = ((0..128 * 128).map(merge).collect(), Vec::new());
        CharBpe {
            first_plane,
            rare_chars,
            merges,
            first_merges,
            unknown,
            starts_word,
            frozen,
            is_added,
        }
    }

    /// Matches these added tokens within words, as if the text had been split at them.
    pub fn take_added(&mut self, tokens: Vec<(&str, u32)>) -> Result<(), String> {
        for id in tokens.iter().map(|&(_, id)| id as usize) {
            self.is_added.resize(self.is_added.len().max(id + 1), false);
            self.is_added[id] = true;
        }
        self.frozen = Matcher::new(tokens)?;
        Ok(())
    }

    pub fn mark_added(&self, ids: &mut [u32]) {
        let mut follows = false;
        for id in ids.iter_mut().take_while(|_| !self.is_added.is_empty()) {
            let is_added = self.is_added.get((*id & !WORD_START) as usize).is_some_and(|&is| is);
            *id |= WORD_START * u32::from(is_added | follows);
            follows = is_added;
        }
    }

    /// Whether each run of up to `longest` spaces becomes one token, when it stands alone.
    pub fn joins_spaces(&self, longest: usize) -> bool {
        let (mut batch, mut ids) = Default::default();
        (1..=longest).for_each(|len| self.add(&" ".repeat(len), &mut batch));
        let is_known = batch.unknown.is_empty();
        self.encode(&mut batch, &mut ids);
        is_known && ids.iter().filter(|&&id| id != GONE).count() == longest
    }

    #[inline]
    pub fn add(&self, word: &str, batch: &mut CharBatch) {
        let CharBatch { symbols, leads, runs, unknown, .. } = batch;
        let start = symbols.len();
        let (mut from, mut rest, mut room) = (start, word, 0);
        while let Some(c) = rest.chars().next() {
            leads.push(rest.as_bytes()[0]);
            if let Some((len, id)) = self.frozen.as_ref().and_then(|f| f.at_start(rest.as_bytes()))
            {
                runs.push(from..symbols.len());
                symbols.push(id);
                (from, rest) = (symbols.len(), &rest[len..]);
            } else {
                let rare = || self.rare_chars.get(&c).copied().unwrap_or(unknown_symbol(c));
                let symbol = self.first_plane.get(c as usize).copied().unwrap_or_else(rare);
                room += if symbol < ID_LIMIT { 0 } else { char::MAX.len_utf8() - 1 };
                symbols.push(symbol);
                rest = &rest[c.len_utf8()..];
            }
        }
        runs.push(from..symbols.len());
        if room > 0 {
            symbols.resize(symbols.len() + room, GONE);
            leads.resize(symbols.len(), 0);
            unknown.push(start..symbols.len());
        }
    }

    /// Empties a batch, and appends an id or [`GONE`] for each of its places.
    pub fn encode(&self, batch: &mut CharBatch, ids: &mut Vec<u32>) {
        let CharBatch { symbols, leads, runs, unknown, spelled, merges: work } = batch;
        let first = |at: usize| {
            self.first_merges[usize::from(leads[at]) * 128 + usize::from(leads[at + 1])]
        };
        for run in runs.drain(..) {
            let first = leads[run.clone()].is_ascii().then_some(first);
            self.merges.start(symbols, run, work, first);
        }
        leads.clear();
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
