//! The order of a source of which any range can be read.

use std::ops::Range;

use feedmill_core::random::{Key, Permutation};
use feedmill_op::source::scale;

use super::turn;
use crate::cursor::Span;
use crate::lane::Run;

/// The strata of blocks. A window has about as many blocks, and so one from each.
const STRATA: u64 = 128;

/// A share is made of at least this many blocks, unless they would be smaller than [`LEAST_BLOCK`].
const BLOCKS_A_SHARE: u64 = 16;
const LEAST_BLOCK: u64 = 4096;

pub struct BlockOrder {
    units: Range<u64>,
    block: u64,
    count: u64,
    /// The strata in their turns. With none, the blocks are in file order.
    strata: Vec<Stratum>,
    /// Those that have a block more than the others.
    longer: Vec<usize>,
}

struct Stratum {
    first: u64,
    permutation: Option<Permutation>,
}

impl BlockOrder {
    pub(super) fn new(
        run: &Run,
        units: &Range<u64>,
        shares: usize,
        key: Option<Key>,
    ) -> BlockOrder {
        let (source, length) = (&run.plan.source, units.end - units.start);
        let spreads =
            run.geometry.strata > 1 && !source.counts_records() && (key.is_some() || shares > 1);
        let (usual, fine) = (run.geometry.block, length / shares as u64 / BLOCKS_A_SHARE);
        let block = match key {
            _ if !spreads => usual,
            None => fine.max(LEAST_BLOCK),
            Some(_) if source.block_records() > 0 => usual,
            Some(_) => usual.min(fine.max(LEAST_BLOCK)),
        };
        let count = length.div_ceil(block);
        let mut order = BlockOrder {
            units: units.clone(),
            block,
            count,
            strata: Vec::new(),
            longer: Vec::new(),
        };
        if spreads {
            order.stratify(key);
        } else if let Some(key) = key {
            order
                .strata
                .push(Stratum { first: 0, permutation: Some(Permutation::new(count, key)) });
        }
        order
    }

    fn stratify(&mut self, key: Option<Key>) {
        let (count, strata) = (self.count, STRATA.min(self.count));
        let mut turns: Vec<_> = (0..strata).collect();
        turns.sort_by_cached_key(|&stratum| turn(stratum as usize, key));
        for stratum in turns {
            let [first, end] = [stratum, stratum + 1].map(|at| scale(count, at, strata));
            self.longer.extend((end - first > count / strata).then_some(self.strata.len()));
            let permutation = key.map(|key| Permutation::new(end - first, key.with(stratum)));
            self.strata.push(Stratum { first, permutation });
        }
    }

    pub(super) fn length(&self) -> u64 {
        self.block * self.count
    }

    /// The block of the source that lies at this `place` of the line.
    fn block_at(&self, place: u64) -> u64 {
        let strata = self.strata.len() as u64;
        let (round, turn) = (place / strata, (place % strata) as usize);
        let Stratum { first, permutation } =
            &self.strata[if round < self.count / strata { turn } else { self.longer[turn] }];
        first + permutation.as_ref().map_or(round, |permutation| permutation.get(round))
    }

    /// The source's ranges that `spans` stand for, sorted, with neighbours joined.
    pub fn ranges(&self, spans: &[Span]) -> Vec<Range<u64>> {
        let BlockOrder { units, block, .. } = self;
        // The line is a little longer than the source; the slack is spread evenly over it.
        let unit = |at| units.start + scale(units.end - units.start, at, self.length());
        let mut ranges = Vec::new();
        for &[mut start, end] in spans {
            while start < end {
                let within = start % block;
                let (length, from) = match self.strata.is_empty() {
                    true => (end - start, start),
                    false => (
                        (block - within).min(end - start),
                        self.block_at(start / block) * block + within,
                    ),
                };
                ranges.push(unit(from)..unit(from + length));
                start += length;
            }
        }
        ranges.sort_unstable_by_key(|range| (range.start, range.end));
        ranges.dedup_by(|next, last| {
            let touches = last.end == next.start;
            last.end = if touches { next.end } else { last.end };
            touches
        });
        ranges
    }
}
