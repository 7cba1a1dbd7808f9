//! The start of a mixture's lane: runs a lane of each part, and takes their rows in turn.
//!
//! The rows go on in chunks, for the steps after `mix`. A state holds where the parts stood after the
//! last chunk, and what it takes to draw that one again if it is not used up. Without a packer or a
//! budget of tokens a chunk is one batch, so as a rule none is open.

mod open;
mod source;
mod turns;

use std::collections::VecDeque;
use std::sync::Arc;

use feedmill_core::Result;

use self::open::Snapshot;
pub use self::open::{MixChunk, draw_again};
pub use self::source::{SourceLane, SourcePlace};
use self::turns::Turns;
use super::Run;
use super::chain::LaneContext;
use super::checkpoint::Checkpoint;
use super::chunk::{Chunk, GROUP_RECORDS, LaneItem};
use super::reader::ClosedEpochs;
use crate::cursor::MixState;
use crate::execute::Slot;

/// The most records in a group, however small they are.
const MOST_RECORDS: usize = 1 << 16;

/// Groups are this many times as large before a filter, which may leave little of them.
const BEFORE_FILTER: u64 = 8;

/// The parts that a `flat_map` makes of at least so many records are shuffled together.
const MULTIPLIED_RECORDS: usize = 256;

pub struct Mixer {
    run: Arc<Run>,
    closed: ClosedEpochs,
    saved: Arc<MixState>,
    replayed: usize,
    turns: Turns,
    sources: Vec<SourceLane>,
    /// The finite sources, if the mix has endless ones too and ends with the last of these.
    finite: Vec<usize>,
    now: Arc<Snapshot>,
    /// Each part's epoch when the round began.
    round_began: Vec<Option<u64>>,
    rounds: u64,
    ready: VecDeque<Result<LaneItem>>,
    started: bool,
    ended: bool,
}

fn empty_chunk(run: &Run) -> Chunk {
    Chunk {
        epoch: run.epochs.start,
        budgets: vec![None; run.plan.counters.len()],
        ..Chunk::default()
    }
}

impl Mixer {
    pub fn new(context: &LaneContext) -> Mixer {
        let LaneContext { run, start, closed } = context.clone();
        let (lane, parts) = (start.lane, run.plan.parts());
        let saved = start.position.mix.as_deref().cloned().unwrap_or_else(|| MixState {
            parts: (0..parts.len()).map(|part| run.fresh_source(part, lane)).collect(),
            ..MixState::default()
        });
        let weights = parts.iter().map(|part| part.print.weight).collect();
        let turns = Turns {
            weights,
            row_tokens: run.plan.mixed_row_tokens().filter(|_| run.geometry.strata > 0),
        };
        let drawn = if saved.drawn.is_empty() { turns.lead(lane) } else { saved.drawn.clone() };
        let sources: Vec<_> =
            (0..parts.len()).map(|at| SourceLane::new(&run, at, &saved.parts[at])).collect();
        let mut finite: Vec<_> =
            (0..parts.len()).filter(|&at| parts[at].plan.is_finite()).collect();
        if finite.len() == parts.len() || run.plan.stops_first(run.geometry) {
            finite.clear();
        }
        Mixer {
            now: snapshot(&sources, drawn),
            round_began: vec![None; sources.len()],
            saved: Arc::new(saved),
            run,
            closed,
            replayed: 0,
            turns,
            sources,
            finite,
            rounds: 0,
            ready: VecDeque::new(),
            started: false,
            ended: false,
        }
    }

    fn emit(&mut self, mut chunk: Chunk, before: Option<Arc<Snapshot>>) {
        chunk.mix_chunk = Some(Arc::new(MixChunk {
            saved: Arc::clone(&self.saved),
            replayed: self.replayed,
            before,
            after: Arc::clone(&self.now),
            turns: self.turns.clone(),
            rounds: self.rounds,
        }));
        self.ready.push_back(Ok(LaneItem::Chunk(Box::new(chunk))));
    }

    /// Draws the saved open chunks again, starts all sources side by side, and finds out at once if
    /// one's data no longer fits its state.
    fn start(&mut self) -> Result<()> {
        let (run, saved) = (Arc::clone(&self.run), Arc::clone(&self.saved));
        let mut chunks = Vec::new();
        for open in &saved.open {
            let (chunk, lanes) = draw_again(&run, open, |_| ())?;
            chunks.push(chunk);
            // A lane that now stands where its source goes on spares reading that window twice.
            lanes.into_iter().for_each(|lane| self.sources[lane.part].take_over(lane));
        }
        self.sources.iter_mut().for_each(|source| _ = source.start(&run));
        self.sources.iter_mut().try_for_each(|source| source.verify(&run))?;
        self.now = snapshot(&self.sources, self.now.drawn.clone());
        for chunk in chunks {
            self.replayed += 1;
            self.emit(chunk, None);
        }
        Ok(())
    }

    fn is_full(&self, records: usize, bytes: u64) -> bool {
        let plan = &self.run.plan;
        if !plan.grouped {
            return records >= plan.batching.size
                && (records >= MULTIPLIED_RECORDS || !plan.multiplies());
        }
        let group = self.run.geometry.group * if plan.gathers() { BEFORE_FILTER } else { 1 };
        records >= MOST_RECORDS || (records >= GROUP_RECORDS && bytes >= group)
    }

    /// Whose turn it is, unless the mix has ended.
    fn next_turn(&mut self, drawn: &[u64]) -> Option<usize> {
        let Mixer { run, sources, finite, .. } = self;
        if !finite.is_empty() && finite.iter().all(|&at| sources[at].is_spent(run)) {
            // Their last notes are still to be taken.
            return finite.iter().copied().find(|&at| !sources[at].has_ended);
        }
        self.turns.next(drawn, |at| !sources[at].has_ended)
    }

    /// Draws a new chunk. It is cut short by the end of the mix, or by a source's error.
    fn draw(&mut self) -> Result<()> {
        let (mut chunk, mut drawn, mut bytes) = (empty_chunk(&self.run), self.now.drawn.clone(), 0);
        chunk.slots.reserve(self.run.plan.batching.size.min(MOST_RECORDS));
        let mut outcome = Ok(());
        while !self.ended && !self.is_full(chunk.slots.len(), bytes) {
            let Some(turn) = self.next_turn(&drawn) else {
                self.ended = true;
                break;
            };
            match self.sources[turn].take(&self.run, &mut chunk) {
                Ok(Some(tokens)) => {
                    drawn[turn] += self.turns.count(tokens);
                    bytes +=
                        chunk.slots.last().and_then(Slot::row).map_or(0, |row| row.weight as u64);
                }
                Ok(None) => self.ended = self.run.plan.stops_first(self.run.geometry),
                Err(error) => (self.ended, outcome) = (true, Err(error)),
            }
        }
        chunk.parts.sort_unstable();
        chunk.chunks_after = usize::from(self.has_rows_at_hand(chunk.slots.len()));
        let before = std::mem::replace(&mut self.now, snapshot(&self.sources, drawn));
        self.emit(chunk, Some(before));
        self.end_round();
        outcome
    }

    /// Whether about so many more `rows` can be drawn without a wait.
    fn has_rows_at_hand(&self, rows: usize) -> bool {
        let has_its_share = |(source, weight): (&SourceLane, &f64)| {
            source.rows_at_hand() >= (weight * rows as f64).round() as usize
        };
        self.sources.iter().any(|source| source.rows_at_hand() > 0)
            && self.sources.iter().zip(&*self.turns.weights).all(has_its_share)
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
        if !std::mem::replace(&mut self.started, true) {
            return self.start();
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
