//! Ops that decode, crop, resize and scale images.

mod boxes;
mod crop;
mod decode;
mod inception;
mod moves;
mod resize;
mod scenic;
mod tints;
mod types;
mod values;

use feedmill_op::Spec;

pub(super) use self::types::PerChannel;
pub(super) use self::values::standardize;

pub(super) const ALL: &[&Spec] = &[
    &decode::Decode::SPEC,
    &resize::Resize::SPEC,
    &resize::ResizeSmall::SPEC,
    &resize::ResizeLong::SPEC,
    &crop::CentralCrop::SPEC,
    &crop::RandomCrop::SPEC,
    &inception::InceptionCrop::SPEC,
    &inception::DecodeAndCrop::SPEC,
    &crop::FlipLr::SPEC,
    &moves::FlipUd::SPEC,
    &moves::RandomRotate::SPEC,
    &moves::RandomRotate90::SPEC,
    &moves::SelectChannels::SPEC,
    &boxes::RandU::SPEC,
    &boxes::DetFlipLr::SPEC,
    &boxes::DrawnBox::SPEC,
    &boxes::CropBox::SPEC,
    &boxes::DrawBbox::SPEC,
    &tints::RandomBrightness::SPEC,
    &tints::Factor::SATURATION,
    &tints::RandomHue::SPEC,
    &tints::Factor::CONTRAST,
    &tints::ColorDistort::SPEC,
    &tints::Grey::SPEC,
    &values::ValueRange::SPEC,
    &values::VggValueRange::SPEC,
    &values::ClipValueRange::SPEC,
    &values::ChannelsFirst::SPEC,
    &inception::SampleRetrImage::SPEC,
    &resize::ScenicResize::SPEC,
    &resize::ScenicResizeSmall::SPEC,
    &inception::ScenicInceptionCrop::SPEC,
    &inception::ScenicDecodeAndCrop::SPEC,
    &scenic::DecodeGrey::SPEC,
    &scenic::DecodeCentre::SPEC,
    &scenic::DecodeRandom::SPEC,
    &scenic::CropLonger::SPEC,
    &moves::Pad::SPEC,
    &moves::FourTurns::SPEC,
    &values::Standardize::SPEC,
    &values::ChannelRanges::SPEC,
];
