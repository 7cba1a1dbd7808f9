//! Files in buckets, on web servers and on the hub.
//!
//! A [`Site`] makes single requests. What is the same for all kinds is built on that: checked
//! downloads (`download`) and globs (`listing`).

mod bucket;
mod clouds;
mod download;
mod folder;
mod hub;
mod listing;
mod odd_keys;
mod transport;
mod web;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use feedmill_core::{Error, Result};
use futures_util::stream::{BoxStream, StreamExt};

use self::bucket::Bucket;
pub use self::download::Download;
pub use self::folder::BucketFolder;
pub use self::listing::{find, list};
use crate::hide_secrets;
use crate::net::{FailureKind, RequestFailure, RequestResult, SILENCE, retrying, spawn, within};

/// A bucket, a web server or a data set on the hub. Each call is one attempt.
#[async_trait]
trait Site: Send + Sync {
    /// What comes before a key in a file's path. It ends with a slash and holds no secret.
    fn name(&self) -> &str;

    /// The path of the file `key`.
    fn path(&self, key: &str) -> String {
        format!("{}{key}", self.name())
    }

    /// Starts to download a `range` that is not empty.
    async fn get(&self, key: &str, range: Range<u64>) -> RequestResult<RangeBody>;

    /// A file's size and version.
    async fn stat(&self, key: &str) -> RequestResult<Stat> {
        self.stat_by_get(key).await
    }

    /// Finds them by downloading the first byte, since a URL that is signed for GET refuses HEAD.
    async fn stat_by_get(&self, key: &str) -> RequestResult<Stat> {
        let mut body = match self.get(key, 0..1).await {
            Err(failure) if failure.kind == FailureKind::BeyondEnd => {
                return Ok(Stat::new(0, None));
            }
            body => body?,
        };
        // An answer that is read to its end leaves the connection fit for the next request.
        let _ = within(SILENCE, body.chunks.next()).await;
        Ok(body.stat)
    }

    /// Whether the site allows so few requests that a listing beats a `stat` of each file.
    fn has_quota(&self) -> bool {
        false
    }

    /// Whether `page` works, and so globs and folders.
    fn lists(&self) -> bool {
        true
    }

    /// One page of the keys that start with `prefix`: all if `deep`, else up to the next slash.
    async fn page(&self, prefix: &str, deep: bool, token: Option<&str>) -> RequestResult<Listing>;

    /// What tells files of the same path apart: a URL's query.
    fn query(&self) -> &str {
        ""
    }

    /// A data set's name and commit.
    fn commit(&self) -> Option<(&str, &str)> {
        None
    }
}

#[derive(Clone, Debug)]
struct Stat {
    size: u64,
    /// What changes when the content does, if the server tells.
    version: Option<Box<str>>,
}

impl Stat {
    /// Servers quote an ETag in some answers and not in others.
    fn new(size: u64, tag: Option<&str>) -> Stat {
        let tag = tag.map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
        Stat { size, version: tag.filter(|tag| !tag.is_empty()).map(Box::from) }
    }
}

struct RangeBody {
    /// The size and version of the whole file.
    stat: Stat,
    /// Where in the file the chunks start, which is 0 if the server knows no ranges.
    start: u64,
    chunks: BoxStream<'static, RequestResult<Bytes>>,
}

/// The keys that start with some prefix, or one page of them.
#[derive(Default)]
struct Listing {
    files: Vec<(String, Stat)>,
    /// The folders' keys, without a last slash.
    folders: Vec<String>,
    /// The token of the next page.
    next: Option<String>,
}

/// One file of a site, as it was listed.
#[derive(Clone)]
pub struct RemoteFile {
    site: Arc<dyn Site>,
    key: Arc<str>,
    stat: Stat,
}

impl RemoteFile {
    pub fn path(&self) -> String {
        self.site.path(&self.key)
    }

    pub fn size(&self) -> u64 {
        self.stat.size
    }

    pub fn version(&self) -> Option<&str> {
        self.stat.version.as_deref()
    }

    pub fn commit(&self) -> Option<(&str, &str)> {
        self.site.commit()
    }

    pub fn query(&self) -> &str {
        self.site.query()
    }
}

impl fmt::Debug for RemoteFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.path())
    }
}

/// The site of `url`, and the key in it. One of the `known` sites is used if it is the same, which
/// keeps all files of a data set at one commit.
fn open(url: &str, known: &[Arc<dyn Site>]) -> Result<(Arc<dyn Site>, String)> {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    if matches!(scheme.as_str(), "http" | "https") {
        let (site, key) = web::WebServer::of(&scheme, rest).ok_or_else(|| invalid(url))?;
        return Ok((Arc::new(site), key));
    }
    if let Some(site) = known.iter().find(|site| url.starts_with(site.name())) {
        return Ok((Arc::clone(site), url[site.name().len()..].into()));
    }
    Ok(if scheme == "hf" {
        let (site, key) = hub::DataSet::open(url, rest)?;
        (Arc::new(site), key.into())
    } else {
        let (site, key) = Bucket::of(url)?;
        (Arc::new(site), key.into())
    })
}

fn invalid(url: &str) -> Error {
    Error::recipe(format!("`{}` is no URL that can be used", hide_secrets(url)))
}

/// Runs `attempt` with copies of `site` and `argument` until it succeeds or is given up, and waits.
fn call<S, A, T, F>(
    site: &Arc<S>,
    argument: A,
    attempt: impl Fn(Arc<S>, A) -> F + Send + 'static,
) -> Result<RequestResult<T>>
where
    S: Site + ?Sized + 'static,
    A: Clone + Send + 'static,
    T: Send + 'static,
    F: Future<Output = RequestResult<T>> + Send,
{
    let (name, site) = (site.name().to_owned(), Arc::clone(site));
    let attempt = move || attempt(Arc::clone(&site), argument.clone());
    spawn(async move { retrying(&name, attempt).await })?.wait()
}

/// The error for a file that the site will not give.
fn unreadable(site: &dyn Site, key: &str, failure: RequestFailure) -> Error {
    failure.into_error("cannot be read").in_file(site.path(key))
}

/// Gives `None` for a file that is not there.
pub fn unless_missing<T>(outcome: RequestResult<T>) -> RequestResult<Option<T>> {
    match outcome {
        Err(failure) if failure.kind == FailureKind::Missing => Ok(None),
        outcome => outcome.map(Some),
    }
}
