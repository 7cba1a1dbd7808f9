//! Steps through JSON, and passes over what is not wanted at the speed of a vector scan.
//!
//! Three quarters of a Textract response are polygons, confidences, tables and forms. A value that
//! is passed over is checked only for closing its strings and its own kind of bracket.

use std::borrow::Cow;

use feedmill_core::Error;

use super::brackets::end_of;
use super::lanes::{Block, Lanes, Portable, bytes_at};
use crate::format::damage;

/// A place in a file. It never lies past the end.
#[derive(Clone, Copy)]
pub struct Cursor<'a, L = Portable> {
    pub file: &'a [u8],
    pub at: usize,
    pub lanes: L,
}

/// A place where the JSON should have something else. Unlike an [`Error`], it costs nothing to make.
pub struct Stop<'a>(Cursor<'a>, &'static str);

pub type Result<'a, T> = std::result::Result<T, Stop<'a>>;

impl From<Stop<'_>> for Error {
    #[cold]
    fn from(Stop(place, expected): Stop) -> Error {
        match place.at < place.file.len() {
            true => place.fault(format_args!("the JSON should have {expected}")),
            false => place.fault("the JSON is cut off"),
        }
    }
}

/// What lies between a string's quotes.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a> {
    bytes: &'a [u8],
    /// The block that starts with them, if they fit in one and are ASCII without escapes.
    plain: Option<&'a Block>,
}

/// Some bytes to look for.
#[derive(Default)]
#[repr(align(32))]
pub struct Text {
    halves: [Block; 2],
    /// All ones under those bytes.
    masks: [Block; 2],
    length: usize,
}

impl Text {
    pub const MOST: usize = 64;

    pub fn new(bytes: &[u8]) -> Option<Text> {
        let mut text = Text { length: bytes.len(), ..Text::default() };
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

impl<'a> Cursor<'a> {
    pub fn new(file: &'a [u8]) -> Cursor<'a> {
        Cursor { file, at: 0, lanes: Portable }
    }

    #[cold]
    pub fn fault(self, cause: impl std::fmt::Display) -> Error {
        damage(self.file, self.at, cause)
    }
}

impl<'a, L: Lanes> Cursor<'a, L> {
    /// The same place, read with other instructions.
    #[inline(always)]
    pub fn with<M>(self, lanes: M) -> Cursor<'a, M> {
        Cursor { file: self.file, at: self.at, lanes }
    }

    #[inline(always)]
    fn cut_off(self) -> Stop<'a> {
        Cursor { at: self.file.len(), ..self }.expected("more")
    }

    #[inline(always)]
    pub fn expected(self, what: &'static str) -> Stop<'a> {
        Stop(self.with(Portable), what)
    }

    /// The bytes at `at`. Past the end they are a byte that means nothing in JSON.
    #[inline(always)]
    fn block(&self, at: usize) -> Block {
        #[cold]
        fn padded(rest: &[u8]) -> Block {
            std::array::from_fn(|at| rest.get(at).copied().unwrap_or(b'~'))
        }
        let rest = || self.file.get(at..).unwrap_or_default();
        bytes_at(self.file, at).copied().unwrap_or_else(|| padded(rest()))
    }

    /// Takes something rare in a call, so that the caller's loop stays small.
    #[inline(always)]
    pub fn aside<T>(
        &mut self,
        take: impl FnOnce(&mut Cursor<'a>) -> Result<'a, T>,
    ) -> Result<'a, T> {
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
        while let Some(block) = self.ahead() {
            let spaces = self.lanes.between(block, 0, b' ').trailing_ones() as usize;
            self.at += spaces;
            if let Some(&byte) = block.get(spaces) {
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
    pub fn enter(&mut self, open: u8) -> Result<'a, bool> {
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
    pub fn more(&mut self, close: u8) -> Result<'a, bool> {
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
    pub fn key(&mut self) -> Result<'a, &'a [u8]> {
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
    pub fn repeats(&mut self, text: &Text) -> Option<()> {
        let halves = self.ahead::<{ Text::MOST }>()?.as_chunks().0;
        if !self.lanes.same_under(halves, &text.halves, &text.masks) {
            return None;
        }
        self.at += text.length;
        Some(())
    }

    /// Takes from 1 to 31 digits and points.
    #[inline(always)]
    pub fn digits(&mut self) -> Option<()> {
        let length = self.lanes.between(self.ahead()?, b'.', b'9').trailing_ones() as usize;
        self.at += length;
        (1..32).contains(&length).then_some(())
    }

    #[inline(always)]
    pub fn string(&mut self) -> Result<'a, Raw<'a>> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        self.rest_of_string()
    }

    /// As [`Cursor::string`], after the first quote.
    #[inline(always)]
    pub fn rest_of_string(&mut self) -> Result<'a, Raw<'a>> {
        if let Some(block) = self.ahead() {
            let stops = self.string_stops(block) | !self.lanes.between(block, b' ', 0x7f);
            let length = stops.trailing_zeros() as usize;
            if block.get(length) == Some(&b'"') {
                self.at += length + 1;
                return Ok(Raw { bytes: &block[..length], plain: Some(block) });
            }
        }
        Ok(Raw { bytes: self.rest_of_any_string()?, plain: None })
    }

    #[inline(always)]
    fn rest_of_any_string(&mut self) -> Result<'a, &'a [u8]> {
        let (start, mut at) = (self.at, self.at);
        while at < self.file.len() {
            let stops = match bytes_at(self.file, at) {
                Some(block) => self.string_stops(block),
                None => self.string_stops(&self.block(at)),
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
    fn string_stops(&self, block: &Block) -> u32 {
        self.lanes.equal(block, b'"') | self.lanes.equal(block, b'\\')
    }

    /// Takes a string that is most likely a UUID. As with [`Cursor::repeats`], the step is constant.
    #[inline(always)]
    pub fn id(&mut self) -> Result<'a, &'a [u8]> {
        if !self.eat(b'"') {
            return Err(self.expected("a string"));
        }
        self.rest_of_id()
    }

    /// As [`Cursor::id`], after the first quote.
    #[inline(always)]
    pub fn rest_of_id(&mut self) -> Result<'a, &'a [u8]> {
        if let Some([id @ .., b'"']) = self.ahead::<37>()
            && let (Some(first), Some(last)) = (id.first_chunk(), id.last_chunk())
            && self.string_stops(first) | self.string_stops(last) == 0
        {
            self.at += 37;
            return Ok(id);
        }
        self.aside(Cursor::rest_of_any_string)
    }

    /// Takes a number, or whatever else is written without quotes or brackets.
    #[inline(always)]
    pub fn bare(&mut self) -> Result<'a, &'a [u8]> {
        self.peek();
        let start = self.at;
        while self.at < self.file.len() {
            let (lanes, block) = (self.lanes, &self.block(self.at));
            // White space, quotes and the comma lie below the minus sign, and so does the plus.
            let low = lanes.between(block, 0, b',') & !lanes.equal(block, b'+');
            let stops = low | lanes.equal(block, b'}') | lanes.equal(block, b']');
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
        let length = self.lanes.between(digits, b'0', b'9').trailing_ones() as usize;
        if start != b"0." || length < 8 {
            return None;
        }
        self.at += 2 + length;
        digits.first_chunk().copied()
    }

    /// Passes over a value.
    #[inline(always)]
    pub fn skip(&mut self) -> Result<'a, ()> {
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
    pub fn leave(&mut self, open: u8) -> Result<'a, ()> {
        self.at = end_of(self.lanes, self.file, self.at, open).ok_or(self.cut_off())?;
        Ok(())
    }
}

impl<'a> Raw<'a> {
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// Appends the text, if there is one. Most are copied as a whole block, which takes no call.
    #[inline(always)]
    pub fn append_to(self, text: &mut String) -> Option<()> {
        let Some(block) = self.plain else { return self.text().map(|own| text.push_str(&own)) };
        // SAFETY: what is kept of the block is ASCII, and nothing can unwind before the rest is cut.
        let bytes = unsafe { text.as_mut_vec() };
        let end = bytes.len() + self.bytes.len();
        bytes.extend_from_slice(block);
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
