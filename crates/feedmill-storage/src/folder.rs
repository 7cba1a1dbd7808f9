//! A folder to write into, on a disk or in a bucket. A file appears in it whole or not at all.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result};

use crate::atomic::{UNFINISHED, write_whole};
use crate::object::working_directory;
use crate::remote::BucketFolder;
use crate::{expand_home, is_url, unreadable};

/// A folder that need not exist yet.
pub struct Folder {
    path: PathBuf,
    home: FolderHome,
}

enum FolderHome {
    Local(PathBuf),
    Remote(BucketFolder),
}

impl Folder {
    /// The folder at a path or a bucket's URL. Nothing is touched.
    pub fn new(path: &str) -> Result<Folder> {
        if path.is_empty() {
            return Err(Error::recipe("the folder to write to has no name"));
        }
        let home = match is_url(path) {
            true => FolderHome::Remote(BucketFolder::new(path)?),
            false => FolderHome::Local(working_directory().join(expand_home(path))),
        };
        Ok(Folder { path: path.into(), home })
    }

    /// The folder's path, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether each call is a request.
    pub fn is_remote(&self) -> bool {
        matches!(self.home, FolderHome::Remote(_))
    }

    /// The name and size of each entry whose name starts with `start`, sorted.
    pub fn entries(&self, start: &str) -> Result<Vec<(String, u64)>> {
        let mut entries = match &self.home {
            FolderHome::Remote(prefix) => prefix.entries(start)?,
            FolderHome::Local(folder) => {
                local_entries(folder, start).map_err(|error| unreadable(&self.path, &error))?
            }
        };
        entries.sort_unstable();
        Ok(entries)
    }

    /// The content of the file `name`, if there is one.
    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        match &self.home {
            FolderHome::Remote(prefix) => prefix.get(name),
            FolderHome::Local(folder) => unless_missing(fs::read(folder.join(name)))
                .map_err(|error| unreadable(&self.path.join(name), &error)),
        }
    }

    /// Stores the file `name`, in place of any that is there.
    pub fn put(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.store(name, content, true)
    }

    /// Stores the file `name`, unless there is one already.
    pub fn create(&self, name: &str, content: Vec<u8>) -> Result<()> {
        self.store(name, content, false)
    }

    fn store(&self, name: &str, content: Vec<u8>, replace: bool) -> Result<()> {
        match &self.home {
            FolderHome::Remote(prefix) => prefix.put(name, content, replace),
            FolderHome::Local(folder) => write_whole(&folder.join(name), &content, replace)
                .map_err(|error| self.unwritable(name, &error)),
        }
    }

    /// Deletes the file `name`, if there is one.
    pub fn remove(&self, name: &str) -> Result<()> {
        match &self.home {
            FolderHome::Remote(prefix) => prefix.remove(name),
            FolderHome::Local(folder) => unless_missing(fs::remove_file(folder.join(name)))
                .map(drop)
                .map_err(|error| self.unwritable(name, &error)),
        }
    }

    /// Deletes what killed writers have left of the files that they were storing.
    pub fn sweep(&self) -> Result<()> {
        let left = if self.is_remote() { Vec::new() } else { self.entries(UNFINISHED)? };
        left.iter().try_for_each(|(name, _)| self.remove(name))
    }

    fn unwritable(&self, name: &str, error: &io::Error) -> Error {
        use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        let is_full = matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge);
        let help = is_full.then(|| "make room and run it again; the finished shards stay".into());
        let error = Error::data(format!("cannot be written: {error}"));
        error.in_file(self.path.join(name)).with_help(help)
    }
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn local_entries(folder: &Path, start: &str) -> io::Result<Vec<(String, u64)>> {
    let mut entries = Vec::new();
    for entry in unless_missing(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        // Another writer may have renamed or deleted it since.
        if name.starts_with(start)
            && let Some(metadata) = unless_missing(entry.metadata())?
        {
            entries.push((name, metadata.len()));
        }
    }
    Ok(entries)
}
