//! What the two formats of SentencePiece models share.

use crate::tokenizer::model::{WordSplit, plain_space};
use crate::tokenizer::vocab::Vocab;
use crate::tokenizer::words::{CutRule, FineCuts};

/// The marks that most often end a word. All come before the letters in ASCII.
const STOPS: &[u8] = b",.;:?!)\"";

/// The pieces that text can match, spelled as the models spell them.
pub struct Pieces {
    text: String,
    /// Each piece's end in `text`, and its id.
    ends: Vec<(usize, u32)>,
}

impl Pieces {
    pub fn new<'a>(pieces: impl Iterator<Item = (&'a str, u32)>) -> Self {
        let (mut text, mut ends) = (String::new(), Vec::new());
        // A real space in a piece matches nothing, since those in the text have become `▁`.
        for (piece, id) in pieces.filter(|(piece, _)| !piece.contains(' ')) {
            text.extend(piece.chars().map(plain_space));
            ends.push((text.len(), id));
        }
        Pieces { text, ends }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u32)> {
        self.ends
            .iter()
            .scan(0, |start, &(end, id)| Some((&self.text[std::mem::replace(start, end)..end], id)))
    }

    /// The pieces of one character.
    pub fn chars(&self) -> impl Iterator<Item = (char, u32)> {
        self.iter().filter_map(|(piece, id)| Some((piece.parse().ok()?, id)))
    }

    /// Each two bytes that are neighbours in a piece.
    pub fn byte_pairs(&self) -> impl Iterator<Item = [u8; 2]> {
        self.iter().flat_map(|(piece, _)| piece.as_bytes().array_windows().copied())
    }

    /// The cuts that no piece spans. What follows a cut must be a piece itself, or else a run of
    /// unknown characters could span it; with `byte_fallback` there are no such runs.
    ///
    /// `indents` tells that the model makes one token of a run of spaces before it joins any of them
    /// to something else.
    pub fn cut_rule(
        &self,
        split: WordSplit,
        byte_fallback: bool,
        indents: bool,
        fine: Option<FineCuts>,
    ) -> CutRule {
        let has = |wanted: &str| self.iter().any(|(piece, _)| piece == wanted);
        let (mut joins, mut stops) = (Vec::new(), Vec::from(STOPS));
        stops.retain(|&stop| has(char::from(stop).encode_utf8(&mut [0])));
        let mut lines = split == WordSplit::Never && (byte_fallback || has("\n"));
        for pair in self.byte_pairs() {
            lines &= (pair[0] == b'\n') == (pair[1] == b'\n');
            match pair[1] {
                b' ' if split == WordSplit::Never => joins.push(pair[0].min(0x80)),
                mark @ ..b'A' if pair[0].is_ascii_alphabetic() => {
                    stops.retain(|&stop| stop != mark)
                }
                _ => {}
            }
        }
        joins.sort_unstable();
        joins.dedup();
        if split == WordSplit::Never && !has(" ") {
            return CutRule::Never;
        }
        let fine = fine.filter(|_| byte_fallback && split == WordSplit::Never);
        // Fine cuts include these.
        stops.retain(|_| fine.is_none());
        let is_indented = |piece: &str| piece.contains("  ") && !is_run_of(b' ', piece);
        let indents = indents
            && split == WordSplit::Never
            && !self.iter().any(|(piece, _)| is_indented(piece));
        let white = split == WordSplit::AtWhitespace;
        CutRule::Spaces { white, joins, stops, lines, indents, fine }
    }
}

pub fn is_run_of(byte: u8, piece: &str) -> bool {
    piece.bytes().all(|other| other == byte)
}

/// For each id, whether its piece starts with `▁`.
pub fn word_starts(vocab: &Vocab) -> Vec<bool> {
    let starts = |id| vocab.token(id).is_some_and(|piece| piece.starts_with('▁'));
    (0..vocab.size() as u32).map(starts).collect()
}

/// The ids of the pieces `<0x00>` to `<0xFF>`, if `id` finds them all.
pub fn byte_ids(id: impl Fn(&str, u8) -> Option<u32>) -> Option<Box<[u32; 256]>> {
    let ids: Option<Vec<_>> = (0..=255).map(|byte| id(&format!("<0x{byte:02X}>"), byte)).collect();
    ids?.try_into().ok()
}
