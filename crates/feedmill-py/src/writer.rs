//! Writes a data set. Python's lock is released for all of it.

use feedmill::write::{Event, Summary, Target};
use feedmill::{Notice, Options};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::errors::{OrRaise, on_signal};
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
    seed: u64,
    threads: Option<usize>,
    rank: usize,
    world_size: usize,
    lanes: Option<usize>,
    errors: String,
}

#[pymethods]
impl Writer {
    #[new]
    fn begin(py: Python, pipeline: &Pipeline, settings: Settings) -> PyResult<Writer> {
        let Settings { folder, shard_bytes, seed, threads, rank, world_size, lanes, .. } = settings;
        let format = settings.format.parse().or_raise()?;
        let target = Target { folder, format, shard_bytes, take: None };
        let (errors, interrupt) = (settings.errors.parse().or_raise()?, on_signal());
        let options = Options {
            seed,
            threads,
            rank,
            world_size,
            lanes,
            errors,
            interrupt,
            ..Options::default()
        };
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
        let mut heard = Vec::new();
        let observe = |event| match event {
            Event::Notice(Notice::Warning(warning)) => heard.push((true, warning)),
            Event::Notice(Notice::Skipped(error)) if heard.len() < MOST_NOTICES => {
                heard.push((false, error.headline()));
            }
            _ => {}
        };
        let written = py.detach(|| self.0.write(observe));
        heard.into_iter().try_for_each(|notice| notices.append(notice))?;
        let Summary { lanes_left, records, shards, bytes, .. } = written.or_raise()?;
        Ok((lanes_left == 0, records, shards, bytes))
    }
}
