//! Finds the images of a record, in whichever form the data set keeps them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use feedmill_core::{Error, Record, Result, Value};
use feedmill_op::Context;
use feedmill_storage::hide_secrets;

use super::Processor;
use crate::image_spans::PendingImage;
use crate::load_file::Root;

/// The fields that list a record's images.
pub const LISTS: [&str; 2] = ["images", "image"];

/// The endings of a tar's members that are images.
pub const EXTENSIONS: [&str; 11] =
    ["jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "avif", "heic", "jxl"];

/// Other names that data sets give the field of a record's image.
const OTHER_NAMES: [&str; 8] = [
    "image_path",
    "image_paths",
    "image_url",
    "image_file",
    "image_name",
    "img",
    "imgs",
    "file_name",
];

/// The fields of media that no family takes.
const OTHER_MEDIA: [&str; 4] = ["video", "videos", "audio", "audios"];

/// Whether a value stands for no image, as in a table's row that has none.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Text(text) => text.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Array(array) => array.data().is_empty(),
        Value::Record(file) => file.iter().all(|(_, value)| *value == Value::Null),
        _ => false,
    }
}

/// The images that `fields` lists, in order.
pub fn listed(fields: &Record) -> Result<&[Value]> {
    let mut lists = LISTS.iter().filter_map(|name| fields.get(name)).filter(|it| !is_blank(it));
    match (lists.next(), lists.next()) {
        (Some(_), Some(_)) => Err(Error::data("the record has both `images` and `image`")
            .hint("`drop` the one that the conversation is not about")),
        (Some(Value::List(items)), None) => Ok(items),
        (only, _) => Ok(only.map_or(&[], std::slice::from_ref)),
    }
}

/// Refuses a record whose answer may be about something that the model would not be given.
pub fn refuse_unseen(fields: &Record, has_images: bool) -> Result<()> {
    let has = |name: &&str| fields.get(name).is_some_and(|value| !is_blank(value));
    if let Some(name) = OTHER_MEDIA.into_iter().find(has) {
        return Err(Error::data(format!("the record has `{name}`, and only images are taken"))
            .with_help(format!(
                "filter such records out, or `drop(\"{name}\")` to train without it"
            )));
    }
    OTHER_NAMES.into_iter().find(has).filter(|_| !has_images).map_or(Ok(()), |name| {
        Err(Error::data(format!("the record has `{name}`, and no `image`"))
            .with_help(format!("write `rename(image=\"{name}\")`, or `drop(\"{name}\")`")))
    })
}

/// The members of a tar's sample that are images, by name, with `2.jpg` before `10.jpg`.
pub fn members(record: &Record) -> Vec<&Value> {
    let is_image = |name: &str| name.rsplit('.').next().is_some_and(|it| EXTENSIONS.contains(&it));
    let mut members = Vec::from_iter(record.iter().filter(|it| is_image(it.0) && !is_blank(it.1)));
    members.sort_by_cached_key(|(name, _)| {
        let lead = name.find(|it: char| it.is_ascii_digit()).unwrap_or(name.len());
        (name[..lead].to_owned(), name.len(), name.to_string())
    });
    members.into_iter().map(|(_, value)| value).collect()
}

/// Turns what stands for an image in a `record` into that image's size and content.
pub fn open(
    source: &Value,
    record: &Record,
    (root, processor): (&Root, &Processor),
    cx: &Context,
) -> Result<PendingImage> {
    let options = &processor.pixels.options;
    match source {
        // Hugging Face's `{bytes, path}`, or OpenAI's `{url}`.
        Value::Record(file) => {
            let mut forms = ["bytes", "path", "url"].into_iter().filter_map(|it| file.get(it));
            let inner = forms.find(|form| !is_blank(form));
            open(inner.unwrap_or(&Value::Null), record, (root, processor), cx)
        }
        Value::Text(text) if text.starts_with("data:") => {
            let bytes = text.split_once(";base64,").and_then(|it| BASE64.decode(it.1).ok());
            let bytes = bytes.ok_or_else(|| Error::data("the `data:` URL is not in base64"))?;
            PendingImage::of_value(Value::Bytes(bytes), options)
        }
        Value::Text(name) if let Some(member @ Value::Bytes(_)) = member(record, name) => {
            PendingImage::of_value(member.clone(), options)
        }
        Value::Text(url) if url.starts_with("http://") || url.starts_with("https://") => {
            Err(Error::data(format!("`{}` is on the web, and is not fetched", hide_secrets(url)))
                .hint("download the images first, and name them by their paths"))
        }
        Value::Text(path) => {
            let path = path.strip_prefix("file://").unwrap_or(path);
            let file = root.find(path, cx)?;
            PendingImage::of_file(&file, options).map_err(|it| it.within(hide_secrets(path)))
        }
        _ => PendingImage::of_value(source.clone(), options),
    }
}

/// The member of a tar's sample that has this name, with the sample's key or without.
pub fn member<'a>(record: &'a Record, name: &str) -> Option<&'a Value> {
    let Value::Text(key) = record.get("__key__")? else { return None };
    let [key, name] = [key, name].map(|path| path.rsplit('/').next().unwrap_or(path));
    let field = name.strip_prefix(key).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name);
    record.get(&field.to_lowercase())
}
