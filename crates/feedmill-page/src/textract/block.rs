//! Reads one block by its keys, and notes where its values lie.

use std::ops::Range;

use super::cursor::{JsonCursor, JsonResult, RawString, items, members};
use super::geometry::{bounds, side};
use super::simd::Simd;
use crate::boxes::Bounds;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum BlockType {
    #[default]
    Missing,
    Word,
    Line,
    Page,
    Other,
}

/// What is kept of a block, but for its children.
#[derive(Default)]
pub struct BlockFields<'a> {
    pub kind: BlockType,
    pub id: Option<&'a [u8]>,
    pub text: Option<RawString<'a>>,
    pub bounds: Option<Bounds>,
}

/// A value that differs from block to block. All that is kept of a block, but for its kind, comes
/// from one of these.
#[derive(Clone, Copy)]
pub enum ShapeHole {
    /// The id, after its first quote.
    Id,
    /// The text, after its first quote.
    Text,
    /// The left, the top, the width or the height.
    Side(u8),
    /// The ids of the children.
    Children,
    /// A number that is passed over, of digits and a point.
    Digits,
    /// The rest of a string that is passed over.
    String,
    /// The rest of an array that is passed over.
    Array,
    /// The rest of an object that is passed over, or of the block.
    Object,
    /// Any other value that is passed over.
    Skipped,
}

/// The holes of a block in order, each with its place in the file.
pub type Holes = Vec<(ShapeHole, Range<usize>)>;

/// Takes a value with `take`, and notes it as `hole`.
fn noted<'a, T>(
    json: &mut JsonCursor<'a>,
    holes: &mut Holes,
    hole: ShapeHole,
    take: impl FnOnce(&mut JsonCursor<'a>) -> JsonResult<'a, T>,
) -> JsonResult<'a, T> {
    json.peek();
    let start = json.at + usize::from(matches!(hole, ShapeHole::Id | ShapeHole::Text));
    let value = take(json)?;
    holes.push((hole, start..json.at));
    Ok(value)
}

fn skip<'a>(json: &mut JsonCursor<'a>, holes: &mut Holes) -> JsonResult<'a, ()> {
    let (first, mut number, start) = (json.peek(), *json, json.at);
    json.skip()?;
    holes.push(match first {
        b'"' => (ShapeHole::String, start + 1..json.at),
        b'[' => (ShapeHole::Array, start + 1..json.at),
        b'{' => (ShapeHole::Object, start + 1..json.at),
        _ if number.digits().is_some() && number.at == json.at => {
            (ShapeHole::Digits, start..json.at)
        }
        _ => (ShapeHole::Skipped, start..json.at),
    });
    Ok(())
}

impl<'a> BlockFields<'a> {
    pub fn read(
        json: &mut JsonCursor<'a>,
        children: &mut Vec<&'a [u8]>,
        holes: &mut Holes,
    ) -> JsonResult<'a, BlockFields<'a>> {
        let mut block = BlockFields::default();
        members!(json, key => match key {
            b"BlockType" => {
                block.kind = match json.string()?.bytes() {
                    b"WORD" => BlockType::Word,
                    b"LINE" => BlockType::Line,
                    b"PAGE" => BlockType::Page,
                    b"" => BlockType::Missing,
                    name if is_type(name) => BlockType::Other,
                    _ => return Err(json.expected("a `BlockType` in capitals, such as \"WORD\"")),
                };
                if !matches!(block.kind, BlockType::Word | BlockType::Line) {
                    noted(json, holes, ShapeHole::Object, |json| json.leave(b'{'))?;
                    break;
                }
            }
            _ if json.null() => {}
            b"Id" => block.id = Some(noted(json, holes, ShapeHole::Id, JsonCursor::id)?),
            b"TextType" if json.literal("\"PRINTED\"") => {}
            b"Text" => block.text = Some(noted(json, holes, ShapeHole::Text, JsonCursor::string)?),
            b"Geometry" if block.kind != BlockType::Line => {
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

fn bounding_box<'a>(
    json: &mut JsonCursor<'a>,
    holes: &mut Holes,
) -> JsonResult<'a, Option<Bounds>> {
    const KEYS: [&[u8]; 4] = [b"Left", b"Top", b"Width", b"Height"];
    let mut sides = [None; 4];
    members!(json, key => match KEYS.iter().position(|&known| known == key) {
        Some(at) => sides[at] = Some(noted(json, holes, ShapeHole::Side(at as u8), side)?),
        None => skip(json, holes)?,
    });
    let [Some(left), Some(top), Some(width), Some(height)] = sides else { return Ok(None) };
    Ok(Some(bounds([left, top, width, height])))
}

/// Whether `name` is spelled as a type of block or relationship. The service keeps adding types.
fn is_type(name: &[u8]) -> bool {
    name.iter().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}

/// Takes the value of `Relationships`.
pub fn add_children<'a>(
    json: &mut JsonCursor<'a>,
    children: &mut Vec<&'a [u8]>,
    holes: &mut Holes,
) -> JsonResult<'a, ()> {
    items!(json => {
        let (before, mut is_child) = ((children.len(), holes.len()), false);
        members!(json, key => match key {
            b"Type" => match json.string()?.bytes() {
                name if is_type(name) => is_child = name == b"CHILD",
                _ => return Err(json.expected("a `Type` in capitals, such as \"CHILD\"")),
            },
            b"Ids" => noted(json, holes, ShapeHole::Children, |json| add_ids(json, children))?,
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
pub fn add_ids<'a>(
    json: &mut JsonCursor<'a, impl Simd>,
    ids: &mut Vec<&'a [u8]>,
) -> JsonResult<'a, ()> {
    items!(json => ids.push(json.id()?));
    Ok(())
}
