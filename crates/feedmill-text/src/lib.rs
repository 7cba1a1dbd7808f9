//! Tokenizers and text kernels for Feedmill.

pub mod tokenizer;
