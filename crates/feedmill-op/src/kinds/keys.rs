//! The `key`, `inkey` and `outkey` of an op that reads one field and writes one.

use feedmill_core::{Error, Fields, Name, Record, Result, Value};

use super::Verdict;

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

    /// Sets the output to what `change` makes of the input.
    pub fn map(
        &self,
        record: &mut Record,
        change: impl FnOnce(&Value) -> Result<Value>,
    ) -> Result<Verdict> {
        let value = change(record.need(&self.input)?).map_err(|error| self.blame(error))?;
        record.set(self.output.clone(), value);
        Ok(Verdict::Keep)
    }

    /// As [`Keys::map`], for a change that reuses its input. It is copied only if it must stay.
    pub fn map_owned(
        &self,
        record: &mut Record,
        change: impl FnOnce(Value) -> Result<Value>,
    ) -> Result<Verdict> {
        let input = match record.get_mut(&self.input) {
            Some(value) if self.input == self.output => std::mem::take(value),
            _ => record.need(&self.input)?.clone(),
        };
        record.set(self.output.clone(), change(input).map_err(|error| self.blame(error))?);
        Ok(Verdict::Keep)
    }

    fn blame(&self, error: Error) -> Error {
        error.within(format_args!("`{}`", self.input))
    }
}
