//! Splits text into words at white space, exactly as Python's `str.split()` does.

use feedmill_core::simd::widest;

use crate::bytes::{bits, within};

/// The bytes that are classified at a time, a bit for each.
const BLOCK: usize = 64;

/// The most words that are handed over at a time.
pub(super) const RUN: usize = 256;

/// Where a word starts and ends.
pub(super) type WordBounds = [usize; 2];

/// The words of `text`: what lies between Unicode white space and the separators U+001C to U+001F.
pub fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    each_run(text, |run| words.extend(run.iter().map(|&[start, end]| &text[start..end])));
    words
}

/// Passes the words of `text` to `visit`, in order, up to [`RUN`] at a time.
pub(super) fn each_run(text: &str, visit: impl FnMut(&[WordBounds])) {
    widest(
        #[inline(always)]
        || scan(text, visit),
    );
}

#[inline(always)]
fn scan(text: &str, mut visit: impl FnMut(&[WordBounds])) {
    let (blocks, rest) = text.as_bytes().as_chunks::<BLOCK>();
    // The spaces after the text end its last word.
    let mut last = [b' '; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    let (mut edges, mut found) = ([0; 2 * RUN], 0);
    let (mut after_space, mut overhang) = (1, 0);
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        let offset = number * BLOCK;
        let wide = wide_spaces(text, offset, block) | overhang;
        let spaces = bits(block, |bytes| within(bytes, 0x09, 0x0D) | within(bytes, 0x1C, 0x20));
        let spaces = spaces | wide as u64;
        let changes = spaces ^ (spaces << 1 | after_space);
        (after_space, overhang) = (spaces >> 63, wide >> BLOCK);
        found += list_bits(changes, offset, &mut edges[found..found + BLOCK]);
        if found > edges.len() - BLOCK || number == blocks.len() {
            visit(edges[..found].as_chunks().0);
            (edges[0], found) = (edges[found.saturating_sub(1)], found % 2);
        }
    }
}

/// A bit for each byte of the spaces beyond ASCII that start in `block`. They may reach past it.
#[inline(always)]
fn wide_spaces(text: &str, offset: usize, block: &[u8; BLOCK]) -> u128 {
    let mut leads = bits(block, |bytes| within(bytes, 0xC2, 0xC2) | within(bytes, 0xE1, 0xE3));
    let mut spaces = 0;
    while leads != 0 {
        let at = leads.trailing_zeros() as usize;
        if let Some(space) = text[offset + at..].chars().next().filter(|c| c.is_whitespace()) {
            spaces |= ((1 << space.len_utf8()) - 1) << at;
        }
        leads &= leads - 1;
    }
    spaces
}

/// For each byte, the places of its set bits.
static PLACES: [[usize; 8]; 256] = {
    let (mut places, mut byte) = ([[0; 8]; 256], 0);
    while byte < places.len() {
        let (mut bits, mut at) = (byte, 0);
        while bits != 0 {
            places[byte][at] = bits.trailing_zeros() as usize;
            (bits, at) = (bits & (bits - 1), at + 1);
        }
        byte += 1;
    }
    places
};

/// Writes the place of each set bit to `out`, and returns how many there are.
///
/// It writes eight places for each byte, however many count, so that nothing branches on the text.
#[inline(always)]
fn list_bits(bits: u64, offset: usize, out: &mut [usize]) -> usize {
    let mut count = 0;
    for (at, byte) in bits.to_le_bytes().into_iter().enumerate() {
        let places = PLACES[usize::from(byte)].map(|place| offset + 8 * at + place);
        out[count..count + 8].copy_from_slice(&places);
        count += byte.count_ones() as usize;
    }
    count
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn plain(text: &str) -> Vec<&str> {
        let is_space = |c: char| c.is_whitespace() || ('\x1C'..='\x1F').contains(&c);
        text.split(is_space).filter(|word| !word.is_empty()).collect()
    }

    #[test]
    fn every_character_splits_as_the_plain_rule_says() {
        let text: String = ('\0'..=char::MAX).flat_map(|c| [c, 'a']).collect();
        assert!(words(&text) == plain(&text));
    }

    proptest! {
        #[test]
        fn spaces_are_found_across_blocks_and_runs(text in "[ab \n\u{A0}\u{3000}’é猫]{0,1500}") {
            prop_assert_eq!(words(&text), plain(&text));
        }
    }
}
