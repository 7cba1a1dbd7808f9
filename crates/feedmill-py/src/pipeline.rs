//! Parsed pipelines.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use feedmill::op::{Function, Syntax};
use feedmill::{Error, ErrorKind, Options};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{record_from_python, record_to_python};
use crate::errors::{OrRaise, from_python, on_signal};
use crate::function::PyFunction;

#[pyclass(frozen, module = "feedmill._native")]
pub struct Pipeline(pub feedmill::Pipeline);

#[pymethods]
impl Pipeline {
    #[new]
    fn parse(
        text: &str,
        path: Option<PathBuf>,
        dialect: &str,
        functions: Vec<PyFunction>,
    ) -> PyResult<Pipeline> {
        let functions =
            functions.into_iter().map(|function| Arc::new(function) as Arc<dyn Function>).collect();
        let syntax = Syntax { dialect: dialect.parse().or_raise()?, functions };
        feedmill::Pipeline::parse_with(text, path.as_deref(), &syntax).map(Pipeline).or_raise()
    }

    #[staticmethod]
    fn read_text(path: PathBuf) -> PyResult<String> {
        feedmill::Pipeline::read_text(&path).or_raise()
    }

    #[staticmethod]
    fn from_records(records: Vec<Bound<PyAny>>) -> PyResult<Pipeline> {
        let convert = |(record, number)| {
            let place =
                feedmill::Place { path: "<records>".into(), position: Some(("record", number)) };
            record_from_python(record)
                .map_err(|exception| from_python(ErrorKind::Data, exception).at(place))
        };
        let records: Result<_, Error> = records.iter().zip(1..).map(convert).collect();
        Ok(Pipeline(feedmill::Pipeline::from_records(records.or_raise()?)))
    }

    #[staticmethod]
    fn from_function(function: PyFunction) -> Pipeline {
        Pipeline(feedmill::Pipeline::from_function(Arc::new(function)))
    }

    /// A pipeline that starts with the op `name`, which is `mix` or `stages`.
    #[staticmethod]
    fn joining(
        name: &str,
        pipelines: Vec<PyRef<Pipeline>>,
        keywords: Vec<(String, String)>,
    ) -> PyResult<Pipeline> {
        let pipelines: Vec<_> = pipelines.iter().map(|pipeline| pipeline.0.clone()).collect();
        let join =
            if name == "stages" { feedmill::Pipeline::stages } else { feedmill::Pipeline::mix };
        join(&pipelines, &keywords).map(Pipeline).or_raise()
    }

    fn then(&self, next: &Pipeline) -> Pipeline {
        Pipeline(self.0.then(&next.0))
    }

    /// The pipeline with each function replaced by what `replace` returns for it.
    fn with_functions(&self, replace: &Bound<PyAny>) -> PyResult<Pipeline> {
        let mut replace = |function: &dyn Function| {
            let own = (function as &dyn Any).downcast_ref::<PyFunction>();
            let object = &own.expect("all functions here are Python's").object;
            Ok(Arc::new(replace.call1((object,))?.extract::<PyFunction>()?) as Arc<dyn Function>)
        };
        self.0.with_functions(&mut replace).map(Pipeline)
    }

    fn step_names(&self) -> Vec<&str> {
        self.0.step_names()
    }

    fn explain(&self, py: Python) -> PyResult<String> {
        let options = Options { interrupt: on_signal(), ..Options::default() };
        py.detach(|| feedmill::explain(&self.0, &options)).or_raise()
    }

    fn classes(&self, py: Python) -> PyResult<Option<Vec<String>>> {
        let options = Options { interrupt: on_signal(), ..Options::default() };
        py.detach(|| feedmill::classes(&self.0, &options)).or_raise()
    }

    fn without_secrets(&self) -> String {
        feedmill::op::without_secrets(&self.0.to_string())
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }
}

#[pyfunction]
pub fn op_names() -> Vec<&'static str> {
    feedmill::ops().map(|spec| spec.name).collect()
}

#[pyfunction]
pub fn did_you_mean(name: &str, known: Vec<String>) -> Option<String> {
    feedmill_core::wording::did_you_mean(name, known.iter().map(String::as_str))
}

#[pyfunction]
pub fn advice_on_op(name: &str, known: Vec<String>) -> String {
    feedmill::op::advice_on_op(name, known.iter().map(String::as_str))
}

#[pyclass(frozen, module = "feedmill._native")]
pub struct Preprocessor(feedmill::Preprocessor);

#[pymethods]
impl Preprocessor {
    #[new]
    fn new(py: Python, pipeline: &Pipeline, seed: u64) -> PyResult<Preprocessor> {
        py.detach(|| feedmill::Preprocessor::new(&pipeline.0, seed)).map(Preprocessor).or_raise()
    }

    #[pyo3(signature = (record, call=None))]
    fn __call__<'py>(
        &self,
        record: &Bound<'py, PyAny>,
        call: Option<u64>,
    ) -> PyResult<Option<Bound<'py, PyDict>>> {
        let (py, record) = (record.py(), record_from_python(record)?);
        let apply = || match call {
            Some(call) => self.0.apply_in(call, record),
            None => self.0.apply(record),
        };
        let result = py.detach(apply).or_raise()?;
        result.map(|record| record_to_python(py, record, false)).transpose()
    }
}
