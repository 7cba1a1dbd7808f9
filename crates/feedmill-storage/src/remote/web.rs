//! Files on a web server, by their URLs, and the requests for their ranges.

use std::ops::Range;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::{RequestBuilder, Response, Url};

use super::{Listing, RangeBody, Site, Stat};
use crate::net::{
    FailureKind, RequestFailure, RequestResult, SILENCE, broken, header, network, send,
};

/// A server, with the secrets of one URL on it.
pub struct WebServer {
    name: String,
    /// The name with the user and password, if there are any.
    address: String,
    /// The query with its question mark, or empty.
    query: String,
}

impl WebServer {
    /// The server and the key of a URL, given what follows its scheme.
    pub fn of(scheme: &str, rest: &str) -> Option<(WebServer, String)> {
        let rest = rest.split('#').next()?;
        let (place, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (authority, key) = place.split_once('/').unwrap_or((place, ""));
        let host = authority.rsplit('@').next().filter(|host| !host.is_empty())?;
        let (name, address) = (format!("{scheme}://{host}/"), format!("{scheme}://{authority}/"));
        Url::parse(&address).ok()?;
        Some((WebServer { name, address, query: query.into() }, key.into()))
    }
}

#[async_trait]
impl Site for WebServer {
    fn name(&self) -> &str {
        &self.name
    }

    async fn get(&self, key: &str, range: Range<u64>) -> RequestResult<RangeBody> {
        let request = network()?.client.get(format!("{}{key}{}", self.address, self.query));
        match send(with_range(request, &range), SILENCE).await {
            Err(failure) if failure.kind == FailureKind::Denied && !self.query.is_empty() => {
                Err(failure.hint("if the URL is signed, it may have expired"))
            }
            outcome => range_body(outcome?),
        }
    }

    fn lists(&self) -> bool {
        false
    }

    async fn page(&self, _: &str, _: bool, _: Option<&str>) -> RequestResult<Listing> {
        Err(RequestFailure::fatal("a web server does not list its files"))
    }

    fn query(&self) -> &str {
        &self.query
    }
}

pub fn with_range(request: RequestBuilder, range: &Range<u64>) -> RequestBuilder {
    request.header("range", format!("bytes={}-{}", range.start, range.end - 1))
}

/// The content of a successful answer, which is a range of a file or all of it.
pub fn range_body(response: Response) -> RequestResult<RangeBody> {
    let headers = response.headers();
    let place = match header(headers, "content-range") {
        Some(range) => start_and_size(range),
        None => response.content_length().map(|size| (0, size)),
    };
    let (start, size) = place.ok_or_else(|| {
        RequestFailure::fatal("the server does not tell the file's size")
            .hint("download the file first")
    })?;
    let stat = Stat::new(size, header(headers, "etag").or(header(headers, "last-modified")));
    Ok(RangeBody { stat, start, chunks: response.bytes_stream().map_err(broken).boxed() })
}

fn start_and_size(content_range: &str) -> Option<(u64, u64)> {
    let (range, size) = content_range.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split('-').next()?.parse().ok()?, size.parse().ok()?))
}
