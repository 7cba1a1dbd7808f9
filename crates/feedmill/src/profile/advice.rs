//! Tells from a profile what limits a run, and what would help.

use feedmill_core::wording::count;
use feedmill_engine::meter::{Label, Spent, Work};
use feedmill_engine::plan::Plan;
use feedmill_op::source::Layout;

/// Below this share of the threads' time, something other than the work itself is the limit.
const BUSY: f64 = 0.7;

/// A shorter run is mostly its start.
const LEAST_SECONDS: f64 = 0.5;

pub struct Measured<'a> {
    pub plan: &'a Plan,
    pub spent: &'a [Spent],
    /// The CPU seconds outside any task.
    pub other: f64,
    pub seconds: f64,
    pub threads: usize,
}

impl Measured<'_> {
    /// How many times longer than its CPU time work takes that never blocks, for want of a core.
    fn stretch(&self) -> f64 {
        let computing = self.spent.iter().filter(|spent| !spent.label.can_block());
        let (wall, cpu) = computing.fold((0.0, 0.0), |sum, s| (sum.0 + s.wall, sum.1 + s.cpu));
        if cpu < 0.02 { 1.0 } else { f64::max(wall / cpu, 1.0) }
    }

    /// The seconds for which the work was blocked, as by storage or a lock.
    pub fn waited(&self, spent: &Spent) -> f64 {
        let idle = spent.wall - spent.cpu * self.stretch();
        if spent.label.can_block() { idle.max(0.0) } else { 0.0 }
    }

    fn remedy(&self, label: &Label) -> &'static str {
        let has =
            |ops: &[&str]| label.ops.split(" + ").any(|own| ops.iter().any(|op| own.contains(op)));
        match label.work {
            Work::Late if label.function => {
                "Python runs one function at a time, whatever the threads: pass `processes=` to \
                 `load`, use built-in ops in its place, or do its work on the accelerator"
            }
            _ if label.function => {
                "Python runs one function at a time, whatever the threads: pass `processes=` to \
                 `load`, use built-in ops in its place, or `write` its results once"
            }
            Work::Read if self.plan.any(|plan| plan.source.is_remote()) => {
                "read from the same region, use fewer and larger files, or copy them to a local disk"
            }
            Work::Read if self.plan.any(|plan| matches!(plan.layout, Layout::Streams(_))) => {
                "one thread reads each compressed file: split a large one, open more at a time with \
                 `shuffle(files=)`, or store the data uncompressed; zstd costs less than gzip"
            }
            Work::Read => "put the files on a faster disk, or `cache` them if they fit in memory",
            Work::Parse if self.plan.any(Plan::has_images) => {
                "many small files are slow to open: pack them as WebDataset or Parquet"
            }
            Work::Parse => {
                "`keep` only the fields that you need, or `write` the data as Parquet or npy"
            }
            Work::Batch if !self.plan.batched => "add `batch`, which hands rows over together",
            Work::Batch => "smaller types make less to copy: `dtype=\"int32\"`, or images as uint8",
            _ if has(&["decode", "page_image"]) => {
                "decoding takes time by the pixel: store the images near the size that you train on"
            }
            _ if has(&["encode", "tok", "split_sentences"]) => {
                "to tokenize only once, `write` the ids that `encode` gives and `read` those"
            }
            _ if has(&["where", "holdout"]) => "`write` what the filter keeps, and `read` that",
            _ => "put filters before it; if it draws nothing, `cache` or `write` what it gives",
        }
    }
}

/// What limits the run, and what to do about it.
pub fn diagnose(run: &Measured) -> (String, Vec<String>) {
    let cpu = run.spent.iter().map(|spent| spent.cpu).sum::<f64>() + run.other;
    let held = |spent: &Spent| spent.cpu + run.waited(spent);
    let most = |by: &dyn Fn(&Spent) -> f64| run.spent.iter().max_by(|a, b| by(a).total_cmp(&by(b)));
    let busy = cpu / (run.seconds * run.threads as f64);
    let crowded = run.stretch() * BUSY > 1.0;
    // Idle threads are waiting for whatever is under way for most of the run.
    let holds_up =
        |spent: &&Spent| busy < BUSY && spent.label.can_block() && held(spent) > run.seconds / 2.0;
    let blocking = most(&held).filter(holds_up);
    let mut advice = Vec::new();
    let bottleneck = match (blocking, most(&|spent| spent.cpu)) {
        (Some(spent), _) if run.waited(spent) > spent.cpu / 2.0 => {
            advice.push(run.remedy(&spent.label).into());
            let share = 100.0 * run.waited(spent) / held(spent);
            format!("{}, which waits for {share:.0}% of its time", spent.label.describe())
        }
        (Some(spent), _) | (None, Some(spent)) if spent.cpu >= run.other => {
            advice.push(run.remedy(&spent.label).into());
            let share = 100.0 * spent.cpu / cpu.max(1e-9);
            format!("{}, with {share:.0}% of the CPU time", spent.label.describe())
        }
        _ => {
            advice.push(match run.plan.batched {
                true => "larger batches are fewer to hand over, and more lanes order rows side by side",
                false => "add `batch`, which hands rows over together",
            }.into());
            let share = 100.0 * run.other / cpu.max(1e-9);
            format!("ordering and handing over, with {share:.0}% of the CPU time")
        }
    };
    let threads = count(run.threads as u64, "thread");
    if run.seconds < LEAST_SECONDS {
        advice.push("the run was too short to measure well: add `repeat`, or more data".into());
    } else if crowded {
        advice.push(format!(
            "the {threads} had a core for only {:.0}% of the time that they could run: other \
             programs are using the cores, or there are fewer cores than threads",
            100.0 / run.stretch()
        ));
    } else if busy >= BUSY && blocking.is_none() && !run.spent.iter().any(|s| s.label.function) {
        advice.push(format!("it keeps {threads} busy, so more cores would make it faster"));
    }
    (bottleneck, advice)
}

#[cfg(test)]
mod tests {
    use feedmill_core::Record;

    use super::*;
    use crate::{Options, Pipeline};

    /// The diagnosis of 4 threads for 10 s, given the CPU and wall seconds of reading and stacking.
    fn diagnosis(read: [f64; 2], stack: [f64; 2], other: f64) -> String {
        let pipeline = Pipeline::from_records(vec![Record::of("x".into(), 1i64)]);
        let pipeline = pipeline.then(&Pipeline::parse("batch(2)").unwrap());
        let (plan, _) = feedmill_engine::planner::plan(&pipeline, &Options::default()).unwrap();
        let spent = [(Work::Read, read), (Work::Batch, stack)].map(|(work, [cpu, wall])| Spent {
            label: Label::new(work, None),
            cpu,
            wall,
        });
        let run = Measured { plan: &plan, spent: &spent, other, seconds: 10.0, threads: 4 };
        let (bottleneck, advice) = diagnose(&run);
        format!("{bottleneck}; {}", advice.join("; "))
    }

    #[test]
    fn waiting_for_storage_is_told_from_waiting_for_a_core() {
        let slow_disk = diagnosis([1.0, 10.0], [3.0, 3.0], 0.1);
        assert!(slow_disk.starts_with("reading, which waits for 90%"), "{slow_disk}");
        let crowded = diagnosis([2.0, 8.0], [8.0, 32.0], 0.0);
        assert!(crowded.starts_with("writing the batches, with 80%"), "{crowded}");
        assert!(crowded.contains("a core for only 25%"), "{crowded}");
        assert!(diagnosis([4.0, 4.0], [34.0, 34.0], 1.0).contains("more cores"));
        assert!(diagnosis([1.0, 1.0], [2.0, 2.0], 9.0).starts_with("ordering and handing over"));
    }
}
