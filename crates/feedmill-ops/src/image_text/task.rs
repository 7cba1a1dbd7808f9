//! The task `image_text`, which stands for the steps of a model's Hugging Face processor.

use feedmill_core::random::hash;
use feedmill_core::{Error, Name, Result};
use feedmill_image::Size;
use feedmill_image::pillow::Filter;
use feedmill_op::assets::Home;
use feedmill_op::{
    Builder, Literal, ModelName, Positive, Probability, Quoted, builds, declare, from_arg, join,
};
use feedmill_text::tokenizer::SentencePieceLibrary;
use serde_json::{Value, json};

use super::processor::{Processor, ResizeTo, Training, per_channel, setting};
use super::timm::{self, IMAGENET_MOMENTS};
use crate::tasks::IdType;

pub const IMAGE_FIELDS: &[&str] = &["image", "jpg", "jpeg", "png", "webp"];
const TEXT_FIELDS: &[&str] = &["text", "txt", "caption", "captions/text"];
const LABEL_FIELDS: &[&str] = &["labels", "label", "cls"];

/// The shares of the area that ViT's inception crop keeps.
const INCEPTION: [f64; 2] = [0.05, 1.0];

/// Those that timm's crop keeps.
const RESIZED_CROP: [f64; 2] = [0.08, 1.0];

/// Which part of an image is taken.
#[derive(Clone, Copy)]
enum CropMode {
    /// The processor's own.
    Off,
    /// The family's random one.
    On,
    /// An inception crop, of these shares of the area.
    Area([f64; 2]),
}

from_arg!(
    CropMode,
    "True, False, or the least and the greatest share of the area, from 0.01 to 1",
    "bool | Sequence[float]",
    |value| {
        if let Literal::Bool(on) = value {
            return Some(if *on { CropMode::On } else { CropMode::Off });
        }
        let [least, most] = value.items()? else { return None };
        let (least, most) = (Probability::from_arg(least)?.0, Probability::from_arg(most)?.0);
        (0.01 <= least && least <= most && 0.01 < most).then_some(CropMode::Area([least, most]))
    }
);

declare! {
    /// Images, and captions if the model reads text, as its Hugging Face processor or timm makes them.
    ///
    /// A row holds `pixel_values` (float32, channels first). For CLIP it also holds `input_ids` and
    /// `attention_mask`, for SigLIP `input_ids` alone, and for a classifier `labels` if the record
    /// has a label. A caption that is too long is cut, and the loss of tokens counted.
    ///
    /// Example: `read("photos") | image_text("google/vit-base-patch16-224") | batch(4)`
    ImageText as "image_text" {
        /// A hub name or a folder, of a model such as ViT, CLIP or SigLIP, or of one of timm's.
        model: ModelName,
        /// Turns on the family's usual crop and flip, and draws one of several captions. Otherwise
        /// nothing is random, and the caption is the first.
        train: bool = "True",
        /// The tokens in a row; by default, all that the model has positions for.
        length: Option<Positive> = "None",
        /// Overrides `train` for the random crop. A pair such as `(0.9, 1.0)` asks for an
        /// `inception_crop` of those shares of the area.
        crop: Option<CropMode> = "None",
        /// Overrides `train` for the random flip.
        flip: Option<bool> = "None",
        /// The field that holds the encoded image; by default `image`, `jpg`, `jpeg`, `png` or `webp`.
        image_key: Option<Name> = "None",
        /// The field that holds the caption or a list of them; by default `text`, `txt`, `caption` or
        /// `captions/text`.
        key: Option<Name> = "None",
        /// The field that becomes `labels`; by default, for a classifier, `labels`, `label` or `cls`.
        label_key: Option<Name> = "None",
        /// The type of the ids.
        dtype: IdType = "\"int64\"",
        /// Turns each image upright as its EXIF orientation says, as the processor does with a path.
        exif: bool = "True",
    }
}

builds!(ImageText, |op, builder| {
    let op = ImageText { model: ModelName(timm::hub_name(&op.model.0)), ..op };
    let name = &op.model.0;
    let (home, _) = Home::of(name)?;
    let config = home.json(name, "config.json")?;
    let processor = op.processor(&home, &config)?;
    builder.assets.digests.push(processor.digest());
    let images = op.image_steps(&processor)?;
    let mut steps = vec![find(&op.image_key, IMAGE_FIELDS, "pixel_values", "")];
    let mut kept = vec!["pixel_values"];
    let reads_text = match &config {
        Value::Null => !home.json(name, "tokenizer_config.json")?.is_null(),
        _ => {
            config["text_config"].is_object()
                || config["text_config_dict"].is_object()
                || matches!(config["model_type"].as_str(), Some("clip" | "siglip"))
        }
    };
    let classifies = config["architectures"][0]
        .as_str()
        .is_some_and(|class| class.contains("ForImageClassification"))
        || processor.training == Training::Timm && config["num_classes"] != 0;
    if op.label_key.is_some() || classifies {
        let required = if op.label_key.is_some() { "" } else { ", required=False" };
        let more = format!("{required}, numeric=True");
        steps.push(find(&op.label_key, LABEL_FIELDS, "labels", &more));
        kept.push("labels");
    }
    if reads_text && !classifies {
        if op.label_key.is_some() {
            return Err(Error::recipe(format!("`{name}` takes captions, and no labels")));
        }
        steps.push(find(&op.key, TEXT_FIELDS, "text", ""));
        steps.push("keep(\"pixel_values\", \"text\")".into());
        steps.extend(op.text_steps(&home, &config, builder)?);
    } else if op.key.is_some() || op.length.is_some() {
        let cause = format!("`{name}` reads no text, so `key` and `length` do not apply");
        return Err(Error::recipe(cause));
    } else {
        steps.push(format!("keep({})", join(kept.into_iter().map(Quoted))));
    }
    // Last, so that they can be written straight into the batch.
    steps.extend(images);
    crate::preset(&steps)
});

/// The step that moves the field `given`, or else one of the `usual` ones, to `target`.
pub fn find(given: &Option<Name>, usual: &[&str], target: &str, more: &str) -> String {
    let names = given.as_ref().map_or(usual.to_vec(), |name| vec![name]);
    format!("find_field([{}], {}{more})", join(names.into_iter().map(Quoted)), Quoted(target))
}

/// The mean and the deviation of each channel for the model `name`, whatever else is done to its images.
pub fn moments_of(home: &Home, name: &str, config: &Value) -> Result<[[f64; 3]; 2]> {
    let (settings, keys) = match timm::settings(config) {
        Some(settings) => (settings.clone(), ["mean", "std"]),
        None => (processor_settings(home, name)?, ["image_mean", "image_std"]),
    };
    let moment = |at: usize| setting(&settings, keys[at], IMAGENET_MOMENTS[at], per_channel);
    Ok([moment(0)?, moment(1)?])
}

fn processor_settings(home: &Home, name: &str) -> Result<Value> {
    let mut settings = home.json(name, "processor_config.json")?["image_processor"].clone();
    if settings.is_null() {
        settings = home.json(name, "preprocessor_config.json")?;
    }
    if !settings.is_object() {
        return Err(Error::recipe(format!("`{name}` has no preprocessor_config.json"))
            .hint("name a model that takes images, or save its processor with `save_pretrained`"));
    }
    Ok(settings)
}

impl ImageText {
    fn processor(&self, home: &Home, config: &Value) -> Result<Processor> {
        let name = &self.model.0;
        let processor = match timm::settings(config) {
            Some(settings) => timm::processor(settings),
            None => Processor::new(&processor_settings(home, name)?, config["model_type"].as_str()),
        };
        processor.map_err(|error| error.within(format_args!("the image processor of `{name}`")))
    }

    fn image_steps(&self, processor: &Processor) -> Result<Vec<String>> {
        let mut steps = Vec::new();
        let mut push = |op: &str, args: &[String]| {
            let key = "key=\"pixel_values\"".to_owned();
            steps.push(format!("{op}({})", join(args.iter().chain([&key]))));
        };
        let sides = |size: Size| format!("({}, {})", size.height, size.width);
        let filter = Quoted(Filter::ALL[processor.filter as usize].1).to_string();
        let training = processor.training;
        let usual =
            if self.train && training != Training::Siglip { CropMode::On } else { CropMode::Off };
        let crop = match self.crop.unwrap_or(usual) {
            CropMode::On if training == Training::Timm => CropMode::Area(RESIZED_CROP),
            CropMode::On if training != Training::Clip || processor.crop.is_none() => {
                CropMode::Area(INCEPTION)
            }
            crop => crop,
        };

        let alpha = if processor.over_white { ", alpha=\"white\"" } else { "" };
        let exif = if self.exif { ", exif=True" } else { "" };
        push("decode", &[format!("precise=True{exif}{alpha}")]);
        if let CropMode::Area(shares) = crop {
            let size = processor.size().ok_or_else(|| {
                Error::recipe("the processor has no fixed size to resize a random crop to")
                    .hint("pass `crop=False`")
            })?;
            if training == Training::Timm {
                let more = format!("scale={shares:?}, interpolation={filter}");
                push("random_resized_crop", &[sides(size), more]);
            } else {
                let [least, most] = shares.map(|share| (share * 1e8).round() / 1e6);
                push("inception_crop", &[format!("area_min={least}, area_max={most}")]);
                push("pillow_resize", &[sides(size), filter]);
            }
        } else {
            match processor.resize {
                Some(ResizeTo::Fixed(size)) => push("pillow_resize", &[sides(size), filter]),
                Some(ResizeTo::ShorterSide(side)) => {
                    push("pillow_resize_small", &[side.to_string(), filter])
                }
                None => {}
            }
            if let Some(size) = processor.crop {
                let op = match (crop, training) {
                    (CropMode::On, _) => "random_crop",
                    (_, Training::Timm) => "center_crop",
                    _ => "central_crop",
                };
                push(op, &[sides(size)]);
            }
        }
        let flips = matches!(training, Training::Classifier | Training::Timm);
        if self.flip.unwrap_or(self.train && flips) {
            push("flip_lr", &[]);
        }
        if self.train && training == Training::Timm {
            push("color_jitter", &["0.4, 0.4, 0.4".into()]);
        }
        let mut args = vec![format!("mean={:?}, std={:?}", processor.mean, processor.std)];
        if processor.rescale != 1.0 / 255.0 {
            args.push(format!("rescale={:?}", processor.rescale));
        }
        push("normalize", &args);
        push("channels_first", &[]);
        Ok(steps)
    }

    fn text_steps(
        &self,
        home: &Home,
        config: &Value,
        builder: &mut Builder,
    ) -> Result<Vec<String>> {
        let name = &self.model.0;
        let settings = home.json(name, "tokenizer_config.json")?;
        let sides = ["padding_side", "truncation_side"];
        if let Some(key) = sides.into_iter().find(|&key| settings[key] == "left") {
            let cause = format!("the tokenizer of `{name}` has a `{key}` on the left");
            return Err(Error::recipe(cause + ", which is not supported"));
        }
        let length = row_length(self.length.map(|length| length.0 as u64), config, &settings)?;
        let inputs = settings["model_input_names"].as_array();
        let masks = inputs.is_none_or(|names| names.contains(&"attention_mask".into()));
        let keeps_case = settings["do_lower_case"] == false;

        let mut steps =
            vec![if self.train { "pick_text(sample=True)" } else { "pick_text" }.into()];
        let (start, end, pad) = if settings["tokenizer_class"] == "SiglipTokenizer" {
            // This class cleans the text in Python, and never reads `tokenizer.json`.
            let model =
                builder.assets.sentencepiece(name, SentencePieceLibrary::SentencePiece, &[])?;
            let eos = model.special(model.tokenizer().special().eos, "EOS")?.cast_unsigned();
            let pad = settings["pad_token"].as_str().or(settings["pad_token"]["content"].as_str());
            steps.push(if keeps_case { "clean_text(lower=False)" } else { "clean_text" }.into());
            steps.push(format!("tok({}, inkey=\"text\", outkey=\"input_ids\")", Quoted(name)));
            let pad = pad.and_then(|pad| model.tokenizer().token_to_id(pad));
            (vec![], vec![eos], pad.unwrap_or(eos))
        } else {
            let model = builder.assets.model(&self.model.0)?;
            let special = model.tokenizer().special();
            let pad = special.pad.or(special.eos).ok_or_else(|| model.lacks("pad or EOS token"))?;
            steps.push(format!("encode({})", Quoted(name)));
            (special.single.prefix.clone(), special.single.suffix.clone(), pad)
        };
        let usual_length = row_length(None, config, &settings).ok();
        let configured = json!([usual_length, masks, keeps_case, start, end, pad]);
        builder.assets.digests.push(hash(configured.to_string().as_bytes()));
        let fields = if masks { "\"input_ids\", \"attention_mask\"" } else { "\"input_ids\"" };
        steps.extend([
            format!("wrap_row({length}, start={start:?}, end={end:?})"),
            format!("pad_row({length}, pad_id={pad}, mask={})", Literal::Bool(masks)),
            format!("cast({:?}, key=[{fields}])", self.dtype.0),
            "drop(\"text\")".into(),
        ]);
        Ok(steps)
    }
}

/// The tokens in a row: `length` if the model has the positions for it, else all that it has.
fn row_length(length: Option<u64>, config: &Value, tokenizer: &Value) -> Result<u64> {
    let usual = match config["model_type"].as_str() {
        Some("clip") => Some(77),
        Some("siglip") => Some(64),
        _ => None,
    };
    let given = |key: &str| config[key]["max_position_embeddings"].as_u64();
    let positions = given("text_config_dict").or(given("text_config")).or(usual);
    // A tokenizer without a limit saves 10^30.
    let limit = tokenizer["model_max_length"].as_u64().filter(|&limit| limit < 1 << 20);
    match (length, positions) {
        (Some(length), Some(most)) if length > most => Err(Error::recipe(format!(
            "`length` is {length}, but the model has only {most} positions"
        ))),
        (Some(length), _) => Ok(length),
        (None, _) => positions.into_iter().chain(limit).min().ok_or_else(|| {
            Error::recipe("the model does not say how long its texts are").hint("pass `length`")
        }),
    }
}
