//! The regular expressions of byte-level BPE, written out as code.

use crate::tokenizer::unicode::{self, DIGIT, LETTER, NUMBER, SPACE};

/// The pattern that `ByteLevel` has built in.
pub const GPT2: &str =
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
pub const LLAMA3: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
pub const QWEN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

#[derive(Clone, Copy)]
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
}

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
    /// Hands over the matches, which cover the text. A run of letters at its start must reach its
    /// end, as in any chunk.
    #[inline(always)]
    pub fn each_word(self, text: &str, mut each: impl FnMut(&str)) {
        let first = text.strip_prefix(' ').unwrap_or(text).chars().next();
        if first.is_some_and(|c| unicode::flags(c) & (LETTER | NUMBER | DIGIT) == LETTER) {
            each(text);
        } else {
            self.each_match(text, &mut each);
        }
    }

    fn each_match(self, text: &str, mut each: &mut dyn FnMut(&str)) {
        match self {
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
