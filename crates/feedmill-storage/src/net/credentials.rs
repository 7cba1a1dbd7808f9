//! What the services that give out keys and tokens have in common.

use std::time::{Duration, SystemTime};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Client, RequestBuilder};
use serde::de::DeserializeOwned;

use super::{RequestFailure, RequestResult, broken, send, within};

/// It is well under a request's own limit, so that keys which still work can be used instead.
const TIMEOUT: Duration = Duration::from_secs(10);

/// When to renew credentials: `margin` before they expire, but not in the first half of their life.
pub fn renewal_time(issued: SystemTime, expires: SystemTime, margin: Duration) -> SystemTime {
    expires - margin.min(expires.duration_since(issued).unwrap_or_default() / 2)
}

pub fn post_form(client: &Client, url: &str, fields: &[(&str, &str)]) -> RequestBuilder {
    let field = |(name, value): &(&str, &str)| {
        format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC))
    };
    let body = fields.iter().map(field).collect::<Vec<_>>().join("&");
    client.post(url).header("content-type", "application/x-www-form-urlencoded").body(body)
}

pub async fn read_body(request: RequestBuilder) -> RequestResult<Vec<u8>> {
    let response = send(request, TIMEOUT).await?;
    within(TIMEOUT, response.bytes()).await?.map(Vec::from).map_err(broken)
}

/// A failure quotes nothing of the answer, which may hold keys.
pub async fn read_json<T: DeserializeOwned>(request: RequestBuilder) -> RequestResult<T> {
    let strange = |_| RequestFailure::fatal("the answer is not what was asked for");
    serde_json::from_slice(&read_body(request).await?).map_err(strange)
}
