//! The loader. Python's lock is released for every wait.

use std::cell::Cell;
use std::ffi::OsString;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use feedmill::{Error, Notice, Options, SourceStats};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::record_to_python;
use crate::errors::{OrRaise, on_signal};
use crate::pipeline::Pipeline;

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
        let result =
            py.detach(|| body(&mut self.inner.lock().unwrap_or_else(PoisonError::into_inner)));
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
        })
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
                self.waiting(py, |loader| Ok(loader.wait(POLL)?.then(|| loader.next_batch())))?;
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
        self.at_once(py, |loader| loader.state().to_string())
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
