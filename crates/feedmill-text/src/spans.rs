//! T5's span corruption: spans leave the input, each replaced by a sentinel, and become the target.

use feedmill_core::random::Rng;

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

    /// The input and the target for `ids`. There must be a sentinel for each span.
    ///
    /// Every arrangement of the spans is equally likely, so a row may begin or end with one or not.
    pub fn corrupt(self, ids: &[i32], sentinels: &[i32], eos: i32, rng: &mut Rng) -> [Vec<i32>; 2] {
        let (removed, spans) = self.counts(ids.len());
        let (input_length, target_length) = self.lengths(ids.len());
        let mut input = Vec::with_capacity(input_length);
        let mut target = Vec::with_capacity(target_length);
        // The gaps at both ends may be empty: each is drawn one too long, and then shortened.
        let mut gaps = partition(ids.len() - removed + 2, spans + 1, rng);
        gaps[0] -= 1;
        let mut rest = ids;
        for (span, size) in partition(removed, spans, rng).into_iter().enumerate() {
            let (kept, after) = rest.split_at(gaps[span]);
            input.extend_from_slice(kept);
            input.push(sentinels[span]);
            target.push(sentinels[span]);
            target.extend_from_slice(&after[..size]);
            rest = &after[size..];
        }
        input.extend_from_slice(rest);
        input.push(eos);
        target.push(eos);
        [input, target]
    }
}

/// `parts` positive sizes that add up to `total`, uniformly among all such.
fn partition(total: usize, parts: usize, rng: &mut Rng) -> Vec<usize> {
    // Floyd's sampling of the cuts, into a bit set that then gives them in order.
    let mut cuts = vec![0u64; total.div_ceil(64)];
    for last in total - parts..total - 1 {
        let drawn = rng.below(last + 1);
        let cut = if cuts[drawn / 64] >> (drawn % 64) & 1 == 1 { last } else { drawn };
        cuts[cut / 64] |= 1 << (cut % 64);
    }
    let (mut sizes, mut start) = (Vec::with_capacity(parts), 0);
    for (word, mut bits) in cuts.into_iter().enumerate() {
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
                let [input, target] = noise.corrupt(&ids, &sentinels, -1, &mut Key(7).rng());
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
