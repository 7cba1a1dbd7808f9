//! Files on a web server, by their URLs.

use std::ops::Range;

use async_trait::async_trait;
use reqwest::Url;

use super::failure::{Failure, Kind, Outcome};
use super::runtime::shared;
use super::{Body, Page, Site, Stat, http};

/// A server, with the secrets of one URL on it.
pub struct Server {
    name: String,
    /// The name with the user and password, if there are any.
    address: String,
    /// With its question mark, or empty.
    query: String,
}

impl Server {
    /// The server and the key of a URL, given what follows its scheme.
    pub fn of(scheme: &str, rest: &str) -> Option<(Server, String)> {
        let rest = rest.split('#').next()?;
        let (place, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let (authority, key) = place.split_once('/').unwrap_or((place, ""));
        let host = authority.rsplit('@').next().filter(|host| !host.is_empty())?;
        let (name, address) = (format!("{scheme}://{host}/"), format!("{scheme}://{authority}/"));
        Url::parse(&address).ok()?;
        Some((Server { name, address, query: query.into() }, key.into()))
    }
}

#[async_trait]
impl Site for Server {
    fn name(&self) -> &str {
        &self.name
    }

    async fn get(&self, key: &str, range: Range<u64>) -> Outcome<Body> {
        let request = shared()?.client.get(format!("{}{key}{}", self.address, self.query));
        match http::get(request, &range).await {
            Err(failure) if failure.kind == Kind::Denied && !self.query.is_empty() => {
                Err(failure.hint("if the URL is signed, it may have expired"))
            }
            outcome => outcome.map(|(body, _)| body),
        }
    }

    async fn stat(&self, key: &str) -> Outcome<Stat> {
        http::stat(self.get(key, 0..1).await).await
    }

    fn lists(&self) -> bool {
        false
    }

    async fn page(&self, _: &str, _: bool, _: Option<&str>) -> Outcome<Page> {
        Err(Failure::fatal("a web server does not list its files"))
    }

    fn query(&self) -> &str {
        &self.query
    }
}
