//! Steps through JSON, and passes over what is not wanted at the speed of a vector scan.
//!
//! Three quarters of a Textract response are polygons, confidences, tables and forms. A value that
//! is passed over is checked only for closing its strings and its own kind of bracket.

use std::borrow::Cow;

use feedmill_core::Error;

use super::brackets::end_of;
use super::simd::{Portable, Simd, Vector, bytes_at};
use crate::parsing::error_at;

/// A place in a file. It never lies past the end.
#[derive(Clone, Copy)]
pub struct JsonCursor<'a, L = Portable> {
    pub file: &'a [u8],
    pub at: usize,
    pub simd: L,
}

/// A place where the JSON should have something else. Unlike an [`Error`], it costs nothing to make.
pub struct Unexpected<'a>(JsonCursor<'a>, &'static str);

pub type JsonResult<'a, T> = std::result::Result<T, Unexpected<'a>>;

impl From<Unexpected<'_>> for Error {
    #[cold]
    fn from(Unexpected(place, expected): Unexpected) -> Error {
        match place.at < place.file.len() {
            true => place.fault(format_args!("the JSON should have {expected}")),
            false => place.fault("the JSON is cut off"),
        }
    }
}

/// What lies between a string's quotes.
#[derive(Clone, Copy, Default)]
pub struct RawString<'a> {
    bytes: &'a [u8],
    /// The vector that starts with `bytes`, if they fit in one and are ASCII without escapes.
    plain: Option<&'a Vector>,
}

/// Up to 64 bytes that the JSON is expected to hold next.
#[derive(Default)]
#[repr(align(32))]
pub struct ExpectedText {
    halves: [Vector; 2],
    /// All ones for each byte of `halves` that counts.
    masks: [Vector; 2],
    length: usize,
}

impl ExpectedText {
    pub const MOST: usize = 64;

    pub fn new(bytes: &[u8]) -> Option<ExpectedText> {
        let mut text = ExpectedText { length: bytes.len(), ..ExpectedText::default() };
        text.halves.as_flattened_mut().get_mut(..bytes.len())?.copy_from_slice(bytes);
        text.masks.as_flattened_mut()[..bytes.len()].fill(u8::MAX);
        Some(text)
    }
}

/// Runs the body for each key of the object at the cursor. The body must take the value.
macro_rules! members {
    ($json:ident, $key:ident => $body:expr) => {
        let mut more = $json.enter(b'{')?;
        while more {
            let $key = $json.key()?;
            $body;
            more = $json.more(b'}')?;
        }
    };
}

/// Runs the body for each item of the array at the cursor. The body must take the item.
macro_rules! items {
    ($json:ident => $body:expr) => {
        let mut more = $json.enter(b'[')?;
        while more {
            $body;
            more = $json.more(b']')?;
        }
    };
}

pub(super) use {items, members};

impl<'a> JsonCursor<'a> {
    pub fn new(file: &'a [u8]) -> JsonCursor<'a> {
        JsonCursor { file, at: 0, simd: Portable }
    }

    #[cold]
    pub fn fault(self, cause: impl std::fmt::Display) -> Error {
        error_at(self.file, self.at, cause)
    }
}

impl<'a, L: Simd> JsonCursor<'a, L> {
    /// The same place, read with other instructions.
    #[inline(always)]
    pub fn with<M>(self, simd: M) -> JsonCursor<'a, M> {
        JsonCursor { file: self.file, at: self.at, simd }
    }

    #[inline(always)]
    fn cut_off(self) -> Unexpected<'a> {
        JsonCursor { at: self.file.len(), ..self }.expected("more")
    }

    #[inline(always)]
    pub fn expected(self, what: &'static str) -> Unexpected<'a> {
        Unexpected(self.with(Portable), what)
    }

    /// The bytes at `at`. Past the end they are a byte that means nothing in JSON.
    #[inline(always)]
    fn vector(&self, at: usize) -> Vector {
        #[cold]
        fn padded(rest: &[u8]) -> Vector {
            std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'~'))
        }
        let rest = || self.file.get(at..).unwrap_or_default();
        bytes_at(self.file, at).copied().unwrap_or_else(|| padded(rest()))
    }

    /// Runs `take`, for something rare, in a call of its own, so that the caller's loop stays small.
    #[inline(always)]
    pub fn out_of_line<T>(
        &mut self,
        take: impl FnOnce(&mut JsonCursor<'a>) -> JsonResult<'a, T>,
    ) -> JsonResult<'a, T> {
        #[cold]
        #[inline(never)]
        fn call<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        let mut rest = self.with(Portable);
        let taken = call(|| take(&mut rest))?;
        self.at = rest.at;
        Ok(taken)
    }

    /// The next `N` bytes, if there are so many.
    #[inline(always)]
    fn ahead<const N: usize>(&self) -> Option<&'a [u8; N]> {
        bytes_at(self.file, self.at)
    }

    /// The next byte that is no white space, which is not taken; 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        match self.ahead() {
            Some(&[byte, _]) if byte > b' ' => return byte,
            Some(&[_, byte]) if byte > b' ' => {
                self.at += 1;
                return byte;
            }
            _ => {}
        }
        while let Some(vector) = self.ahead() {
            let spaces = self.simd.between(vector, 0, b' ').trailing_ones() as usize;
            self.at += spaces;
            if let Some(&byte) = vector.get(spaces) {
                return byte;
            }
        }
        while self.file.get(self.at).is_some_and(|&byte| byte <= b' ') {
            self.at += 1;
        }
        self.file.get(self.at).copied().unwrap_or(0)
    }

    /// Takes `byte` if it comes next.
    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        // This branches first, since Rust before 1.96.1 miscompiles `at += usize::from(found)`.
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
    pub fn enter(&mut self, open: u8) -> JsonResult<'a, bool> {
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
    pub fn more(&mut self, close: u8) -> JsonResult<'a, bool> {
        let more = match self.peek() {
            b',' => true,
            byte if byte == close => false,
            _ => {
                return Err(self.expected(if close == b'}' { "`,` or `}`" } else { "`,` or `]`" }));
            }
        };
        self.at += 1;
        Ok(more)
    }

    /// Takes a key and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> JsonResult<'a, &'a [u8]> {
        let key = self.string()?.bytes;
        if self.eat(b':') { Ok(key) } else { Err(self.expected("`:`")) }
    }

    /// Takes `text` if it comes next.
    #[inline(always)]
    pub fn literal(&mut self, text: &str) -> bool {
        if self.file.get(self.at..self.at + text.len()) != Some(text.as_bytes()) {
            return false;
        }
        self.at += text.len();
        true
    }

    /// Takes `text` if it comes next. The step is known beforehand, so the processor can run ahead,
    /// where the end of a scan would keep it waiting.
    #[inline(always)]
    pub fn repeats(&mut self, text: &ExpectedText) -> Option<()> {
        let halves = self.ahead::<{ ExpectedText::MOST }>()?.as_chunks().0;
        if !self.simd.same_under(halves, &text.halves, &text.masks) {
            return None;
        }
        self.at += text.length;
        Some(())
    }

    /// Takes from 1 to 31 digits and points.
    #[inline(always)]
    pub fn digits(&mut self) -> Option<()> {
        let length = self.simd.between(self.ahead()?, b'.', b'9').trailing_ones() as usize;
        self.at += length;
        (1..32).contains(&length).then_some(())
    }

    #[inline(always)]
    pub fn string(&mut self) -> JsonResult<'a, RawString<'a>> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        self.rest_of_string()
    }

    /// As [`JsonCursor::string`], after the first quote.
    #[inline(always)]
    pub fn rest_of_string(&mut self) -> JsonResult<'a, RawString<'a>> {
        if let Some(vector) = self.ahead() {
            let stops = self.string_stops(vector) | !self.simd.between(vector, b' ', 0x7f);
            let length = stops.trailing_zeros() as usize;
            if vector.get(length) == Some(&b'"') {
                self.at += length + 1;
                return Ok(RawString { bytes: &vector[..length], plain: Some(vector) });
            }
        }
        Ok(RawString { bytes: self.rest_of_any_string()?, plain: None })
    }

    #[inline(always)]
    fn rest_of_any_string(&mut self) -> JsonResult<'a, &'a [u8]> {
        let (start, mut at) = (self.at, self.at);
        while at < self.file.len() {
            let stops = match bytes_at(self.file, at) {
                Some(vector) => self.string_stops(vector),
                None => self.string_stops(&self.vector(at)),
            };
            if stops == 0 {
                at += 32;
                continue;
            }
            at += stops.trailing_zeros() as usize;
            if self.file[at] == b'"' {
                self.at = at + 1;
                return Ok(&self.file[start..at]);
            }
            at += 2;
        }
        Err(self.cut_off())
    }

    #[inline(always)]
    fn string_stops(&self, vector: &Vector) -> u32 {
        self.simd.equal(vector, b'"') | self.simd.equal(vector, b'\\')
    }

    /// Takes a string that is most likely a UUID. As with [`JsonCursor::repeats`], the step is
    /// constant.
    #[inline(always)]
    pub fn id(&mut self) -> JsonResult<'a, &'a [u8]> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        self.rest_of_id()
    }

    /// As [`JsonCursor::id`], after the first quote.
    #[inline(always)]
    pub fn rest_of_id(&mut self) -> JsonResult<'a, &'a [u8]> {
        if let Some([id @ .., b'"']) = self.ahead::<37>()
            && let (Some(first), Some(last)) = (id.first_chunk(), id.last_chunk())
            && self.string_stops(first) | self.string_stops(last) == 0
        {
            self.at += 37;
            return Ok(id);
        }
        self.out_of_line(JsonCursor::rest_of_any_string)
    }

    /// Takes a number, or whatever else is written without quotes or brackets.
    #[inline(always)]
    pub fn bare(&mut self) -> JsonResult<'a, &'a [u8]> {
        self.peek();
        let start = self.at;
        while self.at < self.file.len() {
            let (simd, vector) = (self.simd, &self.vector(self.at));
            // White space, quotes and the comma lie below the minus sign, and so does the plus.
            let low = simd.between(vector, 0, b',') & !simd.equal(vector, b'+');
            let stops = low | simd.equal(vector, b'}') | simd.equal(vector, b']');
            self.at = self.file.len().min(self.at + stops.trailing_zeros() as usize);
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

    /// Takes `0.` and from 8 to 32 digits, and gives the first eight. The number may go on.
    #[inline(always)]
    pub fn fraction(&mut self) -> Option<[u8; 8]> {
        let (start, digits) = self.ahead::<34>()?.split_last_chunk()?;
        let length = self.simd.between(digits, b'0', b'9').trailing_ones() as usize;
        if start != b"0." || length < 8 {
            return None;
        }
        self.at += 2 + length;
        digits.first_chunk().copied()
    }

    /// Passes over a value.
    #[inline(always)]
    pub fn skip(&mut self) -> JsonResult<'a, ()> {
        match self.peek() {
            b'"' => self.string().map(drop),
            b'{' => {
                self.at += 1;
                self.leave(b'{')
            }
            b'[' => {
                self.at += 1;
                self.leave(b'[')
            }
            _ => self.bare().map(drop),
        }
    }

    /// Passes over the rest of the object or array that was entered with `open`.
    #[inline(always)]
    pub fn leave(&mut self, open: u8) -> JsonResult<'a, ()> {
        self.at = end_of(self.simd, self.file, self.at, open).ok_or(self.cut_off())?;
        Ok(())
    }
}

impl<'a> RawString<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Appends the text, unless it is invalid. Most strings are copied as a whole vector, which
    /// takes no call.
    #[inline(always)]
    pub fn append_to(self, text: &mut String) -> Option<()> {
        let Some(vector) = self.plain else {
            text.push_str(&self.text()?);
            return Some(());
        };
        // SAFETY: what is kept of the vector is ASCII, and nothing can unwind before the rest is cut.
        let bytes = unsafe { text.as_mut_vec() };
        let end = bytes.len() + self.bytes.len();
        bytes.extend_from_slice(vector);
        bytes.truncate(end);
        Some(())
    }

    /// The text, with U+FFFD for each lone surrogate; `None` for bad UTF-8 or a bad escape.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let text = str::from_utf8(self.bytes).ok()?;
        if !text.contains('\\') {
            return Some(text.into());
        }
        let (mut letters, mut units) = (text.chars(), Vec::with_capacity(text.len()));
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
