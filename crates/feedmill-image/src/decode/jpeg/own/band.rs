//! Decodes one block's share of a progressive scan of AC coefficients.
//!
//! A scan that refines gives one more bit to each coefficient that is not 0, between its codes for
//! those that stop being 0. The library walks the block for that, with a branch at each coefficient.
//! Here a mask of the block says how many such bits follow a code, and they are all added at once.

use std::arch::x86_64::*;
use std::ops::Range;

use super::huffman::{AHEAD, Code, starting_with};
use super::stream::{UnitBits, value};

/// What a code says.
#[derive(Clone, Copy, Default)]
#[repr(align(4))]
struct Symbol {
    /// The bits of code and value together.
    bits: u8,
    /// The zeros before the coefficient, and the bits of its value.
    zeros: u8,
    size: u8,
    /// Whether it ends the block instead. Then `zeros` bits count the blocks that it ends too.
    is_end: bool,
}

impl Symbol {
    #[inline(always)]
    fn new(length: u32, symbol: u8) -> Symbol {
        let (zeros, size) = (symbol >> 4, symbol & 15);
        Symbol { bits: length as u8 + size, zeros, size, is_end: size == 0 && zeros < 15 }
    }
}

/// The coefficients of a scan, and its code.
pub(super) struct Band {
    positions: Range<u32>,
    /// The lowest bit that the scan gives.
    shift: usize,
    /// By the next bits. A symbol of no bits stands for a longer code.
    symbols: [Symbol; 1 << AHEAD],
    code: Code,
}

impl Band {
    /// `None` if a value could overflow.
    pub fn new(positions: Range<usize>, shift: usize, table: &[u8]) -> Option<Band> {
        let (mut symbols, mut largest) = ([Symbol::default(); 1 << AHEAD], 0);
        let code = Code::new(table, |code, length, symbol| {
            largest = largest.max(usize::from(symbol & 15));
            if length <= AHEAD {
                symbols[starting_with(code, length, AHEAD)].fill(Symbol::new(length, symbol));
            }
        })?;
        let positions = positions.start as u32..positions.end as u32;
        (largest + shift <= 15).then_some(Band { positions, shift, symbols, code })
    }

    /// Takes a code, and gives its symbol and its value.
    #[inline(always)]
    fn next(&self, bits: &mut UnitBits) -> Option<(Symbol, i16)> {
        let next = bits.peek();
        let mut symbol = self.symbols[(next >> (64 - AHEAD)) as usize];
        if symbol.bits == 0 {
            let (length, found) = self.code.find(next)?;
            symbol = Symbol::new(length, found);
        }
        bits.skip(symbol.bits.into());
        Some((symbol, value(next, symbol.bits.into(), symbol.size.into()) << self.shift))
    }

    /// Decodes the first bits of a block. `empty` counts the blocks to come that have no codes.
    #[inline(always)]
    pub fn start(
        &self,
        bits: &mut UnitBits,
        empty: &mut u64,
        block: &mut [i16; 64],
        nonzero: &mut u64,
    ) -> Option<()> {
        if *empty > 0 {
            *empty -= 1;
            return Some(());
        }
        let (mut position, mut new) = (self.positions.start, 0);
        while position < self.positions.end {
            let (symbol, value) = self.next(bits)?;
            if symbol.is_end {
                *empty = (1 << symbol.zeros) + bits.read(symbol.zeros.into()) - 1;
                break;
            }
            position += u32::from(symbol.zeros);
            if position >= self.positions.end {
                return None;
            }
            block[position as usize % 64] = value;
            new |= u64::from(value != 0) << position;
            position += 1;
        }
        *nonzero |= new;
        Some(())
    }

    /// As [`Band::start`], for one more bit.
    ///
    /// # Safety
    /// The processor has AVX2 and BMI2.
    #[inline(always)]
    pub unsafe fn refine(
        &self,
        bits: &mut UnitBits,
        empty: &mut u64,
        block: &mut [i16; 64],
        nonzero: &mut u64,
    ) -> Option<()> {
        let Range { start: mut position, end } = self.positions;
        let band = (u64::MAX << position) & (u64::MAX >> (64 - end));
        let (old, mut zeros) = (band & *nonzero, band & !*nonzero);
        // The further bit of each old coefficient so far, with the latest lowest.
        let (mut further, mut new) = (0, 0);
        while *empty == 0 && position < end {
            let (symbol, value) = self.next(bits)?;
            if symbol.is_end {
                *empty = (1 << symbol.zeros) + bits.read(symbol.zeros.into());
                break;
            }
            // SAFETY: the caller vouches for the instruction.
            let place = unsafe { _pdep_u64(1 << symbol.zeros, zeros) };
            if place == 0 || symbol.size > 1 {
                return None;
            }
            let at = place.trailing_zeros();
            let passed = at - position - u32::from(symbol.zeros);
            further = further << passed | bits.read(passed);
            block[at as usize] = value;
            new |= u64::from(symbol.size) << at;
            (position, zeros) = (at + 1, zeros & !(place ^ (place - 1)));
        }
        if *empty > 0 {
            let left = (old >> position).count_ones();
            further = further << left | bits.read(left);
            *empty -= 1;
        }
        *nonzero |= new;
        if further != 0 {
            let in_order = further.reverse_bits() >> (64 - old.count_ones());
            // SAFETY: the caller vouches for the instructions.
            unsafe { grow(block, _pdep_u64(in_order, old), 1 << self.shift) };
        }
        Some(())
    }
}

/// Moves the coefficients that have a bit in `which` further from 0 by `step`.
#[inline]
#[target_feature(enable = "avx2")]
fn grow(block: &mut [i16; 64], which: u64, step: i16) {
    let each = _mm256_set_epi64x(
        0x8000_4000_2000_1000_u64 as i64,
        0x0800_0400_0200_0100,
        0x0080_0040_0020_0010,
        0x0008_0004_0002_0001,
    );
    for (at, values) in block.as_chunks_mut::<16>().0.iter_mut().enumerate() {
        let bits = _mm256_and_si256(_mm256_set1_epi16((which >> (16 * at)) as i16), each);
        let steps = _mm256_and_si256(_mm256_cmpeq_epi16(bits, each), _mm256_set1_epi16(step));
        // SAFETY: it reads and writes exactly the array.
        unsafe {
            let before = _mm256_loadu_si256(values.as_ptr().cast());
            let after = _mm256_add_epi16(before, _mm256_sign_epi16(steps, before));
            _mm256_storeu_si256(values.as_mut_ptr().cast(), after);
        }
    }
}
