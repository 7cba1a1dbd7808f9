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
        self.apply_to_runs([(text, 0)], out);
    }

    /// Each byte that is no UTF-8 becomes a U+FFFD which, unlike one in the text, is never mapped.
    pub fn apply_to_bytes(&self, text: &[u8], out: &mut String) {
        self.apply_to_runs(text.utf8_chunks().map(|run| (run.valid(), run.invalid().len())), out);
    }

    /// Each run is valid text, and the number of invalid bytes that follow it.
    #[inline]
    fn apply_to_runs<'a>(
        &self,
        runs: impl IntoIterator<Item = (&'a str, usize)>,
        out: &mut String,
    ) {
        for (at, (text, invalid)) in runs.into_iter().enumerate() {
            if at == 0 && self.add_dummy_prefix && text.len() + invalid > 0 {
                out.push(' ');
            }
            self.map_run(text, at == 0, out);
            out.extend(std::iter::repeat_n(char::REPLACEMENT_CHARACTER, invalid));
        }
        if self.remove_extra_whitespaces {
            out.truncate(out.trim_end_matches([' ', '▁']).len());
        }
    }

    fn map_run(&self, text: &str, is_first: bool, out: &mut String) {
        let squeeze = self.remove_extra_whitespaces;
        if self.map.is_empty() && !squeeze {
            return out.push_str(text);
        }
        let mut search = self.protected.as_ref().map(|pieces| pieces.search(text));
        let mut find = |from| {
            let found = search.as_mut().and_then(|search| search.find(from));
            found.map_or((text.len(), text.len()), |found| (found.start, found.end))
        };
        let mut protected = find(0);
        let (mut at, mut after_space) = (0, squeeze && is_first);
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
