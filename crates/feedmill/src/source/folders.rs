//! Picks the files that count from a folder with splits, or from one that `save_to_disk` wrote.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result, wording};
use feedmill_io::storage::Object;

use super::images::SPLITS;
use super::{Images, common_folder};

/// What parts the words of a file's name.
const BREAKS: [char; 3] = ['-', '.', '_'];

fn named<'a>(objects: &'a [Object], name: &'a str) -> impl Iterator<Item = &'a Object> {
    objects.iter().filter(move |object| object.path.ends_with(name))
}

/// The files of one split: those in a folder of its name, or else those with it in their own.
pub fn pick_split(mut objects: Vec<Object>, split: &str) -> Result<Vec<Object>> {
    if split.contains(['[', '+']) {
        return Err(Error::recipe("only the splits of a TFDS data set can be sliced or added")
            .hint(
                "`take`, `skip` and `holdout` select records, and `read` takes a list of paths",
            ));
    }
    let folder = common_folder(&objects).to_owned();
    let root = if folder.ends_with(split) { folder.parent().unwrap_or(&folder) } else { &folder };
    let in_folder = |object: &Object| {
        let below = object.path.strip_prefix(root).ok().and_then(Path::parent);
        below.is_some_and(|folders| folders.iter().any(|folder| folder == split))
    };
    let in_name = |object: &Object, breaks: &[char]| {
        let name = object.path.file_name().unwrap_or_default().to_string_lossy();
        name.split(breaks).any(|word| word == split)
    };
    let were_listed = Images::are_listed(&objects);
    // `train_extra` is a split of its own, unless nothing is called `train` more plainly.
    let tests: [&dyn Fn(&Object) -> bool; 3] =
        [&in_folder, &|o| in_name(o, &BREAKS[..2]), &|o| in_name(o, &BREAKS)];
    let test = tests.into_iter().find(|test| objects.iter().any(test));
    objects.retain(|object| test.is_some_and(|test| test(object)));
    if objects.is_empty() {
        let cause = format!("no folder or file in `{}` is named for `{split}`", folder.display());
        return Err(Error::recipe(cause));
    } else if were_listed && !Images::are_listed(&objects) {
        return Err(Error::recipe(format!("the split `{split}` has no metadata file of its own"))
            .hint("leave `split` out, and select its records with `where`"));
    }
    Ok(objects)
}

/// A warning if the names of `objects` show that they are of several splits.
pub fn mixed_splits(objects: &[Object]) -> Option<String> {
    let root = common_folder(objects);
    let split = |object: &Object| {
        let name = object.path.strip_prefix(root).ok()?.to_str()?;
        let words =
            name.split(|letter| BREAKS.contains(&letter) || std::path::is_separator(letter));
        words.rev().find_map(|word| SPLITS.into_iter().find(|split| *split == word))
    };
    let splits: Vec<_> = objects.iter().filter_map(split).collect();
    let names: BTreeSet<_> = splits.iter().copied().collect();
    // Among many files with names of their own, a few hold such a word by chance.
    (names.len() > 1 && 2 * splits.len() > objects.len()).then(|| {
        let names = wording::list(names, "and");
        format!("the files of the splits {names} are read together; `split=` picks one, and a list of paths takes several")
    })
}

/// Of a folder from Hugging Face's `save_to_disk` or `load_dataset`, the data set's own Arrow files,
/// without the caches that `map` leaves beside them. Any other files stay as they are.
pub fn saved_arrow(objects: Vec<Object>) -> Result<Vec<Object>> {
    if !objects.iter().any(|object| object.path.extension().is_some_and(|e| e == "arrow")) {
        return Ok(objects);
    }
    let states: Vec<_> = named(&objects, "state.json").collect();
    if states.len() > 1 && named(&objects, "dataset_dict.json").next().is_some() {
        let splits = states.iter().filter_map(|state| state.path.parent()?.file_name()?.to_str());
        let help = format!("the splits are {}", wording::list(splits, "and"));
        return Err(Error::recipe("a saved `DatasetDict` needs `split=`").with_help(help));
    }
    let mut shards: HashSet<PathBuf> = HashSet::new();
    for state in &states {
        let faulty = |cause: String| Error::data(cause).in_file(&state.path);
        let json: serde_json::Value = serde_json::from_slice(&state.read_all()?)
            .map_err(|error| faulty(format!("invalid JSON: {error}")))?;
        let listed = json["_data_files"].as_array().filter(|listed| !listed.is_empty());
        for file in listed.ok_or_else(|| faulty("this lists no data files".into()))? {
            let name = file["filename"].as_str().unwrap_or_default();
            let path = state.path.with_file_name(name);
            if !objects.iter().any(|object| object.path == path) {
                return Err(faulty(format!("the shard `{name}` is missing")));
            }
            shards.insert(path);
        }
    }
    let infos: Vec<_> = named(&objects, "dataset_info.json").collect();
    let is_data = |object: &&Object| {
        let is_beside = |other: &&Object| other.path.parent() == object.path.parent();
        if states.iter().any(is_beside) {
            return shards.contains(&object.path);
        }
        let name = object.path.file_name().unwrap_or_default().to_string_lossy();
        let is_cache = name.starts_with("cache-") && infos.iter().any(is_beside);
        !is_cache && name != "dataset_info.json" && name != "dataset_dict.json"
    };
    let files: Vec<Object> = objects.iter().filter(is_data).cloned().collect();
    Ok(if files.is_empty() { objects } else { files })
}
