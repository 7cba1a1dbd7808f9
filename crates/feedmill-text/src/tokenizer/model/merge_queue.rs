//! The merges that a long word has yet to try, lowest rank and then leftmost first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// Up to this many symbols, one heap fits the CPU's cache and is fastest.
const HEAP_ALONE: usize = 1 << 14;

/// A priority queue of ranks and positions.
///
/// A merge nearly always leads to merges of later rank. For a huge word those go to a plain list
/// for each rank, sorted when its turn comes, so that the word is swept from left to right.
#[derive(Default)]
pub struct MergeQueue {
    /// The rank whose turn it is, and its positions, rightmost first.
    rank: u32,
    positions: Vec<usize>,
    /// The positions of each later rank.
    later: BTreeMap<u32, Vec<usize>>,
    /// The merges that were pushed after the turn of their rank had come.
    heap: BinaryHeap<Reverse<(u32, usize)>>,
}

impl MergeQueue {
    /// Readies an empty queue for a word of `len` symbols.
    pub fn begin(&mut self, len: usize) {
        self.rank = if len <= HEAP_ALONE { u32::MAX } else { 0 };
    }

    #[inline]
    pub fn push(&mut self, rank: u32, at: usize) {
        if rank <= self.rank {
            self.heap.push(Reverse((rank, at)));
        } else {
            self.later.entry(rank).or_default().push(at);
        }
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(u32, usize)> {
        if self.heap.is_empty() && self.positions.is_empty() {
            (self.rank, self.positions) = self.later.pop_first()?;
            self.positions.sort_by_key(|&at| Reverse(at));
        }
        let listed = self.positions.last().map(|&at| Reverse((self.rank, at)));
        if listed > self.heap.peek().copied() {
            self.positions.pop().map(|at| (self.rank, at))
        } else {
            self.heap.pop().map(|Reverse(merge)| merge)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_one_heap() {
        let (mut pending, mut heap) = (MergeQueue::default(), BinaryHeap::new());
        pending.begin(usize::MAX);
        for n in 0..20_000_usize {
            let (rank, at) = ((n * n % 37 + n / 500) as u32, n * 7919 % 101);
            pending.push(rank, at);
            heap.push(Reverse((rank, at)));
            while n % 50 == 0 && heap.len() > n % 7 * 20 {
                assert_eq!(pending.pop().map(Reverse), heap.pop());
            }
        }
    }
}
