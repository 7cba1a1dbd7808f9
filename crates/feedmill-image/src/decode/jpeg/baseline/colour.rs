//! Turns samples into rows of pixels: spreads the chroma, and converts YCbCr to RGB.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;
use std::ops::Range;

use super::frame::JpegFrame;
use super::idct::BlockRows;
use crate::decode::samples::{ColourModel, Samples};
use crate::sink::RowSink;
use crate::{Rect, Size};

/// The pixels that are converted at once. Each row has this many spare bytes at its end.
const WIDE: usize = 32;

/// The last two rows of units of one component.
struct Plane {
    samples: Vec<u8>,
    stride: usize,
    /// The component's samples in a unit.
    unit: Size,
}

impl Plane {
    /// The row `y` of the whole component.
    fn row(&self, y: usize) -> &[u8] {
        &self.samples[(y & (2 * self.unit.height - 1)) * self.stride..][..self.stride]
    }
}

pub(super) struct Planes {
    planes: Vec<Plane>,
    sampling: (usize, usize),
    /// The first column of pixels that the planes hold.
    left: usize,
    /// The chroma's rows, and how many of the planes' columns are inside the image.
    chroma: Size,
    sums: Vec<u16>,
    spread: [Vec<u8>; 2],
}

impl Planes {
    pub fn new(frame: &JpegFrame, components: usize, units: &Range<usize>) -> Planes {
        let (down, across) = frame.sampling;
        let plane = |component: usize| {
            let unit =
                if component == 0 { Size::new(8 * down, 8 * across) } else { Size::new(8, 8) };
            let stride = units.len().next_multiple_of(2) * unit.width + WIDE;
            Plane { samples: vec![0; 2 * unit.height * stride], stride, unit }
        };
        let width = frame.size.width.div_ceil(across).min(8 * units.end) - 8 * units.start;
        Planes {
            planes: (0..components).map(plane).collect(),
            sampling: frame.sampling,
            left: units.start * 8 * across,
            chroma: Size::new(frame.size.height.div_ceil(down), width),
            sums: vec![0; width + 2],
            spread: [(); 2].map(|()| vec![0; 2 * width + WIDE]),
        }
    }

    /// Stores a block of the unit at this row and column, and the same block of the next unit.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn put(
        &mut self,
        component: usize,
        at: (usize, usize),
        place: (usize, usize),
        lines: BlockRows,
    ) {
        let Plane { samples, stride, unit } = &mut self.planes[component];
        let start = (at.0 % 2 * unit.height + place.0) * *stride + at.1 * unit.width + place.1;
        let first = samples[start..][..7 * *stride + unit.width + 8].as_mut_ptr();
        for y in [0, 2, 4, 6] {
            let rows = _mm256_packs_epi16(lines[y], lines[y + 1]);
            let rows = _mm256_xor_si256(rows, _mm256_set1_epi8(-128));
            let halves = [_mm256_castsi256_si128(rows), _mm256_extracti128_si256::<1>(rows)];
            for (half, x) in [(halves[0], 0), (halves[1], unit.width)] {
                // SAFETY: the slice that `first` came from reaches to the end of the last of these.
                unsafe {
                    let upper = first.add(y * *stride + x);
                    _mm_storel_epi64(upper.cast(), half);
                    _mm_storel_epi64(upper.add(*stride).cast(), _mm_unpackhi_epi64(half, half));
                }
            }
        }
    }

    /// Y, Cb and Cr of row `y`, with a sample for each pixel.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn full_row(&mut self, y: usize) -> [&[u8]; 3] {
        let (Size { height, width }, luma) = (self.chroma, self.planes[0].row(y));
        // A pixel takes three quarters of the nearer sample, and one of the farther, on each axis.
        let (near, far, rounding) = match self.sampling {
            (_, 1) => return [luma, self.planes[1].row(y), self.planes[2].row(y)],
            (1, _) => (y, y, [4, 8]),
            _ if y.is_multiple_of(2) => (y / 2, (y / 2).saturating_sub(1), [8, 7]),
            _ => (y / 2, (y / 2 + 1).min(height - 1), [8, 7]),
        };
        for (plane, spread) in self.planes[1..].iter().zip(&mut self.spread) {
            let sums = &mut self.sums[..width + 2];
            let (near, far) = (&plane.row(near)[..width], &plane.row(far)[..width]);
            for x in 0..width {
                sums[x + 1] = 3 * u16::from(near[x]) + u16::from(far[x]);
            }
            (sums[0], sums[width + 1]) = (sums[1], sums[width]);
            let spread = &mut spread.as_chunks_mut::<2>().0[..width];
            for x in 0..width {
                let left = (3 * sums[x + 1] + sums[x] + rounding[0]) >> 4;
                let right = (3 * sums[x + 1] + sums[x + 2] + rounding[1]) >> 4;
                spread[x] = (left | right << 8).to_le_bytes();
            }
        }
        [luma, &self.spread[0], &self.spread[1]]
    }
}

/// The pixels of a region: all so far, or only a row that is on its way to a sink.
pub(super) struct OutputRows<'a> {
    pub region: Rect,
    pub channels: usize,
    next: usize,
    data: Vec<u8>,
    sink: Option<&'a mut dyn RowSink>,
}

impl<'a> OutputRows<'a> {
    pub fn new(region: Rect, channels: usize, sink: Option<&'a mut dyn RowSink>) -> OutputRows<'a> {
        let pixels = if sink.is_some() { region.size.width } else { region.size.area() };
        let data = Vec::with_capacity((pixels + WIDE) * channels);
        OutputRows { region, channels, next: region.top, data, sink }
    }

    /// Adds the region's rows before `end`.
    #[target_feature(enable = "avx2")]
    pub fn extend_to(&mut self, end: usize, planes: &mut Planes) {
        let (left, width) = (self.region.left - planes.left, self.region.size.width);
        for row in self.next..end.min(self.region.rows().end) {
            self.next += 1;
            if self.sink.as_ref().is_some_and(|sink| !sink.wants(row - self.region.top)) {
                continue;
            }
            if self.channels == 1 {
                self.data.extend_from_slice(&planes.planes[0].row(row)[left..][..width]);
            } else {
                let (length, steps) = (self.data.len() + 3 * width, width.div_ceil(WIDE));
                let [y, cb, cr] = planes.full_row(row);
                let (y, cb, cr) =
                    (blocks(y, left, steps), blocks(cb, left, steps), blocks(cr, left, steps));
                let room = &mut self.data.spare_capacity_mut().as_chunks_mut().0[..steps];
                for (at, target) in room.iter_mut().enumerate() {
                    *target = to_rgb(&y[at], &cb[at], &cr[at]);
                }
                // SAFETY: whole steps have been written, which cover the row.
                unsafe { self.data.set_len(length) };
            }
            if let Some(sink) = &mut self.sink {
                sink.take(row - self.region.top, &self.data);
                self.data.clear();
            }
        }
    }

    pub fn finish(self) -> Samples {
        Samples {
            size: self.region.size,
            bits: 8,
            model: ColourModel::Direct(self.channels),
            data: self.data,
        }
    }
}

/// The first `steps` groups of [`WIDE`] samples of a row, from `left`.
#[inline(always)]
fn blocks(row: &[u8], left: usize, steps: usize) -> &[[u8; WIDE]] {
    &row[left..].as_chunks().0[..steps]
}

/// For each third of 16 RGB pixels and each channel, which of its samples go where.
static WEAVE: [[[u8; WIDE]; 3]; 3] = {
    let (mut masks, mut at) = ([[[0x80; WIDE]; 3]; 3], 0);
    while at < 48 {
        masks[at / 16][at % 3][at % 16] = at as u8 / 3;
        masks[at / 16][at % 3][at % 16 + 16] = at as u8 / 3;
        at += 1;
    }
    masks
};

#[inline]
#[target_feature(enable = "avx2")]
fn to_rgb(y: &[u8; WIDE], cb: &[u8; WIDE], cr: &[u8; WIDE]) -> [MaybeUninit<u8>; 3 * WIDE] {
    // SAFETY: it reads exactly the array.
    let load = |bytes: &[u8; WIDE]| unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) };
    let (y, cb, cr, zero) = (load(y), load(cb), load(cr), _mm256_setzero_si256());
    let (low, high) = (|a| _mm256_unpacklo_epi8(a, zero), |a| _mm256_unpackhi_epi8(a, zero));
    let (first, last) = (convert(low(y), low(cb), low(cr)), convert(high(y), high(cb), high(cr)));
    let third = |third: usize| {
        let part = |channel: usize| {
            let samples = _mm256_packus_epi16(first[channel], last[channel]);
            _mm256_shuffle_epi8(samples, load(&WEAVE[third][channel]))
        };
        _mm256_or_si256(_mm256_or_si256(part(0), part(1)), part(2))
    };
    let (a, b, c) = (third(0), third(1), third(2));
    let in_order = [
        _mm256_permute2x128_si256::<0x20>(a, b),
        _mm256_permute2x128_si256::<0x30>(c, a),
        _mm256_permute2x128_si256::<0x31>(b, c),
    ];
    // SAFETY: both are 96 plain bytes.
    unsafe { std::mem::transmute(in_order) }
}

/// R, G and B. For every sample, these constants round as the library's 16-bit ones do.
#[inline]
#[target_feature(enable = "avx2")]
fn convert(y: __m256i, cb: __m256i, cr: __m256i) -> [__m256i; 3] {
    let (add, sub) = (|a, b| _mm256_add_epi16(a, b), |a, b| _mm256_sub_epi16(a, b));
    let times = |a, c| _mm256_mulhrs_epi16(a, _mm256_set1_epi16(c));
    let (cb, cr) = (sub(cb, _mm256_set1_epi16(128)), sub(cr, _mm256_set1_epi16(128)));
    let green = |pairs| {
        let sum = _mm256_madd_epi16(pairs, _mm256_set1_epi32(18734 << 16 | -22554 & 0xffff));
        _mm256_srai_epi32::<16>(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 15)))
    };
    let (low, high) = (_mm256_unpacklo_epi16(cb, cr), _mm256_unpackhi_epi16(cb, cr));
    [
        add(add(y, cr), times(cr, 13173)),
        add(sub(y, cr), _mm256_packs_epi32(green(low), green(high))),
        add(add(y, add(cb, cb)), times(cb, -7471)),
    ]
}
