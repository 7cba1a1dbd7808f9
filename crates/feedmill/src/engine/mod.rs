//! Runs a plan: deals the data into lanes, and turns each lane into batches on a pool of threads.
//!
//! A lane is a chain of iterators. Windows are read ahead (`reader`) and cut into chunks (`chunk`),
//! ops run on chunks in parallel (`apply`), the little that depends on order is done in between
//! (`sequence`, `batcher`), and batches are written in parallel again (`assemble`). Results are
//! always taken in the order in which the work was handed out, so timing changes nothing.

mod ahead;
mod apply;
mod assemble;
mod batcher;
mod chunk;
mod deal;
mod images;
mod lane;
mod mark;
mod mixer;
mod outbox;
mod pool;
mod reader;
mod sequence;
mod sheet;
mod sorted;
mod stack;
mod stored;
mod streams;
mod sweep;
mod turns;
mod window;
mod work;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::random::Key;
use feedmill_core::{Error, Result};

pub(crate) use self::apply::{Fault, Scope, Slot, apply, decode};
pub(crate) use self::assemble::{Output, stack_rows};
pub(crate) use self::batcher::{Message, Notes};
pub(crate) use self::deal::{Order, split, take_front};
pub(crate) use self::lane::Lane;
pub(crate) use self::mark::Mark;
pub(crate) use self::pool::{Pool, Workers};
pub(crate) use self::sorted::SortedWatch;
pub(crate) use self::stack::Stack;
pub(crate) use self::sweep::{Sweeper, sweep};
use crate::options::{Geometry, OnError};
use crate::plan::Plan;
use crate::state::Dealt;

/// What a run is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Batches,
    /// Learning how many batches there are, so none is written.
    Counting(OnError),
    /// Making a batch of filler rows.
    Filler,
}

/// What the lanes of one pass over a plan share.
pub(crate) struct Run {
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
}

impl Run {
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

    /// The run of one part of this mixture, as `dealt` lays it out.
    pub fn of_part(&self, part: usize, dealt: &Dealt) -> Run {
        let plan = Arc::clone(&self.plan.parts()[part].plan);
        let first = plan.first_epoch(self.epochs.start);
        Run {
            seed: Key(self.seed).with(dealt.salt.0).0,
            errors: self.errors,
            geometry: dealt.geometry,
            lanes: dealt.lanes,
            epochs: first..first + plan.epochs_a_pass(),
            // Even a count of the mixture's batches depends on what the rows hold.
            purpose: Purpose::Batches,
            pool: self.pool.clone(),
            depth: self.depth,
            running: self.running,
            stop: AtomicBool::new(false),
            plan,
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
        Scope { key, seed: self.seed, epoch, shuffled, mends_rows, stop: &self.stop }
    }

    pub fn order(&self, epoch: u64) -> Order<'_> {
        let key = self.plan.shuffled.then(|| self.scope(epoch).key.named("blocks"));
        Order::new(&self.plan.layout, self.geometry.block, key)
    }
}
