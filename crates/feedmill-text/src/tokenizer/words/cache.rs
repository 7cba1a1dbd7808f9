//! One thread's table of the ids of the chunks that it has met.
//!
//! A slot holds a chunk of up to 16 bytes and up to four ids, so a hit reads one cache line. Longer
//! chunks and longer lists of ids spill into two arenas. A bucket has two slots: newcomers take the
//! second and move up on their first hit, so that a word seen once never evicts a common one.

use std::hint::select_unpredictable;

use feedmill_core::prefetch::prefetch;
use wide::u32x4;

use crate::tokenizer::huge_array::HugeArray;

/// Longer chunks seldom come twice, and are not kept.
const LONGEST: usize = 64;
/// How many ids [`append`] copies at once.
const GROUP: usize = 16;
/// Set in the first of a slot's values if they are the ids themselves. Their count is below it.
const INLINE: u32 = 1 << 27;
const COUNT_SHIFT: u32 = 24;

/// How much a cache holds.
#[derive(Clone, Copy)]
pub struct CacheSize {
    bucket_bits: u32,
    /// The most spilled bytes, and the most spilled ids.
    spilled: usize,
}

impl CacheSize {
    /// The size for a thread that comes after so many `others`: 26 MiB for the first few, and then 5 MiB,
    /// so that many threads do not take gigabytes.
    pub fn after(others: usize) -> CacheSize {
        match others {
            ..8 => CacheSize { bucket_bits: 18, spilled: 1 << 21 },
            _ => CacheSize { bucket_bits: 16, spilled: 1 << 18 },
        }
    }
}

/// A short chunk's bytes, inverted and followed by zeros. UTF-8 never holds 0xFF, so the zeros give
/// the length away. A long chunk's key is a zero and then a hash; an empty slot's is all zeros.
type ChunkKey = [u64; 2];

#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
struct CacheSlot {
    key: ChunkKey,
    /// The ids, or else the start and length of the spilled bytes and those of the spilled ids.
    values: [u32; 4],
}

type CacheBucket = [CacheSlot; 2];

/// For each length, the bits of a key that the chunk fills. A long chunk fills none.
static FILLED: [ChunkKey; 18] = {
    let mut masks = [[0; 2]; 18];
    let mut len = 1;
    while len <= 16 {
        let mask = u128::MAX >> (128 - 8 * len);
        masks[len] = [mask as u64, (mask >> 64) as u64];
        len += 1;
    }
    masks
};

/// A chunk's key, and the bucket that would hold it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Probe {
    key: ChunkKey,
    bucket: usize,
}

impl Probe {
    pub fn hash(&self) -> usize {
        self.bucket
    }
}

/// Makes the probes of one cache. They must go to no other.
#[derive(Clone, Copy)]
pub struct Prober {
    shift: u32,
}

impl Prober {
    /// The probe for the first `len` bytes of `window`. If `len` is over 16, it matches nothing
    /// until it is [completed](Self::complete).
    #[inline(always)]
    pub fn probe(self, window: &[[u8; 8]; 2], len: usize) -> Probe {
        let mask = FILLED[len.min(17)];
        let [first, second] = window.map(u64::from_le_bytes);
        self.of([!first & mask[0], !second & mask[1]])
    }

    #[inline(always)]
    fn of(self, key: ChunkKey) -> Probe {
        let mixed =
            key[0].wrapping_mul(0x9E37_79B9_7F4A_7C15) ^ key[1].wrapping_mul(0xD6E8_FEB8_6659_FD93);
        Probe { key, bucket: (mixed >> self.shift) as usize }
    }

    /// The probe for a chunk of any length, or `None` if it is too long to keep.
    #[inline]
    pub fn complete(self, probe: Probe, chunk: &[u8]) -> Option<Probe> {
        match chunk.len() {
            ..=16 => Some(probe),
            _ if probe.key[1] != 0 => Some(probe),
            17..=LONGEST => Some(self.of([0, xxhash_rust::xxh3::xxh3_64(chunk) | 1])),
            _ => None,
        }
    }
}

/// Appends the `keep` bits of `source[..len]`.
///
/// It copies a fixed number where it can, since a loop over so few would be mispredicted.
#[inline(always)]
pub fn append(source: &[u32], len: usize, keep: u32, ids: &mut Vec<u32>) {
    match source.first_chunk::<GROUP>() {
        Some(group) if len <= GROUP => {
            let end = ids.len() + len;
            ids.extend_from_slice(&group.map(|id| id & keep));
            ids.truncate(end);
        }
        _ => ids.extend(source[..len].iter().map(|id| id & keep)),
    }
}

pub struct ChunkCache {
    table: BucketArray,
    size: CacheSize,
    bytes: Vec<u8>,
    ids: Vec<u32>,
}

impl ChunkCache {
    pub fn new(size: CacheSize) -> Self {
        ChunkCache {
            table: BucketArray(HugeArray::filled(CacheBucket::default(), 1 << size.bucket_bits)),
            size,
            bytes: Vec::with_capacity(size.spilled),
            ids: Vec::with_capacity(size.spilled),
        }
    }

    #[inline(always)]
    pub fn prober(&self) -> Prober {
        Prober { shift: 64 - self.size.bucket_bits }
    }

    #[inline(always)]
    pub fn prefetch(&self, probe: &Probe) {
        prefetch(self.table.get(probe));
    }

    /// Starts to fetch what a probe's chunk has spilled, once its bucket has arrived.
    #[inline(always)]
    pub fn prefetch_spilled(&self, probe: &Probe) {
        let [first, second] = self.table.get(probe);
        let slot = select_unpredictable(second.key == probe.key, second, first);
        let [bytes_at, _, ids_at, _] = slot.values.map(|value| value as usize);
        // In a slot that has not spilled these values are ids, so the places are clamped.
        let last = |len: usize| len.wrapping_sub(1);
        if let Some(byte) = self.bytes.get(bytes_at.min(last(self.bytes.len()))) {
            prefetch(byte);
        }
        for at in [ids_at, ids_at + GROUP - 1] {
            if let Some(id) = self.ids.get(at.min(last(self.ids.len()))) {
                prefetch(id);
            }
        }
    }

    /// Appends the `keep` bits of each probe's ids, for as long as they are in their bucket's first
    /// slot. Returns how many probes that was.
    #[inline(always)]
    pub fn copy_hits(&self, probes: &[Probe], keep: u32, ids: &mut Vec<u32>) -> usize {
        ids.reserve(4 * probes.len());
        let (out, mut len) = (ids.as_mut_ptr(), ids.len());
        let mut hits = 0;
        for probe in probes {
            let slot = &self.table.get(probe)[0];
            if slot.key != probe.key || slot.values[0] & INLINE == 0 {
                break;
            }
            let values = u32x4::from(slot.values) & u32x4::splat(keep);
            // SAFETY: there is room for four ids a probe, and none advances `len` by more.
            unsafe { out.add(len).cast::<[u32; 4]>().write(values.to_array()) };
            len += (slot.values[0] >> COUNT_SHIFT & 7) as usize;
            hits += 1;
        }
        // SAFETY: every id up to `len` has been written.
        unsafe { ids.set_len(len) };
        hits
    }

    /// Appends the `keep` bits of a chunk's ids. Returns false if the cache lacks the chunk.
    #[inline(always)]
    pub fn copy(&mut self, probe: &Probe, chunk: &[u8], keep: u32, ids: &mut Vec<u32>) -> bool {
        let bucket = &mut self.table.0[probe.bucket];
        if bucket[1].key == probe.key {
            bucket.swap(0, 1);
        } else if bucket[0].key != probe.key {
            return false;
        }
        let values = bucket[0].values;
        if values[0] & INLINE != 0 {
            let len = ids.len() + (values[0] >> COUNT_SHIFT & 7) as usize;
            ids.extend(values.map(|id| id & keep));
            ids.truncate(len);
            return true;
        }
        let [bytes_at, bytes_len, ids_at, ids_len] = values.map(|value| value as usize);
        if probe.key[0] == 0 && &self.bytes[bytes_at..][..bytes_len] != chunk {
            return false;
        }
        append(&self.ids[ids_at..], ids_len, keep, ids);
        true
    }

    /// Keeps `ids[..len]` for a chunk. That is quicker if more ids follow them.
    #[inline(always)]
    pub fn insert(&mut self, probe: &Probe, chunk: &[u8], ids: &[u32], len: usize) {
        let is_long = probe.key[0] == 0;
        let values = if is_long || len > 4 {
            self.spill(if is_long { chunk } else { &[] }, ids, len)
        } else {
            let mut values = std::array::from_fn(|i| ids.get(i).copied().unwrap_or(0));
            values[0] = select_unpredictable(len == 0, 0, values[0]);
            values[0] |= INLINE | (len as u32) << COUNT_SHIFT;
            values
        };
        let bucket = &mut self.table.0[probe.bucket];
        bucket[usize::from(bucket[0].key != [0; 2])] = CacheSlot { key: probe.key, values };
    }

    #[inline(always)]
    fn spill(&mut self, bytes: &[u8], ids: &[u32], len: usize) -> [u32; 4] {
        if self.bytes.len() + bytes.len() > self.size.spilled
            || self.ids.len() + len.max(GROUP) > self.size.spilled
        {
            self.forget_spilled();
        }
        let values = [self.bytes.len(), bytes.len(), self.ids.len(), len].map(|n| n as u32);
        self.bytes.extend_from_slice(bytes);
        append(ids, len, u32::MAX, &mut self.ids);
        values
    }

    #[cold]
    fn forget_spilled(&mut self) {
        let slots = self.table.0.as_flattened_mut().iter_mut();
        slots
            .filter(|slot| slot.values[0] & INLINE == 0)
            .for_each(|slot| *slot = CacheSlot::default());
        self.bytes.clear();
        self.ids.clear();
    }
}

struct BucketArray(HugeArray<CacheBucket>);

impl BucketArray {
    #[inline(always)]
    fn get(&self, probe: &Probe) -> &CacheBucket {
        // SAFETY: the probe is from this cache's [`Prober`].
        unsafe { self.0.get_unchecked(probe.bucket) }
    }
}
