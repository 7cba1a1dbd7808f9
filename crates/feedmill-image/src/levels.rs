//! Turns the 8-bit levels of one channel into floats by a table, on the way into a batch.

use crate::ImageView;

/// Whether to store floats past the caches. A batch of over a million leaves them before it is read,
/// so this spares reading each line before it is overwritten.
pub(crate) fn streams(out: &Vec<f32>) -> bool {
    out.capacity() > 1 << 20 && feedmill_core::simd::streams_well()
}

/// Whether [`append`] is faster on this processor than arithmetic.
pub(crate) fn is_fast() -> bool {
    #[cfg(target_arch = "x86_64")]
    return crate::vectors::has_avx512();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Appends what `table` has for each level of a channel, row by row.
///
/// # Panics
/// The image has more than four channels, or lacks this one.
pub fn append(image: ImageView, channel: usize, table: &[f32; 256], out: &mut Vec<f32>) {
    assert!(channel < image.channels());
    out.reserve(image.size().area());
    match image.channels() {
        1 => append_of::<1>(image, channel, table, out),
        2 => append_of::<2>(image, channel, table, out),
        3 => append_of::<3>(image, channel, table, out),
        4 => append_of::<4>(image, channel, table, out),
        more => panic!("an image of {more} channels has no table"),
    }
}

fn append_of<const N: usize>(
    image: ImageView,
    channel: usize,
    table: &[f32; 256],
    out: &mut Vec<f32>,
) {
    #[cfg(target_arch = "x86_64")]
    if image.size().width >= 32 && is_fast() {
        // SAFETY: the processor has AVX-512.
        return unsafe { avx512::append::<N>(image, channel, table, streams(out), out) };
    }
    for row in image.rows() {
        out.extend(row.as_chunks::<N>().0.iter().map(|pixel| table[usize::from(pixel[channel])]));
    }
}

/// Each byte of the floats has its own table, which is four vectors that byte shuffles look in.
#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;
    use std::array::from_fn;
    use std::mem::{MaybeUninit, transmute};

    use feedmill_core::prefetch::prefetch_start;

    use crate::vectors::wide::{high8, high16, low8, low16, splat8, zero};
    use crate::{ImageView, Size};

    /// A mask of the first `count` of 64.
    fn first(count: usize) -> u64 {
        u64::MAX.unbounded_shr(64usize.saturating_sub(count) as u32)
    }

    /// `out` must have room.
    #[target_feature(enable = "avx512bw,avx512vbmi")]
    pub fn append<const N: usize>(
        image: ImageView,
        channel: usize,
        table: &[f32; 256],
        streams: bool,
        out: &mut Vec<f32>,
    ) {
        let tables: [[u8; 256]; 4] =
            from_fn(|byte| from_fn(|level| (table[level].to_bits() >> (8 * byte)) as u8));
        // In this order, the pixels come out in theirs once the bytes of their floats are joined.
        let places: [u8; 64] =
            from_fn(|at| ((at / 4 % 4 * 16 + at / 16 * 4 + at % 4) * N + channel) as u8);
        // SAFETY: both are plain bytes.
        let tables = unsafe { transmute::<[[u8; 256]; 4], [[__m512i; 4]; 4]>(tables) };
        // SAFETY: both are plain bytes.
        let places = unsafe { transmute::<[u8; 64], __m512i>(places) };
        // Of up to four vectors' bytes, those at `places`.
        let pick = |places, vectors: &[__m512i]| {
            let mut picked = _mm512_permutexvar_epi8(places, vectors[0]);
            for (at, &vector) in vectors.iter().enumerate().skip(1) {
                let beyond = _mm512_cmpge_epu8_mask(places, splat8((64 * at) as i8));
                picked = _mm512_mask_permutexvar_epi8(picked, beyond, places, vector);
            }
            picked
        };
        // The floats of up to 64 pixels.
        let floats = |pixels: &[[u8; N]]| {
            let mut vectors = [zero(); N];
            for (at, vector) in vectors.iter_mut().enumerate() {
                let mask = first((N * pixels.len()).saturating_sub(64 * at));
                let start = pixels.as_ptr().cast::<i8>().wrapping_add(64 * at);
                // SAFETY: the mask leaves out what is past the end of `pixels`.
                *vector = unsafe { _mm512_maskz_loadu_epi8(mask, start) };
            }
            let levels = pick(places, &vectors);
            let byte = |at: usize| pick(levels, &tables[at]);
            let (a, b, c, d) = (byte(0), byte(1), byte(2), byte(3));
            let (low, high) = ((low8(a, b), low8(c, d)), (high8(a, b), high8(c, d)));
            [
                low16(low.0, low.1),
                high16(low.0, low.1),
                low16(high.0, high.1),
                high16(high.0, high.1),
            ]
        };
        let put_few = |pixels: &[[u8; N]], room: &mut [MaybeUninit<f32>]| {
            for (floats, room) in floats(pixels).into_iter().zip(room.chunks_mut(16)) {
                let mask = first(room.len()) as u16;
                // SAFETY: the mask has a bit for each float of `room`.
                unsafe { _mm512_mask_storeu_epi32(room.as_mut_ptr().cast(), mask, floats) };
            }
        };
        let (area, Size { height, width }) = (image.size().area(), image.size());
        for (y, room) in out.spare_capacity_mut()[..area].chunks_mut(width).enumerate() {
            // The rows of a tile lie too far apart for the processor to foresee them.
            if y + 2 < height {
                prefetch_start(image.row(y + 2));
            }
            let row = image.row(y);
            let before = room.as_ptr().align_offset(64).min(width).min(64);
            let (pixels, room) = (row.as_chunks().0.split_at(before), room.split_at_mut(before));
            if before > 0 {
                put_few(pixels.0, room.0);
            }
            let (pixels, room) = (pixels.1.as_chunks::<64>(), room.1.as_chunks_mut::<64>());
            for (pixels, room) in pixels.0.iter().zip(room.0) {
                let target = room.as_mut_ptr().cast::<__m512i>();
                assert!(target.is_aligned());
                for (at, floats) in floats(pixels).into_iter().enumerate() {
                    // SAFETY: `room` is four aligned vectors, which nothing reads before the fence.
                    unsafe {
                        match streams {
                            true => _mm512_stream_si512(target.add(at), floats),
                            false => target.add(at).write(floats),
                        }
                    }
                }
            }
            if !pixels.1.is_empty() {
                put_few(pixels.1, room.1);
            }
        }
        _mm_sfence();
        // SAFETY: each row of the room has been written.
        unsafe { out.set_len(out.len() + area) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Rect, Size};

    #[test]
    fn each_level_gets_its_float_wherever_its_row_starts_and_ends() {
        let table = std::array::from_fn(|level| (level as f32 / 255.0 - 0.485) / 0.229);
        let pixels: Vec<_> = (0..3 * 300 * 4).map(|at: usize| (at * at / 7) as u8).collect();
        for capacity in [0, 2 << 20] {
            let (mut out, mut expected) = (Vec::with_capacity(capacity), Vec::new());
            for (channels, width) in (1..=4).flat_map(|n| (1..=290).map(move |width| (n, width))) {
                let whole = ImageView::new(Size::new(3, 300), channels, &pixels);
                let image = whole.crop(Rect::new(0, 300 - width, Size::new(3, width)));
                append(image, width % channels, &table, &mut out);
                let levels = image.rows().flatten().skip(width % channels).step_by(channels);
                expected.extend(levels.map(|&level| table[usize::from(level)]));
            }
            assert!(out == expected);
        }
    }
}
