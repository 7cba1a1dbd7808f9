//! The retry loop: when a request is made again, and when it is given up.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use feedmill_core::process::PerProcess;
use feedmill_core::wording::count;

use super::failure::{FailureKind, RequestFailure, RequestResult};
use super::{lock, network};
use crate::notice::REPORTER;

/// The variable that sets for how many seconds a request may go on failing.
const PATIENCE_VARIABLE: &str = "FEEDMILL_RETRY_SECONDS";
const PATIENCE: Duration = Duration::from_secs(if cfg!(test) { 3 } else { 600 });

/// The patience with a site that has never been reached, where a wrong address is the likely cause.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);

/// A rate limit that lasts longer than this, and than the patience, is not waited out.
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(3600);

/// The pause after a first failure, which doubles up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// The user is told of a wait of this length, but of the same cause only once in the interval.
const LONG_WAIT: Duration = Duration::from_secs(10);
const NOTICE_INTERVAL: Duration = Duration::from_secs(60);

/// The sites that have been reached and the spent quotas, each with the time before which it must
/// not be asked again. A rate limit holds for all requests, not only the one that was told of it.
static REACHED: PerProcess<Mutex<HashMap<String, Instant>>> = PerProcess::new();

fn time_held(scope: &str) -> Option<Duration> {
    lock(&REACHED).get(scope)?.checked_duration_since(Instant::now())
}

fn hold(scope: &str, wait: Duration) {
    let end = Instant::now() + wait;
    lock(&REACHED).entry(scope.into()).and_modify(|held| *held = end.max(*held)).or_insert(end);
}

/// Makes attempts at one request to `site`, until one succeeds or the request is given up.
/// Waiting out a rate limit is no failure, so it takes none of the patience.
pub async fn retrying<T, F>(site: &str, attempt: impl Fn() -> F) -> RequestResult<T>
where
    F: Future<Output = RequestResult<T>>,
{
    let (mut first_failure, mut failures, mut pause) = (None, 0, FIRST_PAUSE);
    loop {
        while let Some(wait) = time_held(site) {
            tokio::time::sleep(wait + jitter(FIRST_PAUSE * 4)).await;
        }
        let permit = network()?.requests.acquire().await;
        let outcome = attempt().await;
        drop(permit);
        if !outcome.as_ref().is_err_and(|failure| failure.kind == FailureKind::Unreachable) {
            hold(site, Duration::ZERO);
        }
        let failure = match outcome {
            Err(failure) if failure.is_transient() => failure,
            done => return done,
        };
        if let FailureKind::RateLimited(wait) = failure.kind {
            wait_out(site, failure, wait).await?;
            (first_failure, failures, pause) = (None, 0, FIRST_PAUSE);
            continue;
        }
        failures += 1;
        let spent = first_failure.get_or_insert_with(Instant::now).elapsed();
        let is_reached = lock(&REACHED).contains_key(site);
        let patience = if is_reached { patience()? } else { patience()?.min(FIRST_PATIENCE) };
        let retry_after = match failure.kind {
            FailureKind::Transient(retry_after) => retry_after,
            _ => None,
        };
        let wait = spent + retry_after.unwrap_or_default();
        if wait >= patience {
            return Err(given_up(failure, failures, spent));
        } else if wait >= LONG_WAIT {
            tell(site, &failure, "trying again for up to", patience - spent);
        }
        if let Some(wait) = retry_after {
            hold(site, wait);
        }
        tokio::time::sleep((pause / 2 + jitter(pause / 2)).min(patience - spent)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

async fn wait_out(site: &str, mut failure: RequestFailure, wait: Duration) -> RequestResult<()> {
    if wait > LONGEST_RATE_LIMIT.max(patience()?) {
        failure.cause += &format!(", and asks for a wait of {} s", wait.as_secs());
        return Err(failure.hint(format!("a longer `{PATIENCE_VARIABLE}` waits for that long")));
    } else if wait >= LONG_WAIT {
        tell(site, &failure, "waiting for", wait);
    }
    if !failure.is_of_quota {
        hold(site, wait);
    }
    tokio::time::sleep(wait + jitter(FIRST_PAUSE * 4)).await;
    Ok(())
}

/// Makes a `request` that counts against a `quota`. A rate limit then holds back all requests of
/// that quota, whatever their site, and no others.
pub async fn on_quota<T>(
    quota: &str,
    request: impl Future<Output = RequestResult<T>>,
) -> RequestResult<T> {
    let wait = match time_held(quota) {
        Some(wait) => wait,
        None => match request.await {
            Err(RequestFailure { kind: FailureKind::RateLimited(wait), .. }) => wait,
            outcome => return outcome,
        },
    };
    if wait <= LONGEST_RATE_LIMIT {
        hold(quota, wait);
    }
    let failure = RequestFailure::new(FailureKind::RateLimited(wait), "the rate limit is reached");
    Err(RequestFailure { is_of_quota: true, ..failure })
}

fn tell(site: &str, failure: &RequestFailure, doing: &str, time: Duration) {
    static TOLD: PerProcess<Mutex<HashMap<String, Instant>>> = PerProcess::new();
    let mut told = lock(&TOLD);
    told.retain(|_, at| at.elapsed() < NOTICE_INTERVAL);
    if told.contains_key(&failure.cause) {
        return;
    }
    told.insert(failure.cause.clone(), Instant::now());
    let help = failure.help.as_ref().map_or(String::new(), |help| format!("\nhelp: {help}"));
    let line = format!("{site}: {}; {doing} {:.0} s{help}", failure.cause, time.as_secs_f64());
    tokio::task::spawn_blocking(move || match REPORTER.get() {
        Some(report) => report(&line),
        None => _ = writeln!(std::io::stderr(), "{line}"),
    });
}

fn given_up(mut failure: RequestFailure, attempts: u64, spent: Duration) -> RequestFailure {
    let attempts = count(attempts, "attempt");
    failure.cause += &format!("; given up after {attempts} in {:.0} s", spent.as_secs_f64());
    match failure.kind {
        _ if failure.help.is_some() => failure,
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
