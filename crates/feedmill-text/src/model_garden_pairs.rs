//! Model Garden's choice of a partner and a label for each sentence of a batch, from given draws.
//!
//! Sentences are numbered through the whole batch, and each slice of draws has one value for each.
//! Positions are drawn as floats and truncated; one that rounds up to its bound is clamped.

use feedmill_core::{Error, Result};

/// Which sentences of a batch belong to which document. No document is empty.
#[derive(Clone, Debug)]
pub struct SentenceLayout {
    /// The number of each document's first sentence, and the total last.
    starts: Vec<usize>,
}

/// Where a sentence is.
struct SentencePosition {
    /// The sentence's number in the batch.
    number: usize,
    document: usize,
    /// The sentence's index in its document.
    at: usize,
    /// The number of sentences in that document.
    length: usize,
}

/// The draws that name a sentence of another document.
#[derive(Clone, Copy, Debug)]
pub struct RandomPartner<'a> {
    /// For each sentence, an index among the other documents.
    pub document: &'a [i64],
    /// For each sentence, a position in the document that was drawn.
    pub sentence: &'a [f64],
}

impl SentenceLayout {
    /// The layout of documents with these numbers of sentences. Empty ones are left out.
    ///
    /// # Errors
    /// Exactly one document has sentences, so there is no other to draw from.
    pub fn new(lengths: &[usize]) -> Result<SentenceLayout> {
        let mut starts = vec![0];
        for &length in lengths.iter().filter(|&&length| length > 0) {
            starts.push(starts[starts.len() - 1] + length);
        }
        if starts.len() == 2 {
            return Err(Error::data("random partners need two documents with sentences, not one"));
        }
        Ok(SentenceLayout { starts })
    }

    fn sentences(&self) -> impl Iterator<Item = SentencePosition> {
        self.starts.array_windows().enumerate().flat_map(|(document, &[start, end])| {
            let length = end - start;
            (0..length).map(move |at| SentencePosition { number: start + at, document, at, length })
        })
    }

    /// The first sentence and the length of the other document that each draw names.
    ///
    /// # Errors
    /// A draw is out of range.
    pub fn other_documents(&self, draws: &[i64]) -> Result<Vec<(usize, usize)>> {
        let others = self.starts.len().saturating_sub(2);
        let other = |(sentence, &draw): (SentencePosition, &i64)| {
            let other =
                usize::try_from(draw).ok().filter(|&draw| draw < others).ok_or_else(|| {
                    Error::data(format!("the document draw {draw} is outside 0..{others}"))
                })?;
            let other = other + usize::from(other >= sentence.document);
            Ok((self.starts[other], self.starts[other + 1] - self.starts[other]))
        };
        self.sentences().zip(draws).map(other).collect()
    }

    fn random_partners(&self, random: RandomPartner) -> Result<Vec<usize>> {
        let documents = self.other_documents(random.document)?.into_iter().zip(random.sentence);
        Ok(documents.map(|((start, length), &at)| start + (at as usize).min(length - 1)).collect())
    }

    /// Each sentence's partner, and whether it is the next one. `coin` asks for a random partner.
    pub fn next_sentences(
        &self,
        random: RandomPartner,
        coin: &[bool],
    ) -> Result<Vec<(usize, bool)>> {
        let random = self.random_partners(random)?;
        let partner = |SentencePosition { number, at, length, .. }| {
            let is_random = coin[number] || at + 1 == length;
            if is_random { (random[number], false) } else { (number + 1, true) }
        };
        Ok(self.sentences().map(partner).collect())
    }

    /// Each sentence's partner, and whether it is a later or a random one, and so no earlier one.
    pub fn sentence_order(
        &self,
        [before, after]: [&[f64]; 2],
        random: RandomPartner,
        [wants_random, wants_earlier]: [&[bool]; 2],
    ) -> Result<Vec<(usize, bool)>> {
        let random = self.random_partners(random)?;
        let partner = |SentencePosition { number, at, length, .. }| {
            if wants_earlier[number] && at > 0 {
                (number - at + (before[number] as usize).min(at - 1), false)
            } else if wants_random[number] || at + 1 == length {
                (random[number], true)
            } else {
                (number - at + (after[number] as usize).clamp(at + 1, length - 1), true)
            }
        };
        Ok(self.sentences().map(partner).collect())
    }
}
