//! `holdout`, which splits records into training and validation data.

use std::path::Path;

use feedmill_core::random::hash;
use feedmill_core::{Element, Error, Fields, Name, Record, Result, Value, with_items};
use feedmill_formats::data_files::is_image;
use feedmill_op::{
    Action, Context, Findings, Map, Probability, Traits, Verdict, builds, choices, declare,
};

use crate::closures::FILTER;

/// The fields to split by, from the one that most records share to the one that fewest do: the
/// document, the image or what names it, and the text.
const KEYS: [&str; 31] = [
    "document",
    "document_id",
    "documentId",
    "document_name",
    "doc_id",
    "docId",
    "docid",
    "doc_name",
    "image",
    "jpg",
    "jpeg",
    "png",
    "webp",
    "gif",
    "bmp",
    "tif",
    "tiff",
    "image/encoded",
    "images",
    MEMBER,
    "image_id",
    "image_path",
    "image_file",
    "image_name",
    "image/filename",
    "img",
    "img_path",
    "file_name",
    "filename",
    "image_url",
    "text",
];

/// Stands in [`KEYS`] for the images among a tar's members, such as `img.jpg`, by these endings.
const MEMBER: &str = "*.jpg";
const MEMBER_ENDINGS: [&str; 8] =
    [".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff"];

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Train,
    Validation,
}

choices!(Side { "train" => Side::Train, "validation" => Side::Validation });

declare! {
    /// Keeps one side of a split into training and validation data.
    ///
    /// The side follows from a hash of one field, so it is the same for every seed, epoch and rank,
    /// and duplicates fall on one side. So do a document's pages, and an image's captions.
    ///
    /// Example: `holdout("train", fraction=0.05)`
    Holdout as "holdout" {
        /// The side to keep.
        part: Side,
        /// The share of records on the validation side.
        fraction: Probability = "0.01",
        /// The field to hash. By default it is the record's document (`document`, `doc_id` and the
        /// like), else its image (`image`, `jpg`, `img.jpg`, `image_id` and the like), else its `text`.
        key: Option<Name> = "None",
    }
}

// Refuses to split by an image that steps have changed, since its side would depend on them.
builds!(Holdout, |op, builder| {
    let changed = builder.schema.fields().find(|(name, field)| match &op.key {
        Some(key) => key == *name && field.is_augmented,
        None => rank(name).is_some() && field.is_image,
    });
    let Some((name, _)) = changed else { return Action::map(op) };
    let cause = format!(
        "`{name}` is decoded or changed before this step, so a record could fall on both sides"
    );
    Err(Error::recipe(cause).hint("put `holdout` straight after `read`"))
});

/// The place of the field `name` in [`KEYS`], and then that of its ending.
fn rank(name: &str) -> Option<(usize, Option<usize>)> {
    let ending = MEMBER_ENDINGS.iter().position(|ending| name.ends_with(ending));
    let name = if ending.is_some() { MEMBER } else { name };
    Some((KEYS.iter().position(|key| *key == name)?, ending))
}

/// The first of [`KEYS`] that says something in this record, with its value.
fn default_key(record: &Record) -> Option<(&str, &Value)> {
    // Most records have few fields, and most of those are no key.
    let keys = record.iter().filter_map(|(name, value)| Some((rank(name)?, name.as_str(), value)));
    let usable = keys.filter(|(_, name, value)| identifies(name, value));
    usable.min_by_key(|&(rank, name, _)| (rank, name)).map(|(_, name, value)| (name, value))
}

/// Whether the field `key` says which document, image or text a record is of.
fn identifies(key: &str, value: &Value) -> bool {
    match (key, value) {
        ("text", _) => true,
        ("images", Value::Int(_)) => false,
        ("file_name" | "filename", Value::Text(name)) => is_image(Path::new(&**name)),
        ("file_name" | "filename", _) => false,
        _ => !is_blank(value),
    }
}

/// Whether the value only marks that there is none, as tables must.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Float(number) => number.is_nan(),
        Value::Text(text) => text.is_empty(),
        Value::Bytes(bytes) => bytes.is_empty(),
        Value::List(items) => items.iter().all(is_blank),
        Value::Array(array) => array.data().is_empty(),
        Value::Record(record) => record.iter().all(|(_, value)| is_blank(value)),
        _ => false,
    }
}

/// The field by which the record was split when the default was `text`, else `image`, if the default
/// is another field now.
fn former_key(record: &Record) -> Option<&'static str> {
    let former = ["text", "image"].into_iter().find(|key| record.get(key).is_some())?;
    default_key(record).is_some_and(|(key, _)| key != former).then_some(former)
}

impl Map for Holdout {
    fn apply(&self, record: &mut Record, _: &mut Context) -> Result<Verdict> {
        let value = match &self.key {
            Some(key) => record.need(key)?,
            None => default_key(record).map(|(_, value)| value).ok_or_else(|| {
                Error::missing_field("text").hint("name the field to split by with `key=`")
            })?,
        };
        let point = (content_hash(value)? >> 11) as f64 / (1u64 << 53) as f64;
        Ok(((point < self.fraction.0) == (self.part == Side::Validation)).into())
    }

    fn needs(&self, later: Fields) -> Fields {
        match &self.key {
            Some(key) => later.with(key),
            None => KEYS.into_iter().fold(later, Fields::with).with_endings(&MEMBER_ENDINGS),
        }
    }

    fn traits(&self) -> Traits {
        FILTER
    }

    fn examine(&self, sample: &[&Record], findings: &mut Findings) {
        if let (None, Some(key)) = (&self.key, sample.iter().find_map(|record| former_key(record)))
        {
            findings.former_call = Some(format!("holdout(..., key={key:?})"));
        }
    }
}

/// Splits made with one release must hold in the next, so this may never change.
fn content_hash(value: &Value) -> Result<u64> {
    let of_parts =
        |parts: Vec<u64>| hash(&parts.iter().flat_map(|p| p.to_le_bytes()).collect::<Vec<_>>());
    let of_int = |number: i64| hash(number.to_string().as_bytes());
    match value {
        Value::Text(text) => Ok(hash(text.as_bytes())),
        Value::Bytes(bytes) => Ok(hash(bytes)),
        Value::Int(number) => Ok(of_int(*number)),
        Value::List(items) => items.iter().map(content_hash).collect::<Result<_>>().map(of_parts),
        Value::Array(array) if !array.dtype().is_float() => {
            let parts: Vec<_> = with_items!(array.data(), items => {
                items.iter().map(|item| of_int(item.to_i64())).collect()
            });
            Ok(if array.shape().is_empty() { parts[0] } else { of_parts(parts) })
        }
        // A Hugging Face image is its bytes, or else its path.
        Value::Record(record) => {
            let filled = |name| record.get(name).filter(|value| !is_blank(value));
            match filled("bytes").or(filled("path")) {
                Some(image) => content_hash(image),
                None => {
                    let values = record.iter().map(|(_, value)| value).filter(|v| !is_blank(v));
                    values.map(content_hash).collect::<Result<_>>().map(of_parts)
                }
            }
        }
        other => Err(Error::data(format!("the field to split by holds {}", other.describe()))
            .hint("name a field of text, bytes or whole numbers with `key=`")),
    }
}
