//! COCO's captions file, with the images that it lists.
//!
//! The fields have the names that TFDS gives them, so that `coco_captions` works on either.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;

use feedmill_core::text::{check_start, utf8};
use feedmill_core::{Error, Fields, Place, Record, Result, Value};
use feedmill_formats::{Reading, check_size, data_files, parse_record};
use feedmill_storage::{Object, or_nothing};

use super::Images;

struct CocoImage {
    id: i64,
    file_name: String,
    coco_url: Option<String>,
}

struct Annotation {
    id: i64,
    image_id: i64,
    caption: Option<String>,
}

/// An id. pandas writes a column with gaps as floats.
fn id(item: &Record, name: &str) -> Result<i64> {
    match item.get(name) {
        Some(&Value::Int(id)) => Ok(id),
        Some(&Value::Float(id)) if id.fract() == 0.0 && id.abs() < 9e15 => Ok(id as i64),
        Some(other) => {
            Err(Error::data(format!("`{name}` holds {}, not a whole number", other.describe())))
        }
        None => Err(Error::data(format!("there is no `{name}`"))),
    }
}

fn text(item: &mut Record, name: &str) -> Option<String> {
    if let Value::Text(text) = item.remove(name)? { Some(text) } else { None }
}

/// The objects in the list `name` of the file.
fn list<T>(file: &mut Record, name: &str, parse: fn(Record) -> Result<T>) -> Result<Vec<T>> {
    let Some(Value::List(items)) = file.remove(name) else {
        return Err(Error::data(format!("there is no list `{name}`")));
    };
    let parse = |item| match item {
        Value::Record(item) => parse(item),
        _ => Err(Error::data("it is no object")),
    };
    let within = |at: usize, error: Error| error.within(format!("item {at} of `{name}`"));
    (1..).zip(items).map(|(at, item)| parse(item).map_err(|error| within(at, error))).collect()
}

fn parse(text_of_file: &str, reading: &Reading) -> Result<(Vec<CocoImage>, Vec<Annotation>)> {
    let wanted = Fields::NONE.with("images").with("annotations");
    check_size(text_of_file.as_bytes(), &wanted, &reading.limits)?;
    let (mut file, _) = parse_record(text_of_file, &wanted, reading.limits.depth)?;
    let images = list(&mut file, "images", |mut item| {
        let file_name = text(&mut item, "file_name")
            .ok_or_else(|| Error::data("there is no text in `file_name`"))?;
        Ok(CocoImage { id: id(&item, "id")?, file_name, coco_url: text(&mut item, "coco_url") })
    })?;
    let annotations = list(&mut file, "annotations", |mut item| {
        let caption = text(&mut item, "caption");
        Ok(Annotation { id: id(&item, "id")?, image_id: id(&item, "image_id")?, caption })
    })?;
    Ok((images, annotations))
}

/// Whether this is one JSON document that starts as COCO's do, and no JSON lines.
pub fn is_shown(objects: &[Object], reading: &Reading) -> Result<bool> {
    let head = match objects {
        [only] if only.path.extension().is_some_and(|e| e.eq_ignore_ascii_case("json")) => {
            reading.text_head(only, 4096)?
        }
        _ => return Ok(false),
    };
    let head = String::from_utf8_lossy(&head);
    let inside = head.trim_start().strip_prefix('{');
    let first_key = inside.and_then(|inside| inside.split('"').nth(1));
    // A first line that is a whole object is a JSON line, unless it is all that COCO needs.
    let is_line = head.lines().next().is_some_and(|line| {
        serde_json::from_str::<serde_json::Value>(line)
            .is_ok_and(|json| json["images"][0]["id"].is_null() || json["annotations"].is_null())
    });
    Ok(matches!(first_key, Some("info" | "licenses" | "images" | "annotations"))
        && ["\"file_name\"", "\"image_id\"", "\"licenses\""].iter().any(|key| head.contains(key))
        && !is_line)
}

/// A record for each image that the one file lists. They are in `folder`, or else in one nearby.
pub fn open(objects: &[Object], folder: Option<&str>, reading: &Reading) -> Result<Images> {
    let [file] = objects else {
        return Err(Error::recipe("COCO captions are read from one JSON file"));
    };
    let faulty = |cause: String| Error::data(cause).in_file(&file.path);
    let in_file = |error: Error| error.in_file(&file.path);
    let bytes = reading.whole_text(file).map_err(in_file)?;
    let text = check_start(&bytes).and_then(|()| utf8(&bytes)).map_err(in_file)?;
    let (listed, annotations) =
        parse(text.trim_start_matches('\u{feff}'), reading).map_err(|error| {
            let error = error.within("this is no COCO captions file").in_file(&file.path);
            error.hint("for JSON lines, pass `format=\"jsonl\"`")
        })?;
    let places: HashMap<_, _> =
        listed.iter().enumerate().map(|(at, image)| (image.id, at)).collect();
    if places.len() < listed.len() {
        return Err(faulty("two images have the same id".into()));
    }
    let mut captions = vec![(Vec::new(), Vec::new()); listed.len()];
    for Annotation { id, image_id, caption } in annotations {
        let caption = caption.ok_or_else(|| {
            faulty(format!("annotation {id} has no caption")).hint("name a `captions_*.json` file")
        })?;
        let place = places.get(&image_id).ok_or_else(|| {
            faulty(format!("annotation {id} is of image {image_id}, which the file does not list"))
        })?;
        captions[*place].0.push(id);
        captions[*place].1.push(Value::Text(caption));
    }
    let found = match folder {
        Some(folder) => data_files::list(&[folder.into()])?,
        None => search(file, &listed)?,
    };
    let mut by_name: HashMap<&OsStr, Vec<&Object>> = HashMap::new();
    for image in &found {
        by_name.entry(image.path.file_name().unwrap_or_default()).or_default().push(image);
    }
    let find = |(number, CocoImage { file_name, .. }): (u64, &CocoImage)| {
        let namesakes = by_name.get(Path::new(file_name).file_name().unwrap_or_default());
        nearest(namesakes.map_or(&[][..], Vec::as_slice), file_name).map_err(|error| {
            let place = Place { path: file.path.clone(), position: Some(("record", number)) };
            error.at(place).hint("`images_path=` names the folder of the images")
        })
    };
    let files = (1..).zip(&listed).map(find).collect();
    let record = |(image, (ids, texts)): (CocoImage, (Vec<i64>, _))| {
        let captions = Record::from_iter([("id", ids.into()), ("text", Value::List(texts))]);
        Record::from_iter([
            ("captions", captions.into()),
            ("image/filename", image.file_name.into()),
            ("image/id", image.id.into()),
        ])
    };
    let records = listed.into_iter().zip(captions).map(record).collect();
    Ok(Images::described(files, records, file.clone(), reading.limits))
}

/// The least deep of `files` whose path ends in `name`, so that a thumbnail in a subfolder is not
/// taken for the image.
fn nearest(files: &[&Object], name: &str) -> Result<Object> {
    let depth = |file: &Object| file.path.components().count();
    let mut fitting = files.to_vec();
    fitting.retain(|file| file.path.ends_with(name));
    fitting.sort_by_key(|&file| depth(file));
    match fitting[..] {
        [] => Err(Error::data(format!("the image `{name}` is missing"))),
        [a, b, ..] if depth(a) == depth(b) => {
            let (a, b) = (a.path.display(), b.path.display());
            Err(Error::data(format!("the image `{name}` may be {a} or {b}")))
        }
        [file, ..] => Ok(file.clone()),
    }
}

/// The files of the images' folder, where COCO's archives and the usual guides put it.
fn search(file: &Object, listed: &[CocoImage]) -> Result<Vec<Object>> {
    let beside = file.path.parent().unwrap_or(Path::new(""));
    let above = match beside.parent() {
        Some(above) if beside.file_name().is_some() => above.to_owned(),
        _ => beside.join(".."),
    };
    let by_url = listed.first().and_then(|image| image.coco_url.as_ref()?.rsplit('/').nth(1));
    let by_name = file.path.file_stem().and_then(|stem| stem.to_str()?.rsplit('_').next());
    let names = [by_name, by_url, Some("images")].into_iter().flatten();
    // The name comes from the file, and must not lead elsewhere.
    let names = names.filter(|name| !name.is_empty() && name.chars().all(char::is_alphanumeric));
    let folders = names
        .flat_map(|name| [beside.join(name), above.join(name), above.join("images").join(name)]);
    for folder in folders {
        let files = or_nothing(data_files::list(&[folder.to_string_lossy().into()]))?;
        if !files.is_empty() {
            return Ok(files);
        }
    }
    Ok(Vec::new())
}
