//! Tokenizers and text kernels for Feedmill: plain functions on slices, which know no pipelines.

pub mod mask;
pub mod pack;
pub mod pairs;
pub mod partners;
pub mod sentences;
pub mod spans;
pub mod tokenizer;
