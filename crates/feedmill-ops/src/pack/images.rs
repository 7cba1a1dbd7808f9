//! Packs documents that have images among their tokens. None of them is split.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::sequences::{IMAGE_SPANS, MediaSpan, Sequences};
use feedmill_core::{Error, Record, Result};
use feedmill_op::Positive;
use feedmill_text::pack::{Packing, RowSpans, Span, pack};

use super::{DocumentPacker, Pack, Wrap};
use crate::image_spans;

pub fn split_error() -> Error {
    Error::recipe("this packing would split an image's tokens over rows")
        .hint("pass `packing=\"best_fit\"` or `\"none\"`, and leave `wrap` out")
}

impl DocumentPacker {
    /// Takes the list of images out of a document of so many `tokens`, if it has one.
    pub(super) fn take_images(&self, record: &mut Record, tokens: usize) -> Result<Option<Record>> {
        let Some(spans) = record.remove(&IMAGE_SPANS) else { return Ok(None) };
        let Pack { length: Positive(length), start, end, packing, wrap, .. } = &self.settings;
        let images = Record::of(IMAGE_SPANS, spans);
        let (count, tokens) = (image_count(&images), start.len() + tokens + end.len());
        if *packing == Packing::Concat || *wrap == Wrap::Row {
            return Err(split_error());
        } else if tokens > *length || count > self.most_images() {
            let cause = format!("a row has no room for {tokens} tokens with {count} images");
            return Err(
                Error::data(cause).hint("give `encode_chat` this `length` and `max_images`")
            );
        }
        Ok(Some(images))
    }

    fn most_images(&self) -> usize {
        self.settings.max_images.map_or(usize::MAX, |most| most.0)
    }

    /// Rows of `room` tokens for pieces of these `sizes`, whose documents `document_of` tells.
    pub(super) fn rows(
        &self,
        documents: &Sequences,
        (sizes, document_of): (&[usize], impl Fn(usize) -> usize),
        room: usize,
    ) -> Vec<RowSpans> {
        let packing = self.settings.packing;
        if documents.documents().is_empty() || packing != Packing::BestFit {
            return pack(sizes, room, packing);
        }
        let images = |at| image_count(&documents.documents()[document_of(at)]);
        best_fit(sizes, images, room, self.most_images())
    }
}

fn image_count(document: &Record) -> usize {
    MediaSpan::all_of(document).count()
}

/// Best fit, longest first, into rows of `length` tokens and at most `most_images`. Each of the
/// documents, with these `lengths` and so many `images`, fits a row alone.
fn best_fit(
    lengths: &[usize],
    images: impl Fn(usize) -> usize,
    length: usize,
    most_images: usize,
) -> Vec<RowSpans> {
    let mut documents = Vec::from_iter((0..lengths.len()).filter(|&at| lengths[at] > 0));
    documents.sort_by_key(|&at| std::cmp::Reverse(lengths[at]));
    // The rows by the images that they have, and then by their room for tokens.
    let mut open = BTreeMap::<usize, BTreeSet<(usize, usize)>>::new();
    let mut rows: Vec<RowSpans> = Vec::new();
    for document in documents {
        let (tokens, own) = (lengths[document], images(document));
        let fullest = |(&held, rows): (&usize, &BTreeSet<(usize, usize)>)| {
            rows.range((tokens, 0)..).next().map(|&place| (place, held))
        };
        let best = open.range(..=most_images - own).filter_map(fullest).min();
        let ((room, row), held) = best.unwrap_or(((length, rows.len()), 0));
        if !open.entry(held).or_default().remove(&(room, row)) {
            rows.push(RowSpans::new());
        }
        rows[row].push(Span { document, tokens: 0..tokens });
        open.entry(held + own).or_default().insert((room - tokens, row));
    }
    rows
}

/// See [`feedmill_op::Packer::damaged`].
pub fn damaged(documents: &Sequences, stop: &AtomicBool) -> BTreeMap<usize, Error> {
    let all = documents.documents().iter().enumerate();
    let failure = |(at, document)| {
        Some((at, MediaSpan::all_of(document).try_for_each(image_spans::check).err()?))
    };
    all.take_while(|_| !stop.load(Ordering::Relaxed)).filter_map(failure).collect()
}
