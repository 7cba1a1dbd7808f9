//! Byte-pair merging: join the neighbours of lowest rank, leftmost first, until none can be joined.
//!
//! Each merge of a word waits for the table look-ups of the one before. So words are queued and
//! take turns, one merge each, which lets the CPU overlap their waits.

use std::ops::Range;

use feedmill_core::simd::widest;

use super::merge_queue::MergeQueue;
pub use super::pair_table::{Merge, NO_MERGE, NO_RANK};
use super::pair_table::{PairTable, PendingLookup};

/// Marks the place of a symbol that was merged into the one before it. It merges with nothing.
pub const GONE: u32 = u32::MAX;
/// A queue is run when it holds this many words.
const QUEUE: usize = 48;
const POSITION_BITS: u32 = 6;

pub struct Merges(PairTable);

/// The queued words, and buffers for those too long to queue.
#[derive(Default)]
pub struct MergeBuffers {
    short: Vec<QueuedWord<16>>,
    long: Vec<QueuedWord<64>>,
    /// The symbols before and after each one.
    links: Vec<[usize; 2]>,
    pending: MergeQueue,
}

/// A word of up to `N - 2` symbols, between two that merge with nothing so that no step branches.
struct QueuedWord<const N: usize> {
    symbols: [u32; N],
    /// How soon each symbol merges with the next, and into what.
    order: [f32; N],
    made: [u32; N],
    /// A bit for each symbol that is still there.
    live: u64,
    /// For each symbol, the position of the live symbol before it.
    before: [u8; N],
    /// The two positions that the last merge changed, whose ranks are on their way.
    awaited: [(usize, PendingLookup); 2],
    /// Where the word is among the ids.
    from: usize,
    /// How many of its first pairs are yet to be looked up.
    unranked: usize,
}

/// A rank above a position, as a positive normal float. Those are ordered as their bits are, and
/// every CPU can take the least of several at once.
#[inline(always)]
fn priority(rank: u32, at: usize) -> f32 {
    f32::from_bits((1 << 24) + (rank << POSITION_BITS) + at as u32)
}

impl<const N: usize> QueuedWord<N> {
    /// The position of the next merge, and whether there is one.
    #[inline(always)]
    fn next(&self) -> (usize, bool) {
        let min = |a: f32, b: f32| if a < b { a } else { b };
        let groups = self.order.as_chunks::<4>().0.iter().copied();
        let least = groups.reduce(|a, b| std::array::from_fn(|i| min(a[i], b[i])));
        let least = least.map_or(f32::MAX, |[a, b, c, d]| min(min(a, c), min(b, d))).to_bits();
        (least as usize % N, least < priority(NO_RANK, 0).to_bits())
    }

    #[inline(always)]
    fn rank(&mut self, at: usize, merge: Merge) {
        (self.order[at], self.made[at]) = (priority(merge.rank, at), merge.id);
    }

    /// Merges the symbol at `at` with the next, here and among the ids.
    #[inline(always)]
    fn step(&mut self, at: usize, table: &PairTable, ids: &mut [u32]) {
        let later = self.live & !1 << at;
        let gone = later.trailing_zeros() as usize % N;
        let after = (later & later.wrapping_sub(1)).trailing_zeros() as usize % N;
        let before = usize::from(self.before[at]) % N;
        let id = self.made[at];
        self.live ^= 1 << gone;
        self.before[after] = at as u8;
        self.symbols[at] = id;
        self.order[gone] = priority(NO_RANK, 0);
        ids[self.from + gone - 1] = GONE;
        ids[self.from + at - 1] = id;
        self.awaited = [
            (before, table.start(self.symbols[before], id)),
            (at, table.start(id, self.symbols[after])),
        ];
    }
}

impl Merges {
    /// If a pair is listed twice, the later entry counts.
    pub fn new(list: &[(u32, u32, Merge)]) -> Result<Self, String> {
        PairTable::new(list).map(Merges)
    }

    #[inline(always)]
    pub fn get(&self, left: u32, right: u32) -> Merge {
        self.0.get(left, right)
    }

    /// Queues the symbols in `ids[word]` for merging by the next [`finish`](Self::finish), which
    /// may leave [`GONE`] among them. Until then they must stay as they are.
    ///
    /// `first` gives the merge of the pair at a place, if that is at hand for all of them.
    #[inline(always)]
    pub fn start(
        &self,
        ids: &mut [u32],
        word: Range<usize>,
        work: &mut MergeBuffers,
        first: Option<impl Fn(usize) -> Merge>,
    ) {
        match word.len() {
            0 | 1 => {}
            2..=14 => self.enqueue(&mut work.short, ids, word, first),
            15..=62 => self.enqueue(&mut work.long, ids, word, first),
            _ => self.merge_long(&mut ids[word], work),
        }
    }

    pub fn finish(&self, ids: &mut [u32], work: &mut MergeBuffers) {
        self.run(&mut work.short, ids);
        self.run(&mut work.long, ids);
    }

    #[inline(always)]
    fn enqueue<const N: usize>(
        &self,
        queue: &mut Vec<QueuedWord<N>>,
        ids: &mut [u32],
        word: Range<usize>,
        first: Option<impl Fn(usize) -> Merge>,
    ) {
        let (from, word) = (word.start, &ids[word]);
        let (order, live) = ([priority(NO_RANK, 0); N], u64::MAX >> (62 - word.len()));
        let queued = queue.push_mut(QueuedWord {
            symbols: [GONE; N],
            order,
            made: [0; N],
            live,
            before: std::array::from_fn(|at| at.saturating_sub(1) as u8),
            awaited: Default::default(),
            from,
            unranked: if first.is_none() { word.len() - 1 } else { 0 },
        });
        queued.symbols[1] = word[0];
        for (at, pair) in (1..N - 1).zip(word.windows(2)) {
            queued.symbols[at + 1] = pair[1];
            match &first {
                Some(first) => queued.rank(at, first(from + at - 1)),
                None => _ = self.0.start(pair[0], pair[1]),
            }
        }
        if queue.len() == QUEUE {
            self.run(queue, ids);
        }
    }

    fn run<const N: usize>(&self, queue: &mut Vec<QueuedWord<N>>, ids: &mut [u32]) {
        if !queue.is_empty() {
            widest(
                #[inline(always)]
                || self.take_turns(queue, ids),
            );
            queue.clear();
        }
    }

    #[inline(always)]
    fn take_turns<const N: usize>(&self, queue: &mut [QueuedWord<N>], ids: &mut [u32]) {
        for word in &*queue {
            for pair in word.symbols[1..].windows(2).take(word.unranked) {
                self.0.narrow(self.0.start(pair[0], pair[1]));
            }
        }
        for word in &mut *queue {
            for at in 1..=word.unranked {
                word.rank(at, self.0.get(word.symbols[at], word.symbols[at + 1]));
            }
        }
        // The unfinished words, each with the position of its next merge.
        let mut active: [[u8; 2]; QUEUE] = std::array::from_fn(|word| [word as u8, 0]);
        let mut count = queue.len();
        while count > 0 {
            let mut kept = 0;
            for turn in 0..count {
                let [word, _] = active[turn];
                let (at, goes_on) = queue[usize::from(word)].next();
                active[kept] = [word, at as u8];
                kept += usize::from(goes_on);
            }
            count = kept;
            for &[word, at] in &active[..count] {
                queue[usize::from(word)].step(usize::from(at) % N, &self.0, ids);
            }
            for &[word, _] in &active[..count] {
                for (_, lookup) in &mut queue[usize::from(word)].awaited {
                    *lookup = self.0.narrow(*lookup);
                }
            }
            for &[word, _] in &active[..count] {
                let word = &mut queue[usize::from(word)];
                for (at, lookup) in word.awaited {
                    word.rank(at % N, self.0.finish(lookup));
                }
            }
        }
    }

    /// Merges a word in O(n log n).
    fn merge_long(
        &self,
        symbols: &mut [u32],
        MergeBuffers { links, pending, .. }: &mut MergeBuffers,
    ) {
        let len = symbols.len();
        links.clear();
        links.extend((0..len).map(|at| [at.wrapping_sub(1), at + 1]));
        let offer = |pending: &mut MergeQueue, symbols: &[u32], left: usize, right: usize| {
            if let (Some(&first), Some(&second)) = (symbols.get(left), symbols.get(right))
                && let rank @ ..NO_RANK = self.0.get(first, second).rank
            {
                pending.push(rank, left);
            }
        };
        pending.begin(len);
        (1..len).for_each(|at| offer(pending, symbols, at - 1, at));
        while let Some((rank, at)) = pending.pop() {
            let [left, gone] = links[at];
            let merge = symbols.get(gone).map_or(NO_MERGE, |&right| self.0.get(symbols[at], right));
            if merge.rank != rank {
                continue;
            }
            (symbols[at], symbols[gone]) = (merge.id, GONE);
            let right = std::mem::replace(&mut links[gone][1], usize::MAX);
            links[at][1] = right;
            if let Some(link) = links.get_mut(right) {
                link[0] = at;
            }
            offer(pending, symbols, left, at);
            offer(pending, symbols, at, right);
        }
    }
}
