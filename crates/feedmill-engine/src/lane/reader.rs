//! Works through a lane's jobs and epochs, a window at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use feedmill_core::{Error, Result};

use super::ahead::WindowsAhead;
use super::chain::LaneContext;
use super::pool::{Pending, Priority};
use super::streams::OpenFiles;
use super::window::Window;
use super::{Dealer, Order, Run};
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
    Window(Arc<Window>, Option<Box<Progress>>),
    /// The system failed to read. Even `errors="skip"` stops here.
    Unreadable { epoch: u64, error: Error },
    /// `whole` is whether the lane's share of the epoch was read from its start.
    EpochEnd { whole: bool },
}

/// A reader, and its events up to its next window.
type Read = (WindowReader, Vec<Result<ReadEvent>>);

/// A lane's events. Each window is read while the last is worked on, or else when it is asked for.
pub fn events(lane: &LaneContext) -> impl Iterator<Item = Result<ReadEvent>> + use<> {
    let (run, ahead) = (Arc::clone(&lane.run), lane.run.reads_ahead());
    // The sources of a resumed mix then catch up side by side.
    let starts_early = ahead || run.threads > 1 && lane.start.has_begun();
    let read_early =
        move |reader: WindowReader| run.readers.submit(Priority::Read, || reader.read());
    let (mut idle, mut arrived) = (Some(WindowReader::new(lane)), VecDeque::new());
    let mut coming: Option<Pending<Read>> = idle.take_if(|_| starts_early).map(&read_early);
    std::iter::from_fn(move || {
        if arrived.is_empty() {
            let read =
                coming.take().map(Pending::wait).or_else(|| Some(Ok(idle.take()?.read())))?;
            let (reader, events) = match read {
                Ok(read) => read,
                Err(error) => return Some(Err(error)),
            };
            idle = Some(reader).filter(|_| events.last().is_some_and(Result::is_ok));
            coming = idle.take_if(|_| ahead).map(&read_early);
            arrived = events.into();
        }
        arrived.pop_front()
    })
}

/// The next window of the first job of `lane`, read on this thread.
pub fn open_window(lane: &LaneContext) -> Result<(Arc<Window>, Option<Box<Progress>>)> {
    match WindowReader::new(lane).next_event()? {
        Some(ReadEvent::Window(window, progress)) => Ok((window, progress)),
        Some(ReadEvent::Unreadable { error, .. }) => Err(error),
        _ => Err(Error::stopped()),
    }
}

struct WindowReader {
    run: Arc<Run>,
    lane: usize,
    position: Position,
    closed: ClosedEpochs,
    /// The epoch that is being read, and whether from its start.
    epoch: Option<(u64, bool)>,
    /// The line of the first job, and what is open or under way for it.
    order: Option<Arc<Order>>,
    files: OpenFiles,
    windows: WindowsAhead,
}

impl WindowReader {
    fn new(LaneContext { run, start, closed }: &LaneContext) -> WindowReader {
        WindowReader {
            run: Arc::clone(run),
            lane: start.lane,
            position: start.position.clone(),
            closed: closed.clone(),
            epoch: None,
            order: None,
            files: OpenFiles::default(),
            windows: WindowsAhead::default(),
        }
    }

    /// Reads on to the next window. An epoch that has none ends the call too.
    fn read(mut self) -> Read {
        let mut events = Vec::from_iter(self.next_event().transpose());
        if let [Ok(ReadEvent::EpochEnd { .. })] = events[..] {
            events.extend(self.next_event().transpose());
        }
        (self, events)
    }

    /// `None` at the end of the pass.
    fn next_event(&mut self) -> Result<Option<ReadEvent>> {
        while !self.run.stopped() {
            let first = self.position.jobs.first();
            match (self.epoch, first.map(|job| job.epoch)) {
                (None, Some(epoch)) => self.epoch = Some((epoch, false)),
                (None, None) => {
                    let epoch = self.position.next_epoch;
                    if epoch >= self.run.epochs.end || self.closed.contains(epoch) {
                        break;
                    }
                    self.begin(epoch).map_err(|error| error.in_step("read"))?;
                }
                (Some((epoch, _)), Some(of_job)) if of_job == epoch => {
                    if let Some(event) = self.next_window()? {
                        return Ok(Some(event));
                    }
                    self.position.jobs.remove(0);
                    (self.order, self.files, self.windows) = Default::default();
                }
                (Some((_, whole)), _) => {
                    self.epoch = None;
                    return Ok(Some(ReadEvent::EpochEnd { whole }));
                }
            }
        }
        Ok(None)
    }

    /// Takes on the lane's share of `epoch`, if it has one.
    fn begin(&mut self, epoch: u64) -> Result<()> {
        let dealer = Dealer::new(&self.run)?;
        self.position.next_epoch += 1;
        if dealer.share(&self.run, self.lane, epoch).is_some() {
            let order = dealer.order(&self.run, epoch)?;
            self.position.jobs.extend(dealer.job(&self.run, &order, self.lane, epoch));
            (self.epoch, self.order) = (Some((epoch, true)), Some(Arc::new(order)));
        }
        Ok(())
    }

    /// The next window of the first job, unless that is done.
    fn next_window(&mut self) -> Result<Option<ReadEvent>> {
        let (run, job) = (&self.run, &self.position.jobs[0]);
        let epoch = job.epoch;
        if job.open.is_none() && (job.is_read() || self.closed.contains(epoch)) {
            return Ok(None);
        }
        let order = match &mut self.order {
            Some(order) => order,
            none => none.insert(Arc::new(Order::of(run, job)?)),
        };
        let (position, job) = (self.position.clone(), &mut self.position.jobs[0]);
        let before = order.weight(job);
        let contents = match &**order {
            Order::Blocks(_) => self.windows.read(run, order, job),
            Order::Files(files) => self.files.read(run, files, job),
        };
        let progress = job.open.take();
        let contents = match contents.map_err(|error| error.in_step("read")) {
            Ok(contents) => contents,
            Err(error) if progress.is_some() => return Err(error),
            Err(error) => {
                *job = Job { epoch, ..Job::default() };
                return Ok(Some(ReadEvent::Unreadable { epoch, error }));
            }
        };
        let window = Window::new(run, position, contents, [before, order.weight(job)]);
        if let Some(saved) = &progress {
            window.check(run, saved)?;
            if !saved.then.is_whole() {
                let open = job.streams.clone();
                order.narrow(run, job, saved.then);
                self.files.keep(run, &open, &job.streams);
                self.windows = WindowsAhead::default();
            }
        }
        Ok(Some(ReadEvent::Window(Arc::new(window), progress.map(Box::new))))
    }
}
