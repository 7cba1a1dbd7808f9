//! Stands in for `remote` in a build without that feature: every URL is refused.

use std::ops::Range;
use std::path::Path;

use feedmill_core::{Error, Result};

use crate::hide_secrets;
use crate::pattern::{Matched, Prune};

#[derive(Clone, Debug)]
pub enum RemoteFile {}
pub type Download = RemoteFile;
pub type BucketFolder = RemoteFile;

fn refuse<T>(url: &str) -> Result<T> {
    let cause = format!("`{}` is a URL, and this build has only local files", hide_secrets(url));
    Err(Error::recipe(cause).hint("build Feedmill with the `remote` feature"))
}

pub fn list(urls: &[&str], _: Prune) -> Result<Vec<Matched<RemoteFile>>> {
    urls.first().map_or(Ok(Vec::new()), |url| refuse(url))
}

pub fn find(url: &str, _: Option<&RemoteFile>) -> Result<Option<RemoteFile>> {
    refuse(url)
}

/// Declares methods that cannot be called, since the type has no value.
macro_rules! uncallable {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {
        $(pub fn $name(&self, $(_: $argument),*) -> $result { match *self {} })*
    };
}

impl RemoteFile {
    pub fn new(url: &str) -> Result<BucketFolder> {
        refuse(url)
    }

    uncallable! {
        fn path() -> String;
        fn size() -> u64;
        fn version() -> Option<&str>;
        fn commit() -> Option<(&str, &str)>;
        fn query() -> &str;
        fn names_in(&Path, bool) -> Result<Vec<String>>;
        fn read(Range<u64>) -> Result<Vec<u8>>;
        fn start(Range<u64>) -> Result<Download>;
        fn wait() -> Result<Result<Vec<u8>>>;
        fn entries(&str) -> Result<Vec<(String, u64)>>;
        fn get(&str) -> Result<Option<Vec<u8>>>;
        fn put(&str, Vec<u8>, bool) -> Result<()>;
        fn remove(&str) -> Result<()>;
    }
}
