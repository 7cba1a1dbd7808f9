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

#[derive(Clone, Debug)]
pub struct RequestFailure {
    pub kind: FailureKind,
    pub cause: String,
    pub help: Option<String>,
    /// Where S3 says that the bucket is.
    pub region: Option<String>,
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
}

impl RequestFailure {
    pub fn new(kind: FailureKind, cause: impl Into<String>) -> RequestFailure {
        RequestFailure { kind, cause: cause.into(), help: None, region: None }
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
        let in_body = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
        let is_name =
            |code: &&str| code.len() < 48 && code.bytes().all(|b| b.is_ascii_alphanumeric());
        let code =
            in_body.or(header(headers, "x-ms-error-code")).or(header(headers, "x-error-code"));
        let code = code.filter(is_name);
        let kind = match (status.as_u16(), code) {
            (_, Some("ExpiredToken")) | (401 | 403, _) => FailureKind::Denied,
            (501 | 505 | 507, _) => FailureKind::Final,
            (_, Some("RequestTimeout" | "ConditionalRequestConflict")) | (408 | 429 | 500.., _) => {
                FailureKind::Transient(pause(status, headers))
            }
            (404, _) => FailureKind::Missing,
            (416, _) => FailureKind::BeyondEnd,
            _ => FailureKind::Final,
        };
        let code = code.map_or(String::new(), |code| format!(" ({code})"));
        let is_region = |name: &&str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        RequestFailure {
            region: header(headers, "x-amz-bucket-region").filter(is_region).map(String::from),
            ..RequestFailure::new(kind, format!("the server answered {status}{code}"))
        }
    }

    /// Whether another attempt may succeed.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, FailureKind::Transient(_) | FailureKind::Unreachable)
    }

    #[must_use]
    pub fn hint(self, help: impl Into<String>) -> RequestFailure {
        RequestFailure { help: Some(help.into()), ..self }
    }

    pub fn into_error(self, what: &str) -> Error {
        Error::data(format!("{what}: {}", self.cause)).with_help(self.help)
    }
}

/// `Retry-After` in seconds, or the time until the hub's `RateLimit` starts afresh.
fn pause(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    let limit = header(headers, "ratelimit").filter(|_| status == StatusCode::TOO_MANY_REQUESTS);
    let reset = || limit?.split([';', ',']).find_map(|part| part.trim().strip_prefix("t="));
    let seconds = header(headers, "retry-after").or_else(reset)?.trim().parse::<u32>().ok()?;
    Some(Duration::from_secs(seconds.into()))
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}
