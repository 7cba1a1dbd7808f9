//! Python functions as steps. They run on the worker threads under Python's lock, or in processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill::op::{Arg, Context, Function, Map, Outcome, RunMap, Traits, Verdict};
use feedmill::{Error, Fields, Record, Result};
use feedmill_core::random::Key;
use feedmill_storage::poll;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::literal_to_python;
use crate::entry::in_python;
use crate::processes::RemoteStep;
use crate::step_call::{Kind, call_step, step_error};

/// A `feedmill._functions.Function`.
pub struct PyFunction {
    pub object: Py<PyAny>,
    name: String,
    kind: Kind,
    random: bool,
}

impl FromPyObject<'_, '_> for PyFunction {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<PyFunction> {
        Ok(PyFunction {
            name: object.getattr("name")?.extract()?,
            kind: object.getattr("kind")?.extract()?,
            random: object.getattr("random")?.extract()?,
            object: object.to_owned().unbind(),
        })
    }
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
            let bound = self.object.call_method1(py, "bind", (positional, keywords))?;
            PyResult::Ok(match bound.bind(py).cast::<RemoteStep>() {
                Ok(step) => Place::Processes(step.clone().unbind()),
                Err(_) => Place::Threads(bound),
            })
        });
        let bound = bound.ok_or_else(Error::stopped)?;
        let place = bound.map_err(|exception| Error::recipe(exception.to_string()))?;
        Ok(Arc::new(PyStep { place, kind: self.kind, random: self.random }))
    }
}

/// Where a step runs.
enum Place {
    /// The function takes a record and the key of its draws.
    Threads(Py<PyAny>),
    Processes(Py<RemoteStep>),
}

struct PyStep {
    place: Place,
    kind: Kind,
    random: bool,
}

impl PyStep {
    fn on_thread(&self, call: &Py<PyAny>, record: Record, key: Key) -> Outcome {
        // After Ctrl-C, an abandoned trial would go on calling it for thousands of records.
        poll()?;
        let run = |py: Python| {
            call_step(call.bind(py), self.kind, record, key).map_err(|e| step_error(py, e))
        };
        in_python(run).unwrap_or_else(|| Err(Error::stopped()))
    }
}

impl RunMap for PyStep {
    fn apply_to_run(&self, records: Vec<(Record, Key)>, stop: &AtomicBool) -> Vec<Outcome> {
        match &self.place {
            _ if records.is_empty() => Vec::new(),
            Place::Processes(step) => step.get().run(records, stop),
            Place::Threads(call) => {
                let wanted = records.into_iter().take_while(|_| !stop.load(Ordering::Relaxed));
                // Beside a busy thread, each taking of Python's lock waits out its 5 ms switch interval.
                in_python(|_| {
                    wanted.map(|(record, key)| self.on_thread(call, record, key)).collect()
                })
                .unwrap_or_else(|| vec![Err(Error::stopped())])
            }
        }
    }

    fn multiplies(&self) -> bool {
        self.kind == Kind::FlatMap
    }
}

impl Map for PyStep {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let only = vec![(std::mem::take(record), cx.key)];
        let outcome = self.apply_to_run(only, &AtomicBool::new(false)).pop();
        let made = outcome.unwrap_or_else(|| Err(Error::stopped()))?.pop();
        Ok(made.map(|made| *record = made).is_some().into())
    }

    fn needs(&self, _: Fields) -> Fields {
        Fields::ALL
    }

    fn traits(&self) -> Traits {
        let has_drawn = matches!(&self.place, Place::Processes(step) if step.get().has_drawn());
        let (random, filters) = (self.random || has_drawn, self.kind != Kind::Map);
        Traits { random, filters, takes_batches: !self.multiplies(), ..Traits::default() }
    }

    fn as_run_map(&self) -> Option<&dyn RunMap> {
        Some(self)
    }
}
