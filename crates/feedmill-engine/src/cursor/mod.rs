//! Where one lane stands. These types are the stored form, so a change to them needs a new version.

mod mix;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::mix::{MixState, OpenMixChunk, SourceCursor, SourceDraw};

/// More lanes, ranks or open files than this is a slip of the hand.
pub const MOST: usize = 1 << 20;

/// A start and an end on an epoch's line of positions.
pub type Span = [u64; 2];

/// The end of a [`FileCursor::share`] that takes every record.
pub const WHOLE_SHARE: u64 = 1 << 32;

/// The sizes and rules that decide the rows and their order. A state records them, and a resume uses its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// What a shuffle moves as one, in the source's units: bytes of files, or records in memory.
    pub block: u64,
    /// What is read and permuted together, in the source's units.
    pub window: u64,
    /// The bytes of source that a group holds.
    pub group: u64,
    /// The least and the most compressed files that are open at a time.
    pub streams: [usize; 2],
    /// Whether a row that would have no label is given one. A run from version 1 goes on without.
    #[serde(default)]
    pub mends_rows: bool,
}

impl Geometry {
    /// Whether a state that holds it can be believed.
    pub fn is_sane(&self) -> bool {
        [self.block, self.window, self.group].iter().all(|size| (1..1 << 56).contains(size))
            && self.streams.iter().all(|count| (1..=MOST).contains(count))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LaneState {
    pub lane: usize,
    /// The batches handed over in this pass, since the lanes were last dealt.
    pub batches: u64,
    /// How many of those came before a resume that left the ranks with different numbers of them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub inherited: u64,
    /// Whether the lane's rank has met the end of the pass.
    pub ended: bool,
    pub position: Position,
    #[serde(default, skip_serializing_if = "RemainingCounts::is_empty")]
    pub left: RemainingCounts,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl LaneState {
    pub fn fresh(lane: usize, epoch: u64) -> LaneState {
        let position = Position { jobs: Vec::new(), next_epoch: epoch, mix: None };
        LaneState {
            lane,
            batches: 0,
            inherited: 0,
            ended: false,
            position,
            left: RemainingCounts::default(),
        }
    }

    /// Whether the lane is anywhere but at the start of its pass.
    pub fn has_begun(&self) -> bool {
        self.batches > 0 || !self.position.jobs.is_empty() || self.position.mix.is_some()
    }
}

/// What a lane has yet to read: its jobs, and then its usual share of each epoch from `next_epoch`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub jobs: Vec<Job>,
    pub next_epoch: u64,
    /// A mixture has this instead of jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mix: Option<Box<MixState>>,
}

/// A part of one epoch. It does not depend on the lane that runs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub epoch: u64,
    /// What was unread, and which files were open, before the open window was read.
    pub unread: Vec<Span>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<FileCursor>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open: Option<Progress>,
}

impl Job {
    pub fn unread(epoch: u64, unread: Vec<Span>) -> Job {
        Job { epoch, unread, streams: Vec::new(), open: None }
    }
}

/// A place in a compressed file. It is stored as four numbers, since a lane may have many.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(usize, u64, u64, u64)", into = "(usize, u64, u64, u64)")]
pub struct FileCursor {
    pub part: usize,
    /// The records that have gone by.
    pub records: u64,
    /// The lane's share of the records, as a range within [`WHOLE_SHARE`].
    pub share: Span,
}

impl From<(usize, u64, u64, u64)> for FileCursor {
    fn from((part, records, before, after): (usize, u64, u64, u64)) -> FileCursor {
        FileCursor { part, records, share: [before, WHOLE_SHARE.saturating_sub(after)] }
    }
}

impl From<FileCursor> for (usize, u64, u64, u64) {
    fn from(FileCursor { part, records, share }: FileCursor) -> Self {
        (part, records, share[0], WHOLE_SHARE - share[1])
    }
}

/// How far a lane has come in a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    /// How many of the job's unread positions the window took.
    pub reach: u64,
    /// A hash of the window's records.
    pub content: Hex,
    /// The open group, as places in the window's order.
    pub records: [usize; 2],
    /// How many of the group's rows and bad records are done with.
    pub rows: usize,
    /// What each `take` and `skip` had left before the group.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub budgets: Vec<u64>,
}

/// What a lane's `take` and `skip` steps have left, as (counter, epoch or none, left). A counter
/// that is not listed has its whole share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Budget>", into = "Vec<Budget>")]
pub struct RemainingCounts(Arc<Vec<Budget>>);

type Budget = (usize, Option<u64>, u64);

impl RemainingCounts {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn left(&self, counter: usize, epoch: Option<u64>) -> Option<u64> {
        self.0.iter().find(|budget| (budget.0, budget.1) == (counter, epoch)).map(|budget| budget.2)
    }

    /// Changes what a counter has left in every epoch that is listed.
    pub fn update(&mut self, counter: usize, change: impl Fn(u64) -> u64) {
        let own = Arc::make_mut(&mut self.0).iter_mut().filter(|budget| budget.0 == counter);
        own.for_each(|budget| budget.2 = change(budget.2));
    }

    /// Sets what a counter has left, and forgets its earlier epochs.
    pub fn set(&mut self, counter: usize, epoch: Option<u64>, left: u64) {
        if self.left(counter, epoch) != Some(left) {
            let budgets = Arc::make_mut(&mut self.0);
            budgets.retain(|budget| budget.0 != counter || budget.1 > epoch);
            budgets.push((counter, epoch, left));
            budgets.sort_unstable();
        }
    }
}

impl From<Vec<Budget>> for RemainingCounts {
    fn from(budgets: Vec<Budget>) -> RemainingCounts {
        RemainingCounts(Arc::new(budgets))
    }
}

impl From<RemainingCounts> for Vec<Budget> {
    fn from(budgets: RemainingCounts) -> Vec<Budget> {
        budgets.0.to_vec()
    }
}

/// A 64-bit number, stored as text because many JSON readers round large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Hex(pub u64);

impl TryFrom<String> for Hex {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Hex, Self::Error> {
        u64::from_str_radix(&text, 16).map(Hex)
    }
}

impl From<Hex> for String {
    fn from(Hex(number): Hex) -> String {
        format!("{number:x}")
    }
}
