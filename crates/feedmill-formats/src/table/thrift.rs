//! Enough of Thrift's compact protocol to pick numbers out of Parquet's headers, and pass the rest.

use std::io::{self, ErrorKind, Read};

pub(super) const I32: u8 = 5;
pub(super) const LIST: u8 = 9;
pub(super) const STRUCT: u8 = 12;

/// How deep a value that is passed over may be.
const DEEPEST: u8 = 32;

pub(super) struct Thrift<R>(pub R);

fn malformed() -> io::Error {
    io::Error::other("a header is malformed")
}

impl<R: Read> Thrift<R> {
    fn byte(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.0.read_exact(&mut byte).map(|()| byte[0])
    }

    pub fn varint(&mut self) -> io::Result<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(malformed())
    }

    fn signed(&mut self) -> io::Result<i64> {
        self.varint().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    /// A field of the type `kind`, which should be a size or a count.
    pub fn count(&mut self, kind: u8) -> io::Result<u64> {
        let number = i32::try_from(self.signed()?).ok().filter(|_| kind == I32);
        number.and_then(|number| u64::try_from(number).ok()).ok_or_else(malformed)
    }

    /// The type of a struct's next field, whose number replaces `id`; `None` at the struct's end.
    pub fn field(&mut self, id: &mut i64) -> io::Result<Option<u8>> {
        let byte = self.byte()?;
        if byte & 15 == 0 {
            return Ok(None);
        }
        *id = if byte < 16 { self.signed()? } else { id.wrapping_add((byte >> 4).into()) };
        Ok(Some(byte & 15))
    }

    /// Reads a struct, and gives its field `wanted`, which is a count, or else 0.
    pub fn count_in_struct(&mut self, wanted: i64) -> io::Result<u64> {
        let (mut id, mut found) = (0, 0);
        while let Some(kind) = self.field(&mut id)? {
            if id == wanted { found = self.count(kind)? } else { self.pass(kind)? }
        }
        Ok(found)
    }

    /// The length of a list, and the type of its items.
    pub fn list(&mut self) -> io::Result<(u64, u8)> {
        let byte = self.byte()?;
        Ok((if byte >> 4 == 15 { self.varint()? } else { (byte >> 4).into() }, byte & 15))
    }

    /// Passes over a field's value.
    pub fn pass(&mut self, kind: u8) -> io::Result<()> {
        self.pass_within(kind, DEEPEST)
    }

    fn pass_within(&mut self, kind: u8, depth: u8) -> io::Result<()> {
        let depth = depth.checked_sub(1).ok_or_else(malformed)?;
        // A truth value lies in its field's type, but takes a byte as an item.
        let item = |kind| if matches!(kind, 1 | 2) { 3 } else { kind };
        match kind {
            1 | 2 => Ok(()),
            3 => self.pass_bytes(1),
            4..=6 => self.varint().map(drop),
            7 => self.pass_bytes(8),
            8 => self.varint().and_then(|length| self.pass_bytes(length)),
            LIST | 10 => {
                let (length, kind) = self.list()?;
                (0..length).try_for_each(|_| self.pass_within(item(kind), depth))
            }
            11 => {
                let length = self.varint()?;
                let kinds = if length > 0 { self.byte()? } else { 0 };
                let mut halves = (0..length).flat_map(|_| [kinds >> 4, kinds & 15]);
                halves.try_for_each(|kind| self.pass_within(item(kind), depth))
            }
            STRUCT => {
                while let Some(kind) = self.field(&mut 0)? {
                    self.pass_within(kind, depth)?;
                }
                Ok(())
            }
            13 => self.pass_bytes(16),
            _ => Err(malformed()),
        }
    }

    fn pass_bytes(&mut self, length: u64) -> io::Result<()> {
        let passed = io::copy(&mut self.0.by_ref().take(length), &mut io::sink())?;
        if passed == length { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }
}
