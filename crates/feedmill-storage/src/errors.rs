//! Tells failures of the storage, which are never skipped, from damage in what it holds.

use std::io;
use std::path::Path;

use feedmill_core::{Error, Result};

/// A remote or stopped read's error, on its way through decoders that know only `io::Error`.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.cause())]
struct Carried(Error);

pub fn into_io(error: Error) -> io::Error {
    io::Error::other(Carried(error))
}

fn carried(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref().map(|Carried(error)| error)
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

#[derive(Debug, thiserror::Error)]
#[error("no record is at fault")]
struct Fatal;

/// Marks an error that must not be taken for a bad record and skipped, such as the storage's.
pub fn fatal(error: Error) -> Error {
    error.caused_by(Fatal)
}

/// Whether [`fatal`] has marked the error.
pub fn is_fatal(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|source| source.is::<Fatal>())
}

/// The outcome of a look for something that need not be there, or may not be seen. A [`fatal`]
/// error stays one, since it leaves open what is there.
pub fn or_nothing<T: Default>(found: Result<T>) -> Result<T> {
    found.or_else(|error| if is_fatal(&error) { Err(error) } else { Ok(T::default()) })
}

pub fn resized(was: u64, is: u64) -> String {
    format!("the file changed from {was} to {is} bytes mid-run")
}

/// The error for a file that ends before the bytes that its format promises.
pub fn truncated() -> Error {
    Error::data("the file is truncated").hint("copy it again")
}
