//! Turns samples into rows of pixels: spreads the chroma, and converts YCbCr to RGB.

use super::planes::Planes;
use crate::Rect;
use crate::decode::samples::{ColourModel, Samples};
use crate::sink::RowSink;
use crate::vectors::{self, at_each_width, has_avx512};

/// The pixels of a region: all so far, or only a row that is on its way to a sink.
pub(super) struct OutputRows<'a> {
    region: Rect,
    channels: usize,
    next: usize,
    data: Vec<u8>,
    sink: Option<&'a mut dyn RowSink>,
}

impl<'a> OutputRows<'a> {
    pub fn new(region: Rect, channels: usize, sink: Option<&'a mut dyn RowSink>) -> OutputRows<'a> {
        let pixels = if sink.is_some() { region.size.width } else { region.size.area() };
        let data = Vec::with_capacity((pixels + vectors::wide::BYTES) * channels);
        OutputRows { region, channels, next: region.top, data, sink }
    }

    /// Adds the region's rows before `end`.
    #[target_feature(enable = "avx2")]
    pub fn extend_to(&mut self, end: usize, planes: &Planes) {
        let (left, width) = (self.region.left - planes.left(), self.region.size.width);
        let is_wide = has_avx512();
        for y in self.next..end.min(self.region.rows().end) {
            self.next += 1;
            if self.sink.as_ref().is_some_and(|sink| !sink.wants(y - self.region.top)) {
                continue;
            }
            match self.channels {
                1 => self.data.extend_from_slice(&planes.row(0, y)[1 + left..][..width]),
                // SAFETY: the processor has AVX-512.
                _ if is_wide => unsafe { wide::add_row(&mut self.data, planes, y, left, width) },
                _ => narrow::add_row(&mut self.data, planes, y, left, width),
            }
            if let Some(sink) = &mut self.sink {
                sink.take(y - self.region.top, &self.data);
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

/// For a vector of pixels that starts at an even column, and at an odd one: the places of the nearer
/// and the farther chroma sample of each pixel in the first half of each sixteen. They count from
/// the sample before the first pixel's.
static NEIGHBOURS: [[[u8; 2]; 32]; 2] = {
    let (mut places, mut at) = ([[[0; 2]; 32]; 2], 0);
    while at < 64 {
        let x = (at / 32 + at % 32 / 8 * 16 + at % 8) as u8;
        places[at / 32][at % 32] = [x / 2 + 1, x / 2 + x % 2 * 2];
        at += 1;
    }
    places
};

at_each_width!(
    /// Appends `width` pixels of row `y`, from the planes' column `left`.
    pub fn add_row(out: &mut Vec<u8>, planes: &Planes, y: usize, left: usize, width: usize) {
        let covered = width.next_multiple_of(BYTES);
        let whole = |component| planes.row(component, y)[1 + left..][..covered].as_ptr();
        // A pixel takes three quarters of the nearer sample, and one of the farther, on each axis.
        let (near, far, rounding) = match planes.sampling {
            (_, 1) => {
                let rows = [whole(1), whole(2)];
                // SAFETY: the rows have a vector from each column that is asked for.
                return unsafe {
                    add_pixels(out, whole(0), width, |channel, x| {
                        let [first, last] = widen(load(rows[channel].add(x).cast()));
                        [sub16(first, splat16(128)), sub16(last, splat16(128))]
                    })
                };
            }
            (1, _) => (y, y, [4, 8]),
            _ if y.is_multiple_of(2) => (y / 2, (y / 2).saturating_sub(1), [8, 7]),
            _ => (y / 2, (y / 2 + 1).min(planes.chroma.height - 1), [8, 7]),
        };
        let half = |component, y| planes.row(component, y)[left / 2..][..covered / 2 + 4].as_ptr();
        let rows = [[half(1, near), half(1, far)], [half(2, near), half(2, far)]];
        let rounding = splat32(rounding[left % 2] | rounding[1 - left % 2] << 16);
        let offset = sub16(rounding, splat16(128 << 4));
        // SAFETY: `NEIGHBOURS` has a vector for each parity. The rows have half a vector from four
        // bytes past the half of each column that is asked for.
        unsafe {
            let places = load(NEIGHBOURS[left % 2].as_ptr().cast());
            let spread = |[near, far]: [*const u8; 2], x: usize| {
                let near = madd8(pick(near.add(x), places), splat16(9 | 3 << 8));
                let far = madd8(pick(far.add(x), places), splat16(3 | 1 << 8));
                srai16::<4>(add16(add16(near, far), offset))
            };
            add_pixels(out, whole(0), width, |channel, x| {
                [spread(rows[channel], x / 2), spread(rows[channel], x / 2 + 4)]
            });
        }
    }

    /// The first half of each sixteen bytes, and the last half, in 16 bits.
    fn widen(bytes: Vector) -> [Vector; 2] {
        [low8(bytes, zero()), high8(bytes, zero())]
    }

    /// Appends `width` pixels. `chroma` gives Cb or Cr from a column, less 128, as [`widen`] would.
    ///
    /// # Safety
    /// `luma` has whole vectors that cover the width.
    unsafe fn add_pixels(
        out: &mut Vec<u8>,
        luma: *const u8,
        width: usize,
        chroma: impl Fn(usize, usize) -> [Vector; 2],
    ) {
        let room = &mut out.spare_capacity_mut()[..3 * width.next_multiple_of(BYTES)];
        for (step, target) in room.chunks_exact_mut(3 * BYTES).enumerate() {
            let x = step * BYTES;
            // SAFETY: the caller vouches for `luma`.
            let y = widen(unsafe { load(luma.add(x).cast()) });
            let (cb, cr) = (chroma(0, x), chroma(1, x));
            let (first, last) = (convert(y[0], cb[0], cr[0]), convert(y[1], cb[1], cr[1]));
            let channel = |at: usize| packus16(first[at], last[at]);
            for (at, third) in weave([channel(0), channel(1), channel(2)]).into_iter().enumerate() {
                // SAFETY: `target` is three vectors.
                unsafe { store(target.as_mut_ptr().add(at * BYTES).cast(), third) };
            }
        }
        // SAFETY: whole steps have been written, which cover the row.
        unsafe { out.set_len(out.len() + 3 * width) };
    }

    /// R, G and B. For every sample, these constants round as the library's 16-bit ones do.
    fn convert(y: Vector, cb: Vector, cr: Vector) -> [Vector; 3] {
        let green = |pairs| {
            let sum = madd16(pairs, splat32(18734 << 16 | -22554 & 0xffff));
            srai32::<16>(add32(sum, splat32(1 << 15)))
        };
        [
            add16(add16(y, cr), mulhrs16(cr, splat16(13173))),
            add16(sub16(y, cr), packs32(green(low16(cb, cr)), green(high16(cb, cr)))),
            add16(add16(y, add16(cb, cb)), mulhrs16(cb, splat16(-7471))),
        ]
    }
);
