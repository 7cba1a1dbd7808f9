//! The loops of a resize. Each keeps only a row or two of floats, which stay in the first cache.

use feedmill_core::Element;
use feedmill_core::simd::widest;
use wide::f32x4;

use super::ResizePlan;
use super::taps::AxisTaps;
use crate::ImageView;

/// Rows of floats are this much too long, so that whole vectors can be read and written.
pub(super) const SLACK: usize = 8;

/// A type that is resized without a converted copy.
pub(crate) trait ResizeSample: Element + Into<f32> {
    /// Clips to the type's range, and cuts toward zero.
    fn narrow(value: f32) -> Self;
}

impl ResizeSample for u8 {
    #[inline(always)]
    fn narrow(value: f32) -> u8 {
        // Unlike `clamp` and a checked cast, these become single vector instructions.
        let value = if value > 0.0 { value } else { 0.0 };
        let value = if value < 255.0 { value } else { 255.0 };
        // SAFETY: the value is from 0 to 255, and NaN has become 0.
        unsafe { value.to_int_unchecked::<i32>() as u8 }
    }
}

impl ResizeSample for f32 {
    #[inline(always)]
    fn narrow(value: f32) -> f32 {
        value
    }
}

/// The last two source rows that were resized across. Neighbouring output rows share them.
struct RecentRows {
    rows: [Vec<f32>; 2],
    which: [usize; 2],
}

impl RecentRows {
    fn new(length: usize) -> RecentRows {
        RecentRows { rows: [(); 2].map(|()| vec![0.0; length + SLACK]), which: [usize::MAX; 2] }
    }

    #[inline(always)]
    fn ensure(&mut self, y: usize, fill: impl FnOnce(&mut [f32])) {
        if std::mem::replace(&mut self.which[y % 2], y) != y {
            fill(&mut self.rows[y % 2]);
        }
    }
}

pub(super) fn linear<T: ResizeSample>(plan: &ResizePlan, source: ImageView<T>, out: &mut [T]) {
    let (channels, length) = (source.channels(), plan.columns.len() * source.channels());
    let across = |row: &[T], out: &mut [f32]| {
        for (out, taps) in out.chunks_exact_mut(channels).zip(plan.columns.spans()) {
            let [left, right] = [0, 1].map(|side| &row[taps[side].at * channels..][..channels]);
            for ((out, &a), &b) in out.iter_mut().zip(left).zip(right) {
                *out = a.into() + (b.into() - a.into()) * taps[0].weight;
            }
        }
    };
    let mut recent = RecentRows::new(length);
    for (out, taps) in out.chunks_exact_mut(length).zip(plan.rows.spans()) {
        // The two rows are the same or adjacent, so neither pushes the other out.
        taps.iter().for_each(|tap| recent.ensure(tap.at, |out| across(source.row(tap.at), out)));
        let [upper, lower] = [0, 1].map(|side| recent.rows[taps[side].at % 2].as_slice());
        let t = taps[0].weight;
        widest(
            #[inline(always)]
            || {
                for ((out, a), b) in out.iter_mut().zip(upper).zip(lower) {
                    *out = T::narrow(a + (b - a) * t);
                }
            },
        );
    }
}

pub(super) fn across_then_down<T: ResizeSample>(
    plan: &ResizePlan,
    source: ImageView<T>,
    out: &mut [T],
) {
    let (channels, length) = (source.channels(), plan.columns.len() * source.channels());
    let mut floats = vec![0.0; source.row(0).len() + SLACK];
    let (mut recent, mut sums) = (RecentRows::new(length), vec![0.0; length]);
    widest(
        #[inline(always)]
        || {
            for (out, taps) in out.chunks_exact_mut(length).zip(plan.rows.spans()) {
                sums.fill(0.0);
                for tap in taps {
                    recent.ensure(
                        tap.at,
                        #[inline(always)]
                        |out| {
                            floats
                                .iter_mut()
                                .zip(source.row(tap.at))
                                .for_each(|(f, &v)| *f = v.into());
                            across(&plan.columns, channels, &floats, out);
                        },
                    );
                    add(&mut sums, &recent.rows[tap.at % 2], tap.weight);
                }
                out.iter_mut().zip(&sums).for_each(|(out, sum)| *out = T::narrow(sum * plan.scale));
            }
        },
    );
}

pub(super) fn down_then_across<T: ResizeSample>(
    plan: &ResizePlan,
    source: ImageView<T>,
    out: &mut [T],
) {
    let (channels, length) = (source.channels(), plan.columns.len() * source.channels());
    let (mut sums, mut row) = (vec![0.0; source.row(0).len() + SLACK], vec![0.0; length + SLACK]);
    widest(
        #[inline(always)]
        || {
            for (out, taps) in out.chunks_exact_mut(length).zip(plan.rows.spans()) {
                sums.fill(0.0);
                for tap in taps {
                    add(&mut sums, source.row(tap.at), tap.weight);
                }
                across(&plan.columns, channels, &sums, &mut row);
                out.iter_mut().zip(&row).for_each(|(out, &value)| *out = T::narrow(value));
            }
        },
    );
}

#[inline(always)]
fn add<T: ResizeSample>(sums: &mut [f32], row: &[T], weight: f32) {
    sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += value.into() * weight);
}

/// Sums four channels at a time. What spills past a pixel is overwritten by the next.
#[inline(always)]
fn across(axis: &AxisTaps, channels: usize, row: &[f32], out: &mut [f32]) {
    for (x, taps) in axis.spans().enumerate() {
        for first in (0..channels).step_by(4) {
            let mut sum = f32x4::ZERO;
            for tap in taps {
                let at = tap.at * channels + first;
                let values: [f32; 4] = row[at..at + 4].try_into().expect("four values");
                sum += f32x4::from_array(values) * f32x4::splat(tap.weight);
            }
            out[x * channels + first..][..4].copy_from_slice(&sum.to_array());
        }
    }
}
