//! Stored files, wherever they are. Every reader gets its bytes here.

mod folder;
pub mod hub;
mod matches;
mod paths;
#[cfg_attr(not(feature = "remote"), path = "no_remote.rs")]
mod remote;
mod secrets;
mod wait;

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use feedmill_core::{Error, Result, WarningSlot};

pub use self::folder::Folder;
pub use self::matches::{Match, Prune, Reach, matches, sort_unique};
pub use self::paths::expand_home;
pub use self::secrets::hide_secrets;
pub use self::wait::{POLL, Watch, fetch_all, poll, watching};

/// One stored file, as it was when it was listed.
#[derive(Clone, Debug)]
pub struct Object {
    /// The path or URL, as the user's pattern gave it, less a URL's password and query.
    pub path: PathBuf,
    /// The stored bytes.
    pub size: u64,
    home: Home,
}

#[derive(Clone, Debug)]
enum Home {
    /// With the time at which the file was last written, and whether its name is a symbolic link.
    Local(Arc<Listing>, Option<SystemTime>, bool),
    #[cfg_attr(not(feature = "remote"), allow(dead_code, reason = "nothing remote is listed"))]
    Remote(remote::Location),
}

/// What the local files of one listing share.
#[derive(Debug)]
struct Listing {
    /// The working directory at the time, which a relative path starts from.
    base: Arc<Path>,
    /// Raised for the first file that is found to have been written since.
    warning_slot: WarningSlot,
}

/// A local file's size, and when it was last written.
#[derive(Clone, Copy, PartialEq)]
struct Stamp(u64, Option<SystemTime>);

impl Stamp {
    fn of(metadata: &fs::Metadata) -> Stamp {
        Stamp(metadata.len(), metadata.modified().ok())
    }
}

impl Listing {
    fn new() -> Arc<Listing> {
        Arc::new(Listing { base: working_directory(), warning_slot: WarningSlot::default() })
    }

    fn object(self: &Arc<Listing>, path: PathBuf, stamp: Stamp, is_link: bool) -> Object {
        Object { path, size: stamp.0, home: Home::Local(Arc::clone(self), stamp.1, is_link) }
    }
}

/// Whether `path` starts with a scheme, such as `s3://`.
pub fn is_url(path: &str) -> bool {
    let is_scheme = |scheme: &str| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    path.split_once("://").is_some_and(|(scheme, _)| !scheme.is_empty() && is_scheme(scheme))
}

/// The file at exactly `path`, if there is one.
pub fn find(path: &Path) -> Result<Option<Object>> {
    // Asking for the working directory is a system call, for each file that a manifest names.
    let base = if path.is_absolute() { Path::new("").into() } else { working_directory() };
    locate(
        path,
        &Home::Local(Arc::new(Listing { base, warning_slot: WarningSlot::default() }), None, false),
    )
}

fn locate(path: &Path, beside: &Home) -> Result<Option<Object>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let listing = match (path.to_str().filter(|path| is_url(path)), beside) {
        (Some(url), Home::Remote(location)) => return remote::find(url, Some(location)),
        (Some(url), Home::Local(..)) => return remote::find(url, None),
        // What a remote file says must not reach into this machine's files.
        (None, Home::Remote(_)) => return Ok(None),
        (None, Home::Local(listing, ..)) => listing,
    };
    match fs::metadata(listing.base.join(path)) {
        Ok(found) => {
            Ok(found.is_file().then(|| listing.object(path.into(), Stamp::of(&found), false)))
        }
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        Err(error) => Err(unreadable(path, &error)),
    }
}

fn working_directory() -> Arc<Path> {
    std::env::current_dir().unwrap_or_default().into()
}

impl Object {
    /// Whether each read is a request, so that reads should be few, large and side by side.
    pub fn is_remote(&self) -> bool {
        matches!(self.home, Home::Remote(_))
    }

    /// For a file on the hub, the name of its data set and the commit that it is read at.
    pub fn commit(&self) -> Option<(&str, &str)> {
        if let Home::Remote(location) = &self.home { location.commit() } else { None }
    }

    /// For a local file, what warns if one that was listed with it has been written to since.
    pub fn warning_slot(&self) -> Option<&WarningSlot> {
        if let Home::Local(listing, ..) = &self.home { Some(&listing.warning_slot) } else { None }
    }

    /// As [`find`], with a relative `path` starting where this file's own path does.
    pub fn find(&self, path: &Path) -> Result<Option<Object>> {
        locate(path, &self.home)
    }

    /// The names in a `folder` of this file's storage, with a slash after a folder's. A bucket gives
    /// no more than one page of them, unless `all` are wanted.
    pub fn names_in(&self, folder: &Path, all: bool) -> Result<Vec<String>> {
        match &self.home {
            Home::Local(listing, ..) => paths::names_in(&listing.base.join(folder)),
            Home::Remote(location) => location.names_in(folder, all),
        }
    }

    /// A `folder` of this file's storage, with a path that does not depend on the working directory.
    pub fn absolute(&self, folder: &Path) -> PathBuf {
        match &self.home {
            Home::Local(listing, ..) => listing.base.join(folder).components().collect(),
            Home::Remote(_) => folder.into(),
        }
    }

    /// Opens the file at its start. Reading it fails unless it is still what was listed.
    pub fn open(&self) -> Result<Reader> {
        Ok(Reader(match &self.home {
            Home::Local(listing, written, _) => Open::Local(self.open_local(listing, *written)?),
            Home::Remote(location) => Open::Remote(location.open()),
        }))
    }

    /// As [`Object::open`], at `start`, for a read too short to need a look for Ctrl-C. Unlike a
    /// [`Reader`], a local file can fill a buffer that was not cleared first.
    pub fn open_briefly(&self, start: u64) -> Result<Box<dyn Read>> {
        let at_start = |file: &mut dyn Seek| {
            file.seek(SeekFrom::Start(start)).map_err(|error| unreadable(&self.path, &error))
        };
        poll()?;
        Ok(match self.open()? {
            Reader(Open::Local(mut file)) => at_start(&mut file).map(|_| Box::new(file))?,
            mut remote => at_start(&mut remote).map(|_| Box::new(remote))?,
        })
    }

    fn open_local(&self, listing: &Listing, written: Option<SystemTime>) -> Result<fs::File> {
        let failed = |error| unreadable(&self.path, &error);
        let file = fs::File::open(listing.base.join(&self.path)).map_err(failed)?;
        let Stamp(size, last_written) = Stamp::of(&file.metadata().map_err(failed)?);
        if size != self.size {
            return Err(Error::data(resized(self.size, size)).in_file(&self.path));
        }
        // It is no error, since a file may be touched, or copied over with the same bytes.
        if last_written != written {
            listing.warning_slot.raise(format!(
                "{} has been written to since it was listed: if its content changed, this run \
                 reads some of each version, and cannot be repeated",
                self.path.display()
            ));
        }
        Ok(file)
    }

    /// The part of `range` that lies inside the file.
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let length = range.end.min(self.size).saturating_sub(range.start);
        let mut file = match &self.home {
            Home::Local(listing, written, _) => self.open_local(listing, *written)?,
            Home::Remote(location) => return location.read(range.start..range.start + length),
        };
        let mut bytes = Vec::with_capacity(length as usize);
        let read = file.seek(SeekFrom::Start(range.start));
        read.and_then(|_| file.take(length).read_to_end(&mut bytes))
            .map_err(|error| unreadable(&self.path, &error))?;
        Ok(bytes)
    }

    /// The whole file.
    pub fn read_all(&self) -> Result<Vec<u8>> {
        self.read(0..self.size)
    }
}

fn resized(was: u64, is: u64) -> String {
    format!("the file changed from {was} to {is} bytes mid-run")
}

/// An open file. It is for long reads in order; [`Object::read`] suits a known range better.
#[derive(Debug)]
pub struct Reader(Open);

#[derive(Debug)]
enum Open {
    Local(fs::File),
    Remote(remote::Reader),
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.0 {
            Open::Local(file) => poll().map_err(carry).and_then(|()| file.read(buffer)),
            Open::Remote(reader) => reader.fill(buffer).map_err(carry),
        }
    }
}

impl Seek for Reader {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        match &mut self.0 {
            Open::Local(file) => file.seek(position),
            Open::Remote(reader) => reader.seek(position),
        }
    }
}

/// A remote or stopped read's error, on its way through decoders that know only `io::Error`.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.cause())]
struct Failed(Error);

fn carry(error: Error) -> io::Error {
    io::Error::other(Failed(error))
}

fn carried(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref().map(|Failed(error)| error)
}

/// Whether a read failed in the storage, not for damage in what it holds. It is never skipped.
pub fn is_storage_failure(error: &io::Error) -> bool {
    error.raw_os_error().is_some() || carried(error).is_some()
}

/// The error for a file that the storage will not open or read.
pub fn unreadable(path: &Path, error: &io::Error) -> Error {
    let local = || Error::data(format!("cannot be read: {error}")).in_file(path);
    carried(error).cloned().unwrap_or_else(local)
}
