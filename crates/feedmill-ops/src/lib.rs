//! Feedmill's built-in ops, tasks and sources.
//!
//! To add an op, declare it in the file for its kind and list it here, or in its folder's `mod.rs`.

mod augment;
mod batch;
mod captions;
mod chat;
mod cleaning;
mod closures;
mod continuation;
mod encode;
mod family;
mod fields;
mod filters;
mod fim;
mod frame;
mod general;
mod holdout;
mod id_masks;
mod image_spans;
mod image_text;
mod images;
mod isolation;
mod limits;
mod load_file;
mod mix;
mod named_assets;
mod overlap;
mod pack;
mod padding;
mod pages;
mod pairs;
mod patterns;
mod read;
mod sources;
mod stored_ids;
mod stream;
mod targets;
mod tasks;
mod tokens;
mod trainer_rows;
mod value_set;
mod vision;
mod word_lm;
mod words;
mod wrap;

use feedmill_core::Result;
use feedmill_op::{Action, Recipe, Spec, Syntax};

pub use self::encode::texts;
pub use self::image_spans::span_pixels;
pub use self::named_assets::tokenset;
pub use self::wrap::wrapping_step;

/// Every built-in op, in the order of the reference.
pub fn all() -> Vec<&'static Spec> {
    [
        BASIC,
        chat::ALL,
        vision::ALL,
        general::ALL,
        captions::ALL,
        images::ALL,
        image_text::ALL,
        augment::ALL,
        pages::ALL,
    ]
    .concat()
}

/// A task that stands for these `steps`.
fn preset(steps: &[String]) -> Result<Action> {
    Recipe::parse(&steps.join(" | "), None, &all(), &Syntax::default()).map(Action::Preset)
}

/// The op `mix`, for a caller that has its pipelines already.
pub const MIX: &Spec = &mix::Mix::SPEC;

/// The op `stages`, likewise.
pub const STAGES: &Spec = &mix::Stages::SPEC;

const BASIC: &[&Spec] = &[
    &read::Read::SPEC,
    MIX,
    STAGES,
    &load_file::LoadFile::SPEC,
    &filters::Where::SPEC,
    &cleaning::Replace::SPEC,
    &cleaning::NormalizeText::SPEC,
    &holdout::Holdout::SPEC,
    &stream::Shuffle::SPEC,
    &stream::Repeat::SPEC,
    &stream::Take::SPEC,
    &stream::Skip::SPEC,
    &stream::Cache::SPEC,
    &batch::Batch::SPEC,
    &limits::Limits::SPEC,
    &fields::Keep::SPEC,
    &fields::DropFields::SPEC,
    &fields::DeleteField::SPEC,
    &fields::Rename::SPEC,
    &fields::Cast::SPEC,
    &tasks::PairTask::BERT,
    &tasks::PairTask::ALBERT,
    &tasks::MaskedLm::SPEC,
    &tasks::CausalLm::SPEC,
    &tasks::SpanCorruption::SPEC,
    &word_lm::WordLm::SPEC,
    &encode::SplitSentences::SPEC,
    &encode::Encode::SPEC,
    &wrap::WrapDocument::SPEC,
    &fim::FillInMiddle::SPEC,
    &pack::Pack::SPEC,
    &pairs::PairSentences::SPEC,
    &targets::MaskTokens::SPEC,
    &targets::CausalLabels::SPEC,
    &targets::CorruptSpans::SPEC,
    &stored_ids::ApplyLossMask::SPEC,
    &padding::PadRow::SPEC,
    &isolation::NumberPositions::SPEC,
    &isolation::NumberDocuments::SPEC,
    &isolation::DocumentMask::SPEC,
    &isolation::FlashBounds::SPEC,
    &isolation::DisableCache::SPEC,
    &trainer_rows::MegatronRow::SPEC,
    &trainer_rows::MaxtextRow::SPEC,
    &words::SplitWords::SPEC,
    &words::EncodeWords::SPEC,
    &words::DictionaryLookup::SPEC,
    &words::DictionaryReverseLookup::SPEC,
    &word_lm::OverlapRows::SPEC,
    &word_lm::ShiftLabels::SPEC,
    &id_masks::IgnoreIdsMask::SPEC,
    &id_masks::MaskAndReplacePadding::SPEC,
];
