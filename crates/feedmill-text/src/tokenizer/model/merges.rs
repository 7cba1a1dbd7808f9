//! Byte-pair merging: join the neighbours of lowest rank, leftmost first, until none can be joined.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub use super::pair_table::Merge;
use super::pair_table::{NO_MERGE, NO_RANK, PairTable};

/// Words of up to this many symbols are merged without a heap.
const SHORT: usize = 32;
/// A symbol that merges with none, which stands on both sides of a short word.
const EDGE: u32 = u32::MAX;

pub struct Merges(PairTable);

/// Buffers for long words.
#[derive(Default)]
pub struct Work {
    /// The symbols before and after each one.
    links: Vec<[usize; 2]>,
    heap: BinaryHeap<Reverse<(u32, usize)>>,
}

/// A rank above a position, as a positive normal float. Those are ordered as their bits are, and
/// every CPU can take the least of several at once.
#[inline(always)]
fn priority(rank: u32, at: usize) -> f32 {
    f32::from_bits(1 << 30 | (rank * SHORT as u32 + at as u32))
}

#[inline(always)]
fn least<const N: usize>(values: &[f32; N]) -> f32 {
    let min = |a: f32, b: f32| if a < b { a } else { b };
    let groups = values.as_chunks::<4>().0.iter().copied();
    let lanes = groups.reduce(|a, b| std::array::from_fn(|i| min(a[i], b[i])));
    lanes.map_or(f32::MAX, |[a, b, c, d]| min(min(a, c), min(b, d)))
}

impl Merges {
    /// If a pair is listed twice, the later entry counts.
    pub fn new(list: &[(u32, u32, Merge)]) -> Result<Self, String> {
        PairTable::new(list).map(Merges)
    }

    /// Merges the symbols in `ids[from..]`.
    #[inline]
    pub fn apply(&self, ids: &mut Vec<u32>, from: usize, work: &mut Work) {
        let len = match ids.len() - from {
            0 | 1 => return,
            2..=12 => self.merge_short::<12>(&mut ids[from..]),
            13..=SHORT => self.merge_short::<SHORT>(&mut ids[from..]),
            _ => self.merge_long(&mut ids[from..], work),
        };
        ids.truncate(from + len);
    }

    /// Merges up to `N` symbols, moves the result to their start and returns its length.
    ///
    /// Position `at` is the gap before `word[at]`, and bit `at` of `gaps` is set until the symbols
    /// around it merge. The gaps at the two ends never close, which spares the loop any branch.
    fn merge_short<const N: usize>(&self, word: &mut [u32]) -> usize {
        let never = priority(NO_RANK, 0);
        // For each gap: the symbols on its two sides, how soon they merge, and into what.
        let (mut lefts, mut rights, mut made) =
            ([EDGE; SHORT + 1], [EDGE; SHORT + 1], [0; SHORT + 1]);
        let mut order = [never; SHORT + 1];
        for (at, pair) in (1..).zip(word.windows(2)) {
            let merge = self.0.get(pair[0], pair[1]);
            (lefts[at], rights[at]) = (pair[0], pair[1]);
            (order[at], made[at]) = (priority(merge.rank, at), merge.id);
        }
        rights[0] = word[0];
        let mut gaps = (2u64 << word.len()) - 1;
        while let Some(best) = order.first_chunk::<N>().map(least).filter(|&best| best < never) {
            let at = best.to_bits() as usize % SHORT;
            let id = made[at];
            gaps ^= 1 << at;
            order[at] = never;
            let before = (gaps & ((1 << at) - 1) | 1).ilog2() as usize;
            let after = at + (gaps >> at).trailing_zeros() as usize;
            (rights[before], lefts[after]) = (id, id);
            for (gap, merge) in
                [(before, self.0.get(lefts[before], id)), (after, self.0.get(id, rights[after]))]
            {
                (order[gap], made[gap]) = (priority(merge.rank, gap), merge.id);
            }
        }
        let count = gaps.count_ones() as usize - 1;
        for symbol in &mut word[..count] {
            *symbol = rights[gaps.trailing_zeros() as usize];
            gaps &= gaps - 1;
        }
        count
    }

    /// The same in O(n log n).
    fn merge_long(&self, symbols: &mut [u32], Work { links, heap }: &mut Work) -> usize {
        const GONE: usize = usize::MAX;
        let len = symbols.len();
        links.clear();
        links.extend((0..len).map(|at| [at.wrapping_sub(1), at + 1]));
        let candidate = |symbols: &[u32], left: usize, right: usize| {
            let rank = self.0.get(*symbols.get(left)?, *symbols.get(right)?).rank;
            (rank != NO_RANK).then_some(Reverse((rank, left)))
        };
        heap.extend((1..len).filter_map(|at| candidate(symbols, at - 1, at)));
        while let Some(Reverse((rank, at))) = heap.pop() {
            let [left, gone] = links[at];
            let merge = symbols.get(gone).map_or(NO_MERGE, |&right| self.0.get(symbols[at], right));
            if merge.rank != rank {
                continue;
            }
            symbols[at] = merge.id;
            let right = std::mem::replace(&mut links[gone][1], GONE);
            links[at][1] = right;
            if let Some(link) = links.get_mut(right) {
                link[0] = at;
            }
            heap.extend(
                candidate(symbols, left, at).into_iter().chain(candidate(symbols, at, right)),
            );
        }
        let (mut count, mut at) = (0, 0);
        while at < len {
            symbols[count] = symbols[at];
            (count, at) = (count + 1, links[at][1]);
        }
        count
    }
}
