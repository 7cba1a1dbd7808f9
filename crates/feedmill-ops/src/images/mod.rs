//! Ops that decode, crop, resize and scale images.

mod crop;
mod decode;
mod inception;
mod resize;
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
    &values::ValueRange::SPEC,
    &values::VggValueRange::SPEC,
    &values::ClipValueRange::SPEC,
    &values::ChannelsFirst::SPEC,
    &inception::SampleRetrImage::SPEC,
    &resize::ScenicResize::SPEC,
    &resize::ScenicResizeSmall::SPEC,
    &inception::ScenicInceptionCrop::SPEC,
    &inception::ScenicDecodeAndCrop::SPEC,
];
