//! Tests on 64 bytes at a time, for any CPU.

use wide::u8x16;

/// All ones in each byte that is in `low..=high`.
#[inline(always)]
pub fn within(bytes: u8x16, low: u8, high: u8) -> u8x16 {
    let above = bytes - u8x16::splat(low);
    above.min(u8x16::splat(high - low)).simd_eq(above)
}

/// A bit for each byte of `block`: the top bit of what `test` makes of it.
#[inline(always)]
pub fn bits(block: &[u8; 64], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let parts = block.as_chunks::<16>().0.iter().enumerate();
    parts.fold(0, |all, (at, part)| {
        all | u64::from(test(u8x16::from_array(*part)).to_bitmask()) << (16 * at)
    })
}
