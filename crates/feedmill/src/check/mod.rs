//! `feedmill check`: reads all of a pipeline's data once, finds each bad record, and describes the rest.
//!
//! The workers run the ops and measure (`inspect`). The caller's thread adds up what they found, in
//! the data's order, so the result does not depend on the threads.

mod control;
mod duplicates;
mod fit;
mod inspect;
mod lengths;
mod summary;
mod types;

use std::sync::Arc;
use std::time::Instant;

use feedmill_core::{Error, ErrorKind, Record, Result};
use feedmill_engine::lane::sweep;
use feedmill_engine::planner::{SourcePlan, per_source};
use feedmill_engine::{OnError, Options, run_interruptible};
use feedmill_op::report::{Notes, Notice};
use feedmill_op::source::Row;
use feedmill_op::{Node, Tally};

pub use self::control::SpeltOut;
use self::control::SpeltOutCounter;
use self::duplicates::DuplicateFinder;
pub use self::duplicates::Duplicates;
use self::inspect::{ChunkReport, Inspector};
use self::lengths::LengthCounter;
pub use self::lengths::Lengths;
pub use self::summary::{Checked, CheckedSource, bad_record_json};
use self::types::TypeCounter;
pub use self::types::{FieldTypes, TypeCount};
use crate::Pipeline;

/// Files are read side by side, so bad records are held and sorted: up to this many, or for as long
/// as it takes to read this many bytes.
const MOST_HELD: (usize, u64) = (10_000, 1 << 30);

/// What a check tells as it goes.
pub enum CheckEvent {
    /// A bad record, with its place and its cause.
    Bad(Error),
    /// The counts of the source that is being read.
    Progress(Tally),
}

/// Reads each source of `pipeline` to its end, and runs its ops on every record.
///
/// `shuffle`, `repeat`, `cache` and a `mix`'s weights play no part, nor does a `take` or `skip`
/// unless it comes straight after the source. Of the options, `seed` and `threads` count.
///
/// # Errors
/// The recipe is wrong, its files cannot be opened, or `observe` fails. A bad record is no error.
pub fn check(
    pipeline: &Pipeline,
    options: &Options,
    mut observe: impl FnMut(CheckEvent) -> Result<()>,
) -> Result<Checked> {
    options.check()?;
    let started = Instant::now();
    let pipeline = pipeline.clone();
    let (sources, mut report) =
        run_interruptible(options, move |options| per_source(&pipeline, options))?;
    let (mut contents, mut checked) = (DuplicateFinder::default(), Vec::new());
    let (mut usual_rows, several) = (Vec::<(Node, Record)>::new(), sources.len() > 1);
    for (number, mut source) in (1..).zip(sources) {
        let mut own = std::mem::take(&mut source.plan.report);
        own.counts_words = report.counts_words;
        let inspector = Arc::new(inspector(source, &mut usual_rows));
        let mut totals = Totals::default();
        contents.begin(Arc::clone(&inspector.plan.source));
        let observed = Options {
            errors: OnError::Skip,
            observer: Some(Arc::clone(&inspector) as _),
            ..options.clone()
        };
        sweep(&inspector.plan, &observed, |found| {
            options.poll_interrupt()?;
            let found: Box<ChunkReport> =
                found.downcast().expect("an inspector observes nothing else");
            found.contents.iter().for_each(|&(digest, origin)| contents.add(digest, origin));
            totals.add(*found, &inspector, &mut observe)
        })?;
        let source = totals.finish(&inspector, contents.finish(), &mut observe)?;
        own.stats.tally = source.tally;
        if let Some(warning) = source.spelt_out.warning() {
            own.warn(warning);
        }
        own.examine(true);
        for warning in own.take().into_iter().filter_map(Notice::into_warning) {
            report.warn(if several { format!("in source {number}, {warning}") } else { warning });
        }
        checked.push(source);
    }
    let warnings = report.take().into_iter().map(Notice::into_remark).collect();
    Ok(Checked { sources: checked, warnings, elapsed: started.elapsed() })
}

/// Rows are held to the usual one of the first source that goes to the same `batch`.
fn inspector(source: SourcePlan, usual_rows: &mut Vec<(Node, Record)>) -> Inspector {
    let SourcePlan { plan, batch, records, rows } = source;
    let usual = batch.and_then(|batch| {
        let known = usual_rows.iter().find(|(other, _)| Arc::ptr_eq(&other.step, &batch.step));
        let usual = known.map(|(_, row)| row).or(fit::commonest(rows.iter()))?.clone();
        usual_rows.push((batch, usual.clone()));
        Some(usual)
    });
    Inspector::new(plan, &records, usual)
}

type Observe<'a> = &'a mut dyn FnMut(CheckEvent) -> Result<()>;

/// What has been found of one source.
#[derive(Default)]
struct Totals {
    tally: Tally,
    types: TypeCounter,
    measures: LengthCounter,
    spelt_out: SpeltOutCounter,
    /// The bad records that are not reported yet, and the bytes read when the last were.
    held: Vec<Error>,
    reported_at: u64,
    /// The rows that have not filled a batch yet.
    rows: Vec<Row>,
    /// The failure of the storage that ended the reading.
    failure: Option<Error>,
}

impl Totals {
    fn add(
        &mut self,
        mut found: ChunkReport,
        inspector: &Inspector,
        observe: Observe,
    ) -> Result<()> {
        self.rows.append(&mut found.rows);
        inspector.on_batches(&mut self.rows, false, &mut found);
        self.tally += found.tally;
        self.types.absorb(found.types);
        self.spelt_out.absorb(found.spelt_out);
        found.lengths.into_iter().for_each(|(unit, size, at)| self.measures.add(unit, size, at));
        for fault in found.faults {
            // A file that holds one record can be passed over, but not a window of many.
            let ends = fault.fatal && fault.origin.is_none();
            let error = fault.located(&*inspector.plan.source);
            if error.kind() != ErrorKind::Data {
                return Err(error);
            } else if ends {
                self.failure.get_or_insert(error);
            } else {
                self.held.push(error);
            }
        }
        if self.held.len() >= MOST_HELD.0 || self.tally.bytes - self.reported_at >= MOST_HELD.1 {
            self.report_held(observe)?;
        }
        observe(CheckEvent::Progress(self.tally))
    }

    fn report_held(&mut self, observe: Observe) -> Result<()> {
        self.held.sort_by_cached_key(|e| e.place().map(|at| (at.path.clone(), at.position)));
        // Several rows of one record may fail alike.
        self.held.dedup_by(|a, b| a.place() == b.place() && a.cause() == b.cause());
        self.tally.skipped += self.held.len() as u64;
        self.reported_at = self.tally.bytes;
        self.held.drain(..).try_for_each(|error| observe(CheckEvent::Bad(error)))
    }

    fn finish(
        mut self,
        inspector: &Inspector,
        duplicates: Duplicates,
        observe: Observe,
    ) -> Result<CheckedSource> {
        let mut last = ChunkReport::default();
        inspector.on_batches(&mut self.rows, true, &mut last);
        self.add(last, inspector, observe)?;
        self.report_held(observe)?;
        let (plan, tally) = (&inspector.plan, self.tally);
        let is_empty = tally.rows == 0 && tally.skipped == 0 && !plan.asks_for_nothing;
        let nothing = || plan.nothing_survives(&Notes { tally, ..Notes::default() }, 1, None);
        Ok(CheckedSource {
            source: plan.source.describe(),
            tally,
            fields: self.types.finish(&*plan.source),
            content: inspector.content.clone(),
            lengths: self.measures.finish(&*plan.source),
            spelt_out: self.spelt_out.finish(&*plan.source),
            duplicates,
            error: self.failure.or_else(|| is_empty.then(nothing)),
        })
    }
}
