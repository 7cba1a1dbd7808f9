//! A folder that TensorFlow Datasets has prepared: its splits, their shards, and their features.

mod split;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use feedmill_core::{Error, Place, Result, wording};
use feedmill_storage::{Object, fetch_all, is_fatal};
use serde_json::Value as Json;

use crate::array_record::ArrayRecord;
use crate::example::{Payload, TfdsFeatures};
use crate::files::Files;
use crate::opening::Reading;
use crate::tfrecord;

const INFO: &str = "dataset_info.json";
const TEMPLATE: &str = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}";

/// A shard, the records of it that are read, and how many it holds.
pub type TfdsShard = (Object, Range<u64>, u64);

/// The records that a split string names, in the order of their shards.
pub enum Tfds {
    /// Stored as TFRecord.
    TfRecord(Box<Files>),
    /// Stored as ArrayRecord.
    ArrayRecord(Vec<TfdsShard>, ArrayRecord),
}

/// A shard's file name, and how many records it holds.
type ShardInfo = (String, u64);

/// What `dataset_info.json` says of one split.
struct TfdsSplit {
    name: String,
    shards: Vec<ShardInfo>,
    /// The bytes of the split's records, or 0.
    bytes: u64,
}

fn is_info(object: &Object) -> bool {
    object.path.file_name().is_some_and(|name| name == INFO)
}

fn read_json(object: &Object) -> Result<Json> {
    let text = feedmill_core::text::of_file(&object.read_all()?);
    let parsed = serde_json::from_str(&text.map_err(|error| error.in_file(&object.path))?);
    parsed.map_err(|error| Error::data(format!("invalid JSON: {error}")).in_file(&object.path))
}

/// Protobuf's JSON has 64-bit numbers as text.
fn number(json: &Json) -> Option<u64> {
    json.as_u64().or_else(|| json.as_str()?.parse().ok()).filter(|&number| number < 1 << 48)
}

impl TfdsSplit {
    fn all(info: &Json, format: &str) -> Result<Vec<TfdsSplit>> {
        let parse = |split| TfdsSplit::parse(split, info["name"].as_str()?, format);
        let splits = info["splits"].as_array().and_then(|all| all.iter().map(parse).collect());
        splits.ok_or_else(|| Error::data("this describes no splits"))
    }

    fn parse(json: &Json, dataset: &str, format: &str) -> Option<TfdsSplit> {
        let name = json["name"].as_str()?;
        let lengths = json["shardLengths"].as_array().map_or(&[][..], Vec::as_slice);
        let (count, width) = (lengths.len(), lengths.len().to_string().len().max(5));
        let template = (json["filepathTemplate"].as_str().unwrap_or(TEMPLATE))
            .replace("{DATASET}", dataset)
            .replace("{SPLIT}", name)
            .replace("{FILEFORMAT}", format)
            .replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
            .replace("{NUM_SHARDS}", &format!("{count:0width$}"));
        let shard = |(at, length): (usize, _)| {
            Some((template.replace("{SHARD_INDEX}", &format!("{at:0width$}")), number(length)?))
        };
        let shards = lengths.iter().enumerate().map(shard).collect::<Option<_>>()?;
        Some(TfdsSplit { name: name.into(), shards, bytes: number(&json["numBytes"]).unwrap_or(0) })
    }

    /// Each shard that holds some of the split's `records`, with its first record and those.
    fn touched(&self, records: &Range<u64>) -> impl Iterator<Item = (&ShardInfo, u64, Range<u64>)> {
        let mut end = 0;
        self.shards.iter().filter_map(move |shard @ (_, length)| {
            let first = end;
            end += length;
            let own = records.start.max(first)..records.end.min(end);
            (!own.is_empty()).then_some((shard, first, own))
        })
    }
}

impl Tfds {
    /// Whether `objects` are the files of a prepared data set.
    pub fn is_in(objects: &[Object]) -> bool {
        let is_shard = |object: &Object| {
            let name = object.path.file_name().unwrap_or_default().to_string_lossy();
            [".tfrecord", ".array_record", ".riegeli"].iter().any(|format| name.contains(format))
        };
        let is_features = |object: &Object| object.path.ends_with("features.json");
        objects.iter().any(is_info) && objects.iter().any(|o| is_shard(o) || is_features(o))
    }

    /// For each shard that `split` touches, the name of its split and the records of that.
    ///
    /// # Errors
    /// There is no such split, or no description of the data set among `objects`.
    pub fn slices(objects: &[Object], split: &str) -> Result<Vec<(String, Range<u64>)>> {
        let info = only_info(objects)?;
        let splits =
            TfdsSplit::all(&read_json(info)?, "").map_err(|error| error.in_file(&info.path))?;
        let mut slices = Vec::new();
        for (split, records) in select(&splits, Some(split))? {
            slices.extend(split.touched(&records).map(|(_, _, own)| (split.name.clone(), own)));
        }
        Ok(slices)
    }

    /// The `split` of the data set that `objects` hold; with `None`, its only one.
    ///
    /// # Errors
    /// There is no such split, or a file that describes or holds it is missing or malformed.
    pub fn open(objects: &[Object], split: Option<&str>, reading: &Reading) -> Result<Tfds> {
        let info = only_info(objects)?;
        let known: HashMap<&Path, _> = objects.iter().map(|o| (&*o.path, o)).collect();
        let beside = |name: &str| known.get(&*info.path.with_file_name(name)).copied();
        let json = read_json(info)?;
        let format = json["fileFormat"].as_str().unwrap_or("tfrecord");
        let faulty = |cause: &str| Error::data(cause).in_file(&info.path);
        if !matches!(format, "tfrecord" | "array_record") {
            return Err(faulty(&format!("there is no reader for TFDS's `{format}` format")));
        }
        let splits = TfdsSplit::all(&json, format).map_err(|error| error.in_file(&info.path))?;
        let mut shards = Vec::new();
        for (split, records) in select(&splits, split)? {
            let find = |(name, length): &ShardInfo| match beside(name) {
                Some(object) => Ok((object, *length)),
                None => Err(faulty(&format!("the shard `{name}` is missing"))),
            };
            if format == "tfrecord"
                && let Ok(all) = split.shards.iter().map(find).collect::<Result<Vec<_>>>()
            {
                check_lengths(&all, split.bytes)?;
            }
            for (shard, first, own) in split.touched(&records) {
                let (object, length) = find(shard)?;
                shards.push((object.clone(), own.start - first..own.end - first, length));
            }
        }
        if shards.is_empty() {
            return Err(faulty(&format!("the split `{}` has no records", split.unwrap_or("all"))));
        }
        let features = |object: &Object| {
            TfdsFeatures::parse(&read_json(object)?).map_err(|error| error.in_file(&object.path))
        };
        let payload = beside("features.json").map(features).transpose()?;
        let payload = payload.map(Payload::Tfds);
        if format == "tfrecord" {
            let stretches = fetch_all(info.is_remote(), &shards, stretch)?;
            return Ok(Tfds::TfRecord(Box::new(Files::of_tfrecords(stretches, payload, reading)?)));
        }
        let learn = || ArrayRecord::new(std::slice::from_ref(&shards[0].0), reading);
        let reader =
            payload.map_or_else(learn, |payload| Ok(ArrayRecord::of(payload, reading.limits)))?;
        Ok(Tfds::ArrayRecord(shards, reader))
    }
}

fn only_info(objects: &[Object]) -> Result<&Object> {
    match objects.iter().filter(|object| is_info(object)).collect::<Vec<_>>()[..] {
        [info] => Ok(info),
        [] => Err(Error::data(format!("there is no `{INFO}` among the files"))
            .hint("name the folder of a prepared data set, such as `coco_captions/2014/1.1.0`")),
        ref infos => {
            let folders = infos.iter().filter_map(|info| info.path.parent()?.to_str());
            let help = format!("name one of {}", wording::list(folders, "or"));
            Err(Error::data("the folder holds several data sets or versions").with_help(help))
        }
    }
}

/// Each split that `text` names, with the records of it.
fn select<'a>(
    splits: &'a [TfdsSplit],
    text: Option<&str>,
) -> Result<Vec<(&'a TfdsSplit, Range<u64>)>> {
    let names = || splits.iter().map(|split| split.name.as_str());
    let choices = || format!("the splits are {}", wording::list(names(), "and"));
    if text.is_none() && splits.len() > 1 {
        return Err(Error::recipe("a TFDS data set needs `split=`").with_help(choices()));
    }
    let mut chosen = Vec::new();
    for term in split::parse(text.unwrap_or("all"))? {
        let before = chosen.len();
        for split in splits.iter().filter(|split| term.text == "all" || split.name == term.name) {
            let lengths: Vec<_> = split.shards.iter().map(|shard| shard.1).collect();
            chosen.push((split, term.records(&lengths)?));
        }
        if chosen.len() == before {
            let error = Error::recipe(format!("there is no split `{}`", term.name));
            return Err(error.with_help(choices()));
        }
    }
    Ok(chosen)
}

/// Finds a TFRecord shard that is cut between two records, which reading it would not show. The
/// shards are searched only if they are too small for the `bytes` of their records.
fn check_lengths(shards: &[(&Object, u64)], bytes: u64) -> Result<()> {
    let stored: u64 = shards.iter().map(|(object, _)| object.size).sum();
    let framing: u64 = shards.iter().map(|(_, records)| 16 * records).sum();
    // Some writers count the framing, and some do not.
    if stored == bytes || stored >= bytes + framing {
        return Ok(());
    }
    let check = |&(object, length): &(&Object, u64)| match tfrecord::seek(object, length) {
        Ok((_, found)) if found < length => Err(too_short(object, found, length)),
        Err(error) if is_fatal(&error) => Err(error),
        // Other damage is reported when it is read.
        _ => Ok(()),
    };
    fetch_all(shards[0].0.is_remote(), shards, check).map(drop)
}

fn too_short(object: &Object, found: u64, length: u64) -> Error {
    let cause =
        format!("the shard is truncated: `{INFO}` gives it {}", wording::count(length, "record"));
    Error::data(cause)
        .at(Place { path: object.path.clone(), position: Some(("record", found + 1)) })
}

/// The bytes of a TFRecord shard that hold the records which are read.
fn stretch(shard: &TfdsShard) -> Result<(Range<u64>, Object)> {
    let (object, records, length) = shard;
    let offset = |record| match tfrecord::seek(object, record) {
        Ok((_, found)) if found < record => Err(too_short(object, found, *length)),
        found => found.map(|(offset, _)| offset).map_err(|error| error.in_file(&object.path)),
    };
    let end = if records.end == *length { object.size } else { offset(records.end)? };
    Ok((offset(records.start)?..end, object.clone()))
}
