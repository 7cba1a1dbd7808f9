//! Stands in for `remote` in a build without that feature: every URL is refused.

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::path::Path;

use feedmill_core::{Error, Result};

use super::{Match, Object, Prune, hide_secrets};

#[derive(Clone, Debug)]
pub enum Location {}

#[derive(Debug)]
pub struct Reader(Location);

pub type Prefix = Location;

fn refuse<T>(url: &str) -> Result<T> {
    let cause = format!("`{}` is a URL, and this build has only local files", hide_secrets(url));
    Err(Error::recipe(cause).hint("build Feedmill with the `remote` feature"))
}

pub fn list(urls: &[&str], _: Prune) -> Result<Vec<Match>> {
    urls.first().map_or(Ok(Vec::new()), |url| refuse(url))
}

pub fn find(url: &str, _: Option<&Location>) -> Result<Option<Object>> {
    refuse(url)
}

impl Reader {
    pub fn fill(&mut self, _: &mut [u8]) -> Result<usize> {
        match self.0 {}
    }

    pub fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        match self.0 {}
    }
}

impl Location {
    pub fn new(url: &str) -> Result<Prefix> {
        refuse(url)
    }

    pub fn commit(&self) -> Option<(&str, &str)> {
        match *self {}
    }

    pub fn query(&self) -> &str {
        match *self {}
    }

    pub fn names_in(&self, _: &Path, _: bool) -> Result<Vec<String>> {
        match *self {}
    }

    pub fn open(&self) -> Reader {
        match *self {}
    }

    pub fn read(&self, _: Range<u64>) -> Result<Vec<u8>> {
        match *self {}
    }

    pub fn entries(&self, _: &str) -> Result<Vec<(String, u64)>> {
        match *self {}
    }

    pub fn get(&self, _: &str) -> Result<Option<Vec<u8>>> {
        match *self {}
    }

    pub fn put(&self, _: &str, _: Vec<u8>, _: bool) -> Result<()> {
        match *self {}
    }

    pub fn remove(&self, _: &str) -> Result<()> {
        match *self {}
    }
}
