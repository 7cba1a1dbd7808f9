//! Mixup and CutMix, which pair the rows of a batch with those of the reversed batch, in place.

use feedmill_core::random::Rng;
use feedmill_core::simd::widest;

use crate::{Rect, Size};

/// Each row of the first half with its partner. An odd batch's middle row is its own, and stays.
fn pairs<T>(rows: &mut [T], length: usize) -> impl Iterator<Item = (&mut [T], &mut [T])> {
    let (front, back) = rows.split_at_mut(rows.len() / length / 2 * length);
    front.chunks_exact_mut(length).zip(back.rchunks_exact_mut(length))
}

/// Makes each row of `length` values the share `own` of itself, and the rest of its partner.
pub fn blend(rows: &mut [f32], length: usize, own: f64) {
    let (own, other) = (own as f32, (1.0 - own) as f32);
    widest(
        #[inline(always)]
        move || {
            for (first, second) in pairs(rows, length) {
                for (a, b) in first.iter_mut().zip(second) {
                    (*a, *b) = (*a * own + *b * other, *b * own + *a * other);
                }
            }
        },
    );
}

/// As [`blend`], rounded to whole levels.
pub fn blend_levels(rows: &mut [u8], length: usize, own: f64) {
    let (own, other) = (own as f32, (1.0 - own) as f32);
    let mixed = |a: u8, b: u8| (f32::from(a) * own + f32::from(b) * other + 0.5) as u8;
    for (first, second) in pairs(rows, length) {
        for (a, b) in first.iter_mut().zip(second) {
            (*a, *b) = (mixed(*a, *b), mixed(*b, *a));
        }
    }
}

/// CutMix's box, which leaves the share `own` of an image, or more where it is clipped.
pub fn cut_box(size: Size, own: f64, rng: &mut Rng) -> Rect {
    let [rows, columns] = [size.height, size.width].map(|side| {
        let (cut, centre) = ((side as f64 * (1.0 - own).sqrt()) as usize, rng.below(side));
        centre.saturating_sub(cut / 2)..(centre + cut.div_ceil(2)).min(side)
    });
    Rect::spanning(rows, columns)
}

/// Swaps a box between partners. A row is `planes` images of `size`, with `channels` to a pixel.
pub fn swap_box<T>(rows: &mut [T], size: Size, [planes, channels]: [usize; 2], rect: Rect) {
    for (first, second) in pairs(rows, planes * size.area() * channels) {
        for y in (0..planes).flat_map(|plane| rect.rows().map(move |y| plane * size.height + y)) {
            let start = (y * size.width + rect.left) * channels;
            let run = start..start + rect.size.width * channels;
            first[run.clone()].swap_with_slice(&mut second[run]);
        }
    }
}
