//! The folders that Hugging Face's `save_to_disk` and `load_dataset` write.

use std::collections::HashSet;

use feedmill_core::{Error, Result};

use super::MatchedFile;
use super::kinds::FileKind;
use crate::format::Format;

/// The `files` without `state.json`, and without the caches that `map` leaves beside the shards.
pub(super) fn without_caches(mut files: Vec<MatchedFile>) -> Result<Vec<MatchedFile>> {
    let arrows = files.iter().filter(|file| file.kind == FileKind::Data(Format::Arrow));
    let arrows: HashSet<_> = arrows.map(|file| file.name.clone()).collect();
    if arrows.is_empty() {
        return Ok(files);
    }
    let (mut shards, mut saved, mut cached) = (HashSet::new(), HashSet::new(), HashSet::new());
    for file in &files {
        if file.base_name() == "dataset_info.json" {
            cached.insert(file.folder().to_owned());
        } else if file.base_name() == "state.json" {
            saved.insert(file.folder().to_owned());
            shards.extend(listed_shards(file, &arrows)?);
        }
    }
    files.retain(|file| match saved.contains(file.folder()) {
        true => shards.contains(&file.name),
        false => !(file.base_name().starts_with("cache-") && cached.contains(file.folder())),
    });
    Ok(files)
}

/// The names of the shards that `state` lists, each of which must be among `arrows`.
fn listed_shards(state: &MatchedFile, arrows: &HashSet<String>) -> Result<Vec<String>> {
    let faulty = |cause: String| Error::data(cause).in_file(&state.object.path);
    let json: serde_json::Value = serde_json::from_slice(&state.object.read_all()?)
        .map_err(|error| faulty(format!("invalid JSON: {error}")))?;
    let listed = json["_data_files"].as_array().filter(|listed| !listed.is_empty());
    let find = |shard: &serde_json::Value| {
        let name = shard["filename"].as_str().unwrap_or_default();
        let found = arrows.get(&format!("{}{name}", state.folder())).cloned();
        found.ok_or_else(|| faulty(format!("the shard `{name}` is missing")))
    };
    listed.ok_or_else(|| faulty("this lists no data files".into()))?.iter().map(find).collect()
}
