//! BERT's masking: choose tokens to predict, then hide 80%, corrupt 10% and leave 10%.

use std::hint::select_unpredictable;

use feedmill_core::random::Rng;

/// The label of a position that has no loss.
pub const IGNORE: i32 = -100;

/// Masks rows for one vocabulary.
#[derive(Clone, Debug)]
pub struct Masker {
    mask_id: i32,
    /// The special ids, as runs of (first, count). There are few, so a row is checked in SIMD.
    special: Vec<(i32, u32)>,
    replacements: Vec<i32>,
}

impl Masker {
    /// `special` ids, sorted, are never chosen. Random tokens are drawn from `replacements`.
    pub fn new(mask_id: u32, special: &[u32], replacements: Vec<i32>) -> Masker {
        assert!(!replacements.is_empty(), "there is a token to draw");
        let runs = special.chunk_by(|a, b| a + 1 == *b);
        let special = runs.map(|run| (run[0] as i32, run.len() as u32)).collect();
        Masker { mask_id: mask_id as i32, special, replacements }
    }

    #[inline]
    fn is_special(&self, id: i32) -> bool {
        self.special.iter().fold(false, |found, &run| found | within(id, run))
    }

    /// Masks `ids` in place and returns the labels.
    ///
    /// The count is `probability` of the ordinary tokens, rounded up or down at random so that the
    /// rate is exact over many rows, and at least one so that the loss is never NaN. With
    /// `word_starts`, which flags each word's first token, a word is chosen whole or not at all.
    pub fn mask(
        &self,
        ids: &mut [i32],
        word_starts: Option<&[bool]>,
        probability: f64,
        rng: &mut Rng,
    ) -> Vec<i32> {
        let mut labels = vec![IGNORE; ids.len()];
        let in_run = |&run| ids.iter().map(|&id| u32::from(within(id, run))).sum::<u32>() as usize;
        let ordinary = ids.len() - self.special.iter().map(in_run).sum::<usize>();
        if ordinary == 0 || probability == 0.0 {
            return labels;
        }
        let mut wanted = ((ordinary as f64 * probability + rng.unit()) as usize).clamp(1, ordinary);
        if let Some(starts) = word_starts {
            for at in self.choose_words(ids, starts, wanted, rng) {
                labels[at] = ids[at];
                ids[at] = self.disguise(ids[at], rng.bits());
            }
            return labels;
        }
        while wanted > 0 {
            let at = rng.below(ids.len());
            if labels[at] == IGNORE && !self.is_special(ids[at]) {
                labels[at] = ids[at];
                ids[at] = self.disguise(ids[at], rng.bits());
                wanted -= 1;
            }
        }
        labels
    }

    /// What the model sees in place of a chosen token.
    #[inline]
    fn disguise(&self, id: i32, bits: u64) -> i32 {
        let tenth = ((bits & 0xffff_ffff) * 10) >> 32;
        let random = ((bits >> 32) * self.replacements.len() as u64) >> 32;
        let unmasked = select_unpredictable(tenth == 8, self.replacements[random as usize], id);
        select_unpredictable(tenth < 8, self.mask_id, unmasked)
    }

    /// The positions of random words that hold `wanted` tokens, or as near below as they come.
    fn choose_words(
        &self,
        ids: &[i32],
        starts: &[bool],
        wanted: usize,
        rng: &mut Rng,
    ) -> Vec<usize> {
        let mut words: Vec<usize> = (0..ids.len()).filter(|&at| at == 0 || starts[at]).collect();
        let pieces = |start: usize| {
            let rest = (start + 1..ids.len()).take_while(|&at| !starts[at]);
            std::iter::once(start).chain(rest).filter(|&at| !self.is_special(ids[at]))
        };
        let (mut chosen, mut too_long) = (Vec::with_capacity(wanted), None);
        while chosen.len() < wanted && !words.is_empty() {
            let word = words.swap_remove(rng.below(words.len()));
            if chosen.len() + pieces(word).count() <= wanted {
                chosen.extend(pieces(word));
            } else {
                too_long.get_or_insert(word);
            }
        }
        if chosen.is_empty() {
            chosen.extend(too_long.into_iter().flat_map(pieces));
        }
        chosen
    }
}

#[inline]
fn within(id: i32, (first, count): (i32, u32)) -> bool {
    (id.wrapping_sub(first) as u32) < count
}

#[cfg(test)]
mod tests {
    use feedmill_core::random::Key;

    use super::*;

    fn masker() -> Masker {
        Masker::new(3, &[0, 1, 2, 3], (4..1000).collect())
    }

    #[test]
    fn a_short_row_has_a_target_and_a_row_of_special_tokens_has_none() {
        for seed in 0..100 {
            let labels = masker().mask(&mut [1, 7, 8, 2], None, 0.15, &mut Key(seed).rng());
            assert!(
                [[IGNORE, 7, IGNORE, IGNORE], [IGNORE, IGNORE, 8, IGNORE]]
                    .map(Vec::from)
                    .contains(&labels)
            );
        }
        assert_eq!(masker().mask(&mut [1, 2], None, 0.15, &mut Key(0).rng()), [IGNORE; 2]);
    }

    #[test]
    fn a_word_longer_than_the_quota_is_still_a_target() {
        let starts = [true, true, false, false, true];
        let labels = masker().mask(&mut [1, 7, 8, 9, 2], Some(&starts), 0.15, &mut Key(0).rng());
        assert_eq!(labels, [IGNORE, 7, 8, 9, IGNORE]);
    }
}
