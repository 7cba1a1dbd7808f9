//! Tests of the tokenizers, on small models built here. `tests/test_tokenizers.py` at the root of
//! the repository checks published ones.

mod files;
mod fixtures;
mod limits;
#[cfg(feature = "fallback")]
mod oracle;
mod ranks;
mod sentencepiece;
#[cfg(feature = "fallback")]
mod variants;
