//! Cuts windows into chunks: the units of parallel work and of replay.
//!
//! Where an op looks across records, a chunk is its group, or with a filter before that op a part
//! of one. The cuts then decide the batches, and depend on the window alone.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::Error;
use feedmill_formats::{Entry, Piece};
use feedmill_op::Tally;
use feedmill_op::source::{record_id, scale};
use feedmill_storage::fetch_all;

use super::Run;
use super::chain::LaneContext;
use super::mix::MixChunk;
use super::reader::{ReadEvent, events};
use super::window::{Window, WindowStart};
use crate::cursor::{Hex, Kept, Progress};
use crate::execute::{Slot, decode};
use crate::plan::Observation;

/// A group has this many records if its window does, so that pairs have others to draw from.
pub const GROUP_RECORDS: usize = 16;

/// The bytes in a chunk that is no group.
const CHUNK_BYTES: u64 = 256 << 10;

/// What handling a record costs beside its content, in bytes' worth of time.
const RECORD_COST: u64 = 256;

/// A chunk is cut shorter if a user's function would make more than so many times its bytes of it.
const MOST_GROWTH: u64 = 16;

/// The bytes and a record's cost for images. Pixels take far more time and memory than their bytes tell,
/// so a chunk holds at most sixteen images, however small their files.
const IMAGE_CHUNK: (u64, u64) = (1 << 20, 64 << 10);

pub enum LaneItem {
    Chunk(Box<Chunk>),
    EpochEnd { whole: bool },
}

pub type LaneItems = super::pool::Results<LaneItem>;

#[derive(Default)]
pub struct Chunk {
    pub epoch: u64,
    /// The window, until the records are decoded.
    pub window: Option<Arc<Window>>,
    pub start: Option<Arc<WindowStart>>,
    /// What a mixture has instead of a window, and the bad records that its parts skipped.
    pub mix_chunk: Option<Arc<MixChunk>>,
    pub skipped: Vec<Error>,
    /// The places in the window's order that the chunk covers.
    pub records: Range<usize>,
    /// The lane's later records in the window, if they are not all that follow.
    pub later: Option<[usize; 2]>,
    /// About how many of the window's positions on the line come before the chunk's start and before
    /// its end, and how many those records stand for.
    pub positions: [u64; 3],
    pub slots: Vec<Slot>,
    pub observations: Vec<Observation>,
    pub tally: Tally,
    /// How many chunks of the window come after this one. In a mix, whether the next is at hand.
    pub chunks_after: usize,
    /// What each `take` and `skip` had left before the chunk, and after it.
    pub budgets: Vec<Option<[u64; 2]>>,
    /// The saved progress, if this is the group that was open when the state was saved.
    pub replay: Option<Box<Progress>>,
    /// In a mix, the [`Progress::parts`] of its records, in order.
    pub parts: Vec<Kept>,
}

impl Chunk {
    /// What an edit has left of the group, if this is one that was open then.
    pub fn kept(&self) -> Option<&[Kept]> {
        self.replay.as_ref()?.kept.as_deref()
    }

    /// The [`Progress::extent`] of a chunk of a window, which has made so many `rows`.
    pub fn extent(&self, window: &WindowStart, rows: usize) -> [u64; 4] {
        let [start, end, later] = self.positions;
        let has_later =
            self.later.map_or(self.records.end < window.records, |[start, end]| start < end);
        [rows as u64, (end - start).max(1), later.max(has_later.into()), window.after]
    }

    /// Fills the slots from the window, unless that is done.
    pub fn decode(&mut self, run: &Run) {
        let Some(window) = self.window.take() else { return };
        let (source, wanted) = (&*run.plan.source, &run.plan.wanted);
        let records = window.records(self.records.clone());
        if self.kept().is_some() {
            self.slots =
                self.decode_with_ids(run, &window).into_iter().map(|(_, slot)| slot).collect();
        } else if !source.waits_to_decode() {
            let slots =
                records.filter_map(|record| decode(source, record, wanted, &mut self.tally));
            self.slots = slots.collect();
        } else {
            let decoded = fetch_all(true, &records.collect::<Vec<_>>(), |&record| {
                let mut tally = Tally::default();
                Ok((decode(source, record, wanted, &mut tally), tally))
            });
            for (slot, tally) in
                decoded.unwrap_or_else(|e| vec![(Some(Slot::fatal(e)), Tally::default())])
            {
                self.slots.extend(slot);
                self.tally += tally;
            }
        }
    }

    /// The records that are [kept](Chunk::kept), or else all, each with the id that it is known by there.
    pub fn decode_with_ids(&mut self, run: &Run, window: &Window) -> Vec<(Hex, Slot)> {
        let kept = self.replay.as_ref().and_then(|replay| replay.kept.as_deref());
        let with_id = |(piece, entry): (&Piece, Option<&Entry>)| {
            let mut tally = Tally::default();
            let mut slot = decode(&*run.plan.source, (piece, entry), &run.plan.wanted, &mut tally)?;
            let of_fault = entry.map_or(piece.file as u64, |entry| record_id(piece, entry));
            let id = Hex(slot.row().map_or(of_fault, |row| row.id));
            if let Some(kept) = kept {
                let rest = Kept::left_of(kept, id)?;
                if let Slot::Row(row) = &mut slot {
                    row.rest = rest;
                }
            }
            self.tally += tally;
            Some((id, slot))
        };
        window.records(self.records.clone()).filter_map(with_id).collect()
    }
}

/// The items that the reader's events stand for.
pub fn chunks(lane: &LaneContext) -> LaneItems {
    let LaneContext { run, closed, .. } = lane.clone();
    let items = events(lane).flat_map(move |event| {
        let item = |chunk| Ok(LaneItem::Chunk(Box::new(chunk)));
        match event {
            Err(error) => vec![Err(error)],
            Ok(ReadEvent::EpochEnd { whole }) => vec![Ok(LaneItem::EpochEnd { whole })],
            Ok(ReadEvent::Unreadable { epoch, error }) => {
                let (slots, budgets) =
                    (vec![Slot::fatal(error)], vec![None; run.plan.counters.len()]);
                vec![item(Chunk { epoch, slots, budgets, ..Chunk::default() })]
            }
            Ok(ReadEvent::Window(window, replay)) => {
                cut(&run, &window, replay).into_iter().map(item).collect()
            }
        }
    });
    Box::new(items.filter(move |item| {
        !matches!(item, Ok(LaneItem::Chunk(chunk)) if chunk.replay.is_none() && closed.contains(chunk.epoch))
    }))
}

/// Cuts the lane's records of a window into chunks. A resumed one starts with its open group.
pub fn cut(run: &Run, window: &Arc<Window>, mut replay: Option<Box<Progress>>) -> Vec<Chunk> {
    // The bytes before each record, and after the last.
    let mut before = Vec::with_capacity(window.len() + 1);
    before.push(0);
    before.extend(window.records(0..window.len()).scan(0, |sum, (_, entry)| {
        *sum += entry.map_or(0, |entry| entry.bytes.len() as u64) + 1;
        Some(*sum)
    }));
    let own = replay.as_ref().map_or([0, window.len()], |replay| {
        let later = replay.later.unwrap_or([replay.records[1], window.len()]);
        let bytes = replay.cut.within(later.map(|at| before[at]));
        bytes.map(|bytes| before.partition_point(|&sum| sum < bytes))
    });
    let mut ranges =
        Vec::from_iter(replay.iter().map(|replay| replay.records[0]..replay.records[1]));
    let replayed = ranges.len();
    match window.start.position.jobs[0].rows.is_whole() {
        true => cut_evenly(run, &before, own, &mut ranges),
        false => ranges.extend((own[0] < own[1]).then_some(own[0]..own[1])),
    }
    let position = |at: usize| scale(window.start.taken, before[at], before[window.len()]);
    let chunk = |(at, records): (usize, &Range<usize>)| {
        let later = [if at < replayed { own[0] } else { records.end }, own[1]];
        Chunk {
            epoch: window.epoch,
            window: Some(Arc::clone(window)),
            start: Some(Arc::clone(&window.start)),
            records: records.clone(),
            later: Some(later).filter(|later| *later != [records.end, window.len()]),
            positions: [
                position(records.start),
                position(records.end),
                position(later[1]) - position(later[0]),
            ],
            chunks_after: ranges.len() - at - 1,
            budgets: vec![None; run.plan.counters.len()],
            replay: replay.take(),
            ..Chunk::default()
        }
    };
    ranges.iter().enumerate().map(chunk).collect()
}

/// Adds the `ranges` of about equal bytes that these records fall into. From any of the cuts on, the
/// later ones would come out the same.
fn cut_evenly(
    run: &Run,
    before: &[u64],
    [first, last]: [usize; 2],
    ranges: &mut Vec<Range<usize>>,
) {
    let record_cost = RECORD_COST.max(run.plan.growth / MOST_GROWTH);
    let (target, least, cost) = match run.plan.grouped {
        true => (run.geometry.group, GROUP_RECORDS, 1),
        false if run.plan.has_images() => (IMAGE_CHUNK.0.min(run.geometry.group), 1, IMAGE_CHUNK.1),
        false if run.plan.multiplies() => (run.geometry.group, GROUP_RECORDS, record_cost),
        false => (CHUNK_BYTES.min(run.geometry.group), 1, record_cost),
    };
    let weight =
        |start: usize, end: usize| before[end] - before[start] + (end - start) as u64 * (cost - 1);
    let mut start = first;
    while start < last {
        let left = weight(start, last);
        let goal = left / ((left + target / 2) / target).max(1);
        let end =
            (start + least..=last.saturating_sub(least)).find(|&end| weight(start, end) >= goal);
        ranges.push(start..end.unwrap_or(last));
        start = end.unwrap_or(last);
    }
}
