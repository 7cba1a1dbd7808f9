//! The steps that shape the stream itself. The planner and the engine carry them out.

use feedmill_core::Name;
use feedmill_op::{Action, FolderPath, Positive, Verdict, builds, declare};

use crate::closures::{PLAIN, Usage};

declare! {
    /// Puts the records in a new order each epoch. Epochs never mix.
    ///
    /// Each epoch permutes the files' blocks, fills a window from many of them and permutes the
    /// window. The rows that a task makes from a group of records are shuffled too.
    ///
    /// Example: `shuffle(buffer=10_000)`
    Shuffle as "shuffle" {
        /// About how many records a window holds; by default, as many as take 32 MiB.
        buffer: Option<Positive> = "None",
        /// How many compressed files fill a window; by default 16, or down to 4 of over 256 MiB each.
        /// More mix sorted shards better, and make a resume slower.
        files: Option<Positive> = "None",
        /// Lets a later `take` or `skip` pick other records each epoch. Without it their second epoch
        /// is refused, since a split made that way leaks; `holdout` makes one that does not.
        resample: bool = "False",
    }
}

builds!(Shuffle, |op, _| {
    let (buffer, files) = (op.buffer.map(|n| n.0 as u64), op.files.map(|n| n.0));
    Ok(Action::Shuffle { buffer, files, resample: op.resample })
});

declare! {
    /// Runs the steps before it again, epoch after epoch.
    ///
    /// Before `batch`, a batch may span two epochs. After it, each epoch ends its own last batch.
    ///
    /// Example: `repeat(3)`
    Repeat as "repeat" {
        /// The number of epochs; endless by default.
        times: Option<Positive> = "None",
    }
}

builds!(Repeat, |op, _| Ok(Action::Repeat(op.times.map(|times| times.0 as u64))));

declare! {
    /// Keeps the first `n` records, rows or batches.
    ///
    /// Straight after `read`, or before `shuffle`, these are the first in file order, whatever the
    /// lanes. Elsewhere `n` is a total, dealt evenly over the lanes.
    ///
    /// Example: `take(10)`
    Take as "take" {
        /// How many.
        n: u64,
    }
}

builds!(Take, |op, _| Ok(Action::Take(op.n)));

declare! {
    /// Passes over the first `n` records, rows or batches, counted as by `take`.
    ///
    /// Example: `skip(10)`
    Skip as "skip" {
        /// How many.
        n: u64,
    }
}

builds!(Skip, |op, _| Ok(Action::Skip(op.n)));

declare! {
    /// Keeps what flows here, so that the steps before it run once, when the pipeline is loaded.
    ///
    /// Without `folder`, each process holds the whole result in memory.
    ///
    /// Example: `where("len(text)", ">", 200) | cache | shuffle | repeat(2)`
    Cache as "cache" {
        /// Allows random steps before it, whose first draws then serve every epoch.
        freeze: bool = "False",
        /// Writes the records there, as `write` does, and reads them from then on. Ranks share the
        /// work. A folder of other steps or files is an error. Before a text task, only the ids and
        /// their loss mask are kept.
        folder: Option<FolderPath> = "None",
    }
}

builds!(Cache, |op, _| match op.folder {
    // A loader never sees this step, but a `read`. `check` and `explain` look through it.
    Some(_) => Usage::new(Vec::<Name>::new(), PLAIN).on_records(|_, _| Ok(Verdict::Keep)),
    None => Ok(Action::Cache { freeze: op.freeze }),
});
