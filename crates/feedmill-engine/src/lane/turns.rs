//! Whose turn it is in a mixture. Saved states rely on this order.

use feedmill_core::random::GOLDEN;
use feedmill_op::source::scale;

/// The longest lead that a lane is given.
const LONGEST_LEAD: f64 = 4096.0;

/// The part that gives the next record, after each has given `drawn`. The weights add up to 1.
///
/// Of those that are not ahead of their share, it is the one whose next record falls due first.
/// That is Balinski and Young's quota method: no count is ever a whole record off its share.
pub fn next_turn(weights: &[f64], drawn: &[u64]) -> usize {
    // A share that rounding has put just above a whole number is still that number.
    let total = (drawn.iter().sum::<u64>() + 1) as f64 * (1.0 - 1e-13);
    let rank = |part: usize| {
        let (weight, drawn) = (weights[part], drawn[part] as f64);
        (drawn >= weight * total, (drawn + 1.0) / weight)
    };
    let earlier = |best: usize, part: usize| if rank(part) < rank(best) { part } else { best };
    (1..weights.len()).fold(0, earlier)
}

/// The counts that `lane` starts from. Lanes start at different turns, so that a rare source does
/// not come to all ranks at the same step.
pub fn lead(weights: &[f64], lane: usize) -> Vec<u64> {
    let rarest = weights.iter().copied().fold(1.0, f64::min);
    let period = (1.0 / rarest).round().min(LONGEST_LEAD) as u64;
    let mut drawn = vec![0; weights.len()];
    for _ in 0..scale(period, (lane as u64).wrapping_mul(GOLDEN), u64::MAX) {
        let part = next_turn(weights, &drawn);
        drawn[part] += 1;
    }
    drawn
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
            let weights: Vec<_> = parts.iter().map(|part| *part as f64 / period as f64).collect();
            let mut drawn = vec![0; parts.len()];
            for total in 1..=3 * period {
                let turn = next_turn(&weights, &drawn);
                drawn[turn] += 1;
                for (drawn, part) in drawn.iter().zip(&parts) {
                    assert!((drawn * period).abs_diff(part * total) < period, "{parts:?} {total}");
                }
            }
        }
    }
}
