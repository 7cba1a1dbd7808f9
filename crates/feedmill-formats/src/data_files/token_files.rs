//! Token files, which come with indexes and masks that are no data of their own.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result};
use feedmill_storage::{self as storage, Match, Object};

use super::MatchedFile;
use super::kinds::FileKind;
use super::side_files::is_never_data;
use crate::format::Format;
use crate::tokens::{data_file_of, is_companion};

/// What `patterns` name. Megatron's pair of files may be named by their prefix, or by the index.
pub(super) fn matches(patterns: &[String]) -> Result<Vec<Match>> {
    let paired = |is_meant: fn(&str) -> bool, patterns: &[String]| -> Result<Vec<String>> {
        patterns.iter().map(|it| if is_meant(it) { as_pair(it) } else { Ok(it.clone()) }).collect()
    };
    let named = paired(|it| it.ends_with(".idx"), patterns)?;
    without_megatrons_caches(&named).or_else(|error| {
        if !error.is_no_data() {
            return Err(error);
        }
        let may_be_prefix = |it: &str| {
            Format::from_name(Path::new(it)).is_none() && !it.contains('?') && !it.ends_with("**")
        };
        let pairs = paired(may_be_prefix, &named)?;
        if pairs == named { Err(error) } else { without_megatrons_caches(&pairs) }
    })
}

/// The pattern for the `.bin` files of a prefix or an index, or else `pattern` itself if there are none.
fn as_pair(pattern: &str) -> Result<String> {
    let data = format!("{}.bin", pattern.strip_suffix(".idx").unwrap_or(pattern));
    match storage::matches(std::slice::from_ref(&data), is_never_data) {
        Err(error) if error.is_no_data() => Ok(pattern.into()),
        found => found.map(|_| data),
    }
}

/// What `patterns` match, but for the indexes that Megatron's trainer keeps under its files' prefix, as
/// in `PREFIX/cache/GPTDataset_indices`.
fn without_megatrons_caches(patterns: &[String]) -> Result<Vec<Match>> {
    let is_cached = |file: &Object| {
        let folder = file.folder();
        folder.as_os_str().as_encoded_bytes().ends_with(b"Dataset_indices")
            && folder.parent().is_some_and(|parent| parent.ends_with("cache"))
    };
    let mut matches = storage::matches(patterns, is_never_data)?;
    for found in &mut matches {
        let cached = found.objects.extract_if(.., |file| is_cached(file)).last();
        if let Some(file) = cached.filter(|_| found.objects.is_empty()) {
            let error = Error::no_data("the file is an index of Megatron's, and no data");
            return Err(error.in_file(file.path).hint("name the `.bin` that it was made for"));
        }
    }
    Ok(matches)
}

/// Takes those out of `files` that belong to a token file. If the user has said that they `are_tokens`,
/// files whose names show another format go too.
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
    files.retain(|file| !are_tokens || is_named(file) || file.kind == FileKind::Unknown);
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
