//! The linear map from 8-bit levels to floats, which SIMD computes faster than a table is read.

/// Maps a value to `plus + (value - minus) / over * times`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the formula says it all")]
pub struct Scale {
    pub minus: f32,
    pub over: f32,
    pub times: f32,
    pub plus: f32,
}

impl Scale {
    /// Exactly `(value - mean) / deviation`: only a negative zero changes nothing that it is added to.
    pub fn standardizing(mean: f32, deviation: f32) -> Scale {
        Scale { minus: mean, over: deviation, times: 1.0, plus: -0.0 }
    }

    /// What `value` becomes.
    #[inline(always)]
    pub fn of(&self, value: f32) -> f32 {
        self.plus + (value - self.minus) / self.over * self.times
    }
}

/// Appends the levels of pixels that have a channel for each of up to four `scales`.
pub(super) fn extend(out: &mut Vec<f32>, levels: &[u8], scales: &[Scale]) {
    append(out, levels, scales, crate::levels::streams(out));
}

#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn append(out: &mut Vec<f32>, levels: &[u8], scales: &[Scale], streams: bool) {
    let end = out.len() + levels.len();
    out.reserve(levels.len());
    let one_by_one = |out: &mut Vec<f32>, count: usize| {
        let done = out.len() + levels.len() - end;
        let scales = scales.iter().cycle().skip(done % scales.len());
        out.extend(
            levels[done..][..count].iter().zip(scales).map(|(&v, scale)| scale.of(v.into())),
        );
    };
    #[cfg(target_arch = "x86_64")]
    if feedmill_core::simd::has_avx2() {
        let first = out.spare_capacity_mut().as_ptr().align_offset(32).min(levels.len());
        one_by_one(out, first);
        let scale = |at| scales[(first + at) % scales.len()];
        // SAFETY: the processor has AVX2.
        unsafe { with_avx2(out, &levels[first..], scale, streams) };
    }
    one_by_one(out, end - out.len());
}

/// Appends as many of `levels` as make whole steps, to `out`, which has room and ends where a
/// vector would.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn with_avx2(out: &mut Vec<f32>, levels: &[u8], scale: impl Fn(usize) -> Scale, streams: bool) {
    use std::arch::x86_64::*;

    /// Values in a step, which is whole pixels of one to four channels, and whole vectors.
    const STEP: usize = 24;

    let terms = [0, 8, 16].map(|first| {
        let scales: [Scale; 8] = std::array::from_fn(|at| scale(first + at));
        let column = |term: fn(Scale) -> f32| scales.map(term);
        [column(|s| s.minus), column(|s| s.over), column(|s| s.times), column(|s| s.plus)]
    });
    // SAFETY: a vector is eight floats.
    let terms: [[__m256; 4]; 3] = unsafe { std::mem::transmute(terms) };
    let steps = levels.as_chunks::<STEP>().0;
    let mut target = out.spare_capacity_mut()[..steps.len() * STEP].as_mut_ptr().cast::<__m256>();
    assert!(steps.is_empty() || target.is_aligned());
    // SAFETY: each load is of eight levels. The stores are aligned, and fill exactly the slice that
    // `target` came from, before the fence lets anything else touch it.
    unsafe {
        for step in steps {
            for (eight, [minus, over, times, plus]) in step.as_chunks::<8>().0.iter().zip(terms) {
                let levels = _mm256_cvtepu8_epi32(_mm_loadl_epi64(eight.as_ptr().cast()));
                let shares = _mm256_div_ps(_mm256_sub_ps(_mm256_cvtepi32_ps(levels), minus), over);
                let values = _mm256_add_ps(plus, _mm256_mul_ps(shares, times));
                if streams {
                    _mm256_stream_ps(target.cast(), values);
                } else {
                    feedmill_core::prefetch::prefetch_beyond(target);
                    target.write(values);
                }
                target = target.add(1);
            }
        }
        _mm_sfence();
        out.set_len(out.len() + steps.len() * STEP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_are_scaled_as_one_is_wherever_they_start_and_end() {
        let scale = |n: f32| Scale { minus: n * 7.3, over: 255.0 - n, times: n - 0.5, plus: -n };
        let scales = [scale(0.0), Scale::standardizing(9.0, -57.12), scale(2.0), scale(3.0)];
        for (channels, streams) in (1..=4).flat_map(|count| [(count, false), (count, true)]) {
            let (mut out, mut expected) = (Vec::new(), Vec::new());
            for pixels in (0..30).chain([999]) {
                let levels: Vec<_> = (0..pixels * channels).map(|at| (at * 5 / 7) as u8).collect();
                append(&mut out, &levels, &scales[..channels], streams);
                let scaled = levels.iter().zip(scales[..channels].iter().cycle());
                expected.extend(scaled.map(|(&level, scale)| scale.of(level.into()).to_bits()));
            }
            assert!(out.into_iter().map(f32::to_bits).eq(expected), "{channels} channels");
        }
    }
}
