//! Finds where an object or an array ends, without reading what it holds.

use super::simd::{Portable, Simd, Vector, bytes_at};

/// A bit for each of 64 bytes that passes a test of [`Simd`].
macro_rules! both {
    ($simd:ident.$test:ident($pair:ident, $($byte:expr),+)) => {{
        let halves: &[Vector] = $pair.as_chunks().0;
        u64::from($simd.$test(&halves[0], $($byte),+))
            | u64::from($simd.$test(&halves[1], $($byte),+)) << 32
    }};
}

/// The place after the bracket that closes an `open` from before `at`.
#[inline(always)]
pub fn end_of(simd: impl Simd, file: &[u8], at: usize, open: u8) -> Option<usize> {
    if open == b'['
        && let Some(end) = end_of_flat_array(simd, file, at)
    {
        return Some(end);
    }
    end_of_any(file, at, open)
}

/// The end of an array that, like a polygon, holds no other array and no escape.
#[inline(always)]
fn end_of_flat_array(simd: impl Simd, file: &[u8], mut at: usize) -> Option<usize> {
    // Only the parity of the quotes matters, and only at the end, so their masks are summed.
    let mut quotes = 0;
    let pair = loop {
        let pair = bytes_at::<64>(file, at)?;
        let [low, high]: [&Vector; 2] = [pair.first_chunk()?, pair.last_chunk()?];
        if simd.between(low, b'[', b']') | simd.between(high, b'[', b']') != 0 {
            break pair;
        }
        (quotes, at) = (quotes ^ (simd.equal(low, b'"') ^ simd.equal(high, b'"')), at + 64);
    };
    let stops = both!(simd.between(pair, b'[', b']'));
    let quotes = u64::from(quotes) ^ both!(simd.equal(pair, b'"')) & (stops ^ (stops - 1));
    let first = stops.trailing_zeros() as usize;
    (*pair.get(first)? == b']' && quotes.count_ones().is_multiple_of(2)).then_some(at + first + 1)
}

/// The end of any object or array. It is not inlined, so that its loop has all the registers.
#[inline(never)]
fn end_of_any(file: &[u8], at: usize, open: u8) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    if let Some(simd) = super::simd::Avx2::detect() {
        return simd.run(
            #[inline(always)]
            move || end_by_depth(simd, file, at, open),
        );
    }
    end_by_depth(Portable, file, at, open)
}

#[inline(always)]
fn end_by_depth(simd: impl Simd, file: &[u8], mut at: usize, open: u8) -> Option<usize> {
    // `quoted` is all ones inside a string.
    let (mut quoted, mut depth) = (0u64, 1);
    while let Some(pair) = bytes_at::<64>(file, at)
        && both!(simd.equal(pair, b'\\')) == 0
    {
        let strings = simd.odd_so_far(both!(simd.equal(pair, b'"'))) ^ quoted;
        let opens = both!(simd.equal(pair, open)) & !strings;
        let closes = both!(simd.equal(pair, open + 2)) & !strings;
        // A carry runs from each opening bracket to the next of either kind. One that closes there
        // cannot be the end, and without those the branch is seldom taken in vain.
        let mut ends = closes & !(!(opens | closes)).wrapping_add(opens << 1);
        let count = |bits: u64| u64::from(bits.count_ones());
        if count(ends) >= depth {
            while ends != 0 {
                let so_far = ends ^ (ends - 1);
                if depth + count(opens & so_far) == count(closes & so_far) {
                    return Some(at + ends.trailing_zeros() as usize + 1);
                }
                ends &= ends - 1;
            }
        }
        depth = depth + count(opens) - count(closes);
        (quoted, at) = ((strings >> 63).wrapping_neg(), at + 64);
    }
    end_by_bytes(file, at, open, depth, quoted != 0)
}

#[cold]
fn end_by_bytes(
    file: &[u8],
    mut at: usize,
    open: u8,
    mut depth: u64,
    mut quoted: bool,
) -> Option<usize> {
    while depth > 0 {
        match *file.get(at)? {
            b'\\' => at += 1,
            b'"' => quoted = !quoted,
            byte if !quoted && byte == open => depth += 1,
            byte if !quoted && byte == open + 2 => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    Some(at)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn vectors_find_the_end_that_single_bytes_do(
            text in r#"([a é]{0,30}[\[\]{}"]{1,3}){0,30}\\?[a"\]}]{0,90}"#,
            open in prop::sample::select(&b"[{"[..]),
        ) {
            let file = text.as_bytes();
            let end = end_by_bytes(file, 0, open, 1, false);
            prop_assert_eq!(end_by_depth(Portable, file, 0, open), end);
            prop_assert_eq!(end_of(Portable, file, 0, open), end);
            #[cfg(target_arch = "x86_64")]
            if let Some(simd) = super::super::simd::Avx2::detect() {
                prop_assert_eq!(end_of(simd, file, 0, open), end);
            }
        }
    }
}
