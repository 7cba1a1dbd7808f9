//! Writes an RGB image as planes of floats, which is how vision towers take tiles and patches.

use crate::{ImageView, Rect, Size, levels};

/// What each level of each channel becomes.
pub type Levels = [[f32; 256]; 3];

/// How an image is cut into patches.
#[derive(Clone, Copy)]
pub struct Patches {
    /// The side of a patch.
    pub side: usize,
    /// The patches along each side of a block.
    pub merge: usize,
    /// How often each plane of a patch is written.
    pub times: usize,
}

/// Appends each channel of an RGB `image` as a plane.
pub fn append(image: ImageView, tables: &Levels, out: &mut Vec<f32>) {
    for (channel, table) in tables.iter().enumerate() {
        levels::append(image, channel, table, out);
    }
}

/// Appends the planes of each patch. The blocks go row by row, and so do the patches of a block.
///
/// The patches of a row of blocks are laid end to end first, so that they become floats in long runs.
pub fn append_patches(image: ImageView, tables: &Levels, patches: Patches, out: &mut Vec<f32>) {
    out.reserve(image.size().area() * 3 * patches.times);
    let (Patches { side, merge, times }, Size { height, width }) = (patches, image.size());
    let (block, plane, streams) = (side * merge, side * side, levels::streams(out));
    let count = width / block * merge * merge;
    let (mut pixels, mut floats) = (Vec::new(), Vec::new());
    for top in (0..height / block).map(|row| row * block) {
        pixels.clear();
        for at in 0..count {
            let (own, column) = (at % (merge * merge), at / (merge * merge) * merge);
            let (y, x) = (top + own / merge * side, (column + own % merge) * side);
            let patch = image.crop(Rect::new(y, x, Size::new(side, side)));
            patch.rows().for_each(|row| pixels.extend_from_slice(row));
        }
        floats.clear();
        append(ImageView::new(Size::new(1, count * plane), 3, &pixels), tables, &mut floats);
        for (at, channel) in (0..count).flat_map(|at| (0..3).map(move |channel| (at, channel))) {
            let own = &floats[(channel * count + at) * plane..][..plane];
            (0..times).for_each(|_| extend(out, own, streams));
        }
    }
    // SAFETY: SSE is part of x86-64.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Appends `values`. If it `streams` them past the caches, a fence must come before they are touched.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn extend(out: &mut Vec<f32>, values: &[f32], streams: bool) {
    #[cfg(target_arch = "x86_64")]
    if let (true, (fours, [])) = (streams, values.as_chunks::<4>())
        && let Some(room) = out.spare_capacity_mut().get_mut(..values.len())
        && room.as_ptr().addr() % 16 == 0
    {
        use std::arch::x86_64::{_mm_loadu_ps, _mm_stream_ps};
        // SAFETY: SSE is part of x86-64. The stores are aligned, and fill exactly `room`.
        return unsafe {
            for (four, room) in fours.iter().zip(room.chunks_exact_mut(4)) {
                _mm_stream_ps(room.as_mut_ptr().cast(), _mm_loadu_ps(four.as_ptr()));
            }
            out.set_len(out.len() + values.len());
        };
    }
    out.extend_from_slice(values);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_go_by_block_channel_and_copy() {
        let tables = [0, 1, 2].map(|channel| std::array::from_fn(|at| (at + 999 * channel) as f32));
        for (side, merge, times, room) in [(14, 2, 2, 2 << 20), (3, 3, 1, 2 << 20), (17, 1, 3, 0)] {
            let (block, mut expected) = (side * merge, Vec::new());
            let size = Size::new(2 * block, 3 * block);
            let pixels = Vec::from_iter((0..size.area() * 3).map(|at| (at * at / 7) as u8));
            let image = ImageView::new(size, 3, &pixels);
            for (outer, inner) in (0..6).flat_map(|it| (0..merge * merge).map(move |at| (it, at))) {
                let top = outer / 3 * block + inner / merge * side;
                let left = outer % 3 * block + inner % merge * side;
                let patch = image.crop(Rect::new(top, left, Size::new(side, side)));
                for channel in (0..3 * times).map(|copy| copy / times) {
                    levels::append(patch, channel, &tables[channel], &mut expected);
                }
            }
            let mut out = Vec::with_capacity(room);
            append_patches(image, &tables, Patches { side, merge, times }, &mut out);
            assert!(out == expected, "patches of {side}");
        }
    }
}
