//! Where one lane stands. These types are the stored form, so a change to them needs a new version.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Blend;

/// A start and an end on an epoch's line of positions.
pub(crate) type Span = [u64; 2];

/// The end of a [`Cursor::share`] that takes every record.
pub(crate) const WHOLE_SHARE: u64 = 1 << 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LaneState {
    pub lane: usize,
    /// The batches handed over in this pass, since the lanes were last dealt.
    pub batches: u64,
    /// How many of those came before a resume that left the ranks with different numbers of them.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub inherited: u64,
    /// Whether the lane's rank has met the end of the pass.
    pub ended: bool,
    pub position: Position,
    #[serde(default, skip_serializing_if = "Budgets::is_empty")]
    pub left: Budgets,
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
            left: Budgets::default(),
        }
    }

    /// Whether the lane is anywhere but at the start of its pass.
    pub fn has_begun(&self) -> bool {
        self.batches > 0 || !self.position.jobs.is_empty() || self.position.mix.is_some()
    }
}

/// What a lane has yet to read: its jobs, and then its usual share of each epoch from `next_epoch`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub jobs: Vec<Job>,
    pub next_epoch: u64,
    /// A mixture has this instead of jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mix: Option<Box<Blend>>,
}

/// A part of one epoch. It does not depend on the lane that runs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub epoch: u64,
    /// What was unread, and which files were open, before the open window was read.
    pub unread: Vec<Span>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub streams: Vec<Cursor>,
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
pub(crate) struct Cursor {
    pub part: usize,
    /// The records that have gone by.
    pub records: u64,
    /// The lane's share of the records, as a range within [`WHOLE_SHARE`].
    pub share: Span,
}

impl From<(usize, u64, u64, u64)> for Cursor {
    fn from((part, records, before, after): (usize, u64, u64, u64)) -> Cursor {
        Cursor { part, records, share: [before, WHOLE_SHARE.saturating_sub(after)] }
    }
}

impl From<Cursor> for (usize, u64, u64, u64) {
    fn from(Cursor { part, records, share }: Cursor) -> Self {
        (part, records, share[0], WHOLE_SHARE - share[1])
    }
}

/// How far a lane has come in a window.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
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
pub(crate) struct Budgets(Arc<Vec<Budget>>);

type Budget = (usize, Option<u64>, u64);

impl Budgets {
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

impl From<Vec<Budget>> for Budgets {
    fn from(budgets: Vec<Budget>) -> Budgets {
        Budgets(Arc::new(budgets))
    }
}

impl From<Budgets> for Vec<Budget> {
    fn from(budgets: Budgets) -> Vec<Budget> {
        budgets.0.to_vec()
    }
}

/// A 64-bit number, stored as text because many JSON readers round large numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Hex(pub u64);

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
