//! Reads the environment variables of `huggingface_hub`, with its defaults and precedence.

use std::path::{Path, PathBuf};
use std::time::Duration;

/// The application that `hf auth login` gets its tokens for.
const OAUTH_CLIENT: &str = "26be6b09-91c5-47da-9861-d2d2bb7a7e36";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer timeouts mean "never", and would overflow a deadline.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// Where the hub and its cache are. It has no `Debug`, because it holds the token.
#[derive(Clone)]
#[cfg_attr(not(feature = "hub"), allow(dead_code, reason = "most matter only to a download"))]
pub(crate) struct HubSettings {
    pub cache: PathBuf,
    pub offline: bool,
    /// The hub's address, without a final slash.
    pub endpoint: String,
    /// The token that a variable gives.
    pub given_token: Option<String>,
    /// Where the token is otherwise. Another process may put a new one there at any time.
    pub token_file: Option<PathBuf>,
    pub oauth_client: String,
    /// The longest wait for the description of a file.
    pub head_timeout: Duration,
    /// The longest silence during a download.
    pub read_timeout: Duration,
}

impl HubSettings {
    pub fn from_env() -> HubSettings {
        let user_home = std::env::home_dir().unwrap_or_default();
        HubSettings::from_variables(|name| std::env::var(name).ok(), &user_home)
    }

    /// The token as it is now.
    #[cfg(any(feature = "hub", test))]
    pub fn token(&self) -> Option<String> {
        let stored = || std::fs::read_to_string(self.token_file.as_ref()?).ok();
        let token = self.given_token.clone().or_else(stored)?;
        Some(token.trim().to_owned()).filter(|token| !token.is_empty())
    }

    /// An empty variable counts as unset.
    pub fn from_variables(
        lookup: impl Fn(&str) -> Option<String>,
        user_home: &Path,
    ) -> HubSettings {
        let var = |name: &str| lookup(name).filter(|value| !value.trim().is_empty());
        let path = |name: &str| {
            let path = PathBuf::from(var(name)?);
            Some(path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| user_home.join(rest)))
        };
        let is_true = |value: Option<String>| {
            value.is_some_and(|v| matches!(v.to_uppercase().as_str(), "1" | "ON" | "YES" | "TRUE"))
        };
        let timeout = |name: &str| {
            let seconds = var(name).and_then(|v| v.trim().parse().ok()).filter(|&s| s > 0);
            seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs).min(MAX_TIMEOUT)
        };

        let home = path("HF_HOME").unwrap_or_else(|| {
            path("XDG_CACHE_HOME").unwrap_or_else(|| user_home.join(".cache")).join("huggingface")
        });
        let may_send = !is_true(var("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
        let given_token = var("HF_TOKEN").or_else(|| var("HUGGING_FACE_HUB_TOKEN"));
        let token_file = path("HF_TOKEN_PATH").unwrap_or_else(|| home.join("token"));
        let endpoint = var("HF_ENDPOINT");
        let endpoint = endpoint.as_deref().unwrap_or("https://huggingface.co");
        HubSettings {
            cache: path("HF_HUB_CACHE")
                .or_else(|| path("HUGGINGFACE_HUB_CACHE"))
                .unwrap_or_else(|| home.join("hub")),
            offline: is_true(var("HF_HUB_OFFLINE").or_else(|| var("TRANSFORMERS_OFFLINE"))),
            endpoint: endpoint.trim().trim_end_matches('/').to_owned(),
            token_file: (may_send && given_token.is_none()).then_some(token_file),
            given_token: given_token.filter(|_| may_send),
            oauth_client: var("HF_DEVICE_CODE_OAUTH_CLIENT_ID").unwrap_or(OAUTH_CLIENT.into()),
            head_timeout: timeout("HF_HUB_ETAG_TIMEOUT"),
            read_timeout: timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
        }
    }
}
