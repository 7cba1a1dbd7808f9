//! The loader's side of its worker processes: a thread for each, and their replacement.

use std::os::fd::RawFd;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Instant;

use feedmill::{Error, ErrorKind, Result};
use feedmill_core::process::PerProcess;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::channel::Channel;
use super::messages::{Reply, Request};
use crate::entry::{self, in_python};

/// A record on which so many workers die in a row is what kills them.
const MOST_DEATHS: usize = 3;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A failure that is no fault of the data, and so is never skipped.
fn failure(cause: String) -> Error {
    Error::new(ErrorKind::Stopped, cause)
}

pub struct Job {
    pub request: Request,
    /// Is there for as long as the reply is wanted.
    pub caller: Weak<()>,
    pub sender: Sender<Reply>,
}

pub struct Pool {
    count: usize,
    server: Arc<Py<PyAny>>,
    /// The threads end when this is dropped. A child of `fork` starts its own, and its own workers.
    jobs: PerProcess<Mutex<Option<Sender<Job>>>>,
}

impl Pool {
    pub fn new(count: usize, server: Py<PyAny>) -> Pool {
        Pool { count, server: Arc::new(server), jobs: PerProcess::new() }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn submit(&self, job: Job) -> Result<()> {
        let mut jobs = lock(&self.jobs);
        let sender = match &mut *jobs {
            Some(sender) => sender,
            none => none.insert(self.start_threads()?),
        };
        sender.send(job).map_err(|_| Error::stopped())
    }

    fn start_threads(&self) -> Result<Sender<Job>> {
        let (sender, jobs) = channel();
        let (jobs, server) = (Mutex::new(jobs), Mutex::new(Arc::clone(&self.server)));
        let feeder = Arc::new(Feeder { jobs, server, idle: Mutex::default() });
        for _ in 0..self.count {
            let (feeder, thread) = (Arc::clone(&feeder), std::thread::Builder::new());
            let started = thread.name("feedmill-feed".into()).spawn(move || feeder.feed());
            started.map_err(|error| failure(format!("cannot start a thread: {error}")))?;
        }
        Ok(sender)
    }
}

struct Process {
    id: u32,
    channel: Channel,
}

/// What the threads share. Each uses one worker at a time, so there are no more workers than threads.
struct Feeder {
    jobs: Mutex<Receiver<Job>>,
    server: Mutex<Arc<Py<PyAny>>>,
    /// The last to work is the first to be used again, so no more are started than are needed.
    idle: Mutex<Vec<Process>>,
}

impl Feeder {
    fn feed(&self) {
        let next = || lock(&self.jobs).recv().ok();
        for Job { request, caller, sender } in std::iter::from_fn(next) {
            let mut reply = Reply::default();
            reply.failure = self.run(request, &caller, &mut reply).err();
            drop(sender.send(reply));
        }
    }

    /// Adds the outcomes of `request` to `all`. After a death its records go singly, to tell which kills.
    fn run(&self, request: Request, caller: &Weak<()>, all: &mut Reply) -> Result<()> {
        let mut ending = String::new();
        for deaths in 0..MOST_DEATHS {
            caller.upgrade().ok_or_else(Error::stopped)?;
            // What has killed one worker may have killed the idle ones too.
            let idle = if deaths == 0 { lock(&self.idle).pop() } else { None };
            let mut process = idle.map_or_else(|| self.start(), Ok)?;
            let (started, channel) = (Instant::now(), &mut process.channel);
            let message = channel.send(&request.0).and_then(|()| channel.receive());
            if let Some(mut reply) =
                message.ok().and_then(|it| Reply::from_message(it, started.elapsed()))
            {
                lock(&self.idle).push(process);
                all.outcomes.append(&mut reply.outcomes);
                (all.has_drawn, all.took) =
                    (all.has_drawn || reply.has_drawn, all.took + reply.took);
                return Ok(());
            }
            ending = self.ask("remove_worker", &[process.id])?;
            if request.record_count() > 1 {
                return request.split().into_iter().try_for_each(|one| self.run(one, caller, all));
            }
        }
        Err(failure(format!(
            "{MOST_DEATHS} worker processes in a row ended here, the last {ending}"
        )))
    }

    fn start(&self) -> Result<Process> {
        let (id, socket, memory): (u32, RawFd, RawFd) = self.ask("start_worker", &[])?;
        // SAFETY: `start_worker` hands both descriptors over.
        Ok(Process { id, channel: unsafe { Channel::from_descriptors(socket, memory) } })
    }

    /// Calls a method of the server, which takes one call at a time.
    fn ask<T: for<'py> FromPyObjectOwned<'py>>(&self, method: &str, args: &[u32]) -> Result<T> {
        let server = lock(&self.server);
        let call = |py: Python| {
            let method = server.bind(py).getattr(method)?;
            entry::call(&method, &PyTuple::new(py, args)?)?.extract().map_err(Into::into)
        };
        in_python(|py| {
            call(py).map_err(|exception: PyErr| failure(exception.value(py).to_string()))
        })
        .unwrap_or_else(|| Err(Error::stopped()))
    }
}
