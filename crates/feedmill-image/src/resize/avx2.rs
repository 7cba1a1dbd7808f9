//! Bilinear blending across a row of bytes, eight values at a time.
//!
//! Four neighbouring outputs nearly always draw on one run of 16 source bytes, from which a byte
//! shuffle picks their left and right neighbours. The shuffles are the same for every row.

use std::arch::x86_64::*;

use super::taps::Axis;

/// Eight outputs.
#[derive(Clone)]
struct Group {
    /// For each output, the index of its byte in its half's run, widened by three zero bytes.
    left: [u32; 8],
    right: [u32; 8],
    weights: [f32; 8],
    /// Where the run of each half starts.
    starts: [usize; 2],
}

pub(super) struct Shuffles {
    groups: Vec<Group>,
    row_length: usize,
}

impl Shuffles {
    /// `None` without AVX2, or if a row is too short or shrinks too much.
    pub fn new(axis: &Axis, channels: usize, row_length: usize) -> Option<Shuffles> {
        let last_start = row_length.checked_sub(16).filter(|_| crate::simd::has_avx2())?;
        let mut values = Vec::with_capacity(axis.len() * channels + 8);
        for taps in axis.spans() {
            let (left, right) = (taps[0].at * channels, taps[1].at * channels);
            values.extend((0..channels).map(|c| (left + c, right + c, taps[0].weight)));
        }
        values.resize(values.len().next_multiple_of(8), *values.last()?);
        let group = |values: &[(usize, usize, f32); 8]| {
            let start = |half: &[(usize, _, _)]| half.iter().fold(last_start, |m, v| m.min(v.0));
            let starts = [start(&values[..4]), start(&values[4..])];
            let index = |at: usize, byte: usize| (byte - starts[at / 4]) as u32 | 0x8080_8000;
            (0..8).all(|at| values[at].1 - starts[at / 4] < 16).then(|| Group {
                left: std::array::from_fn(|at| index(at, values[at].0)),
                right: std::array::from_fn(|at| index(at, values[at].1)),
                weights: values.map(|value| value.2),
                starts,
            })
        };
        let groups = values.as_chunks().0.iter().map(group).collect::<Option<_>>()?;
        Some(Shuffles { groups, row_length })
    }

    pub fn across(&self, row: &[u8], out: &mut [f32]) {
        assert_eq!(row.len(), self.row_length);
        // SAFETY: `new` found AVX2, and the row has the length that it was given.
        unsafe { self.blend(row, out) }
    }

    #[target_feature(enable = "avx2")]
    unsafe fn blend(&self, row: &[u8], out: &mut [f32]) {
        for (group, out) in self.groups.iter().zip(out.as_chunks_mut::<8>().0) {
            // SAFETY: each run starts at least 16 bytes before the row's end. The other loads and
            // the store are of whole arrays.
            unsafe {
                let [low, high] = group.starts;
                let runs = _mm256_loadu2_m128i(
                    row.as_ptr().add(high).cast(),
                    row.as_ptr().add(low).cast(),
                );
                let a = _mm256_shuffle_epi8(runs, _mm256_loadu_si256(group.left.as_ptr().cast()));
                let b = _mm256_shuffle_epi8(runs, _mm256_loadu_si256(group.right.as_ptr().cast()));
                let rise = _mm256_cvtepi32_ps(_mm256_sub_epi32(b, a));
                let rise = _mm256_mul_ps(rise, _mm256_loadu_ps(group.weights.as_ptr()));
                _mm256_storeu_ps(out.as_mut_ptr(), _mm256_add_ps(_mm256_cvtepi32_ps(a), rise));
            }
        }
    }
}
