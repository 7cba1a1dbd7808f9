//! Feedmill's errors as Python exceptions, and Python's as Feedmill's.

use std::error::Error as _;
use std::fmt;
use std::sync::Arc;

use feedmill::{Error, ErrorKind, Interrupt, Notice};
use feedmill_core::wording::printable_lines;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::entry::outlives_exit;

/// Lets `?` raise a Feedmill error in Python.
pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for feedmill::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| {
            Python::attach(|py| exception(py, &error).unwrap_or_else(|failure| failure))
        })
    }
}

fn exception(py: Python, error: &Error) -> PyResult<PyErr> {
    let remote = error.source().and_then(|source| source.downcast_ref::<RemoteException>());
    let remote = remote.map(|remote| remote.revive(py)).transpose()?;
    let source =
        error.source().and_then(|source| source.downcast_ref::<PyErr>()).or(remote.as_ref());
    let class = match (error.kind(), source) {
        (ErrorKind::Stopped, Some(interrupt)) => return Ok(interrupt.clone_ref(py)),
        (ErrorKind::Stopped, None) => "Error",
        (ErrorKind::Recipe, _) => "RecipeError",
        (ErrorKind::Data, _) => "DataError",
        (ErrorKind::State, _) => "StateError",
    };
    // A traceback prints the message as it is. The attributes keep the data's own characters.
    let mut message = printable_lines(&error.to_string());
    if error.kind() == ErrorKind::Stopped && outlives_exit(py) {
        message.push_str("\nPython is exiting, so steps that call it can no longer run");
    }
    let value = py.import("feedmill._errors")?.getattr(class)?.call1((message,))?;
    let place = error.place();
    value.setattr("cause", error.cause())?;
    value.setattr("step", error.step())?;
    value.setattr("path", place.map(|place| place.path.as_os_str()))?;
    value.setattr("line", place.and_then(|place| place.position).map(|(_, number)| number))?;
    let raised = PyErr::from_value(value);
    raised.set_cause(py, source.map(|source| source.clone_ref(py)));
    Ok(raised)
}

/// An exception that was raised in a worker process, as `feedmill._remote_errors` has pickled it.
#[derive(Debug)]
pub struct RemoteException(pub Vec<u8>);

impl RemoteException {
    fn revive(&self, py: Python) -> PyResult<PyErr> {
        let revived =
            py.import("feedmill._remote_errors")?.call_method1("revive", (&self.0[..],))?;
        Ok(PyErr::from_value(revived))
    }
}

impl fmt::Display for RemoteException {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an exception in a worker process")
    }
}

impl std::error::Error for RemoteException {}

/// Whether a notice is a warning, and its text, which is safe to print.
pub fn describe_notice(notice: Notice) -> (bool, String) {
    match notice {
        Notice::Warning(warning) => (true, printable_lines(&warning)),
        Notice::Skipped(error) => (false, printable_lines(&error.headline())),
    }
}

/// Runs `work` without Python's lock. Then appends its notices to `list`, even if it has failed.
pub fn with_notices<T: Send>(
    list: &Bound<PyList>,
    work: impl FnOnce(&mut dyn FnMut(Notice)) -> feedmill::Result<T> + Send,
) -> PyResult<T> {
    const MOST_NOTICES: usize = 10_000;
    let mut notices = Vec::new();
    let mut notify = |notice: Notice| match notice {
        Notice::Skipped(_) if notices.len() >= MOST_NOTICES => {}
        notice => notices.push(describe_notice(notice)),
    };
    let result = list.py().detach(|| work(&mut notify));
    notices.into_iter().try_for_each(|notice| list.append(notice))?;
    result.or_raise()
}

/// An exception from the user's code, kept so that its traceback is shown.
pub fn from_python(kind: ErrorKind, exception: PyErr) -> Error {
    Error::new(kind, exception.to_string()).caused_by(exception)
}

/// Ends a wait when a signal handler raises, as Ctrl-C's does.
pub fn on_signal() -> Option<Interrupt> {
    let check = || Python::attach(|py| py.check_signals());
    Some(Arc::new(move || check().map_err(|exception| Error::stopped().caused_by(exception))))
}
