//! Token files, which come with indexes and masks that are no data of their own.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use feedmill_core::Result;
use feedmill_storage::{self as storage, Match, Object};

use super::MatchedFile;
use super::side_files::is_never_data;
use crate::tokens::{data_file_of, is_companion};
use crate::write::OWN_FILES;

/// What `patterns` name. Megatron's pair of files may be named by their prefix, or by the index.
pub(super) fn matches(patterns: &[String]) -> Result<Vec<Match>> {
    let as_pair = |pattern: &String| {
        let data = format!("{}.bin", pattern.strip_suffix(".idx").unwrap_or(pattern));
        let is_there = storage::matches(std::slice::from_ref(&data), is_never_data).is_ok();
        if is_there { data } else { pattern.clone() }
    };
    let is_index = |pattern: &String| pattern.ends_with(".idx");
    let named: Vec<_> =
        patterns.iter().map(|it| if is_index(it) { as_pair(it) } else { it.clone() }).collect();
    storage::matches(&named, is_never_data).or_else(|error| {
        let may_be_prefix =
            |it: &&String| Path::new(it).extension().is_none_or(|end| end.len() > 8);
        let pair = |it: &String| Some(it).filter(may_be_prefix).map_or_else(|| it.clone(), as_pair);
        let pairs: Vec<_> = named.iter().map(pair).collect();
        if pairs == named { Err(error) } else { storage::matches(&pairs, is_never_data) }
    })
}

/// Takes those out of `files` that belong to a token file. If the user has said that they `are_tokens`,
/// files of other formats go too.
pub(super) fn take_companions(files: &mut Vec<MatchedFile>, are_tokens: bool) -> Vec<Object> {
    let is_named =
        |file: &MatchedFile| [".bin", ".ds", ".npy"].iter().any(|it| file.name.ends_with(it));
    let named = files.iter().filter(|file| is_named(file));
    let data: HashSet<PathBuf> = named.map(|file| file.object.path.clone()).collect();
    if data.is_empty() {
        return Vec::new();
    }
    let belongs = |file: &mut MatchedFile| {
        is_companion(&file.object.path, are_tokens, |it| data.contains(it))
    };
    let companions: Vec<_> = files.extract_if(.., belongs).map(|file| file.object).collect();
    files.retain(|file| !are_tokens || is_named(file) || file.base_name().starts_with(OWN_FILES));
    companions
}

/// Adds to `objects` the `companions` of the token files among them.
pub(super) fn add_companions(objects: &mut Vec<Object>, mut companions: Vec<Object>) {
    if !companions.is_empty() {
        let data: HashSet<_> = objects.iter().map(|object| object.path.clone()).collect();
        companions.retain(|it| data_file_of(&it.path).is_some_and(|path| data.contains(&path)));
        objects.extend(companions);
    }
}
