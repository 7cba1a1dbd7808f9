//! What the lanes of one pass share, and how much each may hold ahead.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use feedmill_core::random::Key;
use feedmill_core::{Error, Result};

use super::pool::{Pool, Workers};
use crate::cursor::{Geometry, Hex, Kept, LaneState, Progress, SourceCursor};
use crate::execute::Scope;
use crate::meter::FusionLog;
use crate::options::{OnError, Options};
use crate::plan::{Observer, Plan};

/// What a loader may hold ahead by default. For images there is no default, since a few batches of
/// them take more.
const MEMORY: u64 = 512 << 20;

/// The same where images stand among tokens. One batch may then take gigabytes, and writing it is
/// nearly all the work, so each worker needs one. A quarter of this is for batches.
const IMAGE_SPAN_MEMORY: u64 = 16 << 30;

/// About what a worker takes for itself: its tokenizer's cache, and its pages in the allocator.
const WORKER_MEMORY: u64 = 20 << 20;

/// About what a chunk of records takes while it is worked on, and one of images.
const CHUNK_MEMORY: u64 = 1 << 20;
const IMAGE_CHUNK_MEMORY: u64 = 16 << 20;

/// How many workers run `plan`: the threads asked for, as far as the memory allows.
pub fn worker_count(plan: &Plan, options: &Options) -> usize {
    let usual = if plan.any(Plan::has_images) { u64::MAX } else { MEMORY };
    options
        .thread_count()
        .min((options.memory.unwrap_or(usual) / WORKER_MEMORY).clamp(2, 1 << 20) as usize)
}

/// How a pass is laid out. A state brings its own.
#[derive(Clone, Copy)]
pub struct PassLayout {
    pub geometry: Geometry,
    pub lanes: usize,
    pub first_epoch: u64,
    /// Whether a resume has changed the lanes or the steps, so that the pass cannot be run again
    /// from its start.
    pub is_reshaped: bool,
    /// Whether it runs in the plan's one order.
    pub is_ordered: bool,
}

impl PassLayout {
    pub fn new(geometry: Geometry, lanes: usize, first_epoch: u64) -> PassLayout {
        PassLayout { geometry, lanes, first_epoch, is_reshaped: false, is_ordered: false }
    }

    /// Every lane of all ranks, at the start of the pass.
    pub fn fresh(self) -> Vec<LaneState> {
        let fresh = |lane| {
            let mut state = LaneState::fresh(lane, self.first_epoch);
            state.position.order = self.is_ordered.then(Box::default);
            state
        };
        (0..self.lanes).map(fresh).collect()
    }
}

/// What a run is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Batches,
    /// Learning how many batches there are, so none is written.
    Counting(OnError),
    /// Making a batch of filler rows.
    Filler,
    /// Giving rows to a mix that takes them as their packer planned them, many at a time.
    PackedRows,
}

/// What a run and the runs of its parts tell each other.
#[derive(Default)]
pub struct Signals {
    pub stop: AtomicBool,
    /// The records that a resume must pass over in compressed files, and how many it has.
    pub to_pass: AtomicU64,
    pub passed: AtomicU64,
}

/// What the lanes of one pass over a plan share.
#[derive(Clone)]
pub struct Run {
    pub plan: Arc<Plan>,
    pub seed: u64,
    pub errors: OnError,
    pub geometry: Geometry,
    /// The number of lanes on all ranks.
    pub lanes: usize,
    pub epochs: Range<u64>,
    pub purpose: Purpose,
    pub pool: Pool,
    /// Threads that read windows ahead, and wait for the pool or a network meanwhile.
    pub readers: Pool,
    /// The number of lanes in this process.
    pub running: usize,
    /// The workers, and the bytes if they are given, that each of those lanes has to itself.
    pub threads: usize,
    memory: Option<u64>,
    /// The part of a lane's rows that comes from this plan, which is less than 1 within a mix.
    portion: f64,
    /// Whether it is a stage or within one, where a source may have gone past its last epoch before.
    pub is_staged: bool,
    pub signals: Arc<Signals>,
    fusions: Arc<FusionLog>,
    pub(super) observer: Option<Arc<dyn Observer>>,
}

impl Run {
    /// What `running` lanes of this process share.
    pub fn new(
        plan: &Arc<Plan>,
        options: &Options,
        workers: &Workers,
        layout: PassLayout,
        purpose: Purpose,
        running: usize,
    ) -> Arc<Run> {
        let running = running.max(1);
        Arc::new(Run {
            plan: Arc::clone(plan),
            seed: options.seed,
            errors: match purpose {
                Purpose::Batches | Purpose::PackedRows => options.errors,
                Purpose::Counting(errors) => errors,
                Purpose::Filler => OnError::Skip,
            },
            geometry: layout.geometry,
            lanes: layout.lanes,
            epochs: layout.first_epoch..layout.first_epoch + plan.epochs_a_pass(),
            purpose,
            pool: workers.pool.clone(),
            readers: workers.readers.clone(),
            running,
            threads: workers.threads.div_ceil(running),
            memory: options.memory.map(|bytes| bytes / running as u64),
            portion: 1.0,
            is_staged: false,
            signals: Arc::default(),
            fusions: Arc::clone(&options.fusions),
            observer: options.observer.clone(),
        })
    }

    pub(super) fn stopped(&self) -> bool {
        self.signals.stop.load(Ordering::Relaxed)
    }

    /// Tells the lanes and their tasks to stop.
    pub fn halt(&self) {
        self.signals.stop.store(true, Ordering::Relaxed);
    }

    pub(super) fn check(&self) -> Result<()> {
        if self.stopped() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// The run of one part of this mixture, as `cursor` lays it out.
    pub fn of_part(&self, part: usize, cursor: &SourceCursor) -> Run {
        let plan = Arc::clone(&self.plan.parts()[part].plan);
        let first = cursor.first_epoch.unwrap_or(plan.first_epoch(self.epochs.start));
        let is_stage = !self.plan.stages().is_empty();
        let goes_to_batch = matches!(&self.plan.phases[..], [only] if only.nodes().is_empty());
        let stays_packed = goes_to_batch && self.plan.batching.takes_packed;
        Run {
            seed: cursor.salt.map_or(self.seed, |salt| Key(self.seed).with(salt.0).0),
            geometry: cursor.geometry,
            lanes: cursor.lanes,
            epochs: first..first + plan.epochs_a_pass(),
            purpose: match (is_stage, stays_packed) {
                (true, _) => self.purpose,
                (false, true) => Purpose::PackedRows,
                // Even a count of the mixture's batches depends on what the rows hold.
                (false, false) => Purpose::Batches,
            },
            portion: self.portion_of(part),
            is_staged: self.is_staged || is_stage,
            plan,
            ..self.clone()
        }
    }

    /// This run with another plan, which reads the same source.
    #[must_use]
    pub fn with_plan(&self, plan: &Arc<Plan>) -> Run {
        Run { plan: Arc::clone(plan), ..self.clone() }
    }

    fn portion_of(&self, part: usize) -> f64 {
        let is_mix = self.plan.stages().is_empty();
        self.portion * if is_mix { self.plan.parts()[part].print.weight } else { 1.0 }
    }

    /// The geometry that suits one part of this mixture.
    pub fn geometry_of(&self, part: usize) -> Geometry {
        let (parts, own) = (self.plan.parts(), self.geometry);
        let geometries = parts[part].plan.geometries;
        match own.strata {
            0 => Geometry { mends_rows: own.mends_rows, ..geometries.first },
            _ => geometries.in_mix(self.portion_of(part), parts.len()),
        }
    }

    /// Where one part of this mixture starts in `lane`.
    pub fn fresh_source(&self, index: usize, lane: usize) -> SourceCursor {
        let part = &self.plan.parts()[index];
        SourceCursor {
            // A stage gives the batches that it would give alone.
            salt: self.plan.stages().is_empty().then_some(Hex(part.salt)),
            first_epoch: None,
            geometry: self.geometry_of(index),
            lanes: self.lanes,
            cursors: vec![LaneState::fresh(lane, part.plan.first_epoch(self.epochs.start))],
        }
    }

    /// The bytes that a lane of this plan may hold ahead.
    pub(super) fn memory(&self) -> u64 {
        let usual = if self.plan.any(Plan::has_images) {
            u64::MAX / 4
        } else if self.plan.any(|plan| plan.has_image_spans) {
            IMAGE_SPAN_MEMORY / self.running as u64
        } else {
            MEMORY / self.running as u64
        };
        (self.memory.unwrap_or(usual) as f64 * self.portion) as u64
    }

    /// How many tasks each parallel stage of a lane keeps under way.
    pub(super) fn depth(&self) -> usize {
        let each = match self.plan.has_images() {
            true => IMAGE_CHUNK_MEMORY,
            // A group's text and its ids are both held, in buffers with room to grow.
            false if self.plan.grouped => (self.geometry.group * 5 / 2).max(CHUNK_MEMORY),
            false => CHUNK_MEMORY,
        };
        // With two, the next chunk is made while one is handed over.
        let least = if each <= 4 * CHUNK_MEMORY { 2 } else { 1 };
        let busy = (self.threads as f64 * self.portion).ceil() as usize + 1;
        busy.min((self.memory() / 4 * 3 / each) as usize).max(least)
    }

    /// Whether a lane reads its next window early. With one thread to itself and no network to wait
    /// for, that would gain nothing, and cost a window of memory.
    pub(super) fn reads_ahead(&self) -> bool {
        let window = self.geometry.window.saturating_mul(self.plan.source.unit_bytes());
        let fits = window <= self.memory().min(MEMORY) / 2;
        self.plan.source.is_remote() || self.threads > 1 && fits
    }

    /// Whether it gives enough of a lane's rows to be worth threads of its own, for a network.
    pub(super) fn is_main_source(&self) -> bool {
        self.portion >= 0.1
    }

    /// The scope of a chunk, which may be the `replay` of an open group, or have only some `parts` left.
    pub(super) fn scope_of<'a>(
        &'a self,
        epoch: u64,
        replay: Option<&'a Progress>,
        parts: &'a [Kept],
    ) -> Scope<'a> {
        let kept = replay.and_then(|replay| replay.kept.as_deref()).unwrap_or(parts);
        Scope { kept, ..self.scope(epoch) }
    }

    pub(super) fn scope(&self, epoch: u64) -> Scope<'_> {
        Scope {
            key: Key::new(self.seed).with(epoch),
            seed: self.seed,
            epoch,
            shuffled: self.plan.shuffled,
            mends_rows: self.geometry.mends_rows,
            skips: self.errors == OnError::Skip,
            kept: &[],
            stop: &self.signals.stop,
            fusions: &self.fusions,
        }
    }
}
