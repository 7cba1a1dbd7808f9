//! Ops written as closures, for those that need no type of their own.
//!
//! Each function here derives [`Map::needs`] from the fields that it is given. An op that states a
//! schema, or overrides another method, implements [`Map`] itself.

use feedmill_core::{Fields, Name, Record, Result, Value};
use feedmill_op::{Action, Context, Keys, Map, Traits, Verdict};

use crate::tokens::ROW_OP;

/// The traits of an op that draws nothing, keeps every record, and must precede `batch`.
pub const PLAIN: Traits = Traits { deferrable: false, ..ROW_OP };
pub const ALSO_BATCHES: Traits = Traits { takes_batches: true, ..PLAIN };
pub const FILTER: Traits = Traits { filters: true, ..PLAIN };

pub const fn random_if(random: bool) -> Traits {
    Traits { random, ..PLAIN }
}

/// Implements `Build` for a declared op, by a closure of its arguments and the `Builder`.
macro_rules! builds {
    ($op:ty, $build:expr) => {
        impl feedmill_op::Build for $op {
            fn build(
                self,
                builder: &mut feedmill_op::Builder,
            ) -> feedmill_core::Result<feedmill_op::Action> {
                let build: fn($op, &mut feedmill_op::Builder) -> feedmill_core::Result<_> = $build;
                build(self, builder)
            }
        }
    };
}
pub(crate) use builds;

/// An op that sets `keys.output` to what `change` makes of `keys.input`, which errors then name.
pub fn map_field(
    keys: Keys,
    traits: Traits,
    change: impl Fn(&Value, &mut Context) -> Result<Value> + Send + Sync + 'static,
) -> Result<Action> {
    let (reads, replaces) = (vec![keys.input.clone()], Some(keys.output.clone()));
    let apply = move |record: &mut Record, cx: &mut Context| keys.map(record, |v| change(v, cx));
    Action::map(ClosureMap { reads, replaces, traits, apply })
}

/// As [`map_field`], for a `change` that reuses its input.
pub fn map_field_owned(
    keys: Keys,
    change: impl Fn(Value) -> Result<Value> + Send + Sync + 'static,
) -> Result<Action> {
    let (reads, replaces) = (vec![keys.input.clone()], Some(keys.output.clone()));
    let apply = move |record: &mut Record, _: &mut Context| keys.map_owned(record, &change);
    Action::map(ClosureMap { reads, replaces, traits: PLAIN, apply })
}

/// An op that sets the field `output` to what `make` derives from the fields that it `reads`.
pub fn set_field(
    reads: Vec<Name>,
    output: Name,
    traits: Traits,
    make: impl Fn(&Record, &mut Context) -> Result<Value> + Send + Sync + 'static,
) -> Result<Action> {
    let replaces = Some(output.clone());
    let apply = move |record: &mut Record, cx: &mut Context| -> Result<Verdict> {
        record.set(output.clone(), make(record, cx)?);
        Ok(Verdict::Keep)
    };
    Action::map(ClosureMap { reads, replaces, traits, apply })
}

/// An op that changes or drops a record, going by the fields that it `reads`.
pub fn map_record(
    reads: impl IntoIterator<Item: Into<Name>>,
    traits: Traits,
    apply: impl Fn(&mut Record, &mut Context) -> Result<Verdict> + Send + Sync + 'static,
) -> Result<Action> {
    let reads = reads.into_iter().map(Into::into).collect();
    Action::map(ClosureMap { reads, replaces: None, traits, apply })
}

struct ClosureMap<F> {
    reads: Vec<Name>,
    /// The field that the op always writes, so that no earlier step has to.
    replaces: Option<Name>,
    traits: Traits,
    apply: F,
}

impl<F: Fn(&mut Record, &mut Context) -> Result<Verdict> + Send + Sync> Map for ClosureMap<F> {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        (self.apply)(record, cx)
    }

    fn needs(&self, later: Fields) -> Fields {
        let later = self.replaces.iter().fold(later, |fields, name| fields.without(name));
        self.reads.iter().fold(later, |fields, name| fields.with(name))
    }

    fn traits(&self) -> Traits {
        self.traits
    }
}
