//! Lets our threads into Python, except while it forks or exits.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicIsize};
use std::time::{Duration, Instant};

use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

const POLL_INTERVAL: Duration = Duration::from_micros(100);

static EXITING: AtomicBool = AtomicBool::new(false);
/// The threads that are inside [`in_python`].
static INSIDE: AtomicIsize = AtomicIsize::new(0);
/// Those of them for which Python may be making a thread state.
static ENTERING: AtomicIsize = AtomicIsize::new(0);
/// The calls of `fork` that are under way.
static FORKING: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    /// Whether this thread runs Python's exit handlers.
    static EXITS_HERE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `body` under Python's lock, unless Python is exiting: a thread that asks for it then hangs.
pub fn in_python<T>(body: impl FnOnce(Python) -> T) -> Option<T> {
    INSIDE.fetch_add(1, SeqCst);
    let result = (!EXITING.load(SeqCst)).then(|| enter(body));
    INSIDE.fetch_sub(1, SeqCst);
    result
}

/// Python makes a thread state under a second lock, without holding its main one. In 3.11, a child
/// that is forked at that moment waits for this second lock for ever.
fn enter<T>(body: impl FnOnce(Python) -> T) -> T {
    // SAFETY: it only reads a thread-local pointer, which needs no lock.
    if !unsafe { pyo3::ffi::PyGILState_GetThisThreadState() }.is_null() {
        return Python::attach(body);
    }
    loop {
        ENTERING.fetch_add(1, SeqCst);
        if FORKING.load(SeqCst) == 0 {
            break;
        }
        ENTERING.fetch_sub(1, SeqCst);
        while FORKING.load(SeqCst) > 0 {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
    Python::attach(|py| {
        ENTERING.fetch_sub(1, SeqCst);
        body(py)
    })
}

/// Calls Python code, which may still be running when Python exits.
///
/// Before 3.14, Python then ends the thread by unwinding it, which would free objects without the
/// lock and crash the process. The thread is parked instead, as later versions do themselves.
/// Rust does not promise that a destructor runs in such an unwind, so only this function relies on
/// it. The tests of exiting in `tests/test_running.py` hold it to that.
pub fn call<'py>(
    function: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    struct Park;
    impl Drop for Park {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }
    type Call = unsafe extern "C-unwind" fn(*mut PyObject, *mut PyObject) -> *mut PyObject;
    // Hidden from the optimiser, which has been told that this function never unwinds.
    let call = std::hint::black_box(pyo3::ffi::PyObject_CallObject as *const ());
    // SAFETY: `Call` is the function's C signature. The lock is held, both objects are alive, and
    // the result is a new reference, or null with an exception set.
    unsafe {
        let (park, call) = (Park, std::mem::transmute::<*const (), Call>(call));
        let result = call(function.as_ptr(), args.as_ptr());
        std::mem::forget(park);
        Bound::from_owned_ptr_or_err(function.py(), result)
    }
}

/// Lets go of Python's lock until no thread is `counted`, or `timeout` has passed.
fn wait_for(py: Python, counted: &AtomicIsize, timeout: Duration) {
    let started = Instant::now();
    let waits = || counted.load(SeqCst) > 0 && started.elapsed() < timeout;
    if waits() {
        py.detach(|| {
            while waits() {
                std::thread::sleep(POLL_INTERVAL);
            }
        });
    }
}

/// Keeps the workers out of Python from now on, and gives those inside a moment to leave.
#[pyfunction]
pub fn shut_down(py: Python) {
    EXITS_HERE.set(true);
    EXITING.store(true, SeqCst);
    wait_for(py, &INSIDE, Duration::from_millis(500));
}

/// Whether Python is exiting. If so, a daemon thread first waits, and most often ends with the process:
/// it would print a traceback for a loader that only the exit has stopped.
pub fn outlives_exit(py: Python) -> bool {
    let exiting = EXITING.load(SeqCst);
    if exiting && !EXITS_HERE.get() {
        py.detach(|| std::thread::sleep(Duration::from_secs(5)));
    }
    exiting
}

#[pyfunction]
pub fn before_fork(py: Python) {
    FORKING.fetch_add(1, SeqCst);
    wait_for(py, &ENTERING, Duration::from_secs(10));
}

#[pyfunction]
pub fn after_fork_in_parent() {
    // The hooks may have been set while a fork was under way.
    _ = FORKING.fetch_update(SeqCst, SeqCst, |forks| (forks > 0).then(|| forks - 1));
}

#[pyfunction]
pub fn after_fork_in_child() {
    [&INSIDE, &ENTERING, &FORKING].into_iter().for_each(|count| count.store(0, SeqCst));
}
