//! A tokenizer on its own.

use std::borrow::Cow;

use feedmill::{Error, Model};
use feedmill_text::tokenizer::{TokenizerError, WORD_START};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::convert::text_of;
use crate::errors::OrRaise;

#[pyclass(frozen, module = "feedmill._native")]
pub struct Tokenizer(Model);

type Flat<'py> = (Bound<'py, PyArray1<u32>>, Bound<'py, PyArray1<i64>>);

fn raise<T>(result: Result<T, TokenizerError>) -> PyResult<T> {
    result.map_err(|error| Error::data(error.to_string())).or_raise()
}

pub fn decode(
    tokenizer: &feedmill_text::tokenizer::Tokenizer,
    ids: Vec<i64>,
    skip_special: bool,
) -> PyResult<String> {
    let narrow =
        |id: i64| u32::try_from(id).map_err(|_| Error::data(format!("{id} is no token id")));
    let ids = ids.into_iter().map(narrow).collect::<Result<Vec<_>, _>>().or_raise()?;
    raise(tokenizer.decode(&ids, skip_special))
}

/// The texts, of which only one with a lone surrogate is copied.
fn borrowed<'a>(texts: &'a [Bound<PyString>]) -> PyResult<Vec<Cow<'a, str>>> {
    let one = |text: &'a Bound<PyString>| match text.to_str() {
        Ok(text) => Ok(Cow::Borrowed(text)),
        Err(_) => text_of(text).map(Cow::Owned),
    };
    texts.iter().map(one).collect()
}

impl Tokenizer {
    /// Appends the ids of `text`, between the model's start and end tokens if `wrap` is set.
    fn append(&self, text: &str, wrap: bool, ids: &mut Vec<u32>) -> Result<(), TokenizerError> {
        let tokenizer = self.0.tokenizer();
        let template = &tokenizer.special().single;
        ids.extend(template.prefix.iter().filter(|_| wrap));
        tokenizer.encode(text, ids)?;
        ids.extend(template.suffix.iter().filter(|_| wrap));
        Ok(())
    }
}

#[pymethods]
impl Tokenizer {
    #[new]
    fn new(py: Python, model: &str) -> PyResult<Tokenizer> {
        py.detach(|| Model::load(model)).map(Tokenizer).or_raise()
    }

    fn encode_batch(
        &self,
        py: Python,
        texts: Vec<Bound<PyString>>,
        wrap: bool,
    ) -> PyResult<Vec<Vec<u32>>> {
        let texts = borrowed(&texts)?;
        let encode = |text: &Cow<str>| {
            let mut ids = Vec::new();
            self.append(text, wrap, &mut ids).map(|()| ids)
        };
        raise(py.detach(|| texts.iter().map(encode).collect()))
    }

    fn encode_flat<'py>(
        &self,
        py: Python<'py>,
        texts: Vec<Bound<PyString>>,
        wrap: bool,
    ) -> PyResult<Flat<'py>> {
        let texts = borrowed(&texts)?;
        // Prose has a token for every four bytes or so.
        let mut ids = Vec::with_capacity(texts.iter().map(|text| text.len()).sum::<usize>() / 3);
        let mut offsets = vec![0];
        let encode = |text: &Cow<str>| {
            self.append(text, wrap, &mut ids).map(|()| offsets.push(ids.len() as i64))
        };
        raise(py.detach(|| texts.iter().try_for_each(encode)))?;
        Ok((PyArray1::from_vec(py, ids), PyArray1::from_vec(py, offsets)))
    }

    fn word_starts(&self, py: Python, text: &Bound<PyString>) -> PyResult<Vec<bool>> {
        let (text, mut ids) = (text_of(text)?, Vec::new());
        raise(py.detach(|| self.0.tokenizer().encode_words(&text, &mut ids)))?;
        Ok(ids.iter().map(|id| id & WORD_START != 0).collect())
    }

    fn decode(&self, ids: Vec<i64>, skip_special: bool) -> PyResult<String> {
        decode(self.0.tokenizer(), ids, skip_special)
    }

    fn token_to_id(&self, token: &str) -> Option<u32> {
        self.0.tokenizer().token_to_id(token)
    }

    fn id_to_token(&self, id: i64) -> Option<&str> {
        self.0.tokenizer().id_to_token(id.try_into().ok()?)
    }

    /// The facts that the Python class shows as attributes.
    fn describe<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (tokenizer, facts) = (self.0.tokenizer(), PyDict::new(py));
        let special = tokenizer.special();
        facts.set_item("vocab_size", tokenizer.vocab_size())?;
        facts.set_item("kind", tokenizer.kind())?;
        facts.set_item("slow_reason", tokenizer.slow_reason())?;
        facts.set_item("special_ids", &special.all)?;
        let ids = [special.pad, special.unk, special.mask, special.bos, special.eos];
        for (name, id) in ["pad_id", "unk_id", "mask_id", "bos_id", "eos_id"].into_iter().zip(ids) {
            facts.set_item(name, id)?;
        }
        Ok(facts)
    }
}
