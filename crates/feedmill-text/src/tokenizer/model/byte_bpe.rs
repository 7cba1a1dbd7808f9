//! Byte-level BPE, as in GPT-2, RoBERTa, CLIP, Llama 3 and most models since.
//!
//! A word falls apart between any two bytes that no merge joins. In a script that the model hardly
//! knows, that leaves mostly pieces of one to three bytes, and a branch on the length of each would
//! cost more than merging it. So many words are laid end to end, and their pieces are sorted by
//! length with masks.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::merges::{self, GONE, Merge, Merges, NO_MERGE, NO_RANK};
use super::pattern::Pattern;
use super::whole_chars::WholeChars;
use super::whole_words::WholeWords;
use crate::bytes::bits;
use crate::tokenizer::WORD_START;
use crate::tokenizer::vocab::ID_LIMIT;

/// The printable character that stands for each byte in a vocabulary.
pub const BYTE_CHARS: [char; 256] = {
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

/// A table with a value for each pair of bytes.
type ByPair<T> = Box<[T; 1 << 16]>;

fn by_pair<T: Copy>(value: T) -> ByPair<T> {
    vec![value; 1 << 16].try_into().unwrap_or_else(|_| unreachable!())
}

#[inline(always)]
fn pair(left: u8, right: u8) -> usize {
    usize::from(u16::from_le_bytes([left, right]))
}

const JOINED: u8 = 0xFF;
/// Follows each word of a model that marks their ends, as CLIP does with `</w>`. UTF-8 never holds it.
const WORD_END: u8 = 0xFF;
/// The symbol of that byte. Its merges with the byte before it must be the first of all.
pub const WORD_END_SYMBOL: u32 = ID_LIMIT;

pub struct ByteBpe {
    pattern: Pattern,
    /// [`GONE`] for a byte that the vocabulary lacks, which is dropped.
    byte_ids: [u32; 256],
    /// Whether some byte that UTF-8 can hold has no token.
    pub drops_bytes: bool,
    merges: Merges,
    /// [`JOINED`] if the two bytes meet in the middle of some merge.
    joins: ByPair<u8>,
    /// The merge of the two bytes themselves.
    first_merges: ByPair<Merge>,
    /// With `ignore_merges`, the tokens that a whole word is looked up in first.
    whole_words: Option<WholeWords>,
    whole_chars: WholeChars,
    marks_ends: bool,
}

/// Words that wait to be encoded.
#[derive(Default)]
pub struct ChunkBatch {
    bytes: Vec<u8>,
    /// Where each word starts.
    starts: Vec<usize>,
    /// The place and hash of each word that may be a token as a whole.
    lookups: Vec<(Range<usize>, u64)>,
    /// The place and id of each word that is one.
    whole: Vec<(Range<usize>, u32)>,
    /// Whether each byte is [`JOINED`] to the one before it.
    joins: Vec<u8>,
    merges: merges::MergeBuffers,
}

impl ByteBpe {
    /// `pairs` spells the merges with their ranks, and `id` looks a token up in the model's vocabulary.
    pub fn new<'a>(
        pattern: Pattern,
        id: impl Fn(&str) -> Option<u32>,
        merges: Merges,
        pairs: impl Iterator<Item = ((&'a str, &'a str), u32)>,
        whole_words: Option<WholeWords>,
    ) -> Self {
        let byte_ids = BYTE_CHARS.map(|c| id(c.encode_utf8(&mut [0; 4])).unwrap_or(GONE));
        let drops_bytes = (0..0xC0).chain(0xC2..=0xF4).any(|byte| byte_ids[byte] == GONE);
        let (mut joins, mut first_merges) = (by_pair(0), by_pair(NO_MERGE));
        let mut whole_chars = WholeChars::new(|bytes| match drops_bytes {
            true => NO_MERGE,
            false => merge_alone(&merges, bytes.iter().map(|&byte| byte_ids[usize::from(byte)])),
        });
        for ((left, right), rank) in pairs {
            let ends = [left.chars().next_back(), right.chars().next()];
            let [Some(last), Some(first)] = ends.map(|c| char_to_byte(c?)) else { continue };
            if std::mem::replace(&mut joins[pair(last, first)], JOINED) != JOINED {
                let [left, right] = [last, first].map(|byte| byte_ids[usize::from(byte)]);
                first_merges[pair(last, first)] = merges.get(left, right);
            }
            if !(last | first).is_ascii() {
                whole_chars.note(left, right, [last, first], rank);
            }
        }
        let marks_ends = false;
        ByteBpe {
            pattern,
            byte_ids,
            drops_bytes,
            merges,
            joins,
            first_merges,
            whole_words,
            whole_chars,
            marks_ends,
        }
    }

    /// Puts [`WORD_END_SYMBOL`] after each word.
    pub fn mark_ends(&mut self) {
        for last in 0..WORD_END {
            self.joins[pair(last, WORD_END)] = JOINED;
            self.whole_chars.note_ending(last, WORD_END, 0);
            self.first_merges[pair(last, WORD_END)] =
                self.merges.get(self.byte_ids[usize::from(last)], WORD_END_SYMBOL);
        }
        (self.byte_ids[usize::from(WORD_END)], self.marks_ends) = (WORD_END_SYMBOL, true);
    }

    /// Adds a chunk to a batch, and returns where it will be among the batch's ids.
    #[inline(always)]
    pub fn add(&self, chunk: &str, batch: &mut ChunkBatch) -> Range<usize> {
        let from = batch.bytes.len();
        self.pattern.each_word(chunk, |word| self.add_word(word, batch));
        from..batch.bytes.len()
    }

    #[inline(always)]
    fn add_word(&self, word: &str, batch: &mut ChunkBatch) {
        let ChunkBatch { bytes, starts, lookups, whole, .. } = batch;
        let (start, word) = (bytes.len(), word.as_bytes());
        let words = self.whole_words.as_ref();
        if !self.drops_bytes {
            bytes.extend_from_slice(word);
            bytes.extend(self.marks_ends.then_some(WORD_END));
            if let Some(words) = words {
                lookups.push((start..bytes.len(), words.start(word)));
            }
        } else if let Some(id) = words.and_then(|words| words.finish(words.start(word), word)) {
            whole.push((start..start + 1, id));
            bytes.push(0);
        } else {
            bytes.extend(word.iter().filter(|&&byte| self.byte_ids[usize::from(byte)] != GONE));
        }
        if bytes.len() > start {
            starts.push(start);
        }
    }

    /// Empties a batch, and appends an id or [`GONE`] for each of its bytes.
    #[inline(always)]
    pub fn encode(&self, batch: &mut ChunkBatch, ids: &mut Vec<u32>) {
        let ChunkBatch { bytes, starts, lookups, whole, joins, merges: work } = batch;
        if let Some(words) = &self.whole_words {
            lookups.retain(|&(_, hash)| words.narrow(hash));
        }
        let base = ids.len();
        ids.extend(bytes.iter().map(|&byte| self.byte_ids[usize::from(byte)]));
        let ids = &mut ids[base..];
        joins.clear();
        joins.push(0);
        joins.extend(bytes.array_windows().map(|&[left, right]| self.joins[pair(left, right)]));
        joins.extend([0; 64 + 3]);
        starts.iter().for_each(|&start| joins[start] = 0);
        for (place, hash) in lookups.drain(..) {
            let word = &bytes[place.start..place.end - usize::from(self.marks_ends)];
            if let Some(id) = self.whole_words.as_ref().and_then(|words| words.finish(hash, word)) {
                joins[place.clone()].fill(0);
                whole.push((place, id));
            }
        }

        let first = |at: usize| self.first_merges[pair(bytes[at], bytes[at + 1])];
        for block in (0..bytes.len()).step_by(64) {
            let joined = |ahead: usize| {
                bits(joins[block + ahead..].first_chunk().expect("it is padded"), |joins| joins)
            };
            // The starts of the pieces of at least two, three and four bytes.
            let two = !joined(0) & joined(1);
            let three = two & joined(2);
            let four = three & joined(3);
            for at in places(two & !three, block) {
                let ids = ids[at..].first_chunk_mut().expect("the piece has two bytes");
                *ids = merged(*ids, first(at));
            }
            for at in places(three & !four, block) {
                let ids = ids[at..].first_chunk_mut().expect("the piece has three bytes");
                *ids = self.merge_three(*ids, first(at), first(at + 1));
            }
            for at in places(four, block) {
                let len = 4 + joins[at + 4..].iter().take_while(|&&join| join == JOINED).count();
                let (piece, mut symbols) = (&bytes[at..at + len], len);
                if !(piece[1] | piece[len - 2]).is_ascii() {
                    symbols = self.whole_chars.join(piece, &mut ids[at..at + len]);
                }
                self.merges.start(ids, at..at + symbols, work, (symbols == len).then_some(first));
            }
        }
        self.merges.finish(ids, work);
        for (place, id) in whole.drain(..) {
            ids[place.clone()].fill(GONE);
            ids[place.start] = id;
        }
        starts.drain(..).for_each(|at| ids[at] |= WORD_START);
        bytes.clear();
    }

    /// `left` is the merge of the first two symbols, and `right` that of the last two.
    #[inline(always)]
    fn merge_three(&self, [a, b, c]: [u32; 3], left: Merge, right: Merge) -> [u32; 3] {
        let goes_left = left.rank <= right.rank;
        let first = select_unpredictable(goes_left, left.id, a);
        let last = select_unpredictable(goes_left, c, right.id);
        let [first, last] = merged([first, last], self.merges.get(first, last));
        let is_stuck = left.rank.min(right.rank) == NO_RANK;
        [(a, first), (b, GONE), (c, last)]
            .map(|(old, new)| select_unpredictable(is_stuck, old, new))
    }
}

/// The one token that two or three symbols become, with the highest rank on the way.
fn merge_alone(merges: &Merges, mut symbols: impl Iterator<Item = u32>) -> Merge {
    let [a, b, c] = std::array::from_fn(|_| symbols.next().unwrap_or(GONE));
    let (left, right) = (merges.get(a, b), merges.get(b, c));
    if c == GONE || left.rank.min(right.rank) == NO_RANK {
        return left;
    }
    let last =
        if left.rank <= right.rank { merges.get(left.id, c) } else { merges.get(a, right.id) };
    Merge { rank: last.rank.max(left.rank.min(right.rank)), id: last.id }
}

#[inline(always)]
fn merged([left, right]: [u32; 2], merge: Merge) -> [u32; 2] {
    let is_merge = merge.rank < NO_RANK;
    [select_unpredictable(is_merge, merge.id, left), select_unpredictable(is_merge, GONE, right)]
}

/// `base` plus the position of each set bit.
#[inline(always)]
fn places(mut bits: u64, base: usize) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let at = (bits != 0).then(|| base + bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        at
    })
}
