//! The kernels under `feedmill.compat.model_garden`, which makes the draws and checks their number.

use feedmill_text::model_garden_pairs::{RandomPartner, SentenceLayout};
use pyo3::prelude::*;

use crate::errors::OrRaise;

#[pyclass(frozen, module = "feedmill._native")]
pub struct SentenceBatch(SentenceLayout);

type Random = (Vec<i64>, Vec<f64>);

fn partner((document, sentence): &Random) -> RandomPartner<'_> {
    RandomPartner { document, sentence }
}

#[pymethods]
impl SentenceBatch {
    #[new]
    fn new(lengths: Vec<usize>) -> PyResult<SentenceBatch> {
        SentenceLayout::new(&lengths).map(SentenceBatch).or_raise()
    }

    fn other_lengths(&self, draws: Vec<i64>) -> PyResult<Vec<usize>> {
        let others = self.0.other_documents(&draws).or_raise()?;
        Ok(others.into_iter().map(|(_, length)| length).collect())
    }

    fn next_sentences(&self, random: Random, coin: Vec<bool>) -> PyResult<Vec<(usize, bool)>> {
        self.0.next_sentences(partner(&random), &coin).or_raise()
    }

    fn sentence_order(
        &self,
        positions: (Vec<f64>, Vec<f64>),
        random: Random,
        coins: (Vec<bool>, Vec<bool>),
    ) -> PyResult<Vec<(usize, bool)>> {
        self.0
            .sentence_order([&positions.0, &positions.1], partner(&random), [&coins.0, &coins.1])
            .or_raise()
    }
}
