//! Amazon Textract's JSON, as the text, analysis, expense and identity calls return it.
//!
//! A PAGE block owns the blocks up to the next one. Its lines are its LINE blocks in file order,
//! and a line's words are its children in the order of their ids. Ids resolve across responses.
//!
//! The parser is our own, since the fastest JSON crate, `jiter`, would take over three times the CPU
//! time for a page without its image.

mod block;
mod blocks;
mod brackets;
mod cursor;
mod geometry;
mod shapes;
mod simd;

use std::collections::HashMap;

use feedmill_core::{Error, Result, wording};

use self::blocks::{BlockList, relations};
use crate::Page;

pub fn parse(parts: &[&[u8]]) -> Result<Vec<Page>> {
    let mut blocks = BlockList::new();
    for (number, part) in (1..).zip(parts) {
        blocks.add_file(part).map_err(|error| match parts.len() {
            1 => error,
            _ => error.within(format_args!("in its part {number}")),
        })?;
    }
    let (found, declared) = (blocks.pages.len(), blocks.declared);
    if found < declared {
        let declared = wording::count(declared as u64, "page");
        return Err(incomplete(&blocks, format!("it declares {declared} and holds {found}")));
    } else if found == 0 {
        return Err(Error::data("the response has no PAGE block"));
    }
    let mut index = BlockIndex { blocks: &blocks, next: 0, by_id: None };
    let pages: Vec<_> = (0..found).map(|page| index.page(page)).collect::<Result<_>>()?;
    // A lost part that held only lines leaves words over, or a page that is shorter than it says.
    let used: usize = pages.iter().map(|page| page.lines.len()).sum();
    if blocks.continues || blocks.responses > 1 && used < blocks.words.len() {
        (0..found).try_for_each(|page| index.check_children(page))?;
    } else if blocks.pages[found - 1].1 == blocks.lines.len() {
        // A last page without lines may be blank, or cut off just after its PAGE block.
        index.check_children(found - 1)?;
    }
    if used == 0 && !blocks.words.is_empty() {
        return Err(Error::data("the response has WORD blocks, but no LINE has one as its child"));
    }
    blocks.recycle();
    Ok(pages)
}

fn incomplete(blocks: &BlockList, cause: String) -> Error {
    let error = Error::data(format!("the response is incomplete: {cause}"));
    error.hint(match blocks.continues {
        true => "its last part has a `NextToken`; fetch the next parts, and save all as one list",
        false => "a part of it is missing, or the job left pages out",
    })
}

/// Whether two ids are equal. UUIDs are compared without a call.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    match (a.as_array::<36>(), b.as_array::<36>()) {
        (Some(a), Some(b)) => [0, 16, 20].iter().all(|&at| a[at..at + 16] == b[at..at + 16]),
        _ => a == b,
    }
}

/// Finds blocks by their ids.
struct BlockIndex<'a> {
    blocks: &'a BlockList<'a>,
    /// The word after the last one found. Words nearly always come in the order of their lines.
    next: usize,
    /// Each block's index among the words, if it is one.
    by_id: Option<HashMap<&'a [u8], Option<usize>>>,
}

impl<'a> BlockIndex<'a> {
    fn page(&mut self, number: usize) -> Result<Page> {
        let BlockList { pages, lines, children, words, .. } = self.blocks;
        let end = pages.get(number + 1).map_or(lines.len(), |next| next.1);
        let lines = &lines[pages[number].1..end];
        let all =
            lines.first().zip(lines.last()).map_or(0..0, |(first, last)| first.start..last.end);
        let mut page = Page::default();
        page.reserve(all.len());
        // A large file has left the nearest caches by now. In a loop this short, the waits overlap.
        let in_order = words.get(self.next..self.next + all.len()).is_some_and(|words| {
            words.iter().zip(&children[all]).all(|(word, id)| same(word.id, id))
        });
        for (line, ids) in (0..).zip(lines) {
            for &id in &children[ids.clone()] {
                let found = if in_order { Some(self.next) } else { self.word(id, number)? };
                let Some(at) = found else { continue };
                words[at].text.append_to(&mut page.text).ok_or_else(|| {
                    let text = String::from_utf8_lossy(words[at].text.bytes());
                    Error::data(format!("the word {text:?} has invalid UTF-8 or a bad escape"))
                })?;
                page.end_word(words[at].bounds, line);
                self.next = at + 1;
            }
        }
        Ok(page)
    }

    /// The index of the word that `page` refers to as `id`, unless that is another kind of block.
    #[inline(always)]
    fn word(&mut self, id: &[u8], page: usize) -> Result<Option<usize>> {
        let blocks = self.blocks;
        let near = blocks.words.iter().skip(self.next).take(8).position(|word| same(word.id, id));
        match near {
            Some(ahead) => Ok(Some(self.next + ahead)),
            None => self.look_up(id, page),
        }
    }

    #[cold]
    fn look_up(&mut self, id: &[u8], page: usize) -> Result<Option<usize>> {
        let blocks = self.blocks;
        let by_id = self.by_id.get_or_insert_with(|| {
            blocks.words.iter().enumerate().map(|(at, word)| (word.id, Some(at))).collect()
        });
        if !by_id.contains_key(id) {
            for &other in &blocks.others {
                by_id.entry(relations(other)?.0).or_default();
            }
        }
        by_id.get(id).copied().ok_or_else(|| {
            let (page, id) = (page + 1, String::from_utf8_lossy(id));
            incomplete(blocks, format!("page {page} refers to the block {id:?}, which is missing"))
        })
    }

    fn check_children(&mut self, page: usize) -> Result<()> {
        let children = relations(self.blocks.pages[page].0)?.1;
        children.into_iter().try_for_each(|id| self.word(id, page).map(drop))
    }
}
