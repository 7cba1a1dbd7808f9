//! The one HTTP client, and plain requests with it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response, Url};

use super::failure::{Failure, Kind, Outcome};
use super::{Body, Stat};

/// The longest wait for an answer, or for its next bytes.
pub const SILENCE: Duration = Duration::from_secs(30);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_REDIRECTS: usize = 10;

pub fn client() -> Outcome<Client> {
    // The system's roots, or SSL_CERT_FILE's: a bundled list lacks a site's own authority.
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    #[expect(deprecated, reason = "the provider that replaces it takes minutes to build")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| Failure::fatal(error.to_string()))?;
    let redirects = Policy::custom(|next| {
        let was_secure = next.previous().iter().any(|url| url.scheme() == "https");
        if next.previous().len() > MOST_REDIRECTS || (was_secure && next.url().scheme() != "https")
        {
            next.stop()
        } else {
            next.follow()
        }
    });
    Client::builder()
        .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        .user_agent(concat!("feedmill/", env!("CARGO_PKG_VERSION")))
        // HTTP/2 would put all requests on one connection, and a store limits the speed of each.
        .http1_only()
        .redirect(redirects)
        // It would carry a signed URL to another host.
        .referer(false)
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(Duration::from_secs(15))
        .build()
        .map_err(|error| Failure::fatal(error.to_string()))
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Outcome<T> {
    tokio::time::timeout(limit, work).await.map_err(|_| Failure::silence())
}

pub fn broken(error: reqwest::Error) -> Failure {
    match error.without_url() {
        error if error.is_builder() => Failure::fatal("the URL or the token is malformed"),
        error => Failure::broken(&error, error.is_connect()),
    }
}

/// The answer to `request`, if it is a success.
pub async fn send(request: RequestBuilder) -> Outcome<Response> {
    let mut response = within(SILENCE, request.send()).await?.map_err(broken)?;
    if response.status().is_success() {
        return Ok(response);
    }
    let body = within(SILENCE, response.chunk()).await.ok().and_then(Result::ok).flatten();
    Err(Failure::refusal(response.status(), response.headers(), &body.unwrap_or_default()))
}

/// Starts to download `range`. Also returns the URL that any redirects led to.
pub async fn get(request: RequestBuilder, range: &Range<u64>) -> Outcome<(Body, Url)> {
    let bytes = format!("bytes={}-{}", range.start, range.end - 1);
    let response =
        send(request.header("range", bytes).header("accept-encoding", "identity")).await?;
    let (headers, url) = (response.headers(), response.url().clone());
    let place = match header(headers, "content-range") {
        Some(range) => start_and_size(range),
        None => response.content_length().map(|size| (0, size)),
    };
    let (start, size) = place.ok_or_else(|| {
        Failure::fatal("the server does not tell the file's size").hint("download the file first")
    })?;
    let stat = Stat::new(size, header(headers, "etag").or(header(headers, "last-modified")));
    Ok((Body { stat, start, chunks: response.bytes_stream().map_err(broken).boxed() }, url))
}

fn start_and_size(content_range: &str) -> Option<(u64, u64)> {
    let (range, size) = content_range.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split('-').next()?.parse().ok()?, size.parse().ok()?))
}

/// What the download of a file's first byte shows. A URL that is signed for GET refuses HEAD.
pub async fn stat(first_byte: Outcome<Body>) -> Outcome<Stat> {
    match first_byte {
        Ok(mut body) => {
            // An answer that is read to its end leaves the connection fit for the next request.
            let _ = within(SILENCE, body.chunks.next()).await;
            Ok(body.stat)
        }
        Err(failure) if failure.kind == Kind::BeyondEnd => Ok(Stat::new(0, None)),
        Err(failure) => Err(failure),
    }
}
