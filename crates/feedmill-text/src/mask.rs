//! BERT's masking: choose tokens to predict, then hide most, corrupt some and leave the rest.

use std::hint::select_unpredictable;

use feedmill_core::random::Rng;
use feedmill_core::simd::widest;

/// The label of a position that has no loss.
pub const IGNORE: i32 = -100;

/// Masks rows for one vocabulary.
#[derive(Clone, Debug)]
pub struct Masker {
    mask_id: i32,
    /// The special ids, as runs of (first, count). There are few, so a row is checked in SIMD.
    special: Vec<(i32, u32)>,
    replacements: Vec<i32>,
    shares: Shares,
}

/// What becomes of the chosen tokens, as bounds on 32 uniform bits.
#[derive(Clone, Copy, Debug)]
pub struct Shares {
    /// Below this a token is hidden.
    hidden: u64,
    /// From there up to this it is replaced, and beyond it is kept.
    changed: u64,
    /// The factor that spreads the bits of the replaced ones over the whole vocabulary.
    spread: u32,
}

impl Shares {
    /// BERT's own 80%, 10% and 10%.
    pub const BERT: Shares = Shares {
        hidden: (8u64 << 32).div_ceil(10),
        changed: (9u64 << 32).div_ceil(10),
        spread: 10,
    };

    /// These shares are masked and replaced, and the rest are kept.
    pub fn new(masked: f64, replaced: f64) -> Shares {
        if (masked, replaced) == (0.8, 0.1) {
            return Shares::BERT;
        }
        let bound = |share: f64| (share * (1u64 << 32) as f64).round() as u64;
        Shares { hidden: bound(masked), changed: bound(masked + replaced), spread: 0x9e37_79b9 }
    }

    #[inline(always)]
    fn hide(self, bits: u32) -> bool {
        u64::from(bits) < self.hidden
    }

    #[inline(always)]
    fn replace(self, bits: u32) -> bool {
        u64::from(bits).wrapping_sub(self.hidden) < self.changed - self.hidden
    }
}

impl Masker {
    /// `special` ids, sorted, are never chosen. Random tokens are drawn from `replacements`.
    pub fn new(mask_id: u32, special: &[u32], replacements: Vec<i32>, shares: Shares) -> Masker {
        assert!(!replacements.is_empty(), "there is a token to draw");
        let runs = special.chunk_by(|a, b| a + 1 == *b);
        let special = runs.map(|run| (run[0] as i32, run.len() as u32)).collect();
        Masker { mask_id: mask_id as i32, special, replacements, shares }
    }

    #[inline]
    fn is_special(&self, id: i32) -> bool {
        self.special.iter().fold(false, |found, &run| found | within(id, run))
    }

    /// Masks `ids` in place, and writes the targets into `labels`, which holds [`IGNORE`] throughout.
    ///
    /// The count is `probability` of the ordinary tokens, rounded up or down at random so that the
    /// rate is exact over many rows, and at least one so that the loss is never NaN. With
    /// `word_starts`, which flags each word's first token, a word is chosen whole or not at all.
    ///
    /// Returns whether the row has an ordinary token.
    pub fn mask(
        &self,
        ids: &mut [i32],
        labels: &mut [i32],
        word_starts: Option<&[bool]>,
        probability: f64,
        rng: &mut Rng,
    ) -> bool {
        widest(
            #[inline(always)]
            || {
                let in_run =
                    |run| ids.iter().map(|&id| u32::from(within(id, run))).sum::<u32>() as usize;
                let mut ordinary = ids.len();
                for &run in &self.special {
                    ordinary -= in_run(run);
                }
                if ordinary == 0 || probability == 0.0 {
                    return ordinary > 0;
                }
                let wanted =
                    ((ordinary as f64 * probability + rng.unit()) as usize).clamp(1, ordinary);
                let row = [&mut *ids, &mut *labels];
                match (word_starts, &self.special[..]) {
                    (Some(starts), _) => self.mask_words(row, starts, wanted, rng),
                    _ if ordinary == row[0].len() => self.mask_tokens(row, wanted, rng, |_| false),
                    (_, &[only]) => self.mask_tokens(row, wanted, rng, |id| within(id, only)),
                    (_, &[a, b]) => {
                        self.mask_tokens(row, wanted, rng, |id| within(id, a) | within(id, b))
                    }
                    _ => self.mask_tokens(row, wanted, rng, |id| self.is_special(id)),
                }
                true
            },
        )
    }

    /// Makes one of the `unknown` tokens the target of a row that has no ordinary token.
    #[cold]
    pub fn mask_an_unknown(&self, [ids, labels]: [&mut [i32]; 2], unknown: i32, rng: &mut Rng) {
        if ids.contains(&unknown) {
            self.mask_tokens([ids, labels], 1, rng, |id| id != unknown);
        }
    }

    /// Draws places until `wanted` are masked. One draw gives a place and what becomes of it.
    #[inline(always)]
    fn mask_tokens(
        &self,
        [ids, labels]: [&mut [i32]; 2],
        mut wanted: usize,
        rng: &mut Rng,
        is_special: impl Fn(i32) -> bool,
    ) {
        let (labels, mut draws) = (&mut labels[..ids.len()], rng.clone());
        let (length, shares) = (ids.len(), self.shares);
        let place = |bits: u64| ((u128::from(bits) * length as u128) >> 64) as usize;
        let mut replaced = [0; 16];
        while wanted > 0 {
            // The table of replacements has left the cache, so its look-ups are made together.
            let mut count = 0;
            while wanted > 0 && count < replaced.len() {
                let bits = draws.bits();
                let (at, fate) = (place(bits), bits as u32);
                let id = ids[at];
                if (labels[at] == IGNORE) & !is_special(id) {
                    labels[at] = id;
                    ids[at] = select_unpredictable(shares.hide(fate), self.mask_id, id);
                    replaced[count] = bits;
                    count += usize::from(shares.replace(fate));
                    wanted -= 1;
                }
            }
            for &bits in &replaced[..count] {
                ids[place(bits)] = self.replacement(bits as u32);
            }
        }
        *rng = draws;
    }

    #[inline(never)]
    fn mask_words(
        &self,
        [ids, labels]: [&mut [i32]; 2],
        starts: &[bool],
        wanted: usize,
        rng: &mut Rng,
    ) {
        for at in self.choose_words(ids, starts, wanted, rng) {
            let fate = rng.bits() as u32;
            labels[at] = ids[at];
            if self.shares.hide(fate) {
                ids[at] = self.mask_id;
            } else if self.shares.replace(fate) {
                ids[at] = self.replacement(fate);
            }
        }
    }

    #[inline(always)]
    fn replacement(&self, fate: u32) -> i32 {
        let spread = u64::from(fate.wrapping_mul(self.shares.spread));
        self.replacements[((spread * self.replacements.len() as u64) >> 32) as usize]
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

    fn labels(ids: &mut [i32], starts: Option<&[bool]>, seed: u64) -> Vec<i32> {
        let masker = Masker::new(3, &[0, 1, 2, 3], (4..1000).collect(), Shares::BERT);
        let mut labels = vec![IGNORE; ids.len()];
        masker.mask(ids, &mut labels, starts, 0.15, &mut Key(seed).rng());
        labels
    }

    #[test]
    fn a_short_row_has_a_target_and_a_row_of_special_tokens_has_none() {
        let either = [vec![IGNORE, 7, IGNORE, IGNORE], vec![IGNORE, IGNORE, 8, IGNORE]];
        for seed in 0..100 {
            assert!(either.contains(&labels(&mut [1, 7, 8, 2], None, seed)));
        }
        assert_eq!(labels(&mut [1, 2], None, 0), [IGNORE; 2]);
    }

    #[test]
    fn a_word_longer_than_the_quota_is_still_a_target() {
        let starts = [true, true, false, false, true];
        let labels = labels(&mut [1, 7, 8, 9, 2], Some(&starts), 0);
        assert_eq!(labels, [IGNORE, 7, 8, 9, IGNORE]);
    }
}
