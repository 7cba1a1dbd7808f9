//! Starts one lane, and receives what it sends.
//!
//! A lane has one thread of its own, which only hands out work and puts its results in order. Every
//! queue is bounded, so a lane that no one listens to comes to rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use feedmill_core::{Error, Result};
use feedmill_storage::POLL;

use super::Run;
use super::assemble::{Output, assemble};
use super::batcher::{BUNDLE_BYTES, Batcher, Message, Planned};
use super::chain::LaneContext;
use super::ordered_queue::{Receiver, Sender, Taken, ordered_queue};
use super::pool::{Priority, spawn};
use super::stages::StageLane;
use crate::cursor::LaneState;
use crate::meter::Work;

/// Enough batches, over a process's lanes, for the 5 ms that a caller may wait for Python's lock.
const READY_BYTES: usize = 32 << 20;

pub(super) type Bundle = Vec<Message<Output>>;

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

fn vanished() -> Error {
    Error::data("a bug in Feedmill: a thread ended without a word").hint("please report it")
}

/// The messages of one task, with the run that they are of and the number of its first file.
pub type PlannedBundle = (Arc<Run>, u32, Vec<Message<Planned>>);

/// Has the pool write the lane's batches, until they end or no one listens.
fn write_batches(lane: &LaneContext, sender: &Sender<Bundle>) {
    if let Some(start) = &lane.start.position.order {
        return super::one_order::write_batches(lane, start, sender);
    }
    let batch_bytes = Arc::new(AtomicUsize::new(usize::MAX));
    let bundles: Box<dyn Iterator<Item = PlannedBundle>> = match lane.run.plan.stages() {
        [] => Box::new(
            Batcher::new(lane, &batch_bytes).map(|planned| (Arc::clone(&lane.run), 0, planned)),
        ),
        _ => Box::new(StageLane::new(lane, &batch_bytes)),
    };
    for (run, first_file, planned) in bundles {
        let Some(ticket) = sender.reserve(places(&run, batch_bytes.load(Ordering::Relaxed))) else {
            return;
        };
        let batch_bytes = Arc::clone(&batch_bytes);
        let write = move || write_bundle(&run, first_file, planned, &batch_bytes);
        lane.run.pool.start(Priority::Assemble, write, |bundle| {
            ticket.fill(bundle.unwrap_or_else(|error| vec![Message::Failed(error)]));
        });
    }
}

/// Writes the `planned` batches, and notes the size of one.
pub fn write_bundle(
    run: &Run,
    first_file: u32,
    planned: Vec<Message<Planned>>,
    batch_bytes: &AtomicUsize,
) -> Bundle {
    let write = || planned.into_iter().map(|message| assemble(run, message)).collect();
    let mut bundle: Bundle = run.plan.meter.time(Work::Batch, write);
    if let Some(Message::Batch(output, ..)) = bundle.first() {
        let mut bytes = output.record.weight() + 256;
        if run.plan.any(|plan| plan.has_image_spans) {
            // A batch that happens to have no image says nothing of the next.
            let largest = Some(batch_bytes.load(Ordering::Relaxed)).filter(|&it| it < usize::MAX);
            bytes = bytes.max(largest.unwrap_or(BUNDLE_BYTES));
        }
        batch_bytes.store(bytes, Ordering::Relaxed);
    }
    for message in bundle.iter_mut().filter(|_| first_file > 0) {
        if let Message::Batch(output, ..) = message {
            output.origins.renumber_files(first_file);
        }
    }
    bundle
}

/// How many bundles of such batches a lane keeps ready or under way.
pub(super) fn places(run: &Run, batch_bytes: usize) -> usize {
    let (busy, bundle_bytes) = (run.threads + 1, batch_bytes.max(BUNDLE_BYTES));
    // A batch of images is tens of megabytes, and writing it is a small part of making it.
    let least = 1 + if run.plan.has_images() { 2 + busy / 6 } else { busy };
    let ready = if run.plan.batching.stacks { READY_BYTES / run.running / bundle_bytes } else { 0 };
    least.max(ready).min((run.memory() / 4) as usize / bundle_bytes).max(2)
}
