//! Bilinear blending of bytes in vectors, on rows as they come.
//!
//! Four neighbouring outputs nearly always draw on one run of 16 source bytes, and sixteen on a run
//! of 64. A byte shuffle picks their left and right neighbours from it, alike in every row.

use std::arch::x86_64::*;

use super::taps::AxisTaps;
use super::{Kernel, ResizePlan};
use crate::Image;
use crate::sink::RowSink;
use crate::vectors::{at_each_width, has_avx512};

/// The shuffles and weights of sixteen outputs.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct OutputGroup {
    /// For each output, the index of its byte in its run, widened by three zero bytes.
    left: [u32; 16],
    right: [u32; 16],
    weights: [f32; 16],
    /// Where each run starts: one with AVX-512, and otherwise four.
    starts: [usize; 4],
}

/// A group's outputs, resized across.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Floats([f32; 16]);

/// A bilinear resize that takes the rows of the source one by one.
pub(crate) struct BilinearSink<'a> {
    plan: &'a ResizePlan,
    channels: usize,
    groups: Vec<OutputGroup>,
    is_wide: bool,
    /// The last even row and the last odd one, resized across. A row of the result needs no others.
    recent: [Vec<Floats>; 2],
    /// The rows of the result so far, and their number.
    out: Vec<u8>,
    done: usize,
}

impl BilinearSink<'_> {
    /// `None` for another kernel, without AVX2, or if a row is too short or shrinks too much.
    pub fn new(plan: &ResizePlan, channels: usize) -> Option<BilinearSink<'_>> {
        if plan.kernel != Kernel::Linear || !feedmill_core::simd::has_avx2() {
            return None;
        }
        let wide = has_avx512().then(|| groups::<16>(&plan.columns, channels)).flatten();
        let is_wide = wide.is_some();
        let groups = wide.or_else(|| groups::<4>(&plan.columns, channels))?;
        let recent = [(); 2].map(|()| vec![Floats::default(); groups.len()]);
        let out = Vec::with_capacity(plan.size().area() * channels + 64);
        Some(BilinearSink { plan, channels, groups, is_wide, recent, out, done: 0 })
    }

    /// The result, once it has taken every row that it wants.
    pub fn finish(self) -> Image {
        Image::new(self.plan.size(), self.channels, self.out)
    }

    /// The two rows of the source for the next of the result, and how far it lies between them.
    fn next(&self) -> Option<([usize; 2], f32)> {
        let [upper, lower] = self.plan.rows.taps.as_chunks().0.get(self.done)?;
        Some(([upper.at, lower.at], upper.weight))
    }
}

impl RowSink for BilinearSink<'_> {
    fn wants(&self, y: usize) -> bool {
        self.next().is_some_and(|([upper, _], _)| upper <= y)
    }

    fn take(&mut self, y: usize, row: &[u8]) {
        if !self.wants(y) {
            return;
        }
        assert!(row.len() == self.plan.columns.needs.len() * self.channels);
        let across = if self.is_wide { across_wide } else { across_narrow };
        let down = if self.is_wide { wide::down } else { narrow::down };
        // SAFETY: `new` has checked for the instructions, and every run lies within such a row.
        unsafe { across(&self.groups, row, &mut self.recent[y % 2]) };
        while let Some((rows, weight)) = self.next().filter(|([_, lower], _)| *lower <= y) {
            // SAFETY: `new` has checked for the instructions.
            unsafe { down(rows.map(|y| &self.recent[y % 2][..]), weight, &mut self.out) };
            self.done += 1;
            self.out.truncate(self.done * self.plan.columns.len() * self.channels);
        }
    }

    fn restart(&mut self) {
        self.out.clear();
        self.done = 0;
    }
}

/// The groups of a row, with `RUN` outputs to a run, and as many more as make a multiple of four.
fn groups<const RUN: usize>(axis: &AxisTaps, channels: usize) -> Option<Vec<OutputGroup>> {
    let last_start = (axis.needs.len() * channels).checked_sub(4 * RUN)?;
    let mut values = Vec::with_capacity(axis.len() * channels + 64);
    for taps in axis.spans() {
        let (left, right) = (taps[0].at * channels, taps[1].at * channels);
        values.extend((0..channels).map(|c| (left + c, right + c, taps[0].weight)));
    }
    values.resize(values.len().next_multiple_of(64), *values.last()?);
    let (mut groups, mut reach) = (vec![OutputGroup::default(); values.len() / 16], 0);
    for (group, values) in groups.iter_mut().zip(values.as_chunks::<16>().0) {
        for (run, values) in values.as_chunks::<RUN>().0.iter().enumerate() {
            let start = values.iter().fold(last_start, |start, value| start.min(value.0));
            group.starts[run] = start;
            for (at, &(left, right, weight)) in (RUN * run..).zip(values) {
                group.left[at] = (left - start) as u32 | 0x8080_8000;
                group.right[at] = (right - start) as u32 | 0x8080_8000;
                group.weights[at] = weight;
                reach |= right - start;
            }
        }
    }
    (reach < 4 * RUN).then_some(groups)
}

/// Fills `out` with a row resized across.
///
/// # Safety
/// The row has 16 bytes from each start of a run.
#[target_feature(enable = "avx2")]
unsafe fn across_narrow(groups: &[OutputGroup], row: &[u8], out: &mut [Floats]) {
    for (group, out) in groups.iter().zip(out) {
        for half in 0..2 {
            // SAFETY: the caller vouches for the runs. The rest is halves of aligned arrays.
            unsafe {
                let run = |at: usize| row.as_ptr().add(group.starts[2 * half + at]).cast();
                let runs = _mm256_loadu2_m128i(run(1), run(0));
                let pick = |places: &[u32; 16]| {
                    _mm256_shuffle_epi8(runs, _mm256_load_si256(places[8 * half..].as_ptr().cast()))
                };
                let (a, b) = (pick(&group.left), pick(&group.right));
                let rise = _mm256_cvtepi32_ps(_mm256_sub_epi32(b, a));
                let rise = _mm256_mul_ps(rise, _mm256_load_ps(group.weights[8 * half..].as_ptr()));
                let values = _mm256_add_ps(_mm256_cvtepi32_ps(a), rise);
                _mm256_store_ps(out.0[8 * half..].as_mut_ptr(), values);
            }
        }
    }
}

/// As [`across_narrow`].
///
/// # Safety
/// The row has 64 bytes from each start of a run.
#[target_feature(enable = "avx512vbmi")]
unsafe fn across_wide(groups: &[OutputGroup], row: &[u8], out: &mut [Floats]) {
    // With a level as its lowest byte, this float grows by exactly that level.
    let base = _mm512_set1_ps((1 << 23) as f32);
    for (group, out) in groups.iter().zip(out) {
        // SAFETY: the caller vouches for the run. The rest is whole, aligned arrays.
        unsafe {
            let run = _mm512_loadu_si512(row.as_ptr().add(group.starts[0]).cast());
            let pick = |places: &[u32; 16]| {
                let (base, lowest) = (_mm512_castps_si512(base), 0x1111_1111_1111_1111);
                let places = _mm512_load_si512(places.as_ptr().cast());
                _mm512_castsi512_ps(_mm512_mask_permutexvar_epi8(base, lowest, places, run))
            };
            let (a, b) = (pick(&group.left), pick(&group.right));
            let rise = _mm512_mul_ps(_mm512_sub_ps(b, a), _mm512_load_ps(group.weights.as_ptr()));
            _mm512_store_ps(out.0.as_mut_ptr(), _mm512_add_ps(_mm512_sub_ps(a, base), rise));
        }
    }
}

at_each_width!(
    /// Appends what lies `weight` of the way from the upper row to the lower.
    pub(super) fn down([upper, lower]: [&[Floats]; 2], weight: f32, out: &mut Vec<u8>) {
        let length = 16 * upper.len();
        let (upper, lower) = (upper.as_ptr(), lower[..upper.len()].as_ptr());
        let room = &mut out.spare_capacity_mut()[..length];
        assert!(length.is_multiple_of(BYTES));
        for (step, target) in room.chunks_exact_mut(BYTES).enumerate() {
            let quarter = |at: usize| {
                let x = step * BYTES + at * BYTES / 4;
                // SAFETY: each row has a float for each byte of `room`.
                let floats = |row: *const Floats| unsafe { load_floats(row.cast::<f32>().add(x)) };
                let (a, b) = (floats(upper), floats(lower));
                truncate(add_floats(a, mul_floats(sub_floats(b, a), splat_float(weight))))
            };
            let bytes = packus16(packs32(quarter(0), quarter(1)), packs32(quarter(2), quarter(3)));
            // SAFETY: `target` is one vector.
            unsafe { store(target.as_mut_ptr().cast(), in_order(bytes)) };
        }
        // SAFETY: all of `room` has been written.
        unsafe { out.set_len(out.len() + length) };
    }
);
