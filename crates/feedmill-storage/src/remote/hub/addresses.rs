//! Where the hub keeps each file, which is asked once for each life of that address.
//!
//! The hub counts the requests to `/resolve/`, and its storage counts none. The address that it
//! redirects to is signed for an hour, and for the request's `Range` if there is one. So no range
//! is named until the address is known.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use feedmill_core::process::PerProcess;
use reqwest::{Response, Url};

use crate::hub::HubSettings;
use crate::net::{
    FailureKind, RequestFailure, RequestResult, SILENCE, accepted, header, lock, network, send,
    within,
};
use crate::remote::RangeBody;
use crate::remote::web::{range_body, with_range};

/// At least so many files' addresses are remembered, and at most twice as many.
const REMEMBERED: usize = 25_000;

/// A file that the hub serves itself is taken from its start if the range is at most this far in.
const MOST_SKIPPED: u64 = 1 << 20;

struct Address {
    url: Url,
    /// Whether the hub serves the file itself, and so wants the token.
    is_on_hub: bool,
}

/// A file's address. It is locked while the hub is asked, so that many ranges share one request.
type Slot = tokio::sync::Mutex<Option<Arc<Address>>>;

#[derive(Default)]
struct Slots {
    recent: HashMap<String, Arc<Slot>>,
    older: HashMap<String, Arc<Slot>>,
}

fn slot(url: &str) -> Arc<Slot> {
    static SLOTS: PerProcess<Mutex<Slots>> = PerProcess::new();
    let Slots { recent, older } = &mut *lock(&SLOTS);
    if recent.len() >= REMEMBERED {
        *older = std::mem::take(recent);
    }
    Arc::clone(recent.entry(url.into()).or_insert_with(|| older.remove(url).unwrap_or_default()))
}

/// Starts to download `range` of the file that the hub resolves at `url`.
pub async fn get(hub: &HubSettings, url: &str, range: &Range<u64>) -> RequestResult<RangeBody> {
    let (slot, mut is_last_try) = (slot(url), false);
    loop {
        let mut held = within(SILENCE * 2, slot.lock()).await?;
        let address = match &*held {
            Some(address) => Arc::clone(address),
            None => {
                let (address, content) = resolve(hub, url).await?;
                let address = Arc::clone(held.insert(Arc::new(address)));
                let is_near = |size| range.start == 0 || size <= MOST_SKIPPED;
                if let Some(content) = content.filter(|it| it.content_length().is_some_and(is_near))
                {
                    return range_body(content);
                }
                is_last_try = true;
                address
            }
        };
        drop(held);
        let failure = match fetch(hub, &address, range).await {
            Ok(response) => return range_body(response),
            Err(failure) => failure,
        };
        if matches!(failure.kind, FailureKind::Transient(_) | FailureKind::RateLimited(_)) {
            return Err(failure);
        }
        slot.lock().await.take_if(|current| Arc::ptr_eq(current, &address));
        if !std::mem::replace(&mut is_last_try, true) {
            continue;
        } else if failure.kind == FailureKind::Denied && !address.is_on_hub {
            let host = address.url.host_str().unwrap_or_default();
            let help = format!("the hub keeps the file at {host}: check that no proxy bars it");
            return Err(RequestFailure::transient(failure.cause).hint(help));
        }
        return Err(failure);
    }
}

/// The address of a file, and the answer with its content if the hub serves it itself.
async fn resolve(hub: &HubSettings, url: &str) -> RequestResult<(Address, Option<Response>)> {
    let response = hub.send(network()?.same_host_client.get(url), SILENCE).await?;
    let (from, location) = (response.url().clone(), header(response.headers(), "location"));
    let is_safe = |to: &Url| to.scheme() == "https" || from.scheme() != "https";
    match location.and_then(|location| from.join(location).ok()).filter(is_safe) {
        Some(url) if response.status().is_redirection() => {
            Ok((Address { url, is_on_hub: false }, None))
        }
        _ => Ok((Address { url: from, is_on_hub: true }, Some(accepted(response, SILENCE).await?))),
    }
}

async fn fetch(
    hub: &HubSettings,
    address: &Address,
    range: &Range<u64>,
) -> RequestResult<Response> {
    let request = with_range(network()?.client.get(address.url.clone()), range);
    match address.is_on_hub {
        true => accepted(hub.send(request, SILENCE).await?, SILENCE).await,
        false => send(request, SILENCE).await,
    }
}
