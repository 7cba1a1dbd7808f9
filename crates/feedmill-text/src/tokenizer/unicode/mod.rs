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
/// May be changed, moved or joined to the character before it by NFKC.
pub const NOT_NFKC: u16 = 1 << 13;
/// In no table here: a split pattern with classes of its own treats the character in its own way.
pub const APART: u16 = 1 << 15;

/// The flags of the first plane, where nearly all text lies, by code point.
static FIRST_PLANE: LazyLock<Vec<u16>> = LazyLock::new(|| {
    let mut plane = Vec::with_capacity(0x10000);
    for run in tables::FLAGS.windows(2) {
        plane.resize(run[1].0.min(0x10000) as usize, run[0].1);
    }
    plane
});

/// Tells the common characters apart by their UTF-8, which need not be decoded.
///
/// The first two bytes choose an entry, and the third a bit in it. A character of two bytes has all
/// the bits of its entry, so whatever follows it will do.
pub struct ByLead([[u64; 2]; 4096]);

impl ByLead {
    pub fn new(flags: impl Fn(char) -> u16) -> Box<ByLead> {
        let mut table = Box::new(ByLead([[0, u64::MAX]; 4096]));
        for c in '\u{80}'..='\u{FFFF}' {
            let (mut bytes, flags) = ([0; 3], flags(c));
            let is_short = c.encode_utf8(&mut bytes).len() == 2;
            let bits = if is_short { u64::MAX } else { 1 << (bytes[2] % 64) };
            if flags & (NUMBER | DIGIT | SPACE) == 0 {
                let [letter, rare] = &mut table.0[ByLead::entry(bytes[0], bytes[1])];
                *letter |= if flags & (LETTER | APART) != 0 { bits } else { 0 };
                *rare &= if flags & APART != 0 { u64::MAX } else { !bits };
            }
        }
        table
    }

    #[inline(always)]
    fn entry(first: u8, second: u8) -> usize {
        usize::from(first % 64) * 64 + usize::from(second % 64)
    }

    /// For the character that is not ASCII and starts with `bytes`: 1 if it is a plain letter, and
    /// 1 if only [`flags`] can tell, as for numbers, spaces and characters of four bytes. Both are
    /// 1 for one that is [`APART`].
    #[inline(always)]
    pub fn get(&self, [first, second, third]: [u8; 3]) -> [u64; 2] {
        self.0[Self::entry(first, second)].map(|bits| bits >> (third % 64) & 1)
    }
}

#[inline]
pub fn by_lead() -> &'static ByLead {
    static TABLE: LazyLock<Box<ByLead>> = LazyLock::new(|| ByLead::new(flags));
    &TABLE
}

/// Builds the tables now. A child that is forked while a worker builds one would wait for it for ever.
pub fn prepare() {
    by_lead();
}

/// The value of the last run that starts at `c` or before it.
pub fn run_of<T: Copy>(runs: &[(u32, T)], c: char) -> T {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_by_lead_agrees_with_the_flags() {
        for c in '\u{80}'..=char::MAX {
            let is_rare = c.len_utf8() == 4 || is(c, NUMBER | DIGIT | SPACE);
            let expected = [!is_rare && is(c, LETTER), is_rare].map(u64::from);
            for next in [0, b'a', 0xFF] {
                let mut bytes = [next; 4];
                c.encode_utf8(&mut bytes);
                assert_eq!(by_lead().get([bytes[0], bytes[1], bytes[2]]), expected, "{c:?}");
            }
        }
    }
}
