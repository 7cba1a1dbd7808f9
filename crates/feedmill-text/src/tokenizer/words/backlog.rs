//! BPE's way through the cache, which puts off each chunk that is not a plain hit.
//!
//! Outside English that can be every third chunk: its ids have spilled, or it is long, or new. One
//! at a time, each would wait for memory. Together they go through a few passes, each of which
//! fetches what the next needs, and their ids are then spliced in among those of the plain hits.

use std::ops::Range;

use feedmill_core::simd::widest;

use super::EncodeJob;
use super::cache::{ChunkCache, Probe, append};
use crate::tokenizer::model::merges::GONE;
use crate::tokenizer::model::{ModelBatch, TokenModel};

/// The holes at which a backlog is flushed: enough for the model to overlap its work on new chunks.
const HOLES: usize = 128;
/// The ids after the first hole at which a backlog is flushed: as many as stay in a near cache.
const HITS: usize = 8192;
const RECENT: usize = 1024;

/// A chunk that was put off.
struct BacklogHole {
    /// Its place among the job's ids, before any hole is filled.
    at: usize,
    bytes: Range<usize>,
    probe: Option<Probe>,
    /// The hole that has its ids: itself, or an earlier one with the same new chunk.
    owner: usize,
    /// Its part of [`Backlog::fillings`]. Until a new chunk is merged, its part of the batch.
    ids: Range<usize>,
}

pub struct Backlog {
    /// The job's ids after the first hole, while they are being moved.
    hits: Vec<u32>,
    holes: Vec<BacklogHole>,
    fillings: Vec<u32>,
    /// The holes whose chunks are in the batch.
    new: Vec<usize>,
    /// By hash, a hole that may be in `new`. A new word often comes twice in a paragraph.
    recent: [u16; RECENT],
    batch: ModelBatch,
}

impl Backlog {
    pub fn new() -> Self {
        let (hits, holes, fillings, new, batch) = Default::default();
        Backlog { hits, holes, fillings, new, recent: [0; RECENT], batch }
    }

    /// Takes the chunks between `cuts`, whose probes are ready.
    #[inline(always)]
    pub fn extend(
        &mut self,
        probes: &[Probe],
        cuts: &[usize],
        job: &mut EncodeJob,
        cache: &mut ChunkCache,
    ) {
        let mut next = cache.copy_hits(probes, job.keep, job.ids);
        while next < probes.len() {
            let bytes = cuts[next]..cuts[next + 1];
            let chunk = &job.text.as_bytes()[bytes.clone()];
            let probe = cache.prober().complete(probes[next], chunk);
            // Nothing is put off before a new chunk, which spares most short texts a flush.
            if !self.is_empty()
                || !probe.is_some_and(|key| cache.copy(&key, chunk, job.keep, job.ids))
            {
                if let Some(probe) = &probe {
                    cache.prefetch(probe);
                }
                let (at, owner) = (job.ids.len(), self.holes.len());
                self.holes.push(BacklogHole { at, bytes, probe, owner, ids: 0..0 });
            }
            next += 1 + cache.copy_hits(&probes[next + 1..], job.keep, job.ids);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.holes.is_empty()
    }

    /// Whether the backlog should be flushed, now that the job has `len` ids.
    pub fn is_full(&self, len: usize) -> bool {
        self.holes.len() >= HOLES || self.holes.first().is_some_and(|hole| len - hole.at >= HITS)
    }

    /// Fills the holes in the job's ids. The backlog must not be empty.
    #[inline(never)]
    pub fn flush(&mut self, job: &mut EncodeJob, cache: &mut ChunkCache) {
        widest(
            #[inline(always)]
            || {
                self.find(job.model, job.text, cache);
                if !self.new.is_empty() {
                    self.merge(job.model, job.text, cache);
                }
                self.splice(job);
            },
        );
    }

    /// Fills the holes whose chunks are in the cache, and adds the others to the batch.
    #[inline(always)]
    fn find(&mut self, model: &TokenModel, text: &str, cache: &mut ChunkCache) {
        for probe in self.holes.iter().filter_map(|hole| hole.probe.as_ref()) {
            cache.prefetch_spilled(probe);
        }
        for index in 0..self.holes.len() {
            let BacklogHole { probe, ref bytes, .. } = self.holes[index];
            let (chunk, from) = (&text.as_bytes()[bytes.clone()], self.fillings.len());
            if let Some(key) = &probe {
                if cache.copy(key, chunk, u32::MAX, &mut self.fillings) {
                    self.holes[index].ids = from..self.fillings.len();
                    continue;
                }
                let recent = &mut self.recent[key.hash() % RECENT];
                if let Some(twin) = self.holes[..index].get(usize::from(*recent))
                    && twin.probe == probe
                    && text.as_bytes()[twin.bytes.clone()] == *chunk
                {
                    self.holes[index].owner = twin.owner;
                    continue;
                }
                *recent = index as u16;
            }
            self.holes[index].ids = model.add(&text[bytes.clone()], &mut self.batch);
            self.new.push(index);
        }
    }

    /// Fills the holes of the new chunks, and caches their ids.
    #[inline(always)]
    fn merge(&mut self, model: &TokenModel, text: &str, cache: &mut ChunkCache) {
        let base = self.fillings.len();
        model.finish(&mut self.batch, &mut self.fillings);
        for index in self.new.drain(..) {
            let hole = &mut self.holes[index];
            let start = base + hole.ids.start;
            let ids = &mut self.fillings[start..][..hole.ids.len()];
            let mut len = 0;
            for at in 0..ids.len() {
                let id = ids[at];
                ids[len] = id;
                len += usize::from(id != GONE);
            }
            hole.ids = start..start + len;
            if let Some(probe) = &hole.probe {
                let chunk = &text.as_bytes()[hole.bytes.clone()];
                cache.insert(probe, chunk, &self.fillings[start..], len);
            }
        }
    }

    #[inline(always)]
    fn splice(&mut self, job: &mut EncodeJob) {
        let first = self.holes[0].at;
        self.hits.extend_from_slice(&job.ids[first..]);
        job.ids.truncate(first);
        let mut done = first;
        for hole in &self.holes {
            append(&self.hits[done - first..], hole.at - done, u32::MAX, job.ids);
            let ids = &self.holes[hole.owner].ids;
            append(&self.fillings[ids.start..], ids.len(), job.keep, job.ids);
            done = hole.at;
        }
        job.ids.extend_from_slice(&self.hits[done - first..]);
        self.hits.clear();
        self.holes.clear();
        self.fillings.clear();
    }
}
