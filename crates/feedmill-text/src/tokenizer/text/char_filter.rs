//! Finds the next of a set of characters that are rare in most texts, without decoding the others.

use crate::bytes::{bits, within};

/// A set of characters. It always holds those of four bytes, and never printable ASCII.
pub struct CharFilter {
    /// Chosen by a character's first two bytes, with a bit for each third. One of two bytes has
    /// all the bits of its entry, and one of a single byte all those of its entries.
    entries: Box<[u64; 128 * 64]>,
}

/// The control characters and the first bytes of longer ones all differ in their low seven bits.
#[inline(always)]
fn entry(first: u8, second: u8) -> usize {
    usize::from(first % 128) * 64 + usize::from(second % 64)
}

impl Default for CharFilter {
    fn default() -> CharFilter {
        let mut entries = Box::new([0; 128 * 64]);
        entries[entry(0xF0, 0)..entry(0xF5, 0)].fill(u64::MAX);
        CharFilter { entries }
    }
}

impl CharFilter {
    /// Adds the character that `bytes` spell, unless it is printable ASCII.
    pub fn insert(&mut self, bytes: &[u8]) {
        match *bytes {
            [byte @ (..b' ' | 0x7F)] => self.entries[entry(byte, 0)..][..64].fill(u64::MAX),
            [first, second] => self.entries[entry(first, second)] = u64::MAX,
            [first, second, third] => self.entries[entry(first, second)] |= 1 << (third % 64),
            _ => {}
        }
    }

    /// Where the first character of the set starts, from `at` on; or else the text's length.
    #[inline]
    pub fn find(&self, text: &str, mut at: usize) -> usize {
        let text = text.as_bytes();
        while at < text.len() {
            let found = match text[at..].first_chunk() {
                Some(window) => self.find_in(window),
                None => {
                    let mut window = [b' '; 66];
                    window[..text.len() - at].copy_from_slice(&text[at..]);
                    self.find_in(&window)
                }
            };
            if let Some(offset) = found {
                return at + offset;
            }
            at += 64;
        }
        text.len()
    }

    #[inline(always)]
    fn find_in(&self, window: &[u8; 66]) -> Option<usize> {
        let block = window.first_chunk().expect("it is shorter");
        let mut starts =
            bits(block, |bytes| !within(bytes, b' ', b'~') & !within(bytes, 0x80, 0xBF));
        while starts != 0 {
            let at = starts.trailing_zeros() as usize % 64;
            if self.entries[entry(window[at], window[at + 1])] >> (window[at + 2] % 64) & 1 == 1 {
                return Some(at);
            }
            starts &= starts - 1;
        }
        None
    }
}
