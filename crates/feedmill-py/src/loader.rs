//! The loader. Python's lock is released for every wait.

use std::cell::Cell;
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use feedmill::{Error, Options, Record, SourceStats};
use feedmill_storage::{POLL, watching};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::convert::record_to_python;
use crate::entry::call;
use crate::errors::{OrRaise, describe_notice, on_signal};
use crate::options::options;
use crate::pipeline::Pipeline;
use crate::remote::{PyHost, Server, peers};
use crate::watch::RankWatch;

thread_local! {
    /// The address of the loader that this thread is inside.
    static INSIDE: Cell<usize> = const { Cell::new(0) };
}

#[pyclass(frozen, module = "feedmill._native")]
pub struct Loader {
    inner: Mutex<feedmill::Loader>,
    /// Whether a batch's lists become arrays of objects.
    columns: bool,
    has_peers: AtomicBool,
    taken: AtomicUsize,
    /// The state while the ranks vote. That runs Python, and so may run a signal's handler.
    voting: Mutex<Option<String>>,
    watch: OnceLock<RankWatch>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct LoaderSettings {
    restart: bool,
    object_arrays: bool,
    local_ranks: usize,
    memory: Option<u64>,
}

/// Logs a line at the level of a warning, the lowest that Python shows by default.
pub fn log_progress(line: &str) {
    crate::entry::in_python(|py| {
        let logger = py
            .import("logging")
            .and_then(|logging| logging.call_method1("getLogger", ("feedmill",)));
        _ = logger.and_then(|logger| logger.call_method1("warning", (line,)));
    });
}

impl Loader {
    /// Runs `body` on the loader, without Python's lock.
    fn waiting<T: Send>(
        &self,
        py: Python,
        body: impl FnOnce(&mut feedmill::Loader) -> feedmill::Result<T> + Send,
    ) -> PyResult<T> {
        let address = std::ptr::from_ref(self) as usize;
        if INSIDE.get() == address {
            return Err(Error::recipe("a signal handler called the loader while it was busy"))
                .or_raise();
        }
        let outer = INSIDE.replace(address);
        let result = py.detach(|| body(&mut lock(&self.inner)));
        INSIDE.set(outer);
        result.or_raise()
    }

    /// Runs `body`, which must not wait, keeping Python's lock if the loader is free.
    fn at_once<T: Send>(
        &self,
        py: Python,
        body: impl FnOnce(&mut feedmill::Loader) -> T + Send,
    ) -> PyResult<T> {
        match self.inner.try_lock() {
            Ok(mut loader) => Ok(body(&mut loader)),
            Err(_) => self.waiting(py, |loader| Ok(body(loader))),
        }
    }

    fn next_batch(&self, loader: &mut feedmill::Loader) -> feedmill::Result<Option<Record>> {
        if !self.has_peers.load(Ordering::Relaxed) {
            return loader.next_batch();
        }
        *lock(&self.voting) = Some(loader.state().to_string());
        let batch = loader.next_batch();
        *lock(&self.voting) = None;
        batch
    }
}

#[pymethods]
impl Loader {
    #[new]
    fn new(py: Python, pipeline: &Pipeline, settings: &Bound<PyAny>) -> PyResult<Loader> {
        let LoaderSettings { restart, object_arrays, local_ranks, memory } = settings.extract()?;
        let options = Options {
            restart,
            local_ranks,
            memory,
            progress: Some(Arc::new(log_progress)),
            ..options(settings)?
        };
        let loader = py.detach(|| feedmill::Loader::new(&pipeline.0, options)).or_raise()?;
        Ok(Loader {
            columns: object_arrays && loader.is_batched(),
            inner: Mutex::new(loader),
            has_peers: AtomicBool::new(false),
            taken: AtomicUsize::new(0),
            voting: Mutex::new(None),
            watch: OnceLock::new(),
        })
    }

    /// The batch size, whether the stream ends, and whether the ranks may end apart.
    fn outline(&self, py: Python) -> PyResult<(Option<usize>, bool, bool)> {
        let outline = self.at_once(py, |loader| loader.outline())?;
        Ok((outline.batch_size, outline.finite, outline.ragged))
    }

    fn set_peers(&self, py: Python, largest: Py<PyAny>) -> PyResult<()> {
        self.has_peers.store(true, Ordering::Relaxed);
        self.at_once(py, |loader| loader.set_peers(peers(largest)))
    }

    fn set_host(&self, py: Python, host: Py<PyAny>) -> PyResult<()> {
        self.at_once(py, |loader| loader.set_host(Arc::new(PyHost(host))))
    }

    fn set_copy(&self, py: Python, index: usize, copies: usize) -> PyResult<()> {
        self.at_once(py, |loader| loader.set_copy(index, copies))?.or_raise()
    }

    fn begin_after(&self, py: Python, first_epoch: u64) -> PyResult<()> {
        self.at_once(py, |loader| loader.begin_after(first_epoch))?.or_raise()
    }

    fn set_watch(&self, indicators: Bound<PyList>, check: Py<PyAny>) -> PyResult<()> {
        let watch = RankWatch::new(indicators, check)?;
        self.watch.get_or_init(|| watch);
        Ok(())
    }

    fn serve(&self, py: Python, job: &str) -> PyResult<Server> {
        self.waiting(py, |loader| loader.serve(job)).map(Mutex::new).map(Server)
    }

    fn take_early<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let batch = self.inner.try_lock().ok().and_then(|mut loader| loader.take_early());
        batch.map(|batch| record_to_python(py, batch, self.columns)).transpose()
    }

    fn begin(&self, py: Python) -> PyResult<()> {
        self.at_once(py, feedmill::Loader::begin)?.or_raise()
    }

    fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let mut has_arrived = false;
        // A loop in C, such as `list(loader)`, would keep Python's lock for as long as batches are ready.
        if self.taken.fetch_add(1, Ordering::Relaxed) % 8192 == 8191 {
            py.detach(|| ());
            py.check_signals()?;
        }
        let batch = loop {
            if let Some(batch) = self.at_once(py, |l| l.is_ready().then(|| l.next_batch()))? {
                break batch.or_raise()?;
            } else if has_arrived {
                break self.waiting(py, |loader| self.next_batch(loader))?;
            }
            has_arrived = self.waiting(py, |loader| loader.wait(POLL))?;
            // Handlers run here, outside the loader, so that one can save its state, and before the
            // batch is taken, so that one which raises does not lose it.
            py.check_signals()?;
        };
        batch.map(|batch| record_to_python(py, batch, self.columns)).transpose()
    }

    /// The next batch, by way of the `prefetcher` if there is one. Any notices go to `report` first.
    fn take<'py>(
        &self,
        prefetcher: Option<&Bound<'py, PyAny>>,
        report: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = report.py();
        self.watch.get().map_or(Ok(()), |watch| watch.look(py))?;
        let batch = match prefetcher {
            Some(prefetcher) => {
                call(&prefetcher.getattr(intern!(py, "next"))?, &PyTuple::empty(py))
                    .map(|batch| Some(batch).filter(|batch| !batch.is_none()))
            }
            None => self.next(py).map(|batch| batch.map(Bound::into_any)),
        };
        let notices = self.notices(py)?;
        if !notices.is_empty() {
            // Where warnings are errors, one must not hide the stream's own.
            call(report, &(notices,).into_pyobject(py)?).inspect_err(|error| {
                error.set_cause(py, batch.as_ref().err().map(|cause| cause.clone_ref(py)));
            })?;
        }
        batch
    }

    /// Each as whether it is a warning, and its text.
    fn notices(&self, py: Python) -> PyResult<Vec<(bool, String)>> {
        Ok(self.at_once(py, feedmill::Loader::notices)?.into_iter().map(describe_notice).collect())
    }

    fn advance(&self, py: Python, n: u64) -> PyResult<()> {
        self.waiting(py, |loader| loader.advance(n))
    }

    fn steps(&self, py: Python) -> PyResult<Option<u64>> {
        self.at_once(py, |loader| loader.steps())
    }

    fn end_if_over(&self, py: Python) -> PyResult<()> {
        self.waiting(py, feedmill::Loader::end_if_over)
    }

    fn total(&self, py: Python) -> PyResult<u64> {
        self.waiting(py, |loader| loader.total())
    }

    fn state(&self, py: Python) -> PyResult<String> {
        let voting = lock(&self.voting).clone();
        voting.map_or_else(|| self.at_once(py, |loader| loader.state().to_string()), Ok)
    }

    fn state_for_copy(&self, py: Python) -> PyResult<String> {
        let voting = lock(&self.voting).clone();
        voting
            .map_or_else(|| self.waiting(py, |loader| Ok(loader.state_for_copy()?.to_string())), Ok)
    }

    fn load_state(&self, py: Python, state: &str, strict: bool) -> PyResult<()> {
        let state = serde_json::from_str(state)
            .map_err(|error| Error::state(format!("the state is no JSON: {error}")));
        self.waiting(py, |loader| loader.load_state(&state?, strict))
    }

    fn origins(&self, py: Python) -> PyResult<Vec<Vec<(OsString, u64)>>> {
        let pair = |place: feedmill::Place| {
            (place.path.into(), place.position.map_or(0, |(_, number)| number))
        };
        let origins = self.waiting(py, |loader| watching(on_signal(), || Ok(loader.origins())))?;
        Ok(origins.into_iter().map(|row| row.into_iter().map(pair).collect()).collect())
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (stats, dict) = (self.at_once(py, |loader| loader.stats())?, PyDict::new(py));
        stats.tally.counts().try_for_each(|(name, count)| dict.set_item(name, count))?;
        dict.set_item("seconds_waited", stats.waited.as_secs_f64())?;
        let describe = |SourceStats { name, source, weight, rows, tokens, share, epochs }| {
            let entry = PyDict::new(py);
            entry.set_item("name", name)?;
            entry.set_item("source", source)?;
            entry.set_item("weight", weight)?;
            entry.set_item("rows", rows)?;
            entry.set_item("tokens", tokens)?;
            entry.set_item("share", share)?;
            entry.set_item("epochs", epochs).map(|()| entry)
        };
        let (stage, sources) = self.at_once(py, |loader| (loader.stage(), loader.sources()))?;
        stage.map_or(Ok(()), |stage| dict.set_item("stage", stage))?;
        if !sources.is_empty() {
            let sources = sources.into_iter().map(describe).collect::<PyResult<Vec<_>>>()?;
            dict.set_item("sources", sources)?;
        }
        Ok(dict)
    }
}

/// A loader, and the arguments of its `take`.
type LoopState = (Py<Loader>, Option<Py<PyAny>>, Py<PyAny>);

/// One loop over a loader. Unlike the loader it stays exhausted, as an iterator must, and unlike a
/// generator it does not report a normal end after an error.
///
/// A training step leaves the caches cold, and Python's own frames would then double a batch's cost.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Loop(Mutex<Option<Arc<LoopState>>>);

#[pymethods]
impl Loop {
    #[new]
    fn new(loader: Py<Loader>, prefetcher: Option<Py<PyAny>>, report: Py<PyAny>) -> Loop {
        Loop(Mutex::new(Some(Arc::new((loader, prefetcher, report)))))
    }

    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    /// A copy is a loop over a copy of the loader that `report` belongs to.
    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let state = lock(&self.0).clone();
        let rest = match state.as_deref() {
            Some((_, _, report)) => report.bind(py).getattr("__self__")?,
            None => PyTuple::empty(py).into_any(),
        };
        (py.import("builtins")?.getattr("iter")?, (rest,)).into_pyobject(py)
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let Some(state) = lock(&self.0).clone() else { return Ok(None) };
        let (loader, prefetcher, report) = &*state;
        // In a loop such as `list`'s, no Python code runs that would notice Ctrl-C.
        py.check_signals()?;
        let batch =
            loader.get().take(prefetcher.as_ref().map(|own| own.bind(py)), report.bind(py))?;
        if batch.is_none() {
            *lock(&self.0) = None;
        }
        Ok(batch)
    }
}
