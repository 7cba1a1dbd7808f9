//! Turns what the user typed (files, folders, globs, braces) into local files.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedmill_core::{Error, Result};

use super::Match;
use crate::object::{LocalListing, working_directory};
use crate::pattern::{Prune, Reach, expand_braces, expand_home, not_among};
use crate::{poll, unreadable};

/// What each of `patterns` names, with a match for each choice in its braces.
///
/// # Errors
/// A pattern names no file.
pub fn list(patterns: &[&str], prune: Prune) -> Result<Vec<Match>> {
    let (listing, mut matches) = (LocalListing::new(working_directory()), Vec::new());
    for pattern in patterns {
        let pattern = expand_home(pattern);
        // Braces in the name of a file or a folder that exists are not expanded.
        let exists = Path::new(&pattern).exists();
        let literal = if exists { pattern.len() } else { split_existing(&pattern).0.len() };
        for pattern in expand_braces(&pattern, literal)? {
            let found = Match::new(PathBuf::new(), Reach::Folder);
            let mut walk = FolderWalk { listing: &listing, prune, found, links: Vec::new() };
            walk.add_matches(&pattern)?;
            if walk.found.objects.is_empty() {
                return Err(no_match(&pattern, prune));
            }
            matches.push(walk.found);
        }
    }
    Ok(matches)
}

/// The longest start of `pattern` that exists as typed, and the rest.
fn split_existing(pattern: &str) -> (&str, &str) {
    let mut ends = pattern.rmatch_indices('/').map(|(at, _)| at + 1);
    let end = ends.find(|&end| Path::new(&pattern[..end]).is_dir());
    pattern.split_at(end.unwrap_or(0))
}

/// The search for the files of one pattern.
struct FolderWalk<'a> {
    listing: &'a Arc<LocalListing>,
    prune: Prune,
    found: Match,
    /// Where the links lead that the walk is inside of. To enter one again would be a loop.
    links: Vec<PathBuf>,
}

impl FolderWalk<'_> {
    fn add_matches(&mut self, pattern: &str) -> Result<()> {
        let path = Path::new(pattern);
        if let Ok(metadata) = fs::metadata(path) {
            self.found = match metadata.is_dir() {
                true => Match::new(path.into(), Reach::Folder),
                false => Match::new(path.parent().unwrap_or(path).into(), Reach::File),
            };
            return self.add(path.into());
        }
        // Brackets in the name of a folder that exists are no wildcards.
        let (folder, rest) = split_existing(pattern);
        self.found = Match::new(folder.into(), Reach::Glob(rest.into()));
        // To the `glob` crate a last `**` means folders alone.
        let escaped =
            glob::Pattern::escape(folder) + rest + if rest.ends_with("**") { "/*" } else { "" };
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
        let matches = glob::glob_with(&escaped, options)
            .map_err(|error| Error::data(format!("`{pattern}` is no valid glob: {}", error.msg)))?;
        for path in matches {
            self.add_unless_pruned(path.map_err(|error| unreadable(error.path(), error.error()))?)?;
        }
        Ok(())
    }

    fn add_unless_pruned(&mut self, path: PathBuf) -> Result<()> {
        if !(self.prune)(&path.file_name().unwrap_or_default().to_string_lossy()) {
            return self.add(path);
        }
        self.found.pruned.push(path);
        Ok(())
    }

    fn add(&mut self, path: PathBuf) -> Result<()> {
        poll()?;
        let failed = |error| unreadable(&path, &error);
        let own = fs::symlink_metadata(&path).map_err(failed)?;
        let is_link = own.is_symlink();
        let metadata = if is_link { fs::metadata(&path).map_err(failed)? } else { own };
        if metadata.is_file() {
            self.found.objects.push(self.listing.object(path, &metadata, is_link));
            return Ok(());
        } else if !metadata.is_dir() {
            let cause = "this is a pipe or a device, which cannot be read again for a resume";
            return Err(Error::data(cause).in_file(path).hint("save the data to a file first"));
        }
        let depth = self.links.len();
        if is_link {
            let target = fs::canonicalize(&path).map_err(failed)?;
            if self.links.contains(&target) {
                return Ok(());
            }
            self.links.push(target);
        }
        for entry in fs::read_dir(&path).map_err(failed)? {
            self.add_unless_pruned(entry.map_err(failed)?.path())?;
        }
        self.links.truncate(depth);
        Ok(())
    }
}

fn no_match(pattern: &str, prune: Prune) -> Error {
    let (folder, rest) = split_existing(pattern);
    let entries = fs::read_dir(if folder.is_empty() { "." } else { folder });
    let names = entries.into_iter().flatten().flatten();
    let names = names.map(|entry| entry.file_name().to_string_lossy().into_owned());
    let names = names.filter(|name| !prune(name)).collect();
    let error = not_among(pattern, folder, rest, names);
    if folder.is_empty() && pattern.matches('/').count() == 1 && !pattern.contains(['.', '*']) {
        let here = error.help().unwrap_or_default();
        let url = format!("hf://datasets/{pattern}");
        let help = format!("{here}; on the hub, write `{url}`, or `{url}/...` for some files");
        return error.with_help(help);
    }
    if Path::new(pattern).is_dir() { error.hint("the folder holds no files") } else { error }
}
