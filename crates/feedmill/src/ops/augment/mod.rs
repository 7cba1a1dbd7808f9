//! RandAugment, NaFlex's patches, and the task `image_text` with the ops that it is made of.

mod caption;
mod image_text;
mod naflex;
mod pillow;
mod processor;
mod randaug;

use crate::op::Spec;

pub(super) const ALL: &[&Spec] = &[
    &randaug::RandAug::SPEC,
    &naflex::ResizeToSequence::SPEC,
    &naflex::CropToSequence::SPEC,
    &naflex::Patchify::SPEC,
    &naflex::ScenicPatchify::SPEC,
    &image_text::ImageText::SPEC,
    &pillow::PillowResize::SPEC,
    &pillow::PillowResizeSmall::SPEC,
    &pillow::Normalize::SPEC,
    &caption::PickText::SPEC,
    &caption::CleanText::SPEC,
    &caption::WrapRow::SPEC,
];
