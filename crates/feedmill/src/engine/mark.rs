//! Where a lane stands after a batch.

use std::sync::Arc;

use super::chunk::Chunk;
use super::mixer::Stretch;
use super::window::WindowStart;
use crate::state::{Budgets, Hex, Position, Progress};

/// It is cheap to copy, and becomes a state on demand.
#[derive(Clone)]
pub(crate) struct Mark {
    pub(super) group: Arc<Group>,
    /// How many of the group's slots are taken.
    pub(super) slots: usize,
    pub budgets: Budgets,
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
    Stretch(Arc<Stretch>),
    /// The lane runs in another process, which has worked out the position.
    Elsewhere(Position),
}

impl Group {
    /// `None` for a chunk that is only an error.
    pub fn of(chunk: &Chunk) -> Option<Arc<Group>> {
        let window = chunk.start.clone().map(Anchor::Window);
        let before = |budget: &Option<[u64; 2]>| budget.map_or(0, |[before, _]| before);
        Some(Arc::new(Group {
            anchor: window.or(chunk.stretch.clone().map(Anchor::Stretch))?,
            epoch: chunk.epoch,
            records: [chunk.records.start, chunk.records.end],
            slots: chunk.sheet.as_ref().map_or(chunk.slots.len(), |sheet| sheet.len()),
            budgets: chunk.budgets.iter().map(before).collect(),
        }))
    }
}

impl Mark {
    pub fn at(position: Position, budgets: Budgets) -> Mark {
        let anchor = Anchor::Elsewhere(position);
        let group = Group { anchor, epoch: 0, records: [0; 2], slots: 0, budgets: Vec::new() };
        Mark { group: Arc::new(group), slots: 0, budgets }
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
            Anchor::Stretch(stretch) => {
                let blend = stretch.blend((self.slots < *slots).then_some((self.slots, budgets)));
                Position { jobs: Vec::new(), next_epoch: *epoch, mix: Some(Box::new(blend)) }
            }
        }
    }

    /// A number that rises with each epoch.
    pub(super) fn epoch(&self) -> u64 {
        match &self.group.anchor {
            Anchor::Window(_) | Anchor::Elsewhere(_) => self.group.epoch,
            Anchor::Stretch(stretch) => stretch.rounds,
        }
    }
}
