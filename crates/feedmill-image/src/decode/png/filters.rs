//! Undoes the filter of a row. Each pixel depends on the one before, so for the filters that average
//! or choose, a vector holds one pixel.

use feedmill_core::simd::widest;
use wide::bytemuck::cast;
use wide::{i16x8, u8x16};

/// Pixels are read and written as four bytes, so each row is followed by this many more.
pub const SLACK: usize = 3;

/// The bytes that are tested at once for changing nothing. They are whole pixels of any size.
const STRETCH: usize = 48;

/// Writes the row that `filtered` stands for, whose pixels take `bytes`. All three rows have one
/// length. `None` if there is no such filter.
pub fn undo(filter: u8, bytes: usize, filtered: &[u8], above: &[u8], row: &mut [u8]) -> Option<()> {
    widest(
        #[inline(always)]
        || match bytes {
            1 => undo_for::<1>(filter, filtered, above, row),
            2 => undo_for::<2>(filter, filtered, above, row),
            3 => undo_for::<3>(filter, filtered, above, row),
            _ => undo_for::<4>(filter, filtered, above, row),
        },
    )
}

#[inline(always)]
fn undo_for<const N: usize>(
    filter: u8,
    filtered: &[u8],
    above: &[u8],
    row: &mut [u8],
) -> Option<()> {
    match filter {
        0 => row.copy_from_slice(filtered),
        1 => add_up::<N>(filtered, row),
        2 => {
            for ((byte, change), up) in row.iter_mut().zip(filtered).zip(above) {
                *byte = up.wrapping_add(*change);
            }
        }
        3 => predict::<N, false>(filtered, above, row, |left, up, _| (left + up) >> 1),
        4 => predict::<N, true>(filtered, above, row, paeth),
        _ => return None,
    }
    Some(())
}

/// Adds to each pixel all those to its left, sixteen bytes at a time.
#[inline(always)]
fn add_up<const N: usize>(filtered: &[u8], row: &mut [u8]) {
    let shifted = |bytes: u8x16, by: u32| -> u8x16 {
        let shifted = u128::from_le_bytes(bytes.to_array()).checked_shl(8 * N as u32 * by);
        shifted.unwrap_or(0).to_le_bytes().into()
    };
    let mut before = [0; 16];
    for (changes, target) in filtered.as_chunks::<16>().0.iter().zip(row.as_chunks_mut().0) {
        let mut sums = u8x16::from(*changes);
        for by in [1, 2, 4, 8] {
            sums += shifted(sums, by);
        }
        let left: [u8; 16] = std::array::from_fn(|at| before[16 - N + at % N]);
        before = (sums + u8x16::from(left)).to_array();
        *target = before;
    }
    for at in row.len() / 16 * 16..row.len() {
        row[at] = filtered[at].wrapping_add(at.checked_sub(N).map_or(0, |left| row[left]));
    }
}

/// Whichever of the three is nearest to `left + up - corner`, the first if several are.
#[inline(always)]
fn paeth(left: i16x8, up: i16x8, corner: i16x8) -> i16x8 {
    // The corner is nearest only from the middle third of the way between the other two. From below
    // that the higher of them is, and from above it the lower.
    let (low, high) = (left.min(up), left.max(up));
    let mark = (corner + corner + corner - up) - left;
    mark.simd_gt(low).select(high.simd_gt(mark).select(corner, low), high)
}

/// Adds to each pixel what `guess` makes of those to its left, above it, and above to its left.
/// `FOLLOWS` says that the guess is the pixel above wherever the other two are equal.
#[inline(always)]
fn predict<const N: usize, const FOLLOWS: bool>(
    filtered: &[u8],
    above: &[u8],
    row: &mut [u8],
    guess: impl Fn(i16x8, i16x8, i16x8) -> i16x8,
) {
    let (filtered, above) = (&filtered[..row.len()], &above[..row.len()]);
    let load = |bytes: &[u8]| {
        let pixel = u32::from_ne_bytes(*bytes.first_chunk().unwrap_or(&[0; 4]));
        i16x8::from_u8x16_low(cast([pixel, 0, 0, 0]))
    };
    let (mut left, mut corner, mut at) = (i16x8::ZERO, i16x8::ZERO, 0);
    while at + 4 <= row.len() {
        // So once a row equals the one above, it does for as long as nothing is added.
        if FOLLOWS
            && at + STRETCH + 4 <= row.len()
            && filtered[at..at + STRETCH] == [0; STRETCH]
            && left.to_array()[..N] == corner.to_array()[..N]
        {
            row[at..at + STRETCH].copy_from_slice(&above[at..at + STRETCH]);
            at += STRETCH;
            corner = load(&above[at - N..]);
            left = corner;
            continue;
        }
        let end = (at + STRETCH + 3).min(row.len());
        while at + 4 <= end {
            let (change, up) = (load(&filtered[at..at + 4]), load(&above[at..at + 4]));
            // Added as bytes, so that they wrap.
            left = cast(cast::<_, u8x16>(guess(left, up, corner)) + cast::<_, u8x16>(change));
            row[at..at + 4].copy_from_slice(&u8x16::narrow_i16x8(left, left).to_array()[..4]);
            (corner, at) = (up, at + N);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paeth_picks_as_the_standard_says_for_all_bytes() {
        for (up, corner) in (0..256i16).flat_map(|up| (0..256).map(move |corner| (up, corner))) {
            for first in (0..256).step_by(8) {
                let lefts: [i16; 8] = std::array::from_fn(|at| first + at as i16);
                let nearest = |left: i16| {
                    [left, up, corner].into_iter().min_by_key(|it| (left + up - corner - it).abs())
                };
                let found = paeth(lefts.into(), i16x8::splat(up), i16x8::splat(corner));
                assert_eq!(found.to_array().map(Some), lefts.map(nearest));
            }
        }
    }
}
