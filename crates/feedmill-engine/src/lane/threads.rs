//! Starts one lane, and receives what it sends.
//!
//! A lane has two threads of its own, which only hand out work and put its results in order: one
//! for reading a window ahead, and one for the rest. Every queue is bounded, so a lane that no one
//! listens to comes to rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{channel, sync_channel};
use std::time::Duration;

use feedmill_core::{Error, Result};
use feedmill_storage::POLL;

use super::Run;
use super::assemble::{Output, assemble};
use super::batcher::{BUNDLE_BYTES, Batcher, Message};
use super::chunk::{LaneItem, LaneItems, chunks};
use super::mixer::Mixer;
use super::ordered_queue::{Receiver, Sender, Taken, ordered_queue};
use super::pool::{Priority, spawn};
use super::reader::{ClosedEpochs, ReadEvent, WindowReader};
use super::sequence::{count, gather};
use super::work::work;
use crate::cursor::LaneState;
use crate::meter::Work;
use crate::plan::Phase;

/// Enough batches, over a process's lanes, for the 5 ms that a caller may wait for Python's lock.
const READY_BYTES: usize = 32 << 20;

type Bundle = Vec<Message<Output>>;

pub struct Lane {
    receiver: Receiver<Bundle>,
    arrived: VecDeque<Message<Output>>,
}

impl Lane {
    pub fn start(run: &Arc<Run>, state: &LaneState) -> Result<Lane> {
        let (run, state, closed) = (Arc::clone(run), state.clone(), ClosedEpochs::default());
        let chunks = read_chunks(&run, &state, &closed)?;
        let (sender, receiver) = ordered_queue();
        spawn("feedmill-lane", move || {
            let items = through_phases(&run, &state, &closed, chunks);
            write_batches(&run, Batcher::new(Arc::clone(&run), state, closed, items), &sender);
        })?;
        Ok(Lane { receiver, arrived: VecDeque::new() })
    }

    /// A lane that runs elsewhere. A bundle may be empty, so that a dropped lane is noticed.
    pub fn receive(mut bundles: impl Iterator<Item = Bundle> + Send + 'static) -> Result<Lane> {
        let (sender, receiver) = ordered_queue();
        spawn("feedmill-fetch", move || {
            while let Some((ticket, bundle)) =
                sender.reserve(2).and_then(|ticket| Some((ticket, bundles.next()?)))
            {
                ticket.fill(bundle);
            }
        })?;
        Ok(Lane { receiver, arrived: VecDeque::new() })
    }

    /// The next message's batch, if it is there already.
    pub fn upcoming(&mut self) -> Option<&mut Output> {
        self.poll(Duration::ZERO)?;
        if let Some(Message::Batch(output, ..)) = self.arrived.front_mut() {
            Some(output)
        } else {
            None
        }
    }

    /// The next message, if it comes within `timeout`.
    pub fn poll(&mut self, timeout: Duration) -> Option<&Message<Output>> {
        if self.arrived.is_empty() {
            match self.receiver.take(timeout) {
                Taken::Item(bundle) => self.arrived = bundle.into(),
                Taken::NotYet => {}
                Taken::Never => self.arrived.push_back(Message::Failed(vanished())),
            }
        }
        self.arrived.front()
    }

    /// Waits for the next message. An error is the caller's own interrupt, and loses nothing.
    pub fn peek(&mut self, interrupt: &dyn Fn() -> Result<()>) -> Result<&Message<Output>> {
        while self.poll(POLL).is_none() {
            interrupt()?;
        }
        Ok(&self.arrived[0])
    }

    /// As [`Lane::peek`], taking the message.
    pub fn next(&mut self, interrupt: &dyn Fn() -> Result<()>) -> Result<Message<Output>> {
        self.peek(interrupt)?;
        self.arrived.pop_front().ok_or_else(vanished)
    }
}

/// The reader's events, each read while the last is worked on, or else when it is asked for.
fn events(reader: WindowReader) -> Result<impl Iterator<Item = Result<ReadEvent>>> {
    let ahead = reader.run.reads_ahead();
    let ((events, received), (ask, asked)) = (sync_channel(0), channel());
    spawn("feedmill-read", move || {
        let wanted = || ahead || asked.recv().is_ok();
        if wanted() {
            reader.read(|event| events.send(Some(event)).is_ok() && wanted());
        }
        // Without this last word, a reader that panicked would look like the end of the data.
        drop(events.send(None));
    })?;
    let next = move || {
        if !ahead {
            _ = ask.send(());
        }
        received.recv().unwrap_or(Some(Err(vanished())))
    };
    Ok(std::iter::from_fn(next).fuse())
}

fn vanished() -> Error {
    Error::data("a bug in Feedmill: a thread ended without a word").hint("please report it")
}

/// The start of a lane: the chunks of its windows, or those that it draws from a mix.
pub(super) fn read_chunks(
    run: &Arc<Run>,
    state: &LaneState,
    closed: &ClosedEpochs,
) -> Result<Box<dyn Iterator<Item = Result<LaneItem>> + Send>> {
    let (run, lane, position) = (Arc::clone(run), state.lane, state.position.clone());
    if run.plan.mixture.is_some() {
        return Ok(Box::new(Mixer::new(run, lane, position.mix.map(|mix| *mix), closed.clone())));
    }
    let reader = WindowReader { run: Arc::clone(&run), lane, position, closed: closed.clone() };
    Ok(Box::new(chunks(run, closed.clone(), events(reader)?)))
}

/// A lane's `items` after each phase of the plan.
pub(super) fn through_phases(
    run: &Arc<Run>,
    state: &LaneState,
    closed: &ClosedEpochs,
    mut items: LaneItems,
) -> LaneItems {
    for (at, phase) in run.plan.phases.iter().enumerate() {
        let shared = Arc::clone(run);
        items = match phase {
            Phase::Count(index) => Box::new(count(shared, state, *index, closed.clone(), items)),
            Phase::Gather => Box::new(gather(shared, items)),
            Phase::Apply(nodes) if nodes.is_empty() && run.plan.mixture.is_some() => items,
            Phase::Apply(_) => {
                Box::new(run.pool.map((Priority::Apply, run.depth), items, move |mut item| {
                    if let (LaneItem::Chunk(chunk), false) = (&mut item, shared.stopped()) {
                        work(&shared, at, chunk);
                    }
                    item
                }))
            }
        };
    }
    items
}

/// Has the pool write the batches that `batcher` plans, until they end or no one listens.
fn write_batches(run: &Arc<Run>, batcher: Batcher, sender: &Sender<Bundle>) {
    let batch_bytes = batcher.batch_bytes();
    for planned in batcher {
        let Some(ticket) = sender.reserve(places(run, batch_bytes.load(Ordering::Relaxed))) else {
            return;
        };
        let (run, batch_bytes, pool) = (Arc::clone(run), Arc::clone(&batch_bytes), &run.pool);
        let write = move || {
            let write = || planned.into_iter().map(|message| assemble(&run, message)).collect();
            let bundle: Bundle = run.plan.meter.time(Work::Batch, write);
            if let Some(Message::Batch(output, ..)) = bundle.first() {
                batch_bytes.store(output.record.weight() + 256, Ordering::Relaxed);
            }
            bundle
        };
        pool.start(Priority::Assemble, write, |bundle| {
            ticket.fill(bundle.unwrap_or_else(|error| vec![Message::Failed(error)]));
        });
    }
}

/// How many bundles of such batches a lane keeps ready or under way.
fn places(run: &Run, batch_bytes: usize) -> usize {
    // A batch of images is tens of megabytes, and writing it is a small part of making it.
    let least = 1 + if run.plan.has_images() { 2 + run.depth / 6 } else { run.depth };
    if run.plan.batching.stacks {
        least.max(READY_BYTES / run.running / batch_bytes.max(BUNDLE_BYTES))
    } else {
        least
    }
}
