//! The task `layoutlm`.

use feedmill_core::{Error, Name, Result};
use feedmill_op::assets::Model;
use feedmill_op::{ModelName, Positive, Probability, Quoted, builds, choices, declare, join};

use crate::family::check_length;
use crate::targets::MaskShares;
use crate::tasks::{IdType, TaskSteps};

#[derive(Clone, Copy, PartialEq)]
enum Family {
    V1,
    V2,
    Xlm,
    V3,
}

choices!(Family {
    "v1" => Family::V1,
    "v2" => Family::V2,
    "xlm" => Family::Xlm,
    "v3" => Family::V3,
});

/// The unit of the boxes, as the step that brings them to thousandths.
#[derive(Clone, Copy)]
struct BoxUnit(Option<&'static str>);

choices!(BoxUnit {
    "pixels" => BoxUnit(Some("scale_boxes")),
    "fractions" => BoxUnit(Some("scale_boxes(1)")),
    "thousandths" => BoxUnit(None),
});

declare! {
    /// LayoutLM's pretraining on pages: masked tokens, text-image matching and alignment.
    ///
    /// A page has `words`, their `boxes`, and an `image`, as the readers of OCR formats give
    /// it. A row holds `input_ids`, `bbox`, `attention_mask` and `labels`. But for
    /// "v1" it also holds the image (`image`, or `pixel_values` for "v3"), with `tim`
    /// `image_mask_label`, and with `tia` `imline_mask_label`.
    ///
    /// Example: `read("pages") | layoutlm("FacebookAI/roberta-base", family="v3") | batch(2)`
    LayoutLm as "layoutlm" {
        /// A hub name, a folder or a tokenizer file.
        model: ModelName,
        /// The tokens in a row.
        length: Positive = "512",
        /// The share of tokens to predict. The image is black under them.
        probability: Probability = "0.15",
        /// The share of rows whose image does not match: in 3 of 4 it is another document's, and
        /// else black.
        tim: Probability = "0.2",
        /// The share of lines to cover in the image.
        tia: Probability = "0.15",
        /// The kind of model; by default what its `config.json` says.
        family: Option<Family> = "None",
        /// The type of the ids, the boxes and the labels.
        dtype: IdType = "\"int64\"",
        /// The unit of the boxes: pixels of the upright image, or fractions or thousandths of the
        /// page. By default they are thousandths, and a page on which they could be pixels is an
        /// error, unless it comes from a reader of OCR formats or from `scale_boxes`.
        boxes: Option<BoxUnit> = "None",
        /// A field with a class number for each word, for token classification. Each word's first
        /// token gets it in `labels`, once, in place of the three pretraining objectives.
        label_key: Option<Name> = "None",
    }
}

fn family_of(model: &Model, config: &serde_json::Value) -> Result<Family> {
    let kind = match config["model_type"].as_str() {
        Some("layoutlm") => return Ok(Family::V1),
        // LayoutXLM is LayoutLMv2 with another vocabulary, and takes the same batches.
        Some("layoutlmv2" | "layoutxlm") => return Ok(Family::V2),
        Some("layoutlmv3") => return Ok(Family::V3),
        Some(other) => format!("is a model of type `{other}`"),
        None => "has no `config.json` to say what it is".into(),
    };
    Err(Error::recipe(format!("`{}` {kind}, so `layoutlm` needs `family`", model.name()))
        .hint("pass `family=\"v1\"`, \"v2\", \"xlm\" or \"v3\""))
}

builds!(LayoutLm, |op, builder| {
    let model = builder.assets.model(&op.model.0)?;
    check_length(&model, op.length.0, builder);
    let config = model.config()?;
    let family = op.family.map_or_else(|| family_of(&model, &config), Ok)?;
    let mut steps = TaskSteps::new(&model, op.length, builder);
    let wrap = &model.tokenizer().special().single;
    let has_image = family != Family::V1 && config["visual_embed"] != false;
    let pretrains = op.label_key.is_none();
    let [tim, tia] =
        [op.tim.0, op.tia.0].map(|share| if has_image && pretrains { share } else { 0.0 });
    steps.fields.extend(["bbox".into(), "attention_mask".into()]);
    steps.steps.extend(op.boxes.map_or(Some("check_boxes"), |unit| unit.0).map(String::from));
    if has_image {
        let side = config["input_size"].as_u64().filter(|_| family == Family::V3);
        steps.steps.push(format!("page_image({})", side.unwrap_or(224)));
    }
    let labels = op.label_key.as_ref().map(|key| format!("label_key={}", Quoted(key)));
    steps.with_model("encode_page", labels.as_slice());
    let (length, end_box) = (op.length.0, if family == Family::V3 { [0; 4] } else { [1000; 4] });
    let carry = &["image", "document"][..usize::from(has_image) + usize::from(tim > 0.0)];
    steps.steps.push(format!(
        "split_page({length}, start={:?}, end={:?}, end_box={end_box:?}, carry={carry:?})",
        wrap.prefix, wrap.suffix
    ));
    if tim > 0.0 {
        steps.steps.push(format!("swap_images({tim:?})"));
        steps.fields.push("image_mask_label".into());
    }
    if pretrains {
        steps.mask(op.probability, false, MaskShares::BERT);
    }
    if has_image && pretrains && op.probability.0 > 0.0 {
        steps.steps.push("cover_masked".into());
    }
    if tia > 0.0 {
        steps.steps.push(format!("cover_lines({tia:?})"));
        steps.fields.push("imline_mask_label".into());
    }
    steps.pad("")?;
    let (image, layout) = match family {
        Family::V3 => ("pixel_values", "normalize"),
        _ => ("image", "bgr"),
    };
    steps.steps.extend(has_image.then(|| format!("page_pixels({image:?}, {layout}=True)")));
    let kept = steps.fields.iter().map(|name| name.as_str()).chain(has_image.then_some(image));
    steps.steps.push(format!("keep({})", join(kept.map(Quoted))));
    steps.finish(op.dtype)
});
