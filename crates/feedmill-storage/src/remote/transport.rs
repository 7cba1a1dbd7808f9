//! Sends `object_store`'s requests, and mends the answers that it would stumble over.
//!
//! That crate's errors drop the headers and quote secrets, so how each request ended is noted here.

use std::cell::RefCell;
use std::time::Duration;

use async_trait::async_trait;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use reqwest::header::{ACCEPT_ENCODING, CONTENT_RANGE, HeaderValue, RANGE};
use reqwest::{Method, StatusCode};

use super::odd_keys;
use crate::net::{FailureKind, RequestFailure, RequestResult, within};

tokio::task_local! {
    /// How the last request of this exchange failed.
    static FAILURE: RefCell<Option<RequestFailure>>;
}

/// Runs a call of `object_store` within `limit`.
pub async fn exchange<T>(
    limit: Duration,
    call: impl Future<Output = object_store::Result<T>>,
) -> RequestResult<T> {
    let call = async { call.await.map_err(|error| explain(&error, FAILURE.with(RefCell::take))) };
    within(limit, FAILURE.scope(RefCell::new(None), call)).await?
}

/// Whether the last request of this exchange failed, in a way that passes `test`.
pub fn noted(test: impl Fn(&RequestFailure) -> bool) -> bool {
    FAILURE.with(|failure| failure.borrow().as_ref().is_some_and(test))
}

/// The failure that `error` stands for, given what the transport has `noted`.
fn explain(error: &object_store::Error, noted: Option<RequestFailure>) -> RequestFailure {
    // The 404 of a service that gives out credentials says nothing of the object.
    let is_absent = matches!(error, object_store::Error::NotFound { .. });
    let error: &(dyn std::error::Error + 'static) = error;
    let chain = || std::iter::successors(Some(error), |error| error.source());
    if let Some(mut failure) = chain().find_map(|error| error.downcast_ref().cloned()).or(noted) {
        if failure.kind == FailureKind::Missing && !is_absent {
            failure.kind = FailureKind::Final;
        }
        return failure;
    }
    match chain().any(<dyn std::error::Error>::is::<HttpError>) {
        true => RequestFailure::broken(error, false),
        false if is_absent => RequestFailure::new(FailureKind::Missing, "there is no such object"),
        false => RequestFailure::fatal(error.to_string()),
    }
}

#[derive(Clone, Debug)]
pub struct Transport {
    /// A client that follows no redirect to another host, which would get the session's token.
    pub client: reqwest::Client,
    /// Whether the store unpacks an object with `Content-Encoding: gzip`, and then ignores `Range`,
    /// unless gzip is accepted. Google's does.
    pub unpacks_gzip: bool,
}

impl HttpConnector for Transport {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let is_of_object =
            request.method() == Method::HEAD || request.headers().contains_key(RANGE);
        if self.unpacks_gzip && is_of_object {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let is_listing = query.any(|pair| matches!(pair, "list-type=2" | "comp=list"));
        let note = |failure| drop(FAILURE.try_with(|noted| noted.replace(failure)));
        let response = self.client.call(request).await.inspect_err(|error| {
            note(Some(RequestFailure::broken(error, error.kind() == HttpErrorKind::Connect)));
        })?;
        let (mut head, body) = response.into_parts();
        if !head.status.is_success() {
            let body = body.bytes().await.unwrap_or_default();
            note(Some(RequestFailure::refusal(head.status, &head.headers, &body)));
            return Ok(HttpResponse::from_parts(head, body.into()));
        }
        note(None);
        // Some servers, rclone among them, send a range with the status of a whole file.
        if head.headers.contains_key(CONTENT_RANGE) {
            head.status = StatusCode::PARTIAL_CONTENT;
        }
        // The crate refuses an object whose metadata is no ASCII, though none of it is needed.
        let unreadable = head.headers.iter().filter(|(_, value)| value.to_str().is_err());
        for name in unreadable.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            head.headers.remove(name);
        }
        if is_listing {
            let listing = odd_keys::disguise(&String::from_utf8_lossy(&body.bytes().await?));
            return Ok(HttpResponse::from_parts(head, listing.into()));
        }
        Ok(HttpResponse::from_parts(head, body))
    }
}
