//! Weighs the files of a source by their content, so that equal shares hold equal amounts of data.
//!
//! Some files are sampled. Each of the others is taken to compress like its nearest neighbour in the
//! listing. Saved states rely on the outcome.

use std::sync::{Arc, Mutex, PoisonError};

use feedmill_core::Result;
use feedmill_core::process::PerProcess;
use feedmill_formats::ContentSize;
use feedmill_op::source::{Source, StreamPart, scale};
use feedmill_storage::fetch_all;

/// A source that stores more than this is large: no file of it is sliced if there are more than shares.
/// Any other is sliced among the lanes, which each decompress all of it.
pub const SMALL_SOURCE_BYTES: u64 = 128 << 20;

/// How many files are sampled to mix them evenly in one lane, and the most to deal them to several.
pub const FEW_SAMPLES: usize = 64;
pub const MANY_SAMPLES: usize = 512;

/// More than this many are sampled only while they are small enough to add up to [`SAMPLED_BYTES`].
const LARGE_SAMPLES: u64 = 128;
const SAMPLED_BYTES: u64 = 32 << 20;

/// A ratio that is this near the usual one is taken for it, since a sample errs by about as much.
const TOLERANCE: f64 = 0.1;

/// What a compressed file that was not sampled is guessed to expand by.
const GUESSED_RATIO: u64 = 3;

/// The sizes of one [`StreamPart`].
#[derive(Clone, Copy)]
pub struct PartSize {
    /// The positions that it takes on an epoch's line: its content, or unsampled its stored bytes.
    pub weight: u64,
    pub content: ContentSize,
}

type Weighing = (usize, Arc<[PartSize]>);

/// The sizes of a plan's parts, for each number of samples that was asked for.
#[derive(Default)]
pub struct PartSizes(PerProcess<Mutex<Vec<Weighing>>>);

impl PartSizes {
    pub fn get(
        &self,
        source: &dyn Source,
        parts: &[StreamPart],
        samples: usize,
    ) -> Result<Arc<[PartSize]>> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, sizes)) = known.iter().find(|(count, _)| *count == samples) {
            return Ok(Arc::clone(sizes));
        }
        let sizes = weigh(source, parts, samples)?;
        known.push((samples, Arc::clone(&sizes)));
        Ok(sizes)
    }
}

/// A file's index, its stored bytes and its content.
type Sample = (usize, u64, ContentSize);

fn ratio((_, stored, content): &Sample) -> f64 {
    content.bytes as f64 / (*stored).max(1) as f64
}

fn weigh(source: &dyn Source, parts: &[StreamPart], most: usize) -> Result<Arc<[PartSize]>> {
    let samples = sample(source, parts, most)?;
    // An empty file says nothing of its neighbours.
    let telling: Vec<_> = samples.iter().filter(|sample| sample.2.bytes > 0).collect();
    let mut by_ratio = telling.clone();
    by_ratio.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    let size = |part: &StreamPart| {
        let scaled = |(_, stored, content): &Sample| {
            scale(part.weight, content.bytes, *stored).clamp(1, 1 << 44)
        };
        let own =
            samples.binary_search_by_key(&part.file, |sample| sample.0).ok().map(|at| &samples[at]);
        let after = telling.partition_point(|sample| sample.0 < part.file);
        let neighbours = telling[after.saturating_sub(1)..].iter().take(2);
        let nearest = neighbours.min_by_key(|sample| sample.0.abs_diff(part.file));
        let (weight, bytes, is_exact) = match (own, nearest) {
            (Some(own), _) if own.2.is_exact => {
                (scaled(own), scaled(own), part.records == (0..u64::MAX))
            }
            (_, Some(nearest)) => {
                let usual = by_ratio[by_ratio.len() / 2];
                let is_usual = (ratio(nearest) / ratio(usual) - 1.0).abs() <= TOLERANCE;
                let bytes = scaled(if is_usual { usual } else { nearest });
                (bytes, bytes, false)
            }
            _ => (part.weight, part.weight * if part.seeks { 1 } else { GUESSED_RATIO }, false),
        };
        PartSize { weight, content: ContentSize { bytes, is_exact } }
    };
    Ok(parts.iter().map(size).collect())
}

/// Samples up to `most` files, spread evenly over the listing and over its bytes.
fn sample(source: &dyn Source, parts: &[StreamPart], most: usize) -> Result<Vec<Sample>> {
    let of_file =
        |own: &[StreamPart]| (own[0].file, own.iter().map(|part| part.weight).sum::<u64>());
    let files: Vec<_> = parts.chunk_by(|a, b| a.file == b.file).map(of_file).collect();
    let (all, stored) = (files.len() as u64, files.iter().map(|(_, bytes)| bytes).sum());
    let count = scale(all, SAMPLED_BYTES, stored).max(LARGE_SAMPLES).min(most as u64);
    let (mut chosen, mut bytes, mut reached) = (Vec::new(), 0, 0);
    for (number, (file, own)) in (1..).zip(&files) {
        bytes += own;
        let places = (scale(count, number, all) + scale(count, bytes, stored)).div_ceil(2);
        chosen.extend(
            (std::mem::replace(&mut reached, places) < places || all <= count).then_some(*file),
        );
    }
    let measure = |&file: &usize| {
        Ok(source.content_size(file)?.map(|(stored, content)| (file, stored, content)))
    };
    Ok(fetch_all(source.is_remote(), &chosen, measure)?.into_iter().flatten().collect())
}
