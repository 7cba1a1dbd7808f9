//! Keeps the control tokens that a message spells out from becoming tokens.
//!
//! Each gets a [`MARK`] after its first character, before the template sees the text. So whatever
//! still reads as a control token in the rendered text is the template's own. A mark that the
//! message itself holds is doubled.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use feedmill_core::{Error, Result};
use feedmill_text::tokenizer::Tokenizer;

use crate::continuation::ids_of;

/// A noncharacter, which Unicode sets aside for such use.
pub const MARK: char = '\u{FDD0}';

/// The first of its bytes.
const MARK_BYTE: u8 = 0xEF;

/// Data sets write reasoning into the answer between these, and templates look for them there.
pub const THINK_TAGS: [&str; 2] = ["<think>", "</think>"];

/// And likewise calls, for a model whose tokenizer takes these for ordinary text.
const CALL_TAGS: [&str; 2] = ["<tool_call>", "</tool_call>"];

/// The longest tag that is looked up in the vocabulary.
const LONGEST_TAG: usize = 64;

fn matcher(patterns: &[String]) -> Result<AhoCorasick> {
    let built = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(patterns);
    built.map_err(|error| Error::recipe(format!("the tokenizer has too many tokens: {error}")))
}

/// The special tokens, and the other added tokens that a template writes.
pub struct ControlTokens {
    pub ids: Vec<u32>,
    spellings: Vec<String>,
    matcher: AhoCorasick,
}

/// A control token in a text.
#[derive(Clone)]
pub struct Found {
    pub id: u32,
    pub at: Range<usize>,
}

impl ControlTokens {
    pub fn new<'a>(
        tokenizer: &Tokenizer,
        sources: impl Iterator<Item = &'a str>,
    ) -> Result<ControlTokens> {
        let mut ids = tokenizer.special().all.clone();
        for tag in sources.flat_map(tags) {
            // An ordinary piece of the vocabulary would not stay whole between letters.
            if let Some(id) = tokenizer.token_to_id(tag).filter(|id| !ids.contains(id))
                && ids_of(tokenizer, &format!("a{tag}a"))?.contains(&id)
            {
                ids.push(id);
            }
        }
        let spelling = |id: &u32| tokenizer.id_to_token(*id).unwrap_or("").trim_start_matches('▁');
        ids.retain(|id| !spelling(id).trim().is_empty());
        let spellings: Vec<_> = ids.iter().map(|id| spelling(id).to_owned()).collect();
        Ok(ControlTokens { ids, matcher: matcher(&spellings)?, spellings })
    }

    /// The control tokens in `text` that have no mark.
    pub fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Found> + 'a {
        let is_marked = |at: &Range<usize>| {
            text[at.end..].starts_with(MARK) && text[at.clone()].chars().nth(1).is_none()
        };
        let found = self.matcher.find_iter(text);
        let found = found.map(|found| Found { id: self.ids[found.pattern()], at: found.range() });
        found.filter(move |found| !is_marked(&found.at))
    }
}

/// What may be a tag in a template's source, such as `<tool_call>` or `[INST]`.
fn tags(source: &str) -> impl Iterator<Item = &str> {
    let tag = |(at, opener): (usize, &str)| {
        let closer = if opener == "<" { b'>' } else { b']' };
        let length = source[at..].bytes().take(LONGEST_TAG).position(|byte| byte == closer)?;
        Some(&source[at..=at + length])
    };
    let is_named =
        |tag: &&str| tag.len() > 3 && tag.contains(|it: char| it.is_alphabetic() || it == '|');
    source.match_indices(['<', '[']).filter_map(tag).filter(is_named)
}

/// Puts the marks into the texts of messages.
pub struct Marker {
    matcher: AhoCorasick,
    /// For each pattern, whether it is a control token, and whether an answer may hold it.
    kinds: Vec<(bool, bool)>,
    /// The bytes that the patterns start with, if there are at most two.
    openers: Option<[u8; 2]>,
}

impl Marker {
    /// Marks the `control` tokens, and the `cues` of a template that has plain text for them.
    pub fn new(control: &ControlTokens, tokenizer: &Tokenizer, cues: &[&str]) -> Result<Marker> {
        let kind = |(spelling, &id): (&String, &u32)| {
            let is_call_tag = CALL_TAGS.contains(&&**spelling) && !tokenizer.special().contains(id);
            (true, is_call_tag || THINK_TAGS.contains(&&**spelling))
        };
        let mut kinds: Vec<_> = control.spellings.iter().zip(&control.ids).map(kind).collect();
        let mut patterns = control.spellings.clone();
        let plain = cues.iter().filter(|cue| control.find(cue).next().is_none());
        patterns.extend(plain.map(|cue| cue.to_string()));
        kinds.resize(patterns.len(), (false, false));
        let firsts = BTreeSet::from_iter(patterns.iter().map(|it| it.bytes().next()));
        let openers = match Vec::from_iter(firsts)[..] {
            [Some(only)] => Some([only; 2]),
            [Some(one), Some(other)] => Some([one, other]),
            _ => None,
        };
        Ok(Marker { matcher: matcher(&patterns)?, kinds, openers })
    }

    /// The text with its marks. Each control token in it is counted in `spelt`.
    pub fn mark<'a>(&self, text: &'a str, is_answer: bool, spelt: &mut u64) -> Cow<'a, str> {
        let lacks = |[one, other]: [u8; 2]| {
            memchr::memchr3(MARK_BYTE, one, other, text.as_bytes()).is_none()
        };
        if self.openers.is_some_and(lacks) {
            return Cow::Borrowed(text);
        }
        let text = match has_mark(text) {
            true => Cow::Owned(text.replace(MARK, &String::from_iter([MARK; 2]))),
            false => Cow::Borrowed(text),
        };
        let (mut marked, mut done, mut from) = (String::new(), 0, 0);
        while let Some(found) = self.matcher.find(&text[from..]) {
            let (is_token, may_be_said) = self.kinds[found.pattern()];
            from = text.ceil_char_boundary(from + found.start() + 1);
            if !(is_answer && may_be_said) {
                *spelt += u64::from(is_token);
                marked += &text[std::mem::replace(&mut done, from)..from];
                marked.push(MARK);
            }
        }
        if done == 0 { text } else { Cow::Owned(marked + &text[done..]) }
    }
}

pub fn has_mark(text: &str) -> bool {
    // Hardly any text has the first byte, and a search for one byte is the fastest.
    memchr::memchr(MARK_BYTE, text.as_bytes()).is_some() && text.contains(MARK)
}

/// The text as the messages had it.
pub fn unmarked(text: &str) -> String {
    let pair = String::from_iter([MARK; 2]);
    text.split(&pair).map(|part| part.replace(MARK, "")).collect::<Vec<_>>().join(&pair[..3])
}
