//! Python objects as a loader's peers, and as the host of its lanes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use feedmill::{Error, Host, Peers, Result, Session};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::entry::in_python;
use crate::errors::OrRaise;

/// How long a worker waits for a batch before it answers with none, and is free for other calls.
const PULL_TIMEOUT: Duration = Duration::from_millis(200);

/// About how many bytes of small batches travel together.
const MESSAGE_BYTES: usize = 4 << 20;

/// `largest` takes a list of numbers, and gives their largest values on all ranks.
pub fn peers(largest: Py<PyAny>) -> Peers {
    Arc::new(move |numbers| {
        let found: PyResult<Vec<i64>> =
            Python::attach(|py| largest.call1(py, (numbers.to_vec(),))?.extract(py));
        // It is raised as it is, since trainers know what to do about their framework's errors.
        numbers.copy_from_slice(&found.map_err(|exception| Error::stopped().caused_by(exception))?);
        Ok(())
    })
}

fn call<T>(body: impl FnOnce(Python) -> PyResult<T>) -> Result<T> {
    let failure = |py: Python, exception: PyErr| {
        Error::data(exception.value(py).to_string()).caused_by(exception)
    };
    in_python(|py| body(py).map_err(|exception| failure(py, exception)))
        .unwrap_or_else(|| Err(Error::stopped()))
}

/// A `feedmill._ray.Cluster`.
pub struct PyHost(pub Py<PyAny>);

impl Host for PyHost {
    fn open(&self, job: &str, lanes: usize) -> Result<Box<dyn Session>> {
        let session = call(|py| self.0.call_method1(py, "open", (job, lanes)))?;
        Ok(Box::new(PySession(Some(session))))
    }
}

struct PySession(Option<Py<PyAny>>);

impl Session for PySession {
    fn fetch(&mut self, read: &mut (dyn FnMut(&[u8]) + Send)) -> Result<bool> {
        let Some(session) = &self.0 else { return Ok(false) };
        call(|py| {
            let message = session.bind(py).call_method0("fetch")?;
            if !message.is_none() {
                let array: PyReadonlyArray1<u8> = message.extract()?;
                let bytes = array.as_slice()?;
                py.detach(|| read(bytes));
            }
            Ok(!message.is_none())
        })
    }
}

impl Drop for PySession {
    fn drop(&mut self) {
        // A worker that cannot be told is lost already.
        drop(call(|py| {
            self.0.take().map(|session| session.call_method0(py, "close")).transpose().map(drop)
        }));
    }
}

/// One lane, run for a loader in another process.
#[pyclass(frozen, module = "feedmill._native")]
pub struct Server(pub Mutex<feedmill::Server>);

#[pymethods]
impl Server {
    fn pull<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<u8>>> {
        let pull = || {
            self.0.lock().unwrap_or_else(PoisonError::into_inner).pull(PULL_TIMEOUT, MESSAGE_BYTES)
        };
        Ok(PyArray1::from_vec(py, py.detach(pull).or_raise()?))
    }
}
