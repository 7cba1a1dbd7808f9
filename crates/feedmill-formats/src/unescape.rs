//! Copies the ordinary stretches of a JSON string, many bytes at a time.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;

use feedmill_core::simd::widest;
use wide::u8x16;

const BLOCK: usize = 64;

/// What a block's copies may touch.
const REACH: usize = 2 * BLOCK + 2;

/// Appends what the start of `text`, which is inside a string, stands for, and returns the bytes
/// that this took. It stops at the closing quote, at a rare escape, and near the end of `text` or of
/// the room in `out`.
#[inline]
pub fn copy_ordinary(text: &str, out: &mut String) -> usize {
    if text.len() < REACH || out.capacity() - out.len() < REACH {
        return 0;
    }
    // SAFETY: the length is set once, below, to hold only whole characters.
    let out = unsafe { out.as_mut_vec() };
    let (read, written) = widest(
        #[inline(always)]
        || copy_blocks(text.as_bytes(), out.spare_capacity_mut()),
    );
    let whole = text.floor_char_boundary(read);
    // SAFETY: `written` bytes are initialised. They are runs of `text` between ASCII characters,
    // and the start of a character that was cut in two is left out.
    unsafe { out.set_len(out.len() + written - (read - whole)) };
    whole
}

/// Returns the bytes read and written. Blocks follow each other at a fixed step, so that none waits
/// for the one before it, and at each escape the rest of its block is copied again.
#[inline(always)]
fn copy_blocks(input: &[u8], room: &mut [MaybeUninit<u8>]) -> (usize, usize) {
    let (mut read, mut written) = (0, 0);
    while let (Some(bytes), Some(place)) =
        (input[read..].first_chunk::<REACH>(), room[written..].first_chunk_mut::<REACH>())
    {
        place[..BLOCK].write_copy_of_slice(&bytes[..BLOCK]);
        let (mut stops, mut dropped) = (stops(bytes), 0);
        while stops != 0 {
            let at = stops.trailing_zeros() as usize;
            let (to, escaped) = ((at - dropped) % BLOCK, bytes[at + 1]);
            if !((bytes[at] == b'\\') & ((escaped == b'n') | (escaped == b'"'))) {
                return (read + at, written + to);
            }
            place[to].write(select_unpredictable(escaped > b'"', b'\n', escaped));
            if at == BLOCK - 1 {
                read += 1;
                break;
            }
            place[to + 1..][..BLOCK].write_copy_of_slice(&bytes[at + 2..][..BLOCK]);
            dropped += 1;
            stops &= !(3 << at);
        }
        (read, written) = (read + BLOCK, written + BLOCK - dropped);
    }
    (read, written)
}

/// A bit for each quote and backslash of the first block.
#[inline(always)]
fn stops(bytes: &[u8; REACH]) -> u64 {
    #[inline(always)]
    fn part(bytes: &[u8; REACH], at: usize) -> u64 {
        let part = u8x16::from_array(bytes.as_chunks().0[at]);
        let found = part.simd_eq(u8x16::splat(b'"')) | part.simd_eq(u8x16::splat(b'\\'));
        u64::from(found.to_bitmask()) << (16 * at)
    }
    // Whether the compiler unrolls a loop here depends on how it happens to split the crate.
    part(bytes, 0) | part(bytes, 1) | part(bytes, 2) | part(bytes, 3)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Config::default() })]

        #[test]
        fn what_is_taken_is_unescaped_and_holds_no_stop(
            text in r#"([a-z]{0,3}(\\n|\\"){0,4}|[mné猫]{0,40}){0,30}(\\\\|"|\\t)?[n"\\]{0,140}"#,
        ) {
            let mut out = String::with_capacity(text.len() + REACH);
            let taken = copy_ordinary(&text, &mut out);
            let expected: String = serde_json::from_str(&format!("\"{}\"", &text[..taken])).unwrap();
            prop_assert_eq!(out, expected);
            let rest = &text[taken..];
            let is_usual = rest.starts_with("\\n") || rest.starts_with("\\\"");
            prop_assert!(rest.len() < REACH + 3 || rest.starts_with(['"', '\\']) && !is_usual);
        }
    }
}
