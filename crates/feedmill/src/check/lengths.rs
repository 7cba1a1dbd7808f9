//! How long the records are, in each unit that applies.

use std::collections::BTreeMap;

use feedmill_core::{Place, Value};
use feedmill_image::encoded;
use feedmill_op::source::{Origin, Source};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Characters,
    Bytes,
    Items,
    Tokens,
    Width,
    Height,
}

const UNIT_NAMES: [&str; 6] = ["characters", "bytes", "items", "tokens", "width", "height"];

impl Unit {
    /// The length of a value, in its own unit.
    pub fn measure(value: &Value) -> Option<(Unit, u64)> {
        let (unit, length) = match value {
            Value::Text(text) => (Unit::Characters, text.chars().count()),
            Value::List(items) => (Unit::Items, items.len()),
            Value::Array(array) => (Unit::Items, *array.shape().first()?),
            other => (Unit::Bytes, encoded(other).ok()?.len()),
        };
        Some((unit, length as u64))
    }
}

/// The spread of the good records' lengths.
#[derive(Clone, Debug)]
pub struct Lengths {
    /// "characters", "bytes", "items" or "tokens"; or an image's "width" or "height".
    pub unit: &'static str,
    /// The least.
    pub min: u64,
    /// What half are within.
    pub median: u64,
    /// What 90% are within.
    pub p90: u64,
    /// What 99% are within.
    pub p99: u64,
    /// The greatest.
    pub max: u64,
    /// The mean.
    pub mean: f64,
    /// A record of the greatest.
    pub longest: Place,
}

/// For each unit, how many records have each length, and one of the longest.
#[derive(Default)]
pub struct LengthCounter(BTreeMap<Unit, (BTreeMap<u64, u64>, Origin)>);

impl LengthCounter {
    pub fn add(&mut self, unit: Unit, size: u64, origin: Origin) {
        let (counts, longest) = self.0.entry(unit).or_insert_with(|| (BTreeMap::new(), origin));
        if counts.last_key_value().is_some_and(|(&most, _)| size > most) {
            *longest = origin;
        }
        *counts.entry(size).or_default() += 1;
    }

    pub fn finish(self, source: &dyn Source) -> Vec<Lengths> {
        let spread = |(unit, (counts, longest)): (Unit, (BTreeMap<u64, u64>, Origin))| {
            let records: u64 = counts.values().sum();
            let within = |percent: u64| {
                let mut seen = 0;
                let reaches = |&(_, count): &(&u64, &u64)| {
                    seen += count;
                    seen * 100 >= records * percent
                };
                counts.iter().find(reaches).map_or(0, |(&size, _)| size)
            };
            let [min, median, p90, p99, max] = [0, 50, 90, 99, 100].map(within);
            let mean = counts.iter().map(|(size, n)| size * n).sum::<u64>() as f64 / records as f64;
            // A pipeline without a tokenizer has none.
            (unit != Unit::Tokens || max > 0).then(|| {
                let (unit, longest) = (UNIT_NAMES[unit as usize], source.locate(longest));
                Lengths { unit, min, median, p90, p99, max, mean, longest }
            })
        };
        self.0.into_iter().filter_map(spread).collect()
    }
}
