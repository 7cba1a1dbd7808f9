//! The start of a mixture's lane: runs a lane of each part, and takes their rows in turn.
//!
//! The rows go on in stretches, each a chunk for the steps after `mix`. A state holds where the
//! parts stood after the last stretch, and what it takes to draw that one again if it is not used
//! up. Without a group op a stretch is one batch, so as a rule none is open.

use std::collections::VecDeque;
use std::sync::Arc;

use feedmill_core::{Error, ErrorKind, Result};

use super::Run;
use super::apply::Slot;
use super::assemble::Output;
use super::batcher::{Message, Notes};
use super::chunk::{Chunk, GROUP_RECORDS, Item};
use super::lane::Lane;
use super::mark::Mark;
use super::reader::Closed;
use super::turns::{lead, next_turn};
use crate::plan::Phase;
use crate::source::Row;
use crate::state::{Blend, Dealt, Draw, Hex, Open, Progress};
use crate::tally::Tally;

/// The most records in a group, however small they are.
const MOST_RECORDS: usize = 1 << 16;

/// Groups are this many times as large before a filter, which may leave little of them.
const BEFORE_FILTER: u64 = 8;

/// Where one part stands: where its lane began, and its last row since.
#[derive(Clone)]
struct Place {
    start: Arc<Dealt>,
    last: Option<Mark>,
    rows: u64,
}

impl Place {
    fn dealt(&self) -> Dealt {
        let mut dealt = Dealt::clone(&self.start);
        if let Some(mark) = &self.last {
            let cursor = &mut dealt.cursors[0];
            (cursor.position, cursor.left) = (mark.position(), mark.budgets.clone());
            cursor.batches += self.rows;
        }
        dealt
    }
}

/// Where all parts stand, and how many turns each has had.
struct Snapshot {
    places: Vec<Place>,
    drawn: Vec<u64>,
}

/// What it takes to write a lane's state while one stretch is handed over.
pub struct Stretch {
    /// The state that the lane began with, for its parts without weight and its open stretches.
    saved: Arc<Blend>,
    /// How many of those have been drawn again. With no `before`, this is the last of them.
    replayed: usize,
    before: Option<Arc<Snapshot>>,
    after: Arc<Snapshot>,
    weights: Arc<[f64]>,
    records: usize,
    /// How often every part has begun a new epoch.
    pub rounds: u64,
}

impl Stretch {
    /// The state, with `progress` as the rows that are done and the budgets, unless all are done.
    pub fn blend(&self, progress: Option<(usize, &[u64])>) -> Blend {
        let open = progress.map(|(rows, budgets)| {
            let from = match &self.before {
                None => self.saved.open[self.replayed - 1].from.clone(),
                Some(before) => {
                    let draw = |part: usize| Draw {
                        part,
                        weight: self.weights[part],
                        drawn: before.drawn[part],
                        at: before.places[part].dealt(),
                    };
                    (0..self.weights.len()).map(draw).collect()
                }
            };
            Open { from, records: self.records, rows, budgets: budgets.to_vec() }
        });
        let idle = self.saved.parts[self.weights.len()..].iter().cloned();
        Blend {
            parts: self.after.places.iter().map(Place::dealt).chain(idle).collect(),
            drawn: self.after.drawn.clone(),
            open: open
                .into_iter()
                .chain(self.saved.open[self.replayed..].iter().cloned())
                .collect(),
        }
    }
}

/// One part's lane. It starts when it is first needed.
struct Feed {
    part: usize,
    place: Place,
    lane: Option<Lane>,
    /// Stops the lane's threads when it is dropped.
    run: Option<Running>,
}

struct Running(Arc<Run>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.halt();
    }
}

impl Feed {
    fn new(part: usize, start: &Dealt) -> Feed {
        let place = Place { start: Arc::new(start.clone()), last: None, rows: 0 };
        Feed { part, place, lane: None, run: None }
    }

    fn lane(&mut self, outer: &Run) -> Result<&mut Lane> {
        if self.lane.is_none() {
            let run = Arc::new(outer.of_part(self.part, &self.place.start));
            self.lane = Some(Lane::start(&run, &self.place.start.cursors[0])?);
            self.run = Some(Running(run));
        }
        self.lane.as_mut().ok_or_else(Error::stopped)
    }

    /// The part's next row, or `None` at its end.
    fn take(&mut self, outer: &Run, chunk: &mut Chunk) -> Result<Option<Row>> {
        let mut note = |notes: Notes| {
            // Rows and batches are counted as the mixture hands them over.
            chunk.tally += Tally { rows: 0, batches: 0, ..notes.tally };
            chunk.skipped.extend(notes.skipped);
        };
        match self.lane(outer)?.next(&|| outer.check())? {
            Message::Failed(error) => Err(error),
            Message::End(notes) => {
                note(notes);
                Ok(None)
            }
            Message::Batch(Output { record, id, origins }, mark, notes) => {
                note(notes);
                (self.place.last, self.place.rows) = (Some(mark), self.place.rows + 1);
                let origins = origins.pooled();
                let first_file = outer.plan.parts()[self.part].first_file;
                let row = Row { record, id, origins, weight: 0 };
                Ok(Some(row.in_mixture(self.place.start.salt.0, first_file)))
            }
        }
    }
}

pub struct Mixer {
    run: Arc<Run>,
    closed: Closed,
    saved: Arc<Blend>,
    replayed: usize,
    weights: Arc<[f64]>,
    feeds: Vec<Feed>,
    now: Arc<Snapshot>,
    /// Each part's epoch when the round began.
    round_began: Vec<Option<u64>>,
    rounds: u64,
    ready: VecDeque<Result<Item>>,
    started: bool,
    ended: bool,
}

impl Mixer {
    pub fn new(run: Arc<Run>, lane: usize, saved: Option<Blend>, closed: Closed) -> Mixer {
        let weights: Arc<[f64]> = run.plan.parts().iter().map(|part| part.print.weight).collect();
        let saved = saved.unwrap_or_else(|| Blend::fresh(&run, lane));
        let drawn = if saved.drawn.is_empty() { lead(&weights, lane) } else { saved.drawn.clone() };
        let feeds: Vec<_> = (0..weights.len()).map(|at| Feed::new(at, &saved.parts[at])).collect();
        Mixer {
            now: snapshot(&feeds, drawn),
            round_began: vec![None; feeds.len()],
            saved: Arc::new(saved),
            run,
            closed,
            replayed: 0,
            weights,
            feeds,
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
        chunk.stretch = Some(Arc::new(Stretch {
            saved: Arc::clone(&self.saved),
            replayed: self.replayed,
            before,
            after: Arc::clone(&self.now),
            weights: Arc::clone(&self.weights),
            records,
            rounds: self.rounds,
        }));
        self.ready.push_back(Ok(Item::Chunk(Box::new(chunk))));
    }

    /// Draws the next of the saved open stretches again, under the weights that it had.
    fn replay(&mut self) -> Result<()> {
        let (saved, run) = (Arc::clone(&self.saved), Arc::clone(&self.run));
        let Open { from, records, rows, budgets } = &saved.open[self.replayed];
        let (weights, mut drawn): (Vec<_>, Vec<_>) =
            from.iter().map(|draw| (draw.weight, draw.drawn)).unzip();
        let read =
            |draw: &Draw| (draw.part < self.feeds.len()).then(|| Feed::new(draw.part, &draw.at));
        let (mut feeds, mut chunk): (Vec<_>, _) = (from.iter().map(read).collect(), self.chunk());
        for _ in 0..*records {
            let turn = next_turn(&weights, &drawn);
            drawn[turn] += 1;
            let Some(feed) = &mut feeds[turn] else { continue };
            let ended = || Error::state("the state lies beyond the end of a source of the mix");
            let row = feed.take(&run, &mut chunk)?.ok_or_else(ended)?;
            chunk.slots.push(Slot::Row(row));
        }
        // A lane that now stands where its part goes on spares reading that window twice.
        for feed in feeds.into_iter().flatten().filter(|feed| feed.place.last.is_some()) {
            let own = &mut self.feeds[feed.part];
            if own.lane.is_none() && feed.place.dealt() == *own.place.start {
                (own.lane, own.run) = (feed.lane, feed.run);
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
        self.feeds.iter_mut().try_for_each(|feed| feed.lane(run).map(drop))?;
        for feed in self.feeds.iter_mut().filter(|feed| feed.place.start.cursors[0].has_begun()) {
            if let Message::Failed(error) = feed.lane(run)?.peek(&|| run.check())?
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
        let filtered = plan.phases.iter().any(|phase| matches!(phase, Phase::Gather));
        let group = self.run.geometry.group * if filtered { BEFORE_FILTER } else { 1 };
        records >= MOST_RECORDS || (records >= GROUP_RECORDS && bytes >= group)
    }

    /// Draws a new stretch. It is cut short by the end of a part, or by its error.
    fn draw(&mut self) -> Result<()> {
        let (mut chunk, mut drawn, mut bytes) = (self.chunk(), self.now.drawn.clone(), 0);
        let mut outcome = Ok(());
        while !self.ended && !self.is_full(chunk.slots.len(), bytes) {
            let turn = next_turn(&self.weights, &drawn);
            match self.feeds[turn].take(&self.run, &mut chunk) {
                Ok(Some(row)) => {
                    (drawn[turn], bytes) = (drawn[turn] + 1, bytes + row.weight as u64);
                    chunk.slots.push(Slot::Row(row));
                }
                other => (self.ended, outcome) = (true, other.map(drop)),
            }
        }
        let before = std::mem::replace(&mut self.now, snapshot(&self.feeds, drawn));
        let records = chunk.slots.len();
        self.emit(chunk, Some(before), records);
        self.end_round();
        outcome
    }

    /// Marks an epoch's end once every part has begun another, so that a stream in which nothing
    /// survives the later steps is given up.
    fn end_round(&mut self) {
        let mut renewed = true;
        for (feed, began) in self.feeds.iter().zip(&mut self.round_began) {
            let epoch = feed.place.last.as_ref().map(Mark::epoch);
            *began = began.or(epoch);
            renewed &= epoch > *began;
        }
        if renewed {
            self.round_began.fill(None);
            self.rounds += 1;
            self.ready.push_back(Ok(Item::EpochEnd { whole: true }));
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

fn snapshot(feeds: &[Feed], drawn: Vec<u64>) -> Arc<Snapshot> {
    Arc::new(Snapshot { places: feeds.iter().map(|feed| feed.place.clone()).collect(), drawn })
}

impl Iterator for Mixer {
    type Item = Result<Item>;

    fn next(&mut self) -> Option<Result<Item>> {
        while self.ready.is_empty() && !self.ended {
            if let Err(error) = self.run.check().and_then(|()| self.step()) {
                self.ready.push_back(Err(error));
                self.ended = true;
            }
        }
        self.ready.pop_front()
    }
}
