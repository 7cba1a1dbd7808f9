//! Character properties exactly as Hugging Face `tokenizers` sees them.
//!
//! `generate.py` makes the tables, and says why they do not come from Unicode's own data.

mod tables;

use std::sync::LazyLock;

/// Matches `\p{L}`.
pub const LETTER: u16 = 1 << 0;
/// Matches `\p{N}`.
pub const NUMBER: u16 = 1 << 1;
/// Matches `\s`.
pub const SPACE: u16 = 1 << 2;
/// Split off by the `Digits` pre-tokenizer.
pub const DIGIT: u16 = 1 << 3;
/// A word of its own for BERT.
pub const PUNCTUATION: u16 = 1 << 4;
/// Removed when BERT cleans a text.
pub const CONTROL: u16 = 1 << 5;
/// An ideograph, which BERT puts between spaces.
pub const IDEOGRAPH: u16 = 1 << 6;
/// Removed when BERT strips accents.
pub const ACCENT: u16 = 1 << 7;
/// Removed by the `StripAccents` normalizer.
pub const MARK: u16 = 1 << 8;
/// Changed by lowercasing.
pub const CAPITAL: u16 = 1 << 9;
/// May be changed or moved by NFD.
pub const NOT_NFD: u16 = 1 << 10;
/// May be changed or moved by NFKD.
pub const NOT_NFKD: u16 = 1 << 11;
/// May be changed, moved or joined to the character before it by NFC.
pub const NOT_NFC: u16 = 1 << 12;
/// The same for NFKC.
pub const NOT_NFKC: u16 = 1 << 13;

/// The flags of the first plane, where nearly all text lies, by code point.
static FIRST_PLANE: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let mut plane = Vec::with_capacity(0x10000);
    for run in tables::FLAGS.windows(2) {
        plane.resize(run[1].0.min(0x10000) as usize, run[0].1);
    }
    plane
});

fn run_of<T: Copy>(runs: &[(u32, T)], c: char) -> T {
    runs[runs.partition_point(|run| run.0 <= c as u32) - 1].1
}

/// All of a character's flags.
#[inline]
pub fn flags(c: char) -> u16 {
    FIRST_PLANE.get(c as usize).copied().unwrap_or_else(|| run_of(tables::FLAGS, c))
}

/// Whether a character has any of the flags in `wanted`.
#[inline]
pub fn is(c: char, wanted: u16) -> bool {
    flags(c) & wanted != 0
}

/// Appends the lower case of a character that has the [`CAPITAL`] flag.
pub fn push_lowercase(capital: char, out: &mut String) {
    let shift = run_of(tables::LOWERCASE, capital);
    out.extend(char::from_u32((capital as u32).wrapping_add_signed(shift)));
    if capital == 'İ' {
        out.push('\u{307}');
    }
}
