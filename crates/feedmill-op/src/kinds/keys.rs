//! The `key`, `inkey` and `outkey` of an op that reads one field and writes one.

use feedmill_core::{Error, Fields, Name};

/// The field that an op reads, and the one that it writes.
#[derive(Clone, Debug, PartialEq)]
pub struct Keys {
    /// The field that is read.
    pub input: Name,
    /// The field that is written.
    pub output: Name,
}

impl Keys {
    /// The fields that must come in, for `later` to go out.
    pub fn needs(&self, later: Fields) -> Fields {
        later.without(&self.output).with(&self.input)
    }

    /// Names the input in an error about its value.
    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("`{}`", self.input))
    }
}
