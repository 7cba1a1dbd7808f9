//! Fills windows from files that are read in order, several at a time.
//!
//! What a window holds depends on its job alone, so any lane can read it again.

use std::sync::Arc;

use feedmill_core::Result;
use feedmill_op::source::{Layout, StreamPart, scale};

use super::Run;
use super::advance::{Advance, OpenStream};
use super::ahead::StreamsAhead;
use super::order::FileOrder;
use super::window::{Contents, read_all};
use crate::cursor::{FileCursor, Job, Share};

/// In the order of version 1, files beyond the least number are opened while the open ones store
/// less than this in all. Files that can be entered at any record do not count.
const OPEN_BYTES: u64 = 128 << 20;

/// A lane that has narrow slices of its files cuts a window short, to no less than an eighth, once it
/// has decompressed this much.
const PASSED_BYTES: u64 = 256 << 20;

/// How many files may wait behind each open one, while a stratum is looked for further down the line.
const WAITING_FILES: usize = 4;

/// The window and the open files of a team's job. It is read as one, and alike in all of the team's
/// lanes, whatever sizes each has taken on by then.
const TEAM_SIZES: (u64, [usize; 2]) = (1 << 55, [16, 16]);

/// The files of one job.
#[derive(Default)]
pub struct OpenFiles {
    /// The file of each of the job's cursors, once it is opened.
    open: Vec<Option<OpenStream>>,
    ahead: StreamsAhead,
    /// How many of the job's unread positions each stratum has, once that is worked out.
    unread: Vec<u64>,
}

/// A window while it is filled.
struct Filling<'a> {
    run: &'a Arc<Run>,
    order: &'a FileOrder,
    parts: &'a [StreamPart],
    job: &'a mut Job,
    files: &'a mut OpenFiles,
    contents: Contents,
    /// The bytes of the records in it, and of all that were gone through.
    filled: u64,
    passed: u64,
}

fn parts(run: &Run) -> &[StreamPart] {
    if let Layout::Streams(parts) = &run.plan.layout { parts } else { &[] }
}

impl OpenFiles {
    /// Reads a job's next window.
    pub fn read(&mut self, run: &Arc<Run>, order: &FileOrder, job: &mut Job) -> Result<Contents> {
        self.open.resize_with(job.streams.len(), || None);
        let saved = job.open.as_ref().and_then(|open| open.read_with);
        let (window, streams) = match job.rows.is_whole() {
            true => saved.unwrap_or((run.geometry.window, run.geometry.streams)),
            false => TEAM_SIZES,
        };
        let (contents, parts) = (Contents::default(), parts(run));
        let mut filling =
            Filling { run, order, parts, job, files: self, contents, filled: 0, passed: 0 };
        match run.geometry.strata > 1 && streams[1] > 1 {
            true => filling.across_strata(window, streams[1])?,
            false => filling.in_line_order(window, streams)?,
        }
        Ok(filling.contents)
    }

    /// Keeps those files open that go on as they were, now that the cursors `before` have become `after`.
    pub fn keep(&mut self, run: &Run, before: &[FileCursor], after: &[FileCursor]) {
        let mut old: Vec<_> = before.iter().zip(std::mem::take(&mut self.open)).collect();
        let still_open = |cursor: &FileCursor| {
            let same = old
                .iter_mut()
                .find(|(was, _)| (was.part, was.records) == (cursor.part, cursor.records));
            same.filter(|_| !parts(run)[cursor.part].seeks)?.1.take()
        };
        *self = OpenFiles { open: after.iter().map(still_open).collect(), ..OpenFiles::default() };
    }
}

impl Filling<'_> {
    /// Each open file gives in proportion to its size, so that files which are opened together end
    /// together, and the mix stays the same on the way.
    fn in_line_order(&mut self, window: u64, [least, most]: [usize; 2]) -> Result<()> {
        let parts = self.parts;
        let stored = |job: &Job| {
            let open = job.streams.iter().map(|cursor| &parts[cursor.part]);
            open.filter(|part| !part.seeks).map(|part| part.weight).sum::<u64>()
        };
        let wants_more = |job: &Job| {
            job.streams.len() < least || (job.streams.len() < most && stored(job) < OPEN_BYTES)
        };
        while self.filled <= window - window / 4 {
            while wants_more(self.job) && self.take_on_next()? {}
            if self.job.streams.is_empty() {
                break;
            }
            let own = |cursor: &FileCursor| cursor.share.of(parts[cursor.part].weight).max(1);
            let own_total: u64 = self.job.streams.iter().map(own).sum();
            let bytes = |cursor: &FileCursor| {
                let part = &parts[cursor.part];
                let passing = if part.seeks { own(cursor) } else { part.weight };
                scale(window - self.filled, passing, own_total).max(1)
            };
            self.advance(&self.job.streams.iter().map(bytes).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// One file of each stratum is open, up to `most`. A stratum gives in proportion to what the job
    /// has left of it, so that all end together, whatever the sizes of their files.
    fn across_strata(&mut self, window: u64, most: usize) -> Result<()> {
        if self.files.unread.is_empty() {
            self.files.unread = self.order.by_stratum(&self.job.unread);
        }
        // A rest that would make a sliver of a window goes into this one.
        let is_last = self.left().iter().sum::<u64>() <= window / 2 * 3;
        let (enough, least) = (if is_last { 2 * window } else { window }, window / 8);
        let mut quotas = vec![0; self.order.stratum_count];
        loop {
            let (active, order, parts) = (self.activate(most)?, self.order, self.parts);
            let cursors = self.job.streams.clone();
            let stratum = |at: usize| order.strata[cursors[at].part];
            // How much of a file is gone through for these bytes of the lane's own.
            let passing = |at: usize, own: u64| match parts[cursors[at].part].seeks {
                true => own,
                false => scale(own, Share::END, cursors[at].share.width()).min(1 << 56),
            };
            if active.iter().all(|&at| quotas[stratum(at)] == 0) {
                let is_dear = self.passed >= PASSED_BYTES / 4 * 3 && self.filled >= least / 4 * 3;
                if active.is_empty() || is_dear || self.filled > enough - enough / 4 {
                    return Ok(());
                }
                let left = self.left();
                let total: u64 = active.iter().map(|&at| left[stratum(at)]).sum();
                let cost = active
                    .iter()
                    .map(|&at| passing(at, left[stratum(at)]))
                    .fold(0, u64::saturating_add);
                let affordable = match cost > total {
                    true => scale(PASSED_BYTES.saturating_sub(self.passed), total, cost),
                    false => u64::MAX,
                };
                let wanted =
                    (enough - self.filled).min(affordable.max(least.saturating_sub(self.filled)));
                quotas.fill(0);
                active.iter().for_each(|&at| {
                    quotas[stratum(at)] = scale(wanted, left[stratum(at)], total).max(1)
                });
            }
            let mut bytes = vec![0; cursors.len()];
            active.iter().for_each(|&at| bytes[at] = passing(at, quotas[stratum(at)]));
            for (at, passed) in
                self.advance(&bytes)?.into_iter().enumerate().filter(|(at, _)| bytes[*at] > 0)
            {
                let quota = &mut quotas[stratum(at)];
                *quota = scale(*quota, bytes[at].saturating_sub(passed), bytes[at]);
            }
        }
    }

    /// How many positions the job has left of each stratum.
    fn left(&self) -> Vec<u64> {
        let mut left = self.files.unread.clone();
        self.job
            .streams
            .iter()
            .for_each(|file| left[self.order.strata[file.part]] += self.order.remaining(file));
        left
    }

    /// Takes on files until each stratum has one, or the `most` have. Returns the first of each.
    fn activate(&mut self, most: usize) -> Result<Vec<usize>> {
        let (mut is_open, mut active, mut seen) =
            (vec![false; self.order.stratum_count], Vec::new(), 0);
        while active.len() < most {
            if seen == self.job.streams.len() {
                let is_missing = |(unread, is_open): (&u64, &bool)| *unread > 0 && !is_open;
                let lacks_one = self.files.unread.iter().zip(&is_open).any(is_missing);
                if !lacks_one || seen >= WAITING_FILES * most || !self.take_on_next()? {
                    break;
                }
            }
            if !std::mem::replace(
                &mut is_open[self.order.strata[self.job.streams[seen].part]],
                true,
            ) {
                active.push(seen);
            }
            seen += 1;
        }
        Ok(active)
    }

    /// Gives the job a cursor in the next file of its line. Returns whether there is one.
    fn take_on_next(&mut self) -> Result<bool> {
        let Filling { run, order, parts, job, files, .. } = self;
        let Some((cursor, positions)) = order.open_next(parts, &mut job.unread) else {
            return Ok(false);
        };
        files.open.push(files.ahead.stream(run, (order, parts), cursor, &job.unread)?);
        if let Some(unread) = files.unread.get_mut(order.strata[cursor.part]) {
            *unread -= positions;
        }
        job.streams.push(cursor);
        self.contents.reach += positions;
        Ok(true)
    }

    /// Goes through so many `bytes` of each cursor's file, and drops those that end. Returns how many
    /// there were.
    fn advance(&mut self, bytes: &[u64]) -> Result<Vec<u64>> {
        let Filling { run, order, parts, job, files, .. } = self;
        let moving: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at] > 0).collect();
        let task = |&at: &usize| {
            let cursor = job.streams[at];
            let (part, content) = (parts[cursor.part].clone(), order.sizes[cursor.part].content);
            Advance {
                part,
                content,
                cursor,
                epoch: job.epoch,
                stream: files.open[at].take(),
                bytes: bytes[at],
            }
        };
        let (tasks, mut passed) = (moving.iter().map(task).collect(), vec![0; bytes.len()]);
        let mut is_over = vec![false; bytes.len()];
        for (at, (more, done)) in moving.into_iter().zip(read_all(run, tasks, Advance::run)?) {
            let entries = more.pieces.iter().flat_map(|piece| &piece.entries);
            self.filled += entries.map(|entry| entry.bytes.len() as u64 + 1).sum::<u64>();
            self.contents.append(more);
            (job.streams[at], passed[at], is_over[at]) =
                (done.cursor, done.bytes, done.stream.is_none());
            files.open[at] = done.stream;
        }
        let (mut cursors, mut streams) = (is_over.iter(), is_over.iter());
        job.streams.retain(|_| cursors.next() == Some(&false));
        files.open.retain(|_| streams.next() == Some(&false));
        self.passed += passed.iter().sum::<u64>();
        Ok(passed)
    }
}
