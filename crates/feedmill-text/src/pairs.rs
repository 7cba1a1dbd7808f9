//! Chooses the two segments of each row for next-sentence and sentence-order prediction.
//!
//! No token is cut off: a sentence longer than half a row counts as several, so that any two fit
//! together, and whatever a row has no room for starts the next one. The length and the ending of a
//! row say nothing about its label, or a model would learn that instead.

use feedmill_core::random::Rng;

use crate::pack::Span;

/// What the label of a pair tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objective {
    /// Whether the second segment comes from another document.
    NextSentence,
    /// Whether two adjacent segments are swapped.
    SentenceOrder,
}

/// What a segment is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segments {
    /// A run of sentences; the two together fill the row.
    Runs,
    /// One sentence.
    Single,
}

/// Two segments, in the order in which the row holds them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pair {
    /// The first segment.
    pub first: Span,
    /// The second segment.
    pub second: Span,
    /// Whether the second follows the first in their document.
    pub follows: bool,
}

/// Pairs of at most `budget` tokens, which must be 2 or more, document by document.
///
/// Each document is given as the token count at the end of each sentence. Every token is used,
/// but for those of documents that can make no pair, whose count is returned too: a lone document
/// under `NextSentence`, and a document of one sentence under `SentenceOrder`.
pub fn pair(
    documents: &[&[u32]],
    budget: usize,
    (objective, segments): (Objective, Segments),
    rng: &mut Rng,
) -> (Vec<Pair>, usize) {
    assert!(budget >= 2, "a row has room for two segments");
    let bounds = |(index, ends): (usize, &&[u32])| Document::new(index, ends, budget / 2);
    let documents: Vec<_> = documents.iter().enumerate().filter_map(bounds).collect();
    let mut pairer = Pairer { documents: &documents, budget, rng, pairs: Vec::new() };
    let mut unused = 0;
    for (at, document) in documents.iter().enumerate() {
        match (objective, segments) {
            (Objective::NextSentence, _) if documents.len() == 1 => unused += document.tokens(),
            (Objective::SentenceOrder, _) if document.sentences() == 1 => {
                unused += document.tokens()
            }
            (Objective::NextSentence, Segments::Runs) => pairer.next_runs(at),
            (Objective::NextSentence, Segments::Single) => pairer.next_sentences(at),
            (Objective::SentenceOrder, Segments::Runs) => pairer.ordered_runs(document),
            (Objective::SentenceOrder, Segments::Single) => {
                (1..document.sentences()).for_each(|s| pairer.ordered(document, [s - 1, s, s + 1]));
            }
        }
    }
    (pairer.pairs, unused)
}

struct Document {
    index: usize,
    /// The token offset of each sentence, and the document's length last.
    bounds: Vec<usize>,
}

impl Document {
    /// `None` for a document without tokens. Sentences over `longest` are cut into equal parts.
    fn new(index: usize, ends: &[u32], longest: usize) -> Option<Document> {
        let mut bounds = Vec::with_capacity(ends.len() + 4);
        let mut start = 0;
        bounds.push(0);
        for end in ends.iter().map(|&end| end as usize) {
            match end - start {
                0 => {}
                size if size <= longest => bounds.push(end),
                size => {
                    let parts = size.div_ceil(longest);
                    bounds.extend((1..=parts).map(|part| start + size * part / parts));
                }
            }
            start = end;
        }
        (start > 0).then_some(Document { index, bounds })
    }

    fn sentences(&self) -> usize {
        self.bounds.len() - 1
    }

    fn tokens(&self) -> usize {
        self.bounds[self.sentences()]
    }

    /// Sentences `from..to`.
    fn span(&self, from: usize, to: usize) -> Span {
        Span { document: self.index, tokens: self.bounds[from]..self.bounds[to] }
    }

    /// Up to `tokens` from the start of sentence `from`.
    fn cut(&self, from: usize, tokens: usize) -> Span {
        let start = self.bounds[from];
        Span { document: self.index, tokens: start..self.tokens().min(start + tokens) }
    }

    /// The end of the longest run of sentences from `from` within `tokens`.
    fn run_end(&self, from: usize, tokens: usize) -> usize {
        let limit = self.bounds[from] + tokens;
        from + self.bounds[from + 1..].iter().take_while(|&&end| end <= limit).count()
    }
}

struct Pairer<'a> {
    documents: &'a [Document],
    budget: usize,
    rng: &'a mut Rng,
    pairs: Vec<Pair>,
}

impl<'a> Pairer<'a> {
    fn push(&mut self, first: Span, second: Span, follows: bool) {
        self.pairs.push(Pair { first, second, follows });
    }

    /// Another document than the one `at`, of `tokens` or more if a few tries find one.
    fn other(&mut self, at: usize, tokens: usize) -> &'a Document {
        let mut draw = || {
            let other = self.rng.below(self.documents.len() - 1);
            &self.documents[other + usize::from(other >= at)]
        };
        (0..7).map(|_| draw()).find(|other| other.tokens() >= tokens).unwrap_or_else(draw)
    }

    /// Pairs sentence `s` with one sentence of another document.
    fn random_sentence(&mut self, at: usize, s: usize) {
        let other = self.other(at, 0);
        let theirs = self.rng.below(other.sentences());
        self.push(self.documents[at].span(s, s + 1), other.span(theirs, theirs + 1), false);
    }

    fn next_sentences(&mut self, at: usize) {
        let document = &self.documents[at];
        let count = document.sentences();
        // The last sentence has no successor, so the others make up for it.
        let chance = count as f64 / (2 * count - 2).max(1) as f64;
        for s in 0..count {
            if s + 1 < count && self.rng.chance(chance) {
                self.push(document.span(s, s + 1), document.span(s + 1, s + 2), true);
            } else {
                self.random_sentence(at, s);
            }
        }
    }

    fn next_runs(&mut self, at: usize) {
        let document = &self.documents[at];
        let (count, mut start) = (document.sentences(), 0);
        while start + 1 < count {
            let end = document.run_end(start, self.budget);
            let middle = start + 1 + self.rng.below(end - start - 1);
            let first = document.span(start, middle);
            let room = self.budget - first.tokens.len();
            let next = document.cut(middle, room);
            if self.rng.chance(0.5) {
                self.push(first, next, true);
                start = end;
                continue;
            }
            let size = next.tokens.len();
            let other = self.other(at, size);
            let starts = other.bounds.partition_point(|bound| bound + size <= other.tokens());
            let from = self.rng.below(starts);
            // Where the true successor ends with its document, its stand-in ends with a sentence.
            let to = other.run_end(from, size).max(from + 1);
            let whole = other.span(from, to).tokens.len();
            let tokens = if end == count { whole.min(room) } else { room };
            self.push(first, other.cut(from, tokens), false);
            start = middle;
        }
        if start + 1 == count {
            if start > 0 && self.rng.chance(0.5) {
                self.push(document.span(start - 1, start), document.span(start, count), true);
            } else {
                self.random_sentence(at, start);
            }
        }
    }

    /// Both segments end with a sentence here: a cut one would give a swap away.
    fn ordered_runs(&mut self, document: &Document) {
        let (count, mut start) = (document.sentences(), 0);
        while start < count {
            start = start.min(count - 2);
            let end = document.run_end(start, self.budget);
            let middle = start + 1 + self.rng.below(end - start - 1);
            self.ordered(document, [start, middle, end]);
            start = end;
        }
    }

    fn ordered(&mut self, document: &Document, [start, middle, end]: [usize; 3]) {
        let (early, late) = (document.span(start, middle), document.span(middle, end));
        if self.rng.chance(0.5) {
            self.push(early, late, true)
        } else {
            self.push(late, early, false)
        }
    }
}

#[cfg(test)]
mod tests {
    use feedmill_core::random::Key;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn ends() -> impl Strategy<Value = Vec<u32>> {
        prop::collection::vec(0..25u32, 0..12).prop_map(|sizes| {
            sizes.iter().scan(0, |end, size| Some(*end + size).inspect(|sum| *end = *sum)).collect()
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn labels_are_true_and_each_token_is_used_or_counted(
            documents in prop::collection::vec(ends(), 0..6),
            budget in 2..40usize,
            objective in prop::sample::select(&[Objective::NextSentence, Objective::SentenceOrder][..]),
            segments in prop::sample::select(&[Segments::Runs, Segments::Single][..]),
        ) {
            let slices: Vec<_> = documents.iter().map(Vec::as_slice).collect();
            let (pairs, unused) = pair(&slices, budget, (objective, segments), &mut Key(1).rng());
            let mut used: Vec<_> = slices.iter().map(|ends| vec![false; *ends.last().unwrap_or(&0) as usize]).collect();
            for Pair { first, second, follows } in pairs {
                prop_assert!(!first.tokens.is_empty() && !second.tokens.is_empty());
                prop_assert!(first.tokens.len() + second.tokens.len() <= budget);
                let same = first.document == second.document;
                match (follows, objective) {
                    (true, _) => prop_assert!(same && first.tokens.end == second.tokens.start),
                    (false, Objective::NextSentence) => prop_assert!(!same),
                    (false, _) => prop_assert!(same && second.tokens.end == first.tokens.start),
                }
                used[first.document][first.tokens].fill(true);
                if same {
                    used[second.document][second.tokens].fill(true);
                }
            }
            prop_assert_eq!(used.iter().flatten().filter(|used| !**used).count(), unused);
        }
    }
}
