//! A word dictionary on its own.

use std::path::PathBuf;
use std::sync::Arc;

use feedmill::dictionary::{self, Blocklist, PendingFile, Selection, SpecialIds};
use feedmill::{Error, Options};
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::errors::{OrRaise, on_signal, with_notices};
use crate::pipeline::Pipeline;

/// The unknown id, BOS and EOS.
type Special = (Option<i32>, Option<i32>, Option<i32>);

#[pyclass(frozen, module = "feedmill._native")]
pub struct Dictionary {
    inner: Arc<dictionary::Dictionary>,
    /// What recipes call it.
    #[pyo3(get)]
    name: String,
}

impl From<dictionary::Dictionary> for Dictionary {
    fn from(inner: dictionary::Dictionary) -> Dictionary {
        let inner = Arc::new(inner);
        Dictionary { name: dictionary::share(&inner), inner }
    }
}

/// The UTF-8 of a token. `None` is for text with a lone surrogate, which has none.
fn bytes_of<'a>(token: &'a Bound<PyAny>) -> PyResult<Option<&'a [u8]>> {
    if let Ok(text) = token.cast::<PyString>() {
        Ok(text.to_str().ok().map(str::as_bytes))
    } else if let Ok(bytes) = token.cast::<PyBytes>() {
        Ok(Some(bytes.as_bytes()))
    } else {
        Err(Error::recipe(format!("a token is text or bytes, not {token:?}"))).or_raise()
    }
}

fn all_bytes<'a>(tokens: &'a [Bound<PyAny>]) -> PyResult<Vec<&'a [u8]>> {
    let bytes = |token| {
        let invalid = || Error::recipe(format!("the token {token:?} is not valid Unicode"));
        bytes_of(token)?.ok_or_else(invalid).or_raise()
    };
    tokens.iter().map(bytes).collect()
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct CountSettings {
    key: String,
    size: usize,
    special: Special,
    seed: u64,
    threads: Option<usize>,
    errors: String,
}

#[pymethods]
impl Dictionary {
    #[new]
    fn new(py: Python, message: &[u8]) -> PyResult<Dictionary> {
        py.detach(|| dictionary::Dictionary::from_bytes(message)).map(Into::into).or_raise()
    }

    #[staticmethod]
    fn from_tokens(
        py: Python,
        tokens: Vec<Bound<PyAny>>,
        special: Special,
        blocked: Vec<Bound<PyAny>>,
        output_size: usize,
    ) -> PyResult<Dictionary> {
        let (tokens, blocked, (unk, bos, eos)) =
            (all_bytes(&tokens)?, all_bytes(&blocked)?, special);
        let (special, blocklist) =
            (SpecialIds { unk, bos, eos }, Blocklist { tokens: &blocked, output_size });
        let built = py.detach(|| dictionary::Dictionary::from_tokens(&tokens, special, blocklist));
        built.map(Into::into).or_raise()
    }

    /// The dictionary and its coverage. `notices` gets what `Loader.notices` would give.
    #[staticmethod]
    fn from_corpus(
        pipeline: &Pipeline,
        settings: CountSettings,
        notices: &Bound<PyList>,
    ) -> PyResult<(Dictionary, f64)> {
        let CountSettings { key, size, special: (unk, bos, eos), seed, threads, errors } = settings;
        let selection = Selection { key: key.into(), size, special: SpecialIds { unk, bos, eos } };
        let errors = errors.parse().or_raise()?;
        let options =
            Options { seed, threads, errors, interrupt: on_signal(), ..Options::default() };
        let (dictionary, coverage) = with_notices(notices, |notify| {
            dictionary::from_corpus(&pipeline.0, selection, options, notify)
        })?;
        Ok((dictionary.into(), coverage.known as f64 / coverage.words as f64))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Dictionary> {
        py.detach(|| dictionary::load(&path)).map(Into::into).or_raise()
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| PendingFile::new(&path)?.save(&self.inner)).or_raise()
    }

    fn lookup<'py>(
        &self,
        py: Python<'py>,
        tokens: Vec<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let id = |token| Ok(self.inner.lookup(bytes_of(token)?.unwrap_or_default()).into());
        Ok(PyArray1::from_vec(py, tokens.iter().map(id).collect::<PyResult<_>>()?))
    }

    fn reverse_lookup(&self, ids: PyReadonlyArray1<i64>) -> Vec<&str> {
        ids.as_array().iter().map(|&id| self.inner.reverse_lookup(id)).collect()
    }

    fn special(&self) -> Special {
        let SpecialIds { unk, bos, eos } = self.inner.special();
        (unk, bos, eos)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }

    fn tokens(&self) -> Vec<&str> {
        self.inner.tokens().collect()
    }

    fn blocklist(&self) -> Vec<i32> {
        self.inner.blocklist().into()
    }

    fn message(&self) -> &[u8] {
        self.inner.as_bytes()
    }
}
