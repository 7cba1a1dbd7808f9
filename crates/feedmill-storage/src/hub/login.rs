//! Keeps the token of `hf auth login` valid, by the same files and lock as `huggingface_hub`.
//!
//! A login through the browser gives a token that expires. Its refresh token works once, so only
//! the process that holds the lock uses it, and all others find the new token in the file.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use feedmill_core::process::PerProcess;
use serde::Deserialize;

use super::HubSettings;
use crate::ini;
use crate::net::{SILENCE, network, post_form, read_json, renewal_time};

/// How long before its end a token is renewed, as in `huggingface_hub`.
const MARGIN: Duration = Duration::from_secs(24 * 3600);

/// The wait after a failed renewal, while the token still works and once it is refused.
const PAUSE: Duration = Duration::from_secs(300);
const PAUSE_IF_REFUSED: Duration = Duration::from_secs(1);

/// A token that can be renewed.
struct Login {
    name: String,
    refresh_token: String,
    expires: SystemTime,
}

#[derive(Deserialize)]
struct Renewal {
    access_token: String,
    refresh_token: Option<String>,
    expires_in: Option<u64>,
}

fn stored_tokens(token_file: &Path) -> PathBuf {
    token_file.with_file_name("stored_tokens")
}

impl Login {
    fn of(token: &str, token_file: &Path) -> Option<Login> {
        let mut all = ini::parse(&fs::read_to_string(stored_tokens(token_file)).ok()?).into_iter();
        let (name, mut fields) =
            all.find(|(_, fields)| fields.get("hf_token").is_some_and(|it| it == token))?;
        let seconds = Duration::from_secs(fields.get("expires_at")?.parse().ok()?);
        let expires = SystemTime::UNIX_EPOCH.checked_add(seconds)?;
        Some(Login { name, refresh_token: fields.remove("refresh_token")?, expires })
    }

    /// The file's time stands for the token's start, so that all processes agree.
    fn is_due(&self, token_file: &Path) -> bool {
        let issued = fs::metadata(token_file).and_then(|file| file.modified());
        let issued = issued.unwrap_or(SystemTime::UNIX_EPOCH);
        SystemTime::now() >= renewal_time(issued, self.expires, MARGIN)
    }

    fn save(&self, renewal: Renewal, token_file: &Path) -> Option<()> {
        let path = stored_tokens(token_file);
        let mut all = ini::parse(&fs::read_to_string(&path).ok()?);
        let fields = all.get_mut(&self.name)?;
        fields.insert("hf_token".into(), renewal.access_token);
        fields.extend(renewal.refresh_token.map(|token| ("refresh_token".into(), token)));
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
        match renewal.expires_in {
            Some(life) => fields.insert("expires_at".into(), now.saturating_add(life).to_string()),
            None => fields.remove("expires_at"),
        };
        let section = |(name, fields): (&String, &ini::Section)| {
            let lines = fields.iter().map(|(name, value)| format!("{name} = {value}\n"));
            format!("[{name}]\n{}\n", lines.collect::<String>())
        };
        overwrite(&path, &all.iter().map(section).collect::<String>())
    }
}

/// Writes in place, which keeps a secret file's owner, mode and links.
fn overwrite(path: &Path, text: &str) -> Option<()> {
    let mut file = File::options().write(true).open(path).ok()?;
    file.write_all(text.as_bytes()).and_then(|()| file.set_len(text.len() as u64)).ok()
}

impl HubSettings {
    /// The token to send now. It is renewed if it ends soon or has just been `refused`. If that
    /// fails, the old one is tried, and the hub's answer tells the rest.
    pub(super) async fn fresh_token(&self, refused: Option<&str>) -> Option<String> {
        let token = self.token()?;
        let Some(file) = &self.token_file else { return Some(token) };
        let is_refused = refused == Some(&token);
        if !Login::of(&token, file).is_some_and(|login| is_refused || login.is_due(file)) {
            return Some(token);
        }
        let pause = if is_refused { PAUSE_IF_REFUSED } else { PAUSE };
        // A task of its own outlives a request that is called off, which would lose the login.
        _ = tokio::spawn(self.clone().renew_unless_failed(token, pause)).await;
        self.token()
    }

    async fn renew_unless_failed(self, token: String, pause: Duration) {
        static FAILED: PerProcess<tokio::sync::Mutex<Option<(String, Instant)>>> =
            PerProcess::new();
        let mut failed = FAILED.lock().await;
        if !failed.as_ref().is_some_and(|(last, at)| *last == token && at.elapsed() < pause)
            && let Some(file) = &self.token_file
            && self.renew_under_lock(&token, file).await.is_none()
        {
            *failed = Some((token, Instant::now()));
        }
    }

    async fn renew_under_lock(&self, token: &str, token_file: &Path) -> Option<()> {
        // A refresh token is not spent unless its successor can be saved.
        for path in [token_file, &stored_tokens(token_file)] {
            File::options().write(true).open(path).ok()?;
        }
        let path = stored_tokens(token_file).with_extension("lock");
        let (lock, started) =
            (File::options().append(true).create(true).open(path).ok()?, Instant::now());
        // Where the file system has no locks, the renewal goes on without one.
        while let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            if started.elapsed() > SILENCE {
                return None;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let outcome = self.renew(token, token_file).await;
        // A child of `fork` may share the open file, so closing it is not enough.
        _ = lock.unlock();
        outcome
    }

    async fn renew(&self, token: &str, token_file: &Path) -> Option<()> {
        // Another process may have been sooner.
        let Some(login) = Login::of(token, token_file) else { return Some(()) };
        let form = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &login.refresh_token),
            ("client_id", &self.oauth_client),
        ];
        let url = format!("{}/oauth/token", self.endpoint);
        let request = post_form(&network().ok()?.same_host_client, &url, &form);
        let renewal: Renewal = read_json(request).await.ok()?;
        let new_token = renewal.access_token.clone();
        login.save(renewal, token_file)?;
        // The user may have switched to another token meanwhile.
        if self.token()? == token { overwrite(token_file, &new_token) } else { Some(()) }
    }
}
