//! Buckets of S3, Google Cloud Storage and Azure, through `object_store`.
//!
//! That crate signs and parses, and its own retries are off. Its requests go through
//! [`Transport`], which notes how each ended, since its errors drop the headers and quote secrets.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use feedmill_core::Result;
use feedmill_core::process::PerProcess;
use futures_util::{StreamExt, TryStreamExt};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use object_store::{ClientOptions, GetOptions, ObjectMeta, ObjectStoreExt, PutMode};
use reqwest::StatusCode;

use super::clouds::{BucketClient, Cloud, Variables};
use super::{Listing, RangeBody, Site, Stat, invalid};
use crate::hide_secrets;
use crate::net::{FailureKind, RequestFailure, RequestResult, SILENCE, lock, within};

/// An upload that moves fewer bytes a second than this has stalled.
const SLOWEST_UPLOAD: usize = 100_000;

/// A bucket's client, once it is made.
type ClientSlot = tokio::sync::Mutex<Option<Arc<BucketClient>>>;

static CLIENTS: PerProcess<Mutex<HashMap<Bucket, Arc<ClientSlot>>>> = PerProcess::new();

/// A bucket, with the settings that were in force when it was named.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Bucket {
    name: String,
    cloud: Cloud,
    variables: Variables,
}

tokio::task_local! {
    /// How the last request of this attempt failed.
    static FAILURE: RefCell<Option<RequestFailure>>;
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
        let (name, variables) = (format!("{scheme}://{bucket}/"), Variables::of(cloud));
        Ok((Bucket { name, cloud, variables }, key))
    }

    /// Makes one request, within `limit`.
    async fn attempt<T, F>(
        &self,
        limit: Duration,
        request: impl FnOnce(Arc<BucketClient>) -> F,
    ) -> RequestResult<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        let slot = Arc::clone(lock(&CLIENTS).entry(self.clone()).or_default());
        let connect = |region| self.cloud.connect(&self.name, &self.variables, region);
        let store = match &mut *slot.lock().await {
            Some(store) => Arc::clone(store),
            empty => Arc::clone(empty.insert(Arc::new(connect(None).await?))),
        };
        let request = request(Arc::clone(&store));
        let request =
            async { request.await.map_err(|error| explain(&error, FAILURE.with(RefCell::take))) };
        let failure = match within(limit, FAILURE.scope(RefCell::new(None), request)).await? {
            Ok(value) => return Ok(value),
            Err(failure) => failure,
        };
        let is_elsewhere = failure.region.is_some() && failure.region != store.region;
        if is_elsewhere && failure.kind == FailureKind::Final {
            *slot.lock().await = Some(Arc::new(connect(failure.region.clone()).await?));
            return Err(RequestFailure { kind: FailureKind::Transient(None), ..failure });
        } else if failure.kind == FailureKind::Denied {
            // The user may mend the credentials and try again in the same process.
            slot.lock().await.take_if(|current| Arc::ptr_eq(current, &store));
            return Err(failure.hint(self.cloud.advice(store.signs)));
        }
        Err(failure)
    }

    pub async fn get_whole(self: Arc<Self>, key: Arc<str>) -> RequestResult<Vec<u8>> {
        let path = path(&key)?;
        let get =
            |store: Arc<BucketClient>| async move { store.objects.get(&path).await?.bytes().await };
        self.attempt(SILENCE * 4, get).await.map(Vec::from)
    }

    pub async fn put(
        self: Arc<Self>,
        key: Arc<str>,
        content: Bytes,
        replace: bool,
    ) -> RequestResult<()> {
        let path = path(&key)?;
        let mode = if replace { PutMode::Overwrite } else { PutMode::Create };
        let limit = SILENCE + Duration::from_secs((content.len() / SLOWEST_UPLOAD) as u64);
        let put = |store: Arc<BucketClient>| async move {
            use object_store::Error::{AlreadyExists, NotImplemented};
            let put =
                |mode: PutMode| store.objects.put_opts(&path, content.clone().into(), mode.into());
            let is_final = || !noted(|failure| failure.kind != FailureKind::Final);
            match put(mode).await {
                Err(AlreadyExists { .. }) if !replace && is_final() => Ok(()),
                // Some servers that speak S3 have no conditional writes.
                Err(error) if matches!(error, NotImplemented { .. }) || noted(is_unimplemented) => {
                    put(PutMode::Overwrite).await.map(drop)
                }
                result => result.map(drop),
            }
        };
        self.attempt(limit, put).await
    }

    pub async fn delete(self: Arc<Self>, key: Arc<str>) -> RequestResult<()> {
        let path = path(&key)?;
        self.attempt(SILENCE, |store| async move { store.objects.delete(&path).await }).await
    }
}

/// Whether the last request of this attempt failed, in a way that passes `test`.
fn noted(test: impl Fn(&RequestFailure) -> bool) -> bool {
    FAILURE.with(|failure| failure.borrow().as_ref().is_some_and(test))
}

fn is_unimplemented(failure: &RequestFailure) -> bool {
    failure.cause.contains("501 Not Implemented")
}

fn path(key: &str) -> RequestResult<Path> {
    Path::parse(key)
        .map_err(|_| RequestFailure::fatal("a key cannot hold `.`, `..` or a control character"))
}

fn stat(meta: &ObjectMeta) -> Stat {
    Stat::new(meta.size, meta.e_tag.as_deref())
}

/// The failure that `error` stands for, given what the transport has `noted`.
fn explain(error: &object_store::Error, noted: Option<RequestFailure>) -> RequestFailure {
    // The 404 of a service that gives out credentials says nothing of the object.
    let is_absent = matches!(error, object_store::Error::NotFound { .. });
    if let Some(mut failure) = noted {
        if failure.kind == FailureKind::Missing && !is_absent {
            failure.kind = FailureKind::Final;
        }
        return failure;
    }
    let error: &(dyn std::error::Error + 'static) = error;
    let mut chain = std::iter::successors(Some(error), |error| error.source());
    match chain.any(<dyn std::error::Error>::is::<HttpError>) {
        true => RequestFailure::broken(error, false),
        false if is_absent => RequestFailure::new(FailureKind::Missing, "there is no such object"),
        false => RequestFailure::fatal(error.to_string()),
    }
}

#[async_trait]
impl Site for Bucket {
    fn name(&self) -> &str {
        &self.name
    }

    async fn get(&self, key: &str, range: Range<u64>) -> RequestResult<RangeBody> {
        let (path, options) = (path(key)?, GetOptions::new().with_range(Some(range)));
        let get =
            |store: Arc<BucketClient>| async move { store.objects.get_opts(&path, options).await };
        let answer = self.attempt(SILENCE, get).await?;
        let (stat, start) = (stat(&answer.meta), answer.range.start);
        let chunks = answer.into_stream().map_err(|error| RequestFailure::broken(&error, false));
        Ok(RangeBody { stat, start, chunks: chunks.boxed() })
    }

    async fn stat(&self, key: &str) -> RequestResult<Stat> {
        let path = path(key)?;
        let head = |store: Arc<BucketClient>| async move { store.objects.head(&path).await };
        self.attempt(SILENCE, head).await.map(|meta| stat(&meta))
    }

    async fn page(&self, prefix: &str, deep: bool, token: Option<&str>) -> RequestResult<Listing> {
        let options = PaginatedListOptions {
            delimiter: (!deep).then_some("/".into()),
            page_token: token.map(String::from),
            ..PaginatedListOptions::default()
        };
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        let list = |store: Arc<BucketClient>| async move {
            store.pages.list_paginated(prefix, options).await
        };
        let page = self.attempt(SILENCE * 4, list).await?;
        let file = |meta: &ObjectMeta| (meta.location.to_string(), stat(meta));
        Ok(Listing {
            files: page.result.objects.iter().map(file).collect(),
            folders: page.result.common_prefixes.iter().map(Path::to_string).collect(),
            next: page.page_token,
        })
    }
}

/// Sends `object_store`'s requests with the process's client.
#[derive(Clone, Debug)]
pub struct Transport(pub reqwest::Client);

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let note = |failure| drop(FAILURE.try_with(|noted| noted.replace(failure)));
        let mut response = self.0.call(request).await.inspect_err(|error| {
            note(Some(RequestFailure::broken(error, error.kind() == HttpErrorKind::Connect)));
        })?;
        if response.status().is_success() {
            note(None);
            // Some servers, rclone among them, send a range with the status of a whole file.
            if response.headers().contains_key("content-range") {
                *response.status_mut() = StatusCode::PARTIAL_CONTENT;
            }
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let body = body.bytes().await.unwrap_or_default();
        note(Some(RequestFailure::refusal(head.status, &head.headers, &body)));
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
