//! When a request is made again, and when it is given up.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::failure::{Failure, Kind, Outcome};
use super::runtime::{Shared, lock, shared};

/// The variable that sets for how many seconds a request may go on failing.
const PATIENCE_VARIABLE: &str = "FEEDMILL_RETRY_SECONDS";
const PATIENCE: Duration = Duration::from_secs(600);

/// For a site that has never been reached, where a wrong address is the likely cause.
const FIRST_PATIENCE: Duration = Duration::from_secs(5);

/// The pause after a first failure, and the longest that it doubles to.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(15)];

/// What the requests to one site know of it.
#[derive(Default)]
pub struct Pace {
    reached: AtomicBool,
    /// A rate limit holds for all requests, not only the one that was told of it.
    quiet_until: Mutex<Option<Instant>>,
}

/// The tries at one request.
pub struct Attempts {
    shared: &'static Shared,
    pace: Arc<Pace>,
    /// When the request first failed since it last got any further, and how often.
    failing: Option<(Instant, u32)>,
}

impl Attempts {
    pub fn new(site: &str) -> Outcome<Attempts> {
        let shared = shared()?;
        let pace = Arc::clone(lock(&shared.paces).entry(site.into()).or_default());
        Ok(Attempts { shared, pace, failing: None })
    }

    /// Makes one attempt, as soon as the site and the process have room for it.
    pub async fn make<T>(&self, attempt: impl Future<Output = Outcome<T>>) -> Outcome<T> {
        while let Some(quiet) = self.quiet() {
            tokio::time::sleep(quiet + jitter(PAUSES[0] * 4)).await;
        }
        let _room = self.shared.requests.acquire().await;
        let outcome = attempt.await;
        if !outcome.as_ref().is_err_and(|failure| failure.kind == Kind::Unreachable) {
            self.pace.reached.store(true, Relaxed);
        }
        outcome
    }

    fn quiet(&self) -> Option<Duration> {
        lock(&self.pace.quiet_until).and_then(|until| until.checked_duration_since(Instant::now()))
    }

    /// Notes that the last attempt got further, though it failed.
    pub fn advanced(&mut self) {
        self.failing = None;
    }

    /// Waits until the next attempt is due, or gives the request up.
    pub async fn recover(&mut self, mut failure: Failure) -> Outcome<()> {
        let (patience, asked) = match failure.kind {
            Kind::Unreachable if !self.pace.reached.load(Relaxed) => {
                (patience()?.min(FIRST_PATIENCE), None)
            }
            Kind::Unreachable => (patience()?, None),
            Kind::Passing(asked) => (patience()?, asked),
            _ => return Err(failure),
        };
        let (since, failures) = self.failing.get_or_insert((Instant::now(), 0));
        let (spent, most) =
            (since.elapsed(), PAUSES[1].min(PAUSES[0] * (1 << (*failures).min(16))));
        *failures += 1;
        if spent + asked.unwrap_or_default() >= patience {
            let tries = feedmill_core::wording::count((*failures).into(), "attempt");
            failure.cause += &format!("; given up after {tries} in {:.0} s", spent.as_secs_f64());
            return Err(match failure.kind {
                Kind::Unreachable => failure.hint("check the address, and any endpoint or proxy"),
                _ => failure.hint(format!("`{PATIENCE_VARIABLE}` sets how long to keep trying")),
            });
        }
        if let Some(asked) = asked {
            let mut until = lock(&self.pace.quiet_until);
            *until = (*until).max(Some(Instant::now() + asked));
        }
        tokio::time::sleep((most / 2 + jitter(most / 2)).min(patience - spent)).await;
        Ok(())
    }
}

fn patience() -> Outcome<Duration> {
    let Ok(text) = std::env::var(PATIENCE_VARIABLE) else { return Ok(PATIENCE) };
    let seconds = text.trim().parse().ok().and_then(|n| Duration::try_from_secs_f64(n).ok());
    seconds.ok_or_else(|| Failure::fatal(format!("`{PATIENCE_VARIABLE}` is no number of seconds")))
}

/// Up to `most`, so that ranks which failed together do not come back together.
fn jitter(most: Duration) -> Duration {
    most * (RandomState::new().hash_one(std::process::id()) % 1024) as u32 / 1024
}
