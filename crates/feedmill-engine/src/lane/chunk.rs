//! Cuts windows into chunks: the units of parallel work and of replay.
//!
//! Where an op looks across records, a chunk is its group, or with a filter before that op a part
//! of one. The cuts then decide the batches, and depend on the window alone.

use std::ops::Range;
use std::sync::Arc;

use feedmill_core::Error;
use feedmill_op::Tally;
use feedmill_storage::fetch_all;

use super::Run;
use super::chain::LaneContext;
use super::mixer::MixChunk;
use super::reader::{ReadEvent, events};
use super::window::{Window, WindowStart};
use crate::cursor::Progress;
use crate::execute::{Slot, decode};
use crate::plan::Observation;

/// A group has this many records if its window does, so that pairs have others to draw from.
pub const GROUP_RECORDS: usize = 16;

/// The bytes in a chunk that is no group.
const CHUNK_BYTES: u64 = 256 << 10;

/// What handling a record costs beside its content, in bytes' worth of time.
const RECORD_COST: u64 = 256;

/// The same two for images. Pixels take far more time and memory than their bytes tell, so a chunk
/// holds at most sixteen images, however small their files.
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
    pub slots: Vec<Slot>,
    pub observations: Vec<Observation>,
    pub tally: Tally,
    /// How many chunks of the window come after this one.
    pub chunks_after: usize,
    /// What each `take` and `skip` had left before the chunk, and after it.
    pub budgets: Vec<Option<[u64; 2]>>,
    /// The saved progress, if this is the group that was open when the state was saved.
    pub replay: Option<Progress>,
}

impl Chunk {
    /// Fills the slots from the window, unless that is done.
    pub fn decode(&mut self, run: &Run) {
        let Some(window) = self.window.take() else { return };
        let (source, wanted) = (&*run.plan.source, &run.plan.wanted);
        let records = window.records(self.records.clone());
        if !source.waits_to_decode() {
            let slots =
                records.filter_map(|record| decode(source, record, wanted, &mut self.tally));
            self.slots = slots.collect();
            return;
        }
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

/// The items that the reader's events stand for.
pub fn chunks(lane: LaneContext) -> LaneItems {
    let LaneContext { run, closed, .. } = lane.clone();
    let items = events(lane).flat_map(move |event| {
        let budgets = vec![None; run.plan.counters.len()];
        match event {
            Err(error) => vec![Err(error)],
            Ok(ReadEvent::EpochEnd { whole }) => vec![Ok(LaneItem::EpochEnd { whole })],
            Ok(ReadEvent::Unreadable { epoch, error }) => {
                let slots = vec![Slot::fatal(error)];
                vec![Ok(LaneItem::Chunk(Box::new(Chunk {
                    epoch,
                    slots,
                    budgets,
                    ..Chunk::default()
                })))]
            }
            Ok(ReadEvent::Window(window, mut replay)) => {
                let ranges = cut(&run, &window, replay.as_ref());
                let chunk = |(at, records): (usize, &Range<usize>)| Chunk {
                    epoch: window.epoch,
                    window: Some(Arc::clone(&window)),
                    start: Some(Arc::clone(&window.start)),
                    records: records.clone(),
                    chunks_after: ranges.len() - at - 1,
                    budgets: budgets.clone(),
                    replay: replay.take(),
                    ..Chunk::default()
                };
                ranges
                    .iter()
                    .enumerate()
                    .map(chunk)
                    .map(|c| Ok(LaneItem::Chunk(Box::new(c))))
                    .collect()
            }
        }
    });
    Box::new(items.filter(move |item| {
        !matches!(item, Ok(LaneItem::Chunk(chunk)) if chunk.replay.is_none() && closed.contains(chunk.epoch))
    }))
}

/// Cuts a window into chunks of about equal bytes. A resumed one starts with its open group.
fn cut(run: &Run, window: &Window, replay: Option<&Progress>) -> Vec<Range<usize>> {
    let (target, least, cost) = match run.plan.grouped {
        true => (run.geometry.group, GROUP_RECORDS, 1),
        false if run.plan.has_images() => (IMAGE_CHUNK.0.min(run.geometry.group), 1, IMAGE_CHUNK.1),
        false => (CHUNK_BYTES.min(run.geometry.group), 1, RECORD_COST),
    };
    let length = window.len();
    let weights =
        || window.records(0..length).map(|(_, e)| e.map_or(0, |e| e.bytes.len() as u64) + cost);
    let mut left: u64 = weights().sum();
    let size = |left: u64| left / ((left + target / 2) / target).max(1);
    let (mut ranges, mut start, mut filled, mut goal) = (Vec::new(), 0, 0, size(left));
    for (end, weight) in (1..).zip(weights()) {
        filled += weight;
        if end == length || (filled >= goal && end - start >= least && length - end >= least) {
            ranges.push(start..end);
            left -= filled;
            (start, filled, goal) = (end, 0, size(left));
        }
    }
    if let Some(&Progress { records: [start, end], .. }) = replay {
        ranges.retain(|range| range.end > end);
        ranges.iter_mut().take(1).for_each(|range| range.start = end);
        ranges.insert(0, start..end);
    }
    ranges
}
