//! Files of a model on the Hugging Face hub, through the cache that `huggingface_hub` keeps.
//!
//! The cache comes first. Once it ties a revision to a commit, that commit is used and the hub is
//! not asked whether the revision has moved: start-up needs no network, and a run does not change
//! because a model did. To follow a branch again, delete its file under the model's `refs/` folder.

pub mod assets;
mod cache;
#[cfg(feature = "hub")]
mod download;
mod error;
#[cfg(feature = "hub")]
pub(crate) mod http;
mod name;
pub(crate) mod settings;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use cache::Cache;
pub use error::HubError;
use error::Kind;
use name::Name;
use settings::Settings;

/// One model at one commit.
pub struct Repo {
    name: Name,
    settings: Settings,
    cache: Cache,
    /// Fixed by the cache or by the hub's first answer, so that all files belong together.
    commit: OnceLock<String>,
    /// Held while asking the hub, so that two threads cannot settle on different commits.
    fetching: Mutex<()>,
    #[cfg(feature = "hub")]
    client: OnceLock<http::Client>,
}

impl Repo {
    /// Names a model as `owner/name` or `name`, with an optional `@revision`. Makes no request.
    ///
    /// The cache folder, token, endpoint, offline mode and timeouts come from the environment
    /// variables that `huggingface_hub` reads.
    ///
    /// # Errors
    ///
    /// If `name` is not a valid hub name.
    pub fn open(name: &str) -> Result<Repo, HubError> {
        Repo::with_settings(name, Settings::from_env())
    }

    fn with_settings(name: &str, settings: Settings) -> Result<Repo, HubError> {
        let name = Name::parse(name)?;
        let cache = Cache::new(&settings.cache, &name);
        Ok(Repo {
            commit: cache.commit(&name.revision).map_or_else(OnceLock::new, OnceLock::from),
            name,
            settings,
            cache,
            fetching: Mutex::new(()),
            #[cfg(feature = "hub")]
            client: OnceLock::new(),
        })
    }

    /// The local path of one of the model's files, downloaded if need be, or `None` if the model
    /// has no such file. Offline, a file that a cached model lacks counts as not existing.
    ///
    /// # Errors
    ///
    /// If the model is unknown, gated or private, or if neither the cache nor the hub can answer.
    pub fn file(&self, filename: &str) -> Result<Option<PathBuf>, HubError> {
        if !name::is_relative_path(filename) {
            return Err(self.error(Kind::BadFilename(filename.to_owned())));
        }
        let _fetching = self.fetching.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(path) = self.cached(filename) {
            return Ok(Some(path));
        }
        let commit = self.commit.get();
        if commit.is_some_and(|commit| self.cache.is_missing(commit, filename)) {
            return Ok(None);
        }
        #[cfg(feature = "hub")]
        if !self.settings.offline {
            return self.download(filename).map_err(|kind| self.error(kind));
        }
        if commit.is_some_and(|commit| self.cache.has_snapshot(commit)) {
            return Ok(None);
        }
        let cache = self.settings.cache.clone();
        Err(self.error(if cfg!(feature = "hub") && self.settings.offline {
            Kind::Offline(cache)
        } else {
            Kind::NoClient(cache)
        }))
    }

    /// The local path of a file that is already in the cache. Makes no request.
    pub fn cached(&self, filename: &str) -> Option<PathBuf> {
        let commit = self.commit.get().filter(|_| name::is_relative_path(filename))?;
        self.cache.file(commit, filename)
    }

    fn error(&self, kind: Kind) -> HubError {
        HubError::new(self.name.to_string(), kind).among(&cache::models(&self.settings.cache))
    }
}

/// Written out so that the settings, which hold the token, are never printed.
impl std::fmt::Debug for Repo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Repo")
            .field("name", &self.name)
            .field("commit", &self.commit.get())
            .finish_non_exhaustive()
    }
}
