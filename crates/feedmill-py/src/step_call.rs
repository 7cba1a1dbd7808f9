//! One call of a Python step, which is the same on a thread and in a worker process.

use feedmill::{Error, ErrorKind, Record};
use feedmill_core::random::Key;
use pyo3::exceptions::{PyException, PyValueError};
use pyo3::prelude::*;

use crate::convert::{record_from_python, record_to_python};
use crate::entry;
use crate::errors::from_python;

pyo3::import_exception!(feedmill._generators, Misuse);

/// What a function returns: a record, whether to keep its own, or a list of records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Map,
    Filter,
    FlatMap,
}

impl FromPyObject<'_, '_> for Kind {
    type Error = PyErr;

    fn extract(name: Borrowed<PyAny>) -> PyResult<Kind> {
        match name.extract()? {
            "map" => Ok(Kind::Map),
            "filter" => Ok(Kind::Filter),
            "flat_map" => Ok(Kind::FlatMap),
            other => Err(PyValueError::new_err(format!("{other} is no kind of step"))),
        }
    }
}

/// The records that take the place of `record`. `call` takes a record and the key of its draws.
pub fn call_step(
    call: &Bound<PyAny>,
    kind: Kind,
    record: Record,
    key: Key,
) -> PyResult<Vec<Record>> {
    let (py, own) = (call.py(), (kind == Kind::Filter).then(|| record.clone()));
    let args = (record_to_python(py, record, false)?, key.0).into_pyobject(py)?;
    let result = entry::call(call, &args)?;
    match kind {
        Kind::Map => Ok(vec![record_from_python(&result)?]),
        Kind::Filter => result.is_truthy().map(|keep| Vec::from_iter(own.filter(|_| keep))),
        Kind::FlatMap => result.try_iter()?.map(|item| record_from_python(&item?)).collect(),
    }
}

/// What an exception from a step does to the run.
pub fn step_error(py: Python, exception: PyErr) -> Error {
    if exception.is_instance_of::<Misuse>(py)
        && let Ok((cause, help)) =
            exception.value(py).getattr("args").and_then(|args| args.extract::<(String, String)>())
    {
        return Error::recipe(cause).with_help(help);
    }
    // Ctrl-C and `sys.exit` are no fault of the record's, so they are never skipped.
    let ordinary = exception.is_instance_of::<PyException>(py);
    from_python(if ordinary { ErrorKind::Data } else { ErrorKind::Stopped }, exception)
}
