//! RandAugment, NaFlex's patches, and the task `image_text` with the ops that it is made of.

mod caption;
mod naflex;
mod pillow;
mod processor;
mod randaug;
mod task;
mod timm;

use feedmill_op::Spec;

pub(super) use self::processor::{CLIP_MOMENTS, HALVES, per_channel};
pub(super) use self::task::{IMAGE_FIELDS, find, moments_of};
pub(super) use self::timm::{IMAGENET_MOMENTS, hub_name};

pub(super) const ALL: &[&Spec] = &[
    &randaug::RandAug::SPEC,
    &naflex::Sequence::RESIZE,
    &naflex::Sequence::CROP,
    &naflex::Patchify::SPEC,
    &naflex::ScenicPatchify::SPEC,
    &naflex::ExtractPatches::SPEC,
    &task::ImageText::SPEC,
    &pillow::PillowResize::SPEC,
    &pillow::PillowResizeSmall::SPEC,
    &pillow::Normalize::SPEC,
    &caption::PickText::SPEC,
    &caption::CleanText::SPEC,
    &caption::WrapRow::SPEC,
];
