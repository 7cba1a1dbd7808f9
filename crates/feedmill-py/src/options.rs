//! How a pipeline is run, from a dict of settings.

use feedmill::Options;
use pyo3::prelude::*;

use crate::errors::{OrRaise, on_signal};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct RunSettings {
    seed: u64,
    threads: Option<usize>,
    rank: usize,
    world_size: usize,
    lanes: Option<usize>,
    errors: String,
}

/// The options that `settings` hold, among others. A signal ends their waits.
pub fn options(settings: &Bound<PyAny>) -> PyResult<Options> {
    let RunSettings { seed, threads, rank, world_size, lanes, errors } = settings.extract()?;
    let (errors, interrupt) = (errors.parse().or_raise()?, on_signal());
    Ok(Options { seed, threads, rank, world_size, lanes, errors, interrupt, ..Options::default() })
}
