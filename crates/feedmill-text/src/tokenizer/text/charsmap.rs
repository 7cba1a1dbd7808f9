//! SentencePiece's precompiled character map: a Darts-clone trie, then the replacement strings.

use smallvec::SmallVec;
use unicode_segmentation::GraphemeCursor;

use super::char_filter::CharFilter;
use super::{Rewriter, is_plain};

type CharBytes = SmallVec<[u8; 3]>;

#[derive(Default)]
pub struct Charsmap {
    units: Vec<u32>,
    /// The replacement strings, each ending with a NUL.
    replacements: String,
    /// Whether some key could match within printable ASCII, which then cannot be skipped.
    pub(super) maps_plain_text: bool,
    /// Has the first or the second character of each key, if a filter can.
    filter: Option<CharFilter>,
}

fn offset(unit: u32) -> usize {
    ((unit >> 10) << ((unit & 1 << 9) >> 6)) as usize
}

impl Charsmap {
    /// An empty blob maps nothing.
    pub fn new(blob: &[u8]) -> Result<Self, String> {
        if blob.is_empty() {
            return Ok(Charsmap::default());
        }
        let parse = || {
            let (size, rest) = blob.split_first_chunk()?;
            let (trie, strings) = rest.split_at_checked(u32::from_le_bytes(*size) as usize)?;
            let units = trie.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit)).collect();
            let replacements = std::str::from_utf8(strings).ok()?.to_owned();
            Some(Charsmap { units, replacements, ..Charsmap::default() })
        };
        let mut map = parse().ok_or("its precompiled character map is damaged")?;
        map.maps_plain_text =
            (b' '..=b'~').filter_map(|byte| map.step(map.root(), byte)).any(|(node, is_key)| {
                is_key || (b' '..=b'~').any(|byte| map.step(node, byte).is_some())
            });
        map.filter = map.key_filter().filter(|_| !map.maps_plain_text);
        Ok(map)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.units.is_empty()
    }

    /// Most letters start a key only with a mark after them, so it is the mark that is looked for.
    fn key_filter(&self) -> Option<CharFilter> {
        /// Far more nodes than a real map has within two characters of its root.
        const MOST_NODES: usize = 1 << 18;
        let (mut filter, mut budget) = (CharFilter::default(), MOST_NODES);
        for (first, node, is_key) in self.chars_after(self.root(), &mut budget)? {
            let seconds = if is_key { Vec::new() } else { self.chars_after(node, &mut budget)? };
            if is_key || seconds.iter().any(|(second, ..)| is_plain(second[0])) {
                filter.insert(&first);
            }
            seconds.iter().for_each(|(second, ..)| filter.insert(second));
        }
        Some(filter)
    }

    /// Each character of up to three bytes that can follow `node`, with what [`step`](Self::step)
    /// gives for its last byte. Gives up when it has passed `budget` nodes.
    fn chars_after(
        &self,
        node: usize,
        budget: &mut usize,
    ) -> Option<Vec<(CharBytes, usize, bool)>> {
        let (mut chars, mut pending) = (Vec::new(), vec![(CharBytes::new(), node)]);
        while let Some((start, node)) = pending.pop() {
            for byte in if start.is_empty() { 0..0xF0 } else { 0x80..0xC0 } {
                let Some((next, is_key)) = self.step(node, byte) else { continue };
                *budget = budget.checked_sub(1)?;
                let mut bytes = start.clone();
                bytes.push(byte);
                if bytes.len() < bytes[0].leading_ones() as usize {
                    pending.push((bytes, next));
                } else {
                    chars.push((bytes, next, is_key));
                }
            }
        }
        Some(chars)
    }

    #[inline]
    fn root(&self) -> usize {
        self.units.first().map_or(0, |&unit| offset(unit))
    }

    /// The node after `byte`, and whether a key ends there.
    #[inline]
    fn step(&self, node: usize, byte: u8) -> Option<(usize, bool)> {
        let at = node ^ usize::from(byte);
        let unit = *self.units.get(at)?;
        let follows = byte != 0 && unit & (1 << 31 | 0xFF) == u32::from(byte);
        follows.then(|| (at ^ offset(unit), unit & 1 << 8 != 0))
    }

    fn replacement(&self, node: usize) -> Option<&str> {
        let rest = self.replacements.get((self.units.get(node)? & !(1 << 31)) as usize..)?;
        Some(&rest[..rest.bytes().position(|byte| byte == 0)?])
    }

    /// The length and replacement of each key that starts `text`, shortest first.
    #[inline]
    pub(super) fn matches<'a>(&'a self, text: &str) -> impl Iterator<Item = (usize, &'a str)> {
        let (mut node, mut len) = (self.root(), 0);
        std::iter::from_fn(move || {
            loop {
                let is_key;
                (node, is_key) = self.step(node, *text.as_bytes().get(len)?)?;
                len += 1;
                if is_key && text.is_char_boundary(len) {
                    return Some((len, self.replacement(node)?));
                }
            }
        })
    }

    /// Hugging Face's reading of the map: a grapheme of under six bytes is replaced whole by the
    /// value of the shortest key that starts it, and any other goes a character at a time.
    ///
    /// Only a grapheme in which some key starts can change, so the others are never delimited.
    pub(super) fn apply_by_graphemes(&self, edit: &mut Rewriter) {
        let (text, mut at) = (edit.text, 0);
        let shortest = |part: &str| self.matches(part).next().map(|(_, to)| to);
        while at < text.len() {
            if let Some(filter) = &self.filter {
                at = text.floor_char_boundary(filter.find(text, at).saturating_sub(1)).max(at);
            }
            let end = text.ceil_char_boundary(at + 1);
            if shortest(&text[at..]).is_none() {
                at = end;
                continue;
            }
            let (start, end) = grapheme(text, edit.done, at, end);
            let (cluster, out) = (&text[start..end], edit.replace(start, end));
            match shortest(cluster).filter(|_| cluster.len() < 6) {
                Some(to) => out.push_str(to),
                None => {
                    out.extend(cluster.split_inclusive(|_| true).map(|c| shortest(c).unwrap_or(c)))
                }
            }
            at = end;
        }
    }
}

/// The bounds of the grapheme around the character at `start..end`. `known` is an earlier bound.
fn grapheme(text: &str, known: usize, start: usize, end: usize) -> (usize, usize) {
    if text.as_bytes()[start] == b'\n' {
        // A CR before it is no key, or it would have been met first; so it stays as it is.
        return (start, end);
    }
    let rest = &text[known..];
    let cursor = |at: usize| GraphemeCursor::new(at - known, rest.len(), true);
    let first = cursor(end).prev_boundary(rest, 0).ok().flatten().map_or(start, |at| known + at);
    let last = cursor(first).next_boundary(rest, 0).ok().flatten().map_or(end, |at| known + at);
    (first, last.max(end))
}
