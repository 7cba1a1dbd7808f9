//! One request to the hub, with its redirects.
//!
//! Redirects are followed here, not by `ureq`, for two reasons. The hub gives a large file's commit,
//! hash and size on the redirect to its storage, and only the hub itself may see the token.

use std::sync::Arc;

use ureq::http::{HeaderValue, Method, Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

use super::error::Kind;
use super::settings::Settings;

const MAX_REDIRECTS: usize = 10;

pub(super) struct Client {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
}

/// The end of a chain of redirects, with what was said about the file along the way.
pub(super) struct Answer {
    pub status: u16,
    /// The hub's name for what went wrong. Mirrors may give none.
    pub error_code: Option<String>,
    pub commit: Option<String>,
    pub etag: Option<String>,
    pub size: Option<u64>,
    pub host: String,
    pub body: Body,
}

impl Client {
    pub fn new(settings: &Settings) -> Client {
        // The system's roots, or SSL_CERT_FILE's: a bundled list lacks a site's own authority.
        let roots: Vec<_> = rustls_native_certs::load_native_certs()
            .certs
            .iter()
            .map(|der| Certificate::from_der(der).to_owned())
            .collect();
        #[expect(deprecated, reason = "the provider that replaces it takes minutes to build")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(Arc::new(provider))
            .build();
        let agent = Agent::config_builder()
            .tls_config(tls)
            .proxy(settings.use_proxy.then(Proxy::try_from_env).flatten())
            .user_agent(concat!("feedmill/", env!("CARGO_PKG_VERSION")))
            .accept_encoding("identity")
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_resolve(Some(settings.connect_timeout))
            .timeout_connect(Some(settings.connect_timeout))
            .timeout_per_read(Some(settings.read_timeout))
            .build()
            .new_agent();
        Client { agent, endpoint: settings.endpoint.clone(), token: settings.token.clone() }
    }

    /// Asks for a file of the model `id` at `revision`.
    pub fn ask(
        &self,
        method: &Method,
        id: &str,
        revision: &str,
        filename: &str,
    ) -> Result<Answer, Kind> {
        let path: Vec<_> = filename.split('/').map(escape).collect();
        let url = format!("{}/{id}/resolve/{}/{}", self.endpoint, escape(revision), path.join("/"));
        self.request(method, &url, "HF_ENDPOINT")
    }

    /// Asks for `url`, which the variable `setting` is to blame for if it is no address.
    pub fn request(&self, method: &Method, url: &str, setting: &str) -> Result<Answer, Kind> {
        let hub = parse(url).ok_or_else(|| Kind::Protocol {
            host: setting.to_owned(),
            cause: "it is not an http or https address".to_owned(),
        })?;
        let protocol = |cause: &str| Kind::Protocol { host: host(&hub), cause: cause.to_owned() };

        let mut uri = hub.clone();
        let (mut commit, mut etag, mut size) = (None, None, None);
        for _ in 0..=MAX_REDIRECTS {
            let is_hub = uri.scheme() == hub.scheme() && uri.authority() == hub.authority();
            let response = self.send(method, &uri, self.token.as_deref().filter(|_| is_hub))?;
            let header = |name: &str| Some(response.headers().get(name)?.to_str().ok()?.to_owned());
            commit = commit.or_else(|| header("x-repo-commit"));
            etag = etag.or_else(|| header("x-linked-etag"));
            size = size.or_else(|| header("x-linked-size")?.parse().ok());
            let redirects = response.status().is_redirection();
            // All is known by then, and a storage address may be signed for GET alone.
            let described = method == Method::HEAD && etag.is_some() && size.is_some();
            if described || !redirects {
                return Ok(Answer {
                    status: if redirects { 200 } else { response.status().as_u16() },
                    error_code: header("x-error-code"),
                    commit,
                    etag: etag.or_else(|| header("etag")),
                    size: size.or_else(|| header("content-length")?.parse().ok()),
                    host: host(&uri),
                    body: response.into_body(),
                });
            }
            let next = header("location").and_then(|location| follow(&uri, &location));
            let next = next.ok_or_else(|| protocol("it redirects to no valid address"))?;
            if uri.scheme_str() == Some("https") && next.scheme_str() != Some("https") {
                return Err(protocol("it redirects from https to http"));
            }
            uri = next;
        }
        Err(protocol("it redirects without end"))
    }

    fn send(
        &self,
        method: &Method,
        uri: &Uri,
        token: Option<&str>,
    ) -> Result<Response<Body>, Kind> {
        let mut request = Request::new(());
        *request.method_mut() = method.clone();
        *request.uri_mut() = uri.clone();
        if let Some(token) = token {
            let mut value =
                HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Kind::BadToken)?;
            value.set_sensitive(true);
            request.headers_mut().insert("authorization", value);
        }
        let failed =
            |error: ureq::Error| Kind::Network { host: host(uri), cause: error.to_string() };
        self.agent.run(request).map_err(failed)
    }
}

fn parse(url: &str) -> Option<Uri> {
    let uri: Uri = url.parse().ok()?;
    matches!(uri.scheme_str(), Some("http" | "https")).then_some(uri)
}

/// The address that a `Location` header stands for.
fn follow(from: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (from.scheme_str()?, from.authority()?);
    if location.starts_with("//") {
        parse(&format!("{scheme}:{location}"))
    } else if location.starts_with('/') {
        parse(&format!("{scheme}://{authority}{location}"))
    } else if location.split(['/', '?']).next()?.contains(':') {
        parse(location)
    } else {
        let (folder, _) = from.path().rsplit_once('/')?;
        parse(&format!("{scheme}://{authority}{folder}/{location}"))
    }
}

/// The part of an address that is fit for a message: the rest may hold a password or a signature.
fn host(uri: &Uri) -> String {
    let host = uri.host().unwrap_or_default();
    uri.port().map_or_else(|| host.to_owned(), |port| format!("{host}:{port}"))
}

/// Percent-encodes one segment of a path.
pub(crate) fn escape(segment: &str) -> String {
    segment
        .bytes()
        .map(|byte| match byte {
            b'-' | b'.' | b'_' | b'~' => char::from(byte).to_string(),
            _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
            _ => format!("%{byte:02X}"),
        })
        .collect()
}
