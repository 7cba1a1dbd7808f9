//! Splits a page that is too long for one row, at word bounds.

use std::ops::Range;

/// The words of each chunk, given each word's tokens. No chunk has more than `budget` tokens.
///
/// A chunk that would be under half full reaches back into the one before, so that its words keep
/// some context. A word longer than `budget` is in no chunk, and no chunk is without a token.
pub fn split(lengths: &[u32], budget: usize) -> Vec<Range<usize>> {
    let (mut chunks, mut next) = (Vec::new(), 0);
    while next < lengths.len() {
        let (mut start, mut end, mut tokens) = (next, next, 0);
        while end < lengths.len() && tokens + lengths[end] as usize <= budget {
            tokens += lengths[end] as usize;
            end += 1;
        }
        next = end.max(start + 1);
        if tokens == 0 {
            continue;
        }
        if 2 * tokens < budget {
            while start > 0 && tokens + lengths[start - 1] as usize <= budget {
                start -= 1;
                tokens += lengths[start] as usize;
            }
        }
        chunks.push(start..end);
    }
    chunks
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_chunk_under_half_full_reaches_back() {
        assert_eq!(split(&[1; 10], 8), [0..8, 2..10]);
        assert_eq!(split(&[1; 12], 8), [0..8, 8..12]);
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn chunks_fit_and_hold_every_word_that_can(
            lengths in prop::collection::vec(0..14u32, 0..60),
            budget in 1..12usize,
        ) {
            let chunks = split(&lengths, budget);
            for chunk in &chunks {
                let tokens = lengths[chunk.clone()].iter().sum::<u32>() as usize;
                prop_assert!((1..=budget).contains(&tokens));
            }
            for (word, &length) in lengths.iter().enumerate().filter(|(_, length)| **length > 0) {
                let held = chunks.iter().any(|chunk| chunk.contains(&word));
                prop_assert_eq!(held, length as usize <= budget);
            }
        }
    }
}
