//! Turns URLs with folders, globs and braces into files, by the same rules as local paths.
//!
//! A glob is matched a folder at a time, so that `bucket/*.jsonl` does not list the whole bucket.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedmill_core::{Error, Result};
use glob::{MatchOptions, Pattern};

use super::{Listing, RemoteFile, Site, Stat, call, open, unless_missing, unreadable};
use crate::net::{FailureKind, RequestFailure, RequestResult};
use crate::pattern::{Matched, Prune, Reach, expand_braces, not_among};
use crate::{fatal, fetch_all, or_nothing};

type ListedFiles = Vec<(String, Stat)>;

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// On a site with a quota, one page of a listing is worth so many requests for single files.
const FILES_A_PAGE: usize = 8;

/// What each of `urls` names, with a match for each choice in its braces.
pub fn list(urls: &[&str], prune: Prune) -> Result<Vec<Matched<RemoteFile>>> {
    let (mut sites, mut patterns) = (Vec::new(), Vec::new());
    for url in urls {
        for url in expand_braces(url, 0)? {
            let (site, key) = open(&url, &sites)?;
            if site.lists() && !sites.iter().any(|known| Arc::ptr_eq(known, &site)) {
                sites.push(Arc::clone(&site));
            }
            patterns.push((site, key));
        }
    }
    let mut listed = HashMap::new();
    for site in sites.iter().filter(|site| site.has_quota()) {
        let own = patterns
            .iter()
            .filter(|(other, key)| Arc::ptr_eq(site, other) && !key.contains(WILDCARDS));
        let files = files_around(site, &own.map(|(_, key)| key.as_str()).collect::<Vec<_>>())?;
        listed.extend(files.into_iter().map(|(key, stat)| (site.path(&key), stat)));
    }
    fetch_all(true, &patterns, |(site, key)| match listed.get(&site.path(key)) {
        Some(stat) => Ok(named(site, key, stat.clone())),
        None => matches(site, key, prune),
    })
}

/// The files of the folder that holds all `keys`, as far as listing it saves requests.
fn files_around(site: &Arc<dyn Site>, keys: &[&str]) -> Result<ListedFiles> {
    let Some(first) = keys.first() else { return Ok(Vec::new()) };
    let mut folders = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
    let folder = folders.find(|folder| keys.iter().all(|key| key.starts_with(folder)));
    let folder = folder.unwrap_or_default();
    let deep = keys.iter().any(|key| key[folder.len()..].contains('/'));
    let (mut all, mut token) = (Vec::new(), None);
    for _ in 0..keys.len() / FILES_A_PAGE {
        let Listing { files, next, .. } = page(site, folder, deep, token)?;
        all.extend(files);
        token = next;
        if token.is_none() {
            break;
        }
    }
    Ok(all)
}

impl RemoteFile {
    /// The names in `folder`, with a slash after a folder's. A folder outside the site holds nothing.
    pub fn names_in(&self, folder: &Path, all: bool) -> Result<Vec<String>> {
        let key = folder.strip_prefix(self.site.name()).ok().filter(|_| self.site.lists());
        let Some(key) = key else { return Ok(Vec::new()) };
        let folder: String = key.iter().map(|name| format!("{}/", name.display())).collect();
        let site = &self.site;
        let Listing { files, folders, .. } =
            if all { entries(site, &folder, false)? } else { first_page(site, &folder)? };
        let keys = files.into_iter().map(|(key, _)| key);
        let keys = keys.chain(folders.into_iter().map(|key| key + "/"));
        Ok(keys.filter_map(|key| key.strip_prefix(&folder).map(String::from)).collect())
    }
}

/// The file at exactly `url`. If a file `beside` it is on the same site, the commit or query of
/// that file is used.
pub fn find(url: &str, beside: Option<&RemoteFile>) -> Result<Option<RemoteFile>> {
    let same = beside.and_then(|file| Some((&file.site, url.strip_prefix(file.site.name())?)));
    let (site, key) = match same.filter(|(site, key)| site.lists() || !key.contains('?')) {
        Some((site, key)) => (Arc::clone(site), key.to_owned()),
        None => open(url, &[])?,
    };
    let Some(key) = resolve_dots(&key) else { return Ok(None) };
    let stat = unless_missing(stat(&site, &key)?);
    let stat = stat.map_err(|failure| failed_look(&*site, &key, "cannot be read", failure))?;
    Ok(stat.map(|stat| file_at(&site, &key, stat)))
}

/// The error of a look at `key`. It is [`fatal`] if it leaves open what is there. A web server has
/// too many ways of saying no to tell.
fn failed_look(site: &dyn Site, key: &str, what: &str, failure: RequestFailure) -> Error {
    let is_answer = matches!(failure.kind, FailureKind::Missing | FailureKind::Denied);
    let is_open = site.lists() && (failure.is_stale || !is_answer);
    let error = failure.into_error(what).in_file(site.path(key));
    if is_open { fatal(error) } else { error }
}

/// The key without `.` and `..`, unless it is empty or leads out of the site.
fn resolve_dots(key: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in key.split('/') {
        match name {
            "." | "" => {}
            ".." => names.truncate(names.len().checked_sub(1)?),
            name => names.push(name),
        }
    }
    (!names.is_empty()).then(|| names.join("/"))
}

fn file_at(site: &Arc<dyn Site>, key: &str, stat: Stat) -> RemoteFile {
    RemoteFile { site: Arc::clone(site), key: key.into(), stat }
}

fn stat(site: &Arc<dyn Site>, key: &str) -> Result<RequestResult<Stat>> {
    call(site, key.to_owned(), |site, key| async move { site.stat(&key).await })
}

/// The match of a file that is named outright.
fn named(site: &Arc<dyn Site>, key: &str, stat: Stat) -> Matched<RemoteFile> {
    let folder = site.path(key.rsplit_once('/').map_or("", |(folder, _)| folder));
    Matched { objects: vec![file_at(site, key, stat)], ..Matched::new(folder.into(), Reach::File) }
}

/// The files of one pattern without braces, of which there is at least one.
fn matches(site: &Arc<dyn Site>, pattern: &str, prune: Prune) -> Result<Matched<RemoteFile>> {
    let path = |key: &str| PathBuf::from(site.path(key));
    if !site.lists() {
        let stat = stat(site, pattern)?.map_err(|failure| {
            let help = "a web server does not list its files: name them, as with `{000..127}.tar`";
            let names_many = pattern.contains('*') || pattern.ends_with('/');
            unreadable(&**site, pattern, if names_many { failure.hint(help) } else { failure })
        })?;
        return Ok(named(site, pattern, stat));
    }
    let names: Vec<_> = pattern.split('/').filter(|name| !name.is_empty()).collect();
    let plain = names.iter().take_while(|name| !name.contains(WILDCARDS)).count();
    let (root, rest) = (names[..plain].join("/"), &names[plain..]);
    let (files, reach) = match rest {
        [] => (literal(site, &root)?, Reach::Folder),
        _ => (walk(site, "", &names, prune)?, Reach::Glob(rest.join("/"))),
    };
    if let [(key, stat)] = &files[..]
        && *key == root
    {
        return Ok(named(site, key, stat.clone()));
    }
    let mut found = Matched::new(path(&root), reach);
    found.has_seen_all |=
        rest.first() == Some(&"**") || rest.iter().all(|name| name.starts_with('*'));
    for (key, stat) in files {
        if key.ends_with('/') {
            found.pruned.push(path(&key));
            continue;
        }
        // A name that the pattern spells out is never pruned.
        let is_pruned = |name: &&str| prune(name) && !rest.contains(name);
        let below = key.split('/').skip(plain);
        match below.clone().find(is_pruned) {
            None => found.objects.push(file_at(site, &key, stat)),
            Some(name) => {
                let folders = below.take_while(|other| *other != name);
                found.pruned.push(found.root.join(PathBuf::from_iter(folders)).join(name));
            }
        }
    }
    found.pruned.dedup();
    if found.objects.is_empty() { Err(no_match(site, pattern, prune)) } else { Ok(found) }
}

/// The file `key`, or else all in the folder of that name.
fn literal(site: &Arc<dyn Site>, key: &str) -> Result<ListedFiles> {
    if key.is_empty() {
        return all_in(site, "");
    }
    let stat = match stat(site, key)? {
        Ok(stat) if stat.size > 0 => return Ok(vec![(key.into(), stat)]),
        // Some stores show a folder as an empty file, and some deny what they do not have.
        Ok(empty) => Ok(Some(empty)),
        Err(failure) if matches!(failure.kind, FailureKind::Missing | FailureKind::Denied) => {
            unless_missing(Err(failure))
        }
        Err(failure) => return Err(failed_look(&**site, key, "cannot be read", failure)),
    };
    match (all_in(site, &format!("{key}/")), stat) {
        (Ok(files), _) if !files.is_empty() => Ok(files),
        (_, Ok(Some(empty))) => Ok(vec![(key.into(), empty)]),
        (Ok(_), Err(denied)) => Err(unreadable(&**site, key, denied)),
        (listed, _) => listed,
    }
}

/// What the parts of a glob match in `folder`, which is empty or ends with a slash. The folders
/// that are pruned on the way come too, with a slash at their end.
fn walk(site: &Arc<dyn Site>, folder: &str, names: &[&str], prune: Prune) -> Result<ListedFiles> {
    let Some((&name, rest)) = names.split_first() else { return all_in(site, folder) };
    if !name.contains(WILDCARDS) && !rest.is_empty() {
        return walk(site, &format!("{folder}{name}/"), rest, prune);
    }
    let text = if name == "**" { names.join("/") } else { name.into() };
    let glob = Pattern::new(&text).map_err(|error| {
        Error::data(format!("`{}{folder}{text}` is no valid glob: {}", site.name(), error.msg))
    });
    let options = MatchOptions {
        require_literal_separator: true,
        require_literal_leading_dot: true,
        ..MatchOptions::new()
    };
    let is_match = |glob: &Pattern, key: &str| glob.matches_with(&key[folder.len()..], options);
    if name == "**" {
        let (glob, mut files) = (glob?, all_in(site, folder)?);
        files.retain(|(key, _)| {
            let ends = key.match_indices('/').map(|(at, _)| at).chain([key.len()]);
            // The caller notes the folders that it prunes, such as a table's log.
            key[folder.len()..].split('/').any(|name| prune(name) && !rest.contains(&name))
                || ends.filter(|&end| end > folder.len()).any(|end| is_match(&glob, &key[..end]))
        });
        return Ok(files);
    }
    let start = name.split(WILDCARDS).next().unwrap_or_default();
    let Listing { mut files, mut folders, .. } = entries(site, &format!("{folder}{start}"), false)?;
    // Brackets in a name that exists are no wildcards.
    let is_named = |key: &str| key[folder.len()..] == *name;
    let exists = files.iter().map(|(key, _)| key).chain(&folders).any(|key| is_named(key));
    let glob = if exists { None } else { Some(glob?) };
    let is_wanted = |key: &str| match &glob {
        Some(glob) => is_match(glob, key) && !prune(&key[folder.len()..]),
        None => is_named(key),
    };
    files.retain(|(key, _)| rest.is_empty() && is_wanted(key));
    let pruned = folders.iter().filter(|key| prune(&key[folder.len()..]) && !is_named(key));
    files.extend(pruned.map(|key| (format!("{key}/"), Stat::new(0, None))));
    folders.retain(|key| is_wanted(key));
    let deeper =
        fetch_all(true, &folders, |folder| walk(site, &format!("{folder}/"), rest, prune))?;
    files.extend(deeper.into_iter().flatten());
    Ok(files)
}

/// All files under `folder`.
fn all_in(site: &Arc<dyn Site>, folder: &str) -> Result<ListedFiles> {
    Ok(entries(site, folder, true)?.files)
}

/// All pages of a listing, without the empty objects that consoles make to stand for folders.
pub(super) fn entries(site: &Arc<dyn Site>, prefix: &str, deep: bool) -> Result<Listing> {
    let mut all = Listing::default();
    loop {
        let token = all.next.take();
        let Listing { files, folders, next } = page(site, prefix, deep, token.clone())?;
        all.files.extend(files.into_iter().filter(|(key, _)| key.starts_with(prefix)));
        all.folders.extend(folders.into_iter().filter(|key| key.starts_with(prefix)));
        all.next = next.filter(|next| !next.is_empty());
        if all.next.is_none() {
            break;
        } else if all.next == token {
            let cause = "cannot be listed: the server sends the same page again and again";
            return Err(Error::data(cause).in_file(site.path(prefix)));
        }
    }
    let parents = all.files.iter().filter_map(|(key, _)| Some(key.rsplit_once('/')?.0));
    let folders: HashSet<String> = HashSet::<&str>::from_iter(parents)
        .into_iter()
        .flat_map(|key| Path::new(key).ancestors().filter_map(Path::to_str).map(String::from))
        .chain(all.folders.iter().cloned())
        .collect();
    let is_folder = |key: &String| folders.contains(key) || Path::new(key).extension().is_none();
    all.files.retain(|(key, stat)| stat.size > 0 || !is_folder(key));
    Ok(all)
}

/// The start of a shallow listing, or nothing if it may not be seen.
fn first_page(site: &Arc<dyn Site>, prefix: &str) -> Result<Listing> {
    or_nothing(page(site, prefix, false, None))
}

fn page(site: &Arc<dyn Site>, prefix: &str, deep: bool, token: Option<String>) -> Result<Listing> {
    let page = call(site, (prefix.to_owned(), token), move |site, (prefix, token)| async move {
        site.page(&prefix, deep, token.as_deref()).await
    });
    page?.map_err(|failure| failed_look(&**site, prefix, "cannot be listed", failure))
}

fn no_match(site: &Arc<dyn Site>, pattern: &str, prune: Prune) -> Error {
    let plain = pattern.trim_end_matches('/').split(WILDCARDS).next().unwrap_or_default();
    let (folder, rest) = pattern.split_at(plain.rfind('/').map_or(0, |at| at + 1));
    let Listing { files, folders, .. } = first_page(site, folder).unwrap_or_default();
    let keys = files.into_iter().map(|(key, _)| key).chain(folders);
    let names = keys.filter_map(|key| Some(key.strip_prefix(folder)?.to_owned()));
    let names = names.filter(|name: &String| !prune(name)).collect();
    not_among(&site.path(pattern), &site.path(folder), rest, names)
}
