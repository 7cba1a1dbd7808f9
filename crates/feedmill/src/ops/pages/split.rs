//! `split_page`, which makes rows of pages.

use std::sync::Arc;

use feedmill_core::{Error, Fields, Name, Record, Result};
use feedmill_page::boxes::{Bounds, repair};
use feedmill_page::split;

use super::fields::{
    BBOX, LINE_BOXES, TOKEN_LINES, WORD_LENGTHS, box_value, boxes, boxes_mut, check_length,
    check_lines,
};
use crate::op::tokens::{INPUT_IDS, flat, flat_mut};
use crate::op::{
    Action, Build, Builder, Context, GroupOp, Made, OneOrMany, Positive, declare, from_arg,
};

/// The box of a special token.
pub(super) struct TokenBox(Bounds);

from_arg!(TokenBox, Plain, "a box of four numbers from 0 to 1000", "Sequence[int]", |value| {
    let mut bounds = Bounds::try_from(Vec::<i32>::from_arg(value)?).ok()?;
    (!repair(&mut bounds)).then_some(TokenBox(bounds))
});

declare! {
    /// Makes rows of what `encode_page` gives, splitting a long page between two words.
    ///
    /// A row takes words while they fit. One that is under half full reaches back into the row
    /// before. A word longer than a row is left out and counted in `truncated_tokens`, and a page
    /// without tokens is counted in `empty`.
    ///
    /// A row holds `input_ids`, `bbox`, `token_lines`, `line_boxes` and the fields in `carry`.
    ///
    /// Example: `read("pages") | encode_page("FacebookAI/roberta-base") | split_page(64, [0], [2])`
    SplitPage as "split_page" {
        /// The most tokens in a row.
        length: Positive = "512",
        /// Ids to put before the words. Their box is empty.
        start: Vec<i32> = "()",
        /// Ids to put after the words.
        end: Vec<i32> = "()",
        /// The box of those.
        end_box: TokenBox = "(0, 0, 0, 0)",
        /// Fields that each row gets from its page, if the page has them.
        carry: OneOrMany = "(\"image\", \"document\")",
    }
}

impl Build for SplitPage {
    fn build(self, _: &mut Builder) -> Result<Action> {
        let least = self.start.len() + self.end.len() + 1;
        if self.length.0 < least {
            return Err(Error::recipe(format!("a row needs a `length` of {least} or more")));
        }
        Ok(Action::Group(Arc::new(self)))
    }
}

impl SplitPage {
    /// `items`, between `before` for each start token and `after` for each end token.
    fn framed<T: Copy>(&self, before: T, items: &[T], after: T) -> Vec<T> {
        let mut row = Vec::with_capacity(self.start.len() + items.len() + self.end.len());
        row.resize(self.start.len(), before);
        row.extend_from_slice(items);
        row.resize(row.len() + self.end.len(), after);
        row
    }

    fn rows(&self, page: &mut Record, cx: &mut Context) -> Vec<Record> {
        let lengths: &[u32] = flat(page, &WORD_LENGTHS).unwrap_or_default();
        let ids: &[i32] = flat(page, &INPUT_IDS).unwrap_or_default();
        let lines: &[i32] = flat(page, &TOKEN_LINES).unwrap_or_default();
        let budget = self.length.0 - self.start.len() - self.end.len();
        let too_long = lengths.iter().filter(|&&length| length as usize > budget);
        cx.tally.truncated_tokens += too_long.map(|&length| u64::from(length)).sum::<u64>();
        cx.tally.empty += u64::from(ids.is_empty());
        let mut starts = Vec::with_capacity(lengths.len() + 1);
        starts.push(0);
        lengths.iter().for_each(|&length| starts.push(starts[starts.len() - 1] + length as usize));
        let row = |words: std::ops::Range<usize>| {
            let (tokens, mut row) =
                (starts[words.start]..starts[words.end], Record::with_capacity(10));
            row.set(INPUT_IDS, [&self.start, &ids[tokens.clone()], &self.end].concat());
            let bbox = self.framed([0; 4], &boxes(page, &BBOX)[tokens.clone()], self.end_box.0);
            row.set(BBOX, box_value(bbox));
            row.set(TOKEN_LINES, self.framed(-1, &lines[tokens], -1));
            row
        };
        let mut rows: Vec<_> = split(lengths, budget).into_iter().map(row).collect();
        for name in std::iter::once(&LINE_BOXES).chain(&self.carry.0) {
            let Some(value) = page.remove(name) else { continue };
            // The last row gets the value itself, so a page of one row is not copied.
            for (value, row) in std::iter::repeat_n(value, rows.len()).zip(&mut rows) {
                row.set(name.clone(), value);
            }
        }
        rows
    }
}

impl GroupOp for SplitPage {
    fn prepare(&self, record: &mut Record) -> Result<()> {
        check_lines(record)?;
        let tokens = ("input_ids", flat_mut::<i32>(record, &INPUT_IDS)?.len());
        let lengths = flat_mut::<u32>(record, &WORD_LENGTHS)?;
        if lengths.iter().map(|&length| length as usize).sum::<usize>() != tokens.1 {
            return Err(Error::data("`word_lengths` must add up to the length of `input_ids`"));
        }
        check_length((&BBOX, boxes_mut(record, &BBOX)?.len()), tokens)?;
        check_length((&TOKEN_LINES, flat_mut::<i32>(record, &TOKEN_LINES)?.len()), tokens)
    }

    fn combine(&self, pages: &mut [&mut Record], cx: &mut Context) -> Vec<Made> {
        let mut made = Vec::new();
        for (at, page) in pages.iter_mut().enumerate() {
            made.extend(self.rows(page, cx).into_iter().map(|row| (row, smallvec::smallvec![at])));
        }
        made
    }

    fn needs(&self) -> Fields {
        let own: [Name; 5] = [INPUT_IDS, BBOX, WORD_LENGTHS, TOKEN_LINES, LINE_BOXES];
        own.iter().chain(&self.carry.0).fold(Fields::NONE, |fields, name| fields.with(name))
    }

    fn row_length(&self) -> usize {
        // Rows are not packed, so longer ones need no larger group.
        1
    }

    fn is_random(&self) -> bool {
        false
    }
}
