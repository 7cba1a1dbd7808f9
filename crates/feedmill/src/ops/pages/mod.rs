//! Ops on scanned pages, and the task `layoutlm`.

mod cover;
mod fields;
mod image;
mod layoutlm;
mod split;
mod swap;
mod units;
mod words;

pub(super) use self::fields::pad;
pub(crate) use self::units::{BoxStep, box_step};
pub(crate) use self::words::with_packed_words;
use crate::op::Spec;

pub(super) const ALL: &[&Spec] = &[
    &layoutlm::LayoutLm::SPEC,
    &units::ScaleBoxes::SPEC,
    &units::CheckBoxes::SPEC,
    &words::EncodePage::SPEC,
    &image::PageImage::SPEC,
    &split::SplitPage::SPEC,
    &swap::SwapImages::SPEC,
    &cover::CoverMasked::SPEC,
    &cover::CoverLines::SPEC,
    &image::PagePixels::SPEC,
];
