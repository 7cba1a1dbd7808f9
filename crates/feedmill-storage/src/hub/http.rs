//! The two requests that fetch a file: HEAD for its description, and GET for its content.

use reqwest::{RequestBuilder, Response, Url};

use super::settings::HubSettings;
use crate::net::{RequestFailure, RequestResult, broken, network, retrying, send, spawn, within};

impl HubSettings {
    /// Adds the token to `request`. A redirect to another host drops it.
    pub fn authorize(&self, request: RequestBuilder) -> RequestBuilder {
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }
}

/// The answer to a HEAD request, whatever its status. A redirect to another host is not followed,
/// since the hub describes a large file on the redirect to its storage.
pub fn head(url: String, settings: &HubSettings) -> RequestResult<Response> {
    let settings = settings.clone();
    run(async move {
        retrying(&host(&url), || async {
            let request = settings.authorize(network()?.same_host_client.head(&url));
            let response = within(settings.head_timeout, request.send()).await?.map_err(broken)?;
            let failure = RequestFailure::refusal(response.status(), response.headers(), &[]);
            if failure.is_transient() { Err(failure) } else { Ok(response) }
        })
        .await
    })
}

/// The content of the file at `url`, unless it has over `most_bytes`.
pub fn get(url: String, settings: &HubSettings, most_bytes: usize) -> RequestResult<Vec<u8>> {
    let (timeout, settings) = (settings.read_timeout, settings.clone());
    run(async move {
        retrying(&host(&url), || async {
            let request = settings.authorize(network()?.client.get(&url));
            let (mut response, mut bytes) = (send(request, timeout).await?, Vec::new());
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
