//! SentencePiece models as big_vision names them, for `feedmill.compat`.

use feedmill::op::assets;
use feedmill_text::tokenizer::SentencePieceLibrary as Library;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::errors::OrRaise;
use crate::tokenizer::decode;

#[pyclass(frozen, module = "feedmill._native")]
pub struct SentencePiece(assets::SentencePiece);

#[pymethods]
impl SentencePiece {
    #[new]
    fn new(py: Python, model: &str, tensorflow: bool, extra: Vec<String>) -> PyResult<Self> {
        let library = if tensorflow { Library::TensorFlowText } else { Library::SentencePiece };
        let load = || assets::SentencePiece::load(model, library, &extra);
        py.detach(load).map(SentencePiece).or_raise()
    }

    #[staticmethod]
    fn named() -> Vec<(&'static str, &'static str)> {
        assets::TOKENIZERS.into()
    }

    #[staticmethod]
    fn tokenset(call: &str) -> PyResult<Vec<String>> {
        feedmill::tokenset(call).or_raise()
    }

    #[staticmethod]
    fn fit(mut ids: Vec<i32>, length: u32, sticky: bool, pad: i32) -> Vec<i32> {
        feedmill_text::prefix::fit(&mut ids, length as usize, sticky, pad);
        ids
    }

    fn encode(&self, py: Python, text: PyBackedBytes, bos: bool, eos: bool) -> PyResult<Vec<i32>> {
        py.detach(|| self.0.encode(&text, self.0.ends(bos, eos)?)).or_raise()
    }

    fn decode(&self, ids: Vec<i64>) -> PyResult<String> {
        decode(self.0.tokenizer(), ids, false)
    }

    fn piece_to_id(&self, piece: &str) -> Option<u32> {
        self.0.tokenizer().token_to_id(piece)
    }

    fn id_to_piece(&self, id: i64) -> Option<&str> {
        self.0.tokenizer().id_to_token(id.try_into().ok()?)
    }

    fn size(&self) -> usize {
        self.0.tokenizer().vocab_size()
    }

    /// The ids of padding, the unknown piece, BOS and EOS, with -1 for those that it lacks.
    fn special(&self) -> [i64; 4] {
        let special = self.0.tokenizer().special();
        [special.pad, special.unk, special.bos, special.eos].map(|id| id.map_or(-1, i64::from))
    }
}
