//! Fails if the optimiser drops a comparison whose result is both added and branched on, as that of
//! Rust 1.95.0 does: <https://github.com/rust-lang/rust/issues/158206>. `scripts/wheel` runs it.

use std::hint::black_box;
use std::process::ExitCode;

#[inline(always)]
fn take_one(taken: &mut usize, byte: u8) -> bool {
    let found = byte == 1;
    *taken += usize::from(found);
    found
}

#[inline(never)]
fn count_ones(byte: u8) -> usize {
    let mut taken = 0;
    if take_one(&mut taken, byte) { taken } else { 0 }
}

fn main() -> ExitCode {
    if count_ones(black_box(1)) == 1 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
