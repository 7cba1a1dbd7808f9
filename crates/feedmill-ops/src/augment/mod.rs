//! The augmentations of timm and torchvision, several views of one image, and the task `dino`.

mod colour;
mod dino;
mod mixup;
mod policies;
mod regions;
mod views;

use feedmill_core::random::Rng;
use feedmill_core::{Array, DType, Error, Result};
use feedmill_image::transforms::Edit;
use feedmill_image::{Chain, Size};
use feedmill_op::Spec;

pub(super) const ALL: &[&Spec] = &[
    &regions::RandomResizedCrop::SPEC,
    &regions::CenterCrop::SPEC,
    &policies::RandAugment::SPEC,
    &policies::TrivialAugment::SPEC,
    &colour::ColorJitter::SPEC,
    &colour::Grayscale::SPEC,
    &colour::GaussianBlur::SPEC,
    &colour::Solarize::SPEC,
    &regions::RandomErasing::SPEC,
    &mixup::Mixup::SPEC,
    &views::Views::SPEC,
    &views::CollateViews::SPEC,
    &dino::Dino::SPEC,
    &dino::IbotMasks::SPEC,
];

/// Refuses an image that is not 8-bit RGB. An op calls it whatever it draws, so that the error does
/// not depend on luck.
fn need_rgb(image: &Chain) -> Result<()> {
    match (image.dtype(), image.channels()) {
        (DType::U8, 3) => Ok(()),
        (DType::U8, channels) => Err(Error::data(format!("expected 3 channels, found {channels}"))),
        (other, _) => Err(Error::data(format!("expected a uint8 image, found one of {other}"))
            .hint("put this step before the one that scales the values")),
    }
}

/// Makes `edits` to an 8-bit RGB image. Without any, its pending steps stay pending.
fn apply(image: &mut Chain, edits: &[Edit]) -> Result<()> {
    need_rgb(image)?;
    if edits.is_empty() {
        return Ok(());
    }
    image.edit(|mut image| {
        edits.iter().for_each(|edit| edit.apply(&mut image));
        Ok(image)
    })
}

/// One of `choices`, such as the filters that "random" stands for.
fn one_of<T: Copy>(choices: &[T], rng: &mut Rng) -> T {
    choices[rng.below(choices.len())]
}

/// The size of a batch's images, and how many planes each has and how many channels a pixel.
fn layout(images: &Array) -> Result<(Size, [usize; 2])> {
    match *images.shape() {
        [(1..), height @ (1..), width @ (1..), channels @ 1..=4] => {
            Ok((Size::new(height, width), [1, channels]))
        }
        [(1..), planes @ 1..=4, height @ (1..), width @ (1..)] => {
            Ok((Size::new(height, width), [planes, 1]))
        }
        _ => Err(Error::data(format!("expected a batch of images, found {:?}", images.shape()))),
    }
}
