//! Keeps several small windows of a remote source under way.
//!
//! A lane reads one window ahead, which hides a request's delay only behind a window that takes
//! longer to work through. An unshuffled one does not. What a window of blocks holds follows from
//! the job alone, so the next few can be asked for early, and nothing about the order changes.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

use feedmill_core::{Error, Result};

use super::Run;
use super::deal::{Order, take_front};
use super::pool::spawn;
use super::window::{Contents, next_reach, read_blocks};
use crate::state::Job;

/// The most bytes, and the most windows, that are under way.
const MOST: (u64, u64) = (32 << 20, 8);

/// The windows of one job that have been asked for.
#[derive(Default)]
pub struct Ahead {
    coming: VecDeque<Receiver<Result<Contents>>>,
    /// The job as it will stand after them.
    later: Option<Job>,
}

impl Ahead {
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
