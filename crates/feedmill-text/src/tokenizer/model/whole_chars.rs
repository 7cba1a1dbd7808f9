//! Joins the bytes of a character at once, where merging them one by one must give the same.
//!
//! Beyond ASCII, most merges only put characters together. Say that a character's own merges have
//! ranks up to `r`. Until it is whole, no merge of a rank above `r` is the lowest. So if all merges
//! that take a part of it together with a neighbour rank above `r`, it does become whole. And if
//! all that take the whole of it do too, it makes no difference that it is whole from the start.

use super::byte_bpe::char_to_byte;
use super::merges::{GONE, Merge, NO_MERGE};

/// Stands for the byte beyond either end of a piece. UTF-8 never holds it.
const NOTHING: u8 = 0xFE;

pub struct WholeChars {
    /// By code point, the token of a character of two or three bytes, and its own highest rank.
    chars: Vec<Merge>,
    /// The lowest [`coarse`] rank that takes a part of a character across its edge. There is a row
    /// for each start of a character, and a column for the byte before it; and then a row for each
    /// byte after a character, and a column for its last.
    crossings: Vec<[u16; 256]>,
}

const STARTS: usize = 32 + 16 * 64;

/// The row for the start of a character. One of two bytes has only its first as a proper part.
#[inline(always)]
fn start_row(lead: u8, next: u8) -> usize {
    match lead {
        ..0xE0 => usize::from(lead % 32),
        _ => 32 + usize::from(lead % 16) * 64 + usize::from(next % 64),
    }
}

/// Ranks that differ may become equal, which only makes fewer characters whole.
#[inline(always)]
fn coarse(rank: u32) -> u16 {
    (rank / 4).try_into().unwrap_or(u16::MAX)
}

fn continues(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

/// The code point and the length of the character of two or three bytes that starts `bytes`.
#[inline(always)]
fn decode(bytes: &[u8]) -> Option<(usize, usize)> {
    let low = |byte: u8| usize::from(byte & 0x3F);
    match *bytes {
        [lead @ 0xC0..0xE0, last, ..] => Some((low(lead) << 6 | low(last), 2)),
        [lead @ 0xE0..0xF0, middle, last, ..] => {
            Some((low(lead & 0xF) << 12 | low(middle) << 6 | low(last), 3))
        }
        _ => None,
    }
}

/// The bytes of a token that has at most three and starts beyond ASCII, and their number.
fn few_bytes(token: &str) -> Option<([u8; 3], usize)> {
    let (mut bytes, mut len) = ([0; 3], 0);
    for c in token.chars() {
        *bytes.get_mut(len)? = char_to_byte(c).filter(|byte| !byte.is_ascii())?;
        len += 1;
    }
    (len > 0).then_some((bytes, len))
}

impl WholeChars {
    /// `alone` merges the bytes of a character: into one token, with the highest rank that it took.
    pub fn new(alone: impl Fn(&[u8]) -> Merge) -> WholeChars {
        let mut chars = vec![NO_MERGE; 1 << 16];
        for c in '\u{80}'..='\u{FFFF}' {
            chars[c as usize] = alone(c.encode_utf8(&mut [0; 3]).as_bytes());
        }
        WholeChars { chars, crossings: vec![[u16::MAX; 256]; STARTS + 256] }
    }

    /// Takes note of a merge of two tokens, which meet at these two bytes.
    pub fn note(&mut self, left: &str, right: &str, [last, first]: [u8; 2], rank: u32) {
        if continues(first) {
            return;
        }
        let [left, right] = [left, right].map(few_bytes);
        for (bytes, len) in [left, right].into_iter().flatten() {
            if let Some((c, _)) = decode(&bytes[..len]).filter(|&(_, whole)| whole == len)
                && rank <= self.chars[c].rank
            {
                self.chars[c] = NO_MERGE;
            }
        }
        if left.is_some_and(|(bytes, len)| bytes[..len].iter().all(|&byte| continues(byte))) {
            self.note_ending(last, first, rank);
        }
        let seconds = match right {
            Some((_, 1)) => 0x80..=0xBF,
            Some(([0xE0..=0xFF, next, _], 2)) => next..=next,
            _ => return,
        };
        seconds.for_each(|next| self.lower(start_row(first, next), last, rank));
    }

    /// Takes note of a merge of a character's end with what follows it.
    pub fn note_ending(&mut self, last: u8, first: u8, rank: u32) {
        self.lower(STARTS + usize::from(first), last, rank);
    }

    fn lower(&mut self, row: usize, column: u8, rank: u32) {
        let lowest = &mut self.crossings[row][usize::from(column)];
        *lowest = coarse(rank).min(*lowest);
    }

    /// `ids` are those of the bytes of a `piece` of UTF-8. Moves its symbols to their start, and
    /// returns how many there are. The rest become [`GONE`].
    #[inline(always)]
    pub fn join(&self, piece: &[u8], ids: &mut [u32]) -> usize {
        let (mut at, mut count) = (0, 0);
        while at < piece.len() {
            let (mut id, mut step) = (ids[at], 1);
            if let Some((c, len)) = decode(&piece[at..]) {
                let byte = |at: usize| usize::from(piece.get(at).copied().unwrap_or(NOTHING));
                let before =
                    self.crossings[start_row(piece[at], piece[at + 1])][byte(at.wrapping_sub(1))];
                let after = self.crossings[STARTS + byte(at + len)][byte(at + len - 1)];
                if coarse(self.chars[c].rank) < before.min(after) {
                    (id, step) = (self.chars[c].id, len);
                }
            }
            ids[count] = id;
            (at, count) = (at + step, count + 1);
        }
        ids[count..].fill(GONE);
        count
    }
}
