//! A map: an op on each record or row alone.

use std::sync::Arc;

use feedmill_core::random::Key;
use feedmill_core::sequences::Sequences;
use feedmill_core::{DType, Error, Fields, Name, Record, Result};

use super::{Context, Findings, RunMap};
use crate::schema::Schema;

/// What the planner may assume of a map.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// It draws random numbers.
    pub random: bool,
    /// It drops records.
    pub filters: bool,
    /// It may follow `batch`.
    pub takes_batches: bool,
    /// It works on any row that a packer makes, so it can wait until the row's batch is written.
    pub deferrable: bool,
    /// It implements [`Map::apply_to_sequences`].
    pub takes_sequences: bool,
}

/// Whether a record goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It does.
    Keep,
    /// It is filtered out.
    Drop,
}

impl From<bool> for Verdict {
    fn from(keep: bool) -> Verdict {
        if keep { Verdict::Keep } else { Verdict::Drop }
    }
}

/// An op on each record alone. It must be pure: it may run twice on a record, on any thread.
///
/// Implement [`apply`](Map::apply) or, for an op on tokens,
/// [`apply_to_sequences`](Map::apply_to_sequences). The second serves single records too, and lets
/// packed rows go into their batch without becoming records.
pub trait Map: Send + Sync {
    /// Changes the record. An error states only the cause; the engine adds the step and the place.
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        let mut rows = Sequences::of_records(vec![std::mem::take(record)]);
        self.apply_to_sequences(&mut rows, &[cx.key], cx)?;
        *record = rows.into_records().next().unwrap_or_default();
        Ok(Verdict::Keep)
    }

    /// Changes several rows, each as if it were alone. A random op gets each row's key in `keys`.
    fn apply_to_sequences(&self, _: &mut Sequences, _keys: &[Key], _: &mut Context) -> Result<()> {
        Err(Error::recipe("this step works on records alone"))
    }

    /// The fields that must come in, for `later` to go out.
    fn needs(&self, later: Fields) -> Fields;

    /// What the planner may assume.
    fn traits(&self) -> Traits {
        Traits::default()
    }

    /// Describes the fields that the op writes.
    fn update_schema(&self, _: &mut Schema) {}

    /// Whether the op hands this field on without a look, so that steps on it may be put off.
    ///
    /// By default that is read from `needs`, for an op that names the fields it reads.
    fn passes(&self, field: &str) -> bool {
        let reads = self.needs(Fields::NONE);
        reads != Fields::NONE
            && !reads.contains(field)
            && self.needs(Fields::NONE.with(field)).contains(field)
    }

    /// Whether the op leaves stored token ids as they are, so that it may be given any run of a
    /// document's tokens, as sequences, in place of the whole.
    fn passes_ids(&self) -> bool {
        false
    }

    /// Looks at the first records that come to the op, when the pipeline is loaded.
    fn examine(&self, _sample: &[&Record], _: &mut Findings) {}

    /// The op as one that takes many records at once, if it is one.
    fn as_run_map(&self) -> Option<&dyn RunMap> {
        None
    }

    /// The type and the fields, if all that the op does is a cast that `batch` can do as it copies.
    fn as_cast(&self) -> Option<(DType, &[Name])> {
        None
    }

    /// A faster op that leaves one of this one's fields unwritten, and that field.
    fn without_extra(&self) -> Option<(Arc<dyn Map>, Name)> {
        None
    }

    /// A faster op for this one and the one before it, and the field that it then leaves unwritten.
    /// `previous_step` is the name under which the first one's errors are reported.
    fn joined_with_previous(&self, _previous_step: &str) -> Option<(Arc<dyn Map>, Name)> {
        None
    }
}
