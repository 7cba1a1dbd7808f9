//! Where a lane stands after a batch.

use std::sync::Arc;

use super::chunk::Chunk;
use super::mix::MixChunk;
use super::stages::StagePlace;
use super::window::WindowStart;
use crate::cursor::{Hex, Job, Kept, LaneState, Position, Progress, RemainingCounts, Share};

/// A lane's place after one batch. It is cheap to copy, and becomes a state on demand.
#[derive(Clone)]
pub struct Checkpoint {
    pub(super) group: Arc<Group>,
    /// How many of the group's rows and bad records are taken.
    pub(super) slots: usize,
    pub(super) budgets: RemainingCounts,
}

/// What is kept of a chunk while its rows are handed over.
pub enum Group {
    Window(WindowGroup),
    /// The chunk, its epoch, where the lane's rows end, and what the counters had left before it.
    Mix(Arc<MixChunk>, u64, usize, Vec<u64>),
    Stage(StagePlace),
    /// The lane runs in another process, which has worked out the position.
    Elsewhere(Position),
}

/// A group of a window, with what [`Progress`] says of it.
pub struct WindowGroup {
    pub window: Arc<WindowStart>,
    records: [usize; 2],
    later: Option<[usize; 2]>,
    until: Option<usize>,
    extent: [u64; 4],
    budgets: Vec<u64>,
    kept: Option<Vec<Kept>>,
}

impl Group {
    /// The group of a chunk that has made `count` slots, of which the lane's go `until` there.
    /// `None` for a chunk that is only an error.
    pub fn of(chunk: &Chunk, count: usize, until: usize) -> Option<Arc<Group>> {
        let before = |budget: &Option<[u64; 2]>| budget.map_or(0, |[before, _]| before);
        let budgets = chunk.budgets.iter().map(before).collect();
        Some(Arc::new(match &chunk.start {
            None => Group::Mix(chunk.mix_chunk.clone()?, chunk.epoch, until, budgets),
            Some(window) => Group::Window(WindowGroup {
                window: Arc::clone(window),
                records: [chunk.records.start, chunk.records.end],
                later: chunk.later,
                until: (until < count).then_some(until),
                extent: chunk.extent(window, count),
                budgets,
                kept: chunk.kept().map(Vec::from),
            }),
        }))
    }
}

impl WindowGroup {
    /// The least run of the window that holds both its own records and the `others`.
    pub fn covering(&self, others: [usize; 2]) -> [usize; 2] {
        [self.records[0].min(others[0]), self.records[1].max(others[1])]
    }

    /// Its job, once so many `rows` of it are done with.
    pub fn job(&self, rows: usize) -> Job {
        let mut job = self.window.position.jobs[0].clone();
        job.open = Some(Progress {
            reach: self.window.reach,
            content: Hex(self.window.digest),
            records: self.records,
            rows,
            budgets: self.budgets.clone(),
            extent: Some(self.extent),
            until: self.until,
            later: self.later,
            cut: Share::WHOLE,
            kept: self.kept.clone(),
            ..job.open.unwrap_or_default()
        });
        job
    }
}

impl Checkpoint {
    pub fn at(position: Position, budgets: RemainingCounts) -> Checkpoint {
        Checkpoint { group: Arc::new(Group::Elsewhere(position)), slots: 0, budgets }
    }

    /// The lane that began at `start`, once it has come here.
    pub fn state(&self, start: &LaneState) -> LaneState {
        LaneState { position: self.position(), left: self.budgets.clone(), ..*start }
    }

    fn position(&self) -> Position {
        match &*self.group {
            Group::Elsewhere(position) => position.clone(),
            Group::Stage(place) => place.position(),
            Group::Window(group) => {
                let Position { jobs, next_epoch, .. } = &group.window.position;
                let jobs = [group.job(self.slots)].into_iter().chain(jobs[1..].iter().cloned());
                Position { jobs: jobs.collect(), next_epoch: *next_epoch, mix: None, order: None }
            }
            Group::Mix(chunk, epoch, until, budgets) => {
                let mix = chunk.state(self.slots..*until, budgets);
                Position {
                    jobs: Vec::new(),
                    next_epoch: *epoch,
                    mix: Some(Box::new(mix)),
                    order: None,
                }
            }
        }
    }

    /// What an edit has left of the parts of a record, which has this `id` in a mix.
    pub(super) fn parts_left(&self, id: u64) -> Option<&Vec<Kept>> {
        let Group::Window(group) = &*self.group else { return None };
        group.window.position.jobs[0].open.as_ref()?.parts.get(&Hex(id))
    }

    /// A number that rises with each epoch.
    pub(super) fn epoch(&self) -> u64 {
        match &*self.group {
            Group::Window(group) => group.window.position.jobs[0].epoch,
            Group::Mix(chunk, ..) => chunk.rounds,
            Group::Stage(_) | Group::Elsewhere(_) => 0,
        }
    }
}
