//! A packer: an op that makes rows from a group of documents.
//!
//! It only decides which tokens go into which row, which takes little time and memory. The engine
//! gathers the columns later, when a row's batch is written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use feedmill_core::sequences::{RowPlan, Sequences};
use feedmill_core::{Error, Fields, Record, Result};
use feedmill_formats::tokens::Wrapping;

use super::Context;

/// An op that makes rows from a group of documents.
pub trait Packer: Send + Sync {
    /// Checks one record, and adds it to the group. After an error of the data the group is as it was.
    fn add(&self, record: Record, documents: &mut Sequences) -> Result<()>;

    /// Plans the group's rows. Every column that is left in `documents` is gathered into them.
    fn plan(&self, documents: &mut Sequences, cx: &mut Context) -> Result<RowPlan>;

    /// As [`Packer::plan`], for a group of which only these `runs` are left after an edit at a resume.
    /// Each is a document's index and a range of [`TokenRuns`](crate::source::TokenRuns), in order.
    ///
    /// By default the whole group is planned, and the rows that start within a run are kept.
    fn plan_rest(
        &self,
        documents: &mut Sequences,
        runs: &[(usize, Range<usize>)],
        cx: &mut Context,
    ) -> Result<RowPlan> {
        let mut plan = self.plan(documents, cx)?;
        plan.retain(|spans| {
            let (document, tokens) = (spans[0].document, &spans[0].tokens);
            let own = runs[runs.partition_point(|run| run.0 < document)..].iter();
            let middle = tokens.start.midpoint(tokens.end);
            own.take_while(|run| run.0 == document).any(|run| run.1.contains(&middle))
        });
        Ok(plan)
    }

    /// Adds the fields that follow from the plan alone to gathered `rows`. `planned` lists the rows
    /// of each plan that they were gathered from.
    fn finish(&self, _rows: &mut Sequences, _planned: &[(&RowPlan, Range<usize>)]) {}

    /// The documents whose images cannot be decoded, by their index. It takes long, and gives up once
    /// `stop` is set.
    fn damaged(&self, _documents: &Sequences, _stop: &AtomicBool) -> BTreeMap<usize, Error> {
        BTreeMap::new()
    }

    /// The fields that must come in.
    fn needs(&self) -> Fields;

    /// The tokens in a full row, from which the size of a group follows. If rows share no
    /// documents, longer ones gain nothing from a larger group, and the default serves.
    fn row_length(&self) -> usize {
        1
    }

    /// Whether `plan` draws random numbers.
    fn is_random(&self) -> bool {
        false
    }

    /// How it cuts its rows, if it only lays the documents end to end and cuts at equal distances.
    fn cutting(&self) -> Option<Cutting> {
        None
    }

    /// Looks at the first records that come to the op, and refuses the pipeline if most would fail.
    fn examine(&self, _sample: &[&Record]) -> Result<()> {
        Ok(())
    }

    /// Offers records from the whole source, to a packer that may need one which its group lacks.
    fn use_fallback_samples(&self, _make: &dyn Fn() -> Box<dyn FallbackSamples>) {}
}

/// How a packer cuts rows from documents that lie end to end.
#[derive(Clone, Debug)]
pub struct Cutting {
    /// The tokens from the start of one row to that of the next.
    pub stride: usize,
    /// How many more a row takes from the start of the next.
    pub overlap: usize,
    /// Whether the last row needs those too, though no row follows.
    pub overlaps_last: bool,
    /// The fewest tokens that are worth a last, short row.
    pub least: usize,
    /// The ids that go around each document.
    pub around_document: Wrapping,
    /// Those that go before and after each row.
    pub around_row: [Vec<i32>; 2],
}

/// Reads records as they would reach a packer. They depend on the files and the steps alone.
pub trait FallbackSamples: Send + Sync {
    /// The first record at each of a few places that are spread over the source.
    fn spread(&self) -> Result<Vec<Record>>;

    /// The first record of the source that passes `test`.
    fn find(&self, test: &dyn Fn(&Record) -> bool) -> Result<Option<Record>>;
}
