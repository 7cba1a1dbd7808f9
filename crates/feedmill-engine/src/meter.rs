//! Times the work of a running plan, for `profile`. Until it is switched on, it reads no clock.
//!
//! A task is timed by its thread's CPU clock, which other programs on the machine do not move. That
//! clock costs a system call, too much for ops that take turns within a task, on a row or a few
//! records. Those are timed by the wall clock, and each gets that share of its task's CPU time.
//! A user's function may sleep or wait for a lock, so it is always timed by the CPU clock.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use feedmill_op::{Action, Node, Step};

/// Of the tasks that write batches, one in this many is timed op by op.
const SAMPLED: u64 = 4;

/// A kind of work, in the order in which a record meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    /// Fetching, decompressing and cutting files into records.
    Read,
    /// Turning a record's bytes into fields.
    Parse,
    /// An op on a chunk.
    Op,
    /// An op that runs while a batch is written.
    Late,
    Batch,
}

/// What some time was spent on.
#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub work: Work,
    /// The step that the user wrote.
    pub step: String,
    /// The ops of it that ran, joined if they are fused.
    pub ops: String,
    /// Whether it is a user's function.
    pub function: bool,
    /// Tells apart two ops of one name.
    key: u64,
}

impl Label {
    /// Whether the work can wait for anything but a core.
    pub fn can_block(&self) -> bool {
        self.function || matches!(self.work, Work::Read | Work::Parse)
    }

    pub fn describe(&self) -> String {
        match self.work {
            Work::Read => "reading".into(),
            Work::Parse => "parsing the records".into(),
            Work::Batch => "writing the batches".into(),
            _ if self.ops == self.step => format!("`{}`", self.step),
            _ => format!("`{}` in `{}`", self.ops, self.step),
        }
    }

    pub fn new(work: Work, node: Option<&Node>) -> Label {
        let Some(node) = node else {
            let (step, ops) = match work {
                Work::Read => ("read", "fetch and decompress"),
                Work::Parse => ("read", "parse"),
                _ => ("batch", "stack"),
            };
            return Label { work, step: step.into(), ops: ops.into(), function: false, key: 0 };
        };
        let nodes = match &node.action {
            Action::Images(run) => &run.nodes[..],
            _ => std::slice::from_ref(node),
        };
        let mut steps: Vec<_> = nodes.iter().map(|node| node.step.name()).collect();
        steps.dedup();
        let ops: Vec<_> = nodes.iter().flat_map(Node::ops).map(Step::name).collect();
        let (step, function) = (steps.join(" + "), node.is_function());
        let ops = if function { step.clone() } else { ops.join(" + ") };
        Label { work, step, ops, function, key: node.key.0 }
    }
}

/// The seconds spent on one thing, over all threads.
#[derive(Clone, Debug)]
pub struct Spent {
    pub label: Label,
    pub cpu: f64,
    /// From start to end, so with what it waited for.
    pub wall: f64,
}

/// What the meters of a plan and its parts have measured.
#[derive(Default)]
pub struct Ledger {
    /// The work of [`Work::Late`] is here as it was sampled, and is also within [`Work::Batch`].
    spent: Mutex<Vec<Spent>>,
    /// How many tasks wrote batches, and the CPU nanoseconds of those that were sampled.
    writes: AtomicU64,
    sampled: AtomicU64,
    /// How many tasks are under way.
    open: AtomicU64,
}

impl Ledger {
    fn add(&self, more: Spent) {
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        match spent.iter_mut().find(|spent| spent.label == more.label) {
            Some(spent) => (spent.cpu, spent.wall) = (spent.cpu + more.cpu, spent.wall + more.wall),
            None => spent.push(more),
        }
    }

    /// Gives the tasks of a run that was stopped a moment to end, and so to enter their time.
    pub fn settle(&self) {
        let started = Instant::now();
        while self.open.load(Ordering::Acquire) > 0 && started.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Each kind of work with its own time, in the pipeline's order.
    pub fn totals(&self) -> Vec<Spent> {
        let mut all = self.spent.lock().unwrap_or_else(PoisonError::into_inner).clone();
        all.sort_by_key(|spent| spent.label.work);
        if let Some((batch, rest)) = all.split_last_mut().filter(|s| s.0.label.work == Work::Batch)
        {
            let scale = batch.cpu * 1e9 / self.sampled.load(Ordering::Relaxed).max(1) as f64;
            for late in rest.iter_mut().filter(|spent| spent.label.work == Work::Late) {
                (late.cpu, late.wall) = (late.cpu * scale, late.wall * scale);
                batch.cpu = (batch.cpu - late.cpu).max(0.0);
                batch.wall = (batch.wall - late.wall).max(batch.cpu);
            }
        }
        all
    }

    fn time<T>(&self, label: Label, work: impl FnOnce() -> T) -> T {
        let samples = label.work == Work::Batch
            && self.writes.fetch_add(1, Ordering::Relaxed).is_multiple_of(SAMPLED);
        self.open.fetch_add(1, Ordering::Relaxed);
        LAPS.set((samples || label.work == Work::Parse).then(Vec::new));
        let (wall, cpu) = (Instant::now(), ThreadTime::now());
        let result = work();
        let (cpu, wall) = (cpu.elapsed().as_secs_f64(), wall.elapsed().as_secs_f64());
        let mut own = Spent { label, cpu, wall };
        if samples {
            self.sampled.fetch_add((cpu * 1e9) as u64, Ordering::Relaxed);
        }
        let laps = LAPS.take().unwrap_or_default();
        let (mut native_cpu, mut native_wall) = (cpu, wall);
        for (_, lap) in laps.iter().filter(|(_, lap)| lap.label.function) {
            (native_cpu, native_wall) = (native_cpu - lap.cpu, native_wall - lap.wall);
        }
        for (_, mut lap) in laps {
            if !lap.label.function {
                lap.cpu = native_cpu.max(0.0) * lap.wall / native_wall.max(1e-9);
            }
            if !samples {
                lap.label.work = Work::Op;
                (own.cpu, own.wall) = (own.cpu - lap.cpu, own.wall - lap.wall);
            }
            self.add(lap);
        }
        self.add(own);
        self.open.fetch_sub(1, Ordering::Release);
        result
    }
}

thread_local! {
    /// While this thread is in a task that is timed op by op: each op's address, and its time so far.
    static LAPS: RefCell<Option<Vec<(usize, Spent)>>> = const { RefCell::new(None) };
}

/// A faster way to the same result, or a retreat from one.
#[derive(Clone, Copy, Debug)]
pub enum Fusion {
    /// A batch was gathered from its documents, with no record between.
    PackedBatch,
    /// Some of its rows came through a mix.
    MixedRows,
    /// Two maps ran as one.
    JoinedMaps,
    /// Several steps on an image ran as one.
    JoinedImages,
    /// An image was written straight into its batch.
    ImageIntoBatch,
    /// One of these was given up, and the plain steps ran in its place.
    Retreat,
}

/// Which fusions have run, for tests to see.
#[derive(Default)]
pub struct FusionLog(AtomicU64);

impl FusionLog {
    pub const fn new() -> FusionLog {
        FusionLog(AtomicU64::new(0))
    }

    #[inline]
    pub fn note(&self, fusion: Fusion) {
        // Writing only once keeps the threads from contending.
        if !self.has(fusion) {
            self.0.fetch_or(1 << fusion as u32, Ordering::Relaxed);
        }
    }

    #[inline]
    pub fn has(&self, fusion: Fusion) -> bool {
        self.0.load(Ordering::Relaxed) & 1 << fusion as u32 != 0
    }
}

/// A plan's stopwatch.
#[derive(Default)]
pub struct Meter(OnceLock<Arc<Ledger>>);

impl Meter {
    pub fn switch_on(&self, ledger: &Arc<Ledger>) {
        self.0.get_or_init(|| Arc::clone(ledger));
    }

    /// Runs a task's worth of `work`, which is not an op.
    pub fn time<T>(&self, kind: Work, work: impl FnOnce() -> T) -> T {
        match self.0.get() {
            None => work(),
            Some(ledger) => ledger.time(Label::new(kind, None), work),
        }
    }

    /// Runs `work`, which is the op of `node` on a chunk, or on a slice within [`Work::Parse`].
    pub fn time_op<T>(&self, node: &Node, work: impl FnOnce() -> T) -> T {
        match self.0.get() {
            None => work(),
            Some(_) if LAPS.with_borrow(Option::is_some) => self.time_late(node, work),
            Some(ledger) => ledger.time(Label::new(Work::Op, Some(node)), work),
        }
    }

    /// Runs `work`, which is the op of `node` on a row or a batch, within [`Work::Batch`].
    #[inline]
    pub fn time_late<T>(&self, node: &Node, work: impl FnOnce() -> T) -> T {
        let timed = self.0.get().is_some() && LAPS.with_borrow(Option::is_some);
        let started = timed.then(|| (Instant::now(), node.is_function().then(ThreadTime::now)));
        let result = work();
        if let Some((wall, cpu)) = started {
            let cpu = cpu.map_or(0.0, |cpu| cpu.elapsed().as_secs_f64());
            add_lap(node, cpu, wall.elapsed().as_secs_f64());
        }
        result
    }
}

#[cold]
fn add_lap(node: &Node, cpu: f64, wall: f64) {
    let address = std::ptr::from_ref(node) as usize;
    LAPS.with_borrow_mut(|laps| {
        let laps = laps.get_or_insert_default();
        match laps.iter_mut().find(|(other, _)| *other == address) {
            Some((_, lap)) => (lap.cpu, lap.wall) = (lap.cpu + cpu, lap.wall + wall),
            None => {
                let label = Label::new(Work::Late, Some(node));
                laps.push((address, Spent { label, cpu, wall }));
            }
        }
    });
}
