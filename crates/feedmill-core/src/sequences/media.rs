//! Runs of tokens that stand for an image, and so must stay together.
//!
//! A sequence lists them in its field [`IMAGE_SPANS`], each as a record with a `start` and an `end`.
//! What else such a record holds is for the ops that write and read it.

use std::ops::Range;

use super::{RowSpan, Sequences};
use crate::{Name, Record, Value};

/// The field that lists a sequence's images.
pub const IMAGE_SPANS: Name = Name::new_inline("image_spans");

/// One item of [`IMAGE_SPANS`].
#[derive(Clone, Copy)]
pub struct MediaSpan<'a>(pub &'a Record);

impl<'a> MediaSpan<'a> {
    /// The spans in such a field's value.
    pub fn all_in(value: &'a Value) -> impl Iterator<Item = MediaSpan<'a>> {
        let items = if let Value::List(items) = value { &items[..] } else { &[] };
        items.iter().filter_map(|item| match item {
            Value::Record(span) => Some(MediaSpan(span)),
            _ => None,
        })
    }

    /// The spans of a document or a row.
    pub fn all_of(record: &'a Record) -> impl Iterator<Item = MediaSpan<'a>> {
        record.get(&IMAGE_SPANS).into_iter().flat_map(MediaSpan::all_in)
    }

    /// The whole number `name`, or 0 if it has none.
    pub fn number(self, name: &str) -> usize {
        match self.0.get(name) {
            Some(&Value::Int(number)) => number.try_into().unwrap_or(0),
            _ => 0,
        }
    }

    /// Its tokens in the sequence.
    pub fn tokens(self) -> Range<usize> {
        self.number("start")..self.number("end")
    }

    /// Which of a packed row's documents it is in, from 0.
    pub fn document(self) -> usize {
        self.number("document")
    }
}

impl Sequences {
    /// The fields of a row that are no columns: its first document's, with the images of all.
    pub(super) fn fields_of_row(&self, spans: &[RowSpan]) -> Record {
        let first = &self.documents[spans[0].document];
        if first.get(&IMAGE_SPANS).is_none() {
            return first.clone();
        }
        let (mut images, mut offset) = (Vec::new(), 0);
        for (document, span) in spans.iter().enumerate() {
            for image in MediaSpan::all_of(&self.documents[span.document]) {
                let (Range { start, end }, mut moved) = (image.tokens(), image.0.clone());
                let shift = |at: usize| (offset + span.before.len() + at) as i64;
                moved.set("start", shift(start));
                moved.set("end", shift(end));
                moved.set("document", document as i64);
                images.push(moved.into());
            }
            offset += span.length();
        }
        let others = first.iter().filter(|(name, _)| **name != IMAGE_SPANS);
        let others = others.map(|(name, value)| (name.clone(), value.clone()));
        others.chain([(IMAGE_SPANS, Value::List(images))]).collect()
    }
}
