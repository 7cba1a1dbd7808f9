//! `check`, `plan` and `profile`. Each gives its result as JSON and as text, and releases Python's lock.

use std::fmt::Write;
use std::time::Duration;

use feedmill::Error;
use feedmill::check::{CheckEvent, bad_record_json};
use feedmill_core::wording::{printable, thousands};
use pyo3::prelude::*;

use crate::errors::OrRaise;
use crate::options::options;
use crate::pipeline::Pipeline;

/// How many bad records the text names.
const SHOWN: usize = 20;

#[pyfunction]
pub fn check(
    py: Python,
    pipeline: &Pipeline,
    settings: &Bound<PyAny>,
) -> PyResult<(String, String)> {
    let (options, mut bad, mut text) = (options(settings)?, Vec::new(), String::new());
    let observe = |event| {
        if let CheckEvent::Bad(error) = event {
            if bad.len() < SHOWN {
                _ = writeln!(text, "{}", printable(&error.headline()));
            }
            bad.push(bad_record_json(&error));
        }
        Ok(())
    };
    let checked =
        py.detach(|| feedmill::check::check(&pipeline.0, &options, observe)).or_raise()?;
    if bad.len() > SHOWN {
        _ = writeln!(text, "and {} more", thousands((bad.len() - SHOWN) as u64));
    }
    _ = write!(text, "{}{checked}", if bad.is_empty() { "" } else { "\n" });
    let mut json = checked.to_json();
    json["bad"] = bad.into();
    Ok((json.to_string(), text))
}

#[pyfunction]
pub fn profile(
    py: Python,
    pipeline: &Pipeline,
    settings: &Bound<PyAny>,
    seconds: f64,
) -> PyResult<(String, String)> {
    let options = options(settings)?;
    let limit = Duration::try_from_secs_f64(seconds)
        .map_err(|_| Error::recipe(format!("`seconds` must be 0 or more, not {seconds}")));
    let profile =
        py.detach(|| feedmill::profile::profile(&pipeline.0, options, limit?)).or_raise()?;
    Ok((profile.to_json().to_string(), profile.to_string()))
}

#[pyfunction]
pub fn plan(
    py: Python,
    pipeline: &Pipeline,
    settings: &Bound<PyAny>,
) -> PyResult<(String, String)> {
    let options = options(settings)?;
    let planned = py.detach(|| feedmill::forecast::forecast(&pipeline.0, &options)).or_raise()?;
    Ok((planned.to_json().to_string(), planned.to_string()))
}
