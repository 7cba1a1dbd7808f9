//! The threads and connections that requests run on.
//!
//! They start at the first remote path. A child of `fork` has none of the threads and must not use
//! the sockets, so it makes its own and never touches its parent's, not even to drop them.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use feedmill_core::process::PerProcess;
use feedmill_core::{Error, Result};
use tokio::sync::Semaphore;

use super::bucket::{Bucket, StoreSlot};
use super::failure::{Failure, Outcome};
use super::retry::Pace;
use crate::wait::receive;

/// The most requests of a process that are under way at once. Each takes a file descriptor.
const MOST_REQUESTS: usize = 192;

/// The most threads that move bytes. One manages several gigabits a second.
const MOST_THREADS: usize = 4;

/// What all requests of one process share.
pub struct Shared {
    runtime: tokio::runtime::Runtime,
    pub client: reqwest::Client,
    pub requests: Semaphore,
    pub stores: Mutex<HashMap<Bucket, Arc<StoreSlot>>>,
    /// By the site's name.
    pub paces: Mutex<HashMap<String, Arc<Pace>>>,
    /// Where the hub's URLs last led.
    pub redirects: Mutex<HashMap<String, reqwest::Url>>,
}

/// This process's share.
pub fn shared() -> Outcome<&'static Shared> {
    static SHARED: PerProcess<OnceLock<Outcome<Shared>>> = PerProcess::new();
    SHARED.get_or_init(Shared::start).as_ref().map_err(Failure::clone)
}

impl Shared {
    fn start() -> Outcome<Shared> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(MOST_THREADS))
            .thread_name("feedmill-net")
            .enable_all()
            .build();
        Ok(Shared {
            runtime: runtime.map_err(|e| Failure::fatal(format!("cannot start a thread: {e}")))?,
            client: super::http::client()?,
            requests: Semaphore::new(MOST_REQUESTS),
            stores: Mutex::default(),
            paces: Mutex::default(),
            redirects: Mutex::default(),
        })
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Work that is under way. Dropping it calls the work off, retries and all.
#[derive(Debug)]
pub struct Task<T> {
    /// In a mutex only so that a reader can be shared.
    result: Mutex<Receiver<T>>,
    handle: tokio::task::AbortHandle,
}

pub fn spawn<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<Task<T>> {
    let shared = shared().map_err(|failure| failure.into_error("no URL can be used"))?;
    let (sender, result) = sync_channel(1);
    let handle = shared.runtime.spawn(async move { drop(sender.send(work.await)) }).abort_handle();
    Ok(Task { result: Mutex::new(result), handle })
}

impl<T> Task<T> {
    pub fn wait(self) -> Result<T> {
        let lost = || Error::data("a bug in Feedmill: a request ended without a word");
        receive(&lock(&self.result))?.ok_or_else(|| lost().hint("please report it"))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}
