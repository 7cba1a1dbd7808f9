//! One stored file, wherever it is, and the ways to read it.

mod random_access;
mod range_reader;

use std::fs::{self, Metadata};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use feedmill_core::{Error, Result, WarningSlot};

pub use self::random_access::RandomAccess;
pub use self::range_reader::RangeReader;
use crate::errors::{into_io, resized, unreadable};
use crate::remote::{self, RemoteFile};
use crate::{is_url, poll};

/// One stored file, as it was when it was listed.
#[derive(Clone, Debug)]
pub struct Object {
    /// The path or URL, as the user's pattern gave it, less a URL's password and query.
    pub path: PathBuf,
    /// The stored bytes.
    pub size: u64,
    pub(crate) home: ObjectHome,
}

#[derive(Clone, Debug)]
pub(crate) enum ObjectHome {
    Local { listing: Arc<LocalListing>, written: Option<SystemTime>, is_link: bool },
    Remote(RemoteFile),
}

/// What the local files of one listing share.
#[derive(Debug)]
pub(crate) struct LocalListing {
    /// The working directory at the time, which a relative path starts from.
    pub base: Arc<Path>,
    /// The warning about the first file that is found to have been written since.
    warning_slot: WarningSlot,
}

impl LocalListing {
    pub fn new(base: Arc<Path>) -> Arc<LocalListing> {
        Arc::new(LocalListing { base, warning_slot: WarningSlot::default() })
    }

    pub fn object(self: &Arc<Self>, path: PathBuf, metadata: &Metadata, is_link: bool) -> Object {
        let written = metadata.modified().ok();
        let home = ObjectHome::Local { listing: Arc::clone(self), written, is_link };
        Object { path, size: metadata.len(), home }
    }
}

/// The file at exactly `path`, if there is one.
pub fn find(path: &Path) -> Result<Option<Object>> {
    // Asking for the working directory is a system call, for each file that a manifest names.
    let base = if path.is_absolute() { Path::new("").into() } else { working_directory() };
    let listing = LocalListing::new(base);
    locate(path, &ObjectHome::Local { listing, written: None, is_link: false })
}

fn locate(path: &Path, beside: &ObjectHome) -> Result<Option<Object>> {
    if let Some(url) = path.to_str().filter(|path| is_url(path)) {
        let beside = if let ObjectHome::Remote(file) = beside { Some(file) } else { None };
        return Ok(remote::find(url, beside)?.map(Object::remote));
    }
    // What a remote file says must not reach into local files.
    let ObjectHome::Local { listing, .. } = beside else { return Ok(None) };
    match fs::metadata(listing.base.join(path)) {
        Ok(found) => Ok(found.is_file().then(|| listing.object(path.into(), &found, false))),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => Err(unreadable(path, &error)),
    }
}

/// The names in `folder`, with a slash after a folder's.
fn local_names(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return Ok(Vec::new()),
        entries => entries.map_err(|error| unreadable(folder, &error))?,
    };
    let name = |entry: io::Result<fs::DirEntry>| {
        let entry = entry.map_err(|error| unreadable(folder, &error))?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_file = entry.file_type().is_ok_and(|kind| kind.is_file());
        Ok(if !is_file && entry.path().is_dir() { name + "/" } else { name })
    };
    entries.map(name).collect()
}

pub(crate) fn working_directory() -> Arc<Path> {
    std::env::current_dir().unwrap_or_default().into()
}

impl Object {
    pub(crate) fn remote(file: RemoteFile) -> Object {
        Object { path: file.path().into(), size: file.size(), home: ObjectHome::Remote(file) }
    }

    /// When a local file was last written.
    pub fn written(&self) -> Option<SystemTime> {
        if let ObjectHome::Local { written, .. } = self.home { written } else { None }
    }

    /// What changes when a remote file's content does, if its server tells.
    pub fn version(&self) -> Option<&str> {
        if let ObjectHome::Remote(file) = &self.home { file.version() } else { None }
    }

    /// The folder that holds the file.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// Whether each read is a request, so that reads should be few, large and side by side.
    pub fn is_remote(&self) -> bool {
        matches!(self.home, ObjectHome::Remote(_))
    }

    /// For a file on the hub, the name of its data set and the commit that it is read at.
    pub fn commit(&self) -> Option<(&str, &str)> {
        if let ObjectHome::Remote(file) = &self.home { file.commit() } else { None }
    }

    /// For a local file, the warning if a file of its listing has been written to since.
    pub fn warning_slot(&self) -> Option<&WarningSlot> {
        let ObjectHome::Local { listing, .. } = &self.home else { return None };
        Some(&listing.warning_slot)
    }

    /// As [`find`], with a relative `path` starting where this file's own path does.
    pub fn find(&self, path: &Path) -> Result<Option<Object>> {
        locate(path, &self.home)
    }

    /// The names in a `folder` of this file's storage, with a slash after a folder's. A bucket gives
    /// no more than one page of them, unless `all` are wanted.
    pub fn names_in(&self, folder: &Path, all: bool) -> Result<Vec<String>> {
        match &self.home {
            ObjectHome::Local { listing, .. } => local_names(&listing.base.join(folder)),
            ObjectHome::Remote(file) => file.names_in(folder, all),
        }
    }

    /// A `folder` of this file's storage, with a path that does not depend on the working directory.
    pub fn absolute(&self, folder: &Path) -> PathBuf {
        match &self.home {
            ObjectHome::Local { listing, .. } => listing.base.join(folder).components().collect(),
            ObjectHome::Remote(_) => folder.into(),
        }
    }

    /// Opens the file at the byte `start`, for a long read in order; [`Object::read`] suits a known
    /// range better. Reading fails unless the file is still what was listed.
    pub fn open(&self, start: u64) -> Result<Box<dyn Read + Send>> {
        Ok(match self.open_local(start)? {
            Some(file) => Box::new(Interruptible(file)),
            None => Box::new(RangeReader::prefetching(self, start)),
        })
    }

    /// Opens the file at `start`, to read `bytes` and perhaps a little more. A remote file takes one
    /// request for those bytes, and at least `then` bytes with each later one.
    pub fn open_range(&self, start: u64, bytes: u64, then: u64) -> Result<Box<dyn Read>> {
        poll()?;
        if let Some(file) = self.open_local(start)? {
            // Unlike a wrapper, the bare file can fill a buffer that was not cleared first.
            return Ok(Box::new(file));
        }
        Ok(Box::new(RangeReader::after(self, start, self.read(start..start + bytes)?, then)))
    }

    /// The open file at `start`, if it is a local one.
    fn open_local(&self, start: u64) -> Result<Option<fs::File>> {
        let ObjectHome::Local { listing, written, .. } = &self.home else { return Ok(None) };
        let failed = |error| unreadable(&self.path, &error);
        let mut file = fs::File::open(listing.base.join(&self.path)).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        if metadata.len() != self.size {
            return Err(Error::data(resized(self.size, metadata.len())).in_file(&self.path));
        }
        // A new time is no error, since a file may be touched, or copied over with the same bytes.
        if metadata.modified().ok() != *written {
            listing.warning_slot.raise(format!(
                "{} has been written to since it was listed: if its content changed, this run \
                 reads some of each version, and cannot be repeated",
                self.path.display()
            ));
        }
        if start > 0 {
            file.seek(SeekFrom::Start(start)).map_err(failed)?;
        }
        Ok(Some(file))
    }

    /// The part of `range` that lies inside the file.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = range.end.min(self.size).saturating_sub(range.start);
        if let ObjectHome::Remote(file) = &self.home {
            return file.read(range.start..range.start + length);
        }
        let mut bytes = Vec::with_capacity(length as usize);
        if let Some(file) = self.open_local(range.start)? {
            let read = file.take(length).read_to_end(&mut bytes);
            read.map_err(|error| unreadable(&self.path, &error))?;
        }
        Ok(bytes)
    }

    /// The whole file.
    pub fn read_all(&self) -> Result<Vec<u8>> {
        self.read(0..self.size)
    }
}

/// A local file whose reads end when the thread's wait is called off, as by Ctrl-C.
struct Interruptible(fs::File);

impl Read for Interruptible {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll().map_err(into_io)?;
        self.0.read(buffer)
    }
}
