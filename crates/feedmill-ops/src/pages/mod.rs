//! Ops on scanned pages, and the task `layoutlm`.

mod cover;
mod fields;
mod image;
mod layoutlm;
mod split;
mod swap;
mod units;
mod words;

use feedmill_op::Spec;

pub(crate) use self::units::note_scaled_boxes;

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
