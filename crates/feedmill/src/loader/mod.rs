//! The loader: hands over a rank's batches, and keeps its place.

mod pass;
mod report;
mod resume;
mod runner;

use std::sync::Arc;
use std::time::{Duration, Instant};

use feedmill_core::wording::count;
use feedmill_core::{Error, Place, Record, Result};

use self::pass::{Pass, Step};
pub(crate) use self::report::Report;
pub use self::report::{Notice, Stats};
use self::runner::{Runner, Shape};
use crate::engine::{Notes, Output, Purpose};
use crate::options::Options;
use crate::plan::Plan;
use crate::recipe::Pipeline;
use crate::source::{Origins, Row};
use crate::state::Fingerprint;
use crate::tally::Tally;

/// Runs a pipeline. As an iterator it gives batches, or records if the pipeline has no `batch`.
///
/// An error of the stream is given again at each later call, so that it never passes for the end.
/// Dropping the loader stops its threads.
pub struct Loader {
    runner: Runner,
    fingerprint: Fingerprint,
    shape: Shape,
    pass: Pass,
    ended: bool,
    failure: Option<Error>,
    /// Whether a state was loaded since the last batch.
    resumed: bool,
    /// What the pass has done, if it has run from its start on this rank and covers all lanes.
    seen: Option<Notes>,
    filler: Option<Output>,
    origins: Vec<Origins>,
    report: Report,
    /// The process that the threads belong to.
    process: u32,
}

impl Loader {
    /// Finds the pipeline's files and models, and checks it against its first records.
    pub fn new(pipeline: &Pipeline, options: Options) -> Result<Loader> {
        options.check()?;
        let (mut plan, fingerprint) = Plan::new(pipeline, &options)?;
        let report = std::mem::take(&mut plan.report);
        let shape = Shape {
            geometry: plan.geometry,
            lanes: options.lanes.unwrap_or(options.world_size),
            pass: 0,
        };
        let runner = Runner::new(Arc::new(plan), options)?;
        Ok(Loader {
            pass: runner.pass(shape, runner.fresh(shape), None),
            seen: (runner.options.world_size == 1).then(Notes::default),
            runner,
            fingerprint,
            shape,
            ended: false,
            failure: None,
            resumed: false,
            filler: None,
            origins: Vec::new(),
            report,
            process: std::process::id(),
        })
    }

    /// Marks the start of a loop over the batches.
    ///
    /// After the end, this starts the next epoch; otherwise the loader goes on where it was. With
    /// [`Options::restart`] it goes back to the first epoch, unless a state was just loaded.
    pub fn begin(&mut self) -> Result<()> {
        self.survive_fork()?;
        let replays = self.runner.options.restart && (self.ended || !self.resumed);
        if replays || self.ended {
            let shape = Shape { pass: if replays { 0 } else { self.shape.pass + 1 }, ..self.shape };
            self.replace_pass(shape, self.runner.pass(shape, self.runner.fresh(shape), None));
            self.seen = (self.runner.options.world_size == 1).then(Notes::default);
        }
        Ok(())
    }

    fn replace_pass(&mut self, shape: Shape, pass: Pass) {
        (self.shape, self.pass, self.ended, self.failure) = (shape, pass, false, None);
    }

    /// Threads do not survive a `fork`, so a child starts its own, from where the parent stood.
    fn survive_fork(&mut self) -> Result<()> {
        if self.process != std::process::id() {
            let runner = Runner::new(Arc::clone(&self.runner.plan), self.runner.options.clone())?;
            let pass = runner.pass(self.shape, self.pass.states(false), self.pass.end);
            // The old ones may hold locks that no thread here will ever release.
            std::mem::forget(std::mem::replace(&mut self.runner, runner));
            std::mem::forget(std::mem::replace(&mut self.pass, pass));
            self.process = std::process::id();
        }
        Ok(())
    }

    /// Whether the next batch is there already, so that taking it will not wait.
    pub fn is_ready(&mut self) -> bool {
        self.process == std::process::id() && self.failure.is_none() && self.pass.is_ready()
    }

    /// Waits up to `timeout` for the next batch, error or end of a lane. Returns whether it came.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        self.survive_fork()?;
        let started = Instant::now();
        let came = self.ended || self.pass.wait(timeout)?;
        self.report.stats.waited += started.elapsed();
        Ok(came)
    }

    /// The next batch, or `None` at the end.
    pub fn next_batch(&mut self) -> Result<Option<Record>> {
        let started = Instant::now();
        let output = self.next_output();
        self.report.stats.waited += started.elapsed();
        Ok(output?.map(|output| {
            (self.origins, self.resumed) = (output.origins, false);
            output.record
        }))
    }

    fn next_output(&mut self) -> Result<Option<Output>> {
        self.survive_fork()?;
        while !self.ended {
            if let Some(error) = &self.failure {
                return Err(error.clone());
            }
            if self.pass.end.is_none() && self.runner.must_agree(self.shape) {
                let (lanes, mut notes) =
                    (self.runner.fresh(self.shape).collect::<Vec<_>>(), Notes::default());
                let (end, dropped) = self.runner.agree(self.shape, &lanes, &mut notes)?;
                (self.pass.end, self.seen) = (Some(end), Some(notes).filter(|_| end == 0));
                self.warn_of_dropped(dropped);
            }
            if self.filler.is_none() && self.pass.needs_filler() {
                self.filler = Some(self.runner.filler(self.shape)?);
            }
            match self.pass.step(&self.runner.options)? {
                Ok(Step::Batch(output, notes)) => {
                    self.seen = None;
                    self.report.add(notes);
                    return Ok(Some(output));
                }
                Ok(Step::LaneEnd(notes)) => {
                    self.seen.iter_mut().for_each(|seen| seen.absorb(&notes));
                    self.report.add(notes);
                }
                Ok(Step::Filler) => {
                    self.report.stats.tally.batches += 1;
                    return Ok(self.filler.clone());
                }
                Ok(Step::End) => self.finish(),
                Err(error) => {
                    self.failure = Some(error);
                    self.pass.halt();
                }
            }
        }
        Ok(None)
    }

    /// Ends the pass. One that gave nothing is an error, or a warning if only `batch` dropped rows.
    fn finish(&mut self) {
        self.pass.halt();
        match self.seen.take() {
            Some(notes) if notes.arrived > 0 => {
                let rows = count(notes.arrived, "row");
                self.report.warn(format!(
                    "no batch is handed over: the {rows} are all dropped or skipped"
                ));
            }
            Some(notes) if !self.runner.plan.asks_for_nothing => {
                let plan = &self.runner.plan;
                self.failure = Some(plan.nothing_survives(&notes, plan.epochs.unwrap_or(1), None));
                return;
            }
            _ => {}
        }
        self.ended = true;
    }

    fn warn_of_dropped(&mut self, batches: u64) {
        let kept = self.pass.end.unwrap_or(0);
        if batches > self.shape.lanes as u64 && batches * 10 > kept {
            let (dropped, kept) = (count(batches, "batch"), count(kept, "batch"));
            self.report.warn(format!(
                "the lanes are uneven, so `remainder=\"drop\"` leaves out {dropped} and keeps {kept}; \
                 \"pad\" keeps all"
            ));
        }
    }

    /// Passes over `n` batches, or as many as there are.
    pub fn advance(&mut self, n: u64) -> Result<()> {
        for _ in 0..n {
            self.runner.options.poll_interrupt()?;
            if self.next_batch()?.is_none() {
                break;
            }
        }
        Ok(())
    }

    /// How many batches, or records, all lanes have in one pass.
    ///
    /// It runs the pipeline, and leaves the loader's place alone.
    pub fn total(&self) -> Result<u64> {
        if !self.runner.plan.is_finite() {
            return Err(
                Error::recipe("an endless pipeline has no count").hint("count before `repeat`")
            );
        }
        let mut batches = 0;
        let run = self.runner.run(
            self.shape,
            Purpose::Counting(self.runner.options.errors),
            self.shape.lanes,
        );
        Pass::new(run, self.runner.fresh(self.shape).collect(), None)
            .drain(&self.runner.options, |output, _| batches += u64::from(output.is_some()))?;
        Ok(batches)
    }

    /// Whether what comes out is batches, and not single records.
    pub fn is_batched(&self) -> bool {
        self.runner.plan.batched
    }

    /// For each row of the last batch, the records that it came from.
    pub fn origins(&self) -> Vec<Vec<Place>> {
        let source = &self.runner.plan.source;
        self.origins
            .iter()
            .map(|row| row.iter().map(|&origin| source.locate(origin)).collect())
            .collect()
    }

    /// What the loader has done so far.
    pub fn stats(&self) -> Stats {
        self.report.stats
    }

    /// Takes the warnings and the skipped records that have come up since the last call.
    pub fn notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.report.notices)
    }

    /// All that `plan` gives on one lane, for `cache`, and what came up on the way.
    pub(crate) fn collect_rows(mut plan: Plan, options: &Options) -> Result<(Vec<Row>, Report)> {
        let shape = Shape { geometry: plan.geometry, lanes: 1, pass: 0 };
        let mut report = std::mem::take(&mut plan.report);
        let runner =
            Runner::new(Arc::new(plan), Options { rank: 0, world_size: 1, ..options.clone() })?;
        let (mut rows, mut seen) = (Vec::new(), Notes::default());
        runner.pass(shape, runner.fresh(shape), None).drain(options, |output, notes| {
            seen.absorb(&notes);
            report.add(notes);
            rows.extend(output.map(|Output { record, id, origins }| Row {
                record,
                id,
                origins: origins.into_iter().flatten().collect(),
                weight: 0,
            }));
        })?;
        if rows.is_empty() && !runner.plan.asks_for_nothing {
            return Err(runner.plan.nothing_survives(&seen, 1, None));
        }
        // The rows are counted again as they are handed over, and as records.
        report.stats.tally =
            Tally { records: 0, bytes: 0, rows: 0, batches: 0, ..report.stats.tally };
        Ok((rows, report))
    }
}

impl Iterator for Loader {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.next_batch().transpose()
    }
}
