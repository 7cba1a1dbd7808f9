//! `pack`, and what the other packers share with it.

mod fields;
mod images;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;

use feedmill_core::sequences::{Fill, IMAGE_SPANS, RowPlan, Sequences, TokenColumn};
use feedmill_core::{Array, Element, Error, Fields, Name, Record, Result, Value};
use feedmill_formats::tokens::Wrapping;
use feedmill_op::{
    Action, Context, Cutting, ListKind, OneOrMany, Packer, Positive, Schema, builds, choices,
    declare,
};
use feedmill_text::pack::{Packing, Span, mend_end_only_rows, pack};
use smallvec::{SmallVec, smallvec};

use crate::frame::Frame;
use crate::overlap::overlapping_rows;
use crate::stored_ids::refuse_packed_rows;
use crate::tokens::{DOCUMENT_LENGTHS, INPUT_IDS, WORD_STARTS, flat_mut, per_token_kind};

/// What the start and end tokens go around.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Wrap {
    Document,
    Row,
}

choices!(Wrap { "document" => Wrap::Document, "row" => Wrap::Row });

declare! {
    /// Packs documents' `input_ids` into rows, splitting long ones and losing no token.
    ///
    /// A row holds `input_ids`, not padded yet, `document_lengths`, and every field that has a number
    /// or an array for each token, such as `labels` or a loss mask. Any other array is an error until
    /// `drop` or `keep` removes it. Text, single numbers and `sentence_ends` are dropped. A document
    /// without tokens is counted and passed over. The `image_spans` of a row's documents are joined.
    ///
    /// At a `start` or `end` token a field has the value of the nearest token. Labels have -100
    /// there, or that token's id if they are the document's own ids and the nearest one counts.
    ///
    /// Example: `encode("openai-community/gpt2") | pack(1024, end=[50256])`
    Pack as "pack" {
        /// The most tokens in a row.
        length: Positive,
        /// Ids to put before each document.
        start: Vec<i32> = "()",
        /// Ids to put after each document.
        end: Vec<i32> = "()",
        /// "concat" fills every row but a group's last. "best_fit" splits only documents longer
        /// than a row. "none" gives each document rows of its own.
        packing: Packing = "\"concat\"",
        /// Whether a row may hold nothing but `end` ids, which leave nothing to predict. If not,
        /// such a row takes over the token before them.
        end_alone: bool = "True",
        /// "row" puts `start` and `end` around each row instead, and nothing between its documents.
        wrap: Wrap = "\"document\"",
        /// The only fields to carry, where a record has them. All others are dropped, and not read.
        carry: Option<OneOrMany> = "None",
        /// Starts each row with so many tokens from the end of the one before, under "concat". With
        /// 1, a shift of the labels leaves no token without its prediction.
        overlap: u64 = "0",
        /// With `overlap` and in place of `end`: ids to put after a group's last document alone.
        last: Vec<i32> = "()",
        /// Adds `start` and `end` only to a document that does not have them already.
        if_missing: bool = "False",
        /// The most images in a row, for documents that have `image_spans`. Those are never split.
        max_images: Option<Positive> = "None",
    }
}

builds!(Pack, |op, builder| {
    let least = match op.wrap {
        Wrap::Row => op.start.len() + op.end.len() + 1,
        // The row that gives up a token must keep one of its own.
        Wrap::Document if !op.end_alone => op.start.len() + 2 * op.end.len() + 1,
        Wrap::Document => 1,
    };
    if op.length.0 < least {
        let cause = format!("for each row to have a label, `length` must be {least} or more");
        return Err(Error::recipe(cause));
    }
    if op.overlap > 0 && (op.packing != Packing::Concat || op.wrap == Wrap::Row) {
        return Err(Error::recipe("`overlap` needs `packing=\"concat\"` and `wrap=\"document\"`"));
    } else if op.overlap >= op.length.0 as u64 {
        return Err(Error::recipe("`overlap` must be less than `length`"));
    } else if !op.last.is_empty() && (op.overlap == 0 || !op.end.is_empty()) {
        return Err(Error::recipe("`last` needs `overlap`, and no `end`"));
    }
    let may_split = op.packing == Packing::Concat || op.wrap == Wrap::Row;
    if builder.schema.has_image_spans && may_split {
        return Err(images::split_error());
    }
    if let Some(&id) = op.end.last().or(op.last.last()) {
        builder.ids.end_documents_with(id);
    }
    (builder.schema.is_packed, builder.schema.is_padded) = (true, false);
    Action::pack(DocumentPacker { settings: op, schema: builder.schema.clone() })
});

struct DocumentPacker {
    settings: Pack,
    /// What is known of the fields that come in.
    schema: Schema,
}

impl DocumentPacker {
    /// The ids that go around each document.
    fn wrapping(&self) -> Wrapping {
        let Pack { start, end, if_missing, wrap, .. } = &self.settings;
        match wrap {
            Wrap::Row => Wrapping::default(),
            Wrap::Document => {
                Wrapping { start: start.clone(), end: end.clone(), if_missing: *if_missing }
            }
        }
    }

    /// The frame of each of `documents`. Version 1 gave each all of it.
    fn frames(&self, documents: &Sequences, cx: &Context) -> Vec<Frame> {
        let (frame, wrapping) =
            (Frame::new(&self.settings.start, &self.settings.end), self.wrapping());
        match documents.columns().first().filter(|ids| i32::items(ids.data()).is_some()) {
            Some(ids) if wrapping.if_missing && cx.mends_rows => {
                ids.lists().map(|ids| frame.only(wrapping.adds(ids, ids))).collect()
            }
            _ => vec![frame.only([self.settings.wrap == Wrap::Document; 2]); documents.len()],
        }
    }

    /// Rows that overlap, from `pieces` of the documents whose positions count the special tokens.
    fn plan_overlapping(
        &self,
        documents: &Sequences,
        (lengths, frames): (&[usize], &[Frame]),
        mut pieces: Vec<Span>,
    ) -> RowPlan {
        let Pack { length: Positive(length), start, end, overlap, last, .. } = &self.settings;
        let closes = |piece: &Span| {
            piece.tokens.end >= frames[piece.document].length(lengths[piece.document])
        };
        pieces.retain(|piece| !piece.tokens.is_empty());
        if let Some(piece) = pieces.last_mut().filter(|piece| closes(piece)) {
            piece.tokens.end += last.len();
        }
        let end = [&end[..], last].concat();
        let mut plan = RowPlan::new([&start[..], &end].concat(), fills(documents, &self.schema));
        // After an edit, a piece may break off within its document. What comes next is not its label.
        for stretch in pieces.split_inclusive(|piece| !closes(piece)) {
            for row in overlapping_rows(stretch, *length, *overlap as usize) {
                let place = |span: &Span| {
                    frames[span.document]
                        .ending_with(last.len())
                        .within(span, lengths[span.document])
                };
                plan.push(row.iter().map(place), 0);
            }
        }
        plan
    }
}

impl Packer for DocumentPacker {
    fn add(&self, mut record: Record, documents: &mut Sequences) -> Result<()> {
        let tokens = flat_mut::<i32>(&mut record, &INPUT_IDS)?.len();
        let spans = self.take_images(&mut record, tokens)?;
        if !documents.is_empty() && documents.documents().is_empty() != spans.is_none() {
            return Err(Error::recipe("only some of the records have `image_spans`"));
        }
        if tokens == 0 || self.settings.carry.as_ref().is_some_and(|names| names.0.is_empty()) {
            return documents.push(&arrays(&record, &[INPUT_IDS]), spans);
        }
        let mut names: SmallVec<[Name; 4]> = smallvec![INPUT_IDS];
        for (name, value) in record.iter_mut().filter(|(name, _)| self.carries(name)) {
            self.align(name, value, tokens)?;
            if value.as_list().is_some() {
                names.push(name.clone());
            }
        }
        if names.contains(&WORD_STARTS) {
            flat_mut::<bool>(&mut record, &WORD_STARTS)?;
        }
        documents.push(&arrays(&record, &names), spans)
    }

    fn plan(&self, documents: &mut Sequences, cx: &mut Context) -> Result<RowPlan> {
        let Pack { length: Positive(length), start, end, packing, .. } = &self.settings;
        let (lengths, frame) = (token_counts(documents, cx)?, Frame::new(start, end));
        let mut plan = RowPlan::new([&start[..], end].concat(), fills(documents, &self.schema));
        if self.settings.wrap == Wrap::Row {
            for row in pack(&lengths, length - start.len() - end.len(), *packing) {
                let last = row.len() - 1;
                let spans = row.into_iter().enumerate();
                plan.push(spans.map(|(at, span)| frame.around(span, at == 0, at == last)), 0);
            }
            return Ok(plan);
        }
        let frames = self.frames(documents, cx);
        let wrapped = frames.iter().zip(&lengths).map(|(frame, &tokens)| frame.length(tokens));
        let wrapped: Vec<_> = wrapped.collect();
        if self.settings.overlap > 0 {
            let whole = |(document, tokens)| Span { document, tokens: 0..tokens };
            let pieces = wrapped.into_iter().enumerate().map(whole).collect();
            return Ok(self.plan_overlapping(documents, (&lengths, &frames), pieces));
        }
        let mut rows = self.rows(documents, (&wrapped, |at| at), *length);
        if !self.settings.end_alone && cx.mends_rows {
            mend_end_only_rows(&mut rows, &wrapped, *length, end.len());
        }
        for row in &rows {
            let place = |span: &Span| frames[span.document].within(span, lengths[span.document]);
            plan.push(row.iter().map(place), 0);
        }
        Ok(plan)
    }

    fn plan_rest(
        &self,
        documents: &mut Sequences,
        runs: &[(usize, Range<usize>)],
        cx: &mut Context,
    ) -> Result<RowPlan> {
        let Pack { length: Positive(length), start, end, end_alone, wrap, .. } = &self.settings;
        let (lengths, frame) = (token_counts(documents, cx)?, Frame::new(start, end));
        // The special tokens go around either each document or each row.
        let (before, after) = if *wrap == Wrap::Row { (0, 0) } else { (start.len(), end.len()) };
        let room = length + before + after - start.len() - end.len();
        let frames = self.frames(documents, cx);
        let wrapped = |(document, run): &(usize, Range<usize>)| {
            let (tokens, own) = (lengths[*document], frames[*document]);
            let before = own.before();
            let first = if run.start == 0 { 0 } else { before + run.start.min(tokens) };
            let last = if run.end > tokens { own.length(tokens) } else { before + run.end };
            Span { document: *document, tokens: first..if tokens == 0 { first } else { last } }
        };
        let pieces: Vec<_> = runs.iter().map(wrapped).collect();
        if self.settings.overlap > 0 {
            return Ok(self.plan_overlapping(documents, (&lengths, &frames), pieces));
        }
        let sizes: Vec<_> = pieces.iter().map(|piece| piece.tokens.len()).collect();
        let mut plan = RowPlan::new([&start[..], end].concat(), fills(documents, &self.schema));
        let mut rows = self.rows(documents, (&sizes, |at| pieces[at].document), room);
        if !end_alone && sizes.iter().all(|&size| size == 0 || size > after) {
            mend_end_only_rows(&mut rows, &sizes, room, after);
        }
        for row in rows {
            let place = |(at, span): (usize, &Span)| {
                let Span { document, tokens: Range { start: first, .. } } = pieces[span.document];
                let span =
                    Span { document, tokens: first + span.tokens.start..first + span.tokens.end };
                match wrap {
                    Wrap::Row => frame.around(span, at == 0, at + 1 == row.len()),
                    Wrap::Document => frames[document].within(&span, lengths[document]),
                }
            };
            plan.push(row.iter().enumerate().map(place), 0);
        }
        Ok(plan)
    }

    fn finish(&self, rows: &mut Sequences, planned: &[(&RowPlan, Range<usize>)]) {
        let (mut lengths, mut ends) =
            (Vec::with_capacity(4 * rows.len()), Vec::with_capacity(rows.len()));
        for (plan, range) in planned {
            for row in range.clone() {
                lengths.extend(plan.spans(row).iter().map(|span| span.length() as u32));
                ends.push(lengths.len());
            }
        }
        rows.set(TokenColumn::new(DOCUMENT_LENGTHS, lengths, ends));
    }

    fn damaged(&self, documents: &Sequences, stop: &AtomicBool) -> BTreeMap<usize, Error> {
        images::damaged(documents, stop)
    }

    fn needs(&self) -> Fields {
        match &self.settings.carry {
            Some(OneOrMany(names)) => {
                let spans = self.schema.has_image_spans.then_some(IMAGE_SPANS);
                let names = names.iter().chain(&spans);
                names.fold(Fields::NONE.with(&INPUT_IDS), |fields, name| fields.with(name))
            }
            None => Fields::ALL,
        }
    }

    fn row_length(&self) -> usize {
        self.settings.length.0
    }

    fn cutting(&self) -> Option<Cutting> {
        let Pack { length: Positive(length), start, end, overlap, last, end_alone, .. } =
            &self.settings;
        let around_row = if self.settings.wrap == Wrap::Row {
            [start.clone(), end.clone()]
        } else {
            Default::default()
        };
        let overlap = *overlap as usize;
        (self.settings.packing == Packing::Concat).then(|| Cutting {
            stride: length - overlap - around_row[0].len() - around_row[1].len(),
            overlap,
            overlaps_last: !last.is_empty(),
            least: match overlap {
                0 if *end_alone => 1,
                0 => end.len() + 1,
                _ => overlap + 1 - last.len().min(overlap),
            },
            around_document: self.wrapping(),
            around_row,
        })
    }

    fn examine(&self, sample: &[&Record]) -> Result<()> {
        if self.settings.if_missing {
            refuse_packed_rows(sample, &self.settings.end)?;
        }
        self.refuse_uncarried(sample)
    }
}

/// Those of the fields `names` that the record has as arrays, for [`Sequences::push`].
pub(crate) fn arrays<'a>(
    record: &'a Record,
    names: &'a [Name],
) -> SmallVec<[(&'a Name, &'a Array); 4]> {
    let mut arrays = SmallVec::new();
    for name in names {
        if let Some(Value::Array(array)) = record.get(name) {
            arrays.push((name, array));
        }
    }
    arrays
}

/// The tokens in each document. Those without any are counted.
pub(crate) fn token_counts(documents: &mut Sequences, cx: &mut Context) -> Result<Vec<usize>> {
    let ids = documents.column(&INPUT_IDS).ok_or_else(|| Error::missing_field(&INPUT_IDS))?;
    let lengths: Vec<_> = ids.lengths().collect();
    cx.tally.empty += lengths.iter().filter(|&&length| length == 0).count() as u64;
    Ok(lengths)
}

/// What each column but that of the ids holds at a special token.
pub(crate) fn fills(documents: &Sequences, schema: &Schema) -> Vec<Fill> {
    let fill = |column: &TokenColumn| match per_token_kind(schema, column.name()) {
        ListKind::PerToken { special, .. } => special,
        ListKind::OwnLength { pad } => Fill::Number(pad),
    };
    documents.columns().iter().skip(1).map(fill).collect()
}
