//! A perfect hash table from a pair of symbols to their merge.
//!
//! Merging a word is a chain of dependent look-ups, so it takes as long as their cache misses. The
//! table is therefore nearly full, and a look-up reads one entry and never branches. Pairs fall
//! into small buckets, and each bucket has a pilot that sends its pairs to entries of their own.

use std::hint::select_unpredictable;

use feedmill_core::prefetch::prefetch;

use crate::tokenizer::huge_array::HugeArray;

/// Ranks stay below this.
pub const NO_RANK: u32 = 1 << 24;

/// What a pair becomes, and how soon.
#[derive(Clone, Copy)]
pub struct Merge {
    pub rank: u32,
    pub id: u32,
}

pub const NO_MERGE: Merge = Merge { rank: NO_RANK, id: 0 };

#[derive(Clone, Copy)]
#[repr(align(16))]
struct PairEntry {
    hash: u64,
    merge: Merge,
}

#[derive(Clone, Copy, Default)]
struct PairBucket {
    pilot: u16,
    /// One bit from each pair's hash. Most absent pairs fail here and touch no cold entry.
    filter: u16,
}

/// A look-up whose bucket, or else whose entry, is on its way from memory.
#[derive(Clone, Copy, Default)]
pub struct PendingLookup {
    hash: u64,
    at: usize,
}

pub struct PairTable {
    buckets: Vec<PairBucket>,
    entries: HugeArray<PairEntry>,
}

/// No two pairs have the same hash, since each step can be undone.
#[inline(always)]
fn hash(left: u32, right: u32) -> u64 {
    let product = (u64::from(left) << 32 | u64::from(right)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    product ^ product >> 32
}

/// Maps a hash's upper half evenly onto `0..len`.
#[inline(always)]
fn scale(hash: u64, len: usize) -> usize {
    (((hash >> 32) * len as u64) >> 32) as usize
}

#[inline(always)]
fn place(hash: u64, pilot: u16, len: usize) -> usize {
    scale(hash.wrapping_mul(0xD6E8_FEB8_6659_FD93_u64.wrapping_mul(2 * u64::from(pilot) + 1)), len)
}

impl PairTable {
    /// If a pair is listed twice, the later entry counts.
    pub fn new(list: &[(u32, u32, Merge)]) -> Result<Self, String> {
        let entries = list
            .iter()
            .rev()
            .map(|&(left, right, merge)| PairEntry { hash: hash(left, right), merge });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.hash);
        entries.dedup_by_key(|entry| entry.hash);
        let fits = entries.iter().all(|entry| entry.merge.rank < NO_RANK);
        if fits
            && let Some(table) = [1, 2, 8].into_iter().find_map(|room| Self::build(&entries, room))
        {
            return Ok(table);
        }
        Err("there are too many merges".into())
    }

    /// `sorted` is in order of hash, and so of bucket. The largest buckets are placed first.
    fn build(sorted: &[PairEntry], room: usize) -> Option<Self> {
        let mut buckets = vec![PairBucket::default(); room * (sorted.len() / 3 + 1)];
        let len = room * (sorted.len() * 9 / 8 + 16);
        let (mut entries, mut taken) =
            (HugeArray::filled(PairEntry { hash: 0, merge: NO_MERGE }, len), vec![false; len]);
        let count = buckets.len();
        let mut groups: Vec<_> =
            sorted.chunk_by(|a, b| scale(a.hash, count) == scale(b.hash, count)).collect();
        groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
        for group in groups {
            let pilot = (0..=u16::MAX).find(|&pilot| {
                let places = group.iter().map(|entry| place(entry.hash, pilot, len));
                let placed = places
                    .clone()
                    .take_while(|&at| !std::mem::replace(&mut taken[at], true))
                    .count();
                if placed < group.len() {
                    places.take(placed).for_each(|at| taken[at] = false);
                }
                placed == group.len()
            })?;
            let filter = group.iter().fold(0, |filter, entry| filter | 1 << (entry.hash % 16));
            buckets[scale(group[0].hash, count)] = PairBucket { pilot, filter };
            group.iter().for_each(|&entry| entries[place(entry.hash, pilot, len)] = entry);
        }
        Some(PairTable { buckets, entries })
    }

    /// Starts to fetch a pair's bucket.
    #[inline(always)]
    pub fn start(&self, left: u32, right: u32) -> PendingLookup {
        let hash = hash(left, right);
        let at = scale(hash, self.buckets.len());
        prefetch(&self.buckets[at]);
        PendingLookup { hash, at }
    }

    /// Reads the bucket, and starts to fetch the entry.
    #[inline(always)]
    pub fn narrow(&self, PendingLookup { hash, at }: PendingLookup) -> PendingLookup {
        let PairBucket { pilot, filter } = self.buckets[at];
        let at = place(hash, pilot, self.entries.len());
        let at = select_unpredictable(filter >> (hash % 16) & 1 == 1, at, 0);
        prefetch(&self.entries[at]);
        PendingLookup { hash, at }
    }

    #[inline(always)]
    pub fn finish(&self, lookup: PendingLookup) -> Merge {
        let entry = self.entries[lookup.at];
        select_unpredictable(entry.hash == lookup.hash, entry.merge, NO_MERGE)
    }

    #[inline(always)]
    pub fn get(&self, left: u32, right: u32) -> Merge {
        self.finish(self.narrow(self.start(left, right)))
    }
}
