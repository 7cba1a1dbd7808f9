//! What a loader tells its user on the side: counts, skipped records and warnings.

mod symptoms;

use std::time::Duration;

use feedmill_core::{Error, WarningSlot};

use self::symptoms::{Evidence, SYMPTOMS};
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

/// What a lane has to tell since its last batch.
#[derive(Default)]
pub struct Notes {
    /// The counts.
    pub tally: Tally,
    /// The bad records that were skipped.
    pub skipped: Vec<Error>,
    /// How many rows reached `batch`, whether or not they were handed over.
    pub arrived: u64,
}

impl Notes {
    /// Adds `other`'s counts, and its first bad record if there is none yet.
    pub fn absorb(&mut self, other: &Notes) {
        self.tally += other.tally;
        self.arrived += other.arrived;
        if self.skipped.is_empty() {
            self.skipped.extend(other.skipped.first().cloned());
        }
    }
}

/// The counts, and the notices that the user has yet to take.
#[derive(Default)]
pub struct Report {
    /// What the loader has done.
    pub stats: Stats,
    notices: Vec<Notice>,
    /// Whether a dictionary makes the tokens.
    pub counts_words: bool,
    /// The warnings that may yet be raised.
    warning_slots: Vec<WarningSlot>,
    /// Which of the symptoms have shown.
    shown: [bool; SYMPTOMS.len()],
}

impl Report {
    /// Adds a warning, unless the same one is waiting.
    pub fn warn(&mut self, warning: String) {
        if !self.notices.iter().any(|other| matches!(other, Notice::Warning(w) if *w == warning)) {
            self.notices.push(Notice::Warning(warning));
        }
    }

    /// Logs why a file that could be data is not read. It is no bad record, and is not counted.
    pub fn pass_over(&mut self, note: Error) {
        self.notices.push(Notice::Skipped(note));
    }

    /// Passes on the warning of `warning_slot`, if it is ever raised.
    pub fn listen(&mut self, warning_slot: &WarningSlot) {
        self.warning_slots.push(warning_slot.clone());
    }

    /// Takes on what came up in another part of planning.
    pub fn absorb(&mut self, other: Report) {
        self.stats.tally += other.stats.tally;
        for notice in other.notices {
            match notice {
                Notice::Warning(warning) => self.warn(warning),
                skipped => self.notices.push(skipped),
            }
        }
        self.counts_words |= other.counts_words;
        self.warning_slots.extend(other.warning_slots);
        self.shown.iter_mut().zip(other.shown).for_each(|(shown, there)| *shown |= there);
    }

    /// Takes on a lane's notes.
    pub fn add(&mut self, notes: Notes) {
        self.stats.tally += notes.tally;
        let room = MOST_WAITING.saturating_sub(self.notices.len());
        self.notices.extend(notes.skipped.into_iter().take(room).map(Notice::Skipped));
        // Most batches come from a group that an earlier one has brought the counts of.
        if notes.tally.records > 0 {
            self.examine(false);
        }
    }

    /// Warns of what the counts show. `ended` is whether they are those of all the data.
    pub fn examine(&mut self, ended: bool) {
        let seen = Evidence { tally: self.stats.tally, words: self.counts_words, ended };
        for (symptom, shown) in SYMPTOMS.iter().zip(&mut self.shown).filter(|(_, shown)| !**shown) {
            if let Some(warning) = symptom(&seen) {
                self.notices.push(Notice::Warning(warning));
                *shown = true;
            }
        }
    }

    /// Takes what has come up since the last call.
    pub fn take(&mut self) -> Vec<Notice> {
        while let Some(at) =
            self.warning_slots.iter().position(|warning_slot| warning_slot.warning().is_some())
        {
            let raised = self.warning_slots.remove(at);
            self.warn(raised.warning().unwrap_or_default().into());
        }
        std::mem::take(&mut self.notices)
    }
}

impl Notice {
    /// The text for a report that lists bad records apart, where all that is skipped is files.
    pub fn into_remark(self) -> String {
        match self {
            Notice::Warning(warning) => warning,
            Notice::Skipped(files) => files.headline(),
        }
    }

    /// The text, if it is a warning.
    pub fn into_warning(self) -> Option<String> {
        if let Notice::Warning(warning) = self { Some(warning) } else { None }
    }
}
