//! What the parsers of all OCR formats share.

use feedmill_core::Error;

/// The error for a fault at the byte `at` of a file.
#[cold]
pub fn error_at(file: &[u8], at: usize, cause: impl std::fmt::Display) -> Error {
    let before = &file[..at.min(file.len())];
    let line = memchr::memchr_iter(b'\n', before).count() + 1;
    let column = before.len() - memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1) + 1;
    Error::data(format!("{cause}, at line {line}, column {column}"))
}

/// A coordinate or a size, as the text formats write it.
pub fn parse_number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}
