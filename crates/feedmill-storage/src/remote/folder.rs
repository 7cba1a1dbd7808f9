//! A folder in a bucket, to write into. An upload is one request, so it is whole or not there.

use std::sync::Arc;

use bytes::Bytes;
use feedmill_core::{Error, Result};

use super::listing::entries;
use super::{Bucket, Listing, Site, call, unless_missing, unreadable};
use crate::hide_secrets;
use crate::net::RequestFailure;

pub struct BucketFolder {
    bucket: Arc<Bucket>,
    /// The folder's key, which is empty or ends with a slash.
    folder: String,
}

impl BucketFolder {
    pub fn new(url: &str) -> Result<BucketFolder> {
        if ["http://", "https://", "hf://"].iter().any(|scheme| url.starts_with(scheme)) {
            let error = Error::recipe(format!("`{}` can only be read", hide_secrets(url)));
            return Err(error.hint("write to a local folder, or to `s3://`, `gs://` or `az://`"));
        }
        let (bucket, key) = Bucket::of(url)?;
        let folder = key.split('/').filter(|name| !name.is_empty()).map(|name| format!("{name}/"));
        Ok(BucketFolder { bucket: Arc::new(bucket), folder: folder.collect() })
    }

    fn key(&self, name: &str) -> Arc<str> {
        format!("{}{name}", self.folder).into()
    }

    pub fn entries(&self, start: &str) -> Result<Vec<(String, u64)>> {
        let site: Arc<dyn Site> = self.bucket.clone();
        let Listing { files, folders, .. } = entries(&site, &self.key(start), false)?;
        let files = files.into_iter().map(|(key, stat)| (key, stat.size));
        let all = files.chain(folders.into_iter().map(|key| (key, 0)));
        Ok(all.map(|(key, size)| (key[self.folder.len()..].into(), size)).collect())
    }

    pub fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let content = unless_missing(call(&self.bucket, self.key(name), Bucket::get_whole)?);
        content.map_err(|failure| unreadable(&*self.bucket, &self.key(name), failure))
    }

    pub fn put(&self, name: &str, content: Vec<u8>, replace: bool) -> Result<()> {
        let content = Bytes::from(content);
        let put = move |bucket, key| Bucket::put(bucket, key, content.clone(), replace);
        call(&self.bucket, self.key(name), put)?.map_err(|failure| self.unwritable(name, failure))
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        let removed = unless_missing(call(&self.bucket, self.key(name), Bucket::delete)?);
        removed.map(drop).map_err(|failure| self.unwritable(name, failure))
    }

    fn unwritable(&self, name: &str, failure: RequestFailure) -> Error {
        failure.into_error("cannot be written").in_file(self.bucket.path(&self.key(name)))
    }
}
