//! T5's span corruption: spans leave the input, each replaced by a sentinel, and become the target.

use feedmill_core::random::Rng;
use feedmill_core::simd::widest;
use smallvec::{SmallVec, smallvec};

/// Blocks that hold most gaps, and most spans.
const LONG: usize = 48;
const SHORT: usize = 8;

/// How much is removed, and in spans of what size.
#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// The share of tokens removed.
    pub density: f64,
    /// The mean tokens a span.
    pub mean_span: f64,
}

impl Noise {
    /// The tokens removed from a row of `tokens`, which must be 1 or more, and the spans they form.
    pub fn counts(self, tokens: usize) -> (usize, usize) {
        let round = |value: f64| value.round_ties_even() as usize;
        let removed = round(tokens as f64 * self.density).min(tokens - 1).max(1);
        let spans =
            round(removed as f64 / self.mean_span).clamp(1, removed.min(tokens - removed + 1));
        (removed, spans)
    }

    /// The lengths of the input and the target for a row of `tokens`, each with its EOS.
    pub fn lengths(self, tokens: usize) -> (usize, usize) {
        let (removed, spans) = self.counts(tokens);
        (tokens - removed + spans + 1, removed + spans + 1)
    }

    /// The most tokens whose input fits in `length`, which must be 2 or more.
    pub fn tokens_for(self, length: usize) -> usize {
        (length - 1..).take_while(|&tokens| self.lengths(tokens).0 <= length).last().unwrap_or(1)
    }

    /// Appends the input that `row` becomes to `ids`, and its target to `target`. There must be a
    /// sentinel for each span.
    ///
    /// Every arrangement of the spans is equally likely, so a row may begin or end with one or not.
    pub fn corrupt(
        self,
        row: &[i32],
        [ids, target]: [&mut Vec<i32>; 2],
        sentinels: &[i32],
        eos: i32,
        rng: &mut Rng,
    ) {
        let (removed, spans) = self.counts(row.len());
        let tokens = row.len();
        // The gaps at both ends may be empty: each is drawn one too long, and then shortened.
        let mut gaps = partition(tokens - removed + 2, spans + 1, rng);
        gaps[0] -= 1;
        let sizes = partition(removed, spans, rng);
        // The runs are too short for `memcpy` to pay. They are copied in whole blocks, which overshoot,
        // and so from a copy of the row behind the target.
        let (mut read, mut kept, mut moved) = (0, ids.len(), target.len());
        let room = moved + removed + spans + LONG;
        target.resize(room, 0);
        target.extend_from_slice(row);
        target.extend([0; LONG]);
        ids.resize(kept + tokens - removed + spans + LONG, 0);
        let (out, row) = target.split_at_mut(room);
        widest(
            #[inline(always)]
            || {
                for ((&gap, &size), &sentinel) in gaps.iter().zip(&sizes).zip(&sentinels[..spans]) {
                    copy_at_least::<LONG>(&row[read..], &mut ids[kept..], gap);
                    (ids[kept + gap], out[moved]) = (sentinel, sentinel);
                    copy_at_least::<SHORT>(&row[read + gap..], &mut out[moved + 1..], size);
                    (read, kept, moved) = (read + gap + size, kept + gap + 1, moved + 1 + size);
                }
            },
        );
        ids.truncate(kept);
        ids.extend_from_slice(&row[read..tokens]);
        target.truncate(moved);
        ids.push(eos);
        target.push(eos);
    }
}

/// Copies blocks of `N` until `count` items are covered.
#[inline(always)]
fn copy_at_least<const N: usize>(from: &[i32], to: &mut [i32], count: usize) {
    let mut at = 0;
    loop {
        to[at..][..N].copy_from_slice(&from[at..][..N]);
        at += N;
        if at >= count {
            return;
        }
    }
}

/// `parts` positive sizes that add up to `total`, uniformly among all such.
fn partition(total: usize, parts: usize, rng: &mut Rng) -> SmallVec<[usize; 64]> {
    // Floyd's sampling of the cuts, into a bit set that then gives them in order.
    let mut words: SmallVec<[u64; 32]> = smallvec![0; total.div_ceil(64)];
    let cuts = &mut words[..];
    for last in total - parts..total - 1 {
        let drawn = rng.below(last + 1);
        let cut = if cuts[drawn / 64] >> (drawn % 64) & 1 == 1 { last } else { drawn };
        cuts[cut / 64] |= 1 << (cut % 64);
    }
    let (mut sizes, mut start) = (SmallVec::with_capacity(parts), 0);
    for (word, mut bits) in cuts.iter().copied().enumerate() {
        while bits != 0 {
            let end = word * 64 + bits.trailing_zeros() as usize + 1;
            sizes.push(end - start);
            (start, bits) = (end, bits & (bits - 1));
        }
    }
    sizes.push(total - start);
    sizes
}

#[cfg(test)]
mod tests {
    use feedmill_core::random::Key;

    use super::*;

    #[test]
    fn lengths_are_those_of_t5() {
        let noise = Noise { density: 0.15, mean_span: 3.0 };
        assert_eq!(noise.tokens_for(512), 568);
        assert_eq!(noise.lengths(568), (512, 114));
    }

    #[test]
    fn filling_the_spans_back_in_restores_any_row() {
        let sentinels: Vec<i32> = (1000..1200).collect();
        for (density, mean_span) in [(0.15, 3.0), (0.5, 1.0), (0.9, 1.0), (0.01, 8.0)] {
            for tokens in 1..150 {
                let (noise, ids) = (Noise { density, mean_span }, Vec::from_iter(0..tokens));
                let (mut input, mut target) = (Vec::new(), Vec::new());
                noise.corrupt(&ids, [&mut input, &mut target], &sentinels, -1, &mut Key(7).rng());
                assert_eq!((input.len(), target.len()), noise.lengths(ids.len()));
                assert!(input.windows(2).all(|pair| pair[0] < 1000 || pair[1] < 1000));
                let mut spans = target[1..target.len() - 1].split(|&id| id >= 1000);
                let restored = input[..input.len() - 1].iter().flat_map(|id| match id {
                    1000.. => spans.next().unwrap(),
                    _ => std::slice::from_ref(id),
                });
                assert!(restored.eq(&ids));
            }
        }
    }
}
