//! Keeps credentials that expire, and fetches new ones before they do.

use std::fmt;
use std::io::{self, Read};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use object_store::CredentialProvider;

use super::Provider;
use crate::net::{RequestFailure, RequestResult, renewal_time};

/// How long before their end credentials are renewed, as in botocore.
const MARGIN: Duration = Duration::from_secs(900);

/// Credentials that state no end are fetched again after this long.
const UNSTATED_LIFE: Duration = Duration::from_secs(240);

/// The pause after a failed renewal, while the old credentials last.
const PAUSE: Duration = Duration::from_secs(30);

/// An issuer that keeps giving credentials at their end is not asked more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// Credentials, and their end if it is stated.
pub type Lease<T> = (T, Option<SystemTime>);

/// A file, a command or a service that gives credentials.
#[async_trait]
pub trait Issuer: Send + Sync + 'static {
    type Credential: Send + Sync;

    async fn issue(&self) -> RequestResult<Lease<Self::Credential>>;
}

/// The credentials of `issuer`, kept fresh.
pub fn renewed<I: Issuer>(issuer: I) -> Provider<I::Credential> {
    Arc::new(Renewed { issuer, held: tokio::sync::Mutex::new(None) })
}

struct Renewed<I: Issuer> {
    issuer: I,
    held: tokio::sync::Mutex<Option<Held<I::Credential>>>,
}

struct Held<T> {
    credential: Arc<T>,
    expires: Option<SystemTime>,
    due: SystemTime,
}

impl<I: Issuer> fmt::Debug for Renewed<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("credentials")
    }
}

#[async_trait]
impl<I: Issuer> CredentialProvider for Renewed<I> {
    type Credential = I::Credential;

    async fn get_credential(&self) -> object_store::Result<Arc<I::Credential>> {
        let mut held = self.held.lock().await;
        if let Some(held) = held.as_ref().filter(|held| SystemTime::now() < held.due) {
            return Ok(Arc::clone(&held.credential));
        }
        let (issued, now) = (self.issuer.issue().await, SystemTime::now());
        let due =
            |end: Option<_>| end.map_or(now + UNSTATED_LIFE, |end| renewal_time(now, end, MARGIN));
        let (credential, expires, due) = match (issued, held.take()) {
            (Ok((credential, expires)), _) => (Arc::new(credential), expires, due(expires)),
            (Err(_), Some(old)) if old.expires.is_none_or(|end| now < end) => {
                (old.credential, old.expires, due(old.expires).min(now + PAUSE))
            }
            (Err(failure), _) => {
                return Err(object_store::Error::Generic { store: "", source: failure.into() });
            }
        };
        let due = due.max(now + SHORTEST_PAUSE);
        Ok(Arc::clone(&held.insert(Held { credential, expires, due }).credential))
    }
}

/// A time such as `2026-12-01T00:00:00Z`.
pub fn parse_time(text: &str) -> Option<SystemTime> {
    chrono::DateTime::parse_from_rfc3339(text).ok().map(SystemTime::from)
}

/// What `command` prints. A failure starts with `what`, and quotes nothing, which may hold keys.
pub async fn output_of(command: Command, what: &str) -> RequestResult<Vec<u8>> {
    let how = match run(command).await {
        Ok((status, printed)) if status.success() => return Ok(printed),
        Ok((status, _)) => format!("ended with {status}"),
        Err(error) => format!("cannot be run: {error}"),
    };
    Err(RequestFailure::fatal(format!("{what} {how}")))
}

/// A command that is killed when its request is given up or called off.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Tokio's own processes would take over the program's handler of `SIGCHLD`.
async fn run(mut command: Command) -> io::Result<(ExitStatus, Vec<u8>)> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut running = Running(command.spawn()?);
    let mut pipe = running.0.stdout.take().expect("its output is piped");
    let read = tokio::task::spawn_blocking(move || {
        let mut printed = Vec::new();
        pipe.read_to_end(&mut printed).map(|_| printed)
    });
    let printed = read.await??;
    loop {
        match running.0.try_wait()? {
            Some(status) => return Ok((status, printed)),
            None => tokio::time::sleep(Duration::from_millis(2)).await,
        }
    }
}
