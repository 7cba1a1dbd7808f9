//! Reads a block as a copy of an earlier one with other values.
//!
//! Whatever wrote a file, its blocks of one kind have the same keys, in the same order, with the
//! same white space. So the text between a block's values is kept, and the next block is compared
//! with it 64 bytes at a time. A block that differs anywhere is read by its keys, as the first was.

use std::ops::Range;

use super::block::{BlockFields, BlockType, ShapeHole, add_ids};
use super::cursor::{ExpectedText, JsonCursor};
use super::geometry::{BoxNumber, bounds, rough_bounds, side};
use super::simd::{Portable, Simd};
use crate::boxes::Bounds;

/// The most shapes that are kept. Beyond it, the one that has gone longest unused is let go.
const MOST_SHAPES: usize = 32;

/// A block with more bytes than this outside its holes is unlikely to have a copy.
const MOST_TEXT: usize = 2048;

/// Some text, and the hole that follows it. One `ShapeHole::Side` stands for all four numbers of
/// the box.
struct ShapeStep {
    text: ExpectedText,
    hole: Option<ShapeHole>,
}

/// The layout of a block's text, up to the start of the next block.
struct BlockShape {
    kind: BlockType,
    steps: Vec<ShapeStep>,
    sides: BoxLayout,
}

/// The numbers of a bounding box, which follow each other.
#[derive(Default)]
struct BoxLayout {
    between: [ExpectedText; 3],
    /// Where the left, the top, the width and the height come among them.
    order: [u8; 4],
}

/// The shapes of the blocks that were read, with the latest first.
#[derive(Default)]
#[expect(clippy::vec_box, reason = "they change places often")]
pub struct ShapeCache(Vec<Box<BlockShape>>);

impl ShapeCache {
    /// Adds the shape of this part of the file, which runs from one block's start to the next's.
    pub fn learn(
        &mut self,
        kind: BlockType,
        file: &[u8],
        part: Range<usize>,
        holes: &[(ShapeHole, Range<usize>)],
    ) {
        if let Some(shape) = BlockShape::of(kind, file, part, holes) {
            self.0.truncate(MOST_SHAPES - 1);
            self.0.insert(0, Box::new(shape));
        }
    }

    /// Takes all up to the next block and adds this one's children, if it has one of the shapes.
    #[inline(always)]
    pub fn read<'a>(
        &mut self,
        json: &mut JsonCursor<'a, impl Simd>,
        children: &mut Vec<&'a [u8]>,
    ) -> Option<BlockFields<'a>> {
        let before = (json.at, children.len());
        for (at, shape) in self.0.iter().enumerate() {
            if let Some(fields) = shape.read(json, children) {
                if at > 0 {
                    self.0[..=at].rotate_right(1);
                }
                return Some(fields);
            }
            json.at = before.0;
            children.truncate(before.1);
        }
        None
    }
}

impl BlockShape {
    fn of(
        kind: BlockType,
        file: &[u8],
        part: Range<usize>,
        holes: &[(ShapeHole, Range<usize>)],
    ) -> Option<BlockShape> {
        if part.len() - holes.iter().map(|(_, place)| place.len()).sum::<usize>() > MOST_TEXT {
            return None;
        }
        let (mut steps, mut at) = (Vec::with_capacity(holes.len() + 2), part.start);
        let (mut sides, mut found) = (BoxLayout::default(), 0);
        let holes = holes.iter().map(|(hole, place)| (Some(*hole), place.clone()));
        for (hole, place) in holes.chain([(None, part.end..part.end)]) {
            let text = &file[std::mem::replace(&mut at, place.end)..place.start];
            if let Some(ShapeHole::Side(which)) = hole {
                (sides.order[usize::from(which)], found) = (found, found + 1);
                if found > 1 {
                    *sides.between.get_mut(usize::from(found) - 2)? = ExpectedText::new(text)?;
                    continue;
                }
            } else if found % 4 != 0 {
                return None;
            }
            // A hole follows a key or a value, so there is some text before it.
            let mut pieces = text.chunks(ExpectedText::MOST).peekable();
            while let Some(piece) = pieces.next() {
                let hole = hole.filter(|_| pieces.peek().is_none());
                steps.push(ShapeStep { text: ExpectedText::new(piece)?, hole });
            }
        }
        Some(BlockShape { kind, steps, sides })
    }

    #[inline(always)]
    fn read<'a>(
        &self,
        json: &mut JsonCursor<'a, impl Simd>,
        children: &mut Vec<&'a [u8]>,
    ) -> Option<BlockFields<'a>> {
        let mut block = BlockFields { kind: self.kind, ..BlockFields::default() };
        for step in &self.steps {
            json.repeats(&step.text)?;
            match step.hole {
                None => {}
                Some(ShapeHole::Id) => block.id = Some(json.rest_of_id().ok()?),
                Some(ShapeHole::Text) => block.text = Some(json.rest_of_string().ok()?),
                Some(ShapeHole::Side(_)) => block.bounds = Some(self.sides.read(json)?),
                Some(ShapeHole::Children) => add_ids(json, children).ok()?,
                Some(ShapeHole::Digits) => json.digits()?,
                Some(ShapeHole::String) => _ = json.rest_of_string().ok()?,
                Some(ShapeHole::Array) => json.leave(b'[').ok()?,
                Some(ShapeHole::Object) => json.leave(b'{').ok()?,
                Some(ShapeHole::Skipped) if json.null() => {}
                Some(ShapeHole::Skipped) => json.out_of_line(JsonCursor::skip).ok()?,
            }
        }
        Some(block)
    }
}

impl BoxLayout {
    #[inline(always)]
    fn read(&self, json: &mut JsonCursor<impl Simd>) -> Option<Bounds> {
        let start = json.at;
        if let Some(bounds) = self.read_roughly(json) {
            return Some(bounds);
        }
        let bounds;
        (bounds, json.at) = self.read_exactly(JsonCursor { at: start, ..json.with(Portable) })?;
        Some(bounds)
    }

    /// Whatever else is in a number, such as an exponent, differs from the text that is due next.
    #[inline(always)]
    fn read_roughly(&self, json: &mut JsonCursor<impl Simd>) -> Option<Bounds> {
        let mut decimals = [json.fraction()?; 4];
        for at in 0..3 {
            json.repeats(&self.between[at])?;
            decimals[at + 1] = json.fraction()?;
        }
        rough_bounds(self.ordered(json.simd.numbers(decimals)))
    }

    /// The box, and the place after it.
    #[cold]
    fn read_exactly(&self, mut json: JsonCursor<Portable>) -> Option<(Bounds, usize)> {
        let mut sides: [BoxNumber; 4] = [side(&mut json).ok()?; 4];
        for (text, next) in self.between.iter().zip(&mut sides[1..]) {
            json.repeats(text)?;
            *next = side(&mut json).ok()?;
        }
        Some((bounds(self.ordered(sides)), json.at))
    }

    #[inline(always)]
    fn ordered<T: Copy>(&self, sides: [T; 4]) -> [T; 4] {
        let [a, b, c, d] = self.order;
        let side = |at: u8| sides[usize::from(at % 4)];
        [side(a), side(b), side(c), side(d)]
    }
}
