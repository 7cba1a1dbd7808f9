//! Chunks that missed the cache and wait to be encoded together. Their ids are spliced in after.

use std::ops::Range;

use super::Job;
use super::cache::{Cache, Probe};
use crate::tokenizer::model::Work;
use crate::tokenizer::model::merges::GONE;

/// Enough chunks for the model to overlap its work on them.
const FULL: usize = 32;

struct Chunk {
    bytes: Range<usize>,
    probe: Option<Probe>,
    /// Its part of [`Backlog::fresh`].
    ids: Range<usize>,
}

pub struct Backlog {
    chunks: Vec<Chunk>,
    /// Each place in the output that waits for a chunk's ids, and the chunk.
    holes: Vec<(usize, usize)>,
    /// By hash, a chunk that may be waiting. A new word often comes twice in a paragraph.
    recent: [u8; 256],
    fresh: Vec<u32>,
}

impl Backlog {
    pub fn new() -> Self {
        Backlog { chunks: Vec::new(), holes: Vec::new(), recent: [0; 256], fresh: Vec::new() }
    }

    /// Starts on a chunk whose ids belong at the present end of the output.
    #[inline]
    pub fn push(&mut self, bytes: Range<usize>, probe: Option<Probe>, job: &Job, work: &mut Work) {
        let text = &job.text[bytes.clone()];
        let recent = &mut self.recent[usize::from(probe.map_or(0, |probe| probe.short_hash()))];
        let twin = self.chunks.get(usize::from(*recent));
        if !twin.is_some_and(|twin| twin.probe == probe && job.text[twin.bytes.clone()] == *text) {
            *recent = self.chunks.len() as u8;
            let from = self.fresh.len();
            job.model.encode(text, probe.is_some(), work, &mut self.fresh);
            self.chunks.push(Chunk { bytes, probe, ids: from..self.fresh.len() });
        }
        self.holes.push((job.ids.len(), usize::from(*recent)));
    }

    pub fn is_empty(&self) -> bool {
        self.holes.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.holes.len() >= FULL
    }

    /// Finishes the chunks, caches their ids and fills the holes.
    pub fn flush(&mut self, job: &mut Job, work: &mut Work, cache: &mut Cache) {
        job.model.finish(work, &mut self.fresh);
        for chunk in &mut self.chunks {
            let ids = &mut self.fresh[chunk.ids.clone()];
            let mut len = 0;
            for at in 0..ids.len() {
                let id = ids[at];
                ids[len] = id;
                len += usize::from(id != GONE);
            }
            chunk.ids.end = chunk.ids.start + len;
            if let Some(probe) = &chunk.probe {
                cache.insert(probe, &job.text[chunk.bytes.clone()], &ids[..len]);
            }
        }
        self.fresh.iter_mut().for_each(|id| *id &= job.keep);

        // From the back, so that each id of the output moves once.
        let mut end = job.ids.len();
        let mut shift: usize =
            self.holes.iter().map(|&(_, chunk)| self.chunks[chunk].ids.len()).sum();
        job.ids.resize(end + shift, 0);
        for (at, chunk) in self.holes.drain(..).rev() {
            let ids = &self.fresh[self.chunks[chunk].ids.clone()];
            job.ids.copy_within(at..end, at + shift);
            shift -= ids.len();
            job.ids[at + shift..][..ids.len()].copy_from_slice(ids);
            end = at;
        }
        self.chunks.clear();
        self.fresh.clear();
    }
}
