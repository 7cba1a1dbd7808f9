//! Turns a rendered conversation into ids, and the bytes of its turns into ranges of those.
//!
//! A tokenizer splits a text at its added tokens before anything else. So the text is encoded in
//! pieces that start and end with one, which gives the ids of the whole, and tells where each piece
//! ends. A turn starts at the first id in which the text differs from its generation prompt: a token
//! that spans the two is the model's to generate.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::{Error, Result};
use feedmill_op::assets::{Model, text_error};
use feedmill_text::tokenizer::{SpecialText, Tokenizer};

use super::control::{ControlTokens, Found, has_mark, unmarked};
use super::turns::Span;
use crate::continuation::{PartEncoder, ids_of};

pub struct TextEncoder {
    pub control: ControlTokens,
    /// Makes a token of each control token that a text spells.
    matching: Arc<Tokenizer>,
    /// Makes none.
    plain: PartEncoder,
}

/// One text on its way to ids.
struct Progress<'a> {
    encoder: &'a TextEncoder,
    text: &'a str,
    has_marks: bool,
    ids: Vec<u32>,
    /// The control token that the ids so far end with.
    last: Option<Found>,
}

impl TextEncoder {
    pub fn new(model: &Model, control: ControlTokens) -> Result<TextEncoder> {
        let plain = PartEncoder::new(model.tokenizer_for(SpecialText::AsText)?, &control.ids)?;
        Ok(TextEncoder { control, matching: model.tokenizer_for(SpecialText::AsToken)?, plain })
    }

    /// The ids of `text`, and those of each of the `spans` among them.
    pub fn encode(&self, text: &str, spans: &[Span]) -> Result<(Vec<u32>, Vec<Range<usize>>)> {
        let ids = Vec::with_capacity(text.len() / 3 + 256);
        let mut progress =
            Progress { encoder: self, text, has_marks: has_mark(text), ids, last: None };
        let (mut ranges, mut prompt) = (Vec::with_capacity(spans.len()), Vec::new());
        let mut known_lead = "";
        for span in spans {
            if let Some(Found { id, at }) =
                self.control.find(&text[span.cue.start..span.start]).last()
            {
                let at = span.cue.start + at.start..span.cue.start + at.end;
                progress.advance(Some(Found { id, at }))?;
            }
            // The lead is the generation prompt from its last control token on.
            let lead = &text[progress.resumes_at()..span.start];
            if std::mem::replace(&mut known_lead, lead) != lead {
                prompt.clear();
                progress.append(lead, &mut prompt)?;
            }
            let first = progress.ids.len() - usize::from(progress.last.is_some());
            progress.advance(Some(span.stop.clone()))?;
            let own = &progress.ids[first..progress.ids.len() - 1];
            let supplied = prompt.iter().zip(own).take_while(|(a, b)| a == b).count();
            ranges.push(first + supplied..progress.ids.len());
        }
        progress.advance(None)?;
        Ok((progress.ids, ranges))
    }

    /// Appends the ids of a piece in which some control tokens are marked as text.
    fn encode_marked(&self, piece: &str, ids: &mut Vec<u32>) -> Result<()> {
        let (mut before, mut done) = ("", 0);
        for token in self.control.find(piece).map(Some).chain([None]) {
            let at = token.as_ref().map_or(piece.len()..piece.len(), |token| token.at.clone());
            let after = &piece[at.clone()];
            self.encode_between([before, after], &piece[done..at.start], ids)?;
            ids.extend(token.map(|token| token.id));
            (before, done) = (after, at.end);
        }
        Ok(())
    }

    /// Encodes `text` as plain text, but as the tokenizer would between these two control tokens:
    /// either may take the white space beside it, and a space may be put after the first.
    fn encode_between(
        &self,
        [before, after]: [&str; 2],
        text: &str,
        ids: &mut Vec<u32>,
    ) -> Result<()> {
        let probe = |parts: [&str; 2]| ids_of(&self.matching, &parts.concat());
        let mut text = text;
        if !before.is_empty() && probe([before, "\na"])? == probe([before, "a"])? {
            text = text.trim_start();
        }
        if !after.is_empty() && probe(["a\n", after])? == probe(["a", after])? {
            text = text.trim_end();
        }
        let opens = probe([before, "a"])?.ends_with(&probe(["", "a"])?);
        self.plain.encode(&unmarked(text), opens, ids)
    }
}

impl Progress<'_> {
    fn resumes_at(&self) -> usize {
        self.last.as_ref().map_or(0, |last| last.at.start)
    }

    fn append(&self, piece: &str, ids: &mut Vec<u32>) -> Result<()> {
        match self.has_marks && has_mark(piece) {
            true => self.encoder.encode_marked(piece, ids),
            false => self.encoder.matching.encode(piece, ids).map_err(text_error),
        }
    }

    /// Encodes the text up to and with the token `end`, or else to its end.
    fn advance(&mut self, end: Option<Found>) -> Result<()> {
        let to = end.as_ref().map_or(self.text.len(), |end| end.at.end);
        if self.last.as_ref().is_some_and(|last| last.at.end >= to) {
            return Ok(());
        }
        let mut ids = std::mem::take(&mut self.ids);
        ids.truncate(ids.len() - usize::from(self.last.is_some()));
        let first = ids.len();
        self.append(&self.text[self.resumes_at()..to], &mut ids)?;
        for (token, id) in [(&self.last, ids.get(first)), (&end, ids.last())] {
            if let Some(token) = token.as_ref().filter(|token| Some(&token.id) != id) {
                let token = &self.text[token.at.clone()];
                return Err(Error::data(format!(
                    "the tokenizer does not keep `{token}` whole here"
                ))
                .hint("in its `tokenizer.json`, that token needs `\"normalized\": false`"));
            }
        }
        (self.ids, self.last) = (ids, end);
        Ok(())
    }
}
