//! Whose turn any row of a mix is, without going through the rows before it.
//!
//! The sources are the leaves of a Huffman tree. Each node divides its rows between its two children, so
//! that neither is ever more than half a row off its share.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Shares are counted in these parts of 1.
const WHOLE: u128 = 1 << 64;

pub(super) struct Turns {
    sources: usize,
    /// The node of index `sources + n` is the `n`th of these. The last is the root.
    splits: Vec<Split>,
}

struct Split {
    children: [usize; 2],
    /// The first child's share.
    share: u128,
}

impl Split {
    /// How many of the node's first `rows` each child gives.
    fn divide(&self, rows: u64) -> [u64; 2] {
        let first = ((u128::from(rows) * self.share + WHOLE / 2) / WHOLE) as u64;
        [first, rows - first]
    }

    /// The most rows of which the children give no more than they `have`.
    fn most(&self, have: [u64; 2]) -> u64 {
        let [first, second] = have.map(|rows| u128::from(rows) * WHOLE + WHOLE / 2);
        ((first - 1) / self.share).min(second / (WHOLE - self.share)).try_into().unwrap_or(u64::MAX)
    }
}

impl Turns {
    /// The turns of sources with these `weights`, of which there is at least one.
    pub fn new(weights: impl Iterator<Item = f64>) -> Turns {
        // Numbers above 0 sort as their bits do.
        let mut nodes: BinaryHeap<_> =
            weights.zip(0..).map(|(it, at)| Reverse((it.to_bits(), at))).collect();
        let mut turns = Turns { sources: nodes.len(), splits: Vec::new() };
        while let (Some(Reverse(light)), Some(Reverse(heavy))) = (nodes.pop(), nodes.pop()) {
            let [light_weight, heavy_weight] = [light.0, heavy.0].map(f64::from_bits);
            let total = light_weight + heavy_weight;
            let share = ((light_weight / total * WHOLE as f64) as u128).max(1);
            nodes.push(Reverse((total.to_bits(), turns.sources + turns.splits.len())));
            // Of two with one weight, the earlier starts.
            turns.splits.push(Split { children: [light.1, heavy.1], share });
        }
        turns
    }

    /// The source that gives this `row`, and how many it has given before.
    pub fn of(&self, mut row: u64) -> (usize, u64) {
        let mut node = self.sources + self.splits.len() - 1;
        while let Some(split) = node.checked_sub(self.sources).map(|at| &self.splits[at]) {
            let before = split.divide(row);
            let child = usize::from(split.divide(row + 1)[0] == before[0]);
            (node, row) = (split.children[child], before[child]);
        }
        (node, row)
    }

    /// How many of the first `rows` each source gives.
    pub fn counts(&self, rows: u64) -> Vec<u64> {
        let mut counts = vec![rows; self.sources + self.splits.len()];
        for (at, split) in self.splits.iter().enumerate().rev() {
            let [first, second] = split.children;
            [counts[first], counts[second]] = split.divide(counts[self.sources + at]);
        }
        counts.truncate(self.sources);
        counts
    }

    /// The first row whose source has none left, when they `have` so many.
    pub fn end(&self, mut have: Vec<u64>) -> u64 {
        for split in &self.splits {
            have.push(split.most(split.children.map(|child| have[child])));
        }
        have[have.len() - 1]
    }
}

#[cfg(test)]
mod tests {
    use feedmill_core::random::Key;

    use super::*;

    #[test]
    fn turns_counts_and_ends_agree_and_stay_near_their_shares() {
        for seed in 0..100 {
            let mut rng = Key::new(seed).rng();
            let weights: Vec<_> =
                (0..1 + rng.below(12)).map(|_| rng.unit().powi(3) + 1e-4).collect();
            let (turns, total) = (Turns::new(weights.iter().copied()), weights.iter().sum::<f64>());
            let bound = if weights.len() <= 3 { 1.0 } else { 1.7 };
            let mut given = vec![0; weights.len()];
            for row in 0..500 {
                assert_eq!((turns.counts(row), turns.end(given.clone())), (given.clone(), row));
                let (source, before) = turns.of(row);
                assert_eq!(before, given[source]);
                given[source] += 1;
                let off = |(&given, weight): (&u64, f64)| {
                    (given as f64 - weight / total * (row + 1) as f64).abs()
                };
                assert!(
                    given.iter().zip(weights.iter().copied()).map(off).all(|off: f64| off < bound)
                );
            }
        }
    }
}
