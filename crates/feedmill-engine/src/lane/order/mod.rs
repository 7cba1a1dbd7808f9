//! The order of an epoch.
//!
//! An epoch lays the source's blocks, or its files, end to end on a line. A position there stands for
//! a byte of content, so equal spans are equal shares whatever the files' sizes, and what is still
//! unread is a few spans. Saved states refer to these positions.
//!
//! Data is often sorted by source or class. So the listing is cut into equal stretches, the strata,
//! and the line takes from each in turn. Any span of it is then a fair sample of the whole.

mod blocks;
mod files;

use feedmill_core::random::{GOLDEN, Key};
use feedmill_core::{Error, Result};
use feedmill_op::source::{Layout, scale};

pub use self::blocks::BlockOrder;
pub use self::files::FileOrder;
use super::Run;
use crate::cursor::{Deal, Job, Share, Span, length, take_front};

pub enum Order {
    Blocks(BlockOrder),
    Files(FileOrder),
}

impl Order {
    /// The line of an `epoch`, laid out for so many `shares`, with up to so many files as `samples`.
    pub fn new(run: &Run, epoch: u64, shares: usize, samples: usize) -> Result<Order> {
        let key = run.plan.shuffled.then(|| run.scope(epoch).key.named("blocks"));
        Ok(match &run.plan.layout {
            Layout::Line(units) => Order::Blocks(BlockOrder::new(run, units, shares, key)),
            Layout::Streams(parts) => {
                let sizes = run.plan.sizes.get(&*run.plan.source, parts, samples)?;
                let strata = if key.is_some() || shares > 1 { run.geometry.strata } else { 1 };
                Order::Files(FileOrder::new(parts, sizes, strata, shares, key))
            }
        })
    }

    /// The line that `job` lies on.
    pub fn of(run: &Run, job: &Job) -> Result<Order> {
        let Some(Deal { shares, samples, length }) = job.deal else {
            return Order::new(run, job.epoch, 1, 0);
        };
        let order = Order::new(run, job.epoch, shares, samples)?;
        if order.length() != length {
            return Err(Error::state(
                "the data has changed: its files hold more or less than they did",
            ));
        }
        Ok(order)
    }

    /// The length of the line.
    pub fn length(&self) -> u64 {
        match self {
            Order::Blocks(blocks) => blocks.length(),
            Order::Files(files) => files.length(),
        }
    }

    /// The span of the shares from `first` to before `end`, out of `all`.
    pub fn span(&self, [first, end]: [usize; 2], all: usize) -> Span {
        [first, end].map(|share| {
            let exact = scale(self.length(), share as u64, all as u64);
            let Order::Files(files) = self else { return exact };
            // A cut within 1% of a file's edge moves there, which spares a lane a whole file.
            files.edge_near(exact, self.length() / all as u64 / 100)
        })
    }

    /// About how many positions `job` has yet to read. It is 0 only if it has none.
    pub fn weight(&self, job: &Job) -> u64 {
        let Order::Files(files) = self else { return length(&job.unread) };
        length(&job.unread) + job.streams.iter().map(|cursor| files.remaining(cursor)).sum::<u64>()
    }

    /// Leaves `job` only this `share` of what it has yet to read.
    pub fn narrow(&self, run: &Run, job: &mut Job, share: Share) {
        let unread = length(&job.unread);
        let [start, end] = match (self, &run.plan.layout) {
            (Order::Files(files), Layout::Streams(parts)) => {
                files.narrow(parts, &mut job.streams, unread, share)
            }
            _ => share.within([0, unread]),
        };
        take_front(&mut job.unread, start);
        job.unread = take_front(&mut job.unread, end - start);
    }
}

/// A stratum's place in the turns. Multiples of the golden ratio put those far apart next to each other.
fn turn(stratum: usize, key: Option<Key>) -> u64 {
    (stratum as u64).wrapping_mul(GOLDEN).wrapping_add(key.map_or(0, |key| key.named("strata").0))
}
