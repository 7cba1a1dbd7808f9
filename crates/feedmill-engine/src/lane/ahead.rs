//! Keeps several small windows, or the next few files, of a remote source under way.
//!
//! A lane reads one window ahead, which hides a request's delay only behind a window that takes
//! longer to work through. An unshuffled one does not. What a window of blocks holds follows from
//! the job alone, so the next few can be asked for early, and nothing about the order changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use feedmill_core::{Error, Result};
use feedmill_op::source::StreamPart;

use super::advance::{OpenStream, primed};
use super::order::FileOrder;
use super::pool::spawn;
use super::window::{Contents, next_reach, read_all, read_blocks};
use super::{Order, Run};
use crate::cursor::{FileCursor, Job, Span, take_front};

/// The most bytes, and the most windows, that are under way.
const MOST: (u64, u64) = (32 << 20, 8);

/// How many streams are opened before their turn, where they are read one at a time.
const PRIMED: usize = 4;

/// Does `work` on a thread of its own.
fn in_background<T: Send + 'static>(
    run: &Arc<Run>,
    work: impl FnOnce(&Arc<Run>) -> T + Send + 'static,
) -> Result<Receiver<T>> {
    let (run, (sender, receiver)) = (Arc::clone(run), sync_channel(1));
    spawn("feedmill-ahead", move || drop(sender.send(work(&run)))).map(|()| receiver)
}

/// The streams of one job that have been asked for.
#[derive(Default)]
pub struct StreamsAhead {
    primed: VecDeque<(FileCursor, Receiver<Option<OpenStream>>)>,
}

impl StreamsAhead {
    /// The stream at `cursor`, if it was opened early. Starts on those that `unread` holds next.
    pub fn stream(
        &mut self,
        run: &Arc<Run>,
        (order, parts): (&FileOrder, &[StreamPart]),
        cursor: FileCursor,
        unread: &[Span],
    ) -> Result<Option<OpenStream>> {
        if !run.plan.source.is_remote() || run.geometry.streams[1] > 1 || !run.is_main_source() {
            return Ok(None);
        }
        let own = self.primed.pop_front().filter(|(primed, _)| *primed == cursor);
        let mut unread = unread.to_vec();
        let upcoming = std::iter::from_fn(|| order.open_next(parts, &mut unread)).take(PRIMED);
        for (cursor, _) in upcoming.skip(self.primed.len()) {
            let task = (parts[cursor.part].clone(), cursor);
            // What fails here is opened again in its turn, and reported then.
            let open = |run: &_| read_all(run, vec![task], primed).ok()?.pop()?;
            self.primed.push_back((cursor, in_background(run, open)?));
        }
        Ok(own.and_then(|(_, stream)| stream.recv().ok().flatten()))
    }
}

/// The windows of one job that have been asked for.
#[derive(Default)]
pub struct WindowsAhead {
    coming: VecDeque<Receiver<Result<Contents>>>,
    /// The job as it will stand after them.
    later: Option<Job>,
}

impl WindowsAhead {
    /// As [`read_blocks`].
    pub fn read(&mut self, run: &Arc<Run>, order: &Arc<Order>, job: &mut Job) -> Result<Contents> {
        let bytes = run.geometry.window.saturating_mul(run.plan.source.unit_bytes());
        let depth = (MOST.0.min(run.memory() / 4) / bytes.max(1)).min(MOST.1) as usize;
        if !run.plan.source.is_remote() || depth < 2 || !run.is_main_source() {
            return read_blocks(run, order, job);
        }
        let later = self.later.get_or_insert_with(|| job.clone());
        while self.coming.len() < depth && (self.coming.is_empty() || !later.unread.is_empty()) {
            let (mut own, order) = (later.clone(), Arc::clone(order));
            let read = move |run: &Arc<Run>| read_blocks(run, &order, &mut own);
            self.coming.push_back(in_background(run, read)?);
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
