//! The inverse DCT, on two blocks at once: one in each half of a vector.
//!
//! Both transforms round, and in a damaged file overflow, as libjpeg-turbo's vector code does.

use std::arch::x86_64::*;

/// Eight rows, each of both blocks.
pub(super) type BlockRows = [__m256i; 8];

/// For each zigzag position, its place in a half of a [`BlockPair`]. All past 63 go to a spare row.
pub(super) static PLACES: [u8; 256] = {
    let (mut places, mut position, mut diagonal) = ([128; 256], 0, 0);
    while diagonal < 15 {
        let mut along = 0;
        while along <= diagonal {
            let row = if diagonal % 2 == 1 { along } else { diagonal - along };
            if row < 8 && diagonal - row < 8 {
                places[position] = row * 16 + diagonal - row;
                position += 1;
            }
            along += 1;
        }
        diagonal += 1;
    }
    places
};

/// The coefficients of two blocks, side by side, and a spare row.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct BlockPair([i16; 144]);

/// The factors that undo the quantizer.
pub(super) struct Multipliers {
    steps: BlockPair,
    precise: bool,
}

impl Multipliers {
    pub fn new(steps: &[u8; 64], precise: bool) -> Multipliers {
        // The fast transform leaves out a factor for each frequency: √2 cos(kπ/16), but 1 for 0.
        const FACTORS: [f64; 8] =
            [1.0, 1.387039845, 1.306562965, 1.175875602, 1.0, 0.785694958, 0.5411961, 0.275899379];
        let mut pair = BlockPair::ZERO;
        for (&step, &place) in steps.iter().zip(&PLACES) {
            let (step, place) = (i32::from(step), usize::from(place));
            let factor = (FACTORS[place / 16] * FACTORS[place % 16] * 16384.0 + 0.5) as i32;
            let step = if precise { step } else { (step * factor + 2048) >> 12 } as i16;
            (pair.0[place], pair.0[place + 8]) = (step, step);
        }
        Multipliers { steps: pair, precise }
    }
}

impl BlockPair {
    pub const ZERO: BlockPair = BlockPair([0; 144]);

    /// The coefficients of one of the blocks, to be indexed by [`PLACES`].
    #[inline(always)]
    pub fn half(&mut self, half: usize) -> &mut [i16] {
        &mut self.0[8 * half..][..129]
    }

    #[inline(always)]
    fn lines(&self) -> &BlockRows {
        // SAFETY: a pair is aligned as vectors are, and is longer than eight.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// The samples, less 128 and not yet clipped. The pair is left zeroed.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn transform(&mut self, multipliers: &Multipliers) -> BlockRows {
        let (coefficients, steps) = (self.lines(), multipliers.steps.lines());
        let mut lines = each(|at| _mm256_mullo_epi16(coefficients[at], steps[at]));
        if multipliers.precise {
            lines[0] = wrap_if_alone(lines[0], coefficients);
        }
        self.0[..128].fill(0);
        if multipliers.precise {
            transpose(accurate::<18>(transpose(accurate::<11>(lines))))
        } else {
            let lines = fast(transpose(fast(lines)));
            transpose(each(|at| _mm256_srai_epi16::<5>(lines[at])))
        }
    }
}

/// For a block with only its first row, the library takes a short cut, on which the row's top two
/// bits are lost where they would otherwise saturate. Only a damaged file has them.
#[inline]
#[target_feature(enable = "avx2")]
fn wrap_if_alone(first: __m256i, coefficients: &BlockRows) -> __m256i {
    let (or, [_, a, b, c, d, e, f, g]) = (|a, b| _mm256_or_si256(a, b), *coefficients);
    let others = or(or(or(a, b), or(c, d)), or(or(e, f), g));
    let others = or(others, _mm256_shuffle_epi32::<0b01_00_11_10>(others));
    let alone = _mm256_cmpeq_epi64(others, _mm256_setzero_si256());
    _mm256_blendv_epi8(first, _mm256_srai_epi16::<2>(_mm256_slli_epi16::<2>(first)), alone)
}

/// `array::from_fn`, which cannot inline a closure that needs AVX2.
#[inline]
#[target_feature(enable = "avx2")]
fn each(line: impl Fn(usize) -> __m256i) -> BlockRows {
    [line(0), line(1), line(2), line(3), line(4), line(5), line(6), line(7)]
}

#[inline]
#[target_feature(enable = "avx2")]
fn transpose(lines: BlockRows) -> BlockRows {
    // Three perfect shuffles of the rows turn them into the columns.
    let shuffle = |lines: BlockRows| {
        each(|at| match at % 2 {
            0 => _mm256_unpacklo_epi16(lines[at / 2], lines[at / 2 + 4]),
            _ => _mm256_unpackhi_epi16(lines[at / 2], lines[at / 2 + 4]),
        })
    };
    shuffle(shuffle(shuffle(lines)))
}

/// Arai, Agui and Nakajima's transform down the columns, in 16 bits with 8-bit constants.
#[inline]
#[target_feature(enable = "avx2")]
fn fast(x: BlockRows) -> BlockRows {
    let (add, sub) = (|a, b| _mm256_add_epi16(a, b), |a, b| _mm256_sub_epi16(a, b));
    let cross = |a, b| (add(a, b), sub(a, b));
    let times =
        |a, c: i16| _mm256_mulhi_epi16(_mm256_slli_epi16::<2>(a), _mm256_set1_epi16(c << 6));
    let ((sum04, gap04), (sum26, gap26)) = (cross(x[0], x[4]), cross(x[2], x[6]));
    let ((e0, e3), (e1, e2)) = (cross(sum04, sum26), cross(gap04, sub(times(gap26, 362), sum26)));
    let ((sum53, gap53), (sum17, gap17)) = (cross(x[5], x[3]), cross(x[1], x[7]));
    let (o0, shared) = (add(sum17, sum53), times(add(gap53, gap17), 473));
    let o1 = sub(add(sub(times(gap53, -413), gap53), shared), o0);
    let o2 = sub(times(sub(sum17, sum53), 362), o1);
    let o3 = add(sub(times(gap17, 277), shared), o2);
    let ((y0, y7), (y1, y6)) = (cross(e0, o0), cross(e1, o1));
    let ((y2, y5), (y4, y3)) = (cross(e2, o2), cross(e3, o3));
    [y0, y1, y2, y3, y4, y5, y6, y7]
}

/// Loeffler, Ligtenberg and Moschytz's transform down the columns, in 32 bits with 13-bit constants.
#[inline]
#[target_feature(enable = "avx2")]
fn accurate<const SHIFT: i32>(x: BlockRows) -> BlockRows {
    let (add16, sub16) = (|a, b| _mm256_add_epi16(a, b), |a, b| _mm256_sub_epi16(a, b));
    let terms = [
        (add16(x[0], x[4]), sub16(x[0], x[4])),
        (x[2], x[6]),
        (add16(x[7], x[3]), add16(x[5], x[1])),
        (x[7], x[1]),
        (x[5], x[3]),
    ];
    let low =
        accurate_half::<SHIFT>(each(|at| _mm256_unpacklo_epi16(terms[at % 5].0, terms[at % 5].1)));
    let high =
        accurate_half::<SHIFT>(each(|at| _mm256_unpackhi_epi16(terms[at % 5].0, terms[at % 5].1)));
    each(|at| _mm256_packs_epi32(low[at], high[at]))
}

/// Four columns of each block, from the five pairs of terms, interleaved.
#[inline]
#[target_feature(enable = "avx2")]
fn accurate_half<const SHIFT: i32>([x04, x26, sums, x71, x53, ..]: BlockRows) -> BlockRows {
    let (add, sub) = (|a, b| _mm256_add_epi32(a, b), |a, b| _mm256_sub_epi32(a, b));
    let dot =
        |pair, a: i32, b: i32| _mm256_madd_epi16(pair, _mm256_set1_epi32(b << 16 | a & 0xffff));
    let half = _mm256_set1_epi32(1 << (SHIFT - 1));
    let (sum, gap) = (add(dot(x04, 8192, 0), half), add(dot(x04, 0, 8192), half));
    let (outer, inner) = (dot(x26, 10703, 4433), dot(x26, 4433, -10704));
    let even = [add(sum, outer), add(gap, inner), sub(gap, inner), sub(sum, outer)];
    let (p, q) = (dot(sums, 9633, 6437), dot(sums, -6436, 9633));
    let odd = [
        add(dot(x71, -7373, 4926), p),
        add(dot(x53, -20995, 4177), q),
        add(dot(x53, -4176, -20995), p),
        add(dot(x71, -4927, -7373), q),
    ];
    each(|at| {
        let sum = if at < 4 { add(even[at], odd[at]) } else { sub(even[7 - at], odd[7 - at]) };
        _mm256_srai_epi32::<SHIFT>(sum)
    })
}
