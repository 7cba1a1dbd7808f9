//! Tells a child of `fork` from its parent.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering};

/// This process's id. It is asked for with each batch, so only the first call goes to the kernel.
#[inline]
pub fn id() -> u32 {
    static KNOWN: AtomicU32 = AtomicU32::new(0);

    extern "C" fn forget() {
        KNOWN.store(0, Ordering::Relaxed);
    }

    #[cold]
    fn ask() -> u32 {
        let id = std::process::id();
        // SAFETY: the handler only stores a number, so it may run in any child, and more than once.
        if unsafe { libc::pthread_atfork(None, None, Some(forget)) } == 0 {
            KNOWN.store(id, Ordering::Relaxed);
        }
        id
    }

    match KNOWN.load(Ordering::Relaxed) {
        0 => ask(),
        id => id,
    }
}

/// A cache that starts anew in a child of `fork`, where its locks may be held by threads that are not
/// there. The child never touches its parent's, not even to drop it.
pub struct PerProcess<T> {
    /// Null, or the boxed value with the id of the process that made it.
    current: AtomicPtr<(u32, T)>,
    /// One thread may make the value and another drop it, as in an `Arc`.
    owns: PhantomData<std::sync::Arc<T>>,
}

impl<T> PerProcess<T> {
    /// The value is made when it is first used.
    pub const fn new() -> PerProcess<T> {
        PerProcess { current: AtomicPtr::new(std::ptr::null_mut()), owns: PhantomData }
    }
}

impl<T> Default for PerProcess<T> {
    fn default() -> PerProcess<T> {
        PerProcess::new()
    }
}

impl<T: Default> Deref for PerProcess<T> {
    type Target = T;

    fn deref(&self) -> &T {
        let (id, order) = (id(), Ordering::Acquire);
        loop {
            let seen = self.current.load(order);
            // SAFETY: a box that was stored is freed only when `self` is dropped.
            if let Some((_, value)) = unsafe { seen.as_ref() }.filter(|(owner, _)| *owner == id) {
                return value;
            }
            let fresh = Box::into_raw(Box::new((id, T::default())));
            if self.current.compare_exchange(seen, fresh, Ordering::AcqRel, order).is_err() {
                // SAFETY: `fresh` was never stored, so no other thread has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.current.get_mut();
        // SAFETY: `current` is null or a box, to which no reference is left.
        unsafe {
            if current.as_ref().is_some_and(|(owner, _)| *owner == id()) {
                drop(Box::from_raw(current));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    #[test]
    fn a_child_does_not_wait_for_its_parents_lock() {
        let parents = Box::leak(Box::new((id() + 1, Mutex::new(7))));
        std::mem::forget(parents.1.lock());
        let cache = PerProcess { current: AtomicPtr::new(parents), owns: PhantomData };
        *cache.lock().unwrap() += 1;
        assert_eq!(*cache.lock().unwrap(), 1);
    }
}
