//! Splits text into sentences by rule.
//!
//! The rules are ours because they decide the batches, and so may not move with a crate's patch
//! releases, and for speed: `sentencex` splits 80 MB a second, which is several times slower than
//! tokenizing.

use std::ops::Range;

use feedmill_core::random::GOLDEN;
use feedmill_core::simd::widest;
use wide::u8x16;

use crate::bytes::{bits, within};

/// Appends the byte range of each sentence of `text`, without the white space around it.
///
/// A sentence ends at `.`, `!`, `?` or their like in other scripts, with any closing quotes, unless
/// the dot belongs to an abbreviation or a lower-case word follows. A line break ends a sentence too,
/// unless it merely wraps a sentence.
pub fn split(text: &str, sentences: &mut Vec<Range<usize>>) {
    widest(
        #[inline(always)]
        || find_ends(text, sentences),
    );
}

#[inline(always)]
fn find_ends(text: &str, sentences: &mut Vec<Range<usize>>) {
    let first_letter = text.chars().find(|c| c.is_alphabetic());
    let cased = !first_letter.is_some_and(char::is_lowercase);
    let mut start = skip_space(text, 0);
    for_each_candidate(
        text.as_bytes(),
        #[inline(always)]
        |at| {
            if at >= start
                && let Some(end) = usual_end(text.as_bytes(), start, at)
                    .unwrap_or_else(|| sentence_end(text, start, at, cased))
            {
                sentences.push(start..end);
                start = skip_space(text, end);
            }
        },
    );
    if start < text.len() {
        sentences.push(start..text.trim_end().len());
    }
}

/// Calls `visit` on each byte that may start a line break or a terminator.
#[inline(always)]
fn for_each_candidate(bytes: &[u8], mut visit: impl FnMut(usize)) {
    let (blocks, rest) = bytes.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        let mut found = bits(block, |bytes| {
            let is = |byte| bytes.simd_eq(u8x16::splat(byte));
            // Of the lead bytes, these leave out Latin, Greek, Cyrillic, Han and Hangul.
            is(b'.') | is(b'!') | is(b'?') | is(b'\n') | within(bytes, 0xd6, 0xe3) | is(0xef)
        });
        while found != 0 {
            visit(index * 64 + found.trailing_zeros() as usize);
            found &= found - 1;
        }
    }
}

/// What [`sentence_end`] gives, if a glance at the ASCII around `at` is enough to tell.
#[inline(always)]
fn usual_end(bytes: &[u8], start: usize, at: usize) -> Option<Option<usize>> {
    let (before, &[mark, first, second, third]) = (&bytes[start..at], bytes[at..].first_chunk()?);
    let is_gap = |byte| matches!(byte, b' ' | b'\n');
    let following = if is_gap(second) { third } else { second };
    if mark == b'.' && is_gap(first) && following.is_ascii_uppercase() {
        return is_no_abbreviation(before.last_chunk()?).then_some(Some(at + 1));
    }
    let goes_on = match mark {
        b'.' => first.is_ascii_alphanumeric(),
        b'\n' => {
            first.is_ascii_lowercase()
                && before.last().is_some_and(|&last| last.is_ascii_alphanumeric() || last == b',')
        }
        // Dashes, quotes and the like, of which only the ellipsis is a terminator.
        0xe2 => second != 0xa6,
        _ => false,
    };
    goes_on.then_some(None)
}

/// Whether the word that `tail` ends with is certainly no abbreviation.
#[inline(always)]
fn is_no_abbreviation(tail: &[u8; 8]) -> bool {
    let word = u64::from_le_bytes(*tail);
    let bytes = u8x16::from_array(u128::from(word).to_le_bytes());
    let in_word = within(bytes | u8x16::splat(0x20), b'a', b'z') | within(bytes, b'0', b'9');
    let length = (in_word.to_bitmask() as u8).leading_ones();
    let lower = (word | 0x2020_2020_2020_2020).unbounded_shr(64 - 8 * length);
    (bytes.to_bitmask() == 0) & (length != 1) & !ABBREVIATED[sieve_place(lower)]
}

/// Abbreviations that never end a sentence.
const TITLES: &str = "mr mrs ms dr prof messrs mme mlle rev hon sen rep gov pres gen col capt lt \
                      lieut sgt maj adm mt vs cf viz sra bzw";
/// Abbreviations that end a sentence unless a number follows.
const BEFORE_NUMBERS: &str = "no nos nr art sec fig figs vol pp ch op ca eq approx jan feb mar \
                              apr jun jul aug sep sept oct nov dec";
/// Abbreviations that end a sentence only before a word that often starts a sentence.
const SELDOM_LAST: &str = "st jr sr inc ltd co corp bros etc al dept univ ave ft esq ph ed eds usw";
/// Words that, with a capital, are far likelier to start a sentence than to be part of a name.
const FIRST_WORDS: &[&str] = &[
    "A", "After", "An", "And", "As", "At", "But", "By", "For", "He", "Her", "His", "However", "I",
    "If", "In", "It", "Its", "On", "She", "That", "The", "Their", "Then", "There", "These", "They",
    "This", "We", "When", "You",
];

/// A filter by hash: true for each abbreviation, and for the few other words that collide with one.
static ABBREVIATED: [bool; 1 << 12] = {
    let (mut sieve, lists) = ([false; 1 << 12], [TITLES, BEFORE_NUMBERS, SELDOM_LAST]);
    let mut list = 0;
    while list < lists.len() {
        let (bytes, mut word) = (lists[list].as_bytes(), 0);
        let mut at = bytes.len();
        while at > 0 {
            at -= 1;
            word = if bytes[at] == b' ' { 0 } else { word << 8 | bytes[at] as u64 };
            sieve[sieve_place(word)] |= at == 0 || bytes[at - 1] == b' ';
        }
        list += 1;
    }
    sieve
};

/// The index in [`ABBREVIATED`] of a word, whose bytes `word` holds from the lowest up.
#[inline(always)]
const fn sieve_place(word: u64) -> usize {
    (word.wrapping_mul(GOLDEN) >> 52) as usize
}

/// Where the sentence from `start` ends, if the character at `at` ends it.
#[inline(never)]
fn sentence_end(text: &str, start: usize, at: usize, cased: bool) -> Option<usize> {
    let mark = text[at..].chars().next()?;
    if mark == '\n' {
        let (line, next) = (text[start..at].trim_end(), skip_space(text, at));
        let wraps = text[next..].starts_with(char::is_lowercase)
            && !line.trim_end_matches(is_closer).ends_with(is_terminator)
            && !text[at + 1..next].contains('\n');
        return (!wraps).then_some(start + line.len());
    }
    // A run of terminators is judged once, at its last.
    let after = &text[at + mark.len_utf8()..];
    if !is_terminator(mark) || after.starts_with(is_terminator) {
        return None;
    }
    let end = text.len() - after.trim_start_matches(is_closer).len();
    if ends_without_space(mark) {
        // 「…。」と言った goes on after its quotation.
        return (!text[end..].starts_with(['と', 'っ']) || after.len() == text.len() - end)
            .then_some(end);
    }
    let next = skip_space(text, end);
    let following = text[next..].trim_start_matches(is_opener);
    let first = following.chars().next()?;
    if next == end || (cased && first.is_lowercase()) || matches!(first, '.' | ',' | ';') {
        return None;
    }
    (mark != '.' || dot_ends(&text[start..at], following)).then_some(end)
}

/// Whether a dot between `before` and `following` is a full stop.
fn dot_ends(before: &str, following: &str) -> bool {
    // No abbreviation is longer than this, and the bound keeps the split linear in time.
    let tail = &before[before.floor_char_boundary(before.len().saturating_sub(8))..];
    let word = &tail[tail.trim_end_matches(char::is_alphanumeric).len()..];
    if word.is_empty() || word.len() > 6 {
        return true;
    }
    if word.len() == before.len() && word.bytes().all(|byte| byte.is_ascii_digit()) {
        return false; // The number of a list's item.
    }
    let mut lower = [0; 8];
    lower[..word.len()].copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    let may_be = ABBREVIATED[sieve_place(u64::from_le_bytes(lower))];
    let is_word = |other: &[u8]| *other == lower[..word.len()];
    let is_in = |list: &str| may_be && list.as_bytes().split(|&byte| byte == b' ').any(is_word);
    let letter =
        word.chars().count() == 1 && word.chars().all(|c| c.is_lowercase() || c.is_uppercase());
    if letter || is_in(SELDOM_LAST) {
        opens_sentences(following)
    } else if is_in(BEFORE_NUMBERS) {
        !following.starts_with(|c: char| c.is_ascii_digit())
    } else {
        !is_in(TITLES)
    }
}

/// Whether `text` starts with one of the [`FIRST_WORDS`].
fn opens_sentences(text: &str) -> bool {
    let length = text.bytes().take(9).take_while(u8::is_ascii_alphabetic).count();
    FIRST_WORDS.contains(&&text[..length]) && !text[length..].starts_with('.')
}

#[inline(always)]
fn skip_space(text: &str, from: usize) -> usize {
    if let [b' ', b'!'..=b'~', ..] = text.as_bytes()[from..] {
        return from + 1;
    }
    text.len() - text[from..].trim_start().len()
}

fn is_terminator(c: char) -> bool {
    matches!(c, '.' | '!' | '?' | '…' | '؟' | '۔' | '։' | '។' | '။' | '།') || ends_without_space(c)
}

/// Terminators that need no white space after them.
fn ends_without_space(c: char) -> bool {
    matches!(c, '。' | '！' | '？' | '｡' | '।' | '॥' | '።')
}

fn is_closer(c: char) -> bool {
    matches!(c, '"' | '\'' | ')' | ']' | '”' | '’' | '»' | '」' | '』' | '）' | '】' | '》')
}

fn is_opener(c: char) -> bool {
    matches!(c, '"' | '\'' | '(' | '[' | '“' | '‘' | '«' | '¿' | '¡')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn sentences(text: &str) -> Vec<&str> {
        let mut ranges = Vec::new();
        super::split(text, &mut ranges);
        ranges.into_iter().map(|range| &text[range]).collect()
    }

    #[test]
    fn sentences_end_where_a_reader_would_end_them() {
        for marked in [
            "Dr. Lee met Mr. J. K. Ray at 3 p.m. on Jan. 5. |It cost 3.50 euros. |Really?! |Yes.",
            "She left the U.S. |The U.S. Army stayed, e.g. in Vol. 2 of St. Louis lore.",
            "“Stop!” he said. |“Why?” |He said no. |Nobody knew... |(It rained.) |Fine",
            "A title\n\n|1. First item\n|A line that is\nwrapped.\n|lower case after a stop",
            "it was late. |we met dr. who. |the end.",
            "今天下雨。|他说：“走吧！”|好吗？|「はい。」と言った。",
            "यह पहला है। |यह दूसरा है। |Это А. С. Пушкин. |ما هذا؟ |كتاب.",
        ] {
            let expected: Vec<_> = marked.split('|').map(str::trim).collect();
            assert_eq!(sentences(&marked.replace('|', "")), expected);
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Config::default() })]

        #[test]
        fn a_glance_agrees_with_the_rules(
            text in "(Mr|approx|FIG|ph|a|B|12|sentence|é|—|…|”|,|[.]|[.] |[.]\n\n| |\n){0,30}",
            cased: bool,
        ) {
            for (at, _) in text.char_indices() {
                if let Some(end) = super::usual_end(text.as_bytes(), 0, at) {
                    prop_assert_eq!(end, super::sentence_end(&text, 0, at, cased));
                }
            }
        }

        #[test]
        fn only_white_space_is_lost(text in "[aB1é .!?\n\r\"。」と…\u{a0}\u{2003}]{0,60}") {
            let bare = |text: &str| text.replace(char::is_whitespace, "");
            let parts = sentences(&text);
            prop_assert!(parts.iter().all(|part| !part.is_empty() && part.trim() == *part));
            prop_assert_eq!(bare(&parts.concat()), bare(&text));
        }
    }
}
