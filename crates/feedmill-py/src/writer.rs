//! Writes a data set. Python's lock is released for all of it.

use feedmill::write::{Summary, Target, WriteEvent};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::errors::{OrRaise, with_notices};
use crate::options::options;
use crate::pipeline::Pipeline;

#[pyclass(frozen, module = "feedmill._native")]
pub struct Writer(feedmill::write::Writer);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct TargetSettings {
    folder: String,
    format: String,
    shard_bytes: u64,
}

#[pymethods]
impl Writer {
    #[new]
    fn begin(py: Python, pipeline: &Pipeline, settings: &Bound<PyAny>) -> PyResult<Writer> {
        let TargetSettings { folder, format, shard_bytes } = settings.extract()?;
        let target = Target { folder, format: format.parse().or_raise()?, shard_bytes, take: None };
        let options = options(settings)?;
        let begin = || feedmill::write::Writer::begin(&pipeline.0, options, &target);
        py.detach(begin).map(Writer).or_raise()
    }

    /// The number of lanes, and those that are not done.
    fn lanes(&self, py: Python) -> PyResult<(usize, Vec<usize>)> {
        Ok((self.0.lanes(), py.detach(|| self.0.lanes_left()).or_raise()?))
    }

    /// Whether the data set is complete, and its records, shards and bytes. Each notice is added
    /// as whether it is a warning, and its text.
    fn write(&self, notices: &Bound<PyList>) -> PyResult<(bool, u64, u64, u64)> {
        let Summary { lanes_left, records, shards, bytes, .. } = with_notices(notices, |notify| {
            self.0.write(|event| {
                if let WriteEvent::Notice(notice) = event {
                    notify(notice);
                }
            })
        })?;
        Ok((lanes_left == 0, records, shards, bytes))
    }
}
