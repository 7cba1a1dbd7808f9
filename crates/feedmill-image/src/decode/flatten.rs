//! RGBA to RGB, which most screenshots and rendered pages need.

use super::samples::from_rgba;
use super::{Alpha, DecodeOptions};

/// Converts each pixel of `rgba` into `rgb`, which has as many.
pub fn flatten(rgba: &[[u8; 4]], rgb: &mut [[u8; 3]], options: &DecodeOptions) {
    let done = flatten_most(rgba, rgb.as_flattened_mut(), options.alpha);
    for (to, from) in rgb[done..].iter_mut().zip(&rgba[done..]) {
        *to = from_rgba(*from, options);
    }
}

/// Does the first pixels with vectors, if the processor has them, and says how many.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn flatten_most(rgba: &[[u8; 4]], rgb: &mut [u8], alpha: Alpha) -> usize {
    #[cfg(target_arch = "x86_64")]
    if feedmill_core::simd::has_avx2() {
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(rgba, rgb, alpha) };
    }
    0
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn with_avx2(rgba: &[[u8; 4]], rgb: &mut [u8], alpha: Alpha) -> usize {
    use std::arch::x86_64::*;

    let both = |half| _mm256_broadcastsi128_si256(half);
    let alphas = both(_mm_setr_epi8(3, 3, 3, 3, 7, 7, 7, 7, 11, 11, 11, 11, 15, 15, 15, 15));
    let colours = both(_mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0));
    let (zero, ones, mut done) = (_mm256_setzero_si256(), _mm256_set1_epi8(-1), 0);
    // For all products of two bytes, this divides by 255 and rounds.
    let times = |a, b| {
        let product = _mm256_add_epi16(_mm256_mullo_epi16(a, b), _mm256_set1_epi16(128));
        _mm256_mulhi_epu16(product, _mm256_set1_epi16(257))
    };
    for eight in rgba.as_chunks::<8>().0 {
        let Some(target) = rgb.get_mut(3 * done..3 * done + 32) else { break };
        // SAFETY: it reads exactly the array.
        let mut pixels = unsafe { _mm256_loadu_si256(eight.as_ptr().cast()) };
        if alpha == Alpha::OverWhite
            && _mm256_testc_si256(pixels, _mm256_slli_epi32::<24>(ones)) == 0
        {
            let cover = _mm256_shuffle_epi8(pixels, alphas);
            let low = times(_mm256_unpacklo_epi8(pixels, zero), _mm256_unpacklo_epi8(cover, zero));
            let high = times(_mm256_unpackhi_epi8(pixels, zero), _mm256_unpackhi_epi8(cover, zero));
            pixels = _mm256_add_epi8(_mm256_packus_epi16(low, high), _mm256_xor_si256(cover, ones));
        }
        let halves = _mm256_shuffle_epi8(pixels, colours);
        let joined = _mm256_permutevar8x32_epi32(halves, _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
        // SAFETY: `target` has 32 bytes. The next pixels overwrite the last eight.
        unsafe { _mm256_storeu_si256(target.as_mut_ptr().cast(), joined) };
        done += 8;
    }
    done
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_level_under_every_alpha_is_laid_over_white_as_one_pixel_is() {
        let options = DecodeOptions { alpha: Alpha::OverWhite, ..DecodeOptions::default() };
        let pixel = |[level, alpha]: [u8; 2]| [level, !level, level / 2, alpha];
        let rgba: Vec<_> = (0..=u16::MAX).map(u16::to_le_bytes).map(pixel).collect();
        let mut rgb = vec![[0; 3]; rgba.len()];
        flatten(&rgba, &mut rgb, &options);
        assert!(rgba.iter().map(|&pixel| from_rgba::<3>(pixel, &options)).eq(rgb));
    }
}
