//! A resize with AVX-512 that goes across and then down, on rows as they come. One pass may be skipped.
//!
//! Rows are taken four at a time, a quad. Once resized across they are woven, with the four bytes of
//! a column side by side, which is how the pass down multiplies them. Only the quads that rows of the
//! result still need are kept, so all but the source and the result stays in the caches.

use std::ops::Range;

use super::avx512::{self, Digits, Groups, Lanes, Quad, WIDE};
use super::weights::AxisWeights;
use crate::sink::RowSink;
use crate::vectors::has_avx512;

/// The bytes of each row that are blended down before the next, so that their source stays in the
/// first cache.
const STRIPE: usize = 512;

/// The fewest bytes of the result in a group. With fewer, [`super::bands`] is faster.
const SMALLEST_GROUP: usize = 12;

pub(crate) struct Quads {
    /// `None` if the columns are copied.
    groups: Option<Groups>,
    /// For each row of the result, its quads and where their digits start. Empty if rows are copied.
    spans: Vec<(Range<usize>, usize)>,
    digits: Vec<Digits>,
    /// The rows of the source, and the bytes in a row of the result.
    height: usize,
    length: usize,
    /// The rows of the latest quad, with spare bytes after each.
    staged: Vec<u8>,
    /// The latest quads, resized across, and the vectors in each.
    ring: Vec<Lanes>,
    stride: usize,
    /// For each quad, where it starts in `ring`.
    starts: Vec<usize>,
    result: Vec<u8>,
}

impl Quads {
    /// `None` without the instructions, for weights that they cannot hold, if the width shrinks too
    /// much, or if nothing is resized.
    pub(super) fn new(rows: &AxisWeights, columns: &AxisWeights, channels: usize) -> Option<Quads> {
        let resizes = !rows.spans.is_empty() || !columns.spans.is_empty();
        if !has_avx512() || !resizes || !fits(rows) || !fits(columns) {
            return None;
        }
        let groups = if columns.spans.is_empty() { None } else { Some(groups(columns, channels)?) };
        let (mut spans, mut digits) = (Vec::with_capacity(rows.spans.len()), Vec::new());
        let (mut latest, mut kept) = (0, 1);
        for span in &rows.spans {
            let quads = span.first / 4..(span.first + span.weights.len()).div_ceil(4);
            latest = quads.end.max(latest);
            kept = kept.max(latest - quads.start);
            spans.push((quads.clone(), digits.len()));
            let before = |quad: usize| (4 * quad).wrapping_sub(span.first);
            digits.extend(quads.map(|quad| split(rows.weights_of(span), before(quad))));
        }
        let (height, length) = (rows.needs.len(), columns.len() * channels);
        let beyond = groups.as_ref().map_or(0, |groups| groups.quads * groups.step + WIDE);
        let staged = vec![0; 4 * (columns.needs.len() * channels + beyond).next_multiple_of(WIDE)];
        let stride = 4 * (length.div_ceil(WIDE) + 1);
        Some(Quads {
            groups,
            spans,
            digits,
            height,
            length,
            staged,
            ring: vec![Lanes::default(); kept * stride],
            stride,
            starts: (0..height.div_ceil(4)).map(|quad| quad % kept * stride).collect(),
            result: Vec::with_capacity((rows.len() + 3) * length),
        })
    }

    /// The result, once the sink has taken every row.
    pub fn finish(self) -> Vec<u8> {
        self.result
    }

    /// The result, from rows of `length` bytes that are `stride` apart. Most are read in place, so
    /// that the wait for memory passes in work.
    pub fn run(mut self, pixels: &[u8], stride: usize, length: usize) -> Vec<u8> {
        for top in (0..self.height).step_by(4) {
            let bytes = &pixels[top * stride..];
            if bytes.len() >= 3 * stride + self.staged.len() / 4 {
                // SAFETY: `new` has checked for these instructions.
                unsafe { self.add(top / 4, Quad { bytes, stride }) };
            } else {
                let rows = top..self.height.min(top + 4);
                rows.for_each(|y| self.take(y, &pixels[y * stride..][..length]));
            }
        }
        self.result
    }

    /// Adds the rows of the result that the quad of this number completes.
    #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi,avx512vnni")]
    fn add(&mut self, number: usize, quad: Quad) {
        let (done, length, start) = (self.result.len(), self.length, self.starts[number]);
        if let Some(groups) = &self.groups {
            if self.spans.is_empty() {
                let room = &mut self.result.spare_capacity_mut()[..4 * length];
                avx512::across_plain(groups, quad, room);
                // SAFETY: four rows have been written.
                return unsafe {
                    self.result.set_len((done + 4 * length).min(self.height * length))
                };
            }
            avx512::across_woven(groups, quad, &mut self.ring[start..][..self.stride]);
        }
        let spans = &self.spans[done / length..];
        let ready = spans.iter().take_while(|(quads, _)| quads.end <= number + 1).count();
        let room = &mut self.result.spare_capacity_mut()[..ready * length];
        for left in (0..length).step_by(STRIPE) {
            let (woven, right) = (&mut self.ring[left / 16..], length.min(left + STRIPE));
            if self.groups.is_none() {
                let target = &mut woven[start..].as_chunks_mut().0[..(right - left).div_ceil(WIDE)];
                avx512::weave(quad, left, target);
            }
            for ((quads, first), row) in spans.iter().zip(room.chunks_exact_mut(length)) {
                let digits = &self.digits[*first..][..quads.len()];
                avx512::down(woven, &self.starts[quads.clone()], digits, &mut row[left..right]);
            }
        }
        // SAFETY: the stripes cover each row of `room`.
        unsafe { self.result.set_len(done + ready * length) };
    }
}

impl RowSink for Quads {
    fn take(&mut self, y: usize, row: &[u8]) {
        let stride = self.staged.len() / 4;
        self.staged[y % 4 * stride..][..row.len()].copy_from_slice(row);
        if y % 4 == 3 || y + 1 == self.height {
            let staged = std::mem::take(&mut self.staged);
            // SAFETY: `new` has checked for these instructions.
            unsafe { self.add(y / 4, Quad { bytes: &staged, stride }) };
            self.staged = staged;
        }
    }

    fn restart(&mut self) {
        self.result.clear();
    }
}

/// Whether three digits hold each weight, and no sum can overflow as it would in Pillow.
fn fits(axis: &AxisWeights) -> bool {
    let size = |weights: &[i32]| weights.iter().map(|&weight| i64::from(weight).abs()).sum::<i64>();
    axis.spans.iter().all(|span| size(axis.weights_of(span)) < 127 << 16)
}

/// The digits of the four weights from `first`, which wraps. Those that are not there are 0.
fn split(weights: &[i32], first: usize) -> Digits {
    let [a, b, c, d] = [0, 1, 2, 3].map(|at| {
        let weight = weights.get(first.wrapping_add(at)).unwrap_or(&0);
        ((weight + 0x8080) ^ 0x8080).to_le_bytes()
    });
    [0, 1, 2].map(|digit| i32::from_le_bytes([a[digit], b[digit], c[digit], d[digit]]))
}

/// The largest groups of pixels that find four taps each in one vector of the source.
fn groups(axis: &AxisWeights, channels: usize) -> Option<Groups> {
    let is_near = |pixels: &usize| {
        let mut groups = axis.spans.chunks(*pixels);
        groups.all(|spans| (spans[spans.len() - 1].first - spans[0].first + 4) * channels <= WIDE)
    };
    let pixels = (SMALLEST_GROUP.div_ceil(channels)..=16 / channels).rev().find(is_near)?;
    let quads = axis.spans.iter().map(|span| span.weights.len().div_ceil(4)).max()?;
    let starts: Vec<_> = axis.spans.chunks(pixels).map(|spans| spans[0].first * channels).collect();
    let mut vectors = vec![Lanes::default(); starts.len() * (1 + 3 * quads)];
    let taps = channels as i32 * 0x0302_0100;
    for (spans, vectors) in axis.spans.chunks(pixels).zip(vectors.chunks_mut(1 + 3 * quads)) {
        for (pixel, span) in spans.iter().enumerate() {
            let lanes = pixel * channels..(pixel + 1) * channels;
            for (place, lane) in ((span.first - spans[0].first) * channels..).zip(lanes.clone()) {
                vectors[0].0[lane] = place as i32 * 0x0101_0101 + taps;
            }
            for (quad, vectors) in vectors[1..].chunks_mut(3).enumerate() {
                let digits = split(axis.weights_of(span), 4 * quad);
                (0..3).for_each(|digit| vectors[digit].0[lanes.clone()].fill(digits[digit]));
            }
        }
    }
    Some(Groups { starts, vectors, quads, length: pixels * channels, step: 4 * channels })
}
