//! The normalization of a `.model` file, as the `sentencepiece` library does it.

use super::charsmap::Charsmap;
use super::matcher::Matcher;
use super::{is_plain, passing};

/// A `NormalizerSpec`. Spaces stay spaces here: the models read them as `▁`.
pub struct SentencePieceRules {
    pub map: Charsmap,
    /// The user-defined pieces, which pass through unchanged.
    pub protected: Option<Matcher>,
    pub add_dummy_prefix: bool,
    pub remove_extra_whitespaces: bool,
}

impl SentencePieceRules {
    pub(super) fn apply(&self, text: &str, out: &mut String) {
        if self.add_dummy_prefix && !text.is_empty() {
            out.push(' ');
        }
        let squeeze = self.remove_extra_whitespaces;
        let mut search = self.protected.as_ref().map(|pieces| pieces.search(text));
        let mut find = |from| {
            let found = search.as_mut().and_then(|search| search.find(from));
            found.map_or((text.len(), text.len()), |found| (found.start, found.end))
        };
        let mut protected = find(0);
        let (mut at, mut after_space) = (0, squeeze);
        while at < text.len() {
            if protected.0 < at {
                protected = find(at);
            }
            let (len, mut unit) = if at == protected.0 {
                (protected.1 - at, &text[at..protected.1])
            } else {
                self.next_unit(&text[at..], protected.0 - at)
            };
            at += len;
            if after_space {
                unit = unit.trim_start_matches(' ');
            }
            if !unit.is_empty() {
                out.push_str(unit);
                after_space = squeeze && unit.ends_with(' ');
            }
        }
        if squeeze {
            out.truncate(out.trim_end_matches([' ', '▁']).len());
        }
    }

    /// How many bytes to take from `text` and what to write for them: a run of at most `limit` that
    /// needs no change, or else the longest key's replacement.
    #[inline]
    fn next_unit<'a>(&'a self, text: &'a str, limit: usize) -> (usize, &'a str) {
        let mut len = 0;
        while len < limit {
            if text.as_bytes()[len] == b' ' && text[..len].ends_with(' ') {
                break;
            }
            if !self.map.maps_plain_text {
                let rest = &text.as_bytes()[len..limit];
                let plain = passing(rest, |a, b| is_plain(b) & ((a != b' ') | (b != b' ')));
                // The last plain character may start a key, with the marks that follow it.
                len += plain.saturating_sub(1);
            }
            match self.map.matches(&text[len..]).last() {
                Some(found) if len == 0 => return found,
                Some(_) => break,
                None => len = text.ceil_char_boundary(len + 1),
            }
        }
        (len, &text[..len])
    }
}
