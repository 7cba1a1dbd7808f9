//! What all requests share: the HTTP client, the threads that it runs on, and the retry loop.
//!
//! The threads start at the first request. A child of `fork` has none of them and must not use the
//! sockets, so it makes its own and never touches its parent's, not even to drop them.

mod client;
mod credentials;
mod failure;
mod retry;

use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use feedmill_core::process::PerProcess;
use feedmill_core::{Error, Result};
use tokio::sync::Semaphore;

pub use self::client::{SILENCE, accepted, broken, same_host_client_trusting, send, within};
pub use self::credentials::{post_form, read_body, read_json, renewal_time};
pub use self::failure::{FailureKind, RequestFailure, RequestResult, header};
pub use self::retry::{on_quota, retrying};
use crate::wait::receive;

/// The most requests of a process that are under way at once. Each takes a file descriptor.
const MOST_REQUESTS: usize = 192;

/// The most threads that move bytes. One thread manages several gigabits a second.
const MOST_THREADS: usize = 4;

/// What all requests of one process share.
pub struct Network {
    runtime: tokio::runtime::Runtime,
    pub client: reqwest::Client,
    /// A client that stops at a redirect to another host, so that its headers can be read.
    pub same_host_client: reqwest::Client,
    requests: Semaphore,
}

/// This process's clients and threads, which start at the first call.
pub fn network() -> RequestResult<&'static Network> {
    static NETWORK: PerProcess<OnceLock<RequestResult<Network>>> = PerProcess::new();
    NETWORK.get_or_init(Network::start).as_ref().map_err(RequestFailure::clone)
}

impl Network {
    fn start() -> RequestResult<Network> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(MOST_THREADS))
            .thread_name("feedmill-net")
            .enable_all()
            .build();
        // The system's roots, or SSL_CERT_FILE's: a bundled list lacks a site's own authority.
        let tls = client::tls(rustls_native_certs::load_native_certs().certs)?;
        Ok(Network {
            runtime: runtime
                .map_err(|e| RequestFailure::fatal(format!("cannot start a thread: {e}")))?,
            client: client::build(tls.clone(), false)?,
            same_host_client: client::build(tls, true)?,
            requests: Semaphore::new(MOST_REQUESTS),
        })
    }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Work that is under way. Dropping it calls the work off, retries and all.
pub struct PendingRequest<T> {
    result: Receiver<T>,
    handle: tokio::task::AbortHandle,
}

pub fn spawn<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<PendingRequest<T>> {
    let network = network().map_err(|failure| failure.into_error("no URL can be used"))?;
    let (sender, result) = sync_channel(1);
    let handle = network.runtime.spawn(async move { drop(sender.send(work.await)) }).abort_handle();
    Ok(PendingRequest { result, handle })
}

impl<T> PendingRequest<T> {
    pub fn wait(self) -> Result<T> {
        let lost = || Error::data("a bug in Feedmill: a request ended without a word");
        receive(&self.result)?.ok_or_else(|| lost().hint("please report it"))
    }
}

impl<T> Drop for PendingRequest<T> {
    fn drop(&mut self) {
        self.handle.abort();
    }
}
