//! A worker process's side: it takes records from its loader, and sends back what a step made of them.

use std::os::fd::RawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use feedmill::Value;
use pyo3::prelude::*;

use super::channel::Channel;
use super::messages::{Keyed, Reply, Request};
use crate::step_call::{Kind, call_step, step_error};

struct Task {
    channel: Channel,
    /// The request's records, until they are run.
    records: Keyed,
    outcomes: Vec<Value>,
}

#[pyclass(frozen, module = "feedmill._native")]
pub struct Worker(Mutex<Task>);

impl Worker {
    fn task(&self) -> MutexGuard<'_, Task> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl Worker {
    #[new]
    fn new(socket: RawFd, memory: RawFd) -> Worker {
        // SAFETY: `feedmill._processes` hands both descriptors over.
        let channel = unsafe { Channel::from_descriptors(socket, memory) };
        Worker(Mutex::new(Task { channel, records: Vec::new(), outcomes: Vec::new() }))
    }

    /// Waits for a request, and gives the definition of its step. `None` says that the loader has gone.
    fn receive(&self, py: Python) -> Option<Vec<u8>> {
        py.detach(|| {
            let mut task = self.task();
            let (definition, records) = Request(task.channel.receive().ok()?).into_parts()?;
            task.records = records;
            Some(definition)
        })
    }

    /// Runs the request, or runs it again. `pickle` turns an exception into bytes.
    fn run(&self, call: &Bound<PyAny>, kind: Kind, pickle: &Bound<PyAny>) -> PyResult<()> {
        let (py, mut task) = (call.py(), self.task());
        if task.records.is_empty() {
            task.records = Request(task.channel.last_message()?).into_parts().unwrap_or_default().1;
        }
        let outcome = |(record, key)| match call_step(call, kind, record, key) {
            Ok(records) => Ok(Reply::records(records)),
            Err(exception) => {
                let pickled = pickle.call1((exception.clone_ref(py).into_value(py),))?.extract()?;
                Ok(Reply::error(&step_error(py, exception), pickled))
            }
        };
        task.outcomes = task.records.drain(..).map(outcome).collect::<PyResult<_>>()?;
        Ok(())
    }

    fn reply(&self, has_drawn: bool) -> PyResult<()> {
        let mut task = self.task();
        let message = Reply::message(std::mem::take(&mut task.outcomes), has_drawn);
        Ok(task.channel.send(&message)?)
    }
}
