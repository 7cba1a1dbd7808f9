//! A window: the records that are read together, and the order in which they go on.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use feedmill_core::{Error, Result, wording};
use feedmill_formats::{Entry, Piece};
use feedmill_op::source::record_id;
use feedmill_storage::{fetch_all, watching};

use super::pool::Priority;
use super::{Order, Run};
use crate::cursor::{Job, Position, Progress, length, take_front};
use crate::meter::Work;

/// About how many bytes one task reads.
const TASK_BYTES: u64 = 1 << 20;

/// Records as they were read.
#[derive(Default)]
pub struct Contents {
    pub pieces: Vec<Piece>,
    /// The sum of the records' hashes.
    pub digest: u64,
    /// How many of the job's unread positions went into them.
    pub reach: u64,
}

impl Contents {
    pub fn of(run: &Run, pieces: Vec<Piece>) -> Contents {
        let digests = pieces.iter().flat_map(|piece| {
            piece.entries.iter().map(move |entry| run.plan.source.digest(piece, entry))
        });
        Contents { digest: digests.fold(0, u64::wrapping_add), pieces, reach: 0 }
    }

    pub fn append(&mut self, other: Contents) {
        self.pieces.extend(other.pieces);
        self.digest = self.digest.wrapping_add(other.digest);
    }
}

/// What it takes to read a window again, and to know that it is the same.
#[derive(Debug)]
pub struct WindowStart {
    pub position: Position,
    pub reach: u64,
    pub digest: u64,
    /// About how many positions of the line the window stands for, and how many its job has after it.
    pub taken: u64,
    pub after: u64,
    /// How many records it has.
    pub records: usize,
}

pub struct Window {
    pub start: Arc<WindowStart>,
    pub epoch: u64,
    pieces: Vec<Piece>,
    /// A piece and an entry for each record. The entry after a piece's last is its damage.
    order: Vec<(u32, u32)>,
}

impl Window {
    /// A window of the first job of `position`, which had so many `positions` left before it and after it.
    pub fn new(run: &Run, position: Position, contents: Contents, positions: [u64; 2]) -> Window {
        let (Contents { pieces, digest, reach }, [before, after]) = (contents, positions);
        let (epoch, mut order) = (position.jobs[0].epoch, Vec::new());
        for (at, piece) in pieces.iter().enumerate() {
            let entries = piece.entries.len() + usize::from(piece.broken.is_some());
            order.extend((0..entries as u32).map(|entry| (at as u32, entry)));
        }
        // The key comes from the content and not from the lane, so that any lane can finish it.
        let first = pieces.iter().find_map(|piece| Some(record_id(piece, piece.entries.first()?)));
        if let Some(first) = first.filter(|_| run.plan.shuffled) {
            run.scope(epoch).key.named("window").with(first).rng().shuffle(&mut order);
        }
        let (taken, records) = (before.saturating_sub(after), order.len());
        let start = Arc::new(WindowStart { position, reach, digest, taken, after, records });
        let window = Window { start, epoch, pieces, order };
        run.plan.sorted.look(&run.plan, window.records(0..window.len()));
        window
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// Checks that this is the window that a state has `saved`.
    pub fn check(&self, run: &Run, saved: &Progress) -> Result<()> {
        let end = saved.records[1].max(saved.later.map_or(0, |later| later[1]));
        if saved.content.0 == self.start.digest && end <= self.len() {
            return Ok(());
        }
        let listing = run.plan.source.listing();
        let files: BTreeSet<_> = self.pieces.iter().map(|piece| piece.file).collect();
        let files = wording::list(files.into_iter().map(|file| listing[file].0.as_str()), "or");
        Err(Error::state(format!(
            "the data has changed: the records at the state's cursor differ in {files}"
        )))
    }

    /// The records at these places of the order; no entry stands for the piece's damage.
    pub fn records(&self, range: Range<usize>) -> impl Iterator<Item = (&Piece, Option<&Entry>)> {
        self.order[range].iter().map(|&(piece, entry)| {
            let piece = &self.pieces[piece as usize];
            (piece, piece.entries.get(entry as usize))
        })
    }
}

/// The positions in a job's next window. Windows are cut evenly, so that the last is not a sliver.
pub fn next_reach(run: &Run, job: &Job) -> u64 {
    let (unread, window) = (length(&job.unread), run.geometry.window);
    let windows = if job.rows.is_whole() { (unread + window / 2) / window } else { 1 };
    let even = unread / windows.max(1);
    job.open.as_ref().map_or(even, |open| open.reach)
}

/// Reads a job's next window of blocks.
pub fn read_blocks(run: &Arc<Run>, order: &Order, job: &mut Job) -> Result<Contents> {
    let (Order::Blocks(order), reach) = (order, next_reach(run, job)) else {
        unreachable!("files have no blocks")
    };
    let source = &run.plan.source;
    let task_units =
        if source.is_remote() { u64::MAX / 2 } else { (TASK_BYTES / source.unit_bytes()).max(1) };
    let mut tasks: Vec<Vec<Range<u64>>> = Vec::new();
    let mut room = 0;
    for mut range in order.ranges(&take_front(&mut job.unread, reach)) {
        while !range.is_empty() {
            if room < (range.end - range.start).min(task_units) {
                tasks.push(Vec::new());
                room = task_units;
            }
            let (end, last) = (range.end.min(range.start + room), tasks.len() - 1);
            tasks[last].push(range.start..end);
            (room, range.start) = (room - (end - range.start), end);
        }
    }
    let read = |run: &Run, ranges: Vec<Range<u64>>| {
        let ranges = if run.stopped() { &[] } else { &ranges[..] };
        Ok(Contents::of(run, run.plan.source.read(ranges, &run.plan.wanted)?))
    };
    let mut contents = Contents { reach, ..Contents::default() };
    read_all(run, tasks, read)?.into_iter().for_each(|more| contents.append(more));
    Ok(contents)
}

/// What `read` gives for each task, in order. Tasks that wait for a network do not take up the pool.
pub fn read_all<T: Send + 'static, U: Send + 'static>(
    run: &Arc<Run>,
    tasks: Vec<T>,
    read: fn(&Run, T) -> Result<U>,
) -> Result<Vec<U>> {
    if run.plan.source.is_remote() {
        let tasks: Vec<_> = tasks.into_iter().map(|task| Mutex::new(Some(task))).collect();
        let fetch = |task: &Mutex<Option<T>>| {
            let task = task.lock().ok().and_then(|mut task| task.take());
            run.plan.meter.time(Work::Read, || read(run, task.ok_or_else(Error::stopped)?))
        };
        let shared = Arc::clone(run);
        let watch = move || if shared.stopped() { Err(Error::stopped()) } else { Ok(()) };
        return watching(Some(Arc::new(watch)), || fetch_all(true, &tasks, fetch));
    }
    // If it waits for the chunks of the last window, this window reuses their memory.
    let priority = if run.reads_ahead() { Priority::Read } else { Priority::Apply };
    let submit = |task| {
        let shared = Arc::clone(run);
        run.pool
            .submit(priority, move || shared.plan.meter.time(Work::Read, || read(&shared, task)))
    };
    let pending: Vec<_> = tasks.into_iter().map(submit).collect();
    // The last task ends last, so this thread is woken once and not for each.
    let done: Vec<_> = pending.into_iter().rev().map(|task| task.wait().flatten()).collect();
    done.into_iter().rev().collect()
}
