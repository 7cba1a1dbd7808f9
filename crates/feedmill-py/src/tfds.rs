//! What Scenic's `get_data` must know of a TFDS folder, and single `tf.Example` messages.

use feedmill_formats::{Tfds, data_files};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::record_to_python;
use crate::errors::OrRaise;

/// The files that a pattern names, which may be none.
#[pyfunction]
pub fn find_files(py: Python, pattern: String) -> PyResult<Vec<String>> {
    let objects = match py.detach(|| data_files::list(&[pattern])) {
        Err(error) if error.cause().starts_with("no file matches") => Vec::new(),
        listed => listed.or_raise()?,
    };
    Ok(objects.iter().map(|object| object.path.to_string_lossy().into_owned()).collect())
}

/// For each shard that `split` touches, the name of its split and the slice of that.
#[pyfunction]
pub fn tfds_shards(py: Python, folder: &str, split: &str) -> PyResult<Vec<(String, u64, u64)>> {
    let find = || Tfds::slices(&data_files::list(&[format!("{folder}/dataset_info.json")])?, split);
    let slices = py.detach(find).or_raise()?;
    Ok(slices.into_iter().map(|(name, records)| (name, records.start, records.end)).collect())
}

#[pyfunction]
pub fn parse_example<'py>(py: Python<'py>, message: &[u8]) -> PyResult<Bound<'py, PyDict>> {
    record_to_python(py, feedmill_formats::parse_example(message).or_raise()?, false)
}
