//! Tokenizers and text kernels for Feedmill.
