//! The loader. Python's lock is released for every wait.

use std::cell::Cell;
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use feedmill::{Error, Notice, Options, Record, SourceStats};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::record_to_python;
use crate::errors::{OrRaise, on_signal};
use crate::pipeline::Pipeline;
use crate::remote::{PyHost, Server, peers};

/// How long signals may go unheard.
const POLL: Duration = Duration::from_millis(50);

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
    /// The state while the ranks vote. That runs Python, and so may run a signal's handler.
    voting: Mutex<Option<String>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    seed: u64,
    threads: Option<usize>,
    rank: usize,
    world_size: usize,
    lanes: Option<usize>,
    errors: String,
    restart: bool,
    object_arrays: bool,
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
    fn new(py: Python, pipeline: &Pipeline, settings: Settings) -> PyResult<Loader> {
        let Settings { seed, threads, rank, world_size, lanes, restart, .. } = settings;
        let (errors, interrupt) = (settings.errors.parse().or_raise()?, on_signal());
        let options = Options {
            seed,
            threads,
            rank,
            world_size,
            lanes,
            errors,
            restart,
            interrupt,
            ..Options::default()
        };
        let loader = py.detach(|| feedmill::Loader::new(&pipeline.0, options)).or_raise()?;
        Ok(Loader {
            columns: settings.object_arrays && loader.is_batched(),
            inner: Mutex::new(loader),
            has_peers: AtomicBool::new(false),
            voting: Mutex::new(None),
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

    fn set_copy(&self, py: Python, index: usize, copies: usize, loops: u64) -> PyResult<()> {
        self.at_once(py, |loader| loader.set_copy(index, copies, loops))?.or_raise()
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
        let mut taken =
            self.at_once(py, |loader| loader.is_ready().then(|| loader.next_batch()))?;
        let batch = loop {
            if let Some(batch) = taken {
                break batch.or_raise()?;
            }
            // Handlers run here, outside the loader, so that one can save its state.
            py.check_signals()?;
            taken =
                self.waiting(py, |loader| Ok(loader.wait(POLL)?.then(|| self.next_batch(loader))))?;
        };
        batch.map(|batch| record_to_python(py, batch, self.columns)).transpose()
    }

    /// Each as whether it is a warning, and its text.
    fn notices(&self, py: Python) -> PyResult<Vec<(bool, String)>> {
        let describe = |notice| match notice {
            Notice::Warning(warning) => (true, warning),
            Notice::Skipped(error) => (false, error.headline()),
        };
        Ok(self.at_once(py, feedmill::Loader::notices)?.into_iter().map(describe).collect())
    }

    fn advance(&self, py: Python, n: u64) -> PyResult<()> {
        self.waiting(py, |loader| loader.advance(n))
    }

    fn total(&self, py: Python) -> PyResult<u64> {
        self.waiting(py, |loader| loader.total())
    }

    fn state(&self, py: Python) -> PyResult<String> {
        let voting = lock(&self.voting).clone();
        voting.map_or_else(|| self.at_once(py, |loader| loader.state().to_string()), Ok)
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
        let origins = self.waiting(py, |loader| Ok(loader.origins()))?;
        Ok(origins.into_iter().map(|row| row.into_iter().map(pair).collect()).collect())
    }

    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (stats, dict) = (self.at_once(py, |loader| loader.stats())?, PyDict::new(py));
        stats.tally.counts().try_for_each(|(name, count)| dict.set_item(name, count))?;
        dict.set_item("seconds_waited", stats.waited.as_secs_f64())?;
        let describe = |SourceStats { source, weight, rows, share, epochs }| {
            let entry = PyDict::new(py);
            entry.set_item("source", source)?;
            entry.set_item("weight", weight)?;
            entry.set_item("rows", rows)?;
            entry.set_item("share", share)?;
            entry.set_item("epochs", epochs).map(|()| entry)
        };
        let sources = self.at_once(py, |loader| loader.sources())?;
        if !sources.is_empty() {
            dict.set_item(
                "sources",
                sources.into_iter().map(describe).collect::<PyResult<Vec<_>>>()?,
            )?;
        }
        Ok(dict)
    }
}
