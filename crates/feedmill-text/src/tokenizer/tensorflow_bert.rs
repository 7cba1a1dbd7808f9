//! TensorFlow Text's uncased `BertTokenizer`.
//!
//! It is not Hugging Face's: it folds case and compatibility forms (`ß` is `ss`, `ﬁ` is `fi`), reads
//! a control character as a space, and measures a word in bytes.

use std::path::Path;

use feedmill_core::random::hash;
use icu_normalizer::DecomposingNormalizerBorrowed as Decomposer;
use icu_properties::props::{DefaultIgnorableCodePoint, GeneralCategory, GeneralCategoryGroup};
use icu_properties::{CodePointMapData, CodePointSetData};

use super::model::wordpiece::WordPiece;
use super::text::normalizer::Normalizer;
use super::trie::Trie;
use super::{TokenizerError, WORD_START, load};

/// A word of more bytes than this is unknown.
const LONGEST_WORD: usize = 100;

/// The WordPiece tokenizer of a `vocab.txt`, as TensorFlow Text runs it with `lower_case=True`.
pub struct TensorFlowBert {
    model: WordPiece,
    /// The id of `[CLS]`.
    pub cls: u32,
    /// The id of `[UNK]`.
    pub unk: u32,
    /// A hash of the vocabulary, which saved states hold.
    pub digest: u64,
}

impl TensorFlowBert {
    /// Reads the `bytes` of a vocabulary; `path` names it in errors.
    ///
    /// # Errors
    ///
    /// If it is no UTF-8, or lacks `[CLS]` or `[UNK]`.
    pub fn new(path: &Path, bytes: &[u8]) -> Result<TensorFlowBert, TokenizerError> {
        let build = || {
            let text = load::utf8(bytes)?;
            let id = |name: &str| match text.lines().position(|token| token == name) {
                Some(id) => Ok(id as u32),
                None => Err(format!("not a BERT vocabulary: no line is {name}")),
            };
            let (cls, unk) = (id("[CLS]")?, id("[UNK]")?);
            let trie = Trie::new(text.lines().zip(0..))?;
            let model = WordPiece::new(Normalizer::default(), trie, "##", unk, LONGEST_WORD);
            Ok(TensorFlowBert { model, cls, unk, digest: hash(bytes) })
        };
        build().map_err(|cause| TokenizerError { path: path.to_owned(), cause })
    }

    /// Appends the ids of `text`. A word with a byte that is no UTF-8 is unknown.
    pub fn encode(&self, text: &[u8], ids: &mut Vec<u32>) {
        let (text, first) = (normalize(&String::from_utf8_lossy(text)), ids.len());
        let mut push = |word: &str| match word.len() {
            ..=LONGEST_WORD => self.model.encode_word(word.as_bytes(), ids),
            _ => ids.push(self.unk),
        };
        let mut start = 0;
        for (at, c) in text.char_indices().filter(|&(_, c)| c == ' ' || stands_alone(c)) {
            push(&text[start..at]);
            start = at + c.len_utf8();
            push(text[at..start].trim_start_matches(' '));
        }
        push(&text[start..]);
        ids[first..].iter_mut().for_each(|id| *id &= !WORD_START);
    }
}

fn category(c: char) -> GeneralCategory {
    CodePointMapData::<GeneralCategory>::new().get(c)
}

/// Unicode's `NFKC_Casefold` and then NFD, without accents, and with spaces for control characters.
fn normalize(text: &str) -> String {
    if text.is_ascii() {
        let plain = |c: char| if c.is_ascii_control() { ' ' } else { c.to_ascii_lowercase() };
        return text.chars().map(plain).collect();
    }
    let mut folded = String::with_capacity(text.len());
    text.chars().for_each(|c| push_folded(c, &mut folded));
    let clean = |c: char| match category(c) {
        GeneralCategory::NonspacingMark => None,
        // It was such a mark until Unicode 16, and TensorFlow's tables are older.
        _ if c == '\u{1171E}' => None,
        GeneralCategory::Control | GeneralCategory::Format => Some(' '),
        _ => Some(c),
    };
    Decomposer::new_nfd().normalize_iter(folded.chars()).filter_map(clean).collect()
}

/// Appends `c`, decomposed and case-folded again and again until it no longer changes.
fn push_folded(c: char, out: &mut String) {
    if c.is_ascii() {
        out.push(c.to_ascii_lowercase());
        return;
    }
    for part in Decomposer::new_nfkd().normalize_iter([c].into_iter()) {
        let folded = part.to_uppercase().flat_map(char::to_lowercase);
        match part {
            _ if CodePointSetData::new::<DefaultIgnorableCodePoint>().contains(part) => {}
            // Folding differs from a trip through the capitals for these, and for Cherokee.
            'ı' => out.push(part),
            '\u{13A0}'..='\u{13FD}' | '\u{AB70}'..='\u{ABBF}' => out.extend(part.to_uppercase()),
            _ if folded.clone().eq([part]) => out.push(part),
            _ => folded.for_each(|c| push_folded(c, out)),
        }
    }
}

/// Whether `c` is a word of its own: punctuation, or an ideograph.
fn stands_alone(c: char) -> bool {
    match u32::from(c) {
        ..0x80 => c.is_ascii_punctuation(),
        0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF => true,
        0x20000..=0x2A6DF | 0x2A700..=0x2CEAF | 0x2F800..=0x2FA1F => true,
        _ => GeneralCategoryGroup::Punctuation.contains(category(c)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_compatibility_forms_are_folded() {
        assert_eq!(normalize("STRAẞE ﬁn İı ΟΔΟΣ ς É™"), "strasse fin iı οδοσ σ etm");
        assert_eq!(normalize("a\u{7}b\u{200b}c\u{ad}d"), "a bcd");
    }
}
