//! Worker threads, and a parallel map that keeps its order.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use feedmill_core::{Error, Result, process};

/// Which waiting task runs first.
#[derive(Clone, Copy)]
pub enum Priority {
    /// Reading is at most a window ahead, and all else would stall behind it.
    Read,
    /// Finishing work frees its memory, and finds it still in the cache.
    Assemble,
    Apply,
}

pub type Results<T> = Box<dyn Iterator<Item = Result<T>>>;

type Task = Box<dyn FnOnce() + Send>;

#[derive(Default)]
struct Queues {
    tasks: [VecDeque<Task>; 3],
    closed: bool,
    /// How many threads wait for a task, and how many more may be started if none does.
    idle: usize,
    unstarted: usize,
}

/// The most threads that read windows ahead, however many lanes and sources there are.
const MOST_READERS: usize = 32;

/// Takes tasks for the [`Workers`] that it came from.
#[derive(Clone, Default)]
pub struct Pool(Arc<(Mutex<Queues>, Condvar)>);

/// Threads that end when this is dropped. They are not joined, because a thread may be waiting for
/// Python's lock, which the dropping thread holds.
pub struct Workers {
    pub pool: Pool,
    pub threads: usize,
    /// Takes tasks that wait for the `pool` or for a network. Its threads start as they are needed.
    pub readers: Pool,
    /// The process that the threads belong to.
    process: u32,
}

impl Workers {
    pub fn start(threads: usize) -> Result<Workers> {
        let workers = Workers {
            pool: Pool::default(),
            threads,
            readers: Pool::default(),
            process: process::id(),
        };
        workers.readers.queues().unstarted = MOST_READERS;
        for _ in 0..threads {
            let pool = workers.pool.clone();
            spawn("feedmill-work", move || pool.work())?;
        }
        Ok(workers)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // In a child of `fork`, the lock may be held by a thread that is not there.
        if self.process != process::id() {
            return;
        }
        for pool in [&self.pool, &self.readers] {
            let mut queues = pool.queues();
            let waiting = std::mem::take(&mut queues.tasks);
            queues.closed = true;
            drop(queues);
            pool.0.1.notify_all();
            drop(waiting);
        }
    }
}

pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = std::thread::Builder::new().name(name.into()).spawn(body);
    spawned.map(drop).map_err(|error| Error::recipe(format!("cannot start a thread: {error}")))
}

impl Pool {
    fn queues(&self) -> MutexGuard<'_, Queues> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn work(&self) {
        let mut queues = self.queues();
        while !queues.closed {
            queues = match queues.tasks.iter_mut().find_map(VecDeque::pop_front) {
                Some(task) => {
                    drop(queues);
                    task();
                    self.queues()
                }
                None => {
                    queues.idle += 1;
                    let mut woken = self.0.1.wait(queues).unwrap_or_else(PoisonError::into_inner);
                    woken.idle -= 1;
                    woken
                }
            };
        }
    }

    pub(super) fn submit<T: Send + 'static>(
        &self,
        priority: Priority,
        task: impl FnOnce() -> T + Send + 'static,
    ) -> Pending<T> {
        let (sender, receiver) = sync_channel(1);
        self.start(priority, task, move |result| drop(sender.send(result)));
        Pending { receiver, result: None }
    }

    /// Runs `task`, and passes its result to `then` on the same thread.
    pub(super) fn start<T>(
        &self,
        priority: Priority,
        task: impl FnOnce() -> T + Send + 'static,
        then: impl FnOnce(Result<T>) + Send + 'static,
    ) {
        let task = move || then(catch_unwind(AssertUnwindSafe(task)).map_err(bug));
        let mut queues = self.queues();
        if !queues.closed {
            queues.tasks[priority as usize].push_back(Box::new(task));
        }
        let grows = queues.unstarted > 0 && queues.tasks[priority as usize].len() > queues.idle;
        queues.unstarted -= usize::from(grows);
        drop(queues);
        let pool = grows.then(|| self.clone());
        if pool.is_some_and(|pool| spawn("feedmill-read", move || pool.work()).is_err()) {
            let task = self.queues().tasks[priority as usize].pop_back();
            task.into_iter().for_each(|task| task());
        }
        self.0.1.notify_one();
    }

    /// Maps `items` on the pool, with up to `depth` under way, and yields the results in order.
    pub(super) fn map<A: Send + 'static, B: Send + 'static>(
        &self,
        priority: Priority,
        depth: usize,
        items: Results<A>,
        function: impl Fn(A) -> B + Send + Sync + 'static,
    ) -> Results<B> {
        let (pool, function, mut items) = (self.clone(), Arc::new(function), items.fuse());
        let mut waiting: VecDeque<Result<Pending<B>>> = VecDeque::new();
        Box::new(std::iter::from_fn(move || {
            while waiting.len() < depth {
                let Some(item) = items.next() else { break };
                let function = Arc::clone(&function);
                waiting.push_back(item.map(|item| pool.submit(priority, move || function(item))));
                // Asking for an item can take long, and must not hold up a result that is there.
                if waiting.len() > 1 && waiting[0].as_mut().map_or(true, Pending::is_ready) {
                    break;
                }
            }
            Some(waiting.pop_front()?.and_then(Pending::wait))
        }))
    }
}

fn bug(panic: Box<dyn std::any::Any + Send>) -> Error {
    let message = panic.downcast_ref::<String>().map(String::as_str);
    let message = message.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
    Error::data(format!("a bug in Feedmill: {message}")).hint("please report it")
}

/// The result of a task, to come.
pub struct Pending<T> {
    receiver: Receiver<Result<T>>,
    result: Option<Result<T>>,
}

impl<T> Pending<T> {
    fn is_ready(&mut self) -> bool {
        self.result = self.result.take().or_else(|| self.receiver.try_recv().ok());
        self.result.is_some()
    }

    pub fn wait(self) -> Result<T> {
        self.result.or_else(|| self.receiver.recv().ok()).unwrap_or_else(|| Err(Error::stopped()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_of_fork_drops_its_workers_without_the_lock() {
        let pool = Pool::default();
        let held = pool.queues();
        drop(Workers {
            pool: pool.clone(),
            threads: 0,
            readers: pool.clone(),
            process: process::id() + 1,
        });
        assert!(!held.closed);
    }
}
