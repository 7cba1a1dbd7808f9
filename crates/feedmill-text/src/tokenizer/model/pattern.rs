//! Splits a chunk into the words of byte-level BPE. The oldest patterns are written out as code.

use crate::tokenizer::split::Splitter;
use crate::tokenizer::unicode::{self, DIGIT, LETTER, NUMBER, SPACE};

pub enum Pattern {
    Gpt2,
    /// GPT-2's, after digits are split off one by one or in runs.
    Gpt2Digits {
        individual: bool,
    },
    /// Llama 3's, which takes up to three digits together, or Qwen's, which takes one.
    Llama {
        digits: usize,
    },
    /// Any whose steps need no backtracking.
    Compiled {
        splitter: Splitter,
        /// Whether a chunk that starts with a letter, which is no kana or later, is one word.
        whole_letters: bool,
    },
    /// The chunk is a word already.
    Whole,
}

const FIRST_KANA: char = '\u{3040}';

/// The class of a character that is no letter, number or whitespace.
const OTHER: u16 = 0;

#[inline]
fn class(c: char) -> u16 {
    unicode::flags(c) & (LETTER | NUMBER | SPACE)
}

/// The end of the run of `wanted` that starts at `from`.
#[inline]
fn run(text: &str, from: usize, wanted: u16) -> usize {
    text[from..].find(|c| class(c) != wanted).map_or(text.len(), |len| from + len)
}

impl Pattern {
    /// Hands over the words. For a pattern that is written out, a run of letters at the text's start
    /// must reach its end, as in any chunk.
    #[inline(always)]
    pub fn each_word(&self, text: &str, mut each: impl FnMut(&str)) {
        let is_whole = |first: char| {
            let may_be = match *self {
                Pattern::Compiled { whole_letters, .. } => whole_letters && first < FIRST_KANA,
                _ => true,
            };
            may_be && unicode::flags(first) & (LETTER | NUMBER | DIGIT) == LETTER
        };
        if text.strip_prefix(' ').unwrap_or(text).chars().next().is_some_and(is_whole) {
            each(text);
        } else {
            self.each_match(text, &mut each);
        }
    }

    fn each_match(&self, text: &str, mut each: &mut dyn FnMut(&str)) {
        match *self {
            Pattern::Whole => each(text),
            Pattern::Compiled { ref splitter, .. } => {
                splitter.each_word(text, &mut each).expect("only backtracking fails");
            }
            Pattern::Gpt2 => split(text, gpt2, each),
            Pattern::Llama { digits } => split(text, |text, c| llama(text, c, digits), each),
            Pattern::Gpt2Digits { individual } => {
                let stretch = |text: &str, first: char| {
                    let is_digit = unicode::is(first, DIGIT);
                    if is_digit && individual {
                        return first.len_utf8();
                    }
                    text.find(|c| unicode::is(c, DIGIT) != is_digit).unwrap_or(text.len())
                };
                split(text, stretch, |part| split(part, gpt2, &mut each));
            }
        }
    }
}

/// `measure` gets the rest of the text and its first character, and gives the next word's length.
#[inline]
fn split(mut text: &str, measure: impl Fn(&str, char) -> usize, mut each: impl FnMut(&str)) {
    while let Some(first) = text.chars().next() {
        let (word, rest) = text.split_at(measure(text, first));
        each(word);
        text = rest;
    }
}

fn contraction(text: &str, fold: impl Fn(char) -> char) -> Option<usize> {
    let mut letters = text.strip_prefix('\'')?.chars();
    let first = letters.next()?;
    match (fold(first), letters.next().map(&fold)) {
        ('s' | 't' | 'm' | 'd', _) => Some(1 + first.len_utf8()),
        ('r' | 'v', Some('e')) | ('l', Some('l')) => Some(3),
        _ => None,
    }
}

/// `\s+(?!\S)|\s+`, for a run of whitespace that ends at `end`.
fn whitespace(text: &str, end: usize) -> usize {
    let last = text.floor_char_boundary(end - 1);
    if end == text.len() || last == 0 { end } else { last }
}

#[inline]
fn gpt2(text: &str, first: char) -> usize {
    if let Some(len) = contraction(text, |c| c) {
        return len;
    }
    let skip = usize::from(first == ' ');
    match text[skip..].chars().next().map_or(SPACE, class) {
        SPACE => whitespace(text, run(text, 0, SPACE)),
        wanted => run(text, skip, wanted),
    }
}

#[inline]
fn llama(text: &str, first: char, digits: usize) -> usize {
    const LINE_ENDS: [char; 2] = ['\r', '\n'];
    // Case folding makes a long s an s.
    if let Some(len) = contraction(text, |c| if c == 'ſ' { 's' } else { c.to_ascii_lowercase() }) {
        return len;
    }
    let skip = first.len_utf8();
    match (class(first), text[skip..].chars().next().map(class)) {
        (LETTER, _) => run(text, skip, LETTER),
        (NUMBER, _) => {
            text.chars().take(digits).take_while(|&c| class(c) == NUMBER).map(char::len_utf8).sum()
        }
        (_, Some(LETTER)) if !LINE_ENDS.contains(&first) => run(text, skip, LETTER),
        (own, next) if own == OTHER || first == ' ' && next == Some(OTHER) => {
            text.len() - text[run(text, skip, OTHER)..].trim_start_matches(LINE_ENDS).len()
        }
        _ => {
            let end = run(text, skip, SPACE);
            text[..end].rfind(LINE_ENDS).map_or_else(|| whitespace(text, end), |at| at + 1)
        }
    }
}
