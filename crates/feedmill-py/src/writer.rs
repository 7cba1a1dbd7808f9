//! Writes a data set. Python's lock is released for all of it.

use feedmill::Notice;
use feedmill::write::{Event, Summary, Target};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::errors::{OrRaise, describe_notice};
use crate::options::options;
use crate::pipeline::Pipeline;

const MOST_NOTICES: usize = 10_000;

#[pyclass(frozen, module = "feedmill._native")]
pub struct Writer(feedmill::write::Writer);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    folder: String,
    format: String,
    shard_bytes: u64,
}

#[pymethods]
impl Writer {
    #[new]
    fn begin(py: Python, pipeline: &Pipeline, settings: &Bound<PyAny>) -> PyResult<Writer> {
        let Settings { folder, format, shard_bytes } = settings.extract()?;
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
    fn write(&self, py: Python, notices: &Bound<PyList>) -> PyResult<(bool, u64, u64, u64)> {
        let mut heard: Vec<(bool, String)> = Vec::new();
        let observe = |event| match event {
            Event::Notice(Notice::Skipped(_)) if heard.len() >= MOST_NOTICES => {}
            Event::Notice(notice) => heard.push(describe_notice(notice)),
            _ => {}
        };
        let written = py.detach(|| self.0.write(observe));
        heard.into_iter().try_for_each(|notice| notices.append(notice))?;
        let Summary { lanes_left, records, shards, bytes, .. } = written.or_raise()?;
        Ok((lanes_left == 0, records, shards, bytes))
    }
}
