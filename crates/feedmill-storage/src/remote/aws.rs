//! The profiles in `~/.aws/credentials` and `~/.aws/config`, which `object_store` does not read.
//!
//! A profile that assumes a role or signs on is left to the `aws` command, which knows them all.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;

use super::clouds::Variables;
use crate::expand_home;
use crate::net::{RequestFailure, RequestResult};

/// Keys are fetched again after this long, since a run outlasts a session's. Their makers renew
/// them ten minutes or more before they expire.
const RENEWAL: Duration = Duration::from_secs(240);

/// Settings that only the `aws` command can turn into keys.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

#[derive(Clone)]
pub struct AwsProfile {
    name: String,
    /// Whether `AWS_PROFILE` asks for this profile.
    pub is_named: bool,
    files: [PathBuf; 2],
    settings: BTreeMap<String, String>,
}

impl AwsProfile {
    /// The profile that the variables choose, unless that is a default one which does not exist.
    pub fn find(variables: &Variables) -> RequestResult<Option<AwsProfile>> {
        let file = |name, default| expand_home(variables.get(name).unwrap_or(default)).into();
        let named = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE"));
        let mut profile = AwsProfile {
            name: named.unwrap_or("default").into(),
            is_named: named.is_some(),
            files: [
                file("AWS_CONFIG_FILE", "~/.aws/config"),
                file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
            ],
            settings: BTreeMap::new(),
        };
        if profile.read() {
            return Ok(Some(profile));
        }
        let Some(name) = named else { return Ok(None) };
        let [config, keys] = profile.files.map(|file| file.display().to_string());
        Err(RequestFailure::fatal(format!("there is no profile `{name}` in {keys} or {config}")))
    }

    /// Reads the profile's settings from the files. Returns whether they have the profile.
    fn read(&mut self) -> bool {
        let mut found = false;
        for text in self.files.iter().filter_map(|file| std::fs::read_to_string(file).ok()) {
            let mut inside = false;
            for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
                if let Some((section, _)) = line.strip_prefix('[').and_then(|l| l.split_once(']')) {
                    inside =
                        section.strip_prefix("profile ").unwrap_or(section).trim() == self.name;
                    found |= inside;
                } else if let (true, Some((name, value))) = (inside, line.split_once('=')) {
                    self.settings.insert(name.trim().to_lowercase(), value.trim().into());
                }
            }
        }
        found
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn has_credentials(&self) -> bool {
        let mut names = INDIRECT.iter().chain(&["aws_access_key_id", "credential_process"]);
        names.any(|name| self.get(name).is_some())
    }

    pub fn into_keys(self) -> AwsKeys {
        AwsKeys { profile: self, held: tokio::sync::Mutex::new(None) }
    }

    /// The keys as they are now. What a command prints is never quoted, since it may hold them.
    fn keys(mut self) -> Result<AwsCredential, String> {
        self.read();
        let is_indirect = INDIRECT.iter().any(|name| self.get(name).is_some());
        let fixed = self.get("aws_access_key_id").zip(self.get("aws_secret_access_key"));
        let (program, args) = match (fixed, self.get("credential_process")) {
            _ if is_indirect => {
                ("aws", vec!["configure", "export-credentials", "--profile", &self.name])
            }
            (Some((id, secret)), _) => {
                let token = self.get("aws_session_token").map(String::from);
                return Ok(AwsCredential { key_id: id.into(), secret_key: secret.into(), token });
            }
            (None, Some(line)) => ("sh", vec!["-c", line]),
            (None, None) => return Err(format!("the profile `{}` has no secret key", self.name)),
        };
        let what = match is_indirect {
            true => "`aws configure export-credentials`",
            false => "its `credential_process`",
        };
        let failed =
            |how: String| format!("the profile `{}` gives no keys: {what} {how}", self.name);
        let output = Command::new(program).args(args).stdin(Stdio::null()).output();
        let output = output.map_err(|error| failed(format!("cannot be run: {error}")))?;
        if !output.status.success() {
            return Err(failed(format!("ended with {}", output.status)));
        }
        let PrintedKeys { key_id, secret_key, token } = serde_json::from_slice(&output.stdout)
            .map_err(|_| failed("printed something else".into()))?;
        Ok(AwsCredential { key_id, secret_key, token })
    }
}

#[derive(Deserialize)]
struct PrintedKeys {
    #[serde(rename = "AccessKeyId")]
    key_id: String,
    #[serde(rename = "SecretAccessKey")]
    secret_key: String,
    #[serde(rename = "SessionToken")]
    token: Option<String>,
}

/// A profile's keys, kept fresh.
pub struct AwsKeys {
    profile: AwsProfile,
    held: tokio::sync::Mutex<Option<(Instant, Arc<AwsCredential>)>>,
}

impl std::fmt::Debug for AwsKeys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the keys of `{}`", self.profile.name)
    }
}

#[async_trait]
impl CredentialProvider for AwsKeys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut held = self.held.lock().await;
        if let Some((_, keys)) = held.as_ref().filter(|(since, _)| since.elapsed() < RENEWAL) {
            return Ok(Arc::clone(keys));
        }
        let profile = self.profile.clone();
        let keys = match (tokio::task::spawn_blocking(|| profile.keys()).await?, held.take()) {
            (Ok(keys), _) => Arc::new(keys),
            // The old keys may well last until the next try.
            (Err(_), Some((_, old))) => old,
            (Err(cause), None) => {
                return Err(object_store::Error::Generic { store: "S3", source: cause.into() });
            }
        };
        Ok(Arc::clone(&held.insert((Instant::now(), keys)).1))
    }
}
