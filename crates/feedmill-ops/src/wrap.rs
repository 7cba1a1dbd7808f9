//! Puts the start and end tokens around whole documents, for files that a trainer reads as they are.

use feedmill_core::{Error, Result};
use feedmill_op::assets::Model;
use feedmill_op::{Builder, Verdict, builds, declare};

use crate::closures::{PLAIN, Usage};
use crate::family::document_end;
use crate::tokens::{INPUT_IDS, SENTENCE_ENDS, flat_mut};

declare! {
    /// Puts ids around each document's `input_ids`, unless it has them already or has no tokens.
    ///
    /// `sentence_ends` count them with the first and the last sentence. Any other field with a value
    /// for each token is an error, since only `pack` can extend it.
    ///
    /// Example: `encode("openai-community/gpt2") | wrap_document(end=[50256])`
    WrapDocument as "wrap_document" {
        /// Ids to put before the document.
        start: Vec<i32> = "()",
        /// Ids to put after it.
        end: Vec<i32> = "()",
    }
}

builds!(WrapDocument, |op, _| {
    Usage::new([INPUT_IDS, SENTENCE_ENDS], PLAIN).on_records(move |record, _| {
        let ids = &*flat_mut::<i32>(record, &INPUT_IDS)?;
        let start = if ids.starts_with(&op.start) { &[] } else { &op.start[..] };
        let end = if ids.ends_with(&op.end) { &[] } else { &op.end[..] };
        let tokens = ids.len();
        if tokens == 0 || start.is_empty() && end.is_empty() {
            return Ok(Verdict::Keep);
        }
        let wrapped = [start, ids, end].concat();
        for (name, value) in
            record.iter_mut().filter(|it| ![INPUT_IDS, SENTENCE_ENDS].contains(it.0))
        {
            if value.as_list().is_some_and(|array| array.shape()[0] == tokens) {
                return Err(Error::data(format!("`{name}` would not line up with the tokens"))
                    .hint("leave it out, as `keep(\"input_ids\")` does"));
            }
        }
        record.set(INPUT_IDS, wrapped);
        if record.get(&SENTENCE_ENDS).is_some() {
            for at in flat_mut::<u32>(record, &SENTENCE_ENDS)?.iter_mut().filter(|at| **at > 0) {
                *at += (start.len() + if *at as usize == tokens { end.len() } else { 0 }) as u32;
            }
        }
        Ok(Verdict::Keep)
    })
});

/// The step that wraps documents as `causal_lm` does for `model`.
pub fn wrapping_step(model: &Model) -> Result<String> {
    let help =
        "end the pipeline with `wrap_document(end=[ID])`, for the token that ends a document";
    let eos = document_end(model, None, &mut Builder::default()).map_err(|it| it.hint(help))?;
    let start = &model.tokenizer().special().single.prefix;
    Ok(format!("wrap_document(start={start:?}, end=[{eos}])"))
}
