//! The queue between a lane and its loader: places are reserved in order, and filled by any thread.
//!
//! Waking a thread costs as much as handing over several batches. So the workers deliver straight to
//! the loader. A lane that has filled its queue looks again by itself, ever more rarely, and is woken
//! only once a good part of the queue is free.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill_core::process;

/// The first and the longest wait for room.
const NAPS: [Duration; 2] = [Duration::from_millis(4), Duration::from_secs(2)];

struct Shared<T> {
    state: Mutex<State<T>>,
    delivered: Condvar,
    freed: Condvar,
}

struct State<T> {
    /// `None` for a ticket that is reserved, and `Some(None)` for one that will never be filled.
    places: VecDeque<Option<Option<T>>>,
    /// How many places have been taken.
    taken: usize,
    /// The length at which the sender, if it sleeps, is woken.
    wake_at: Option<usize>,
    receiver_waits: bool,
    /// Whether either end is gone.
    closed: bool,
}

impl<T> Shared<T> {
    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn close(&self) {
        self.lock().closed = true;
        self.delivered.notify_all();
        self.freed.notify_all();
    }
}

pub fn ordered_queue<T>() -> (Sender<T>, Receiver<T>) {
    let state = State {
        places: VecDeque::new(),
        taken: 0,
        wake_at: None,
        receiver_waits: false,
        closed: false,
    };
    let shared = Arc::new(Shared {
        state: Mutex::new(state),
        delivered: Condvar::new(),
        freed: Condvar::new(),
    });
    (Sender(Arc::clone(&shared)), Receiver { shared, process: process::id() })
}

pub struct Sender<T>(Arc<Shared<T>>);

impl<T> Sender<T> {
    /// The next ticket, once there are fewer than `most`. `None` if no one listens.
    pub fn reserve(&self, most: usize) -> Option<Ticket<T>> {
        let mut state = self.0.lock();
        if state.places.len() >= most {
            state.wake_at = Some(most.saturating_sub(most.div_ceil(2).min(4)));
            let mut nap = NAPS[0];
            while state.places.len() >= most && !state.closed {
                state =
                    self.0.freed.wait_timeout(state, nap).unwrap_or_else(PoisonError::into_inner).0;
                nap = NAPS[1].min(2 * nap);
            }
            state.wake_at = None;
        }
        (!state.closed).then(|| {
            state.places.push_back(None);
            let number = state.taken + state.places.len() - 1;
            Ticket { shared: Arc::clone(&self.0), number, item: None }
        })
    }
}

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub struct Ticket<T> {
    shared: Arc<Shared<T>>,
    number: usize,
    item: Option<T>,
}

impl<T> Ticket<T> {
    pub fn fill(mut self, item: T) {
        self.item = Some(item);
    }
}

impl<T> Drop for Ticket<T> {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        let at = self.number - state.taken;
        state.places[at] = Some(self.item.take());
        let wakes = at == 0 && state.receiver_waits;
        drop(state);
        if wakes {
            self.shared.delivered.notify_one();
        }
    }
}

pub struct Receiver<T> {
    shared: Arc<Shared<T>>,
    /// The process that the sending threads belong to.
    process: u32,
}

pub enum Taken<T> {
    Item(T),
    NotYet,
    /// The sender is gone, or left this ticket empty.
    Never,
}

impl<T> Receiver<T> {
    /// The next item, if it comes within `timeout`.
    pub fn take(&self, timeout: Duration) -> Taken<T> {
        let waits =
            |state: &mut State<T>| state.places.front().map_or(!state.closed, Option::is_none);
        let mut state = self.shared.lock();
        if !timeout.is_zero() && waits(&mut state) {
            state.receiver_waits = true;
            let waited = self.shared.delivered.wait_timeout_while(state, timeout, waits);
            state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.receiver_waits = false;
        }
        if waits(&mut state) {
            return Taken::NotYet;
        }
        let Some(item) = state.places.pop_front() else { return Taken::Never };
        state.taken += 1;
        let length = state.places.len();
        if state.wake_at.take_if(|wake_at| length <= *wake_at).is_some() {
            drop(state);
            self.shared.freed.notify_one();
        }
        item.flatten().map_or(Taken::Never, Taken::Item)
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        // In a child of `fork`, the lock may be held by a thread that is not there.
        if self.process == process::id() {
            self.shared.close();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_in_the_order_of_their_places_and_an_empty_place_shows() {
        let (sender, receiver) = ordered_queue();
        let [first, second, third] = [(); 3].map(|()| sender.reserve(3).unwrap());
        second.fill(2);
        assert!(matches!(receiver.take(Duration::from_millis(1)), Taken::NotYet));
        first.fill(1);
        drop(third);
        let taken = [(); 3].map(|()| receiver.take(Duration::ZERO));
        assert!(matches!(taken, [Taken::Item(1), Taken::Item(2), Taken::Never]));
    }

    #[test]
    fn a_sender_sleeps_on_a_full_queue_until_its_receiver_takes_or_leaves() {
        let (sender, receiver) = ordered_queue();
        let thread = std::thread::spawn(move || {
            (0..).map_while(|n| sender.reserve(4).map(|ticket| ticket.fill(n))).count()
        });
        for n in 0..100 {
            assert!(
                matches!(receiver.take(Duration::from_secs(60)), Taken::Item(item) if item == n)
            );
        }
        drop(receiver);
        assert!((100..=104).contains(&thread.join().unwrap()));
    }

    #[test]
    fn a_child_of_fork_drops_its_receiver_without_the_lock() {
        let (sender, mut receiver) = ordered_queue::<u8>();
        receiver.process += 1;
        let held = sender.0.lock();
        drop(receiver);
        assert!(!held.closed);
    }
}
