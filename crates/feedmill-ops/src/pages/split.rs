//! `split_page`, which makes rows of pages.

use std::ops::Range;

use feedmill_core::sequences::{RowPlan, Sequences};
use feedmill_core::{Error, Fields, Name, Record, Result};
use feedmill_op::{
    Action, Context, ListKind, OneOrMany, Packer, Positive, builds, declare, from_arg,
};
use feedmill_page::boxes::{Bounds, repair};
use feedmill_page::split;
use feedmill_text::mask::IGNORE;
use feedmill_text::pack::Span;

use super::fields::{
    BBOX, LINE_BOXES, TOKEN_LINES, WORD_LENGTHS, boxes_mut, check_length, check_lines,
};
use crate::frame::Frame;
use crate::pack::{arrays, fills, token_counts};
use crate::tokens::{INPUT_IDS, LABELS, flat_mut};

/// The box of a special token.
pub(super) struct TokenBox(Bounds);

from_arg!(TokenBox, "a box of four numbers from 0 to 1000", "Sequence[int]", |value| {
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
    /// It also has the `labels` of `encode_page`, where a word that comes again has -100.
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

builds!(SplitPage, |op, builder| {
    let least = op.start.len() + op.end.len() + 1;
    if op.length.0 < least {
        return Err(Error::recipe(format!("a row needs a `length` of {least} or more")));
    }
    let mut columns = vec![INPUT_IDS, BBOX, TOKEN_LINES, WORD_LENGTHS];
    if matches!(builder.schema.field(&LABELS).list, Some(ListKind::PerToken { .. })) {
        columns.push(LABELS);
    }
    Action::pack(PageSplitter { settings: op, columns })
});

struct PageSplitter {
    settings: SplitPage,
    /// The fields that have an entry for each token, and `word_lengths`.
    columns: Vec<Name>,
}

impl PageSplitter {
    /// The fields that each row gets from its page.
    fn carried(&self) -> impl Iterator<Item = &Name> {
        const ALWAYS: &Name = &LINE_BOXES;
        std::iter::once(ALWAYS).chain(&self.settings.carry.0)
    }
}

impl Packer for PageSplitter {
    fn add(&self, mut page: Record, pages: &mut Sequences) -> Result<()> {
        check_lines(&mut page)?;
        let tokens = ("input_ids", flat_mut::<i32>(&mut page, &INPUT_IDS)?.len());
        let lengths = flat_mut::<u32>(&mut page, &WORD_LENGTHS)?;
        if lengths.iter().map(|&length| length as usize).sum::<usize>() != tokens.1 {
            return Err(Error::data("`word_lengths` must add up to the length of `input_ids`"));
        }
        check_length((&BBOX, boxes_mut(&mut page, &BBOX)?.len()), tokens)?;
        for name in self.columns.iter().filter(|name| [TOKEN_LINES, LABELS].contains(name)) {
            check_length((name, flat_mut::<i32>(&mut page, name)?.len()), tokens)?;
        }
        let carried = self.carried().filter(|name| !self.columns.contains(name));
        let carried = carried.filter_map(|name| Some((name.clone(), page.remove(name)?))).collect();
        pages.push(&arrays(&page, &self.columns), Some(carried))
    }

    fn plan(&self, pages: &mut Sequences, cx: &mut Context) -> Result<RowPlan> {
        let SplitPage { length, start, end, .. } = &self.settings;
        let (budget, frame) = (length.0 - start.len() - end.len(), Frame::new(start, end));
        token_counts(pages, cx)?;
        let words = pages.take_numbers::<u32>(&WORD_LENGTHS)?;
        let mut plan = RowPlan::new([&start[..], end].concat(), fills(pages, cx.schema));
        for (document, lengths) in words.lists::<u32>().enumerate() {
            let too_long = lengths.iter().filter(|&&length| length as usize > budget);
            cx.tally.truncated_tokens += too_long.map(|&length| u64::from(length)).sum::<u64>();
            let mut starts = Vec::with_capacity(lengths.len() + 1);
            starts.push(0);
            for &length in lengths {
                starts.push(starts[starts.len() - 1] + length as usize);
            }
            let mut done = 0usize;
            for words in split(lengths, budget) {
                let tokens = starts[words.start]..starts[words.end];
                let repeated = done.saturating_sub(tokens.start);
                done = tokens.end;
                plan.push([frame.around(Span { document, tokens }, true, true)], repeated);
            }
        }
        Ok(plan)
    }

    fn finish(&self, rows: &mut Sequences, planned: &[(&RowPlan, Range<usize>)]) {
        let SplitPage { start, end, end_box, .. } = &self.settings;
        for boxes in rows.column(&BBOX).into_iter().flat_map(|column| column.lists_mut::<i32>()) {
            boxes.as_chunks_mut().0.iter_mut().rev().take(end.len()).for_each(|it| *it = end_box.0);
        }
        if self.columns.contains(&LABELS)
            && let Some(labels) = rows.column(&LABELS)
        {
            let repeated =
                planned.iter().flat_map(|(plan, rows)| rows.clone().map(|row| plan.tag(row)));
            for (labels, repeated) in labels.lists_mut::<i32>().zip(repeated) {
                labels[start.len()..][..repeated].fill(IGNORE);
            }
        }
    }

    fn needs(&self) -> Fields {
        let names = self.columns.iter().chain(self.carried());
        names.fold(Fields::NONE, |fields, name| fields.with(name))
    }
}
