//! Waiting for storage: many requests side by side, and calling a wait off.
//!
//! Readers are plain blocking code that knows nothing of loaders. So what may end a wait belongs to
//! the waiting thread, and [`fetch_all`] passes it on to the threads that it starts.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use feedmill_core::{Error, Result};

/// A function that is called now and then during a wait for storage. An error ends the wait.
pub type WatchFn = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// How often a wait asks whether it should go on.
pub const POLL: Duration = Duration::from_millis(50);

/// The most items of a [`fetch_all`] that are under way at once, those of calls inside it included.
const WIDTH: usize = 64;

struct Watcher {
    watch: WatchFn,
    asked: Instant,
    /// The watch's error, which is kept because Ctrl-C is raised only once.
    verdict: Option<Error>,
}

thread_local! {
    static WATCHER: RefCell<Option<Watcher>> = const { RefCell::new(None) };
    /// This thread's share of [`WIDTH`].
    static SHARE: Cell<usize> = const { Cell::new(WIDTH) };
}

/// Runs `body`, ending its waits for storage once `watch` gives an error. That error is then the
/// result, whatever `body` has made of it.
pub fn watching<T>(watch: Option<WatchFn>, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(watch) = watch else { return body() };
    let outer = WATCHER.replace(Some(Watcher { watch, asked: Instant::now(), verdict: None }));
    let result = body();
    WATCHER.replace(outer).and_then(|watcher| watcher.verdict).map_or(result, Err)
}

/// Fails if this thread's wait has been called off.
///
/// # Errors
/// The error of the watch given to [`watching`].
pub fn poll() -> Result<()> {
    // The watcher is taken out, because a signal's handler may itself wait for storage.
    let Some(mut watcher) = WATCHER.take() else { return Ok(()) };
    if watcher.verdict.is_none() && watcher.asked.elapsed() >= POLL {
        watcher.verdict = (watcher.watch)().err();
        watcher.asked = Instant::now();
    }
    let result = watcher.verdict.clone().map_or(Ok(()), Err);
    WATCHER.set(Some(watcher));
    result
}

/// The next message, or `None` if no one is left to send one.
pub fn receive<T>(receiver: &Receiver<T>) -> Result<Option<T>> {
    loop {
        poll()?;
        match receiver.recv_timeout(POLL) {
            Ok(message) => return Ok(Some(message)),
            Err(RecvTimeoutError::Disconnected) => return Ok(None),
            Err(RecvTimeoutError::Timeout) => {}
        }
    }
}

/// What `fetch` gives for each item, in order. If they are `remote`, many are under way at once.
///
/// # Errors
/// The error of the first item in order that fails, whichever fails soonest.
pub fn fetch_all<T: Sync, U: Send>(
    remote: bool,
    items: &[T],
    fetch: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let threads = if remote { SHARE.get().min(items.len()) } else { 1 };
    if threads <= 1 {
        return items.iter().map(|item| poll().and_then(|()| fetch(item))).collect();
    }
    let share = SHARE.get() / threads;
    // The items from `end` on are no longer wanted.
    let (next, end) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(items.len())));
    let fetch_next = || {
        let at = Some(next.fetch_add(1, Relaxed)).filter(|&at| at < end.load(Relaxed))?;
        let wanted = Arc::clone(&end);
        let watch = move || if at < wanted.load(Relaxed) { Ok(()) } else { Err(Error::stopped()) };
        let result = watching(Some(Arc::new(watch)), || fetch(&items[at]));
        if result.is_err() {
            end.fetch_min(at + 1, Relaxed);
        }
        Some((at, result))
    };
    let mut results = Vec::with_capacity(items.len());
    std::thread::scope(|scope| {
        let (sender, receiver) = channel();
        for sender in std::iter::repeat_n(sender, threads) {
            let work = move || {
                SHARE.set(share);
                std::iter::from_fn(fetch_next).try_for_each(|result| sender.send(result)).is_ok()
            };
            let thread = std::thread::Builder::new().name("feedmill-fetch".into());
            // With fewer threads it is only slower.
            if thread.spawn_scoped(scope, work).is_err() {
                break;
            }
        }
        while let Some(result) = receive(&receiver).inspect_err(|_| end.store(0, Relaxed))? {
            results.push(result);
        }
        Ok(())
    })?;
    results.extend(std::iter::from_fn(fetch_next));
    results.sort_unstable_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn wait_for_ever() -> Result<()> {
        let (_sender, receiver) = channel::<()>();
        receive(&receiver).map(drop)
    }

    #[test]
    fn items_overlap_and_come_back_in_order() {
        let (items, all_here) = (Vec::from_iter(0..WIDTH), Barrier::new(WIDTH));
        let fetch = |&item: &usize| {
            all_here.wait();
            Ok(item)
        };
        assert_eq!(fetch_all(true, &items, fetch).unwrap(), items);
    }

    #[test]
    fn the_first_error_in_order_wins_and_calls_later_items_off() {
        let fetch = |&item: &u32| match item {
            0 => {
                std::thread::sleep(POLL * 3);
                Err(Error::data("first"))
            }
            1 => Err(Error::data("sooner")),
            _ => wait_for_ever(),
        };
        assert_eq!(fetch_all(true, &[0, 1, 2], fetch).unwrap_err().cause(), "first");
    }

    #[test]
    fn a_watch_ends_nested_waits_and_cannot_be_swallowed() {
        let inner = |_: &u32| fetch_all(true, &[0, 1], |_| wait_for_ever());
        let watch: WatchFn = Arc::new(|| Err(Error::data("enough")));
        let result = watching(Some(watch), || Ok(fetch_all(true, &[0, 1], inner).is_ok()));
        assert_eq!(result.unwrap_err().cause(), "enough");
    }
}
