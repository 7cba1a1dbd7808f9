//! Collects the PAGE, LINE and WORD blocks of Textract responses.

use std::cell::Cell;
use std::ops::Range;

use feedmill_core::{Error, Result};

use super::block::{BlockFields, BlockType, Holes, add_children};
use super::cursor::{JsonCursor, RawString, items, members};
use super::geometry::number;
use super::shapes::ShapeCache;
use super::simd::{Portable, Simd};
use crate::boxes::Bounds;

pub struct WordBlock<'a> {
    pub id: &'a [u8],
    pub text: RawString<'a>,
    pub bounds: Bounds,
}

#[derive(Default)]
pub struct BlockList<'a> {
    /// Where each PAGE block starts, and how many lines come before it.
    pub pages: Vec<(JsonCursor<'a>, usize)>,
    /// Each line's part of `children`.
    pub lines: Vec<Range<usize>>,
    pub children: Vec<&'a [u8]>,
    pub words: Vec<WordBlock<'a>>,
    /// Where each block that is no word starts. Its id is read only if one is looked for.
    pub others: Vec<JsonCursor<'a>>,
    pub responses: usize,
    /// The most pages that a response says that the document has.
    pub declared: usize,
    /// Whether the last response has a `NextToken`.
    pub continues: bool,
    shapes: ShapeCache,
    /// The holes of the last block that was read by its keys.
    holes: Holes,
}

thread_local! {
    /// The shapes and buffers of this thread's last document. A corpus mostly shares its shapes.
    static RECYCLED: Cell<Option<BlockList<'static>>> = const { Cell::new(None) };
}

impl<'a> BlockList<'a> {
    pub fn new() -> BlockList<'a> {
        RECYCLED.take().unwrap_or_default()
    }

    /// Leaves the shapes and the memory to this thread's next document.
    pub fn recycle(self) {
        /// An empty vector in the memory of `items`, which `collect` reuses for items of one size.
        fn emptied<T, U>(mut items: Vec<T>) -> Vec<U> {
            items.clear();
            items.shrink_to(MOST_RECYCLED);
            items.into_iter().filter_map(|_| None).collect()
        }
        const MOST_RECYCLED: usize = 8 << 10;
        RECYCLED.set(Some(BlockList {
            pages: emptied(self.pages),
            lines: emptied(self.lines),
            children: emptied(self.children),
            words: emptied(self.words),
            others: emptied(self.others),
            holes: emptied(self.holes),
            shapes: self.shapes,
            ..BlockList::default()
        }));
    }

    /// Adds a file: responses or blocks, alone, in an array or one after the other.
    pub fn add_file(&mut self, file: &'a [u8]) -> Result<()> {
        let json = &mut JsonCursor::new(file);
        while json.peek() != 0 {
            if json.peek() == b'[' {
                items!(json => self.add_response(json)?);
            } else if json.peek() == b'{' {
                self.add_response(json)?;
            } else {
                return Err(json.expected("an object").into());
            }
        }
        Ok(())
    }

    fn add_response(&mut self, json: &mut JsonCursor<'a>) -> Result<()> {
        json.peek();
        let start = *json;
        let (mut status, mut message, mut refusal, mut known) = (None, None, None, false);
        let mut continues = false;
        members!(json, key => match key {
            b"BlockType" => {
                *json = start;
                self.add_block(json)?;
                return Ok(());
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
    fn add_blocks(&mut self, json: &mut JsonCursor<'a>) -> Result<bool> {
        #[cfg(target_arch = "x86_64")]
        if let Some(simd) = super::simd::Avx2::detect() {
            return simd.run(
                #[inline(always)]
                || self.add_blocks_with(simd, json),
            );
        }
        self.add_blocks_with(Portable, json)
    }

    #[inline(always)]
    fn add_blocks_with(&mut self, simd: impl Simd, outer: &mut JsonCursor<'a>) -> Result<bool> {
        // A local copy of the cursor stays in registers.
        let mut json = outer.with(simd);
        let found = json.peek() == b'[';
        let mut more = json.enter(b'[')?;
        while more {
            let (mut start, first_child) = (json.with(Portable), self.children.len());
            match self.shapes.read(&mut json, &mut self.children) {
                Some(fields) => self.keep(fields, start, first_child)?,
                None => {
                    more = self.add_and_learn(&mut start)?;
                    json.at = start.at;
                }
            }
        }
        outer.at = json.at;
        Ok(found)
    }

    /// Adds a block of an array by its keys. If another follows, it says so and learns the shape.
    #[inline(never)]
    fn add_and_learn(&mut self, json: &mut JsonCursor<'a>) -> Result<bool> {
        json.peek();
        let (start, kind) = (json.at, self.add_block(json)?);
        if !json.more(b']')? {
            return Ok(false);
        }
        json.peek();
        self.shapes.learn(kind, json.file, start..json.at, &self.holes);
        Ok(true)
    }

    /// Adds a block by its keys.
    fn add_block(&mut self, json: &mut JsonCursor<'a>) -> Result<BlockType> {
        let (start, first_child) = (*json, self.children.len());
        self.holes.clear();
        let fields = BlockFields::read(json, &mut self.children, &mut self.holes)?;
        let kind = fields.kind;
        self.keep(fields, start, first_child)?;
        Ok(kind)
    }

    #[inline(always)]
    fn keep(
        &mut self,
        fields: BlockFields<'a>,
        start: JsonCursor<'a>,
        first_child: usize,
    ) -> Result<()> {
        let BlockFields { kind, id, text, bounds } = fields;
        if kind != BlockType::Line {
            self.children.truncate(first_child);
        }
        match (kind, id, text, bounds) {
            (BlockType::Word, Some(id), Some(text), Some(bounds)) => {
                self.words.push(WordBlock { id, text, bounds });
                return Ok(());
            }
            (BlockType::Word, None, ..) => return Err(start.fault("a WORD block has no `Id`")),
            (BlockType::Word, _, None, _) => return Err(start.fault("a WORD block has no `Text`")),
            (BlockType::Word, ..) => {
                return Err(start.fault("a WORD block has no whole `BoundingBox`"));
            }
            (BlockType::Line, ..) if self.pages.is_empty() => {
                return Err(start
                    .fault("a LINE block comes before any PAGE")
                    .hint("if the response has several parts, the first is missing"));
            }
            (BlockType::Line, ..) => self.lines.push(first_child..self.children.len()),
            (BlockType::Page, ..) => self.pages.push((start, self.lines.len())),
            (BlockType::Missing, ..) => return Err(start.fault("a block has no `BlockType`")),
            _ => {}
        }
        self.others.push(start);
        Ok(())
    }
}

/// The id and the children of the block at the cursor.
pub fn relations(mut json: JsonCursor<'_>) -> Result<(&[u8], Vec<&[u8]>)> {
    let (mut id, mut children): (&[u8], _) = (b"", Vec::new());
    members!(json, key => match key {
        b"Id" if json.peek() == b'"' => id = json.string()?.bytes(),
        b"Relationships" => add_children(&mut json, &mut children, &mut Vec::new())?,
        _ => json.skip()?,
    });
    Ok((id, children))
}

fn text(json: &mut JsonCursor) -> Result<Option<String>> {
    Ok(if json.null() { None } else { json.string()?.text().map(String::from) })
}
