//! Byte-pair merging: join the neighbours of lowest rank, leftmost first, until none can be joined.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Words of up to this many symbols are merged without a heap.
const SHORT: usize = 32;
/// Ranks stay below this, so that one fits in 32 bits with a position in a short word.
const NO_RANK: u32 = u32::MAX / SHORT as u32;

/// What a pair becomes, and how soon.
#[derive(Clone, Copy)]
pub struct Merge {
    pub rank: u32,
    pub id: u32,
}

const NO_MERGE: Merge = Merge { rank: NO_RANK, id: 0 };

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Entry {
    pair: u64,
    merge: Merge,
}

const VACANT: Entry = Entry { pair: u64::MAX, merge: NO_MERGE };

/// A cuckoo hash table of merges. A pair is in one of two places, so a look-up never branches:
/// about half of them find nothing, and no CPU could predict which.
pub struct Merges {
    entries: Vec<Entry>,
    seed: u64,
}

/// Buffers for long words.
#[derive(Default)]
pub struct Work {
    /// The symbols before and after each one.
    links: Vec<[usize; 2]>,
    heap: BinaryHeap<Reverse<(u32, usize)>>,
}

fn pair(left: u32, right: u32) -> u64 {
    u64::from(left) << 32 | u64::from(right)
}

impl Merges {
    /// If a pair is listed twice, the later entry counts.
    pub fn new(list: &[(u32, u32, Merge)]) -> Result<Self, String> {
        if list.iter().any(|(.., merge)| merge.rank >= NO_RANK) {
            return Err("there are too many merges".into());
        }
        let mut size = list.len() * 9 / 4 + 16;
        let mut seed = 0x9E37_79B9_7F4A_7C15_u64;
        loop {
            let mut table = Merges { entries: vec![VACANT; size], seed };
            if list.iter().all(|&(a, b, merge)| table.insert(Entry { pair: pair(a, b), merge })) {
                return Ok(table);
            }
            size += size / 8;
            seed = seed.wrapping_mul(0xD6E8_FEB8_6659_FD93);
        }
    }

    #[inline(always)]
    fn places(&self, pair: u64) -> [usize; 2] {
        let product = u128::from(pair ^ 0xA076_1D64_78BD_642F) * u128::from(self.seed);
        let hash = (product >> 64) as u64 ^ product as u64;
        [hash >> 32, hash & 0xFFFF_FFFF]
            .map(|half| ((half * self.entries.len() as u64) >> 32) as usize)
    }

    /// Returns false if the table needs another size and seed.
    fn insert(&mut self, mut entry: Entry) -> bool {
        let places = self.places(entry.pair);
        let holding = |pair| places.into_iter().find(|&at| self.entries[at].pair == pair);
        let mut at = holding(entry.pair).or_else(|| holding(VACANT.pair)).unwrap_or(places[0]);
        for _ in 0..256 {
            let evicted = std::mem::replace(&mut self.entries[at], entry);
            if evicted.pair == VACANT.pair || evicted.pair == entry.pair {
                return true;
            }
            entry = evicted;
            let [first, second] = self.places(entry.pair);
            at = if at == first { second } else { first };
        }
        false
    }

    #[inline(always)]
    fn get(&self, left: u32, right: u32) -> Merge {
        use std::hint::select_unpredictable as select;
        let pair = pair(left, right);
        let [first, second] = self.places(pair).map(|at| &self.entries[at]);
        let other = select(second.pair == pair, &second.merge, &NO_MERGE);
        *select(first.pair == pair, &first.merge, other)
    }

    /// Merges the symbols in `ids[from..]`.
    #[inline]
    pub fn apply(&self, ids: &mut Vec<u32>, from: usize, work: &mut Work) {
        let len = match ids.len() - from {
            0 | 1 => return,
            2..=SHORT => self.merge_short(&mut ids[from..]),
            _ => self.merge_long(&mut ids[from..], work),
        };
        ids.truncate(from + len);
    }

    /// Moves the result to the start of `symbols` and returns its length.
    fn merge_short(&self, symbols: &mut [u32]) -> usize {
        let len = symbols.len();
        // Each symbol's rank with its right neighbour, above its position; and what they would make.
        let (mut order, mut made) = ([u32::MAX; SHORT], [0; SHORT]);
        let key = |merge: Merge, at: usize| merge.rank * SHORT as u32 + at as u32;
        for at in 0..len - 1 {
            let merge = self.get(symbols[at], symbols[at + 1]);
            (order[at], made[at]) = (key(merge, at), merge.id);
        }
        let mut live = (1u64 << len) - 1;
        loop {
            let best = order[..len - 1].iter().fold(u32::MAX, |best, &key| best.min(key));
            if best / SHORT as u32 == NO_RANK {
                break;
            }
            let at = best as usize % SHORT;
            let later = live & u64::MAX << (at + 1);
            let gone = later.trailing_zeros() as usize % SHORT;
            live ^= 1 << gone;
            let id = made[at];
            (symbols[at], order[at], order[gone]) = (id, u32::MAX, u32::MAX);
            if let Some(&right) = symbols.get((later & (later - 1)).trailing_zeros() as usize) {
                let merge = self.get(id, right);
                (order[at], made[at]) = (key(merge, at), merge.id);
            }
            if let Some(left) = (live & ((1 << at) - 1)).checked_ilog2() {
                let left = left as usize % SHORT;
                let merge = self.get(symbols[left], id);
                (order[left], made[left]) = (key(merge, left), merge.id);
            }
        }
        let count = live.count_ones() as usize;
        for at in 0..count {
            symbols[at] = symbols[live.trailing_zeros() as usize];
            live &= live - 1;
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
            let rank = self.get(*symbols.get(left)?, *symbols.get(right)?).rank;
            (rank != NO_RANK).then_some(Reverse((rank, left)))
        };
        heap.extend((1..len).filter_map(|at| candidate(symbols, at - 1, at)));
        while let Some(Reverse((rank, at))) = heap.pop() {
            let [left, gone] = links[at];
            let merge = symbols.get(gone).map_or(NO_MERGE, |&right| self.get(symbols[at], right));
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
