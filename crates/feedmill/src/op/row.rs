//! The ops that finish a row of tokens.

use std::sync::Arc;

use feedmill_core::{Fields, Record, Result};

use super::draft::{Column, Draft, TokenRow};
use super::tokens::ROW_OP;
use super::{Context, RecordOp, Traits, Verdict};

/// An op that can finish a [`Draft`].
pub trait DraftOp: Send + Sync {
    fn finish(&self, row: &mut Draft, cx: &mut Context) -> Result<()>;
}

/// Drops these columns.
impl DraftOp for Vec<Column> {
    fn finish(&self, row: &mut Draft, _: &mut Context) -> Result<()> {
        self.iter().for_each(|&column| row.forget(column));
        Ok(())
    }
}

/// An op that works on a row's columns alone, and so on records and drafts alike.
pub(crate) trait RowOp: Send + Sync + 'static {
    /// Whether it draws random numbers.
    const RANDOM: bool = false;

    fn run(&self, row: &mut impl TokenRow, cx: &mut Context) -> Result<()>;

    /// See [`RecordOp::needs`].
    fn needs(&self, later: Fields) -> Fields;

    /// Does what is left to do for a record's other fields.
    fn run_on_others(&self, _record: &mut Record) -> Result<()> {
        Ok(())
    }
}

/// A [`RowOp`] as a step.
pub(crate) struct OnRows<T>(pub T);

impl<T: RowOp> RecordOp for OnRows<T> {
    fn apply(&self, record: &mut Record, cx: &mut Context) -> Result<Verdict> {
        self.0.run(record, cx)?;
        self.0.run_on_others(record).map(|()| Verdict::Keep)
    }

    fn needs(&self, later: Fields) -> Fields {
        self.0.needs(later)
    }

    fn traits(&self) -> Traits {
        Traits { random: T::RANDOM, ..ROW_OP }
    }

    fn on_drafts(self: Arc<Self>) -> Option<Arc<dyn DraftOp>> {
        Some(self)
    }
}

impl<T: RowOp> DraftOp for OnRows<T> {
    fn finish(&self, row: &mut Draft, cx: &mut Context) -> Result<()> {
        self.0.run(row, cx)
    }
}
