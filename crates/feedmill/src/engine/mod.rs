//! Runs a plan: deals the data into lanes, and turns each lane into batches on a pool of threads.
//!
//! A lane is a chain of iterators. Windows are read ahead (`reader`) and cut into chunks (`chunk`),
//! ops run on chunks in parallel (`apply`), the little that depends on order is done in between
//! (`sequence`, `batcher`), and batches are written in parallel again (`assemble`). Results are
//! always taken in the order in which the work was handed out, so timing changes nothing.

mod apply;
mod assemble;
mod batcher;
mod chunk;
mod deal;
mod lane;
mod pool;
mod reader;
mod sequence;
mod stack;
mod streams;
mod window;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::random::Key;

pub(crate) use self::apply::{Scope, Slot, apply, decode};
pub(crate) use self::assemble::{Output, stack_rows};
pub(crate) use self::batcher::{Mark, Message, Notes};
pub(crate) use self::deal::{Order, scale, split, take_front};
pub(crate) use self::lane::Lane;
pub(crate) use self::pool::{Pool, Workers};
use crate::options::{Geometry, OnError};
use crate::plan::Plan;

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
    pub stop: AtomicBool,
}

impl Run {
    fn stopped(&self) -> bool {
        self.stop.load(Ordering::Relaxed)
    }

    fn scope(&self, epoch: u64) -> Scope<'_> {
        let key = Key::new(self.seed).with(epoch);
        Scope { key, seed: self.seed, epoch, shuffled: self.plan.shuffled, stop: &self.stop }
    }

    pub fn order(&self, epoch: u64) -> Order<'_> {
        let key = self.plan.shuffled.then(|| self.scope(epoch).key.named("blocks"));
        Order::new(&self.plan.layout, self.geometry.block, key)
    }
}
