//! The hot loop: cuts a text into chunks, and copies each chunk's ids from a cache.
//!
//! A chunk is usually one word with the space before it. Its ids depend on its bytes alone, so the
//! model runs only on chunks that the cache lacks. The work goes a batch at a time, in three
//! passes: find the cuts, make each chunk's key and prefetch its slot, then read the slots.

mod backlog;
mod block;
mod cache;
mod cuts;
mod listed;
mod word_cuts;

use backlog::Backlog;
use block::TextBlock;
pub use cache::CacheSize;
use cache::{ChunkCache, Probe};
pub use cuts::{CutRule, FineCuts, LONGEST_INDENT};
use listed::ListedCuts;
pub use word_cuts::{PatternFamily, WordCuts};

use super::WORD_START;
use super::model::{ModelBuffers, TokenModel};
use super::vocab::ID_LIMIT;

/// Follows a text, so that whole blocks and keys can be loaded at any of its bytes.
const PADDING: &str = match str::from_utf8(&[b' '; cuts::WINDOW]) {
    Ok(spaces) => spaces,
    Err(_) => unreachable!(),
};
/// A batch ends with the block that brings it to this many chunks.
const BATCH: usize = 128;
/// Room for a batch, for one block more, and for the extra cuts that are written blindly.
const ROOM: usize = BATCH + 80;
/// Where the chunks have more bytes than this on average, the long ones are fetched ahead too.
const WIDE: usize = 9;

/// One thread's cache and buffers.
pub struct WordEncoder {
    cache: ChunkCache,
    cuts: [usize; ROOM],
    probes: [Probe; ROOM],
    work: ModelBuffers,
    fresh: Vec<u32>,
    backlog: Backlog,
    listed: ListedCuts,
    /// Why a text was left without ids.
    pub failure: Option<String>,
}

/// The text that is being encoded, and the ids so far.
struct EncodeJob<'a> {
    /// The text with its padding.
    text: &'a str,
    cut_rule: &'a CutRule,
    model: &'a TokenModel,
    /// The bits of a cached id that the caller wants.
    keep: u32,
    /// The score of the path so far, for a model that [needs it](TokenModel::needs_running_score).
    score: f32,
    ids: &'a mut Vec<u32>,
    ends: PartEnds<'a>,
}

/// Cuts in a text at which the caller wants to know the length of the ids.
///
/// They suit only a model that neither uses the backlog nor needs a running score.
pub struct PartEnds<'a> {
    /// In rising order.
    pub offsets: &'a [usize],
    pub report: &'a mut dyn FnMut(usize),
}

impl WordEncoder {
    pub fn new(size: CacheSize) -> Self {
        WordEncoder {
            cache: ChunkCache::new(size),
            cuts: [0; ROOM],
            probes: [Probe::default(); ROOM],
            work: ModelBuffers::default(),
            fresh: Vec::new(),
            backlog: Backlog::new(),
            listed: ListedCuts::default(),
            failure: None,
        }
    }

    /// Frees what a very long word needed.
    pub fn shrink(&mut self) {
        self.work = ModelBuffers::default();
        self.fresh = Vec::new();
        self.backlog = Backlog::new();
        self.listed = ListedCuts::default();
    }

    /// Appends the ids of `text`, which is left with padding at its end.
    pub fn encode<'a>(
        &mut self,
        text: &'a mut String,
        cut_rule: &'a CutRule,
        model: &'a TokenModel,
        mark_words: bool,
        ids: &'a mut Vec<u32>,
        ends: PartEnds<'a>,
    ) {
        let cut_rule = cut_rule.for_text(text);
        if let CutRule::Listed(splitter) = cut_rule
            && let Err(cause) = self.listed.list(splitter, text)
        {
            self.failure = Some(cause);
            return;
        }
        text.push_str(PADDING);
        let keep = (ID_LIMIT - 1) | if mark_words { WORD_START } else { 0 };
        let job = &mut EncodeJob { text, cut_rule, model, keep, score: 0.0, ids, ends };
        #[cfg(target_arch = "x86_64")]
        if feedmill_core::simd::has_avx2() {
            // SAFETY: the CPU has the features that the function enables.
            return unsafe { self.run_avx2(job) };
        }
        // SAFETY: portable blocks work on any CPU.
        unsafe { self.run::<block::PortableBlock>(job) }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
    fn run_avx2(&mut self, job: &mut EncodeJob) {
        // SAFETY: this function runs only where AVX2 does.
        unsafe { self.run::<block::Avx2Block>(job) }
    }

    /// # Safety
    ///
    /// The CPU must support `B`.
    #[inline(always)]
    unsafe fn run<B: TextBlock>(&mut self, job: &mut EncodeJob) {
        let len = job.text.len() - PADDING.len();
        let mut at = 0;
        self.cuts[0] = 0;
        while at < len {
            let mut count = 0;
            while count < BATCH && at < len {
                // SAFETY: the caller vouches for `B`.
                let mut bits = unsafe { job.cut_rule.cuts::<B>(job.text, at, &self.listed.blocks) };
                if len - at <= cuts::STRIDE {
                    let end = 1 << (len - at);
                    bits = bits & (end - 1) | end;
                }
                count += spread(bits, at, &mut self.cuts[count + 1..]);
                at += cuts::STRIDE;
            }
            self.look_up(count, job);
            self.cuts[0] = self.cuts[count];
            if !self.backlog.is_empty() && (at >= len || self.backlog.is_full(job.ids.len())) {
                self.backlog.flush(job, &mut self.cache);
            }
        }
    }

    /// Appends the ids of the `count` chunks between `self.cuts`, or leaves that to the backlog.
    #[inline(always)]
    fn look_up(&mut self, count: usize, job: &mut EncodeJob) {
        let (bytes, prober) = (job.text.as_bytes(), self.cache.prober());
        for (probe, cut) in self.probes.iter_mut().zip(self.cuts[..=count].windows(2)) {
            // SAFETY: a chunk starts within the text, and the padding is longer than a key.
            let window = unsafe { &*bytes.as_ptr().add(cut[0]).cast() };
            *probe = prober.probe(window, cut[1] - cut[0]);
            self.cache.prefetch(probe);
        }
        if job.model.takes_batches() {
            self.backlog.extend(&self.probes[..count], &self.cuts, job, &mut self.cache);
            return;
        }
        if self.cuts[count] - self.cuts[0] > WIDE * count {
            for (probe, cut) in self.probes.iter_mut().zip(self.cuts[..=count].windows(2)) {
                *probe = prober.complete(*probe, &bytes[cut[0]..cut[1]]).unwrap_or(*probe);
                self.cache.prefetch(probe);
            }
        }
        if job.model.needs_running_score() {
            for next in 0..count {
                let from = job.ids.len();
                self.copy(next, next + 1, job);
                let chunk = &bytes[self.cuts[next]..self.cuts[next + 1]];
                job.model.confirm(chunk, &mut job.score, &mut self.work, job.keep, job.ids, from);
            }
            return;
        }
        let mut next = 0;
        while let Some(&end) = job.ends.offsets.first().filter(|&&end| end <= self.cuts[count]) {
            let stop = self.cuts[..count].partition_point(|&cut| cut < end);
            self.copy(next, stop, job);
            (job.ends.report)(job.ids.len());
            (next, job.ends.offsets) = (stop, &job.ends.offsets[1..]);
        }
        self.copy(next, count, job);
    }

    /// Appends the ids of chunks `next..stop`, whose probes are ready.
    #[inline(always)]
    fn copy(&mut self, mut next: usize, stop: usize, job: &mut EncodeJob) {
        while next < stop {
            next += self.cache.copy_hits(&self.probes[next..stop], job.keep, job.ids);
            if next < stop {
                self.miss(next, job);
                next += 1;
            }
        }
    }

    /// Handles a chunk whose ids are not in the first place that the cache tries.
    #[inline(never)]
    fn miss(&mut self, index: usize, job: &mut EncodeJob) {
        let chunk = &job.text[self.cuts[index]..self.cuts[index + 1]];
        let bytes = chunk.as_bytes();
        let probe = self.cache.prober().complete(self.probes[index], bytes);
        if probe.is_some_and(|probe| self.cache.copy(&probe, bytes, job.keep, job.ids)) {
            return;
        }
        self.fresh.clear();
        job.model.encode(chunk, probe.is_some(), &mut self.work, &mut self.fresh);
        if let Some(probe) = probe {
            self.cache.insert(&probe, bytes, &self.fresh, self.fresh.len());
        }
        job.ids.extend(self.fresh.iter().map(|id| id & job.keep));
    }
}

/// Writes `base` plus the position of each set bit, and returns their number.
///
/// It writes in fixed groups, past the last bit if need be, because a loop that stopped at the
/// right place would be mispredicted for every block.
#[inline(always)]
fn spread(mut bits: u64, base: usize, out: &mut [usize]) -> usize {
    let count = bits.count_ones() as usize;
    let (usual, rest) = out[..64].split_at_mut(16);
    for cut in usual {
        *cut = base + bits.trailing_zeros() as usize;
        bits &= bits.wrapping_sub(1);
    }
    for group in rest.as_chunks_mut::<8>().0 {
        if bits == 0 {
            break;
        }
        for cut in group {
            *cut = base + bits.trailing_zeros() as usize;
            bits &= bits.wrapping_sub(1);
        }
    }
    count
}
