//! Loads and saves dictionaries.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use feedmill_core::text::refuse_pointer;
use feedmill_core::{Error, Result};
use feedmill_storage::hide_secrets;

use super::Dictionary;

fn expanded(path: &Path) -> PathBuf {
    path.to_str().map_or_else(|| path.into(), |path| feedmill_storage::expand_home(path).into())
}

/// A path for an error. What was taken for one may be a URL.
fn shown(path: &Path) -> String {
    hide_secrets(&path.to_string_lossy())
}

/// The dictionary in the file at `path`.
pub fn load_dictionary(path: &Path) -> Result<Dictionary> {
    let bytes = fs::read(expanded(path))
        .map_err(|error| Error::recipe(format!("the dictionary cannot be read: {error}")));
    let parse =
        |bytes: Vec<u8>| refuse_pointer(&bytes).and_then(|()| Dictionary::from_bytes(&bytes));
    bytes.and_then(parse).map_err(|error| error.in_file(shown(path)))
}

/// A file that takes the place of another once it is whole, and is removed otherwise.
pub struct PendingFile {
    file: File,
    path: PathBuf,
    target: PathBuf,
}

fn unwritable(path: &Path, error: impl std::fmt::Display) -> Error {
    Error::recipe(format!("cannot be written: {error}")).in_file(shown(path))
}

impl PendingFile {
    /// Starts a file beside `target`, or beside what it links to.
    pub fn new(target: &Path) -> Result<PendingFile> {
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let target = expanded(target);
        let target = fs::canonicalize(&target).unwrap_or(target);
        if target.exists() && !target.is_file() {
            return Err(unwritable(&target, "it is no regular file"));
        }
        let number = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let path = target.with_file_name(format!(".feedmill-{}-{number}.tmp", std::process::id()));
        let file = File::create(&path).map_err(|error| unwritable(&target, error))?;
        Ok(PendingFile { file, path, target })
    }

    /// Writes `dictionary`, and puts the file in its place.
    pub fn save(self, dictionary: &Dictionary) -> Result<()> {
        let write = || -> io::Result<()> {
            (&self.file).write_all(dictionary.as_bytes())?;
            self.file.sync_all()?;
            fs::rename(&self.path, &self.target)
        };
        write().map_err(|error| unwritable(&self.target, error))
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
