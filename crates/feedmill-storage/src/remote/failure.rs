//! Why a request failed, and whether to make it again.
//!
//! The words are ours. A library's message quotes the URL with its signature, and a server's quotes
//! the key's id, so of an answer only the status and the short name of the error are kept.

use std::time::Duration;

use feedmill_core::Error;
use reqwest::StatusCode;
use reqwest::header::HeaderMap;

use super::http::header;
use crate::hide_secrets;

pub type Outcome<T> = Result<T, Failure>;

#[derive(Clone, Debug)]
pub struct Failure {
    pub kind: Kind,
    pub cause: String,
    pub help: Option<String>,
    /// Where S3 says that the bucket is.
    pub region: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Missing,
    Denied,
    /// The range starts beyond the file's end.
    BeyondEnd,
    /// Another try would end the same way.
    Final,
    /// No connection was made.
    Unreachable,
    /// It may go away, and the server may have said when.
    Passing(Option<Duration>),
}

impl Failure {
    pub fn new(kind: Kind, cause: impl Into<String>) -> Failure {
        Failure { kind, cause: cause.into(), help: None, region: None }
    }

    pub fn fatal(cause: impl AsRef<str>) -> Failure {
        Failure::new(Kind::Final, hide_secrets(cause.as_ref()))
    }

    pub fn silence() -> Failure {
        Failure::new(Kind::Passing(None), "the server does not answer")
    }

    /// A connection that failed, by the error at the root of `error`.
    pub fn broken(error: &(dyn std::error::Error + 'static), connecting: bool) -> Failure {
        let root = std::iter::successors(Some(error), |error| error.source()).last();
        let root = hide_secrets(&root.unwrap_or(error).to_string());
        match connecting {
            true => Failure::new(Kind::Unreachable, format!("no connection was made: {root}")),
            false => Failure::new(Kind::Passing(None), format!("the connection broke: {root}")),
        }
    }

    /// An answer that is no success.
    pub fn refusal(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Failure {
        let body = String::from_utf8_lossy(body);
        let in_body = body.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
        let is_name =
            |code: &&str| code.len() < 48 && code.bytes().all(|b| b.is_ascii_alphanumeric());
        let code =
            in_body.or(header(headers, "x-ms-error-code")).or(header(headers, "x-error-code"));
        let code = code.filter(is_name);
        let kind = match (status.as_u16(), code) {
            (_, Some("ExpiredToken")) | (401 | 403, _) => Kind::Denied,
            (501 | 505 | 507, _) => Kind::Final,
            (_, Some("RequestTimeout" | "ConditionalRequestConflict")) | (408 | 429 | 500.., _) => {
                Kind::Passing(pause(status, headers))
            }
            (404, _) => Kind::Missing,
            (416, _) => Kind::BeyondEnd,
            _ => Kind::Final,
        };
        let code = code.map_or(String::new(), |code| format!(" ({code})"));
        let is_region = |name: &&str| name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        Failure {
            region: header(headers, "x-amz-bucket-region").filter(is_region).map(String::from),
            ..Failure::new(kind, format!("the server answered {status}{code}"))
        }
    }

    #[must_use]
    pub fn hint(self, help: impl Into<String>) -> Failure {
        Failure { help: Some(help.into()), ..self }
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

/// Gives `None` for a file that is not there.
pub fn unless_missing<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(failure) if failure.kind == Kind::Missing => Ok(None),
        outcome => outcome.map(Some),
    }
}
