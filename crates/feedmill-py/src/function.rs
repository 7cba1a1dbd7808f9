//! Python functions as steps. They run on the worker threads, under Python's lock.

use std::sync::Arc;

use feedmill::op::{Arg, Context, Function, Map, Traits, Verdict};
use feedmill::{Error, ErrorKind, Fields, Record, Result};
use feedmill_storage::poll;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{literal_to_python, record_from_python, record_to_python};
use crate::entry::{self, in_python};
use crate::errors::from_python;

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

    fn bind(&self, args: &[Arg]) -> Result<Arc<dyn Map>> {
        let bound = in_python(|py| {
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
        let bound = bound.ok_or_else(Error::stopped)?;
        let call = bound.map_err(|exception| Error::recipe(exception.to_string()))?;
        let PyFunction { random, filters, .. } = *self;
        let traits = Traits { random, filters, takes_batches: true, ..Traits::default() };
        Ok(Arc::new(PyStep { call, traits }))
    }
}

struct PyStep {
    /// Takes a record and the key of its draws.
    call: Py<PyAny>,
    traits: Traits,
}

impl Map for PyStep {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        // After Ctrl-C, an abandoned trial would go on calling it for thousands of records.
        poll()?;
        let mut run = |py: Python| {
            let given = if self.traits.filters { record.clone() } else { std::mem::take(record) };
            let args = (record_to_python(py, given, false)?, cx.key.0).into_pyobject(py)?;
            let result = entry::call(self.call.bind(py), &args)?;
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
