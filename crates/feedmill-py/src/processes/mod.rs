//! Python steps in worker processes. `feedmill._processes` starts those, and this feeds them.
//!
//! Records go there and back as the engine's own values, so the loader's process never takes Python's
//! lock for one. A run of records is cut into slices for whichever workers are free. Each record has
//! its own draws, so the cuts change nothing.

mod channel;
mod messages;
mod pool;
mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use feedmill::op::Outcome;
use feedmill::{Error, Record, Result};
use feedmill_core::random::Key;
use feedmill_storage::{POLL, poll};
use pyo3::prelude::*;

use self::messages::{Reply, Request};
use self::pool::{Job, Pool};
pub use self::worker::Worker;

/// About how long a worker takes for a slice. That makes the trip cheap, and keeps the slice small.
const SLICE: Duration = Duration::from_millis(10);

/// The worker processes of one loader.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Processes(Arc<Pool>);

#[pymethods]
impl Processes {
    /// `server` is a `feedmill._processes.ForkServer`.
    #[new]
    fn new(count: usize, server: Py<PyAny>) -> Processes {
        Processes(Arc::new(Pool::new(count, server)))
    }

    /// The step that a worker makes of `definition`.
    fn step(&self, definition: &[u8]) -> RemoteStep {
        RemoteStep {
            pool: Arc::clone(&self.0),
            definition: definition.into(),
            record_nanos: AtomicU64::new(u64::MAX),
            has_drawn: AtomicBool::new(false),
        }
    }
}

#[pyclass(frozen, module = "feedmill._native")]
pub struct RemoteStep {
    pool: Arc<Pool>,
    definition: Vec<u8>,
    /// What a record took in the latest run.
    record_nanos: AtomicU64,
    has_drawn: AtomicBool,
}

impl RemoteStep {
    /// Whether a worker has seen the function draw from a global generator.
    pub fn has_drawn(&self) -> bool {
        self.has_drawn.load(Relaxed)
    }

    /// See [`RunMap::apply_to_run`](feedmill::op::RunMap::apply_to_run).
    pub fn run(&self, records: Vec<(Record, Key)>, stop: &AtomicBool) -> Vec<Outcome> {
        let mut outcomes = Vec::with_capacity(records.len());
        if let Err(error) = self.run_into(records, stop, &mut outcomes) {
            outcomes.push(Err(error));
        }
        outcomes
    }

    fn run_into(
        &self,
        records: Vec<(Record, Key)>,
        stop: &AtomicBool,
        outcomes: &mut Vec<Outcome>,
    ) -> Result<()> {
        let by_time = SLICE.as_nanos() as u64 / self.record_nanos.load(Relaxed).max(1);
        let length = (by_time as usize).min(records.len().div_ceil(self.pool.count())).max(1);
        // Once this is dropped, the slices that have not been started are passed over.
        let caller = Arc::new(());
        let (mut records, mut replies) = (records.into_iter(), Vec::new());
        while records.len() > 0 {
            let request = Request::new(&self.definition, records.by_ref().take(length));
            let (sender, receiver) = channel();
            self.pool.submit(Job { request, caller: Arc::downgrade(&caller), sender })?;
            replies.push(receiver);
        }
        let mut took = Duration::ZERO;
        for receiver in replies {
            let mut reply = wait(&receiver, stop)?;
            self.has_drawn.fetch_or(reply.has_drawn, Relaxed);
            outcomes.append(&mut reply.outcomes);
            took += reply.took;
            reply.failure.map_or(Ok(()), Err)?;
        }
        self.record_nanos.store(took.as_nanos() as u64 / outcomes.len().max(1) as u64, Relaxed);
        Ok(())
    }
}

fn wait(receiver: &Receiver<Reply>, stop: &AtomicBool) -> Result<Reply> {
    while !stop.load(Relaxed) {
        poll()?;
        match receiver.recv_timeout(POLL) {
            Ok(reply) => return Ok(reply),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Err(Error::stopped())
}
