//! What a run's counts show to be wrong with it, though it goes on.

use feedmill_core::wording::count;

use crate::tally::Tally;

/// What a symptom is judged from.
pub struct Evidence {
    pub tally: Tally,
    /// Whether the tokens are a dictionary's words, of which many are unknown by design.
    pub words: bool,
    /// Whether the data has ended, so that a small sample is all there is.
    pub ended: bool,
}

/// Each gives its warning if that is due.
pub const SYMPTOMS: [fn(&Evidence) -> Option<String>; 6] =
    [unknown_tokens, truncated_text, repaired_boxes, lone_images, random_pairs, unused_text];

const ONE_SENTENCE: &str = "most documents are one sentence; in BERT's corpus layout, read with \
                            `document=\"block\"`, blank lines go between documents only";

impl Evidence {
    /// `part` in percent of all `tokens`, if that is over `most` and a few odd documents cannot
    /// have made it so.
    fn excess(&self, part: u64, tokens: u64, most: u64) -> Option<u64> {
        let enough = tokens >= if self.ended { 2_000 } else { 100_000 };
        (enough && part * 100 > tokens * most).then(|| 100 * part / tokens)
    }
}

fn unknown_tokens(seen: &Evidence) -> Option<String> {
    let (most, advice) = match seen.words {
        true => (40, "the dictionary is too small, or was made from other text"),
        false => (5, "the tokenizer does not cover this language, or the text is wrongly encoded"),
    };
    let share = seen.excess(seen.tally.unknown_tokens, seen.tally.text_tokens, most)?;
    Some(format!("{share}% of the tokens are unknown: {advice}"))
}

fn truncated_text(seen: &Evidence) -> Option<String> {
    let share = seen.excess(seen.tally.truncated_tokens, seen.tally.uncut_tokens(), 25)?;
    Some(format!(
        "{share}% of the tokens are cut off, because their texts are longer than a row: raise the \
         length, or split long texts with `pack`"
    ))
}

fn repaired_boxes(Evidence { tally, .. }: &Evidence) -> Option<String> {
    (tally.boxes >= 200 && tally.repaired_boxes * 10 > tally.boxes).then(|| {
        format!(
            "{}% of the boxes lie outside 0 to 1000 or are out of order: a box is left, top, \
             right and bottom, and `scale_boxes` converts pixels",
            100 * tally.repaired_boxes / tally.boxes
        )
    })
}

fn lone_images(Evidence { tally, .. }: &Evidence) -> Option<String> {
    let cause = "no other document was found to swap an image with, so it is dropped instead";
    (tally.lone_images > 0).then(|| cause.into())
}

fn random_pairs(seen: &Evidence) -> Option<String> {
    let Tally { pairs, true_pairs, .. } = seen.tally;
    // Of 20 fair labels, fewer than 3 are true once in 5,000 runs.
    let skewed = pairs >= 20 && true_pairs * 8 < pairs || pairs >= 200 && true_pairs * 3 < pairs;
    skewed.then(|| {
        let share = 100 * true_pairs / pairs;
        let (pairs, rest) = (count(pairs, "pair"), 100 - share);
        format!(
            "of {pairs}, {rest}% are random and {share}% are true next sentences: {ONE_SENTENCE}"
        )
    })
}

fn unused_text(seen: &Evidence) -> Option<String> {
    let Tally { pairs, unused_tokens, text_tokens, .. } = seen.tally;
    (pairs > 0 && unused_tokens * 20 > text_tokens).then(|| {
        let share = 100 * unused_tokens / text_tokens.max(unused_tokens);
        format!("{share}% of the text makes no pair and is unused: either documents are so large that one \
             fills a shuffle's buffer, or {ONE_SENTENCE}")
    })
}

impl Tally {
    /// The tokens before any were cut off, also where they came as ids.
    pub fn uncut_tokens(&self) -> u64 {
        match self.text_tokens {
            0 => self.tokens + self.truncated_tokens,
            made => made.max(self.truncated_tokens),
        }
    }
}
