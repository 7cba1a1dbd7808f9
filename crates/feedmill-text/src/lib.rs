//! Tokenizers and text kernels for Feedmill: plain functions on slices, which know no pipelines.

mod bytes;
pub mod dictionary;
pub mod mask;
pub mod model_garden_pairs;
pub mod pack;
pub mod pairs;
pub mod prefix;
pub mod sentences;
pub mod spans;
pub mod tokenizer;
