//! Finds the leftmost, longest of a set of strings in a text.

use memchr::memmem::Finder;

use crate::tokenizer::trie::Trie;

/// With more different first bytes than this, every byte of the text is tried.
const MOST_HEADS: usize = 8;

pub struct Matcher {
    trie: Trie,
    /// For each first byte, the start that all its strings share. A match can begin only at one of
    /// these, and vector searches find them.
    heads: Vec<Finder<'static>>,
}

pub struct StringMatch {
    pub start: usize,
    pub end: usize,
    pub value: u32,
}

impl Matcher {
    /// Gives `None` if there is nothing to find.
    pub fn new(mut entries: Vec<(&str, u32)>) -> Result<Option<Self>, String> {
        entries.retain(|(key, _)| !key.is_empty());
        if entries.is_empty() {
            return Ok(None);
        }
        entries.sort_unstable();
        let groups = entries.chunk_by(|a, b| a.0.as_bytes()[0] == b.0.as_bytes()[0]);
        let mut heads: Vec<_> = groups
            .map(|group| {
                let (first, last) = (group[0].0.as_bytes(), group[group.len() - 1].0.as_bytes());
                let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
                Finder::new(&first[..shared]).into_owned()
            })
            .collect();
        if heads.len() > MOST_HEADS {
            heads.clear();
        }
        Ok(Some(Matcher { trie: Trie::new(entries)?, heads }))
    }

    pub fn search<'a>(&'a self, text: &'a str) -> Search<'a> {
        Search { matcher: self, text: text.as_bytes(), next: [None; MOST_HEADS] }
    }

    /// The length and value of the longest string that starts `text`.
    #[inline]
    pub fn at_start(&self, text: &[u8]) -> Option<(usize, u32)> {
        self.trie.longest(self.trie.root(), text)
    }
}

/// A pass over one text.
pub struct Search<'a> {
    matcher: &'a Matcher,
    text: &'a [u8],
    /// Where each head was last found, so that no byte is searched twice for it.
    next: [Option<usize>; MOST_HEADS],
}

impl Search<'_> {
    /// The first match that starts at `start` or later. `start` must not decrease between calls.
    pub fn find(&mut self, mut start: usize) -> Option<StringMatch> {
        let text = self.text;
        while start < text.len() {
            let heads = self.matcher.heads.iter().zip(&mut self.next).map(|(head, next)| {
                let search = || head.find(&text[start..]).map_or(text.len(), |at| start + at);
                *next.insert(next.filter(|&at| at >= start).unwrap_or_else(search))
            });
            start = heads.min().unwrap_or(start);
            if let Some((len, value)) = self.matcher.at_start(&text[start..]) {
                return Some(StringMatch { start, end: start + len, value });
            }
            start += 1;
        }
        None
    }
}
