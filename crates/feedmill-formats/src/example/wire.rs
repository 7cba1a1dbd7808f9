//! Walks protobuf's wire format, so that a field which no step uses is passed over unread.

use feedmill_core::{Error, Result};

pub(crate) enum WireValue<'a> {
    Varint(u64),
    Fixed(&'a [u8]),
    Bytes(&'a [u8]),
}

pub(crate) fn malformed() -> Error {
    Error::data("the record is no well-formed `tf.Example`")
}

/// Takes a varint off the front of `bytes`.
#[inline]
pub(crate) fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for (at, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            *bytes = &bytes[at + 1..];
            return Ok(value);
        }
    }
    Err(malformed())
}

/// Each field of `message` with its number. The caller stops at an error.
pub(crate) fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(u64, WireValue<'_>)>> {
    fn take<'a>(bytes: &mut &'a [u8], length: u64) -> Result<&'a [u8]> {
        usize::try_from(length).ok().and_then(|end| bytes.split_off(..end)).ok_or_else(malformed)
    }
    fn field<'a>(bytes: &mut &'a [u8]) -> Result<(u64, WireValue<'a>)> {
        let tag = varint(bytes)?;
        let field = match tag & 7 {
            0 => WireValue::Varint(varint(bytes)?),
            1 => WireValue::Fixed(take(bytes, 8)?),
            2 => WireValue::Bytes(varint(bytes).and_then(|length| take(bytes, length))?),
            5 => WireValue::Fixed(take(bytes, 4)?),
            _ => return Err(malformed()),
        };
        Ok((tag >> 3, field))
    }
    std::iter::from_fn(move || (!message.is_empty()).then(|| field(&mut message)))
}

/// Each field of a message that holds only messages, with its number.
pub(crate) fn parts(message: &[u8]) -> impl Iterator<Item = Result<(u64, &[u8])>> {
    fields(message).map(|field| match field? {
        (number, WireValue::Bytes(bytes)) => Ok((number, bytes)),
        _ => Err(malformed()),
    })
}
