//! How a pipeline is run.

mod cores;

use std::sync::Arc;

use feedmill_core::{Error, Result};
use feedmill_op::source::OpenedFiles;

use crate::cursor::{Geometry, MOST};
use crate::meter::FusionLog;
use crate::plan::Observer;

/// Called now and then on the caller's thread while it waits. An error ends the wait.
pub type Interrupt = Arc<dyn Fn() -> Result<()> + Send + Sync>;

/// Called on the caller's thread with a line of text for the user.
pub type OnProgress = Arc<dyn Fn(&str) + Send + Sync>;

/// What a bad record does to a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnError {
    /// It stops the run, after the good batches before it.
    #[default]
    Raise,
    /// It is dropped, counted and logged.
    Skip,
}

impl std::str::FromStr for OnError {
    type Err = Error;

    fn from_str(name: &str) -> Result<OnError> {
        match name {
            "raise" => Ok(OnError::Raise),
            "skip" => Ok(OnError::Skip),
            _ => Err(Error::recipe(format!("`errors` is \"raise\" or \"skip\", not {name:?}"))),
        }
    }
}

/// How a pipeline is run. Only `seed` and `lanes` change the batches.
#[derive(Clone)]
pub struct Options {
    /// The root of every random draw.
    pub seed: u64,
    /// Worker threads; by default this process's share of the cores.
    pub threads: Option<usize>,
    /// This process's place among those that share the data.
    pub rank: usize,
    /// How many processes share the data.
    pub world_size: usize,
    /// How many ranks share this machine's cores, where no launcher's variable says so.
    pub local_ranks: usize,
    /// How many parts the data is dealt into; by default a state's number, else the world size.
    pub lanes: Option<usize>,
    /// About how many bytes the loader may hold ahead; by default 512 MiB, and no limit for images.
    pub memory: Option<u64>,
    /// What a bad record does.
    pub errors: OnError,
    /// Whether each [`Loader::begin`](crate::Loader::begin) replays the first epoch.
    pub restart: bool,
    /// Lets the caller end a wait, as for Ctrl-C.
    pub interrupt: Option<Interrupt>,
    /// Is told every few seconds how far a slow resume has come.
    pub progress: Option<OnProgress>,
    /// Whether to deal as version 1 did, which a write that it began must go on with.
    #[doc(hidden)]
    pub first_order: bool,
    /// Whether stored tokens may run in the one order. If not, they are dealt as text is.
    #[doc(hidden)]
    pub one_order: bool,
    /// Whether steps may be fused. The batches are the same either way.
    #[doc(hidden)]
    pub fuse: bool,
    /// Replaces the planned sizes, so that a test meets many windows and groups in little data.
    #[doc(hidden)]
    pub geometry: Option<Geometry>,
    /// Notes which fusions ran.
    #[doc(hidden)]
    pub fusions: Arc<FusionLog>,
    /// Watches the ops run. It needs `fuse` to be off.
    #[doc(hidden)]
    pub observer: Option<Arc<dyn Observer>>,
    /// Is told of the files that steps open by the paths in records.
    #[doc(hidden)]
    pub opened: Option<OpenedFiles>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            seed: 0,
            threads: None,
            rank: 0,
            world_size: 1,
            local_ranks: 1,
            lanes: None,
            errors: OnError::Raise,
            restart: false,
            interrupt: None,
            memory: None,
            progress: None,
            first_order: false,
            one_order: true,
            fuse: true,
            geometry: None,
            fusions: Arc::default(),
            observer: None,
            opened: None,
        }
    }
}

impl Options {
    /// Refuses a rank, or a number of threads or lanes, that is out of range.
    pub fn check(&self) -> Result<()> {
        let Options { rank, world_size, threads, lanes, .. } = *self;
        let cause = if !(1..=MOST).contains(&world_size) {
            format!("the world size must be from 1 to {MOST}, not {world_size}")
        } else if rank >= world_size {
            format!("rank {rank} is outside a world of {world_size}")
        } else if threads.is_some_and(|threads| !(1..=4096).contains(&threads)) {
            "`threads` must be from 1 to 4096".into()
        } else if lanes.is_some_and(|n| !(1..=MOST).contains(&n) || n % world_size != 0) {
            format!("`lanes` must be a multiple of the world size, {world_size}, up to {MOST}")
        } else if let Some(bytes) = self.memory.filter(|&bytes| bytes < 1 << 20) {
            format!("`memory` is in bytes, and must be 2^20 or more, not {bytes}")
        } else {
            return Ok(());
        };
        Err(Error::recipe(cause))
    }

    /// The threads asked for, or the cores divided among the processes that the launcher put here.
    pub fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(|| cores::share(self.world_size, self.local_ranks))
    }

    /// Fails if the caller has been interrupted.
    pub fn poll_interrupt(&self) -> Result<()> {
        self.interrupt.as_ref().map_or(Ok(()), |interrupt| interrupt())
    }
}
