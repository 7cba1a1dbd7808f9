//! The loops of [`super::quads`], whose multiplies each add up four pixels times four signed bytes.
//!
//! A weight is split into three such bytes, its digits. Each digit's sum is shifted down as it is
//! carried into the next, which gives the bits of the 32-bit sum.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use super::weights::PRECISION;
use crate::vectors::wide::in_order;

/// The bytes in a vector.
pub const WIDE: usize = 64;

/// The digits of four weights, from the lowest. Each has a byte for each weight.
pub type Digits = [i32; 3];

/// A vector in memory, as sixteen lanes of four bytes.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub struct Lanes(pub [i32; 16]);

/// The weights across, for groups of up to sixteen bytes of the result.
pub struct Groups {
    /// For each group, where its source starts in a row.
    pub starts: Vec<usize>,
    /// For each group, the places of each byte's first four taps, and then `quads` times three digits.
    pub vectors: Vec<Lanes>,
    pub quads: usize,
    /// The bytes of the result in a group, and those of the source between a quad and the next.
    pub length: usize,
    pub step: usize,
}

/// Four rows, `stride` bytes apart. What follows a row is read, but does not show in the result.
#[derive(Clone, Copy)]
pub struct Quad<'a> {
    pub bytes: &'a [u8],
    pub stride: usize,
}

impl Quad<'_> {
    /// The bytes that can be read from the start of each row.
    fn room(self) -> usize {
        self.bytes[3 * self.stride..].len()
    }

    /// # Safety
    /// `y` is under 4, and `x + WIDE` is within [`Quad::room`].
    #[inline]
    #[target_feature(enable = "avx512f")]
    unsafe fn load(self, y: usize, x: usize) -> __m512i {
        // SAFETY: the caller vouches for the place.
        unsafe { _mm512_loadu_si512(self.bytes.as_ptr().add(y * self.stride + x).cast()) }
    }
}

#[inline]
#[target_feature(enable = "avx512f")]
fn load(lanes: &Lanes) -> __m512i {
    // SAFETY: `Lanes` has a vector's size and alignment.
    unsafe { _mm512_load_si512(std::ptr::from_ref(lanes).cast()) }
}

/// The levels of four vectors of sums over 2^16. Each quarter has four lanes of each in turn.
#[inline]
#[target_feature(enable = "avx512bw")]
fn levels([a, b, c, d]: [__m512i; 4]) -> __m512i {
    let half = |a, b| _mm512_srai_epi16::<{ PRECISION - 16 }>(_mm512_packs_epi32(a, b));
    _mm512_packus_epi16(half(a, b), half(c, d))
}

/// Resizes four rows across, and gives `put` the place and the [`levels`] of each group.
#[inline]
#[target_feature(enable = "avx512bw,avx512vbmi,avx512vnni")]
fn across(groups: &Groups, source: Quad, mut put: impl FnMut(usize, __m512i)) {
    let last_start = source.room().checked_sub((groups.quads - 1) * groups.step + WIDE);
    let last_start = last_start.expect("the rows have spare bytes");
    let (zero, half) = (_mm512_setzero_si512(), _mm512_set1_epi32(1 << (PRECISION - 1)));
    let all = groups.starts.iter().zip(groups.vectors.chunks_exact(1 + 3 * groups.quads));
    for (group, (&start, vectors)) in all.enumerate() {
        assert!(start <= last_start);
        let (places, mut sums) = (load(&vectors[0]), [[half, zero, zero]; 4]);
        for (quad, digits) in vectors[1..].as_chunks::<3>().0.iter().enumerate() {
            for (y, sums) in sums.iter_mut().enumerate() {
                // SAFETY: from `last_start`, the last quad's vector ends with the room.
                let bytes = unsafe { source.load(y, start + quad * groups.step) };
                let taps = _mm512_permutexvar_epi8(places, bytes);
                for (sum, digit) in sums.iter_mut().zip(digits) {
                    *sum = _mm512_dpbusd_epi32(*sum, taps, load(digit));
                }
            }
        }
        let carry = |low, high| _mm512_add_epi32(_mm512_srai_epi32::<8>(low), high);
        let join = |y: usize| carry(carry(sums[y][0], sums[y][1]), sums[y][2]);
        put(group * groups.length, levels([join(0), join(1), join(2), join(3)]));
    }
}

/// Resizes four rows across, and weaves them into `target`, which has a vector to spare.
#[target_feature(enable = "avx512bw,avx512vbmi,avx512vnni")]
pub fn across_woven(groups: &Groups, source: Quad, target: &mut [Lanes]) {
    assert!(groups.starts.len() * groups.length + 16 <= 16 * target.len());
    let weaving = _mm512_set4_epi32(0x0f0b_0703, 0x0e0a_0602, 0x0d09_0501, 0x0c08_0400);
    let lanes = target.as_mut_ptr().cast::<i32>();
    // SAFETY: `target` has sixteen lanes from the place of each group.
    across(groups, source, |x, levels| unsafe {
        _mm512_storeu_si512(lanes.add(x).cast(), _mm512_shuffle_epi8(levels, weaving));
    });
}

/// Resizes four rows across, into the four quarters of `target`.
#[target_feature(enable = "avx512bw,avx512vl,avx512vbmi,avx512vnni")]
pub fn across_plain(groups: &Groups, source: Quad, target: &mut [MaybeUninit<u8>]) {
    let (length, target) = (target.len() / 4, target.as_mut_ptr());
    assert_eq!(length.div_ceil(groups.length), groups.starts.len());
    across(groups, source, |x, levels| {
        let mask = u16::MAX >> (x + 16).saturating_sub(length);
        // SAFETY: a vector is four quarters, and the mask leaves out what is past the end of a row.
        unsafe {
            let rows: [__m128i; 4] = std::mem::transmute(in_order(levels));
            for (y, row) in rows.into_iter().enumerate() {
                _mm_mask_storeu_epi8(target.add(y * length + x).cast(), mask, row);
            }
        }
    });
}

/// Fills `target` with four rows from the byte `left` on, woven: each lane gets a byte of each.
#[target_feature(enable = "avx512bw")]
pub fn weave(source: Quad, left: usize, target: &mut [[Lanes; 4]]) {
    assert!(left + target.len() * WIDE <= source.room());
    for (x, target) in (left..).step_by(WIDE).zip(target) {
        // SAFETY: the room reaches to the end of the last vector.
        let row = |y: usize| in_order(unsafe { source.load(y, x) });
        let (a, b, c, d) = (row(0), row(1), row(2), row(3));
        let low = (_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
        let high = (_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
        let woven = [
            _mm512_unpacklo_epi16(low.0, low.1),
            _mm512_unpackhi_epi16(low.0, low.1),
            _mm512_unpacklo_epi16(high.0, high.1),
            _mm512_unpackhi_epi16(high.0, high.1),
        ];
        // SAFETY: both are four vectors of plain bytes.
        *target = unsafe { std::mem::transmute::<[__m512i; 4], [Lanes; 4]>(woven) };
    }
}

/// Fills `target` with the blend of the woven rows that start at `starts` in `woven`.
#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
pub fn down(woven: &[Lanes], starts: &[usize], digits: &[Digits], target: &mut [MaybeUninit<u8>]) {
    // With a known count, the digits and the pixels stay in registers.
    match digits.len() {
        1 => down_by::<1>(woven, starts, digits, target),
        2 => down_by::<2>(woven, starts, digits, target),
        3 => down_by::<3>(woven, starts, digits, target),
        _ => down_by::<0>(woven, starts, digits, target),
    }
}

/// [`down`] for `QUADS` quads, or for any number if that is 0.
#[inline]
#[target_feature(enable = "avx512bw,avx512vnni")]
fn down_by<const QUADS: usize>(
    woven: &[Lanes],
    starts: &[usize],
    digits: &[Digits],
    target: &mut [MaybeUninit<u8>],
) {
    let quads = if QUADS == 0 { digits.len() } else { QUADS };
    let (starts, digits) = (&starts[..quads], &digits[..quads]);
    assert!(starts.iter().all(|&start| woven[start..].len() >= 4 * target.len().div_ceil(WIDE)));
    let blend = |vector: usize| {
        let mut sums = [_mm512_set1_epi32(1 << (PRECISION - 1)); 4];
        for digit in 0..3 {
            if digit > 0 {
                sums.iter_mut().for_each(|sum| *sum = _mm512_srai_epi32::<8>(*sum));
            }
            for (&start, digits) in starts.iter().zip(digits) {
                for (at, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: each start has four vectors for each one of `target`.
                    let taps = load(unsafe { woven.get_unchecked(start + 4 * vector + at) });
                    *sum = _mm512_dpbusd_epi32(*sum, taps, _mm512_set1_epi32(digits[digit]));
                }
            }
        }
        in_order(levels(sums))
    };
    let (whole, rest) = target.as_chunks_mut::<WIDE>();
    for (vector, target) in whole.iter_mut().enumerate() {
        feedmill_core::prefetch::prefetch_beyond(target.as_ptr());
        // SAFETY: it writes exactly the array.
        unsafe { _mm512_storeu_si512(target.as_mut_ptr().cast(), blend(vector)) };
    }
    if !rest.is_empty() {
        let (mask, bytes) = ((1 << rest.len()) - 1, blend(whole.len()));
        // SAFETY: the mask has a bit for each byte of `rest`.
        unsafe { _mm512_mask_storeu_epi8(rest.as_mut_ptr().cast(), mask, bytes) };
    }
}
