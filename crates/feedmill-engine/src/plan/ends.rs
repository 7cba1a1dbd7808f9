//! Where a plan's stream ends, and what to say if the ranks would not end together or get nothing.

use feedmill_core::wording::count;
use feedmill_core::{Error, Result};
use feedmill_op::Remainder;
use feedmill_op::report::Notes;

use super::{Counter, Plan};

impl Plan {
    /// Whether the stream ends at all.
    pub fn is_finite(&self) -> bool {
        self.epochs.is_some() || self.counters.iter().any(Counter::ends_the_pass)
    }

    /// Whether the stream is endless but for a `take` of batches, so that its length is known.
    pub fn ends_by_taking_batches(&self) -> bool {
        let mut endings = (0..self.counters.len()).filter(|&at| self.counters[at].ends_the_pass());
        self.epochs.is_none()
            && endings.next().is_some_and(|first| self.batching.counters.contains(&first))
    }

    /// The batches that the counters let through of an endless stream, given what each has `left`.
    pub fn taken_batches(&self, left: impl Fn(usize, Counter) -> u64) -> u64 {
        self.batching.counters.iter().fold(u64::MAX, |batches, &index| match self.counters[index] {
            Counter { per_epoch: true, .. } => batches,
            counter if counter.takes => batches.min(left(index, counter)),
            counter => batches.saturating_sub(left(index, counter)),
        })
    }

    /// Whether a `take` before `batch` ends the stream.
    pub fn takes_rows(&self) -> bool {
        self.is_finite() && self.epochs.is_none() && !self.ends_by_taking_batches()
    }

    /// Whether an endless stream is cut to fewer than so many `batches`.
    pub fn takes_less_than(&self, batches: usize) -> bool {
        self.ends_by_taking_batches() && self.taken_batches(|_, counter| counter.n) < batches as u64
    }

    pub fn check_remainder(&self, ranks: usize) -> Result<()> {
        let remainder = self.batching.remainder;
        let taken = self.taken_batches(|_, counter| counter.n);
        let whole_steps = matches!(remainder, None | Some(Remainder::Drop));
        if whole_steps && self.takes_less_than(ranks) && !self.asks_for_nothing {
            let (taken, ranks) = (count(taken, "batch"), count(ranks as u64, "rank"));
            return Err(Error::recipe(format!(
                "`take` leaves {taken}, which is no step for {ranks}"
            ))
            .hint(
                "`take` counts the batches of all ranks, so multiply the steps by their number",
            ));
        }
        // A last `take` is rounded down to whole steps, so that a run can move to any world size.
        let takes_last = self.batching.counters.last().is_some_and(|&at| self.counters[at].takes);
        let ends_evenly =
            self.ends_by_taking_batches() && (takes_last || taken.is_multiple_of(ranks as u64));
        if ranks == 1 || remainder.is_some() || !self.is_finite() || ends_evenly {
            return Ok(());
        }
        Err(Error::recipe("on several ranks, a finite stream needs `remainder`, or they end at different steps")
            .hint("\"drop\" stops all ranks together, \"pad\" fills until all have ended, \"keep\" lets them differ"))
    }

    /// The error for a stream that gave nothing in so many `epochs`, with the likely cause.
    pub fn nothing_survives(&self, notes: &Notes, epochs: u64, lane: Option<usize>) -> Error {
        let each = |total: u64| total.div_ceil(epochs.max(1));
        let tally = &notes.tally;
        let (cause, help) = if notes.arrived > 0 {
            let rows = count(each(notes.arrived), "row");
            (
                format!("the {rows} of an epoch make no batch"),
                "put `repeat` before `batch`, or lower its size",
            )
        } else if tally.unused_tokens > 0 {
            let cause = "one document alone cannot make next-sentence pairs, nor one sentence an ordered pair";
            (
                cause.into(),
                "add documents, or check that `read` splits them as you mean with `document=`; \
                 documents of many megabytes need `shuffle`, with a `buffer` of several",
            )
        } else if tally.records == 0 {
            ("there are no records".into(), "check the files, and any `take` or `skip`")
        } else {
            let fates =
                [(tally.filtered, "filtered out"), (tally.skipped, "bad"), (tally.empty, "empty")];
            let fates = fates
                .iter()
                .filter(|fate| fate.0 > 0)
                .map(|(n, fate)| format!(", {} {fate}", each(*n)));
            let first = notes
                .skipped
                .first()
                .map_or(String::new(), |error| format!("; {}", error.headline()));
            let read = count(each(tally.records), "record");
            (
                format!("{read} read{}{first}", fates.collect::<String>()),
                "check the filters, and any `take` or `skip`",
            )
        };
        let (place, help) = match lane {
            Some(lane) => (
                format!(" in lane {lane}"),
                format!("{help}; fewer lanes or ranks would each get more"),
            ),
            None => (String::new(), help.into()),
        };
        Error::data(format!("nothing{place} survives of {}: {cause}", self.source.describe()))
            .with_help(help)
    }
}
