//! The loader: hands over a rank's batches, and keeps its place.

mod distributed;
mod edit;
mod ending;
mod one_order;
mod pass;
mod remote;
mod resume;
mod runner;
mod sources;
mod wire;

use std::sync::Arc;
use std::time::{Duration, Instant};

use feedmill_core::wording::count;
use feedmill_core::{Error, Place, Record, Result, process};
use feedmill_op::Recipe;
use feedmill_op::report::{Notes, Notice, Report, Stats};
use feedmill_op::source::RowOrigins;

pub use self::distributed::Outline;
use self::ending::Ending;
pub use self::ending::Peers;
use self::one_order::Ordered;
use self::pass::{Next, Pass};
pub use self::remote::{Host, Server, Session};
use self::runner::Runner;
pub use self::sources::SourceStats;
pub use self::wire::{decode_value, write_value};
use crate::cursor::LaneState;
use crate::fingerprint::Fingerprint;
use crate::interruptible::run_interruptible;
use crate::lane::{Output, PassLayout, Purpose};
use crate::options::Options;
use crate::plan::Plan;

/// Runs a pipeline. As an iterator it gives batches, or records if the pipeline has no `batch`.
///
/// An error of the stream is given again at each later call, so that it never passes for the end.
/// Dropping the loader stops its threads.
pub struct Loader {
    runner: Runner,
    recipe: Recipe,
    fingerprint: Fingerprint,
    /// The fingerprint with the sources that a mixture has let go idle in this pass, if a state did.
    inherited: Option<Fingerprint>,
    layout: PassLayout,
    pass: Pass,
    /// Set while the pass runs in the one order.
    ordered: Option<Ordered>,
    ended: bool,
    failure: Option<Error>,
    /// Whether a state was loaded since the last batch.
    resumed: bool,
    /// What the pass has done, while it has run from its start and given nothing.
    seen: Option<Notes>,
    /// The pass's end, if that was counted from its start and did not come with a state.
    counted: Option<Ending>,
    /// Whether the pass goes on from a state, and whether its own states must hold its end.
    resumed_midway: bool,
    stores_end: bool,
    /// All the lanes of a reshaped pass as they were loaded, to count it from if there are no votes.
    origin: Option<Vec<LaneState>>,
    filler: Option<Output>,
    origins: RowOrigins,
    report: Report,
    /// The process that the threads belong to.
    process: u32,
}

/// What a loader is made from.
pub trait Loadable {
    /// The steps to run, once whatever they read has been written. `report` takes the notices of that.
    fn recipe(&self, options: &Options, report: &mut Report) -> Result<Recipe>;
}

impl Loadable for Recipe {
    fn recipe(&self, _: &Options, _: &mut Report) -> Result<Recipe> {
        Ok(self.clone())
    }
}

impl Loader {
    /// Finds the pipeline's files and models, and checks it against its first records.
    pub fn new(pipeline: &impl Loadable, options: Options) -> Result<Loader> {
        options.check()?;
        let mut report = Report::default();
        let recipe = pipeline.recipe(&options, &mut report)?;
        let pipeline = recipe.clone();
        let (mut plan, fingerprint) =
            run_interruptible(&options, move |options| crate::planner::plan(&pipeline, options))?;
        report.absorb(std::mem::take(&mut plan.report));
        let lanes = options.lanes.unwrap_or(options.world_size);
        let runner = Runner::new(Arc::new(plan), options)?;
        let ordered = runner.fresh_order()?;
        let layout = PassLayout {
            is_ordered: ordered.is_some(),
            ..PassLayout::new(runner.geometry(), lanes, 0)
        };
        Ok(Loader {
            ordered,
            pass: runner.pass(layout, layout.fresh(), None),
            seen: Some(Notes::default()),
            runner,
            recipe,
            fingerprint,
            inherited: None,
            layout,
            ended: false,
            failure: None,
            resumed: false,
            counted: None,
            resumed_midway: false,
            stores_end: false,
            origin: None,
            filler: None,
            origins: RowOrigins::default(),
            report,
            process: process::id(),
        })
    }

    /// Marks the start of a loop over the batches.
    ///
    /// After the end, this starts the next epoch; otherwise the loader goes on where it was. With
    /// [`Options::restart`] it goes back to the first epoch, unless a state was just loaded.
    pub fn begin(&mut self) -> Result<()> {
        self.survive_fork()?;
        let options = &self.runner.options;
        let replays = options.restart && (self.ended || !self.resumed);
        if !replays && !self.ended {
            return Ok(());
        }
        if let Some(leak) = self.runner.plan.leaks.second_loop.as_ref().filter(|_| !replays) {
            return Err(leak.clone());
        }
        let lanes = self.runner.lanes_after(self.layout.lanes);
        let first_epoch =
            if replays { 0 } else { self.layout.first_epoch + self.runner.plan.epochs_a_pass() };
        let geometry = if replays { self.layout.geometry } else { self.runner.geometry() };
        self.ordered = self.runner.fresh_order()?.filter(|_| !replays || self.layout.is_ordered);
        let layout = PassLayout {
            is_ordered: self.ordered.is_some(),
            ..PassLayout::new(geometry, lanes, first_epoch)
        };
        // A replay ends where it did before, which spares counting the lanes again.
        self.counted = self.counted.take().filter(|_| replays);
        self.replace_pass(layout, self.runner.pass(layout, layout.fresh(), self.counted.as_ref()));
        (self.seen, self.inherited, self.origin) = (Some(Notes::default()), None, None);
        (self.resumed_midway, self.stores_end) = (false, false);
        Ok(())
    }

    fn replace_pass(&mut self, layout: PassLayout, pass: Pass) {
        (self.layout, self.pass, self.ended, self.failure) = (layout, pass, false, None);
    }

    /// Threads do not survive a `fork`, so a child starts its own, from where the parent stood.
    fn survive_fork(&mut self) -> Result<()> {
        if self.process != process::id() {
            let runner = Runner::new(Arc::clone(&self.runner.plan), self.runner.options.clone())?;
            let pass =
                runner.pass(self.layout, self.pass.states(false), self.pass.ending().as_ref());
            // The old ones may hold locks that no thread here will ever release.
            std::mem::forget(std::mem::replace(&mut self.runner, runner));
            std::mem::forget(std::mem::replace(&mut self.pass, pass));
            self.process = process::id();
        }
        Ok(())
    }

    /// Whether the next batch is there already, so that taking it will not wait.
    pub fn is_ready(&mut self) -> bool {
        let plain = self.process == process::id() && !self.lacks_end() && self.stride() == 1;
        plain && self.failure.is_none() && self.pass.is_ready()
    }

    fn lacks_end(&self) -> bool {
        self.pass.end.is_none() && self.runner.must_agree(self.layout)
    }

    /// Of how many batches of its lanes this rank takes one. It is more than 1 while all ranks run
    /// all lanes; see [`Loader::load_state`].
    fn stride(&self) -> usize {
        if self.runner.divides(self.layout.lanes) { 1 } else { self.runner.options.world_size }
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
        let taken = self.next_own();
        self.report.stats.waited += started.elapsed();
        Ok(taken?.map(|(output, notes)| {
            self.report.add(notes);
            (self.origins, self.resumed, self.seen) = (output.origins, false, None);
            output.record
        }))
    }

    fn next_own(&mut self) -> Result<Option<(Output, Notes)>> {
        self.survive_fork()?;
        if self.stride() == 1 {
            return self.next_of_lanes();
        }
        // A round is taken whole, or a state saved in the middle of it would lose this rank's batch.
        let interrupt = self.runner.options.interrupt.take();
        let round: Result<Vec<_>> = (0..self.stride()).map(|_| self.next_of_lanes()).collect();
        self.runner.options.interrupt = interrupt;
        Ok(round?.swap_remove(self.runner.options.rank))
    }

    fn next_of_lanes(&mut self) -> Result<Option<(Output, Notes)>> {
        while !self.ended {
            if let Some(error) = &self.failure {
                return Err(error.clone());
            }
            if self.lacks_end() {
                self.seek_end()?;
            }
            if self.filler.is_none() && self.pass.needs_filler() {
                self.filler = Some(self.runner.filler(self.layout)?);
            }
            match self.pass.step(&self.runner.options)? {
                Ok(Next::Batch(output, notes)) => return Ok(Some((output, notes))),
                Ok(Next::Aside(notes)) => {
                    if let (Some(seen), None) = (&mut self.seen, self.pass.end) {
                        seen.absorb(&notes);
                    }
                    self.report.add(notes);
                }
                Ok(Next::Filler) => {
                    self.report.stats.tally.batches += 1;
                    return Ok(self.filler.clone().map(|filler| (filler, Notes::default())));
                }
                Ok(Next::End) => self.finish(),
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
        self.report.examine(true);
        let split = self.runner.distributed.splits(self.layout, self.runner.options.world_size);
        match self.seen.take().filter(|_| !split) {
            Some(notes) if notes.arrived > 0 => {
                let rows = count(notes.arrived, "row");
                self.report.warn(format!(
                    "no batch is handed over: the {rows} are all dropped or skipped"
                ));
            }
            // Under `remainder="keep"`, the other ranks have the few batches that are taken.
            Some(_) if self.runner.plan.takes_less_than(self.runner.options.world_size) => {}
            Some(notes) if !self.runner.plan.asks_for_nothing => {
                let (plan, Options { rank, world_size, .. }) =
                    (&self.runner.plan, &self.runner.options);
                let error = plan.nothing_survives(&notes, plan.epochs.unwrap_or(1), None);
                if *world_size == 1 || self.pass.end.is_some() {
                    self.failure = Some(error);
                    return;
                }
                // The other ranks may have all that there is.
                self.report.warn(format!("on rank {rank}, {}", error.cause()));
            }
            _ => {}
        }
        self.ended = true;
    }

    fn warn_of_dropped(&mut self, &Ending { end, dropped, .. }: &Ending) {
        if dropped > self.layout.lanes.max(self.runner.options.world_size) as u64
            && dropped * 10 > end
        {
            let (dropped, kept) = (count(dropped, "batch"), count(end, "batch"));
            self.report.warn(format!(
                "the lanes are uneven, so `remainder=\"drop\"` leaves out {dropped} and keeps {kept}; \
                 \"pad\" keeps all"
            ));
        }
    }

    /// Passes over `n` batches, or as many as there are.
    pub fn advance(&mut self, n: u64) -> Result<()> {
        // The last one is taken, so that `origins` are its own.
        for _ in self.leap(n.saturating_sub(1))?..n {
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
        if let Some((_, ordered)) = self.order() {
            return Ok(ordered.schedule.total());
        }
        let mut batches = 0;
        let run = self.runner.run(
            self.layout,
            Purpose::Counting(self.runner.options.errors),
            self.layout.lanes,
        );
        Pass::new(run, self.layout.fresh())
            .drain(&self.runner.options, |output, _| batches += u64::from(output.is_some()))?;
        Ok(batches)
    }

    /// How many batches this rank gets in one pass, if that is known without reading them.
    pub fn steps(&self) -> Option<u64> {
        let (plan, options) = (&self.runner.plan, &self.runner.options);
        let only_takes = plan.counters.iter().all(|counter| counter.takes && !counter.per_epoch);
        let batches = match self.order() {
            Some((_, ordered)) if plan.is_finite() => ordered.schedule.total(),
            None if plan.ends_by_taking_batches() && only_takes => plan.taken_batches(|_, it| it.n),
            _ => return None,
        };
        Some(
            self.evened(batches)
                .saturating_sub(options.rank as u64)
                .div_ceil(options.world_size as u64),
        )
    }

    /// Ends the pass if it has given its last batch, for a caller that stops after [`Loader::steps`] of them.
    pub fn end_if_over(&mut self) -> Result<()> {
        self.survive_fork()?;
        let is_open = !self.ended && !self.resumed && self.failure.is_none() && !self.lacks_end();
        if is_open && self.pass.is_over(&self.runner.options)? {
            self.next_batch()?;
        }
        Ok(())
    }

    /// Whether the stream ends.
    pub fn is_finite(&self) -> bool {
        self.runner.plan.is_finite()
    }

    #[doc(hidden)]
    pub fn plan(&self) -> &Arc<Plan> {
        &self.runner.plan
    }

    /// Whether what comes out is batches, and not single records.
    pub fn is_batched(&self) -> bool {
        self.runner.plan.batched
    }

    /// For each row of the last batch, the records that it came from.
    pub fn origins(&self) -> Vec<Vec<Place>> {
        let source = &self.runner.plan.source;
        self.origins
            .rows()
            .map(|row| row.iter().map(|&origin| source.locate(origin)).collect())
            .collect()
    }

    /// The plan, and the origins of the last batch's rows as it numbers them.
    #[doc(hidden)]
    pub fn last_origins(&self) -> (&Arc<Plan>, &RowOrigins) {
        (&self.runner.plan, &self.origins)
    }

    /// What the loader has done so far.
    pub fn stats(&self) -> Stats {
        self.report.stats
    }

    /// Takes the warnings and the skipped records that have come up since the last call.
    pub fn notices(&mut self) -> Vec<Notice> {
        self.report.take()
    }
}

impl Iterator for Loader {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        self.next_batch().transpose()
    }
}
