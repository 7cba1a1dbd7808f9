//! Splits text into sentences by rule.
//!
//! The rules are ours because they decide the batches, and so may not move with a crate's patch
//! releases, and for speed: on English they split 1,100 MB a second where `sentencex` splits 80,
//! which is several times slower than tokenizing.

use std::ops::Range;

use wide::u8x16;

/// Appends the byte range of each sentence of `text`, without the white space around it.
///
/// A sentence ends at `.`, `!`, `?` or their like in other scripts, with any closing quotes, unless
/// the dot belongs to an abbreviation or a lower-case word follows. A line break ends one too,
/// unless it merely wraps a sentence.
pub fn split(text: &str, sentences: &mut Vec<Range<usize>>) {
    let first_letter = text.chars().find(|c| c.is_alphabetic());
    let cased = !first_letter.is_some_and(char::is_lowercase);
    let mut start = skip_space(text, 0);
    for_each_candidate(text.as_bytes(), |at| {
        if at >= start
            && let Some(end) = sentence_end(text, start, at, cased)
        {
            sentences.push(start..end);
            start = skip_space(text, end);
        }
    });
    if start < text.len() {
        sentences.push(start..text.trim_end().len());
    }
}

/// Calls `visit` on each byte that may start a line break or a terminator.
fn for_each_candidate(bytes: &[u8], mut visit: impl FnMut(usize)) {
    let (chunks, rest) = bytes.as_chunks::<16>();
    let mut last = [0; 16];
    last[..rest.len()].copy_from_slice(rest);
    for (index, chunk) in chunks.iter().chain([&last]).enumerate() {
        let chunk = u8x16::from_array(*chunk);
        let is = |byte| chunk.simd_eq(u8x16::splat(byte));
        // Of the lead bytes, these leave out Latin, Greek, Cyrillic, Han and Hangul.
        let leads = chunk.max(u8x16::splat(0xd6)).min(u8x16::splat(0xe3)).simd_eq(chunk) | is(0xef);
        let mut found = (is(b'.') | is(b'!') | is(b'?') | is(b'\n') | leads).to_bitmask();
        while found != 0 {
            visit(index * 16 + found.trailing_zeros() as usize);
            found &= found - 1;
        }
    }
}

/// Where the sentence from `start` ends, if the character at `at` ends it.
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
    let mut lower = [0; 6];
    let lower = &mut lower[..word.len()];
    lower.copy_from_slice(word.as_bytes());
    lower.make_ascii_lowercase();
    let letter =
        word.chars().count() == 1 && word.chars().all(|c| c.is_lowercase() || c.is_uppercase());
    match &*lower {
        b"mr" | b"mrs" | b"ms" | b"dr" | b"prof" | b"messrs" | b"mme" | b"mlle" | b"rev"
        | b"hon" | b"sen" | b"rep" | b"gov" | b"pres" | b"gen" | b"col" | b"capt" | b"lt"
        | b"lieut" | b"sgt" | b"maj" | b"adm" | b"mt" | b"vs" | b"cf" | b"viz" | b"sra"
        | b"bzw" => false,
        b"no" | b"nos" | b"nr" | b"art" | b"sec" | b"fig" | b"figs" | b"vol" | b"pp" | b"ch"
        | b"op" | b"ca" | b"eq" | b"approx" | b"jan" | b"feb" | b"mar" | b"apr" | b"jun"
        | b"jul" | b"aug" | b"sep" | b"sept" | b"oct" | b"nov" | b"dec" => {
            !following.starts_with(|c: char| c.is_ascii_digit())
        }
        b"st" | b"jr" | b"sr" | b"inc" | b"ltd" | b"co" | b"corp" | b"bros" | b"etc" | b"al"
        | b"dept" | b"univ" | b"ave" | b"ft" | b"esq" | b"ph" | b"ed" | b"eds" | b"usw" => {
            opens_sentences(following)
        }
        _ => !letter || opens_sentences(following),
    }
}

/// Whether `text` starts with a word that, in capitals, is far likelier a new sentence than a name.
fn opens_sentences(text: &str) -> bool {
    let length = text.bytes().take(9).take_while(u8::is_ascii_alphabetic).count();
    let common = matches!(
        &text[..length],
        "A" | "After"
            | "An"
            | "And"
            | "As"
            | "At"
            | "But"
            | "By"
            | "For"
            | "He"
            | "Her"
            | "His"
            | "However"
            | "I"
            | "If"
            | "In"
            | "It"
            | "Its"
            | "On"
            | "She"
            | "That"
            | "The"
            | "Their"
            | "Then"
            | "There"
            | "These"
            | "They"
            | "This"
            | "We"
            | "When"
            | "You"
    );
    common && !text[length..].starts_with('.')
}

fn skip_space(text: &str, from: usize) -> usize {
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
        fn only_white_space_is_lost(text in "[aB1é .!?\n\r\"。」と…\u{a0}\u{2003}]{0,60}") {
            let bare = |text: &str| text.replace(char::is_whitespace, "");
            let parts = sentences(&text);
            prop_assert!(parts.iter().all(|part| !part.is_empty() && part.trim() == *part));
            prop_assert_eq!(bare(&parts.concat()), bare(&text));
        }
    }
}
