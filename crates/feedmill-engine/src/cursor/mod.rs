//! Where one lane stands. These types are the stored form, so a change to them needs a new version.

mod job;
mod mix;
mod one_order;
mod share;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::job::{Deal, FileCursor, Job, Kept, Progress};
pub use self::mix::{MixState, OpenMixChunk, SourceCursor, SourceDraw};
pub use self::one_order::{Cut, OrderPlace, OrderStart, OrderState, SourceId, SourcePlace};
pub use self::share::{Share, Span, length, take_front};

/// More lanes, ranks or open files than this is a slip of the hand.
pub const MOST: usize = 1 << 20;

/// The sizes and rules that decide the rows and their order. A state records them, and a resume uses its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Geometry {
    /// What a shuffle moves as one, in the source's units: bytes of files, or records in memory.
    /// Lanes that share a compressed file each take a stripe of about every so many bytes.
    pub block: u64,
    /// What is read and permuted together, in the source's units.
    pub window: u64,
    /// The bytes of source that a group holds.
    pub group: u64,
    /// The least and the most compressed files that are open at a time.
    pub streams: [usize; 2],
    /// Whether a row that would have no label is given one, and a finite mix may give all. A run from
    /// version 1 goes on without either.
    #[serde(default)]
    pub mends_rows: bool,
    /// How many stretches of the sorted listing every share draws on. With 1 a share is one stretch.
    /// With 0 the order is that of version 1, which knows only the files' stored sizes.
    #[serde(default)]
    pub strata: usize,
    /// The fewest rows that are worth a share of their own, and the source's units in a row. The
    /// lanes of a smaller source work in teams. With one row they only take turns over the epochs, and
    /// with zeros they do neither.
    #[serde(default, rename = "least")]
    pub least_share: [u64; 2],
}

impl Geometry {
    /// Whether a state that holds it can be believed.
    pub fn is_sane(&self) -> bool {
        [self.block, self.window, self.group].iter().all(|size| (1..1 << 56).contains(size))
            && self.streams.iter().all(|count| (1..=MOST).contains(count))
            && self.strata <= MOST
    }

    /// Takes on those sizes of `wanted` that may change in mid-epoch, at the next window of each of
    /// these `lanes`.
    pub fn adopt(&mut self, wanted: Geometry, lanes: &mut [LaneState]) {
        if (self.window, self.streams) != (wanted.window, wanted.streams) {
            let jobs = lanes.iter_mut().flat_map(|lane| &mut lane.position.jobs);
            for open in jobs.filter_map(|job| job.open.as_mut()) {
                open.read_with.get_or_insert((self.window, self.streams));
            }
        }
        (self.window, self.streams, self.group) = (wanted.window, wanted.streams, wanted.group);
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
    /// For a source of a mix, the real tokens in those batches, which are single rows as a rule.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub tokens: u64,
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
        let position = Position { next_epoch: epoch, ..Position::default() };
        LaneState {
            lane,
            batches: 0,
            inherited: 0,
            tokens: 0,
            ended: false,
            position,
            left: RemainingCounts::default(),
        }
    }

    /// Keeps only the first `kept` counters, for a plan that has so many in `all`.
    pub fn keep_counters(&mut self, kept: usize, all: usize) {
        self.left.renumber(|counter| (counter < kept).then_some(counter));
        let groups =
            self.position.jobs.iter_mut().filter_map(|job| Some(&mut job.open.as_mut()?.budgets));
        let chunks = self
            .position
            .mix
            .iter_mut()
            .flat_map(|mix| &mut mix.open)
            .map(|open| &mut open.budgets);
        groups.chain(chunks).for_each(|budgets| budgets.resize(all, 0));
    }

    /// Whether the lane is anywhere but at the start of its pass.
    pub fn has_begun(&self) -> bool {
        self.batches > 0 || !self.position.jobs.is_empty() || self.position.mix.is_some()
    }
}

/// What a lane has yet to read: its jobs, and then its usual share of each epoch from `next_epoch`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    pub jobs: Vec<Job>,
    pub next_epoch: u64,
    /// A mixture has this instead of jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mix: Option<Box<MixState>>,
    /// A run in the one order has this instead of either. A state holds it once for all lanes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Box<OrderStart>>,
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

    /// Keeps the counters that `new_index` gives a number.
    pub fn renumber(&mut self, new_index: impl Fn(usize) -> Option<usize>) {
        let renumbered =
            |&(counter, epoch, left): &Budget| Some((new_index(counter)?, epoch, left));
        self.0 = Arc::new(self.0.iter().filter_map(renumbered).collect());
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
