//! What a loader shares with a training framework: other ranks, worker processes and a device.

use std::sync::Arc;

use feedmill_core::{Record, Result, process};
use feedmill_op::Remainder;

use super::Loader;
use super::ending::Peers;
use super::remote::{Host, Remote};
use crate::lane::PassLayout;

/// The other processes that a loader works with. A forked child starts without any.
#[derive(Default)]
pub struct Distributed {
    pub peers: Option<Peers>,
    /// A hash of the pipeline's fingerprint, which the peers must share.
    pub pipeline: u64,
    pub remote: Option<Remote>,
    /// This process's index among the copies of one rank's loader, and their number.
    copies: Option<(usize, usize)>,
}

impl Distributed {
    /// This copy's index, and how many copies get lanes: the most that get the same number each, so
    /// that taking turns over the copies is taking turns over the lanes.
    fn turn(&self, layout: PassLayout, world_size: usize) -> (usize, usize) {
        let (index, copies) = self.copies.unwrap_or((0, 1));
        let own =
            if layout.lanes.is_multiple_of(world_size) { layout.lanes / world_size } else { 1 };
        (index, (1..=copies.min(own)).rfind(|&n| own.is_multiple_of(n)).unwrap_or(1))
    }

    /// Whether this process runs `lane`, which is one of its rank's.
    pub fn works_on(&self, layout: PassLayout, world_size: usize, lane: usize) -> bool {
        let (index, working) = self.turn(layout, world_size);
        lane / world_size % working == index
    }

    /// Whether other processes run some of this rank's lanes.
    pub fn splits(&self, layout: PassLayout, world_size: usize) -> bool {
        self.turn(layout, world_size) != (0, 1)
    }
}

/// What a trainer needs to know of a stream before it runs.
#[derive(Clone, Copy, Debug)]
pub struct Outline {
    /// The rows in a full batch, if the pipeline makes batches. It is 0 if their tokens decide.
    pub batch_size: Option<usize>,
    /// Whether the stream ends.
    pub finite: bool,
    /// Whether ranks may end at different steps.
    pub ragged: bool,
}

impl Loader {
    /// The stream in outline.
    pub fn outline(&self) -> Outline {
        let plan = &self.runner.plan;
        let batching =
            if plan.stages().is_empty() { &plan.batching } else { &plan.parts()[0].plan.batching };
        Outline {
            batch_size: plan.batched.then_some(if batching.budget.is_some() {
                0
            } else {
                batching.size
            }),
            finite: plan.is_finite(),
            ragged: plan.is_finite() && plan.batching.remainder == Some(Remainder::Keep),
        }
    }

    /// Lets the ranks agree on the end of a finite stream without counting it first. They must then
    /// take batches and load states together, under `remainder="drop"` or `"pad"`.
    pub fn set_peers(&mut self, peers: Peers) {
        self.runner.distributed.peers = Some(peers);
        self.runner.distributed.pipeline = self.fingerprint.digest();
    }

    /// Has `host` run the lanes from here on. The batches and the states stay the same.
    pub fn set_host(&mut self, host: Arc<dyn Host>) {
        self.runner.distributed.remote = Some(Remote::new(host, &self.fingerprint));
        self.renew_pass();
    }

    /// Makes this copy number `index` of `copies` of one loader, which deal its lanes among them.
    pub fn set_copy(&mut self, index: usize, copies: usize) -> Result<()> {
        self.survive_fork()?;
        (self.runner.distributed.peers, self.runner.distributed.copies) =
            (None, Some((index, copies)));
        self.renew_pass();
        Ok(())
    }

    /// Starts the pass that follows the one which began with `first_epoch`, wherever the loader is.
    pub fn begin_after(&mut self, first_epoch: u64) -> Result<()> {
        (self.layout.first_epoch, self.ended) = (first_epoch, true);
        self.begin()
    }

    fn renew_pass(&mut self) {
        self.pass =
            self.runner.pass(self.layout, self.pass.states(false), self.pass.ending().as_ref());
    }

    /// Takes the fields out of the next batch, if it is ready, so that they can be sent to a device
    /// early. The loader stays where it is, and hands that batch over, empty, in its turn.
    pub fn take_early(&mut self) -> Option<Record> {
        if self.process != process::id() || self.stride() > 1 || self.failure.is_some() {
            return None;
        }
        self.pass.upcoming().map(std::mem::take).filter(|record| record.iter().len() > 0)
    }
}
