//! Stored files, wherever they are. Every reader gets its bytes here.

mod paths;

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use feedmill_core::{Error, Result};

pub use self::paths::expand_home;

/// One stored file, as it was when it was listed.
#[derive(Clone, Debug)]
pub struct Object {
    /// The path or URL, as the user's pattern gave it.
    pub path: PathBuf,
    /// The stored bytes.
    pub size: u64,
    /// The working directory at the time of listing, which a relative path starts from.
    base: Arc<Path>,
}

/// Every file that `patterns` (files, folders, globs, braces) name, once each, in sorted order.
///
/// # Errors
/// A pattern names no file.
pub fn list(patterns: &[String]) -> Result<Vec<Object>> {
    let base = working_directory();
    let object = |(path, size)| Object { path, size, base: Arc::clone(&base) };
    Ok(paths::list(patterns)?.into_iter().map(object).collect())
}

/// The file at exactly `path`, if there is one.
pub fn find(path: &Path) -> Result<Option<Object>> {
    locate(path, working_directory())
}

fn locate(path: &Path, base: Arc<Path>) -> Result<Option<Object>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match fs::metadata(base.join(path)) {
        Ok(found) => {
            Ok(found.is_file().then(|| Object { path: path.into(), size: found.len(), base }))
        }
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => Err(unreadable(path, &error)),
    }
}

fn working_directory() -> Arc<Path> {
    std::env::current_dir().unwrap_or_default().into()
}

/// What `fetch` gives for each item, in order. If they are `remote`, many are under way at once.
pub fn fetch_all<T: Sync, U: Send>(
    remote: bool,
    items: &[T],
    fetch: impl Fn(&T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    let _ = remote;
    items.iter().map(fetch).collect()
}

impl Object {
    /// Whether each read is a request, so that reads should be few, large and side by side.
    pub fn is_remote(&self) -> bool {
        false
    }

    /// As [`find`], with a relative `path` starting where this file's own path does.
    pub fn find(&self, path: &Path) -> Result<Option<Object>> {
        locate(path, Arc::clone(&self.base))
    }

    /// Opens the file at its start, if it is still what was listed.
    pub fn open(&self) -> Result<Reader> {
        let Object { path, size, base } = self;
        let failed = |error| unreadable(path, &error);
        let file = fs::File::open(base.join(path)).map_err(failed)?;
        match file.metadata().map_err(failed)?.len() {
            now if now == *size => Ok(Reader(file)),
            now => Err(Error::data(format!("the file changed from {size} to {now} bytes mid-run"))
                .in_file(path)),
        }
    }

    /// The part of `range` that lies inside the file.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = range.end.min(self.size).saturating_sub(range.start);
        let (mut reader, mut bytes) = (self.open()?, Vec::with_capacity(length as usize));
        let read = reader.seek(SeekFrom::Start(range.start));
        read.and_then(|_| reader.0.take(length).read_to_end(&mut bytes))
            .map_err(|error| unreadable(&self.path, &error))?;
        Ok(bytes)
    }

    /// The whole file.
    pub fn read_all(&self) -> Result<Vec<u8>> {
        self.read(0..self.size)
    }
}

/// An open file. It is for long reads in order; [`Object::read`] suits a known range better.
#[derive(Debug)]
pub struct Reader(fs::File);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Seek for Reader {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

/// Whether a read failed in the storage, not for damage in what it holds. It is never skipped.
pub fn is_storage_failure(error: &io::Error) -> bool {
    error.raw_os_error().is_some()
}

/// The error for a file that the storage will not open or read.
pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::data(format!("cannot be read: {error}")).in_file(path)
}
