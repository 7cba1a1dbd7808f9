//! Ops that find an image's text: among its captions, or by its label.

use feedmill_core::random::hash;
use feedmill_core::{Error, Name, Result, Value};
use feedmill_op::{Action, Builder, Keys, builds, declare};

use super::texts::{Texts, draw, field, nest, text_value};
use crate::closures::{PLAIN, map_field, random_if, set_field};
use crate::named_assets;

/// The captions of TFDS's `{"text": [...]}`, or of a list of such records or of texts.
fn captions(value: &Value) -> Result<Value> {
    match value {
        Value::Record(record) => record.get("text").cloned().ok_or_else(|| {
            Error::data("it has no `text`")
                .hint("TFDS's `coco_captions` has the layout for this op")
        }),
        Value::List(items) => items.iter().map(captions).collect::<Result<_>>().map(Value::List),
        other => Texts::of(other).map(|_| other.clone()),
    }
}

declare! {
    /// Takes the list of texts out of COCO's nested `captions`.
    ///
    /// Example: `read("captions/photos.jsonl") | coco_captions`
    CocoCaptions as "coco_captions" {
        /// The field to write.
        outkey: Name = "\"captions\"",
    }
}

builds!(CocoCaptions, |op, _| {
    set_field(vec!["captions".into()], op.outkey, PLAIN, |record, _| {
        field(record, "captions", captions)
    })
});

declare! {
    /// Takes the longest of COCO's captions, with A to Z lower-cased, as a list of one.
    ///
    /// Length is counted in bytes, and the first wins a tie.
    ///
    /// Example: `read("captions/photos.jsonl") | scenic.coco_captions`
    LongestCaption as "scenic.coco_captions", keyed "captions" => "texts" {
        /// Draws a caption instead; an image without any then gets an empty one.
        sample: bool = "False",
    }
}

builds!(LongestCaption, |op, _| {
    map_field(op.keys, random_if(op.sample), move |value, cx| {
        let captions = captions(value)?;
        let texts = Texts::flat(&captions)?;
        let text = if op.sample {
            draw(&texts, cx)
        } else {
            let longest = texts.into_iter().rev().max_by_key(|text| text.len());
            longest.ok_or_else(|| Error::data("there is no caption"))?
        };
        Ok(Value::List(vec![text_value(text.to_ascii_lowercase())]))
    })
});

declare! {
    /// Replaces ImageNet labels by CLIP's names for their classes, in the same shape.
    ///
    /// The names download once, unless `FEEDMILL_ASSETS` has `clip-imagenet-class-names.json`.
    ///
    /// Example: `read("captions/photos.jsonl") | clip_i1k_label_names`
    ClassNames as "clip_i1k_label_names", keyed "label" => "labels" {}
}

declare! {
    /// Replaces ImageNet labels by CLIP's names for their classes, as a flat list.
    ///
    /// Example: `read("captions/photos.jsonl") | scenic.clip_i1k_label_names`
    FlatClassNames as "scenic.clip_i1k_label_names", keyed "label" => "texts" {}
}

builds!(ClassNames, |op, builder| name_classes(op.keys, false, builder));
builds!(FlatClassNames, |op, builder| name_classes(op.keys, true, builder));

fn name_classes(keys: Keys, flat: bool, builder: &mut Builder) -> Result<Action> {
    let names = named_assets::class_names()?;
    builder.assets.digests.push(hash(names.join("\n").as_bytes()));
    map_field(keys, PLAIN, move |value, _| {
        let labels = value.clone().into_array()?;
        if labels.dtype().is_float() && !labels.data().is_empty() {
            return Err(Error::data(format!("{} is no label", value.describe())));
        }
        let shape = if flat { vec![labels.data().len()] } else { labels.shape().to_vec() };
        let name = |label: i64| {
            let name = usize::try_from(label).ok().and_then(|label| names.get(label));
            name.map(|name| name.as_str().into())
                .ok_or_else(|| Error::data(format!("the label {label} is outside 0 to 999")))
        };
        let names: Result<Vec<_>> = labels.into_vec()?.into_iter().map(name).collect();
        Ok(nest(&shape, &mut names?.into_iter()))
    })
}
