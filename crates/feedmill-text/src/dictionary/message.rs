//! Reads and writes Federated Compute's `DictionaryDescription` protobuf.

use feedmill_core::{Error, Result};

use super::SpecialIds;
use crate::varint;

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// What a message says, not checked yet.
#[derive(Default)]
pub struct Message<'a> {
    pub special: SpecialIds,
    /// `None` if there is no `vocabulary.index`.
    pub tokens: Option<Vec<&'a [u8]>>,
    pub blocklist: Vec<i32>,
}

enum Field<'a> {
    Number(u64),
    Delimited(&'a [u8]),
    Fixed,
}

/// Takes a field and its number off the front of `input`, or says what is wrong with it.
fn take_field<'a>(input: &mut &'a [u8]) -> Result<(u64, Field<'a>), &'static str> {
    const CUT: &str = "is cut short";
    let tag = varint::take(input).ok_or(CUT)?;
    let field = match (tag >> 3, tag & 7) {
        (0, _) => return Err("has the number 0"),
        (_, VARINT) => varint::take(input).map(Field::Number),
        (_, DELIMITED) => varint::take(input)
            .and_then(|length| input.split_off(..usize::try_from(length).ok()?))
            .map(Field::Delimited),
        (_, 1) => input.split_off(..8).map(|_| Field::Fixed),
        (_, 5) => input.split_off(..4).map(|_| Field::Fixed),
        _ => return Err("is of no known type"),
    };
    Ok((tag >> 3, field.ok_or(CUT)?))
}

/// A whole message, in which errors give their offset.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn damage(self, at: &[u8], fault: &str) -> Error {
        let offset = at.as_ptr().addr() - self.0.as_ptr().addr();
        Error::data(format!(
            "this is no dictionary, or a damaged one: the field at byte {offset} {fault}"
        ))
    }

    fn each_field(
        self,
        mut input: &'a [u8],
        mut visit: impl FnMut(u64, Field<'a>) -> Result<()>,
    ) -> Result<()> {
        while !input.is_empty() {
            let start = input;
            let (number, field) =
                take_field(&mut input).map_err(|fault| self.damage(start, fault))?;
            visit(number, field)?;
        }
        Ok(())
    }

    fn special(self, input: &'a [u8], special: &mut SpecialIds) -> Result<()> {
        self.each_field(input, |number, field| {
            match (number, field) {
                (1, Field::Number(id)) => special.unk = Some(id as i32),
                (2, Field::Number(id)) => special.bos = Some(id as i32),
                (3, Field::Number(id)) => special.eos = Some(id as i32),
                _ => {}
            }
            Ok(())
        })
    }

    fn vocabulary(self, input: &'a [u8], tokens: &mut Option<Vec<&'a [u8]>>) -> Result<()> {
        self.each_field(input, |number, field| {
            let (2, Field::Delimited(index)) = (number, field) else { return Ok(()) };
            let tokens = tokens.get_or_insert_default();
            self.each_field(index, |number, field| {
                if let (1, Field::Delimited(token)) = (number, field) {
                    tokens.push(token);
                }
                Ok(())
            })
        })
    }

    fn blocklist(self, input: &'a [u8], ids: &mut Vec<i32>) -> Result<()> {
        self.each_field(input, |number, field| {
            match (number, field) {
                (1, Field::Number(id)) => ids.push(id as i32),
                (1, Field::Delimited(mut packed)) => {
                    while !packed.is_empty() {
                        let id = varint::take(&mut packed);
                        ids.push(id.ok_or_else(|| self.damage(input, "is cut short"))? as i32);
                    }
                }
                _ => {}
            }
            Ok(())
        })
    }
}

/// Parses as protobuf does: unknown fields are passed over, and repeated messages are merged.
pub fn parse(bytes: &[u8]) -> Result<Message<'_>> {
    let (reader, mut message) = (Reader(bytes), Message::default());
    reader.each_field(bytes, |number, field| match (number, field) {
        (1, Field::Delimited(inner)) => reader.special(inner, &mut message.special),
        (2, Field::Delimited(inner)) => reader.vocabulary(inner, &mut message.tokens),
        (3, Field::Delimited(inner)) => reader.blocklist(inner, &mut message.blocklist),
        _ => Ok(()),
    })?;
    Ok(message)
}

fn put_delimited(out: &mut Vec<u8>, number: u64, content: &[u8]) {
    varint::put(out, number << 3 | DELIMITED);
    varint::put(out, content.len() as u64);
    out.extend_from_slice(content);
}

/// The bytes that Federated Compute's `from_tokens` writes. No id may be negative.
pub fn write<'a>(
    special: SpecialIds,
    tokens: impl Iterator<Item = &'a str>,
    blocklist: &[i32],
) -> Vec<u8> {
    let [mut out, mut ids, mut index, mut vocabulary, mut packed, mut blocked] =
        std::array::from_fn(|_| Vec::new());
    for (number, (_, id)) in (1..).zip(special.named()) {
        if let Some(id) = id {
            varint::put(&mut ids, number << 3 | VARINT);
            varint::put(&mut ids, id as u64);
        }
    }
    if !ids.is_empty() {
        put_delimited(&mut out, 1, &ids);
    }
    tokens.for_each(|token| put_delimited(&mut index, 1, token.as_bytes()));
    put_delimited(&mut vocabulary, 2, &index);
    put_delimited(&mut out, 2, &vocabulary);
    blocklist.iter().for_each(|&id| varint::put(&mut packed, id as u64));
    if !packed.is_empty() {
        put_delimited(&mut blocked, 1, &packed);
    }
    put_delimited(&mut out, 3, &blocked);
    out
}
