//! The retry loop: when a request is made again, and when it is given up.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use feedmill_core::process::PerProcess;
use feedmill_core::wording::count;

use super::failure::{FailureKind, RequestFailure, RequestResult};
use super::{lock, network};

/// The variable that sets for how many seconds a request may go on failing.
const PATIENCE_VARIABLE: &str = "FEEDMILL_RETRY_SECONDS";
const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 3 } else { 600 });

/// The patience with a site that has never been reached, where a wrong address is the likely cause.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);

/// The pause after a first failure, which doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// The sites that have been reached, each with the time before which it must not be asked again.
/// A rate limit holds for all requests, not only the one that was told of it.
static REACHED: PerProcess<Mutex<HashMap<String, Instant>>> = PerProcess::new();

/// Makes attempts at one request to `site`, until one succeeds or the request is given up.
pub async fn retrying<T, F>(site: &str, attempt: impl Fn() -> F) -> RequestResult<T>
where
    F: Future<Output = RequestResult<T>>,
{
    let rate_limit = || lock(&REACHED).get(site)?.checked_duration_since(Instant::now());
    let (mut first_failure, mut failures, mut pause) = (None, 0, FIRST_PAUSE);
    loop {
        while let Some(wait) = rate_limit() {
            tokio::time::sleep(wait + jitter(FIRST_PAUSE * 4)).await;
        }
        let permit = network()?.requests.acquire().await;
        let outcome = attempt().await;
        drop(permit);
        if !outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unreachable) {
            lock(&REACHED).entry(site.into()).or_insert_with(Instant::now);
        }
        let failure = match outcome {
            Err(failure) if failure.is_transient() => failure,
            done => return done,
        };
        failures += 1;
        let spent = first_failure.get_or_insert_with(Instant::now).elapsed();
        let is_reached = lock(&REACHED).contains_key(site);
        let patience = if is_reached { patience()? } else { patience()?.min(FIRST_PATIENCE) };
        let retry_after = match failure.kind {
            FailureKind::Transient(retry_after) => retry_after,
            _ => None,
        };
        if spent + retry_after.unwrap_or_default() >= patience {
            return Err(given_up(failure, failures, spent));
        }
        if let Some(wait) = retry_after
            && let Some(until) = lock(&REACHED).get_mut(site)
        {
            *until = (*until).max(Instant::now() + wait);
        }
        tokio::time::sleep((pause / 2 + jitter(pause / 2)).min(patience - spent)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn given_up(mut failure: RequestFailure, attempts: u64, spent: Duration) -> RequestFailure {
    let attempts = count(attempts, "attempt");
    failure.cause += &format!("; given up after {attempts} in {:.0} s", spent.as_secs_f64());
    match failure.kind {
        FailureKind::Unreachable => failure.hint("check the address, and any endpoint or proxy"),
        _ => failure.hint(format!("`{PATIENCE_VARIABLE}` sets how long to keep trying")),
    }
}

fn patience() -> RequestResult<Duration> {
    let Ok(text) = std::env::var(PATIENCE_VARIABLE) else { return Ok(PATIENCE) };
    let seconds = text.trim().parse().ok().and_then(|n| Duration::try_from_secs_f64(n).ok());
    let invalid = || format!("`{PATIENCE_VARIABLE}` is no number of seconds");
    seconds.ok_or_else(|| RequestFailure::fatal(invalid()))
}

/// A random time up to `most`, so that ranks which failed together do not come back together.
fn jitter(most: Duration) -> Duration {
    most * (RandomState::new().hash_one(std::process::id()) % 1024) as u32 / 1024
}
