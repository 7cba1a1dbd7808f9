//! Long work that its caller can walk away from, as at Ctrl-C.
//!
//! A plan is tried on its first records, and an op on a huge one cannot be asked to stop midway.
//! So planning runs on a thread of its own while the caller listens for its interrupt.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};

use feedmill_core::{Error, Result};
use feedmill_storage::{POLL, watching};

use crate::options::{Interrupt, Options};

/// As much as a program's first thread has.
const STACK_BYTES: usize = 8 << 20;

/// Runs `work`, which must leave no trace outside its result. If the caller is interrupted, the
/// options that `work` was given say so too, and its reads and Python steps fail.
pub fn run_interruptible<T: Send + 'static>(
    options: &Options,
    work: impl FnOnce(&Options) -> Result<T> + Send + 'static,
) -> Result<T> {
    if options.interrupt.is_none() {
        return work(options);
    }
    let waiting = Arc::new(());
    let caller = Arc::downgrade(&waiting);
    let left: Interrupt = Arc::new(move || caller.upgrade().map(drop).ok_or_else(Error::stopped));
    let own = Options { interrupt: Some(Arc::clone(&left)), ..options.clone() };
    let (working, ended) = channel::<()>();
    let run = move || {
        let _working = working;
        watching(Some(left), || work(&own))
    };
    let thread = std::thread::Builder::new().name("feedmill-plan".into()).stack_size(STACK_BYTES);
    let thread = thread
        .spawn(run)
        .map_err(|error| Error::recipe(format!("cannot start a thread: {error}")))?;
    while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
        options.poll_interrupt()?;
    }
    thread.join().unwrap_or_else(|panic| resume_unwind(panic))
}
