//! Counts words, and ranks them.

use std::cmp::Reverse;

use feedmill_core::{Error, Result};

use super::table::{MOST_WORDS, WordTable};

/// How often each word has been seen.
pub struct WordCounts {
    table: WordTable,
    counts: Vec<u64>,
}

impl Default for WordCounts {
    fn default() -> WordCounts {
        WordCounts { table: WordTable::with_capacity(1 << 14), counts: Vec::new() }
    }
}

#[inline(always)]
fn add_count(counts: &mut Vec<u64>, index: u32, by: u64) {
    match counts.get_mut(index as usize) {
        Some(count) => *count += by,
        None => counts.push(by),
    }
}

impl WordCounts {
    /// Counts the [words](super::words) of `text`.
    pub fn add(&mut self, text: &str) {
        self.table.add_all(text, |index| add_count(&mut self.counts, index, 1));
    }

    /// Adds the counts of `other` to these.
    #[must_use]
    pub fn merge(mut self, other: WordCounts) -> WordCounts {
        for (word, &count) in other.table.words().zip(&other.counts) {
            add_count(&mut self.counts, self.table.add(word), count);
        }
        self
    }

    /// How many words were counted.
    pub fn total(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// How many different words were counted.
    pub fn distinct(&self) -> usize {
        self.table.len()
    }

    /// The `n` most frequent words with their counts, by falling count and then by code point.
    ///
    /// # Errors
    /// There were more different words than can be told apart.
    pub fn most_frequent(&self, n: usize) -> Result<Vec<(&str, u64)>> {
        if self.distinct() == MOST_WORDS as usize {
            return Err(Error::data("there are over 2^31 different words"));
        }
        let mut counts = self.counts.clone();
        let least = match counts.len().checked_sub(n.max(1)) {
            Some(at) => *counts.select_nth_unstable(at).1,
            None => 0,
        };
        let frequent = self.counts.iter().enumerate().filter(|(_, count)| **count >= least);
        let mut ranked: Vec<_> =
            frequent.map(|(at, &count)| (self.table.word(at), count)).collect();
        ranked.sort_unstable_by_key(|&(word, count)| (Reverse(count), word));
        ranked.truncate(n);
        Ok(ranked)
    }
}
