//! The start of a mixture's lane: runs a lane of each part, and takes their rows in turn.
//!
//! The rows go on in chunks, for the steps after `mix`. A state holds where the
//! parts stood after the last chunk, and what it takes to draw that one again if it is not used
//! up. Without a packer or a budget of tokens a chunk is one batch, so as a rule none is open.

use std::collections::VecDeque;
use std::sync::Arc;

use feedmill_core::{Error, ErrorKind, Result};
use feedmill_op::Tally;
use feedmill_op::report::Notes;
use feedmill_op::source::MixMember;

use super::batcher::Message;
use super::chain::LaneContext;
use super::checkpoint::Checkpoint;
use super::chunk::{Chunk, GROUP_RECORDS, LaneItem};
use super::reader::ClosedEpochs;
use super::turns::{lead, next_turn};
use super::{Lane, Run};
use crate::cursor::{Hex, MixState, OpenMixChunk, Progress, SourceCursor, SourceDraw};
use crate::execute::{PackedRows, Slot};

/// The most records in a group, however small they are.
const MOST_RECORDS: usize = 1 << 16;

/// Groups are this many times as large before a filter, which may leave little of them.
const BEFORE_FILTER: u64 = 8;

/// Where one part stands: where its lane began, and its last row since.
#[derive(Clone)]
struct SourcePosition {
    start: Arc<SourceCursor>,
    last: Option<Checkpoint>,
    rows: u64,
}

impl SourcePosition {
    fn cursor(&self) -> SourceCursor {
        let mut source = SourceCursor::clone(&self.start);
        if let Some(checkpoint) = &self.last {
            let cursor = &mut source.cursors[0];
            (cursor.position, cursor.left) = (checkpoint.position(), checkpoint.budgets.clone());
            cursor.batches += self.rows;
        }
        source
    }
}

/// Where all parts stand, and how many turns each has had.
struct Snapshot {
    places: Vec<SourcePosition>,
    drawn: Vec<u64>,
}

/// What it takes to write a lane's state while one chunk is handed over.
pub struct MixChunk {
    /// The state that the lane began with, for its parts without weight and its open chunks.
    saved: Arc<MixState>,
    /// How many of those have been drawn again. With no `before`, this is the last of them.
    replayed: usize,
    before: Option<Arc<Snapshot>>,
    after: Arc<Snapshot>,
    weights: Arc<[f64]>,
    records: usize,
    /// How often every part has begun a new epoch.
    pub rounds: u64,
}

impl MixChunk {
    /// The state, with `progress` as the rows that are done and the budgets, unless all are done.
    pub fn mix(&self, progress: Option<(usize, &[u64])>) -> MixState {
        let open = progress.map(|(rows, budgets)| {
            let from = match &self.before {
                None => self.saved.open[self.replayed - 1].from.clone(),
                Some(before) => {
                    let draw = |part: usize| SourceDraw {
                        part,
                        weight: self.weights[part],
                        drawn: before.drawn[part],
                        at: before.places[part].cursor(),
                    };
                    (0..self.weights.len()).map(draw).collect()
                }
            };
            OpenMixChunk { from, records: self.records, rows, budgets: budgets.to_vec() }
        });
        let idle = self.saved.parts[self.weights.len()..].iter().cloned();
        MixState {
            parts: self.after.places.iter().map(SourcePosition::cursor).chain(idle).collect(),
            drawn: self.after.drawn.clone(),
            open: open
                .into_iter()
                .chain(self.saved.open[self.replayed..].iter().cloned())
                .collect(),
        }
    }
}

/// One part's lane. It starts when it is first needed.
struct SourceLane {
    part: usize,
    place: SourcePosition,
    running: Option<RunningLane>,
}

/// A lane whose threads stop when it is dropped.
struct RunningLane {
    run: Arc<Run>,
    lane: Lane,
    /// The packed rows that it has sent, and that have not had their turn.
    pending: Option<PackedRows>,
}

impl Drop for RunningLane {
    fn drop(&mut self) {
        self.run.halt();
    }
}

impl SourceLane {
    fn new(part: usize, start: &SourceCursor) -> SourceLane {
        let place = SourcePosition { start: Arc::new(start.clone()), last: None, rows: 0 };
        SourceLane { part, place, running: None }
    }

    fn start(&mut self, outer: &Run) -> Result<&mut RunningLane> {
        if self.running.is_none() {
            let run = Arc::new(outer.of_part(self.part, &self.place.start));
            let lane = Lane::start(&run, &self.place.start.cursors[0])?;
            self.running = Some(RunningLane { run, lane, pending: None });
        }
        self.running.as_mut().ok_or_else(Error::stopped)
    }

    /// Adds the part's next row to `chunk`. Returns `false` at its end.
    fn take(&mut self, outer: &Run, chunk: &mut Chunk) -> Result<bool> {
        let (salt, first_file) =
            (self.place.start.salt.0, outer.plan.parts()[self.part].first_file);
        let member = MixMember { salt, first_file };
        let mut note = |notes: Notes| {
            // Rows and batches are counted as the mixture hands them over.
            chunk.tally += Tally { rows: 0, batches: 0, ..notes.tally };
            chunk.skipped.extend(notes.skipped);
        };
        let running = self.start(outer)?;
        if let Some(rows) = running.pending.as_mut().filter(|rows| rows.count() > 0) {
            chunk.slots.push(Slot::Packed(rows.take_front(1)));
            self.place.last.iter_mut().for_each(|checkpoint| checkpoint.slots += 1);
            self.place.rows += 1;
            return Ok(true);
        }
        let (mut output, mut checkpoint) = match running.lane.next(&|| outer.check())? {
            Message::Failed(error) => return Err(error),
            Message::End(notes) => {
                note(notes);
                return Ok(false);
            }
            Message::Batch(output, checkpoint, notes) => {
                note(notes);
                (output, checkpoint)
            }
        };
        running.pending = output.packed.take();
        chunk.slots.push(match &mut running.pending {
            Some(rows) => {
                rows.member = Some(member);
                // The lane's checkpoint lies after the last of them.
                checkpoint.slots -= rows.count() - 1;
                Slot::Packed(rows.take_front(1))
            }
            None => Slot::Row(member.row(output.into_row())),
        });
        (self.place.last, self.place.rows) = (Some(checkpoint), self.place.rows + 1);
        Ok(true)
    }
}

pub struct Mixer {
    run: Arc<Run>,
    closed: ClosedEpochs,
    saved: Arc<MixState>,
    replayed: usize,
    weights: Arc<[f64]>,
    sources: Vec<SourceLane>,
    now: Arc<Snapshot>,
    /// Each part's epoch when the round began.
    round_began: Vec<Option<u64>>,
    rounds: u64,
    ready: VecDeque<Result<LaneItem>>,
    started: bool,
    ended: bool,
}

impl Mixer {
    pub fn new(context: &LaneContext) -> Mixer {
        let LaneContext { run, start, closed } = context.clone();
        let (lane, saved) = (start.lane, start.position.mix.as_deref().cloned());
        let weights: Arc<[f64]> = run.plan.parts().iter().map(|part| part.print.weight).collect();
        let saved = saved.unwrap_or_else(|| MixState {
            parts: (0..weights.len()).map(|part| run.fresh_source(part, lane)).collect(),
            ..MixState::default()
        });
        let drawn = if saved.drawn.is_empty() { lead(&weights, lane) } else { saved.drawn.clone() };
        let sources: Vec<_> =
            (0..weights.len()).map(|at| SourceLane::new(at, &saved.parts[at])).collect();
        Mixer {
            now: snapshot(&sources, drawn),
            round_began: vec![None; sources.len()],
            saved: Arc::new(saved),
            run,
            closed,
            replayed: 0,
            weights,
            sources,
            rounds: 0,
            ready: VecDeque::new(),
            started: false,
            ended: false,
        }
    }

    fn chunk(&self) -> Chunk {
        let budgets = vec![None; self.run.plan.counters.len()];
        Chunk { epoch: self.run.epochs.start, budgets, ..Chunk::default() }
    }

    fn emit(&mut self, mut chunk: Chunk, before: Option<Arc<Snapshot>>, records: usize) {
        chunk.mix_chunk = Some(Arc::new(MixChunk {
            saved: Arc::clone(&self.saved),
            replayed: self.replayed,
            before,
            after: Arc::clone(&self.now),
            weights: Arc::clone(&self.weights),
            records,
            rounds: self.rounds,
        }));
        self.ready.push_back(Ok(LaneItem::Chunk(Box::new(chunk))));
    }

    /// Draws the next of the saved open chunks again, under the weights that it had.
    fn replay(&mut self) -> Result<()> {
        let (saved, run) = (Arc::clone(&self.saved), Arc::clone(&self.run));
        let OpenMixChunk { from, records, rows, budgets } = &saved.open[self.replayed];
        let (weights, mut drawn): (Vec<_>, Vec<_>) =
            from.iter().map(|draw| (draw.weight, draw.drawn)).unzip();
        let read = |draw: &SourceDraw| {
            (draw.part < self.sources.len()).then(|| SourceLane::new(draw.part, &draw.at))
        };
        let (mut sources, mut chunk): (Vec<_>, _) = (from.iter().map(read).collect(), self.chunk());
        for _ in 0..*records {
            let turn = next_turn(&weights, &drawn);
            drawn[turn] += 1;
            let Some(source) = &mut sources[turn] else { continue };
            if !source.take(&run, &mut chunk)? {
                return Err(Error::state("the state lies beyond the end of a source of the mix"));
            }
        }
        // A lane that now stands where its part goes on spares reading that window twice.
        for source in sources.into_iter().flatten().filter(|source| source.place.last.is_some()) {
            let own = &mut self.sources[source.part];
            if own.running.is_none() && source.place.cursor() == *own.place.start {
                own.running = source.running;
            }
        }
        let (rows, budgets) = (*rows, budgets.clone());
        chunk.replay = Some(Progress { reach: 0, content: Hex(0), records: [0; 2], rows, budgets });
        self.replayed += 1;
        self.emit(chunk, None, *records);
        Ok(())
    }

    /// Starts all parts side by side, and finds out at once if one's data no longer fits its state.
    fn start(&mut self) -> Result<()> {
        let run = &*self.run;
        self.sources.iter_mut().try_for_each(|source| source.start(run).map(drop))?;
        for source in
            self.sources.iter_mut().filter(|source| source.place.start.cursors[0].has_begun())
        {
            if let Message::Failed(error) = source.start(run)?.lane.peek(&|| run.check())?
                && error.kind() == ErrorKind::State
            {
                return Err(error.clone());
            }
        }
        Ok(())
    }

    fn is_full(&self, records: usize, bytes: u64) -> bool {
        let plan = &self.run.plan;
        if !plan.grouped {
            return records >= plan.batching.size;
        }
        let group = self.run.geometry.group * if plan.gathers() { BEFORE_FILTER } else { 1 };
        records >= MOST_RECORDS || (records >= GROUP_RECORDS && bytes >= group)
    }

    /// Draws a new chunk. It is cut short by the end of a part, or by its error.
    fn draw(&mut self) -> Result<()> {
        let (mut chunk, mut drawn, mut bytes) = (self.chunk(), self.now.drawn.clone(), 0);
        let mut outcome = Ok(());
        while !self.ended && !self.is_full(chunk.slots.len(), bytes) {
            let turn = next_turn(&self.weights, &drawn);
            match self.sources[turn].take(&self.run, &mut chunk) {
                Ok(true) => {
                    drawn[turn] += 1;
                    bytes +=
                        chunk.slots.last().and_then(Slot::row).map_or(0, |row| row.weight as u64);
                }
                other => (self.ended, outcome) = (true, other.map(drop)),
            }
        }
        let before = std::mem::replace(&mut self.now, snapshot(&self.sources, drawn));
        let records = chunk.slots.len();
        self.emit(chunk, Some(before), records);
        self.end_round();
        outcome
    }

    /// Marks an epoch's end once every part has begun another, so that a stream in which nothing
    /// survives the later steps is given up.
    fn end_round(&mut self) {
        let mut renewed = true;
        for (source, began) in self.sources.iter().zip(&mut self.round_began) {
            let epoch = source.place.last.as_ref().map(Checkpoint::epoch);
            *began = began.or(epoch);
            renewed &= epoch > *began;
        }
        if renewed {
            self.round_began.fill(None);
            self.rounds += 1;
            self.ready.push_back(Ok(LaneItem::EpochEnd { whole: true }));
        }
    }

    fn step(&mut self) -> Result<()> {
        while self.replayed < self.saved.open.len() {
            self.replay()?;
        }
        if !std::mem::replace(&mut self.started, true) {
            return self.start().inspect_err(|_| self.ready.clear());
        }
        self.ended |= self.closed.contains(self.run.epochs.start);
        if self.ended { Ok(()) } else { self.draw() }
    }
}

fn snapshot(sources: &[SourceLane], drawn: Vec<u64>) -> Arc<Snapshot> {
    Arc::new(Snapshot {
        places: sources.iter().map(|source| source.place.clone()).collect(),
        drawn,
    })
}

impl Iterator for Mixer {
    type Item = Result<LaneItem>;

    fn next(&mut self) -> Option<Result<LaneItem>> {
        while self.ready.is_empty() && !self.ended {
            if let Err(error) = self.run.check().and_then(|()| self.step()) {
                self.ready.push_back(Err(error));
                self.ended = true;
            }
        }
        self.ready.pop_front()
    }
}
