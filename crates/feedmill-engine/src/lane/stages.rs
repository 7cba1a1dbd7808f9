//! A lane of `stages`: runs each stage for its batches, and carries the sources on to the next.
//!
//! A lane knows the number that each of its batches has among those of all lanes, so the lanes change
//! stage at the right batch without a word between them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use feedmill_core::wording::thousands;
use feedmill_core::{Error, Result};
use feedmill_op::report::Notes;

use super::batcher::{Batcher, Planned};
use super::chain::LaneContext;
use super::checkpoint::Group;
use super::mix::SourcePlace;
use super::threads::PlannedBundle;
use super::{Checkpoint, Message, Run, dissolve_open_chunks, keep_rest_of_groups};
use crate::cursor::{LaneState, MixState, Position, RemainingCounts, SourceCursor};
use crate::plan::StageSource;

/// Where a lane of stages stands.
#[derive(Clone)]
pub struct StagePlace {
    /// The earlier stages, of which only those have cursors that a later one goes on from.
    earlier: Arc<[SourceCursor]>,
    current: SourcePlace,
    next_batch: u64,
    epoch: u64,
}

impl StagePlace {
    pub fn position(&self) -> Position {
        let parts = self.earlier.iter().cloned().chain([self.current.cursor()]).collect();
        let mix = MixState { parts, next_batch: self.next_batch, ..MixState::default() };
        Position { jobs: Vec::new(), next_epoch: self.epoch, mix: Some(Box::new(mix)), order: None }
    }
}

/// Brings `lane` to the start of the stage `last`, unless it is there or further.
pub fn begin_stages(run: &Run, lane: &mut LaneState, last: usize) -> Result<()> {
    let fresh = || Box::new(MixState { next_batch: lane.lane as u64, ..MixState::default() });
    let (begun, stages) =
        (&mut lane.position.mix.get_or_insert_with(fresh).parts, run.plan.stages());
    while begun.len() <= last {
        let next = begin_next(run, begun, lane.lane)?;
        let needed: Vec<_> =
            stages[begun.len() + 1..].iter().flat_map(|stage| &stage.sources).collect();
        for (stage, done) in begun.iter_mut().enumerate() {
            if !needed.iter().any(|source| source.from.is_some_and(|from| from.0 == stage)) {
                done.cursors.clear();
            }
        }
        begun.push(next);
    }
    Ok(())
}

/// Where the stage after the `done` ones starts in `lane`.
fn begin_next(run: &Run, done: &mut [SourceCursor], lane: usize) -> Result<SourceCursor> {
    let (index, mut stage) = (done.len(), run.fresh_source(done.len(), lane));
    let (plan, stage_run) = (&run.plan.stages()[index], run.of_part(index, &stage));
    if let Some(last) = done.last_mut() {
        let former = run.of_part(index - 1, last);
        if plan.continues {
            return Ok(recounted(last.clone(), &stage_run));
        }
        if let Some(mix) = &mut last.cursors[0].position.mix {
            dissolve_open_chunks(&former, mix)?;
        }
    }
    if stage_run.plan.mixture.is_none() {
        return carried(run, done, plan.sources[0], &stage_run, stage);
    }
    let part = |(at, &source): (usize, &StageSource)| {
        let fresh = stage_run.fresh_source(at, lane);
        carried(run, done, source, &stage_run.of_part(at, &fresh), fresh)
    };
    let parts = plan.sources.iter().enumerate().map(part).collect::<Result<_>>()?;
    stage.cursors[0].position.mix = Some(Box::new(MixState { parts, ..MixState::default() }));
    Ok(stage)
}

/// Where a `source` goes on in its `new` run: where it was in a stage that is `done`, or else `fresh`.
fn carried(
    run: &Run,
    done: &[SourceCursor],
    source: StageSource,
    new: &Run,
    mut fresh: SourceCursor,
) -> Result<SourceCursor> {
    let Some((stage, index)) = source.from else {
        fresh.geometry.least_share = source.least_share;
        return Ok(fresh);
    };
    let gone = || {
        Error::state(format!(
            "the state no longer holds where the sources of stage {} stood",
            stage + 1
        ))
        .hint("give the source a new name, and it starts from its beginning")
    };
    let stage_run = run.of_part(stage, &done[stage]);
    let (mut cursor, former) = match &done[stage].cursors.first().ok_or_else(gone)?.position.mix {
        Some(mix) => (mix.parts[index].clone(), stage_run.of_part(index, &mix.parts[index])),
        None => (done[stage].clone(), stage_run),
    };
    if !new.plan.makes_rows_like(&former.plan) {
        keep_rest_of_groups(&former, &mut cursor.cursors[0])?;
    }
    cursor.geometry.adopt(fresh.geometry, &mut cursor.cursors);
    Ok(recounted(cursor, new))
}

/// `cursor` without what it has of its stage's counters of batches, and with room for those of `new`.
fn recounted(mut cursor: SourceCursor, new: &Run) -> SourceCursor {
    cursor.cursors[0].keep_counters(new.plan.row_counters().len(), new.plan.counters.len());
    cursor
}

pub struct StageLane {
    run: Arc<Run>,
    batch_bytes: Arc<AtomicUsize>,
    /// Where the lane stood before the running stage was started.
    state: LaneState,
    running: Option<Running>,
    /// What the `take` steps after `stages` have left.
    budgets: RemainingCounts,
    ended: bool,
}

struct Running {
    run: Arc<Run>,
    batcher: Batcher,
    place: StagePlace,
}

impl StageLane {
    pub fn new(lane: &LaneContext, batch_bytes: &Arc<AtomicUsize>) -> StageLane {
        let (run, batch_bytes) = (Arc::clone(&lane.run), Arc::clone(batch_bytes));
        let (state, budgets) = (LaneState::clone(&lane.start), lane.start.left.clone());
        StageLane { run, batch_bytes, state, running: None, budgets, ended: false }
    }

    /// How many more batches a counter lets through.
    fn left(&self, index: usize) -> u64 {
        let share = self.run.plan.counters[index].share(self.state.lane, self.run.lanes);
        self.budgets.left(index, None).unwrap_or(share)
    }

    fn is_satisfied(&self) -> bool {
        (0..self.run.plan.counters.len()).any(|index| self.left(index) == 0)
    }

    /// Starts the stage that the lane's next batch is of.
    fn start(&mut self) -> Result<Running> {
        let next_batch =
            self.state.position.mix.as_ref().map_or(self.state.lane as u64, |mix| mix.next_batch);
        begin_stages(&self.run, &mut self.state, self.run.plan.stage_of(next_batch))?;
        let mut earlier = self.state.position.mix.take().unwrap_or_default().parts;
        let current = earlier.pop().ok_or_else(Error::stopped)?;
        let run = Arc::new(self.run.of_part(earlier.len(), &current));
        self.batch_bytes.store(usize::MAX, Ordering::Relaxed);
        let batcher = Batcher::new(&LaneContext::new(&run, &current.cursors[0]), &self.batch_bytes);
        let (earlier, current) = (earlier.into(), SourcePlace::new(current));
        Ok(Running {
            run,
            batcher,
            place: StagePlace { earlier, current, next_batch, epoch: self.run.epochs.start },
        })
    }

    /// Passes on as many of a stage's `messages` as belong to it, with the whole lane's checkpoints.
    fn pass_on(
        &mut self,
        place: &mut StagePlace,
        messages: Vec<Message<Planned>>,
    ) -> Vec<Message<Planned>> {
        let (stage, mut passed) = (place.earlier.len(), Vec::new());
        let end = self.run.plan.stages()[stage].end;
        for message in messages {
            if place.next_batch >= end || self.is_satisfied() {
                break;
            }
            self.ended = !matches!(message, Message::Batch(..));
            passed.push(match message {
                Message::Batch(rows, checkpoint, notes) => {
                    place.current.last = Some(checkpoint);
                    place.next_batch += self.run.lanes as u64;
                    for index in 0..self.run.plan.counters.len() {
                        self.budgets.set(index, None, self.left(index) - 1);
                    }
                    let group = Arc::new(Group::Stage(place.clone()));
                    Message::Batch(
                        rows,
                        Checkpoint { group, slots: 0, budgets: self.budgets.clone() },
                        notes,
                    )
                }
                Message::End(_) if end < u64::MAX => {
                    let (number, end) = (thousands(place.next_batch + 1), thousands(end));
                    let cause = format!(
                        "stage {} has no batch {number}, and is to go on up to {end}",
                        stage + 1
                    );
                    Message::Failed(
                        Error::data(cause).hint(
                            "put `repeat` before its `batch`, or lower its number in `batches`",
                        ),
                    )
                }
                other => other,
            });
        }
        passed
    }
}

impl Iterator for StageLane {
    type Item = PlannedBundle;

    fn next(&mut self) -> Option<PlannedBundle> {
        if self.ended {
            return None;
        }
        let started = match self.running.take() {
            _ if self.is_satisfied() => Ok(None),
            Some(running) => Ok(Some(running)),
            None => self.start().map(Some),
        };
        let Ok(Some(mut running)) = started else {
            self.ended = true;
            let last = started.err().map_or(Message::End(Notes::default()), Message::Failed);
            return Some((Arc::clone(&self.run), 0, vec![last]));
        };
        let (messages, stage) = (running.batcher.next()?, running.place.earlier.len());
        let passed = self.pass_on(&mut running.place, messages);
        let bundle = (Arc::clone(&running.run), self.run.plan.parts()[stage].first_file, passed);
        match running.place.next_batch < self.run.plan.stages()[stage].end {
            true => self.running = Some(running),
            false => self.state.position = running.place.position(),
        }
        Some(bundle)
    }
}
