//! The op `randaug`.

use feedmill_core::Error;
use feedmill_image::augment::Transform;
use feedmill_op::{Action, ImageStage, Literal, builds, declare, from_arg};

/// A number of layers. The limit keeps a slip of the finger from stalling a run.
struct Layers(u64);

from_arg!(Layers, "a whole number from 0 to 100", "int", |value| {
    u64::from_arg(value).filter(|&layers| layers <= 100).map(Layers)
});

struct Magnitude(f64);

from_arg!(Magnitude, "a number from 0 to 100", "float", |value| {
    f64::from_arg(value).filter(|level| (0.0..=100.0).contains(level)).map(Magnitude)
});

struct Transforms(Vec<Transform>);

from_arg!(
    Transforms,
    "a list of transforms, named as in `feedmill ops randaug`",
    "Sequence[str]",
    |value| {
        let named = |name: &Literal| {
            let name = name.as_str()?;
            Transform::ALL.into_iter().find(|transform| transform.name == name)
        };
        let names = value.items().filter(|names| !names.is_empty())?;
        names.iter().map(named).collect::<Option<_>>().map(Transforms)
    }
);

declare! {
    /// RandAugment: applies transforms drawn at random to a uint8 RGB image.
    ///
    /// They are AutoContrast, Equalize, Invert, Rotate, Posterize, Solarize, Color, Contrast,
    /// Brightness, Sharpness, ShearX, ShearY, TranslateX, TranslateY, Cutout and SolarizeAdd.
    ///
    /// The pixels are those of big_vision and Scenic, whose quirks are kept because recipes were
    /// tuned on them. A magnitude of 0 is not mild: it darkens, posterizes and greys the most.
    /// Solarize's threshold wraps around at 256, so at 0, 10 and 20 it inverts every pixel. Posterize
    /// keeps at least one bit, and only one from 22.5 on. Contrast blends with a grey of
    /// `pixels / 256`, not with the mean. Shifts and cutouts are in pixels, whatever the image's size.
    ///
    /// Example: `read("photos") | decode | randaug(2, 10)`
    RandAug as "randaug", keyed "image" => "image" {
        /// How many transforms are applied in turn, each drawn anew.
        num_layers: Layers = "2",
        /// Their strength. At 10 they turn by 30 degrees, shear by 0.3, shift by 100 pixels and cut
        /// out a square of 80.
        magnitude: Magnitude = "10",
        /// The transforms to draw from; by default, all.
        transforms: Option<Transforms> = "None",
    }
}

builds!(RandAug, |op, _| {
    let RandAug { num_layers: Layers(layers), magnitude, transforms, keys } = op;
    let transforms = transforms.map_or(Transform::ALL.into(), |some| some.0);
    Action::random_image(keys, ImageStage::Pixels, move |image, rng| {
        let channels = image.channels();
        if channels != 3 {
            return Err(Error::data(format!("expected 3 channels, found {channels}")));
        }
        image.edit(|mut image| {
            for _ in 0..layers {
                transforms[rng.below(transforms.len())].apply(&mut image, magnitude.0, rng);
            }
            Ok(image)
        })
    })
});
