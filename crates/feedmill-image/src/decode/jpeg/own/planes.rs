//! Transforms runs of units into rows of samples, and keeps the last two rows of units.

use std::arch::x86_64::*;
use std::ops::Range;

use super::Run;
use super::frame::JpegFrame;
use super::idct::{self, BlockPair, Multipliers};
use crate::Size;
use crate::vectors::{has_avx512, wide};

/// The spare bytes before each row. There are twice as many after it.
const MARGIN: usize = 32;

/// The samples of one component.
struct Plane {
    samples: Vec<u8>,
    stride: usize,
    /// The component's samples in a unit, and the place of its first block there.
    unit: Size,
    first_block: usize,
    multipliers: Multipliers,
}

impl Plane {
    /// Where the row `y` of the whole component starts.
    fn start(&self, y: usize) -> usize {
        (y & (2 * self.unit.height - 1)) * self.stride + MARGIN
    }

    /// Stores a block of a unit at this row and column, and the same block of the next unit.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn put_two(&mut self, y: usize, x: usize, pair: &mut BlockPair) {
        let (start, stride, apart) = (self.start(y) + x, self.stride, self.unit.width);
        let first = self.samples[start..][..7 * stride + apart + 8].as_mut_ptr();
        let samples = idct::narrow::transform(pair.take(), &self.multipliers);
        for (y, rows) in [0, 2, 4, 6].into_iter().zip(samples) {
            let halves = [_mm256_castsi256_si128(rows), _mm256_extracti128_si256::<1>(rows)];
            for (half, x) in [(halves[0], 0), (halves[1], apart)] {
                // SAFETY: the slice that `first` came from reaches to the end of the last of these.
                unsafe {
                    let upper = first.add(y * stride + x);
                    _mm_storel_epi64(upper.cast(), half);
                    _mm_storel_epi64(upper.add(stride).cast(), _mm_unpackhi_epi64(half, half));
                }
            }
        }
    }

    /// Stores four blocks side by side. Where a unit is two blocks wide, the pairs take turns.
    #[inline]
    #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi")]
    fn put_four(&mut self, y: usize, x: usize, pairs: [&mut BlockPair; 2]) {
        let (start, stride) = (self.start(y) + x, self.stride);
        let first = self.samples[start..][..7 * stride + 32].as_mut_ptr();
        let mut lines = [wide::zero(); 8];
        for (line, (a, b)) in lines.iter_mut().zip(pairs[0].take().iter().zip(pairs[1].take())) {
            *line = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(*a), b);
        }
        let order = match self.unit.width {
            8 => _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7),
            _ => _mm512_setr_epi64(0, 4, 2, 6, 1, 5, 3, 7),
        };
        let samples = idct::wide::transform(lines, &self.multipliers);
        for (y, rows) in [0, 2, 4, 6].into_iter().zip(samples) {
            let rows = _mm512_permutexvar_epi64(order, rows);
            // SAFETY: the slice that `first` came from reaches to the end of the last of these.
            unsafe {
                let upper = first.add(y * stride);
                _mm256_storeu_si256(upper.cast(), _mm512_castsi512_si256(rows));
                _mm256_storeu_si256(upper.add(stride).cast(), _mm512_extracti64x4_epi64::<1>(rows));
            }
        }
    }

    /// Stores `count` units of a row of units, from the column `first` of this plane's.
    #[target_feature(enable = "avx2")]
    fn put_narrow(&mut self, row: usize, first: usize, count: usize, run: &mut Run) {
        let Size { height, width } = self.unit;
        for (at, pairs) in (0..count).step_by(2).zip(run) {
            let mut pairs = pairs[self.first_block..].iter_mut();
            for y in (0..height).step_by(8) {
                for (x, pair) in (0..width).step_by(8).zip(&mut pairs) {
                    self.put_two(row * height + y, (first + at) * width + x, pair);
                }
            }
        }
    }

    /// As [`Plane::put_narrow`].
    #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi")]
    fn put_wide(&mut self, row: usize, first: usize, count: usize, run: &mut Run) {
        let (Size { height, width }, block) = (self.unit, self.first_block);
        for at in (0..count).step_by(32 / width) {
            for y in (0..height).step_by(8) {
                let pairs = match &mut run[at / 2..] {
                    [these, next, ..] if width == 8 => [&mut these[block], &mut next[block]],
                    rest => rest[0].as_chunks_mut::<2>().0[y / 8].each_mut(),
                };
                self.put_four(row * height + y, (first + at) * width, pairs);
            }
        }
    }
}

pub(super) struct Planes {
    planes: Vec<Plane>,
    pub sampling: (usize, usize),
    /// The first column of units that the planes hold.
    first_unit: usize,
    /// The chroma's rows, and how many of the planes' columns are inside the image.
    pub chroma: Size,
}

impl Planes {
    pub fn new(
        frame: &JpegFrame,
        components: usize,
        units: &Range<usize>,
        precise: bool,
    ) -> Planes {
        let (down, across) = frame.sampling;
        let plane = |component: usize| {
            let blocks = frame.blocks_in_unit(component);
            let unit = Size::new(8 * blocks.height, 8 * blocks.width);
            let stride = units.len().next_multiple_of(4) * unit.width + 3 * MARGIN;
            Plane {
                samples: vec![0; 2 * unit.height * stride],
                stride,
                unit,
                first_block: if component == 0 { 0 } else { down * across + component - 1 },
                multipliers: Multipliers::new(&frame.components[component].steps, precise),
            }
        };
        let width = frame.size.width.div_ceil(across).min(8 * units.end) - 8 * units.start;
        Planes {
            planes: (0..components).map(plane).collect(),
            sampling: frame.sampling,
            first_unit: units.start,
            chroma: Size::new(frame.size.height.div_ceil(down), width),
        }
    }

    /// The first column of pixels that the planes hold.
    pub fn left(&self) -> usize {
        8 * self.sampling.1 * self.first_unit
    }

    /// The row `y` of a whole component, with one byte before it and spare ones after.
    #[inline]
    pub fn row(&self, component: usize, y: usize) -> &[u8] {
        let plane = &self.planes[component];
        &plane.samples[plane.start(y) - 1..][..plane.stride - MARGIN + 1]
    }

    /// Transforms and stores a run of units, whose blocks it leaves zeroed.
    #[target_feature(enable = "avx2")]
    pub fn put(&mut self, row: usize, columns: Range<usize>, run: &mut Run) {
        let (first, is_wide) = (columns.start - self.first_unit, has_avx512());
        for plane in &mut self.planes {
            match is_wide {
                // SAFETY: the processor has AVX-512.
                true => unsafe { plane.put_wide(row, first, columns.len(), run) },
                false => plane.put_narrow(row, first, columns.len(), run),
            }
        }
    }

    /// Gives the first and last chroma of a row of units a copy as their neighbour, to be blended with.
    pub fn repeat_edges(&mut self, row: usize) {
        for plane in &mut self.planes[1..] {
            for y in 8 * row..8 * (row + 1) {
                let first = plane.start(y);
                let last = first + self.chroma.width - 1;
                plane.samples[first - 1] = plane.samples[first];
                plane.samples[last + 1] = plane.samples[last];
            }
        }
    }
}
