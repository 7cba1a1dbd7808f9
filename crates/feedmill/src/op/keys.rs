//! The `key`, `inkey` and `outkey` of an op that reads one field and writes one.

use feedmill_core::{Error, Fields, Name, Record, Result, Value};

use super::{Args, FromArg, Param, Role, Verdict};

/// The field that an op reads, and the one that it writes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Keys {
    pub input: Name,
    pub output: Name,
}

const fn param(name: &'static str, default: &'static str, doc: &'static [&str]) -> Param {
    let python_type = <Option<Name>>::python_type;
    Param { name, default: Some(default), role: Role::Plain, doc, python_type }
}

impl Keys {
    pub const KEY: Param = param("key", "None", &["Stands for both `inkey` and `outkey`."]);

    pub const fn inkey(default: &'static str) -> Param {
        param("inkey", default, &["The field to read."])
    }

    pub const fn outkey(default: &'static str) -> Param {
        param("outkey", default, &["The field to write."])
    }

    /// As in big_vision, `key` wins, and `inkey` alone leaves the output at its default.
    pub fn from_args(args: &Args) -> Result<Keys> {
        let get = |name: &str| {
            let given = args.get::<Option<Name>>("key")?.or(args.get(name)?);
            given
                .ok_or_else(|| args.error(format!("`{}` needs `key` or `{name}`", args.op()), None))
        };
        Ok(Keys { input: get("inkey")?, output: get("outkey")? })
    }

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
