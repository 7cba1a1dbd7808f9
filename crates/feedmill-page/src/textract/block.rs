//! Reads one block by its keys, and notes where its values lie.

use std::ops::Range;

use super::cursor::{Cursor, Raw, Result, items, members};
use super::geometry::{bounds, side};
use super::lanes::Lanes;
use crate::boxes::Bounds;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kind {
    #[default]
    Missing,
    Word,
    Line,
    Page,
    Other,
}

/// What is kept of a block, but for its children.
#[derive(Default)]
pub struct Fields<'a> {
    pub kind: Kind,
    pub id: Option<&'a [u8]>,
    pub text: Option<Raw<'a>>,
    pub bounds: Option<Bounds>,
}

/// A value that differs from block to block. All that is kept of a block, but for its kind, comes
/// from one of these.
#[derive(Clone, Copy)]
pub enum Hole {
    /// The id, after its first quote.
    Id,
    /// The text, likewise.
    Text,
    /// The left, the top, the width or the height.
    Side(u8),
    Children,
    /// A number that is passed over, of digits and a point.
    Digits,
    /// The rest of a string that is passed over.
    String,
    /// The rest of such an array.
    Array,
    /// The rest of such an object, or of the block.
    Object,
    /// Any other value that is passed over.
    Skipped,
}

/// The holes of a block in order, each with its place in the file.
pub type Holes = Vec<(Hole, Range<usize>)>;

/// Takes a value with `take`, and notes it as `hole`.
fn noted<'a, T>(
    (json, holes): (&mut Cursor<'a>, &mut Holes),
    hole: Hole,
    take: impl FnOnce(&mut Cursor<'a>) -> Result<'a, T>,
) -> Result<'a, T> {
    json.peek();
    let (start, value) = (json.at, take(json)?);
    holes.push((hole, start + usize::from(matches!(hole, Hole::Id | Hole::Text))..json.at));
    Ok(value)
}

fn skip<'a>(json: &mut Cursor<'a>, holes: &mut Holes) -> Result<'a, ()> {
    let (first, mut number, start) = (json.peek(), *json, json.at);
    json.skip()?;
    holes.push(match first {
        b'"' => (Hole::String, start + 1..json.at),
        b'[' => (Hole::Array, start + 1..json.at),
        b'{' => (Hole::Object, start + 1..json.at),
        _ if number.digits().is_some() && number.at == json.at => (Hole::Digits, start..json.at),
        _ => (Hole::Skipped, start..json.at),
    });
    Ok(())
}

impl<'a> Fields<'a> {
    pub fn read(
        json: &mut Cursor<'a>,
        children: &mut Vec<&'a [u8]>,
        holes: &mut Holes,
    ) -> Result<'a, Fields<'a>> {
        let mut block = Fields::default();
        members!(json, key => match key {
            b"BlockType" => {
                block.kind = match json.string()?.bytes() {
                    b"WORD" => Kind::Word,
                    b"LINE" => Kind::Line,
                    b"PAGE" => Kind::Page,
                    b"" => Kind::Missing,
                    name if is_type(name) => Kind::Other,
                    _ => return Err(json.expected("a `BlockType` in capitals, such as \"WORD\"")),
                };
                if !matches!(block.kind, Kind::Word | Kind::Line) {
                    noted((json, holes), Hole::Object, |json| json.leave(b'{'))?;
                    break;
                }
            }
            _ if json.null() => {}
            b"Id" => block.id = Some(noted((json, holes), Hole::Id, Cursor::id)?),
            b"TextType" if json.literal("\"PRINTED\"") => {}
            b"Text" => block.text = Some(noted((json, holes), Hole::Text, Cursor::string)?),
            b"Geometry" if block.kind != Kind::Line => {
                members!(json, key => match key {
                    b"BoundingBox" => block.bounds = bounding_box(json, holes)?,
                    _ => skip(json, holes)?,
                });
            }
            b"Relationships" => add_children(json, children, holes)?,
            _ => skip(json, holes)?,
        });
        Ok(block)
    }
}

fn bounding_box<'a>(json: &mut Cursor<'a>, holes: &mut Holes) -> Result<'a, Option<Bounds>> {
    const KEYS: [&[u8]; 4] = [b"Left", b"Top", b"Width", b"Height"];
    let mut sides = [None; 4];
    members!(json, key => match KEYS.iter().position(|&known| known == key) {
        Some(at) => sides[at] = Some(noted((json, holes), Hole::Side(at as u8), side)?),
        None => skip(json, holes)?,
    });
    let [Some(left), Some(top), Some(width), Some(height)] = sides else { return Ok(None) };
    Ok(Some(bounds([left, top, width, height])))
}

/// The service adds types of blocks and relationships from time to time, but spells all of them so.
fn is_type(name: &[u8]) -> bool {
    name.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

/// Takes the value of `Relationships`.
pub fn add_children<'a>(
    json: &mut Cursor<'a>,
    children: &mut Vec<&'a [u8]>,
    holes: &mut Holes,
) -> Result<'a, ()> {
    items!(json => {
        let (before, mut is_child) = ((children.len(), holes.len()), false);
        members!(json, key => match key {
            b"Type" => match json.string()?.bytes() {
                name if is_type(name) => is_child = name == b"CHILD",
                _ => return Err(json.expected("a `Type` in capitals, such as \"CHILD\"")),
            },
            b"Ids" => noted((json, holes), Hole::Children, |json| add_ids(json, children))?,
            _ => skip(json, holes)?,
        });
        if !is_child {
            children.truncate(before.0);
            holes.truncate(before.1);
        }
    });
    Ok(())
}

#[inline(always)]
pub fn add_ids<'a>(json: &mut Cursor<'a, impl Lanes>, ids: &mut Vec<&'a [u8]>) -> Result<'a, ()> {
    items!(json => ids.push(json.id()?));
    Ok(())
}
