//! Notices before each batch that a framework has set up its ranks, without running Python code.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString, PyTuple};

use crate::entry::call;

pub struct Watch {
    modules: Py<PyDict>,
    /// Pairs of a module's name and one of its globals, which is empty until the ranks are up.
    signs: Py<PyList>,
    /// Raises if the loader's rank is wrong, and else removes the signs that have shown.
    check: Py<PyAny>,
}

impl Watch {
    pub fn new(signs: Bound<PyList>, check: Py<PyAny>) -> PyResult<Watch> {
        let modules: Bound<PyDict> = signs.py().import("sys")?.getattr("modules")?.cast_into()?;
        Ok(Watch { modules: modules.unbind(), signs: signs.unbind(), check })
    }

    /// Calls `check` if a sign shows, or if its module lacks it and so cannot say.
    pub fn look(&self, py: Python) -> PyResult<()> {
        for sign in self.signs.bind(py) {
            let (module, name): (Bound<PyString>, Bound<PyString>) = sign.extract()?;
            let Some(module) = self.modules.bind(py).get_item(module)? else { continue };
            if module.getattr(name).and_then(|value| value.is_truthy()).unwrap_or(true) {
                return call(self.check.bind(py), &PyTuple::empty(py)).map(drop);
            }
        }
        Ok(())
    }
}
