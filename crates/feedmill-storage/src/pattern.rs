//! What patterns mean on every storage: schemes, `~`, braces, and what a pattern has matched.

use std::path::PathBuf;

use feedmill_core::{Error, Result, wording};

use crate::hide_secrets;

/// More names than this from one pattern's braces is a slip of the hand.
const MOST_EXPANSIONS: usize = 10_000_000;

/// Whether a listing leaves out the file or folder of this name, with all that is below it.
pub type Prune = fn(&str) -> bool;

/// What one pattern without braces names. `T` stands for a file.
pub struct Matched<T> {
    /// The folder that the pattern spells out.
    pub root: PathBuf,
    /// What the pattern takes from that folder.
    pub reach: Reach,
    /// The files, of which there is at least one, in no order.
    pub objects: Vec<T>,
    /// The files and folders that were met and left out.
    pub pruned: Vec<PathBuf>,
    /// Whether the listing has been in every folder below the root, so that `pruned` is complete.
    pub has_seen_all: bool,
}

/// What a pattern takes from its root.
#[derive(PartialEq)]
pub enum Reach {
    /// One file, which is named outright.
    File,
    /// Everything in the root.
    Folder,
    /// What this rest of the pattern matches.
    Glob(String),
}

impl<T> Matched<T> {
    pub(crate) fn new(root: PathBuf, reach: Reach) -> Matched<T> {
        let has_seen_all = reach == Reach::Folder;
        Matched { root, reach, objects: Vec::new(), pruned: Vec::new(), has_seen_all }
    }
}

/// Whether `path` starts with a scheme, such as `s3://`.
pub fn is_url(path: &str) -> bool {
    let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    path.split_once("://").is_some_and(|(scheme, _)| !scheme.is_empty() && is_scheme(scheme))
}

/// Replaces a leading `~/` with the user's home folder.
pub fn expand_home(path: &str) -> String {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
        _ => path.to_owned(),
    }
}

/// The error for a `pattern` whose `rest` matches none of the `names` in its `folder`.
pub fn not_among(pattern: &str, folder: &str, rest: &str, mut names: Vec<String>) -> Error {
    let error = Error::no_data(format!("no file matches `{pattern}`"));
    names.sort_unstable();
    let folder =
        if folder.is_empty() { "the current folder".into() } else { format!("`{folder}`") };
    let names = || names.iter().map(String::as_str);
    error.with_help(match wording::nearest(rest.split('/').next().unwrap_or(rest), names()) {
        Some(near) => format!("{folder} holds `{near}`"),
        None => format!("{folder} holds {}", wording::list(names().take(6), "and")),
    })
}

/// Expands `{a,b}` and `{008..012}` as a shell does, but not in the first `skipped` bytes.
pub fn expand_braces(pattern: &str, skipped: usize) -> Result<Vec<String>> {
    let (folder, mut rest) = pattern.split_at(skipped);
    let mut expanded = vec![folder.to_owned()];
    while let Some((before, (inside, after))) =
        rest.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)))
    {
        let choices = choices(inside);
        if choices.len().saturating_mul(expanded.len()) > MOST_EXPANSIONS {
            let pattern = hide_secrets(pattern);
            return Err(Error::data(format!("the braces in `{pattern}` name too many files")));
        }
        let extend = |start| choices.iter().map(move |choice| format!("{start}{before}{choice}"));
        expanded = expanded.iter().flat_map(extend).collect();
        rest = after;
    }
    Ok(expanded.into_iter().map(|start| start + rest).collect())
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
        assert_eq!(expand_braces("s-{08..10}.x", 0).unwrap(), ["s-08.x", "s-09.x", "s-10.x"]);
        assert_eq!(expand_braces("{a,b}{9..10}", 0).unwrap(), ["a9", "a10", "b9", "b10"]);
        assert_eq!(expand_braces("a{b}{", 0).unwrap(), ["a{b}{"]);
    }
}
