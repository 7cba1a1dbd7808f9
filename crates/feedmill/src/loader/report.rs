//! What a loader tells its user on the side: counts, skipped records and warnings.

use std::time::Duration;

use feedmill_core::Error;
use feedmill_core::wording::count;

use crate::engine::Notes;
use crate::tally::Tally;

/// Notices beyond this many are dropped until the waiting ones are taken.
const MOST_WAITING: usize = 10_000;

/// What a loader has done since it was made.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    /// The counts, for the batches handed over and the groups that they came from.
    pub tally: Tally,
    /// How long the caller has waited for batches.
    pub waited: Duration,
}

/// Something that the user should hear of, though the run goes on.
#[derive(Clone, Debug)]
pub enum Notice {
    /// A bad record was dropped.
    Skipped(Error),
    /// The run is probably not what was meant. Each warning comes once.
    Warning(String),
}

#[derive(Default)]
pub(crate) struct Report {
    pub stats: Stats,
    pub notices: Vec<Notice>,
    /// A warning that is due only if a second epoch is run.
    pub of_second_epoch: Option<String>,
    warned_of_labels: bool,
    warned_of_unused: bool,
    warned_of_boxes: bool,
    warned_of_images: bool,
}

impl Report {
    pub fn warn(&mut self, warning: String) {
        self.notices.push(Notice::Warning(warning));
    }

    /// Takes on what came up in planning a part of a mixture.
    pub fn absorb(&mut self, other: Report) {
        self.stats.tally += other.stats.tally;
        self.notices.extend(other.notices);
        self.of_second_epoch = self.of_second_epoch.take().or(other.of_second_epoch);
    }

    pub fn second_epoch(&mut self) {
        self.notices.extend(self.of_second_epoch.take().map(Notice::Warning));
    }

    fn check_pages(&mut self) {
        let Tally { boxes, repaired_boxes, lone_images, .. } = self.stats.tally;
        if boxes >= 200
            && repaired_boxes * 10 > boxes
            && !std::mem::replace(&mut self.warned_of_boxes, true)
        {
            self.warn(format!(
                "{}% of the boxes lie outside 0 to 1000 or are out of order: a box is left, top, \
                 right and bottom, and `scale_boxes` converts pixels",
                100 * repaired_boxes / boxes
            ));
        }
        if lone_images > 0 && !std::mem::replace(&mut self.warned_of_images, true) {
            let cause =
                "no other document was found to swap an image with, so it is dropped instead";
            self.warn(cause.into());
        }
    }

    pub fn add(&mut self, notes: Notes) {
        self.stats.tally += notes.tally;
        let room = MOST_WAITING.saturating_sub(self.notices.len());
        self.notices.extend(notes.skipped.into_iter().take(room).map(Notice::Skipped));
        self.check_pages();
        let Tally { pairs, true_pairs, unused_tokens, text_tokens, .. } = self.stats.tally;
        let advice = "most documents are one sentence; in BERT's corpus layout, read with \
                      `document=\"block\"`, blank lines go between documents only";
        // Of 20 fair labels, fewer than 3 are true once in 5,000 runs.
        let skewed =
            pairs >= 20 && true_pairs * 8 < pairs || pairs >= 200 && true_pairs * 3 < pairs;
        if skewed && !std::mem::replace(&mut self.warned_of_labels, true) {
            let share = 100 * true_pairs / pairs;
            let (pairs, rest) = (count(pairs, "pair"), 100 - share);
            self.warn(format!(
                "of {pairs}, {rest}% are random and {share}% are true next sentences: {advice}"
            ));
        }
        if pairs > 0
            && unused_tokens * 20 > text_tokens
            && !std::mem::replace(&mut self.warned_of_unused, true)
        {
            self.warn(format!(
                "{}% of the text makes no pair and is unused: {advice}",
                100 * unused_tokens / text_tokens
            ));
        }
    }
}
