//! Python functions as steps. They run on the worker threads, under Python's lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use feedmill::op::{Context, Function, RecordOp, Traits, Verdict};
use feedmill::recipe::Arg;
use feedmill::{Error, ErrorKind, Fields, Record, Result};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{literal_to_python, record_from_python, record_to_python};
use crate::errors::from_python;

static EXITING: AtomicBool = AtomicBool::new(false);
static IN_PYTHON: AtomicUsize = AtomicUsize::new(0);

/// Runs `body` under Python's lock, unless Python is exiting: a thread that asks for it then hangs.
pub fn in_python<T>(body: impl FnOnce(Python) -> T) -> Option<T> {
    IN_PYTHON.fetch_add(1, Ordering::SeqCst);
    let result = (!EXITING.load(Ordering::SeqCst)).then(|| Python::attach(body));
    IN_PYTHON.fetch_sub(1, Ordering::SeqCst);
    result
}

/// Keeps the workers out of Python from now on, and gives those inside a moment to leave.
#[pyfunction]
pub fn shut_down(py: Python) {
    EXITING.store(true, Ordering::SeqCst);
    let started = Instant::now();
    py.detach(|| {
        while IN_PYTHON.load(Ordering::SeqCst) > 0 && started.elapsed() < Duration::from_millis(500)
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}

/// A `feedmill._functions.Function`.
#[derive(FromPyObject)]
pub struct PyFunction {
    name: String,
    filters: bool,
    random: bool,
    bind: Py<PyAny>,
}

impl Function for PyFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn bind(&self, args: &[Arg]) -> Result<Arc<dyn RecordOp>> {
        let bound = Python::attach(|py| {
            let (mut positional, keywords) = (Vec::new(), PyDict::new(py));
            for Arg { name, value, .. } in args {
                let value = literal_to_python(py, value)?;
                match name {
                    Some(name) => keywords.set_item(name, value)?,
                    None => positional.push(value),
                }
            }
            self.bind.call1(py, (positional, keywords))
        });
        let call = bound.map_err(|exception| Error::recipe(exception.to_string()))?;
        let traits = Traits {
            random: self.random,
            filters: self.filters,
            takes_batches: true,
            deferrable: false,
        };
        Ok(Arc::new(PyStep { call, traits }))
    }
}

struct PyStep {
    /// Takes a record and the key of its draws.
    call: Py<PyAny>,
    traits: Traits,
}

impl RecordOp for PyStep {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let mut run = |py: Python| {
            let given = if self.traits.filters { record.clone() } else { std::mem::take(record) };
            let result =
                self.call.bind(py).call1((record_to_python(py, given, false)?, cx.key.0))?;
            if self.traits.filters {
                return result.is_truthy().map(Verdict::from);
            }
            *record = record_from_python(&result)?;
            Ok(Verdict::Keep)
        };
        let result = in_python(|py| {
            run(py).map_err(|exception| {
                // Ctrl-C and `sys.exit` are no fault of the record's, so they are never skipped.
                let ordinary = exception.is_instance_of::<pyo3::exceptions::PyException>(py);
                from_python(if ordinary { ErrorKind::Data } else { ErrorKind::Stopped }, exception)
            })
        });
        result.unwrap_or_else(|| Err(Error::stopped()))
    }

    fn needs(&self, _: Fields) -> Fields {
        Fields::ALL
    }

    fn traits(&self) -> Traits {
        self.traits
    }

    /// Beside a busy thread, each taking of Python's lock waits out its 5 ms switch interval.
    fn around(&self, run: &mut dyn FnMut()) {
        if in_python(|_| run()).is_none() {
            run();
        }
    }
}
