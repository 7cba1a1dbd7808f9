//! Why a request failed, and whether to make it again.
//!
//! The messages are written here. A library's message quotes the URL with its signature, and a
//! server's quotes the key's id, so only an answer's status and its error's short name are kept.

use std::time::Duration;

use feedmill_core::Error;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use crate::hide_secrets;

pub type RequestResult<T> = Result<T, RequestFailure>;

/// The errors of S3 and its token service that botocore tries again, whatever their status.
const TRANSIENT_CODES: [&str; 12] = [
    "BandwidthLimitExceeded",
    "ConditionalRequestConflict",
    "IDPCommunicationError",
    "PriorRequestNotComplete",
    "RequestLimitExceeded",
    "RequestThrottled",
    "RequestTimeout",
    "SlowDown",
    "ThrottledException",
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
];

/// The errors for keys that have expired or been withdrawn.
const STALE_CODES: [&str; 4] =
    ["ExpiredToken", "InvalidAccessKeyId", "InvalidToken", "TokenRefreshRequired"];

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct RequestFailure {
    pub kind: FailureKind,
    pub cause: String,
    pub help: Option<String>,
    /// Where S3 says that the bucket is.
    pub region: Option<String>,
    /// The status of the answer, if there was one.
    pub status: Option<u16>,
    /// Whether the credentials themselves are refused, and not what they ask for.
    pub is_stale: bool,
    /// Whether a rate limit holds for one quota, and not for the whole site.
    pub is_of_quota: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    Missing,
    Denied,
    /// The range starts beyond the file's end.
    BeyondEnd,
    /// Another try would end the same way.
    Final,
    /// No connection was made.
    Unreachable,
    /// The failure may go away, and the server may have said when.
    Transient(Option<Duration>),
    /// There have been too many requests, and more are allowed after this long.
    RateLimited(Duration),
}

impl RequestFailure {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> RequestFailure {
        RequestFailure {
            kind,
            cause: cause.into(),
            help: None,
            region: None,
            status: None,
            is_stale: false,
            is_of_quota: false,
        }
    }

    pub fn fatal(cause: impl AsRef<str>) -> RequestFailure {
        RequestFailure::new(FailureKind::Final, hide_secrets(cause.as_ref()))
    }

    /// A failure that may go away at any time.
    pub fn transient(cause: impl Into<String>) -> RequestFailure {
        RequestFailure::new(FailureKind::Transient(None), cause)
    }

    /// A connection that failed, by the error at the root of `error`.
    pub fn broken(error: &(dyn std::error::Error + 'static), connecting: bool) -> RequestFailure {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        let root = hide_secrets(&root.unwrap_or(error).to_string());
        let (kind, what) = match connecting {
            true => (FailureKind::Unreachable, "no connection was made"),
            false => (FailureKind::Transient(None), "the connection broke"),
        };
        RequestFailure::new(kind, format!("{what}: {root}"))
    }

    /// An answer that is no success.
    pub fn refusal(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> RequestFailure {
        let body = String::from_utf8_lossy(body);
        let element = |tag| body.split_once(tag).and_then(|(_, rest)| rest.split('<').next());
        let in_body = element("<Code>");
        let is_name =
            |code: &&str| code.len() < 48 && code.bytes().all(|b| b.is_ascii_alphanumeric());
        let code =
            in_body.or(header(headers, "x-ms-error-code")).or(header(headers, "x-error-code"));
        let code = code.filter(is_name);
        let is_among = |codes: &[&str]| code.is_some_and(|code| codes.contains(&code));
        let is_stale = status == StatusCode::UNAUTHORIZED || is_among(&STALE_CODES);
        let transient = FailureKind::Transient(retry_after(headers));
        let kind = match status.as_u16() {
            429 => rate_limit(headers).map_or(transient, FailureKind::RateLimited),
            _ if is_among(&TRANSIENT_CODES) => transient,
            _ if is_stale => FailureKind::Denied,
            403 => FailureKind::Denied,
            501 | 505 | 507 => FailureKind::Final,
            408 | 500.. => transient,
            404 => FailureKind::Missing,
            416 => FailureKind::BeyondEnd,
            _ => FailureKind::Final,
        };
        let code = code.map_or(String::new(), |code| format!(" ({code})"));
        let is_region = |name: &&str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        let region = header(headers, "x-amz-bucket-region").or(element("<Region>"));
        RequestFailure {
            region: region.filter(is_region).map(String::from),
            status: Some(status.as_u16()),
            is_stale,
            ..RequestFailure::new(kind, format!("the server answered {status}{code}"))
        }
    }

    /// Whether another attempt may succeed.
    pub fn is_transient(&self) -> bool {
        use FailureKind::{RateLimited, Transient, Unreachable};
        matches!(self.kind, Transient(_) | RateLimited(_) | Unreachable)
    }

    #[must_use]
    pub fn hint(self, help: impl Into<String>) -> RequestFailure {
        RequestFailure { help: Some(help.into()), ..self }
    }

    pub fn into_error(self, what: &str) -> Error {
        Error::data(format!("{what}: {}", self.cause)).with_help(self.help)
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Some(Duration::from_secs(text.trim().parse::<u32>().ok()?.into()))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    seconds(header(headers, "retry-after")?).filter(|wait| !wait.is_zero())
}

/// The time until a spent quota starts afresh. `RateLimit` comes with each answer of the hub, so it
/// explains a refusal only if it says that nothing remains: `"api";r=0;t=55`.
fn rate_limit(headers: &HeaderMap) -> Option<Duration> {
    let reset = |quota: &str| {
        let pairs = || quota.split(';').filter_map(|part| part.split_once('='));
        let number = |name| seconds(pairs().find(|(key, _)| key.trim() == name)?.1);
        // The time is rounded, perhaps to 0.
        Some(number("t")?.max(Duration::from_secs(1)))
            .filter(|_| number("r") == Some(Duration::ZERO))
    };
    let quotas = header(headers, "ratelimit").unwrap_or_default().split(',');
    quotas.filter_map(reset).max().or(retry_after(headers))
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
