//! The inverse DCT, on two or four blocks at once: one in each 128 bits of a vector.
//!
//! Both transforms round, and in a damaged file overflow, as libjpeg-turbo's vector code does.

use std::arch::x86_64::*;

use crate::vectors::at_each_width;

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
    steps: [[i16; 8]; 8],
    precise: bool,
}

impl Multipliers {
    pub fn new(steps: &[u8; 64], precise: bool) -> Multipliers {
        // The fast transform leaves out a factor for each frequency: √2 cos(kπ/16), but 1 for 0.
        const FACTORS: [f64; 8] =
            [1.0, 1.387039845, 1.306562965, 1.175875602, 1.0, 0.785694958, 0.5411961, 0.275899379];
        let mut rows = [[0; 8]; 8];
        for (&step, &place) in steps.iter().zip(&PLACES) {
            let (step, place) = (i32::from(step), usize::from(place));
            let factor = (FACTORS[place / 16] * FACTORS[place % 16] * 16384.0 + 0.5) as i32;
            let step = if precise { step } else { (step * factor + 2048) >> 12 } as i16;
            rows[place / 16][place % 16] = step;
        }
        Multipliers { steps: rows, precise }
    }
}

impl BlockPair {
    pub const ZERO: BlockPair = BlockPair([0; 144]);

    /// The coefficients of one of the blocks, to be indexed by [`PLACES`].
    #[inline(always)]
    pub fn half(&mut self, half: usize) -> &mut [i16] {
        &mut self.0[8 * half..][..129]
    }

    /// Two blocks whose coefficients are in zigzag order.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn from_zigzag([first, second]: [&[i16; 64]; 2]) -> BlockPair {
        /// For each row, and each eight coefficients in zigzag order, which of their bytes go where.
        const SHUFFLES: [[__m128i; 8]; 8] = {
            let (mut shuffles, mut byte) = ([[[0x80u8; 16]; 8]; 8], 0);
            while byte < 128 {
                let place = PLACES[byte / 2] as usize;
                shuffles[place / 16][byte / 16][place % 16 * 2 + byte % 2] = byte as u8 % 16;
                byte += 1;
            }
            // SAFETY: both are plain bytes.
            unsafe { std::mem::transmute(shuffles) }
        };
        let eights = narrow::each(|at| {
            // SAFETY: each block has eight coefficients from there.
            unsafe {
                _mm256_loadu2_m128i(
                    second[8 * at..].as_ptr().cast(),
                    first[8 * at..].as_ptr().cast(),
                )
            }
        });
        let mut pair = BlockPair::ZERO;
        *pair.lines() = narrow::each(|row| {
            let part = |at: usize| {
                _mm256_shuffle_epi8(eights[at], _mm256_broadcastsi128_si256(SHUFFLES[row][at]))
            };
            narrow::any(narrow::each(part))
        });
        pair
    }

    #[inline(always)]
    fn lines(&mut self) -> &mut [__m256i; 8] {
        // SAFETY: a pair is aligned as vectors are, and is longer than eight.
        unsafe { &mut *self.0.as_mut_ptr().cast() }
    }

    /// The rows, each of both blocks. The pair is left zeroed.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn take(&mut self) -> [__m256i; 8] {
        std::mem::replace(self.lines(), [_mm256_setzero_si256(); 8])
    }
}

at_each_width!(
    /// The samples of blocks, from their rows of coefficients. Each vector has two rows of each.
    pub fn transform(coefficients: [Vector; 8], multipliers: &Multipliers) -> [Vector; 4] {
        let mut lines = each(|at| {
            // SAFETY: it reads exactly the array.
            let steps = unsafe { _mm_loadu_si128(multipliers.steps[at].as_ptr().cast()) };
            mullo16(coefficients[at], splat128(steps))
        });
        to_rows(if multipliers.precise {
            lines[0] = wrap_if_alone(lines[0], coefficients);
            accurate::<18>(transpose(accurate::<11>(lines)))
        } else {
            let columns = fast(transpose(fast(lines)));
            each(|at| srai16::<5>(columns[at]))
        })
    }

    /// For a block with only its first row, the library takes a short cut, on which the row's top two
    /// bits are lost where they would otherwise saturate. Only a damaged file has them.
    fn wrap_if_alone(first: Vector, mut coefficients: [Vector; 8]) -> Vector {
        coefficients[0] = zero();
        let others = any(coefficients);
        let others = or(low64(others, others), high64(others, others));
        where_zero(others, srai16::<2>(slli16::<2>(first)), first)
    }

    /// `array::from_fn`, which cannot inline a closure that needs vectors.
    pub fn each(line: impl Fn(usize) -> Vector) -> [Vector; 8] {
        [line(0), line(1), line(2), line(3), line(4), line(5), line(6), line(7)]
    }

    /// The bits that any line has.
    pub fn any([a, b, c, d, e, f, g, h]: [Vector; 8]) -> Vector {
        or(or(or(a, b), or(c, d)), or(or(e, f), or(g, h)))
    }

    fn transpose(lines: [Vector; 8]) -> [Vector; 8] {
        // Three perfect shuffles of the rows turn them into the columns.
        let shuffle = |lines: [Vector; 8]| {
            each(|at| match at % 2 {
                0 => low16(lines[at / 2], lines[at / 2 + 4]),
                _ => high16(lines[at / 2], lines[at / 2 + 4]),
            })
        };
        shuffle(shuffle(shuffle(lines)))
    }

    /// Clips columns of samples less 128, and turns them into pairs of rows of bytes.
    fn to_rows(columns: [Vector; 8]) -> [Vector; 4] {
        let two = |x: usize| xor(packs16(columns[x], columns[x + 4]), splat8(-128));
        let (a, b, c, d) = (two(0), two(1), two(2), two(3));
        let (left, right) = ((low8(a, b), low8(c, d)), (high8(a, b), high8(c, d)));
        let upper = (low16(left.0, left.1), low16(right.0, right.1));
        let lower = (high16(left.0, left.1), high16(right.0, right.1));
        [
            low32(upper.0, upper.1),
            high32(upper.0, upper.1),
            low32(lower.0, lower.1),
            high32(lower.0, lower.1),
        ]
    }

    /// Arai, Agui and Nakajima's transform down the columns, in 16 bits with 8-bit constants.
    fn fast(x: [Vector; 8]) -> [Vector; 8] {
        let (add, sub) = (|a, b| add16(a, b), |a, b| sub16(a, b));
        let cross = |a, b| (add(a, b), sub(a, b));
        let times = |a, c: i16| mulhi16(slli16::<2>(a), splat16(c << 6));
        let ((sum04, gap04), (sum26, gap26)) = (cross(x[0], x[4]), cross(x[2], x[6]));
        let (e0, e3) = cross(sum04, sum26);
        let (e1, e2) = cross(gap04, sub(times(gap26, 362), sum26));
        let ((sum53, gap53), (sum17, gap17)) = (cross(x[5], x[3]), cross(x[1], x[7]));
        let (o0, shared) = (add(sum17, sum53), times(add(gap53, gap17), 473));
        let o1 = sub(add(sub(times(gap53, -413), gap53), shared), o0);
        let o2 = sub(times(sub(sum17, sum53), 362), o1);
        let o3 = add(sub(times(gap17, 277), shared), o2);
        let ((y0, y7), (y1, y6)) = (cross(e0, o0), cross(e1, o1));
        let ((y2, y5), (y4, y3)) = (cross(e2, o2), cross(e3, o3));
        [y0, y1, y2, y3, y4, y5, y6, y7]
    }

    /// Loeffler, Ligtenberg and Moschytz's transform down the columns, in 32 bits with 13-bit
    /// constants.
    fn accurate<const SHIFT: Shift>(x: [Vector; 8]) -> [Vector; 8] {
        let terms = [
            (add16(x[0], x[4]), sub16(x[0], x[4])),
            (x[2], x[6]),
            (add16(x[7], x[3]), add16(x[5], x[1])),
            (x[7], x[1]),
            (x[5], x[3]),
        ];
        let low = accurate_half::<SHIFT>(each(|at| low16(terms[at % 5].0, terms[at % 5].1)));
        let high = accurate_half::<SHIFT>(each(|at| high16(terms[at % 5].0, terms[at % 5].1)));
        each(|at| packs32(low[at], high[at]))
    }

    /// Four columns of each block, from the five pairs of terms, interleaved.
    fn accurate_half<const SHIFT: Shift>(
        [x04, x26, sums, x71, x53, ..]: [Vector; 8],
    ) -> [Vector; 8] {
        let (add, sub) = (|a, b| add32(a, b), |a, b| sub32(a, b));
        let dot = |pair, a: i32, b: i32| madd16(pair, splat32(b << 16 | a & 0xffff));
        let half = splat32(1 << (SHIFT - 1));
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
            srai32::<SHIFT>(sum)
        })
    }
);
