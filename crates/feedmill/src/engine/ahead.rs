//! Keeps several small windows, or the next few files, of a remote source under way.
//!
//! A lane reads one window ahead, which hides a request's delay only behind a window that takes
//! longer to work through. An unshuffled one does not. What a window of blocks holds follows from
//! the job alone, so the next few can be asked for early, and nothing about the order changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use feedmill_core::{Error, Result};
use feedmill_io::Stream;

use super::Run;
use super::deal::{Order, take_front};
use super::pool::spawn;
use super::streams::primed;
use super::window::{Contents, next_reach, read_all, read_blocks};
use crate::source::Part;
use crate::state::{Cursor, Job, Span};

/// The most bytes, and the most windows, that are under way.
const MOST: (u64, u64) = (32 << 20, 8);

/// How many streams are opened before their turn, where they are read one at a time.
const PRIMED: usize = 4;

/// What has been asked for of one job.
#[derive(Default)]
pub struct Ahead {
    coming: VecDeque<Receiver<Result<Contents>>>,
    /// The job as it will stand after them.
    later: Option<Job>,
    primed: VecDeque<(Cursor, Receiver<Box<dyn Stream>>)>,
}

impl Ahead {
    /// The stream at `cursor`, if it was opened early. Starts on those that `unread` holds next.
    pub fn stream(
        &mut self,
        run: &Arc<Run>,
        (order, parts): (&Order, &[Part]),
        cursor: Cursor,
        unread: &[Span],
    ) -> Result<Option<Box<dyn Stream>>> {
        if !run.plan.source.is_remote() || run.geometry.streams[1] > 1 {
            return Ok(None);
        }
        let own = self.primed.pop_front().filter(|(primed, _)| *primed == cursor);
        let mut unread = unread.to_vec();
        let upcoming = std::iter::from_fn(|| order.open_next(&mut unread)).take(PRIMED);
        for (cursor, _) in upcoming.skip(self.primed.len()) {
            let (shared, task, (sender, receiver)) =
                (Arc::clone(run), (parts[cursor.part].clone(), cursor), sync_channel(1));
            // What fails here is opened again in its turn, and reported then.
            spawn("feedmill-ahead", move || {
                let opened = read_all(&shared, vec![task], primed).into_iter().flatten().flatten();
                opened.for_each(|stream| drop(sender.send(stream)));
            })?;
            self.primed.push_back((cursor, receiver));
        }
        Ok(own.and_then(|(_, stream)| stream.recv().ok()))
    }

    /// As [`read_blocks`].
    pub fn read(&mut self, run: &Arc<Run>, order: &Order, job: &mut Job) -> Result<Contents> {
        let bytes = run.geometry.window.saturating_mul(run.plan.source.unit_bytes());
        let depth = (MOST.0 / bytes.max(1)).min(MOST.1) as usize;
        if !run.plan.source.is_remote() || depth < 2 {
            return read_blocks(run, order, job);
        }
        let later = self.later.get_or_insert_with(|| job.clone());
        while self.coming.len() < depth && (self.coming.is_empty() || !later.unread.is_empty()) {
            let (shared, mut own, (sender, receiver)) =
                (Arc::clone(run), later.clone(), sync_channel(1));
            spawn("feedmill-ahead", move || {
                drop(sender.send(read_blocks(&shared, &shared.order(own.epoch), &mut own)));
            })?;
            self.coming.push_back(receiver);
            pass_window(run, later);
            later.open = None;
        }
        pass_window(run, job);
        let next = self.coming.pop_front().and_then(|window| window.recv().ok());
        next.unwrap_or_else(|| {
            Err(Error::data("a bug in Feedmill: a window was lost").hint("please report it"))
        })
    }
}

fn pass_window(run: &Run, job: &mut Job) {
    let reach = next_reach(run, job);
    take_front(&mut job.unread, reach);
}
