//! Steps through JSON, and passes over what is not wanted at the speed of a vector scan.
//!
//! Three quarters of a Textract response are polygons, confidences, tables and forms. A value that
//! is passed over is checked only for closing its strings and its own kind of bracket.

use feedmill_core::{Error, Result};
use wide::u8x16;

use crate::format::damage;

/// A place in a file. It never lies past the end.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    file: &'a [u8],
    at: usize,
}

/// What lies between a string's quotes.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a> {
    pub bytes: &'a [u8],
    pub escaped: bool,
}

#[inline(always)]
fn equal(block: u8x16, byte: u8) -> u8x16 {
    block.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn at_most(block: u8x16, byte: u8) -> u8x16 {
    block.min(u8x16::splat(byte)).simd_eq(block)
}

impl<'a> Cursor<'a> {
    pub fn new(file: &'a [u8]) -> Cursor<'a> {
        Cursor { file, at: 0 }
    }

    #[cold]
    pub fn fault(self, cause: impl std::fmt::Display) -> Error {
        damage(self.file, self.at, cause)
    }

    #[cold]
    fn cut_off(self) -> Error {
        damage(self.file, self.file.len(), "the JSON is cut off")
    }

    #[cold]
    pub fn expected(self, what: &str) -> Error {
        match self.at < self.file.len() {
            true => self.fault(format_args!("the JSON should have {what}")),
            false => self.cut_off(),
        }
    }

    /// The 16 bytes at `at`. Past the end they are a byte that means nothing in JSON.
    #[inline(always)]
    fn block(&self, at: usize) -> u8x16 {
        #[cold]
        fn padded(rest: &[u8]) -> [u8; 16] {
            std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'~'))
        }
        let rest = self.file.get(at..).unwrap_or_default();
        u8x16::from_array(rest.first_chunk().copied().unwrap_or_else(|| padded(rest)))
    }

    /// The next byte that is no white space, which is not taken; 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        match self.file.get(self.at..self.at + 2) {
            Some(&[byte, _]) if byte > b' ' => return byte,
            Some(&[_, byte]) if byte > b' ' => {
                self.at += 1;
                return byte;
            }
            _ => {}
        }
        loop {
            let spaces = at_most(self.block(self.at), b' ').to_bitmask().trailing_ones() as usize;
            self.at += spaces;
            if spaces < 16 {
                return self.file.get(self.at).copied().unwrap_or(0);
            }
        }
    }

    /// Takes `byte` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        // Rust 1.95 miscompiles `at += usize::from(found)` here when it optimises: the step is lost.
        if self.peek() != byte {
            return false;
        }
        self.at += 1;
        true
    }

    /// Takes `null` if it comes next. The service writes it for whatever does not apply.
    #[inline(always)]
    pub fn null(&mut self) -> bool {
        self.peek() == b'n' && self.literal("null")
    }

    /// Enters an object or an array, and says whether it has a first member. Null has none.
    #[inline(always)]
    pub fn enter(&mut self, open: u8) -> Result<bool> {
        if self.eat(open) {
            Ok(!self.eat(open + 2))
        } else if self.null() {
            Ok(false)
        } else {
            Err(self.expected(if open == b'{' { "an object" } else { "an array" }))
        }
    }

    /// After a member, says whether another follows, or else takes `close`.
    #[inline(always)]
    pub fn more(&mut self, close: u8) -> Result<bool> {
        match self.peek() {
            byte if byte == b',' || byte == close => {
                self.at += 1;
                Ok(byte == b',')
            }
            _ => Err(self.expected(if close == b'}' { "`,` or `}`" } else { "`,` or `]`" })),
        }
    }

    /// Takes a key and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> Result<&'a [u8]> {
        let key = self.string()?.bytes;
        if self.eat(b':') { Ok(key) } else { Err(self.expected("`:`")) }
    }

    /// Takes `text` if it comes next. The step is a constant, so the processor can run ahead on its
    /// guess, where the end of a scan would keep it waiting.
    #[inline(always)]
    pub fn literal(&mut self, text: &str) -> bool {
        if self.file.get(self.at..self.at + text.len()) != Some(text.as_bytes()) {
            return false;
        }
        self.at += text.len();
        true
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<Raw<'a>> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        let (start, mut at, mut escaped) = (self.at, self.at, false);
        while at < self.file.len() {
            let block = self.block(at);
            let stops = (equal(block, b'"') | equal(block, b'\\')).to_bitmask();
            if stops == 0 {
                at += 16;
                continue;
            }
            at += stops.trailing_zeros() as usize;
            if self.file[at] == b'"' {
                self.at = at + 1;
                return Ok(Raw { bytes: &self.file[start..at], escaped });
            }
            (at, escaped) = (at + 2, true);
        }
        Err(self.cut_off())
    }

    /// Takes a string that is most likely a UUID. As with [`Cursor::literal`], the step is constant.
    #[inline(always)]
    pub fn id(&mut self) -> Result<&'a [u8]> {
        self.peek();
        if let Some(text @ [b'"', .., b'"']) = self.file[self.at..].first_chunk::<38>() {
            let stops = [1, 17, 21].map(|at| {
                let block = u8x16::from_array(*text[at..].first_chunk().unwrap_or(&[0; 16]));
                equal(block, b'"') | equal(block, b'\\')
            });
            if (stops[0] | stops[1] | stops[2]).to_bitmask() == 0 {
                self.at += text.len();
                return Ok(&text[1..37]);
            }
        }
        Ok(self.string()?.bytes)
    }

    /// Takes a number, or whatever else is written without quotes or brackets.
    #[inline(always)]
    pub fn bare(&mut self) -> Result<&'a [u8]> {
        self.peek();
        let start = self.at;
        while self.at < self.file.len() {
            let block = self.block(self.at);
            // White space, quotes and the comma lie below the minus sign, and so does the plus.
            let low = at_most(block, b',') & !equal(block, b'+');
            let stops = (low | equal(block | u8x16::splat(0x20), b'}')).to_bitmask();
            self.at = self.file.len().min(self.at + (stops | 1 << 16).trailing_zeros() as usize);
            if stops != 0 {
                break;
            }
        }
        if self.at == start {
            Err(self.expected("a value"))
        } else {
            Ok(&self.file[start..self.at])
        }
    }

    /// Takes `0.` and at least eight digits, if nothing else makes up the next number, and gives
    /// the first eight.
    #[inline(always)]
    pub fn fraction(&mut self) -> Option<(&'a [u8], u32)> {
        self.peek();
        let text: &[u8; 35] = self.file.get(self.at..)?.first_chunk()?;
        let digits = |at: usize| {
            let block = u8x16::from_array(*text[at..].first_chunk().unwrap_or(&[0; 16]));
            at_most(block - u8x16::splat(b'0'), 9).to_bitmask()
        };
        let length = (digits(2) | digits(18) << 16).trailing_ones() as usize;
        if !text.starts_with(b"0.") || !(8..32).contains(&length) || text[2 + length] | 0x20 == b'e'
        {
            return None;
        }
        self.at += 2 + length;
        let mut value = u64::from_le_bytes(*text[2..].first_chunk()?) & 0x0f0f_0f0f_0f0f_0f0f;
        value = (value * 10 + (value >> 8)) & 0x00ff_00ff_00ff_00ff;
        value = (value * 100 + (value >> 16)) & 0x0000_ffff_0000_ffff;
        Some((&text[..2 + length], (value as u32) * 10_000 + (value >> 32) as u32))
    }

    /// Passes over a value.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<()> {
        match self.peek() {
            b'"' => self.string().map(drop),
            open @ (b'{' | b'[') => {
                self.at += 1;
                self.leave(open)
            }
            _ => self.bare().map(drop),
        }
    }

    /// Passes over the rest of the object or array that was entered with `open`.
    #[inline(always)]
    pub fn leave(&mut self, open: u8) -> Result<()> {
        self.at = end_of(self.file, self.at, open).ok_or_else(|| self.cut_off())?;
        Ok(())
    }
}

/// The place after the bracket that closes an `open` from before `at`.
fn end_of(file: &[u8], mut at: usize, open: u8) -> Option<usize> {
    // Only the parity of the quotes matters, and only at a bracket, so their masks are summed.
    let (close, mut depth, mut quotes) = (open + 2, 1usize, 0u32);
    while let Some(bytes) = file[at..].first_chunk::<32>() {
        let halves = [0, 1].map(|half| u8x16::from_array(bytes.as_chunks().0[half]));
        let mask = |[low, high]: [u8x16; 2]| low.to_bitmask() | high.to_bitmask() << 16;
        let stop = |half| equal(half, open) | equal(half, close) | equal(half, b'\\');
        let (mut stops, here) = (mask(halves.map(stop)), mask(halves.map(|h| equal(h, b'"'))));
        while stops != 0 {
            let offset = stops.trailing_zeros() as usize;
            let quoted = (quotes ^ here & (stops ^ (stops - 1))).count_ones() % 2 == 1;
            match bytes[offset] {
                b'\\' => return end_by_bytes(file, at + offset, open, depth, quoted),
                _ if quoted => {}
                byte if byte == open => depth += 1,
                _ if depth == 1 => return Some(at + offset + 1),
                _ => depth -= 1,
            }
            stops &= stops - 1;
        }
        (quotes, at) = (quotes ^ here, at + 32);
    }
    end_by_bytes(file, at, open, depth, quotes.count_ones() % 2 == 1)
}

#[cold]
fn end_by_bytes(
    file: &[u8],
    mut at: usize,
    open: u8,
    mut depth: usize,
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

impl<'a> Raw<'a> {
    /// The text, with U+FFFD for each lone surrogate; `None` for bad UTF-8 or a bad escape.
    #[inline]
    pub fn text(self) -> Option<std::borrow::Cow<'a, str>> {
        let text = str::from_utf8(self.bytes).ok()?;
        if !self.escaped {
            return Some(text.into());
        }
        let (mut letters, mut units) = (text.chars(), Vec::new());
        while let Some(letter) = letters.next() {
            if letter != '\\' {
                units.extend_from_slice(letter.encode_utf16(&mut [0; 2]));
                continue;
            }
            units.push(match letters.next()? {
                'u' => (0..4)
                    .try_fold(0, |unit, _| Some(unit * 16 + letters.next()?.to_digit(16)?))?
                    as u16,
                other => b"\"\\/\x08\x0c\n\r\t"["\"\\/bfnrt".find(other)?].into(),
            });
        }
        Some(String::from_utf16_lossy(&units).into())
    }
}
