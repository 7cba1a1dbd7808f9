//! Runs a plan: deals the data into lanes, and turns each lane into batches on a pool of threads.
//!
//! A lane is a chain of iterators. Windows are read ahead (`reader`) and cut into chunks (`chunk`),
//! ops run on chunks in parallel (`work`), the little that depends on order is done in between
//! (`sequence`, `batcher`), and batches are written in parallel again (`assemble`). Results are
//! always taken in the order in which the work was handed out, so timing changes nothing.

mod ahead;
mod assemble;
mod batcher;
mod buckets;
mod chain;
mod checkpoint;
mod chunk;
mod collect;
mod deal;
mod mixer;
mod ordered_queue;
mod pool;
mod reader;
mod sequence;
mod streams;
mod threads;
mod turns;
mod window;
mod work;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::random::Key;
use feedmill_core::{Error, Result};

pub use self::assemble::{BatchWriter, Output};
pub use self::batcher::Message;
pub use self::buckets::bucket;
pub use self::checkpoint::Checkpoint;
pub use self::collect::{collect_rows, sweep};
pub use self::deal::{Order, split, take_front};
pub use self::pool::{Pool, Workers};
pub use self::threads::Lane;
use crate::cursor::{Geometry, Hex, LaneState, SourceCursor};
use crate::execute::Scope;
use crate::meter::FusionLog;
use crate::options::{OnError, Options};
use crate::plan::{Observer, Plan};

/// How a pass is laid out. A state brings its own.
#[derive(Clone, Copy)]
pub struct PassLayout {
    pub geometry: Geometry,
    pub lanes: usize,
    pub first_epoch: u64,
}

impl PassLayout {
    /// Every lane of all ranks, at the start of the pass.
    pub fn fresh(self) -> Vec<LaneState> {
        (0..self.lanes).map(|lane| LaneState::fresh(lane, self.first_epoch)).collect()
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

/// What the lanes of one pass over a plan share.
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
    /// How many tasks each parallel stage of a lane keeps under way.
    pub depth: usize,
    /// The number of lanes in this process.
    pub running: usize,
    pub stop: AtomicBool,
    fusions: Arc<FusionLog>,
    observer: Option<Arc<dyn Observer>>,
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
            depth: options.thread_count().div_ceil(running.max(1)) + 1,
            running: running.max(1),
            stop: AtomicBool::new(false),
            fusions: Arc::clone(&options.fusions),
            observer: options.observer.clone(),
        })
    }

    fn stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    /// Tells the lanes and their tasks to stop.
    pub fn halt(&self) {
        self.stop.store(true, Ordering::Relaxed);
    }

    fn check(&self) -> Result<()> {
        if self.stopped() { Err(Error::stopped()) } else { Ok(()) }
    }

    /// The run of one part of this mixture, as `cursor` lays it out.
    pub fn of_part(&self, part: usize, cursor: &SourceCursor) -> Run {
        let plan = Arc::clone(&self.plan.parts()[part].plan);
        let first = plan.first_epoch(self.epochs.start);
        let goes_to_batch = matches!(&self.plan.phases[..], [only] if only.nodes().is_empty());
        let stays_packed = goes_to_batch && self.plan.batching.takes_packed;
        Run {
            seed: Key(self.seed).with(cursor.salt.0).0,
            geometry: cursor.geometry,
            lanes: cursor.lanes,
            epochs: first..first + plan.epochs_a_pass(),
            // Even a count of the mixture's batches depends on what the rows hold.
            purpose: if stays_packed { Purpose::PackedRows } else { Purpose::Batches },
            pool: self.pool.clone(),
            stop: AtomicBool::new(false),
            fusions: Arc::clone(&self.fusions),
            observer: self.observer.clone(),
            plan,
            ..*self
        }
    }

    /// Where one part of this mixture starts in `lane`.
    pub fn fresh_source(&self, part: usize, lane: usize) -> SourceCursor {
        let part = &self.plan.parts()[part];
        let cursors = vec![LaneState::fresh(lane, part.plan.first_epoch(self.epochs.start))];
        SourceCursor {
            salt: Hex(part.salt),
            geometry: part.plan.geometry,
            lanes: self.lanes,
            cursors,
        }
    }

    /// Whether a lane reads its next window early. With one thread to itself and no network to wait
    /// for, that would gain nothing, and cost a window of memory.
    fn reads_ahead(&self) -> bool {
        self.depth > 2 || self.plan.source.is_remote()
    }

    fn scope(&self, epoch: u64) -> Scope<'_> {
        let key = Key::new(self.seed).with(epoch);
        let (shuffled, mends_rows) = (self.plan.shuffled, self.geometry.mends_rows);
        Scope {
            key,
            seed: self.seed,
            epoch,
            shuffled,
            mends_rows,
            stop: &self.stop,
            fusions: &self.fusions,
        }
    }

    pub fn order(&self, epoch: u64) -> Order<'_> {
        let key = self.plan.shuffled.then(|| self.scope(epoch).key.named("blocks"));
        Order::new(&self.plan.layout, self.geometry.block, key)
    }
}
