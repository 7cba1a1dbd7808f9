//! What a model's Hugging Face image processor does, read from its configuration.

use feedmill_core::random::hash;
use feedmill_core::{Error, Result, wording};
use feedmill_image::Size;
use feedmill_image::pillow::Filter;
use serde_json::{Value, json};

/// Means and deviations: those that map 0 to 1 onto -1 to 1, and CLIP's.
pub const HALVES: [[f64; 3]; 2] = [[0.5; 3]; 2];
pub const CLIP_MOMENTS: [[f64; 3]; 2] =
    [[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]];

/// How a family of models is usually trained.
#[derive(Clone, Copy, PartialEq)]
pub enum Training {
    /// On an inception crop, flipped half the time.
    Classifier,
    /// On a random square of the resized image.
    Clip,
    /// On the whole image.
    Siglip,
    /// On a random resized crop, flipped half the time, with its colours jittered.
    Timm,
}

/// The size that images are resized to.
#[derive(Clone, Copy)]
pub enum ResizeTo {
    Fixed(Size),
    ShorterSide(usize),
}

/// A processor class, and its settings where the configuration is silent.
struct Class {
    /// The class's name up to `ImageProcessor` or `FeatureExtractor`.
    name: &'static str,
    /// The `model_type`s that take it when the configuration names no class.
    models: &'static [&'static str],
    training: Training,
    size: ResizeTo,
    /// Whether a lone number in `size` is both sides, and not the shorter one.
    square: bool,
    filter: Filter,
    crops: bool,
    converts_to_rgb: bool,
    moments: [[f64; 3]; 2],
}

const VIT: Class = Class {
    name: "ViT",
    models: &["vit", "vit_mae", "vit_msn", "swin", "swinv2"],
    training: Training::Classifier,
    size: ResizeTo::Fixed(Size::new(224, 224)),
    square: true,
    filter: Filter::Bilinear,
    crops: false,
    converts_to_rgb: false,
    moments: HALVES,
};

const CLIP: Class = Class {
    name: "CLIP",
    models: &["clip", "clip_vision_model"],
    training: Training::Clip,
    size: ResizeTo::ShorterSide(224),
    square: false,
    filter: Filter::Bicubic,
    crops: true,
    converts_to_rgb: true,
    moments: CLIP_MOMENTS,
};

const CLASSES: [Class; 6] = [
    VIT,
    CLIP,
    Class {
        name: "Siglip",
        models: &["siglip", "siglip_vision_model"],
        training: Training::Siglip,
        size: VIT.size,
        crops: false,
        moments: HALVES,
        ..CLIP
    },
    Class {
        name: "DeiT",
        models: &["deit"],
        size: ResizeTo::Fixed(Size::new(256, 256)),
        filter: Filter::Bicubic,
        crops: true,
        ..VIT
    },
    Class { name: "Bit", models: &["bit", "dinov2"], training: Training::Classifier, ..CLIP },
    Class {
        name: "ConvNext",
        models: &["convnext", "convnextv2", "resnet", "regnet"],
        size: ResizeTo::ShorterSide(384),
        square: false,
        filter: Filter::Bicubic,
        ..VIT
    },
];

impl Class {
    fn of(config: &Value, model_type: Option<&str>) -> Result<&'static Class> {
        let named = config["image_processor_type"].as_str();
        let named = named.or(config["feature_extractor_type"].as_str());
        let is_it = |class: &&Class| match named {
            Some(name) => name.strip_prefix(class.name).is_some_and(|rest| {
                rest.starts_with("ImageProcessor") || rest == "FeatureExtractor"
            }),
            None => model_type.is_some_and(|name| class.models.contains(&name)),
        };
        CLASSES.iter().find(is_it).ok_or_else(|| {
            let cause = match named.or(model_type) {
                Some(name) => {
                    format!("`{}` processes images in a way of its own", name.escape_debug())
                }
                None => "it names no `image_processor_type`".into(),
            };
            let known = wording::list(CLASSES.iter().map(|class| class.name), "and");
            Error::recipe(cause).with_help(format!(
                "the processors {known} are known; for another, edit the steps that `feedmill \
                 explain` prints for one of those"
            ))
        })
    }
}

/// The steps of an image processor, in their order.
pub struct Processor {
    pub training: Training,
    /// Whether transparent pixels are laid over white.
    pub over_white: bool,
    pub resize: Option<ResizeTo>,
    pub filter: Filter,
    pub crop: Option<Size>,
    pub rescale: f64,
    pub mean: [f64; 3],
    pub std: [f64; 3],
}

impl Processor {
    /// Reads a `preprocessor_config.json` of any age.
    pub fn new(config: &Value, model_type: Option<&str>) -> Result<Processor> {
        let class = Class::of(config, model_type)?;
        // As in transformers, a null turns a step off.
        let on = |key: &str, usual: bool| config.get(key).map_or(usual, |flag| *flag == true);
        if let Some(key) = ["do_pad", "use_square_size"].into_iter().find(|key| on(key, false)) {
            return Err(Error::recipe(format!("`{key}` is not supported")));
        }
        let mut resize = match on("do_resize", true) {
            true => Some(setting(config, "size", class.size, |size| target(size, class.square))?),
            false => None,
        };
        let fixed = |size: &Value| match target(size, true)? {
            ResizeTo::Fixed(size) => Some(size),
            ResizeTo::ShorterSide(_) => None,
        };
        let mut crop = match on("do_center_crop", class.crops) {
            true => Some(setting(config, "crop_size", Size::new(224, 224), fixed)?),
            false => None,
        };
        if let ("ConvNext", Some(ResizeTo::ShorterSide(side))) = (class.name, resize) {
            let fraction =
                |share: &Value| share.as_f64().filter(|share| (0.01..=1.0).contains(share));
            let share = setting(config, "crop_pct", 0.875, fraction)?;
            if side < 384 {
                resize = Some(ResizeTo::ShorterSide((side as f64 / share) as usize));
                crop = crop.or(Some(Size::new(side, side)));
            } else {
                resize = Some(ResizeTo::Fixed(Size::new(side, side)));
            }
        }
        let filter = |index: &Value| Some(Filter::ALL.get(index.as_u64()? as usize)?.0);
        let moment = |key, at: usize, neutral| match on("do_normalize", true) {
            true => setting(config, key, class.moments[at], per_channel),
            false => Ok([neutral; 3]),
        };
        Ok(Processor {
            training: class.training,
            over_white: on("do_convert_rgb", class.converts_to_rgb),
            resize,
            filter: setting(config, "resample", class.filter, filter)?,
            crop,
            rescale: match on("do_rescale", true) {
                true => setting(config, "rescale_factor", 1.0 / 255.0, Value::as_f64)?,
                false => 1.0,
            },
            mean: moment("image_mean", 0, 0.0)?,
            std: moment("image_std", 1, 1.0)?,
        })
    }

    /// Stands for the settings in a state, however the configuration spells them.
    pub fn digest(&self) -> u64 {
        let sides = |size: Size| [size.height, size.width];
        let resize = self.resize.map(|target| match target {
            ResizeTo::Fixed(size) => sides(size),
            ResizeTo::ShorterSide(side) => [side, 0],
        });
        let sizes = [resize, self.crop.map(sides)];
        let choices = [self.training as u8, self.filter as u8, u8::from(self.over_white)];
        let values = [[self.rescale; 3], self.mean, self.std].map(|each| each.map(f64::to_bits));
        hash(json!([sizes, choices, values]).to_string().as_bytes())
    }

    /// The size of the result, if it is the same for all images.
    pub fn size(&self) -> Option<Size> {
        self.crop.or(if let Some(ResizeTo::Fixed(size)) = self.resize { Some(size) } else { None })
    }
}

pub fn setting<T>(
    config: &Value,
    key: &str,
    usual: T,
    read: impl Fn(&Value) -> Option<T>,
) -> Result<T> {
    match &config[key] {
        Value::Null => Ok(usual),
        value => read(value)
            .ok_or_else(|| Error::recipe(format!("a `{key}` of {value} is not supported"))),
    }
}

fn target(size: &Value, square: bool) -> Option<ResizeTo> {
    let side = |side: &Value| {
        side.as_u64().filter(|side| (1..1 << 16).contains(side)).map(|side| side as usize)
    };
    let fixed = |height, width| Some(ResizeTo::Fixed(Size::new(side(height)?, side(width)?)));
    match size {
        Value::Array(sides) if sides.len() == 2 => fixed(&sides[0], &sides[1]),
        Value::Object(sides) => match sides.values().filter(|side| !side.is_null()).count() {
            1 => side(&size["shortest_edge"]).map(ResizeTo::ShorterSide),
            2 => fixed(&size["height"], &size["width"]),
            _ => None,
        },
        _ if square => fixed(size, size),
        _ => side(size).map(ResizeTo::ShorterSide),
    }
}

pub fn per_channel(numbers: &Value) -> Option<[f64; 3]> {
    match numbers.as_array() {
        Some(each) => each.iter().map(Value::as_f64).collect::<Option<Vec<_>>>()?.try_into().ok(),
        None => numbers.as_f64().map(|all| [all; 3]),
    }
}
