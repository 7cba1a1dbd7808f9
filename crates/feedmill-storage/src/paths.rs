//! Turns what the user typed (files, folders, globs, braces) into local files.

use std::fs;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedmill_core::{Error, Result, wording};

use super::{Listing, Match, Prune, Reach, Stamp, poll, unreadable};

/// More names than this from one pattern's braces is a slip of the hand.
const MOST_EXPANSIONS: usize = 10_000_000;

/// What each of `patterns` names, with a match for each choice in its braces.
///
/// # Errors
/// A pattern names no file.
pub fn list(patterns: &[&str], prune: Prune) -> Result<Vec<Match>> {
    let (listing, mut matches) = (Listing::new(), Vec::new());
    for pattern in patterns {
        let pattern = expand_home(pattern);
        let exists = Path::new(&pattern).exists();
        for pattern in if exists { vec![pattern] } else { expand_braces(&pattern)? } {
            let found = Match::new(PathBuf::new(), Reach::Folder);
            let mut walk = Walk { listing: &listing, prune, found, links: Vec::new() };
            walk.add_matches(&pattern)?;
            if walk.found.objects.is_empty() {
                return Err(no_match(&pattern, prune));
            }
            matches.push(walk.found);
        }
    }
    Ok(matches)
}

/// Replaces a leading `~/` with the user's home folder.
pub fn expand_home(path: &str) -> String {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
        _ => path.to_owned(),
    }
}

/// The longest start of `pattern` that exists as typed, and the rest.
fn split_existing(pattern: &str) -> (&str, &str) {
    let ends = pattern.rmatch_indices('/').map(|(at, _)| at + 1);
    let end = ends.into_iter().find(|&end| Path::new(&pattern[..end]).is_dir());
    pattern.split_at(end.unwrap_or(0))
}

/// The search for the files of one pattern.
struct Walk<'a> {
    listing: &'a Arc<Listing>,
    prune: Prune,
    found: Match,
    /// Where the links lead that the walk is inside of. To enter one again would be a loop.
    links: Vec<PathBuf>,
}

impl Walk<'_> {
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
            self.found.objects.push(self.listing.object(path, Stamp::of(&metadata), is_link));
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

/// The names in `folder`, with a slash after a folder's.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(Vec::new()),
        entries => entries.map_err(|error| unreadable(folder, &error))?,
    };
    let mut names = Vec::new();
    for entry in entries {
        let entry = entry.map_err(|error| unreadable(folder, &error))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
        names.push(if !is_file && entry.path().is_dir() { name + "/" } else { name });
    }
    Ok(names)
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

/// The error for a `pattern` whose `rest` matches none of the `names` in its `folder`.
pub(super) fn not_among(pattern: &str, folder: &str, rest: &str, mut names: Vec<String>) -> Error {
    let error = Error::data(format!("no file matches `{pattern}`"));
    names.sort_unstable();
    let folder =
        if folder.is_empty() { "the current folder".into() } else { format!("`{folder}`") };
    let names = || names.iter().map(String::as_str);
    error.with_help(match wording::nearest(rest.split('/').next().unwrap_or(rest), names()) {
        Some(near) => format!("{folder} holds `{near}`"),
        None => format!("{folder} holds {}", wording::list(names().take(6), "and")),
    })
}

/// Expands `{a,b}` and `{008..012}`, as a shell does.
fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let (folder, rest) = split_existing(pattern);
    expand_after(folder, rest)
        .ok_or_else(|| Error::data(format!("the braces in `{pattern}` name too many files")))
}

/// `folder` as it is, then each expansion of `rest`, unless they are too many.
pub(super) fn expand_after(folder: &str, mut rest: &str) -> Option<Vec<String>> {
    let mut expanded = vec![folder.to_owned()];
    while let Some((before, (inside, after))) =
        rest.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let choices = choices(inside);
        if choices.len().saturating_mul(expanded.len()) > MOST_EXPANSIONS {
            return None;
        }
        let extend = |start| choices.iter().map(move |choice| format!("{start}{before}{choice}"));
        expanded = expanded.iter().flat_map(extend).collect();
        rest = after;
    }
    Some(expanded.into_iter().map(|start| start + rest).collect())
}

fn choices(inside: &str) -> Vec<String> {
    if let Some((first, last)) = inside.split_once("..")
        && let (Ok(a), Ok(b)) = (first.parse::<u64>(), last.parse::<u64>())
    {
        let padded = |number: &str| if number.starts_with('0') { number.len() } else { 0 };
        let width = padded(first).max(padded(last));
        (a.min(b)..=a.max(b)).take(MOST_EXPANSIONS + 1).map(|n| format!("{n:0width$}")).collect()
    } else if inside.contains(',') {
        inside.split(',').map(String::from).collect()
    } else {
        vec![format!("{{{inside}}}")]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_expand_as_in_a_shell() {
        assert_eq!(expand_braces("s-{08..10}.x").unwrap(), ["s-08.x", "s-09.x", "s-10.x"]);
        assert_eq!(expand_braces("{a,b}{9..10}").unwrap(), ["a9", "a10", "b9", "b10"]);
        assert_eq!(expand_braces("a{b}{").unwrap(), ["a{b}{"]);
    }
}
