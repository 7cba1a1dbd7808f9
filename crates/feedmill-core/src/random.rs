//! Counter-based randomness.
//!
//! Every draw is a function of a [`Key`] and a count, so no generator is shared and nothing depends
//! on timing. Saved states rely on these exact values, which is why ranges and shuffles are written
//! here and pinned by tests: the `rand` crates promise no stable output.

/// 2^64 divided by the golden ratio. Its multiples spread evenly over the `u64`s.
pub const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// SplitMix64's finalizer, a bijection in which every input bit reaches every output bit.
#[inline]
fn mix(mut z: u64) -> u64 {
    z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// A stable 64-bit hash.
pub fn hash(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
}

/// Names one stream of draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub u64);

impl Key {
    /// The root of all keys for `seed`.
    pub fn new(seed: u64) -> Key {
        Key(0).with(seed)
    }

    /// An unrelated key for each `part`. The order of parts matters.
    #[inline]
    #[must_use]
    pub fn with(self, part: u64) -> Key {
        Key(mix(mix(self.0.wrapping_add(GOLDEN)) ^ part))
    }

    /// An unrelated key for each `name`.
    #[must_use]
    pub fn named(self, name: &str) -> Key {
        self.with(hash(name.as_bytes()))
    }

    /// The stream's draws, from the first.
    #[inline]
    pub fn rng(self) -> Rng {
        Rng { counter: self.0 }
    }
}

/// The draws of one [`Key`].
#[derive(Clone, Debug)]
pub struct Rng {
    counter: u64,
}

impl Rng {
    /// 64 uniform bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.counter = self.counter.wrapping_add(GOLDEN);
        mix(self.counter)
    }

    /// Uniform in `0..n`, with a bias below `n / 2^64`. Gives 0 for an `n` of 0.
    #[inline]
    pub fn below(&mut self, n: usize) -> usize {
        ((u128::from(self.bits()) * n as u128) >> 64) as usize
    }

    /// Uniform in `[0, 1)`.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// True with the given probability.
    #[inline]
    pub fn chance(&mut self, probability: f64) -> bool {
        self.unit() < probability
    }

    /// Puts `items` in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }
}

/// A permutation of `0..len` that takes no memory: a Feistel network with cycle walking.
#[derive(Clone, Copy, Debug)]
pub struct Permutation {
    len: u64,
    half_bits: u32,
    key: Key,
}

impl Permutation {
    /// The permutation that `key` names.
    pub fn new(len: u64, key: Key) -> Permutation {
        let bits = u64::BITS - len.saturating_sub(1).leading_zeros();
        // Halves of a bit or two have too few round functions to reach all orders evenly.
        Permutation { len, half_bits: bits.div_ceil(2).max(3), key }
    }

    /// The permuted value of `index`, which must be below the length.
    pub fn get(&self, mut index: u64) -> u64 {
        assert!(index < self.len, "index outside the permutation");
        let mask = (1u64 << self.half_bits) - 1;
        loop {
            let (mut left, mut right) = (index >> self.half_bits, index & mask);
            for round in 0..6 {
                (left, right) = (right, left ^ (mix(self.key.0 ^ (right << 3 | round)) & mask));
            }
            index = left << self.half_bits | right;
            if index < self.len {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_are_splitmix64() {
        let mut rng = Key(0).rng();
        assert_eq!([rng.bits(), rng.bits()], [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]);
    }

    #[test]
    fn seeds_and_epochs_do_not_trade_places() {
        assert_ne!(Key::new(0).with(1), Key::new(1).with(0));
    }

    #[test]
    fn a_permutation_holds_each_index_once() {
        for len in [1, 2, 3, 63, 64, 65, 1000, 4097] {
            let permutation = Permutation::new(len, Key::new(len));
            let mut seen: Vec<u64> = (0..len).map(|index| permutation.get(index)).collect();
            seen.sort_unstable();
            assert!(seen.into_iter().eq(0..len));
        }
    }

    #[test]
    fn a_small_permutation_puts_each_index_first_equally_often() {
        let mut first = [0u32; 5];
        (0..5000).for_each(|seed| first[Permutation::new(5, Key::new(seed)).get(0) as usize] += 1);
        assert!(first.iter().all(|count| (880..1120).contains(count)), "{first:?}");
    }
}
