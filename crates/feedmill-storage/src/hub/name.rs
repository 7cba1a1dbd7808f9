//! Checks the names that become parts of paths and URLs, whether a user or a server gave them.

use std::fmt;

use feedmill_core::{Error, Result};

pub(super) const DEFAULT_REVISION: &str = "main";

/// A model's id and the branch, tag or commit that is wanted.
pub(super) struct RepoName {
    pub id: String,
    pub revision: String,
}

impl RepoName {
    pub fn parse(text: &str) -> Result<RepoName> {
        let (id, revision) = text.split_once('@').unwrap_or((text, DEFAULT_REVISION));
        if is_id(id) && is_relative_path(revision) {
            Ok(RepoName { id: id.to_owned(), revision: revision.to_owned() })
        } else {
            Err(Error::recipe("this is not a valid hub name").hint(
                "write `owner/name` or `owner/name@revision`, or the path of a folder or file \
                 that exists",
            ))
        }
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.revision.as_str() {
            DEFAULT_REVISION => f.write_str(&self.id),
            revision => write!(f, "{}@{revision}", self.id),
        }
    }
}

/// The hub's rules for a model id. `--` is barred because the cache writes `/` that way.
fn is_id(id: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let is_part = |part: &str| {
        part.len() <= 96
            && part.starts_with(is_word)
            && part.ends_with(is_word)
            && part.chars().all(|c| is_word(c) || c == '-' || c == '.')
    };
    id.split('/').count() <= 2
        && id.split('/').all(is_part)
        && !(id.contains("--") || id.contains("..") || id.ends_with(".git"))
}

/// Whether `path`, joined to a folder, stays inside it on every platform.
pub(super) fn is_relative_path(path: &str) -> bool {
    !path.contains(|c: char| c.is_control() || c == '\\' || c == ':')
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}

/// Whether `text` is a whole commit hash, of SHA-1 or SHA-256.
pub(super) fn is_commit(text: &str) -> bool {
    matches!(text.len(), 40 | 64)
        && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Percent-encodes one segment of a URL's path.
#[cfg(feature = "hub")]
pub fn escape(segment: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(segment, RESERVED).to_string()
}

/// Percent-encodes each segment of `path`.
#[cfg(feature = "hub")]
pub fn escape_path(path: &str) -> String {
    escape(path).replace("%2F", "/")
}
