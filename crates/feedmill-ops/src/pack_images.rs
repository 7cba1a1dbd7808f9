//! Packs documents that have images among their tokens. None of them is split.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};

use feedmill_core::sequences::{MediaSpan, Sequences};
use feedmill_core::{Error, Record};
use feedmill_text::pack::{RowSpans, Span};

use crate::image_spans;

pub fn image_count(document: &Record) -> usize {
    MediaSpan::all_of(document).count()
}

/// Best fit, longest first, into rows of `length` tokens and at most `most_images`. Each of the
/// documents, with these `lengths` and so many `images`, fits a row alone.
pub fn best_fit(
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
