//! The two requests that fetch a file: HEAD for its description, and GET for its content.

use std::time::Duration;

use reqwest::{RequestBuilder, Response, Url};

use super::settings::HubSettings;
use crate::net::{
    RequestFailure, RequestResult, accepted, broken, network, on_quota, retrying, spawn, within,
};

impl HubSettings {
    /// One attempt at `request`, with the token, which a redirect to another host drops. The answer
    /// is returned whatever its status, unless another attempt may give a better one.
    pub async fn send(&self, request: RequestBuilder, limit: Duration) -> RequestResult<Response> {
        let (client, request) = request.build_split();
        let request = request.map_err(broken)?;
        let ask = |token: Option<String>| {
            let copy = request.try_clone().expect("the request has no body");
            let copy = RequestBuilder::from_parts(client.clone(), copy);
            let answer = token.iter().fold(copy, RequestBuilder::bearer_auth).send();
            async move { within(limit, answer).await?.map_err(broken) }
        };
        // The hub counts the requests for files apart from those to its API.
        let kind = if request.url().path().contains("/resolve") { "files" } else { "API" };
        on_quota(&format!("{} {kind}", host(request.url().as_str())), async {
            let token = self.fresh_token(None).await;
            let mut response = ask(token.clone()).await?;
            if response.status() == 401 {
                let renewed = self.fresh_token(token.as_deref()).await;
                if renewed != token {
                    response = ask(renewed).await?;
                }
            }
            let failure = RequestFailure::refusal(response.status(), response.headers(), &[]);
            if failure.is_transient() { Err(failure) } else { Ok(response) }
        })
        .await
    }
}

/// The answer to a HEAD request, whatever its status. A redirect to another host is not followed,
/// since the hub describes a large file on the redirect to its storage.
pub fn head(url: String, settings: &HubSettings) -> RequestResult<Response> {
    let settings = settings.clone();
    run(async move {
        retrying(&host(&url), || async {
            settings.send(network()?.same_host_client.head(&url), settings.head_timeout).await
        })
        .await
    })
}

/// The content of the file at `url`, unless it has over `most_bytes`.
pub fn get(url: String, settings: &HubSettings, most_bytes: usize) -> RequestResult<Vec<u8>> {
    let (timeout, settings) = (settings.read_timeout, settings.clone());
    run(async move {
        retrying(&host(&url), || async {
            let response = settings.send(network()?.client.get(&url), timeout).await?;
            let (mut response, mut bytes) = (accepted(response, timeout).await?, Vec::new());
            while let Some(chunk) = within(timeout, response.chunk()).await?.map_err(broken)? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() > most_bytes {
                    return Err(RequestFailure::fatal(format!("it sends over {most_bytes} bytes")));
                }
            }
            Ok(bytes)
        })
        .await
    })
}

fn run<T: Send + 'static>(
    work: impl Future<Output = RequestResult<T>> + Send + 'static,
) -> RequestResult<T> {
    let outcome = spawn(work).and_then(|pending| pending.wait());
    outcome.unwrap_or_else(|error| Err(RequestFailure::fatal(error.cause())))
}

/// The part of an address that is fit for a message: the rest may hold a password or a signature.
pub fn host(url: &str) -> String {
    Url::parse(url).map_or("the endpoint".into(), |url| url.origin().ascii_serialization())
}
