//! Notices a shuffle that is too small for data that is sorted by a label or a source.
//!
//! Blocks are drawn from all over a source, so only files that are read in order can come out badly
//! mixed. A few of their windows are sampled, ever more rarely. In mixed data, two records agree on
//! a label as often between windows as within one; in sorted data they agree within one alone.

use std::sync::{Mutex, PoisonError};

use feedmill_core::process::PerProcess;
use feedmill_core::random::hash;
use feedmill_core::{Fields, Value, WarningSlot};
use feedmill_formats::{Entry, Piece};
use feedmill_op::Tally;
use feedmill_op::source::Layout;

use super::Plan;

/// The fields that data is usually sorted by.
const LABELS: [&str; 11] = [
    "label", "labels", "cls", "class", "category", "target", "source", "subset", "domain", "lang",
    "language",
];

/// The records in a sample, which takes several windows if they are smaller.
const RECORDS: usize = 64;

const MOST_SAMPLES: usize = 64;

/// A sample is lopsided if at least one in this many of its pairs agree.
const LOPSIDED: f64 = 12.0;

/// For each of [`LABELS`], the hashes of the values that some records have.
type Sample = [Vec<u64>; LABELS.len()];

#[derive(Default)]
pub struct SortedWatch {
    pub warning_slot: WarningSlot,
    seen: PerProcess<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    windows: u64,
    /// The number of the next window to look at.
    next: u64,
    open: Sample,
    records: usize,
    samples: Vec<Sample>,
}

impl SortedWatch {
    /// Samples the `records` of one window.
    pub fn look<'a>(
        &self,
        plan: &Plan,
        records: impl Iterator<Item = (&'a Piece, Option<&'a Entry>)>,
    ) {
        if !plan.shuffled || matches!(plan.layout, Layout::Line(_)) {
            return;
        }
        let seen = &mut *self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        seen.windows += 1;
        if seen.windows < seen.next || seen.samples.len() == MOST_SAMPLES {
            return;
        }
        let wanted = LABELS.into_iter().fold(Fields::NONE, Fields::with);
        for (piece, entry) in records.take(RECORDS - seen.records) {
            seen.records += 1;
            let decode = |entry| plan.source.decode((piece, entry), &wanted, &mut Tally::default());
            let Some(Ok(row)) = entry.map(decode) else { continue };
            for (name, values) in LABELS.iter().zip(&mut seen.open) {
                values.extend(row.record.get(name).and_then(label));
            }
        }
        if seen.records < RECORDS {
            return;
        }
        let sample = std::mem::take(&mut seen.open);
        let is_sorted = |&at: &usize| seen.samples.iter().any(|old| differ(&old[at], &sample[at]));
        if let Some(at) = (0..LABELS.len()).find(is_sorted) {
            let (name, files) = (LABELS[at], plan.geometries.usual.streams[1]);
            self.warning_slot.raise(format!(
                "the data is sorted by `{name}` and the shuffle holds too little of it, so batches \
                 have few of its values at a time: raise `buffer`, or `files` above {files}, or \
                 shuffle the data once as you write it"
            ));
        }
        seen.samples.push(sample);
        (seen.records, seen.next) = (0, seen.windows + 1 + seen.windows / 4);
    }
}

fn label(value: &Value) -> Option<u64> {
    match value {
        Value::Int(number) => Some(*number as u64),
        Value::Bool(value) => Some(u64::from(*value)),
        Value::Text(text) => Some(hash(text.as_bytes())),
        Value::Bytes(bytes) => Some(hash(bytes)),
        Value::Array(array) if array.data().len() == 1 => {
            array.clone().into_vec::<i64>().ok().map(|items| items[0] as u64)
        }
        _ => None,
    }
}

/// Whether each sample agrees with itself far more than with the other.
fn differ(a: &[u64], b: &[u64]) -> bool {
    if a.len().min(b.len()) < RECORDS / 2 {
        return false;
    }
    let agreeing = |a: &[u64], b: &[u64]| {
        a.iter().map(|value| b.iter().filter(|other| *other == value).count()).sum::<usize>() as f64
    };
    let within = |a: &[u64]| (agreeing(a, a) - a.len() as f64) / (a.len() * (a.len() - 1)) as f64;
    let (within, between) = (within(a).min(within(b)), agreeing(a, b) / (a.len() * b.len()) as f64);
    within * LOPSIDED >= 1.0 && between * 4.0 < within
}

#[cfg(test)]
mod tests {
    use feedmill_core::random::Key;

    use super::*;

    #[test]
    fn samples_of_one_distribution_never_differ() {
        let mut rng = Key(1).rng();
        for classes in [1, 2, 5, 10, 12, 16, 30, 1000] {
            let mut sample = || (0..RECORDS).map(|_| rng.below(classes) as u64).collect::<Vec<_>>();
            assert!((0..200).all(|_| !differ(&sample(), &sample())), "{classes}");
        }
        let (first, second): (Vec<_>, Vec<_>) = (0..64).map(|n| (n % 4, 4 + n % 4)).unzip();
        assert!(differ(&first, &second));
    }
}
