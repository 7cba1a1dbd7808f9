//! Works through a lane's jobs and epochs, a window at a time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{channel, sync_channel};

use feedmill_core::{Error, Result};
use feedmill_formats::Stream;
use feedmill_op::source::Layout;

use super::Run;
use super::ahead::{StreamsAhead, WindowsAhead};
use super::chain::LaneContext;
use super::deal::Order;
use super::pool::spawn;
use super::streams::read_streams;
use super::threads::vanished;
use super::window::Window;
use crate::cursor::{Job, Position, Progress};

/// The epochs that a `take` has finished with. It only spares work: what is read before the news
/// arrives is dropped by that `take`.
#[derive(Clone, Default)]
pub struct ClosedEpochs(Arc<AtomicU64>);

impl ClosedEpochs {
    /// Closes one epoch and those before it, or with `None` all.
    pub fn close(&self, epoch: Option<u64>) {
        self.0.fetch_max(epoch.map_or(u64::MAX, |epoch| epoch + 1), Ordering::Relaxed);
    }

    pub fn contains(&self, epoch: u64) -> bool {
        epoch < self.0.load(Ordering::Relaxed)
    }
}

pub enum ReadEvent {
    /// A window, and how far a resumed run had come in it.
    Window(Arc<Window>, Option<Progress>),
    /// The system failed to read. Even `errors="skip"` stops here.
    Unreadable { epoch: u64, error: Error },
    /// `whole` is whether the lane's share of the epoch was read from its start.
    EpochEnd { whole: bool },
}

/// A lane's events, each read while the last is worked on, or else when it is asked for.
pub fn events(lane: LaneContext) -> impl Iterator<Item = Result<ReadEvent>> {
    let (LaneContext { run, start, closed }, ahead) = (lane.clone(), lane.run.reads_ahead());
    let reader = WindowReader { run, lane: start.lane, position: start.position.clone(), closed };
    let ((events, received), (ask, asked)) = (sync_channel(0), channel());
    let spawned = spawn("feedmill-read", move || {
        let wanted = || ahead || asked.recv().is_ok();
        if wanted() {
            reader.read(|event| events.send(Some(event)).is_ok() && wanted());
        }
        // Without this last word, a reader that panicked would look like the end of the data.
        drop(events.send(None));
    });
    let next = move || {
        if !ahead {
            _ = ask.send(());
        }
        received
            .recv()
            .unwrap_or_else(|_| Some(Err(spawned.clone().err().unwrap_or_else(vanished))))
    };
    std::iter::from_fn(next).fuse()
}

struct WindowReader {
    run: Arc<Run>,
    lane: usize,
    position: Position,
    closed: ClosedEpochs,
}

impl WindowReader {
    /// Passes each event to `emit`, until the pass ends or `emit` says that no one listens.
    pub fn read(mut self, emit: impl Fn(Result<ReadEvent>) -> bool) {
        let run = Arc::clone(&self.run);
        loop {
            let whole = self.position.jobs.is_empty();
            let epoch =
                self.position.jobs.first().map_or(self.position.next_epoch, |job| job.epoch);
            if whole && (epoch >= run.epochs.end || self.closed.contains(epoch)) {
                return;
            }
            let order = run.order(epoch);
            if whole {
                self.position.jobs.push(Job::unread(epoch, order.share(self.lane, run.lanes)));
                self.position.next_epoch += 1;
            }
            while self.position.jobs.first().is_some_and(|job| job.epoch == epoch) {
                let (mut open, mut ahead) = (Vec::new(), Default::default());
                while let Some(event) = self.next_window(&order, &mut open, &mut ahead) {
                    if run.stopped() || !emit(event) {
                        return;
                    }
                }
                self.position.jobs.remove(0);
            }
            if !emit(Ok(ReadEvent::EpochEnd { whole })) {
                return;
            }
        }
    }

    /// The next window of the first job, unless that is done.
    fn next_window(
        &mut self,
        order: &Order,
        open: &mut Vec<Option<Box<dyn Stream>>>,
        (windows, streams): &mut (WindowsAhead, StreamsAhead),
    ) -> Option<Result<ReadEvent>> {
        let (start, job) = (self.position.clone(), &mut self.position.jobs[0]);
        let (run, epoch) = (&self.run, job.epoch);
        let done = job.unread.is_empty() && job.streams.is_empty();
        if job.open.is_none() && (done || self.closed.contains(epoch)) {
            return None;
        }
        let contents = match &run.plan.layout {
            Layout::Line(_) => windows.read(run, order, job),
            Layout::Streams(parts) => read_streams(run, (order, parts), job, open, streams),
        };
        let progress = job.open.take();
        let window = match contents {
            Ok(contents) => Window::new(run, start, epoch, contents),
            Err(error) => {
                *job = Job::unread(epoch, Vec::new());
                let error = error.in_step("read");
                return Some(if progress.is_some() {
                    Err(error)
                } else {
                    Ok(ReadEvent::Unreadable { epoch, error })
                });
            }
        };
        Some(match &progress {
            Some(saved)
                if saved.content.0 != window.start.digest || saved.records[1] > window.len() =>
            {
                Err(Error::state(format!(
                    "the data has changed: the records at the state's cursor differ in {}",
                    window.describe(run)
                )))
            }
            _ => Ok(ReadEvent::Window(Arc::new(window), progress)),
        })
    }
}
