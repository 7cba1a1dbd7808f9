//! A drawn batch, for `Pipeline.show`.

use std::path::PathBuf;

use feedmill::trace::TraceRequest;
use feedmill::{Error, Options};
use feedmill_cli::show::{self, Screen};
use pyo3::prelude::*;

use crate::errors::{OrRaise, describe_notice, on_signal};
use crate::pipeline::Pipeline;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct ShowSettings {
    batch: u64,
    rows: (usize, usize),
    state: Option<String>,
    state_path: Option<PathBuf>,
    seed: Option<u64>,
    threads: Option<usize>,
    rank: Option<usize>,
    world_size: Option<usize>,
    lanes: Option<usize>,
    errors: String,
}

#[pyclass(frozen, module = "feedmill._native")]
pub struct View {
    view: show::View,
    #[pyo3(get)]
    notices: Vec<(bool, String)>,
}

#[pymethods]
impl View {
    #[new]
    fn new(py: Python, pipeline: &Pipeline, settings: ShowSettings) -> PyResult<View> {
        let ShowSettings { batch, rows, seed, threads, rank, world_size, lanes, .. } = settings;
        let parse = |text: &str| {
            serde_json::from_str(text)
                .map_err(|error| Error::state(format!("this is no Feedmill state: {error}")))
        };
        let state = settings.state.as_deref().map(parse);
        let state = state.or(settings.state_path.as_deref().map(show::read_state));
        let (state, errors) = (state.transpose().or_raise()?, settings.errors.parse().or_raise()?);
        let options =
            Options { threads, lanes, errors, interrupt: on_signal(), ..Options::default() };
        let request =
            TraceRequest { batch, rows: rows.0..rows.1, state, seed, rank, world_size, options };
        let (view, notices) = py.detach(|| show::View::of(&pipeline.0, request)).or_raise()?;
        Ok(View { view, notices: notices.into_iter().map(describe_notice).collect() })
    }

    fn text(&self, width: usize, color: bool, steps: bool) -> String {
        self.view.text(Screen { width, color, steps })
    }

    fn page(&self, py: Python) -> String {
        py.detach(|| self.view.page())
    }

    fn fragment(&self, py: Python) -> String {
        py.detach(|| self.view.fragment())
    }
}
