//! Notices before each batch that a framework has set up its ranks, without running Python code.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use crate::entry::call;

pub struct RankWatch {
    modules: Py<PyDict>,
    /// Pairs of a module's name and one of its globals, which is empty until the ranks are up.
    indicators: Py<PyList>,
    /// Raises if the loader's rank is wrong, and else removes the indicators that are set.
    check: Py<PyAny>,
}

impl RankWatch {
    pub fn new(indicators: Bound<PyList>, check: Py<PyAny>) -> PyResult<RankWatch> {
        let modules: Bound<PyDict> =
            indicators.py().import("sys")?.getattr("modules")?.cast_into()?;
        Ok(RankWatch { modules: modules.unbind(), indicators: indicators.unbind(), check })
    }

    /// Calls `check` if an indicator is set, or if its module lacks it and so cannot say.
    pub fn look(&self, py: Python) -> PyResult<()> {
        for indicator in self.indicators.bind(py) {
            let (module, name): (Bound<PyString>, Bound<PyString>) = indicator.extract()?;
            let Some(module) = self.modules.bind(py).get_item(module)? else { continue };
            if module.getattr(name).and_then(|value| value.is_truthy()).unwrap_or(true) {
                return call(self.check.bind(py), &PyTuple::empty(py)).map(drop);
            }
        }
        Ok(())
    }
}
