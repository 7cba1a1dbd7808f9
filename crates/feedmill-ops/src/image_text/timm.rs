//! What timm does to a model's images, read from its configuration.

use std::path::Path;

use feedmill_core::{Error, Result};
use feedmill_image::Size;
use feedmill_image::pillow::Filter;
use serde_json::Value;

use super::processor::{Processor, ResizeTo, Training, per_channel, setting};

pub const IMAGENET_MOMENTS: [[f64; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];

/// The name on the hub of a model that timm calls `resnet50.a1_in1k` or `hf-hub:owner/name`.
/// Any other name stays.
pub fn hub_name(name: &str) -> String {
    let is_word = |part: &str| {
        !part.is_empty() && part.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c))
    };
    match name.split_once('.') {
        Some((model, tag)) if is_word(model) && is_word(tag) && !Path::new(name).exists() => {
            format!("timm/{name}")
        }
        _ => name.strip_prefix("hf-hub:").unwrap_or(name).into(),
    }
}

/// The settings for images in a `config.json` that timm wrote. An old one has them at its top.
pub fn settings(config: &Value) -> Option<&Value> {
    let mut places = [&config["pretrained_cfg"], config].into_iter();
    places.find(|place| config["architecture"].is_string() && place["input_size"].is_array())
}

/// The steps of timm's `create_transform` for these settings.
pub fn processor(settings: &Value) -> Result<Processor> {
    let sides = |shape: &Value| {
        let shape: [usize; 3] = serde_json::from_value(shape.clone()).ok()?;
        let [3, height @ 1..65536, width @ 1..65536] = shape else { return None };
        Some(Size::new(height, width))
    };
    let size = setting(settings, "input_size", Size::new(224, 224), sides)?;
    let fraction = |share: &Value| share.as_f64().filter(|share| (0.01..=1.0).contains(share));
    let share = setting(settings, "crop_pct", 0.875, fraction)?;
    let [height, width] = [size.height, size.width].map(|side| (side as f64 / share) as usize);
    let resize = match settings["crop_mode"].as_str().unwrap_or("center") {
        "squash" => ResizeTo::Fixed(Size::new(height, width)),
        "center" if height == width => ResizeTo::ShorterSide(height),
        mode => {
            let mode = mode.escape_debug();
            return Err(Error::recipe(format!(
                "a `crop_mode` of `{mode}` to {size} is not supported"
            )));
        }
    };
    let filter = |name: &Value| {
        Some(Filter::ALL[..6].iter().find(|known| name.as_str() == Some(known.1))?.0)
    };
    Ok(Processor {
        training: Training::Timm,
        over_white: false,
        resize: Some(resize),
        filter: setting(settings, "interpolation", Filter::Bicubic, filter)?,
        crop: Some(size),
        rescale: 1.0 / 255.0,
        mean: setting(settings, "mean", IMAGENET_MOMENTS[0], per_channel)?,
        std: setting(settings, "std", IMAGENET_MOMENTS[1], per_channel)?,
    })
}
