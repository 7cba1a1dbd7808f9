//! A resize that goes across and then down, on rows as they come.
//!
//! Blending whole rows suits SIMD, and blending along a row does not. So the pass across turns a
//! strip of rows on its side, blends it as the pass down does, and turns it back.
//!
//! The result is made in narrow upright bands. On a page, over half of a band's rows are blank, or
//! otherwise the same as the one above, and only the others go into its strips.

use std::ops::Range;

use super::passes::{Blender, SourceRows, VECTOR_BYTES, transpose};
use super::weights::AxisWeights;
use crate::sink::RowSink;

/// The fewest source bytes in a row of a band. Narrower ones repeat more, but cost more to compare.
const NARROWEST: usize = 320;

struct Band {
    /// The band's columns of the result.
    spans: Range<usize>,
    /// The columns of the source that `spans` need.
    needs: Range<usize>,
    /// The bytes of a source row that `needs` covers.
    bytes: Range<usize>,
    /// The rows of a strip, of which `waiting` are in, and where the latest starts.
    staged: Vec<u8>,
    waiting: usize,
    latest: usize,
    /// The rows of the strips before, resized across.
    resized: Vec<u8>,
    /// The number of each row that has gone into a strip.
    numbers: Vec<usize>,
}

/// The horizontal pass over a strip, with its buffers.
struct HorizontalPass<'a> {
    blender: Blender<'a>,
    channels: usize,
    /// The rows in a strip.
    height: usize,
    /// A strip on its side, before and after, and where each column starts in it.
    turned: Vec<u8>,
    blended: Vec<u8>,
    starts: Vec<usize>,
}

pub(crate) struct Bands<'a> {
    bands: Vec<Band>,
    across: HorizontalPass<'a>,
    rows: &'a AxisWeights,
}

impl<'a> Bands<'a> {
    /// `columns` must have spans.
    pub(super) fn new(
        rows: &'a AxisWeights,
        columns: &'a AxisWeights,
        channels: usize,
    ) -> Bands<'a> {
        let (width, height) = (columns.spans.len(), rows.needs.len().min(VECTOR_BYTES));
        // Each band is whole vectors wide, but the last, which takes what is left over.
        let step = (NARROWEST * width).div_ceil(columns.needs.len() * channels);
        let step = step.next_multiple_of(VECTOR_BYTES);
        let count = (width / step).max(1);
        let band = |at: usize| {
            let spans = at * step..if at + 1 == count { width } else { (at + 1) * step };
            let needs = columns.reach(spans.clone());
            Band {
                bytes: needs.start * channels..needs.end * channels,
                staged: vec![0; height * needs.len() * channels],
                waiting: 0,
                latest: 0,
                resized: Vec::with_capacity((rows.needs.len() + height) * spans.len() * channels),
                numbers: Vec::with_capacity(rows.needs.len()),
                spans,
                needs,
            }
        };
        let bands: Vec<_> = (0..count).map(band).collect();
        let most = bands.iter().map(|band| band.needs.len()).max().unwrap_or(0);
        let across = HorizontalPass {
            blender: Blender::new(columns),
            channels,
            height,
            turned: vec![0; most * channels * height],
            blended: vec![0; (width - (count - 1) * step) * channels * height],
            starts: (0..most).map(|x| x * channels * height).collect(),
        };
        Bands { bands, across, rows }
    }

    /// The result, once the sink has taken every row.
    pub fn finish(self) -> Vec<u8> {
        let Bands { mut bands, mut across, rows } = self;
        let (channels, down) = (across.channels, Blender::new(rows));
        let stride = bands.last().map_or(0, |band| band.spans.end) * channels;
        let height = rows.len();
        let (mut result, mut starts) = (vec![0; height * stride], vec![0; rows.needs.len()]);
        for band in &mut bands {
            if band.waiting > 0 {
                across.resize(band);
            }
            let (length, target) =
                (band.spans.len() * channels, &mut result[band.spans.start * channels..]);
            // Each new row starts a row further on, and a repeat where the one above it does.
            starts.fill(0);
            band.numbers[1..].iter().for_each(|&y| starts[y] = length);
            let mut start = 0;
            for step in &mut starts {
                start += *step;
                *step = start;
            }
            let source = SourceRows::new(&band.resized, &starts, 0, length);
            if rows.spans.is_empty() {
                for (y, row) in target.chunks_mut(stride).enumerate() {
                    row[..length].copy_from_slice(source.row(y));
                }
            } else {
                down.blend(source, 0..height, target, stride);
            }
        }
        result
    }
}

impl RowSink for Bands<'_> {
    fn take(&mut self, y: usize, row: &[u8]) {
        // All bands are compared before any is copied, since a branch for each would often be missed.
        for bands in self.bands.chunks_mut(u64::BITS as usize) {
            let mut new = if y == 0 { u64::MAX >> (64 - bands.len()) } else { changed(bands, row) };
            while new != 0 {
                let band = &mut bands[new.trailing_zeros() as usize];
                new &= new - 1;
                band.latest = band.waiting * band.bytes.len();
                let part = &row[band.bytes.clone()];
                band.staged[band.latest..][..part.len()].copy_from_slice(part);
                band.numbers.push(y);
                band.waiting += 1;
                if band.waiting == self.across.height {
                    self.across.resize(band);
                }
            }
        }
    }

    fn restart(&mut self) {
        for band in &mut self.bands {
            band.waiting = 0;
            band.resized.clear();
            band.numbers.clear();
        }
    }
}

/// A bit for each band in which `row` differs from the latest.
fn changed(bands: &[Band], row: &[u8]) -> u64 {
    #[inline(always)]
    fn by(bands: &[Band], row: &[u8], differ: impl Fn(&[u8], &[u8]) -> bool) -> u64 {
        let mut bits = 0;
        for band in bands.iter().rev() {
            let part = &row[band.bytes.clone()];
            bits = bits << 1 | u64::from(differ(part, &band.staged[band.latest..][..part.len()]));
        }
        bits
    }
    #[cfg(target_arch = "x86_64")]
    if feedmill_core::simd::has_avx2() {
        #[target_feature(enable = "avx2")]
        fn with_avx2(bands: &[Band], row: &[u8]) -> u64 {
            by(
                bands,
                row,
                |a, b| if a.len() < VECTOR_BYTES { a != b } else { super::avx2::differ(a, b) },
            )
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(bands, row) };
    }
    by(bands, row, |a, b| a != b)
}

impl HorizontalPass<'_> {
    /// Resizes a band's strip. If that is not full, it is the last, and its other rows go unused.
    #[inline(never)]
    fn resize(&mut self, band: &mut Band) {
        let (height, column) = (self.height, self.channels * self.height);
        let [before, after] = [&band.needs, &band.spans].map(|part| part.len() * self.channels);
        transpose(&band.staged, [height, before], &mut self.turned);
        let (turned, blended) = (&self.turned[..before * height], &mut self.blended[..]);
        let starts = &self.starts[..band.needs.len()];
        // Most pages are grey, though stored in colour.
        let is_grey = height == VECTOR_BYTES
            && self.channels == 3
            && turned
                .as_chunks::<VECTOR_BYTES>()
                .0
                .as_chunks()
                .0
                .iter()
                .all(|[r, g, b]| r == g && g == b);
        let length = if is_grey { height } else { column };
        let columns = SourceRows::new(turned, starts, band.needs.start, length);
        self.blender.blend(columns, band.spans.clone(), blended, column);
        if is_grey {
            for [r, g, b] in blended.as_chunks_mut::<VECTOR_BYTES>().0.as_chunks_mut().0 {
                (*g, *b) = (*r, *r);
            }
        }
        let done = band.resized.len();
        band.resized.resize(done + height * after, 0);
        transpose(blended, [after, height], &mut band.resized[done..]);
        band.waiting = 0;
    }
}
