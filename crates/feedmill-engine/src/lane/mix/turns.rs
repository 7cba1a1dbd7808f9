//! Whose turn it is in a mixture. Saved states rely on this order.

use std::sync::Arc;

use feedmill_core::random::GOLDEN;
use feedmill_op::source::scale;

/// The longest lead that a lane is given.
const LONGEST_LEAD: f64 = 4096.0;

/// The shares of a mix.
#[derive(Clone)]
pub struct Turns {
    /// They add up to 1.
    pub weights: Arc<[f64]>,
    /// The tokens in a full row, if the weights are shares of tokens and not of rows.
    pub row_tokens: Option<u64>,
}

impl Turns {
    /// What a row of so many `tokens` counts for.
    pub fn count(&self, tokens: usize) -> u64 {
        self.row_tokens.map_or(1, |_| tokens.max(1) as u64)
    }

    /// The part that gives the next row, after each has given `drawn`, among those that `can_give`.
    ///
    /// Of those that are not ahead of their share, it is the one whose next row falls due first.
    /// That is Balinski and Young's quota method: no count is ever a whole row off its share.
    pub fn next(&self, drawn: &[u64], can_give: impl Fn(usize) -> bool) -> Option<usize> {
        let row = self.row_tokens.unwrap_or(1);
        // A share that rounding has put just above a whole number is still that number.
        let total = (drawn.iter().sum::<u64>() + row) as f64 * (1.0 - 1e-13);
        let mut best = None;
        for (part, (weight, &drawn)) in self.weights.iter().zip(drawn).enumerate() {
            let rank = (drawn as f64 >= weight * total, (drawn + row) as f64 / weight);
            if best.is_none_or(|(_, least)| rank < least) && can_give(part) {
                best = Some((part, rank));
            }
        }
        best.map(|(part, _)| part)
    }

    /// The counts that `lane` starts from. Lanes start at different turns, so that a rare source does
    /// not come to all ranks at the same step.
    pub fn lead(&self, lane: usize) -> Vec<u64> {
        let rarest = self.weights.iter().copied().fold(1.0, f64::min);
        let period = (1.0 / rarest).round().min(LONGEST_LEAD) as u64;
        let mut drawn = vec![0; self.weights.len()];
        for _ in 0..scale(period, (lane as u64).wrapping_mul(GOLDEN), u64::MAX) {
            let part = self.next(&drawn, |_| true).unwrap_or(0);
            drawn[part] += self.row_tokens.unwrap_or(1);
        }
        drawn
    }
}

#[cfg(test)]
mod tests {
    use feedmill_core::random::Key;

    use super::*;

    #[test]
    fn every_count_stays_within_a_record_of_its_share_and_meets_it_each_period() {
        for seed in 0..200 {
            let mut rng = Key::new(seed).rng();
            let parts: Vec<_> = (0..2 + rng.below(8)).map(|_| 1 + rng.below(30) as u64).collect();
            let period: u64 = parts.iter().sum();
            let weights = parts.iter().map(|part| *part as f64 / period as f64).collect();
            let turns = Turns { weights, row_tokens: None };
            let mut drawn = vec![0; parts.len()];
            for total in 1..=3 * period {
                let turn = turns.next(&drawn, |_| true).unwrap();
                drawn[turn] += 1;
                for (drawn, part) in drawn.iter().zip(&parts) {
                    assert!((drawn * period).abs_diff(part * total) < period, "{parts:?} {total}");
                }
            }
        }
    }
}
