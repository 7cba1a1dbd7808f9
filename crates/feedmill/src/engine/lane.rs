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
use super::chunk::{Item, chunks};
use super::mixer::Mixer;
use super::outbox::{Receiver, Sender, Taken, outbox};
use super::pool::{Priority, spawn};
use super::reader::{Closed, Event, Reader};
use super::sequence::{count, gather};
use super::work::Stage;
use crate::meter::Work;
use crate::plan::Phase;
use crate::state::{Budgets, LaneState};

/// Enough batches, over a process's lanes, for the 5 ms that a caller may wait for Python's lock.
const READY_BYTES: usize = 32 << 20;

type Bundle = Vec<Message<Output>>;

pub(crate) struct Lane {
    receiver: Receiver<Bundle>,
    arrived: VecDeque<Message<Output>>,
}

impl Lane {
    pub fn start(run: &Arc<Run>, state: &LaneState) -> Result<Lane> {
        let (lane, closed, budgets) = (state.lane, Closed::default(), state.left.clone());
        let (position, run) = (state.position.clone(), Arc::clone(run));
        let items: Box<dyn Iterator<Item = Result<Item>> + Send> = match run.plan.mixture {
            Some(_) => {
                let saved = position.mix.map(|blend| *blend);
                Box::new(Mixer::new(Arc::clone(&run), lane, saved, closed.clone()))
            }
            None => {
                let reader =
                    Reader { run: Arc::clone(&run), lane, position, closed: closed.clone() };
                Box::new(chunks(Arc::clone(&run), closed.clone(), events(reader)?))
            }
        };
        let (sender, receiver) = outbox();
        spawn("feedmill-lane", move || drive(&run, (lane, budgets), &closed, items, &sender))?;
        Ok(Lane { receiver, arrived: VecDeque::new() })
    }

    /// A lane that runs elsewhere. A bundle may be empty, so that a dropped lane is noticed.
    pub fn receive(mut bundles: impl Iterator<Item = Bundle> + Send + 'static) -> Result<Lane> {
        let (sender, receiver) = outbox();
        spawn("feedmill-fetch", move || {
            while let Some((place, bundle)) =
                sender.book(2).and_then(|place| Some((place, bundles.next()?)))
            {
                place.fill(bundle);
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
pub(super) fn events(reader: Reader) -> Result<impl Iterator<Item = Result<Event>>> {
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

fn drive(
    run: &Arc<Run>,
    (lane, budgets): (usize, Budgets),
    closed: &Closed,
    chunks: Box<dyn Iterator<Item = Result<Item>>>,
    sender: &Sender<Bundle>,
) {
    let shared = || Arc::clone(run);
    let mut items: Box<dyn Iterator<Item = Result<Item>>> = chunks;
    for (at, phase) in run.plan.phases.iter().enumerate() {
        items = match phase {
            Phase::Count(index) => {
                Box::new(count(shared(), (lane, *index), budgets.clone(), closed.clone(), items))
            }
            Phase::Gather => Box::new(gather(shared(), items)),
            Phase::Apply(nodes) if nodes.is_empty() && run.plan.mixture.is_some() => items,
            Phase::Apply(nodes) => {
                let (task_run, stage) =
                    (shared(), Stage::new(run, nodes, at + 1 == run.plan.phases.len()));
                Box::new(run.pool.map((Priority::Apply, run.depth), items, move |mut item| {
                    if let (Item::Chunk(chunk), false) = (&mut item, task_run.stopped()) {
                        stage.work(&task_run, chunk);
                    }
                    item
                }))
            }
        };
    }
    let batcher = Batcher::new(shared(), (lane, budgets), closed.clone(), items);
    let batch_bytes = batcher.batch_bytes();
    for planned in batcher {
        let Some(place) = sender.book(places(run, batch_bytes.load(Ordering::Relaxed))) else {
            return;
        };
        let (run, batch_bytes, pool) = (shared(), Arc::clone(&batch_bytes), &run.pool);
        let write = move || {
            let write = || planned.into_iter().map(|message| assemble(&run, message)).collect();
            let bundle: Bundle = run.plan.meter.time(Work::Batch, write);
            if let Some(Message::Batch(output, ..)) = bundle.first() {
                batch_bytes.store(output.record.weight() + 256, Ordering::Relaxed);
            }
            bundle
        };
        pool.start(Priority::Assemble, write, |bundle| {
            place.fill(bundle.unwrap_or_else(|error| vec![Message::Failed(error)]));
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
