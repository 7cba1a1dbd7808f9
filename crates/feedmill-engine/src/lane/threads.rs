//! Starts one lane, and receives what it sends.
//!
//! A lane has two threads of its own, which only hand out work and put its results in order: one
//! for reading a window ahead, and one for the rest. Every queue is bounded, so a lane that no one
//! listens to comes to rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use feedmill_core::{Error, Result};
use feedmill_storage::POLL;

use super::Run;
use super::assemble::{Output, assemble};
use super::batcher::{BUNDLE_BYTES, Batcher, Message};
use super::chain::LaneContext;
use super::ordered_queue::{Receiver, Sender, Taken, ordered_queue};
use super::pool::{Priority, spawn};
use crate::cursor::LaneState;
use crate::meter::Work;

/// Enough batches, over a process's lanes, for the 5 ms that a caller may wait for Python's lock.
const READY_BYTES: usize = 32 << 20;

type Bundle = Vec<Message<Output>>;

pub struct Lane {
    receiver: Receiver<Bundle>,
    arrived: VecDeque<Message<Output>>,
}

impl Lane {
    pub fn start(run: &Arc<Run>, state: &LaneState) -> Result<Lane> {
        let (lane, (sender, receiver)) = (LaneContext::new(run, state), ordered_queue());
        spawn("feedmill-lane", move || write_batches(&lane, &sender))?;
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

pub(super) fn vanished() -> Error {
    Error::data("a bug in Feedmill: a thread ended without a word").hint("please report it")
}

/// Has the pool write the lane's batches, until they end or no one listens.
fn write_batches(lane: &LaneContext, sender: &Sender<Bundle>) {
    let (run, batcher) = (&lane.run, Batcher::new(lane));
    let batch_bytes = Arc::clone(&batcher.batch_bytes);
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
