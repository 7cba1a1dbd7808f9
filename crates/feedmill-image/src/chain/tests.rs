//! A resize of rows as they are decoded, against the plain way.

use feedmill_core::random::{Key, Rng};

use crate::decode::{jpeg, png};
use crate::pillow::{self, Filter};
use crate::resize::ResizePlan;
use crate::{Alpha, Chain, DecodeOptions, Method, Resampler, Size, decode_region};

/// Holds both kinds of resize, of a random box of `file`, to those of its decoded pixels.
fn resizes_as_its_pixels(file: &[u8], rng: &mut Rng) {
    #[cfg(target_arch = "x86_64")]
    crate::vectors::NARROW_ONLY.set(rng.chance(0.5));
    let (channels, alpha) = ([3, 3, 3, 1, 4][rng.below(5)], [Alpha::Drop, Alpha::OverWhite]);
    let (alpha, precise) = (alpha[rng.below(2)], rng.chance(0.5));
    let options = DecodeOptions { channels, alpha, precise, ..DecodeOptions::default() };
    let size = crate::size(file, &options).unwrap();
    let part = Size::new(size.height - rng.below(size.height) / 4, 1 + rng.below(size.width));
    let rect = size.random_box(part, rng).unwrap();
    let to = Size::new(1 + rng.below(2 * part.height), 1 + rng.below(2 * part.width));
    let joined = |resampler| {
        let mut chain = Chain::decode(file, &options).unwrap();
        chain.crop(rect);
        chain.resize(to, resampler).unwrap();
        chain.finish().ok().map(|image| image.into_vec::<u8>().unwrap())
    };
    // Whether a damaged file decodes can depend on the rows that are needed.
    let Ok(image) = decode_region(file, &options, rect) else { return };

    let (method, antialias) = (Method::Bilinear, false);
    let plan = ResizePlan::new(part, to, method, antialias, to.whole(), false);
    let plain = plan.blend(image.view().crop(plan.needs())).into_pixels();
    assert!(joined(Resampler::TensorFlow { method, antialias }) == Some(plain), "{rect:?} to {to}");

    let (filter, shape) = (Filter::ALL[rng.below(8)].0, [part.height, part.width, channels]);
    let plain = pillow::resize(image.pixels(), shape, [to.height, to.width], filter);
    assert!(joined(Resampler::Pillow(filter)) == Some(plain), "{rect:?} to {to}");
}

#[test]
fn a_whole_or_damaged_jpeg_is_resized_as_its_pixels_are() {
    for (seed, mut rng) in jpeg::tests::cases(200) {
        let (mut file, _) = jpeg::tests::encode(&mut rng, seed % 5 == 0);
        resizes_as_its_pixels(&file, &mut rng);
        // Our decoder gives up at a restart marker that has a spare byte before it.
        if let Some(at) = file.windows(2).rposition(|two| matches!(two, [0xff, 0xd0..=0xd7])) {
            file.insert(at, 0);
            resizes_as_its_pixels(&file, &mut rng);
        }
    }
}

#[test]
fn a_png_is_resized_as_its_pixels_are() {
    for seed in 0..500 {
        let rng = &mut Key::new(seed).rng();
        resizes_as_its_pixels(&png::tests::encode(rng), rng);
    }
}
