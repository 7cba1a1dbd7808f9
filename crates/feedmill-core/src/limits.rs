//! How large and how deep the input may be, so that a bad file cannot take all memory or stack.

use crate::Error;
use crate::wording::thousands;

/// The limits of one pipeline, which its `limits` step adjusts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The bytes of one record.
    pub record_bytes: u64,
    /// The bytes of anything that is decompressed in one piece.
    pub decompressed_bytes: u64,
    /// How deep JSON may nest.
    pub depth: usize,
    /// The pixels of one encoded image.
    pub pixels: usize,
    /// How deep a recipe's brackets may nest.
    pub recipe_depth: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits::DEFAULT
    }
}

impl Limits {
    /// The limits of a pipeline without a `limits` step. The pixel limit is Pillow's.
    pub const DEFAULT: Limits = Limits {
        record_bytes: 256 << 20,
        decompressed_bytes: 1 << 30,
        depth: 128,
        pixels: 178_956_970,
        recipe_depth: 32,
    };

    /// The error for input that exceeds the limit `name`.
    pub fn exceeded(name: &str, cause: impl Into<String>) -> Error {
        Error::data(cause).with_help(format!("if that is meant, add the step `limits({name}=...)`"))
    }

    /// The error for a record that is too large.
    pub fn large_record(&self) -> Error {
        let limit = thousands(self.record_bytes);
        Limits::exceeded("record_bytes", format!("the record is over the limit of {limit} bytes"))
    }

    /// The error for `what`, which holds too much once it is decompressed.
    pub fn large_content(&self, what: &str) -> Error {
        let limit = thousands(self.decompressed_bytes);
        let cause = format!("{what} decompresses to more than the limit of {limit} bytes");
        Limits::exceeded("decompressed_bytes", cause)
    }
}
