//! One model's folder in the Hugging Face cache.
//!
//! ```text
//! models--owner--name/
//!     refs/<revision>                 the commit that a branch or tag stands for
//!     blobs/<etag>                    contents
//!     snapshots/<commit>/<file>       a link to a blob
//!     .no_exist/<commit>/<file>       empty: the hub said that there is no such file
//!     .not_served/<commit>/<file>     empty: a mirror answered 404 without saying why
//! ```
//!
//! `.not_served` is Feedmill's own. A mirror may hold only some of a model's files, so its silence
//! is not passed on to other programs as a fact. Every entry appears in one step, and two writers
//! of an entry write the same thing, so processes need no lock.

#[cfg(unix)]
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::name::{self, RepoName};
use crate::atomic::write_whole;

const NO_EXIST: &str = ".no_exist";
const NOT_SERVED: &str = ".not_served";

/// The names of the models in `cache`, sorted.
pub(super) fn models(cache: &Path) -> Vec<String> {
    let name = |entry: fs::DirEntry| {
        Some(entry.file_name().to_str()?.strip_prefix("models--")?.replace("--", "/"))
    };
    let mut names: Vec<_> =
        fs::read_dir(cache).into_iter().flatten().flatten().filter_map(name).collect();
    names.sort();
    names
}

pub(super) struct ModelCache {
    pub root: PathBuf,
}

impl ModelCache {
    pub fn new(cache: &Path, name: &RepoName) -> ModelCache {
        ModelCache { root: cache.join(format!("models--{}", name.id.replace('/', "--"))) }
    }

    /// The commit that `revision` stands for, if that is known without the hub.
    pub fn commit(&self, revision: &str) -> Option<String> {
        if name::is_commit(revision) {
            return Some(revision.to_owned());
        }
        let text = fs::read_to_string(self.root.join("refs").join(revision)).ok()?;
        Some(text.trim().to_owned()).filter(|commit| name::is_commit(commit))
    }

    /// A link whose blob has been deleted counts as not cached.
    pub fn file(&self, commit: &str, filename: &str) -> Option<PathBuf> {
        Some(self.snapshot(commit).join(filename)).filter(|path| path.is_file())
    }

    pub fn is_missing(&self, commit: &str, filename: &str) -> bool {
        let is_noted = |folder| self.root.join(folder).join(commit).join(filename).is_file();
        is_noted(NO_EXIST) || is_noted(NOT_SERVED)
    }

    pub fn has_snapshot(&self, commit: &str) -> bool {
        fs::read_dir(self.snapshot(commit)).is_ok_and(|mut files| files.next().is_some())
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.root.join("snapshots").join(commit)
    }
}

#[cfg_attr(not(feature = "hub"), allow(dead_code, reason = "only a download writes"))]
impl ModelCache {
    /// Stores a file of a commit as a blob, with a link to it in the snapshot.
    pub fn add_file(
        &self,
        commit: &str,
        filename: &str,
        etag: &str,
        content: &[u8],
    ) -> io::Result<PathBuf> {
        let path = self.snapshot(commit).join(filename);
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder)?;
        let target = format!("{}blobs/{etag}", "../".repeat(filename.split('/').count() + 1));
        match tempfile::Builder::new().make_in(folder, |link| symlink(&target, link)) {
            Ok(link) => {
                write_whole(&self.root.join("blobs").join(etag), content, true)?;
                link.persist(&path)?;
            }
            // Without links, the snapshot holds the file itself, as in `huggingface_hub`.
            Err(_) => write_whole(&path, content, true)?,
        }
        Ok(path)
    }

    /// Notes that the commit has no such file; `stated` if the hub said so in as many words.
    pub fn add_missing(&self, commit: &str, filename: &str, stated: bool) -> io::Result<()> {
        let folder = if stated { NO_EXIST } else { NOT_SERVED };
        write_whole(&self.root.join(folder).join(commit).join(filename), b"", true)
    }

    /// Ties a branch or tag to a commit, unless it is tied already.
    pub fn add_ref(&self, revision: &str, commit: &str) -> io::Result<()> {
        if self.commit(revision).is_some() {
            return Ok(());
        }
        // `hf cache` calls a model corrupt if a ref has no snapshot folder.
        fs::create_dir_all(self.snapshot(commit))?;
        write_whole(&self.root.join("refs").join(revision), commit.as_bytes(), true)
    }
}

#[cfg(not(unix))]
fn symlink(_target: &str, _link: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
