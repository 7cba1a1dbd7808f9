//! Where a lane stands after a batch.

use std::sync::Arc;

use super::chunk::Chunk;
use super::mixer::MixChunk;
use super::window::WindowStart;
use crate::cursor::{Hex, Position, Progress, RemainingCounts};
use crate::execute::Slot;

/// A lane's place after one batch. It is cheap to copy, and becomes a state on demand.
#[derive(Clone)]
pub struct Checkpoint {
    pub(super) group: Arc<Group>,
    /// How many of the group's rows and bad records are taken.
    pub(super) slots: usize,
    pub budgets: RemainingCounts,
}

/// What is kept of a chunk while its rows are handed over.
pub struct Group {
    anchor: Anchor,
    epoch: u64,
    records: [usize; 2],
    slots: usize,
    budgets: Vec<u64>,
}

enum Anchor {
    Window(Arc<WindowStart>),
    MixChunk(Arc<MixChunk>),
    /// The lane runs in another process, which has worked out the position.
    Elsewhere(Position),
}

impl Group {
    /// `None` for a chunk that is only an error.
    pub fn of(chunk: &Chunk) -> Option<Arc<Group>> {
        let window = chunk.start.clone().map(Anchor::Window);
        let before = |budget: &Option<[u64; 2]>| budget.map_or(0, |[before, _]| before);
        Some(Arc::new(Group {
            anchor: window.or(chunk.mix_chunk.clone().map(Anchor::MixChunk))?,
            epoch: chunk.epoch,
            records: [chunk.records.start, chunk.records.end],
            slots: chunk.slots.iter().map(Slot::count).sum(),
            budgets: chunk.budgets.iter().map(before).collect(),
        }))
    }
}

impl Checkpoint {
    pub fn at(position: Position, budgets: RemainingCounts) -> Checkpoint {
        let anchor = Anchor::Elsewhere(position);
        let group = Group { anchor, epoch: 0, records: [0; 2], slots: 0, budgets: Vec::new() };
        Checkpoint { group: Arc::new(group), slots: 0, budgets }
    }

    pub fn position(&self) -> Position {
        let Group { anchor, epoch, records, slots, budgets } = &*self.group;
        match anchor {
            Anchor::Elsewhere(position) => position.clone(),
            Anchor::Window(window) => {
                let mut position = window.position.clone();
                position.jobs[0].open = Some(Progress {
                    reach: window.reach,
                    content: Hex(window.digest),
                    records: *records,
                    rows: self.slots,
                    budgets: budgets.clone(),
                });
                position
            }
            Anchor::MixChunk(mix_chunk) => {
                let mix = mix_chunk.mix((self.slots < *slots).then_some((self.slots, budgets)));
                Position { jobs: Vec::new(), next_epoch: *epoch, mix: Some(Box::new(mix)) }
            }
        }
    }

    /// A number that rises with each epoch.
    pub(super) fn epoch(&self) -> u64 {
        match &self.group.anchor {
            Anchor::Window(_) | Anchor::Elsewhere(_) => self.group.epoch,
            Anchor::MixChunk(mix_chunk) => mix_chunk.rounds,
        }
    }
}
