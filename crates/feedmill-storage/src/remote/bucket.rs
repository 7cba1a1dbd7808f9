//! Buckets of S3, Google Cloud Storage and Azure, through `object_store`.
//!
//! That crate signs and parses, and its own retries are off.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use feedmill_core::Result;
use feedmill_core::process::PerProcess;
use futures_util::{StreamExt, TryStreamExt};
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, PutMode};

use super::clouds::{BucketClient, Cloud, Learned, S3Place, Variables};
use super::transport::{exchange, noted};
use super::{Listing, RangeBody, Site, Stat, invalid, odd_keys};
use crate::hide_secrets;
use crate::net::{FailureKind, RequestFailure, RequestResult, SILENCE, lock, within};

/// An upload that moves fewer bytes a second than this has stalled.
const SLOWEST_UPLOAD: usize = 100_000;

/// A bucket's client, once it is made, and what outlasts it.
#[derive(Default)]
struct Connection {
    client: tokio::sync::Mutex<Option<Arc<BucketClient>>>,
    learned: Mutex<Learned>,
}

static CONNECTIONS: PerProcess<Mutex<HashMap<Bucket, Arc<Connection>>>> = PerProcess::new();

/// A bucket, with the settings that were in force when it was named.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bucket {
    name: String,
    cloud: Cloud,
    variables: Variables,
}

impl Bucket {
    /// The bucket of `url`, and the key in it.
    pub fn of(url: &str) -> Result<(Bucket, &str)> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let known = "the schemes are s3, gs, az, abfs, http, https and hf";
        let cloud = Cloud::of(scheme).ok_or_else(|| invalid(url).hint(known))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if hide_secrets(url) != url && (bucket.contains(':') || key.contains("sig=")) {
            let help = "credentials go in the environment, not in a bucket's URL";
            return Err(invalid(url).hint(help));
        }
        let is_fit = |c: char| c.is_ascii_alphanumeric() || "-_.@$".contains(c);
        if bucket.is_empty() || !bucket.chars().all(is_fit) {
            return Err(invalid(url).hint("a bucket's name comes first, with no wildcard in it"));
        }
        let (name, variables) = (format!("{scheme}://{bucket}/"), cloud.variables());
        Ok((Bucket { name, cloud, variables }, key))
    }

    /// Makes one request within `limit`, and once more with new credentials if it is denied.
    async fn attempt<T, F>(
        &self,
        limit: Duration,
        request: impl Fn(Arc<BucketClient>) -> F,
    ) -> RequestResult<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let connection = Arc::clone(lock(&CONNECTIONS).entry(self.clone()).or_default());
        let mut is_renewed = false;
        loop {
            let client = self.client(&connection).await?;
            let failure = match exchange(limit, request(Arc::clone(&client))).await {
                Ok(value) => {
                    lock(&connection.learned).has_signed = client.signs;
                    return Ok(value);
                }
                Err(failure) => failure,
            };
            let region = other_region(&failure, client.s3.as_ref()).await;
            if region.is_some() || failure.kind == FailureKind::Denied {
                let mut current = connection.client.lock().await;
                current.take_if(|current| Arc::ptr_eq(current, &client));
                if region.is_some() {
                    lock(&connection.learned).region = region;
                    return Err(RequestFailure::transient(failure.cause));
                }
            }
            if failure.status.is_some_and(|status| (300..400).contains(&status)) {
                return Err(
                    failure.hint("a redirect to another host is not followed: check the endpoint")
                );
            } else if failure.kind != FailureKind::Denied {
                return Err(failure);
            } else if !client.signs || std::mem::replace(&mut is_renewed, true) {
                let may_pass = failure.is_stale && client.renew.is_some();
                let failure = failure.hint(self.cloud.advice(client.signs));
                return Err(if may_pass { connection.once_working(failure) } else { failure });
            }
        }
    }

    /// The bucket's client, with credentials that have not expired.
    async fn client(&self, connection: &Connection) -> RequestResult<Arc<BucketClient>> {
        let client = match &mut *connection.client.lock().await {
            Some(client) => Arc::clone(client),
            empty => {
                let learned = lock(&connection.learned).clone();
                let client = self.cloud.connect(&self.name, &self.variables, learned).await;
                let client = client.map_err(|failure| connection.once_working(failure))?;
                Arc::clone(empty.insert(Arc::new(client)))
            }
        };
        if let Some(renew) = &client.renew
            && let Err(mut failure) = exchange(SILENCE, renew()).await
        {
            failure.cause.insert_str(0, "no credentials can be had: ");
            // The service's status says nothing of the bucket.
            failure.status = None;
            failure.kind = if failure.is_transient() { failure.kind } else { FailureKind::Final };
            return Err(connection.once_working(failure));
        }
        Ok(client)
    }

    pub async fn get_whole(self: Arc<Self>, key: Arc<str>) -> RequestResult<Vec<u8>> {
        let path = &path(&key)?;
        let get =
            |store: Arc<BucketClient>| async move { store.objects.get(path).await?.bytes().await };
        self.attempt(SILENCE * 4, get).await.map(Vec::from)
    }

    pub async fn put(
        self: Arc<Self>,
        key: Arc<str>,
        content: Bytes,
        replace: bool,
    ) -> RequestResult<()> {
        let (path, content) = (&path(&key)?, &content);
        let limit = SILENCE + Duration::from_secs((content.len() / SLOWEST_UPLOAD) as u64);
        let put = |store: Arc<BucketClient>| async move {
            use object_store::Error::{AlreadyExists, NotImplemented};
            let put =
                |mode: PutMode| store.objects.put_opts(path, content.clone().into(), mode.into());
            let is_final = || !noted(|failure| failure.kind != FailureKind::Final);
            match put(if replace { PutMode::Overwrite } else { PutMode::Create }).await {
                Err(AlreadyExists { .. }) if !replace && is_final() => Ok(()),
                // Some servers that speak S3 have no conditional writes.
                Err(error)
                    if matches!(error, NotImplemented { .. })
                        || noted(|it| it.status == Some(501)) =>
                {
                    put(PutMode::Overwrite).await.map(drop)
                }
                result => result.map(drop),
            }
        };
        self.attempt(limit, put).await
    }

    pub async fn delete(self: Arc<Self>, key: Arc<str>) -> RequestResult<()> {
        let path = &path(&key)?;
        self.attempt(SILENCE, |store| async move { store.objects.delete(path).await }).await
    }
}

impl Connection {
    /// Makes a `failure` of credentials that have worked a transient one, so that a long run waits
    /// for whatever renews them. At the start, wrong credentials fail at once.
    fn once_working(&self, failure: RequestFailure) -> RequestFailure {
        match lock(&self.learned).has_signed && !failure.is_transient() {
            true => RequestFailure { kind: FailureKind::Transient(None), ..failure },
            false => failure,
        }
    }
}

/// The region of a bucket of S3, if `failure` comes from asking another one.
async fn other_region(failure: &RequestFailure, place: Option<&S3Place>) -> Option<String> {
    let place = place.filter(|_| failure.kind == FailureKind::Final)?;
    let is_misplaced = matches!(failure.status, Some(301 | 302 | 307))
        || failure.cause.contains("IllegalLocationConstraint");
    let mut region = failure.region.clone();
    if region.is_none() && is_misplaced {
        // Even a refusal of this request names the region.
        let answer = within(SILENCE, place.client.head(&place.url).send()).await.ok()?.ok()?;
        region = RequestFailure::refusal(answer.status(), answer.headers(), &[]).region;
    }
    region.filter(|region| *region != place.region)
}

fn path(key: &str) -> RequestResult<Path> {
    // The crate would drop a slash at the start, and so ask for another key.
    Path::parse(key).ok().filter(|_| !key.starts_with('/')).ok_or_else(|| {
        RequestFailure::fatal("a key cannot hold `//`, `.`, `..` or a control character")
            .hint("rename the object, or leave it out with a glob")
    })
}

fn stat(meta: &ObjectMeta) -> Stat {
    Stat::new(meta.size, meta.e_tag.as_deref())
}

#[async_trait]
impl Site for Bucket {
    fn name(&self) -> &str {
        &self.name
    }

    async fn get(&self, key: &str, range: Range<u64>) -> RequestResult<RangeBody> {
        let (path, options) = (&path(key)?, &GetOptions::new().with_range(Some(range)));
        let get = |store: Arc<BucketClient>| async move {
            store.objects.get_opts(path, options.clone()).await
        };
        let answer = self.attempt(SILENCE, get).await?;
        let (stat, start) = (stat(&answer.meta), answer.range.start);
        let chunks = answer.into_stream().map_err(|error| RequestFailure::broken(&error, false));
        Ok(RangeBody { stat, start, chunks: chunks.boxed() })
    }

    async fn stat(&self, key: &str) -> RequestResult<Stat> {
        let path = &path(key)?;
        let head = |store: Arc<BucketClient>| async move { store.objects.head(path).await };
        match self.attempt(SILENCE, head).await {
            // Only a body tells an expired token from a wrong region, and HEAD's answer has none.
            Err(failure) if failure.status == Some(400) && failure.kind == FailureKind::Final => {
                self.stat_by_get(key).await
            }
            outcome => outcome.map(|meta| stat(&meta)),
        }
    }

    async fn page(&self, prefix: &str, deep: bool, token: Option<&str>) -> RequestResult<Listing> {
        let options = &PaginatedListOptions {
            delimiter: (!deep).then_some("/".into()),
            page_token: token.map(String::from),
            ..PaginatedListOptions::default()
        };
        // A directory bucket of S3 Express lists only whole folders.
        let prefix = match self.name.ends_with("--x-s3/") {
            true => prefix.trim_end_matches(|letter| letter != '/'),
            false => prefix,
        };
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        let list = |store: Arc<BucketClient>| async move {
            store.pages.list_paginated(prefix, options.clone()).await
        };
        let page = self.attempt(SILENCE * 4, list).await?;
        let key = |path: &Path| odd_keys::restore(path.as_ref());
        let file = |meta: &ObjectMeta| (key(&meta.location), stat(meta));
        Ok(Listing {
            files: page.result.objects.iter().map(file).collect(),
            folders: page.result.common_prefixes.iter().map(key).collect(),
            next: page.page_token,
        })
    }
}
