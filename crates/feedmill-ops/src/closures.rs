//! Ops written as closures, for those that need no type of their own.
//!
//! A [`Usage`] names the op's fields and takes its closure. The functions before it are short forms
//! for one field. An op that overrides another method of [`Map`] implements that trait itself.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::sequences::Sequences;
use feedmill_core::{Fields, Name, Record, Result, Value};
use feedmill_op::{Action, Context, Keys, Map, Traits, Verdict};

use crate::tokens::{ROW_OP, TOKEN_OP};

/// The traits of an op that draws nothing, keeps every record, and must precede `batch`.
pub const PLAIN: Traits = Traits { deferrable: false, ..ROW_OP };
pub const ALSO_BATCHES: Traits = Traits { takes_batches: true, ..PLAIN };
pub const RANDOM_TOKEN_OP: Traits = Traits { random: true, ..TOKEN_OP };
pub const FILTER: Traits = Traits { filters: true, ..PLAIN };

pub const fn random_if(random: bool) -> Traits {
    Traits { random, ..PLAIN }
}

/// An op that sets `keys.output` to what `change` makes of `keys.input`, which errors then name.
pub fn map_field(
    keys: Keys,
    traits: Traits,
    change: impl Fn(&Value, &mut Context) -> Result<Value> + Send + Sync + 'static,
) -> Result<Action> {
    set_field(vec![keys.input.clone()], keys.output.clone(), traits, move |record, cx| {
        change(record.need(&keys.input)?, cx).map_err(|error| keys.blame(error))
    })
}

/// As [`map_field`], for a `change` that reuses its input. It is copied only if it must stay.
pub fn map_field_owned(
    keys: Keys,
    change: impl Fn(Value) -> Result<Value> + Send + Sync + 'static,
) -> Result<Action> {
    let usage = Usage::new([keys.input.clone()], PLAIN).replacing([keys.output.clone()]);
    usage.on_records(move |record, _| {
        let input = match record.get_mut(&keys.input) {
            Some(value) if keys.input == keys.output => std::mem::take(value),
            _ => record.need(&keys.input)?.clone(),
        };
        record.set(keys.output.clone(), change(input).map_err(|error| keys.blame(error))?);
        Ok(Verdict::Keep)
    })
}

/// An op that sets the field `output` to what `make` derives from the fields that it `reads`.
pub fn set_field(
    reads: Vec<Name>,
    output: Name,
    traits: Traits,
    make: impl Fn(&Record, &mut Context) -> Result<Value> + Send + Sync + 'static,
) -> Result<Action> {
    Usage::new(reads, traits).replacing([output.clone()]).on_records(move |record, cx| {
        record.set(output.clone(), make(record, cx)?);
        Ok(Verdict::Keep)
    })
}

/// What the planner is told of a closure: the fields that it uses, and its traits.
pub struct Usage {
    reads: Vec<Name>,
    replaces: Vec<Name>,
    traits: Traits,
}

impl Usage {
    pub fn new(reads: impl IntoIterator<Item: Into<Name>>, traits: Traits) -> Usage {
        Usage { reads: reads.into_iter().map(Into::into).collect(), replaces: Vec::new(), traits }
    }

    /// Names the fields that the op always writes, so that no reader has to decode them.
    pub fn replacing(self, names: impl IntoIterator<Item = Name>) -> Usage {
        Usage { replaces: Vec::from_iter(names), ..self }
    }

    /// An op that changes or drops a record.
    pub fn on_records<F>(self, apply: F) -> Result<Action>
    where
        F: Fn(&mut Record, &mut Context) -> Result<Verdict> + Send + Sync + 'static,
    {
        Action::map(RecordClosure(self, apply))
    }

    /// An op on whole batches, which waits for `batch` if it is written before it.
    pub fn on_batches<F>(self, apply: F) -> Result<Action>
    where
        F: Fn(&mut Record, &mut Context) -> Result<Verdict> + Send + Sync + 'static,
    {
        Ok(Action::OnBatches(Arc::new(RecordClosure(self, apply))))
    }

    /// An op on tokens; see [`Map::apply_to_sequences`].
    pub fn on_sequences<F>(self, apply: F) -> Result<Action>
    where
        F: Fn(&mut Sequences, &[Key], &mut Context) -> Result<()> + Send + Sync + 'static,
    {
        Action::map(SequenceClosure(self, apply))
    }

    fn needs(&self, later: Fields) -> Fields {
        let later = self.replaces.iter().fold(later, |fields, name| fields.without(name));
        self.reads.iter().fold(later, |fields, name| fields.with(name))
    }
}

struct RecordClosure<F>(Usage, F);

impl<F: Fn(&mut Record, &mut Context) -> Result<Verdict> + Send + Sync> Map for RecordClosure<F> {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        (self.1)(record, cx)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.0.needs(later)
    }

    fn traits(&self) -> Traits {
        self.0.traits
    }
}

struct SequenceClosure<F>(Usage, F);

impl<F> Map for SequenceClosure<F>
where
    F: Fn(&mut Sequences, &[Key], &mut Context) -> Result<()> + Send + Sync,
{
    fn apply_to_sequences(&self, rows: &mut Sequences, k: &[Key], cx: &mut Context) -> Result<()> {
        (self.1)(rows, k, cx)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.0.needs(later)
    }

    fn traits(&self) -> Traits {
        self.0.traits
    }
}
