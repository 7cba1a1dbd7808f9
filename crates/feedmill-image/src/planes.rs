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

/// A patch's row of up to so many floats is copied as one piece of this size, which needs no call.
const PIECE: usize = 16;

/// Appends each channel of an RGB `image` as a plane.
pub fn append(image: ImageView, tables: &Levels, out: &mut Vec<f32>) {
    for (channel, table) in tables.iter().enumerate() {
        levels::append(image, channel, table, out);
    }
}

/// Appends the planes of each patch. The blocks go row by row, and so do the patches of a block.
///
/// Each row of blocks becomes floats in long runs first, and is taken apart while it is in the cache.
pub fn append_patches(image: ImageView, tables: &Levels, patches: Patches, out: &mut Vec<f32>) {
    out.reserve(image.size().area() * 3 * patches.times);
    let (Patches { side, merge, times }, Size { height, width }) = (patches, image.size());
    let (block, plane, streams) = (side * merge, side * side, levels::streams(out));
    let (mut strip, mut patch) = (Vec::new(), vec![0.0; 3 * times * plane + PIECE]);
    for top in (0..height / block).map(|row| row * block) {
        strip.clear();
        append(image.crop(Rect::new(top, 0, Size::new(block, width))), tables, &mut strip);
        strip.extend([0.0; PIECE]);
        for at in 0..width / block * merge * merge {
            let (own, column) = (at % (merge * merge), at / (merge * merge) * merge);
            let corner = own / merge * side * width + (column + own % merge) * side;
            for (copy, y) in (0..3 * times).flat_map(|copy| (0..side).map(move |y| (copy, y))) {
                let from = &strip[(copy / times * block + y) * width + corner..];
                let to = &mut patch[copy * plane + y * side..];
                match side <= PIECE {
                    true => to[..PIECE].copy_from_slice(&from[..PIECE]),
                    false => to[..side].copy_from_slice(&from[..side]),
                }
            }
            extend(out, &patch[..3 * times * plane], streams);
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
