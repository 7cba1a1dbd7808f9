//! What the user's patterns name, and the one order of those files.

mod local;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Component, Path, PathBuf};

use feedmill_core::{Error, Result};

use crate::object::{Object, ObjectHome};
use crate::pattern::{Matched, Prune, is_url};
use crate::{poll, remote, unreadable};

/// The files of one pattern without braces.
pub type Match = Matched<Object>;

/// What each of `patterns` (files, folders, globs, braces) names.
///
/// # Errors
/// A pattern names no file.
pub fn matches(patterns: &[String], prune: Prune) -> Result<Vec<Match>> {
    if patterns.is_empty() {
        return Err(Error::data("the list of paths is empty"));
    }
    let (urls, paths): (Vec<&str>, Vec<&str>) =
        patterns.iter().map(String::as_str).partition(|pattern| is_url(pattern));
    let mut matches = local::list(&paths, prune)?;
    for Matched { root, reach, objects, pruned, has_seen_all } in remote::list(&urls, prune)? {
        let objects = objects.into_iter().map(Object::remote).collect();
        matches.push(Match { root, reach, objects, pruned, has_seen_all });
    }
    Ok(matches)
}

/// Each file once, under whichever names it was found: the local ones in sorted order, then the rest.
pub fn sort_unique(objects: Vec<Object>) -> Result<Vec<Object>> {
    let (mut urls, mut paths): (Vec<_>, Vec<_>) = objects.into_iter().partition(Object::is_remote);
    paths.sort_by_cached_key(sort_key);
    paths.dedup_by(|a, b| {
        a.size == b.size && a.path.file_name() == b.path.file_name() && sort_key(a) == sort_key(b)
    });
    let mut objects = without_aliases(paths)?;
    let mut seen = HashSet::new();
    urls.retain(|object| match &object.home {
        ObjectHome::Remote(file) => seen.insert((file.path(), file.query().to_owned())),
        ObjectHome::Local { .. } => true,
    });
    urls.sort_by_cached_key(sort_key);
    objects.extend(urls);
    Ok(objects)
}

/// Bytes that sort as the file's full path does, a name at a time, and far more cheaply.
fn sort_key(object: &Object) -> Vec<u8> {
    let base = match &object.home {
        ObjectHome::Local { listing, .. } if object.path.is_relative() => &*listing.base,
        _ => Path::new(""),
    };
    let mut key = Vec::with_capacity(base.as_os_str().len() + object.path.as_os_str().len() + 2);
    for part in base.components().chain(object.path.components()) {
        match part {
            Component::CurDir => continue,
            // `..` sorts before any name.
            Component::ParentDir => key.push(1),
            _ => key.extend_from_slice(part.as_os_str().as_encoded_bytes()),
        }
        key.push(0);
    }
    key
}

fn is_link(object: &Object) -> bool {
    matches!(object.home, ObjectHome::Local { is_link: true, .. })
}

fn resolve(path: &Path) -> Result<PathBuf> {
    poll()?;
    fs::canonicalize(path).map_err(|error| unreadable(path, &error))
}

/// Keeps one name of each local file that symbolic links or `..` lead to by several. Hard links
/// are files in their own right, which tools make of any two that are equal.
fn without_aliases(objects: Vec<Object>) -> Result<Vec<Object>> {
    let mut folders: HashMap<&Path, PathBuf> = HashMap::new();
    for run in objects.chunk_by(|a, b| a.folder().as_os_str() == b.folder().as_os_str()) {
        let folder = run[0].folder();
        if !folders.contains_key(folder) {
            folders.insert(folder, resolve(&run[0].absolute(folder))?);
        }
    }
    let are_distinct = folders.values().collect::<HashSet<_>>().len() == folders.len();
    if are_distinct && !objects.iter().any(is_link) {
        return Ok(objects);
    }
    let mut chosen: HashMap<PathBuf, (usize, usize)> = HashMap::new();
    for (index, object) in objects.iter().enumerate() {
        let own = folders[object.folder()].join(object.path.file_name().unwrap_or_default());
        let target = is_link(object).then(|| resolve(&own)).transpose()?;
        // In the Hugging Face cache, files that are equal by chance link to one blob.
        let is_blob = |target: &PathBuf| target.parent().is_some_and(|it| it.ends_with("blobs"));
        let real = target.filter(|target| !is_blob(target)).unwrap_or(own);
        // The name that is most like the real one is kept, since a folder's may be a class.
        let pairs = real.iter().rev().zip(object.path.iter().rev());
        let likeness = pairs.take_while(|(a, b)| a == b).count();
        let best = chosen.entry(real).or_insert((index, likeness));
        if likeness > best.1 {
            *best = (index, likeness);
        }
    }
    let kept: HashSet<usize> = chosen.into_values().map(|(index, _)| index).collect();
    let objects = objects.into_iter().enumerate().filter(|(index, _)| kept.contains(index));
    Ok(objects.map(|(_, object)| object).collect())
}
