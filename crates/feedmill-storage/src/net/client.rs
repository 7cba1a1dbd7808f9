//! The HTTP client's settings, and single requests with it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response};
use rustls::pki_types::CertificateDer;

use super::failure::{RequestFailure, RequestResult};

/// The longest wait for an answer, or for its next bytes.
pub const SILENCE: Duration = Duration::from_secs(30);

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MOST_REDIRECTS: usize = 10;

pub fn tls(authorities: Vec<CertificateDer>) -> RequestResult<rustls::ClientConfig> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(authorities);
    #[expect(deprecated, reason = "the provider that replaces it takes minutes to build")]
    let provider = rustls::crypto::ring::default_provider();
    let tls = rustls::ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|error| RequestFailure::fatal(error.to_string()))?;
    Ok(tls.with_root_certificates(roots).with_no_client_auth())
}

/// A client that follows redirects, but not from `https` to `http`. A redirect to another host
/// drops the credentials, and with `same_host` it is not followed.
pub fn build(tls: rustls::ClientConfig, same_host: bool) -> RequestResult<Client> {
    let redirects = Policy::custom(move |next| {
        let (before, url) = (next.previous(), next.url());
        let is_downgrade =
            url.scheme() != "https" && before.iter().any(|it| it.scheme() == "https");
        let leaves_host = same_host && before.iter().any(|it| it.origin() != url.origin());
        if before.len() > MOST_REDIRECTS || is_downgrade || leaves_host {
            next.stop()
        } else {
            next.follow()
        }
    });
    let identity = HeaderValue::from_static("identity");
    Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("feedmill/", env!("CARGO_PKG_VERSION")))
        // Sizes and ranges count the stored bytes.
        .default_headers(HeaderMap::from_iter([(ACCEPT_ENCODING, identity)]))
        // HTTP/2 would put all requests on one connection, and a store limits the speed of each.
        .http1_only()
        .redirect(redirects)
        // A referrer would carry a signed URL to another host.
        .referer(false)
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(Duration::from_secs(15))
        .build()
        .map_err(|error| RequestFailure::fatal(error.to_string()))
}

/// A client that stays on a request's host, and trusts only the authorities in the file `bundle`.
pub fn same_host_client_trusting(bundle: &Path) -> RequestResult<Client> {
    let authorities = rustls_native_certs::load_certs_from_paths(Some(bundle), None).certs;
    if authorities.is_empty() {
        let cause = format!("no certificate can be read from {}", bundle.display());
        return Err(RequestFailure::fatal(cause));
    }
    build(tls(authorities)?, true)
}

pub async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> RequestResult<T> {
    let silence = |_| RequestFailure::transient("the server does not answer");
    tokio::time::timeout(limit, work).await.map_err(silence)
}

pub fn broken(error: reqwest::Error) -> RequestFailure {
    match error.without_url() {
        error if error.is_builder() => RequestFailure::fatal("the URL or the token is malformed"),
        error => RequestFailure::broken(&error, error.is_connect()),
    }
}

/// The answer to `request`, if it is a success and comes within `limit`.
pub async fn send(request: RequestBuilder, limit: Duration) -> RequestResult<Response> {
    accepted(within(limit, request.send()).await?.map_err(broken)?, limit).await
}

/// The `response` if it is a success, and else the failure that it tells of within `limit`.
pub async fn accepted(mut response: Response, limit: Duration) -> RequestResult<Response> {
    if response.status().is_success() {
        return Ok(response);
    }
    let body = within(limit, response.chunk()).await.ok().and_then(Result::ok).flatten();
    Err(RequestFailure::refusal(response.status(), response.headers(), &body.unwrap_or_default()))
}
