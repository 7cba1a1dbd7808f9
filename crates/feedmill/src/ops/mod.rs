//! The built-in ops. To add one, declare it in the file for its kind and list it here.

mod augment;
mod captions;
mod family;
mod fields;
mod filters;
mod general;
mod holdout;
mod id_masks;
mod images;
mod inputs;
mod isolation;
mod limits;
mod mix;
mod pages;
mod read;
mod rows;
mod stored_ids;
mod stream;
mod targets;
mod tasks;
pub(crate) mod text;
mod word_lm;
mod words;

pub(crate) use self::holdout::{SplitKey, former_key, splits_by};
pub(crate) use self::pages::{BoxStep, box_step, with_packed_words};
pub(crate) use self::stored_ids::{Ids, Unvouched};
pub(crate) use self::text::texts;
use crate::op::{Spec, tokens};

/// Every built-in op, in the order of the reference.
pub fn all() -> impl Iterator<Item = &'static Spec> + Clone {
    let areas = [BASIC, general::ALL, captions::ALL, images::ALL, augment::ALL, pages::ALL];
    areas.into_iter().flatten().copied()
}

pub(crate) const MIX: &Spec = &mix::Mix::SPEC;

const BASIC: &[&Spec] = &[
    &read::Read::SPEC,
    MIX,
    &filters::Where::SPEC,
    &holdout::Holdout::SPEC,
    &stream::Shuffle::SPEC,
    &stream::Repeat::SPEC,
    &stream::Take::SPEC,
    &stream::Skip::SPEC,
    &stream::Cache::SPEC,
    &stream::Batch::SPEC,
    &limits::Limits::SPEC,
    &fields::Keep::SPEC,
    &fields::DropFields::SPEC,
    &fields::Rename::SPEC,
    &fields::Cast::SPEC,
    &tasks::PairTask::BERT,
    &tasks::PairTask::ALBERT,
    &tasks::MaskedLm::SPEC,
    &tasks::CausalLm::SPEC,
    &tasks::SpanCorruption::SPEC,
    &word_lm::WordLm::SPEC,
    &text::SplitSentences::SPEC,
    &text::Encode::SPEC,
    &rows::Pack::SPEC,
    &rows::PairSentences::SPEC,
    &targets::MaskTokens::SPEC,
    &targets::CausalLabels::SPEC,
    &targets::CorruptSpans::SPEC,
    &inputs::PadRow::SPEC,
    &isolation::NumberPositions::SPEC,
    &isolation::NumberDocuments::SPEC,
    &isolation::DocumentMask::SPEC,
    &isolation::FlashBounds::SPEC,
    &isolation::DisableCache::SPEC,
    &words::SplitWords::SPEC,
    &words::EncodeWords::SPEC,
    &words::DictionaryLookup::SPEC,
    &words::DictionaryReverseLookup::SPEC,
    &word_lm::OverlapRows::SPEC,
    &word_lm::ShiftLabels::SPEC,
    &id_masks::IgnoreIdsMask::SPEC,
    &id_masks::MaskAndReplacePadding::SPEC,
];
