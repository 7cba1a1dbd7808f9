//! Collects the PAGE, LINE and WORD blocks of Textract responses.

use std::ops::Range;

use feedmill_core::{Error, Result};

use super::cursor::{Cursor, Raw};
use crate::boxes::Bounds;

/// Runs the body for each key of the object at the cursor. The body must take the value.
///
/// The keys in brackets are tried before a key is scanned, which is only faster.
macro_rules! members {
    ($json:ident, $key:ident $([$($usual:literal),+])? => $body:expr) => {
        let mut more = $json.enter(b'{')?;
        while more {
            $json.peek();
            let $key = $($(if $json.literal(concat!('"', $usual, "\":")) {
                $usual.as_bytes()
            } else)+)? {
                $json.key()?
            };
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

pub struct Word<'a> {
    pub id: &'a [u8],
    pub text: Raw<'a>,
    pub bounds: Bounds,
}

#[derive(Default)]
pub struct Blocks<'a> {
    /// Where each PAGE block starts, and how many lines come before it.
    pub pages: Vec<(Cursor<'a>, usize)>,
    /// Each line's part of `children`.
    pub lines: Vec<Range<usize>>,
    pub children: Vec<&'a [u8]>,
    pub words: Vec<Word<'a>>,
    /// Where each block that is no word starts. Its id is read only if one is looked for.
    pub others: Vec<Cursor<'a>>,
    pub responses: usize,
    /// The most pages that a response says that the document has.
    pub declared: usize,
    /// Whether the last response has a `NextToken`.
    pub continues: bool,
}

impl<'a> Blocks<'a> {
    /// Adds a file: responses or blocks, alone, in an array or one after the other.
    pub fn add_file(&mut self, file: &'a [u8]) -> Result<()> {
        self.words.reserve(file.len() / 512);
        self.children.reserve(file.len() / 512);
        let json = &mut Cursor::new(file);
        while json.peek() != 0 {
            if json.peek() == b'[' {
                items!(json => self.add_response(json)?);
            } else if json.peek() == b'{' {
                self.add_response(json)?;
            } else {
                return Err(json.expected("an object"));
            }
        }
        Ok(())
    }

    fn add_response(&mut self, json: &mut Cursor<'a>) -> Result<()> {
        let start = *json;
        let (mut status, mut message, mut refusal, mut known) = (None, None, None, false);
        let mut continues = false;
        members!(json, key => match key {
            b"BlockType" => {
                *json = start;
                return self.add_block(json);
            }
            b"Blocks" => known |= self.add_blocks(json)?,
            b"ExpenseDocuments" | b"IdentityDocuments" => {
                items!(json => {
                    members!(json, key => match key {
                        b"Blocks" => known |= self.add_blocks(json)?,
                        _ => json.skip()?,
                    });
                });
            }
            b"DocumentMetadata" => {
                members!(json, key => match key {
                    b"Pages" if !json.null() => {
                        self.declared = self.declared.max(number(json)? as usize);
                    }
                    b"Pages" => {}
                    _ => json.skip()?,
                });
            }
            b"JobStatus" => status = text(json)?,
            b"StatusMessage" => message = text(json)?,
            b"Message" | b"message" if json.peek() == b'"' => refusal = text(json)?,
            b"NextToken" => continues = text(json)?.is_some_and(|token| !token.is_empty()),
            _ => json.skip()?,
        });
        (self.responses, self.continues) = (self.responses + 1, continues);
        let said = message.or(refusal).map_or(String::new(), |said| format!(": {said:?}"));
        match status.as_deref() {
            Some("FAILED") => Err(Error::data(format!("the Textract job failed{said}"))),
            Some("IN_PROGRESS") => {
                Err(Error::data(format!("the Textract job is in progress{said}"))
                    .hint("fetch its result again once `JobStatus` is SUCCEEDED"))
            }
            _ if known => Ok(()),
            _ => Err(Error::data(format!("this is no Textract response with `Blocks`{said}"))),
        }
    }

    /// Adds an array of blocks, and says whether there was one.
    fn add_blocks(&mut self, outer: &mut Cursor<'a>) -> Result<bool> {
        // A copy stays in registers.
        let mut json = *outer;
        let found = json.peek() == b'[';
        items!(json => self.add_block(&mut json)?);
        *outer = json;
        Ok(found)
    }

    #[inline(always)]
    fn add_block(&mut self, json: &mut Cursor<'a>) -> Result<()> {
        json.peek();
        let (start, first_child) = (*json, self.children.len());
        let (mut kind, mut id, mut text, mut bounds): (&[u8], _, _, _) = (b"", None, None, None);
        members!(json, key [
            "BlockType", "Confidence", "Text", "Geometry", "Id", "TextType", "Page", "Relationships"
        ] => match key {
            b"BlockType" => {
                json.peek();
                kind = if json.literal("\"WORD\"") { b"WORD" } else { json.string()?.bytes };
                if kind != b"WORD" && kind != b"LINE" {
                    json.leave(b'{')?;
                    break;
                }
            }
            _ if json.null() => {}
            b"Id" => id = Some(json.id()?),
            b"TextType" if json.literal("\"PRINTED\"") => {}
            b"Text" => text = Some(json.string()?),
            b"Geometry" if kind != b"LINE" => {
                members!(json, key ["BoundingBox", "Polygon"] => match key {
                    b"BoundingBox" => bounds = bounding_box(json)?,
                    _ => json.skip()?,
                });
            }
            b"Relationships" => add_children(json, &mut self.children)?,
            _ => json.skip()?,
        });
        if kind != b"LINE" {
            self.children.truncate(first_child);
        }
        match (kind, id, text, bounds) {
            (b"WORD", Some(id), Some(text), Some(bounds)) => {
                self.words.push(Word { id, text, bounds });
                return Ok(());
            }
            (b"WORD", None, ..) => return Err(start.fault("a WORD block has no `Id`")),
            (b"WORD", _, None, _) => return Err(start.fault("a WORD block has no `Text`")),
            (b"WORD", ..) => return Err(start.fault("a WORD block has no whole `BoundingBox`")),
            (b"LINE", ..) if self.pages.is_empty() => {
                return Err(start
                    .fault("a LINE block comes before any PAGE")
                    .hint("if the response has several parts, the first is missing"));
            }
            (b"LINE", ..) => self.lines.push(first_child..self.children.len()),
            (b"PAGE", ..) => self.pages.push((start, self.lines.len())),
            (b"", ..) => return Err(start.fault("a block has no `BlockType`")),
            _ => {}
        }
        self.others.push(start);
        Ok(())
    }
}

/// The id and the children of the block at the cursor.
pub fn relations(mut json: Cursor<'_>) -> Result<(&[u8], Vec<&[u8]>)> {
    let (mut id, mut children): (&[u8], _) = (b"", Vec::new());
    members!(json, key => match key {
        b"Id" if json.peek() == b'"' => id = json.string()?.bytes,
        b"Relationships" => add_children(&mut json, &mut children)?,
        _ => json.skip()?,
    });
    Ok((id, children))
}

#[inline(always)]
fn add_children<'a>(json: &mut Cursor<'a>, children: &mut Vec<&'a [u8]>) -> Result<()> {
    items!(json => {
        let (before, mut is_child) = (children.len(), false);
        members!(json, key ["Type", "Ids"] => match key {
            b"Type" => is_child = json.string()?.bytes == b"CHILD",
            b"Ids" => {
                items!(json => children.push(json.id()?));
            }
            _ => json.skip()?,
        });
        if !is_child {
            children.truncate(before);
        }
    });
    Ok(())
}

fn text(json: &mut Cursor) -> Result<Option<String>> {
    Ok(if json.null() { None } else { json.string()?.text().map(String::from) })
}

fn parse(digits: &[u8]) -> Option<f64> {
    crate::format::measure(str::from_utf8(digits).ok()?)
}

fn number(json: &mut Cursor) -> Result<f64> {
    json.peek();
    let start = *json;
    json.bare().ok().and_then(parse).ok_or_else(|| start.expected("a number"))
}

/// One of the numbers of a bounding box.
#[derive(Clone, Copy)]
enum Side<'a> {
    /// The text, and its first eight decimals.
    Decimals(&'a [u8], u32),
    Number(f64),
}

impl Side<'_> {
    fn exact(self) -> f64 {
        match self {
            Side::Decimals(digits, _) => parse(digits).unwrap_or_default(),
            Side::Number(number) => number,
        }
    }
}

/// The box that float64 arithmetic gives: each edge is multiplied by 1000 and cut toward zero.
#[inline(always)]
fn bounding_box(json: &mut Cursor) -> Result<Option<Bounds>> {
    let mut sides = [None; 4];
    members!(json, key ["Width", "Height", "Left", "Top"] => {
        match key {
            b"Left" => sides[0] = Some(side(json)?),
            b"Top" => sides[1] = Some(side(json)?),
            b"Width" => sides[2] = Some(side(json)?),
            b"Height" => sides[3] = Some(side(json)?),
            _ => json.skip()?,
        }
    });
    let [Some(left), Some(top), Some(width), Some(height)] = sides else { return Ok(None) };
    let ([x0, x1], [y0, y1]) = (edges(left, width), edges(top, height));
    Ok(Some([x0, y0, x1, y1]))
}

#[inline(always)]
fn side<'a>(json: &mut Cursor<'a>) -> Result<Side<'a>> {
    match json.fraction() {
        Some((digits, decimals)) => Ok(Side::Decimals(digits, decimals)),
        None => {
            let mut rest = *json;
            let number = number(&mut rest)?;
            *json = rest;
            Ok(Side::Number(number))
        }
    }
}

#[inline(always)]
fn edges(start: Side, length: Side) -> [i32; 2] {
    // Eight decimals are 100,000 steps of the grid, and the later ones add less than two steps to
    // a sum. So they can matter only within a few steps of a whole number.
    const STEPS: u32 = 100_000;
    if let (Side::Decimals(_, start), Side::Decimals(_, length)) = (start, length) {
        let steps = [start, start + length];
        if steps.iter().all(|steps| (1..STEPS - 3).contains(&(steps % STEPS))) {
            return steps.map(|steps| (steps / STEPS) as i32);
        }
    }
    let start = start.exact();
    [start, start + length.exact()].map(|edge| (edge * 1000.0) as i32)
}
