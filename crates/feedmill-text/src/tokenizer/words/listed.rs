//! The cuts of a split pattern that no rule knows: one after each of its words.

use super::cuts::STRIDE;
use crate::tokenizer::split::Splitter;

#[derive(Default)]
pub struct ListedCuts {
    /// For each block, the bits that a rule would give.
    pub blocks: Vec<u64>,
    kept: String,
}

impl ListedCuts {
    /// Finds the words of `text`, and takes out of it what is in none.
    pub fn list(&mut self, splitter: &Splitter, text: &mut String) -> Result<(), String> {
        let ListedCuts { blocks, kept } = self;
        blocks.clear();
        blocks.resize(text.len().div_ceil(STRIDE), 0);
        kept.clear();
        // The words since the last gap, which are yet to be copied.
        let mut stretch = 0..0;
        splitter.each_word(text, &mut |word| {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            if start > stretch.end {
                kept.push_str(&text[stretch.clone()]);
                stretch.start = start;
            }
            stretch.end = start + word.len();
            let last = kept.len() + stretch.len() - 1;
            blocks[last / STRIDE] |= 2 << (last % STRIDE);
        })?;
        text.truncate(stretch.end);
        text.replace_range(..stretch.start, kept);
        Ok(())
    }
}
