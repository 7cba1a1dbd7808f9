//! Bilinear blending of bytes, eight values at a time, on rows as they come.
//!
//! Four neighbouring outputs nearly always draw on one run of 16 source bytes, from which a byte
//! shuffle picks their left and right neighbours. The shuffles are the same for every row.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use super::taps::AxisTaps;
use super::{Kernel, ResizePlan};
use crate::Image;
use crate::sink::RowSink;

/// The shuffles and weights of eight outputs.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
struct OutputGroup {
    /// For each output, the index of its byte in its half's run, widened by three zero bytes.
    left: [u32; 8],
    right: [u32; 8],
    weights: [f32; 8],
    /// Where the run of each half starts.
    starts: [usize; 2],
}

/// A bilinear resize that takes the rows of the source one by one.
pub(crate) struct BilinearSink<'a> {
    plan: &'a ResizePlan,
    channels: usize,
    groups: Vec<OutputGroup>,
    /// The last even row and the last odd one, resized across. A row of the result needs no others.
    recent: [Vec<__m256>; 2],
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
        let last_start = (plan.columns.needs.len() * channels).checked_sub(16)?;
        let groups = groups(&plan.columns, channels, last_start)?;
        let recent = [(); 2].map(|()| Vec::with_capacity(groups.len()));
        let out = Vec::with_capacity(plan.size().area() * channels + 32);
        Some(BilinearSink { plan, channels, groups, recent, out, done: 0 })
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
        // SAFETY: `new` has checked for AVX2, and no run starts in the last 15 bytes of such a row.
        unsafe { across(self.groups.as_chunks().0, row, &mut self.recent[y % 2]) };
        while let Some((rows, weight)) = self.next().filter(|([_, lower], _)| *lower <= y) {
            // SAFETY: `new` has checked for AVX2.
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

/// The groups of a row, and as many more as make a multiple of four.
fn groups(axis: &AxisTaps, channels: usize, last_start: usize) -> Option<Vec<OutputGroup>> {
    let mut values = Vec::with_capacity(axis.len() * channels + 32);
    for taps in axis.spans() {
        let (left, right) = (taps[0].at * channels, taps[1].at * channels);
        values.extend((0..channels).map(|c| (left + c, right + c, taps[0].weight)));
    }
    values.resize(values.len().next_multiple_of(32), *values.last()?);
    let (mut groups, mut reach) = (vec![OutputGroup::default(); values.len() / 8], 0);
    for (group, values) in groups.iter_mut().zip(values.as_chunks::<8>().0) {
        for (half, values) in values.as_chunks::<4>().0.iter().enumerate() {
            let start = values.iter().fold(last_start, |start, value| start.min(value.0));
            group.starts[half] = start;
            for (at, &(left, right, weight)) in (4 * half..).zip(values) {
                group.left[at] = (left - start) as u32 | 0x8080_8000;
                group.right[at] = (right - start) as u32 | 0x8080_8000;
                group.weights[at] = weight;
                reach |= right - start;
            }
        }
    }
    (reach < 16).then_some(groups)
}

/// Replaces `out` by a row resized across.
///
/// # Safety
/// The row has 16 bytes from each start of a run.
#[target_feature(enable = "avx2")]
unsafe fn across(groups: &[[OutputGroup; 4]], row: &[u8], out: &mut Vec<__m256>) {
    let eight = |group: &OutputGroup| {
        // SAFETY: the caller vouches for the runs. The other loads are of whole, aligned arrays.
        unsafe {
            let [low, high] =
                [row.as_ptr().add(group.starts[0]), row.as_ptr().add(group.starts[1])];
            let runs = _mm256_loadu2_m128i(high.cast(), low.cast());
            let a = _mm256_shuffle_epi8(runs, _mm256_load_si256(group.left.as_ptr().cast()));
            let b = _mm256_shuffle_epi8(runs, _mm256_load_si256(group.right.as_ptr().cast()));
            let rise = _mm256_cvtepi32_ps(_mm256_sub_epi32(b, a));
            let rise = _mm256_mul_ps(rise, _mm256_load_ps(group.weights.as_ptr()));
            MaybeUninit::new(_mm256_add_ps(_mm256_cvtepi32_ps(a), rise))
        }
    };
    out.clear();
    let spare = &mut out.spare_capacity_mut()[..4 * groups.len()];
    for ([a, b, c, d], target) in groups.iter().zip(spare.as_chunks_mut().0) {
        *target = [eight(a), eight(b), eight(c), eight(d)];
    }
    // SAFETY: a vector has been written for each group.
    unsafe { out.set_len(4 * groups.len()) };
}

/// Appends what lies `weight` of the way from the upper row to the lower.
#[target_feature(enable = "avx2")]
fn down([upper, lower]: [&[__m256]; 2], weight: f32, out: &mut Vec<u8>) {
    let (upper, lower) = (upper.as_chunks::<4>().0, lower[..upper.len()].as_chunks::<4>().0);
    let spare = &mut out.spare_capacity_mut()[..32 * upper.len()];
    for ((a, b), target) in upper.iter().zip(lower).zip(spare.as_chunks_mut::<32>().0) {
        let eight = |at: usize| {
            let rise = _mm256_mul_ps(_mm256_sub_ps(b[at], a[at]), _mm256_set1_ps(weight));
            _mm256_cvttps_epi32(_mm256_add_ps(a[at], rise))
        };
        let halves =
            (_mm256_packs_epi32(eight(0), eight(1)), _mm256_packs_epi32(eight(2), eight(3)));
        let bytes = _mm256_packus_epi16(halves.0, halves.1);
        let bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        // SAFETY: it writes exactly the array.
        unsafe { _mm256_storeu_si256(target.as_mut_ptr().cast(), bytes) };
    }
    // SAFETY: all of `spare` has been written.
    unsafe { out.set_len(out.len() + 32 * upper.len()) };
}
