//! Files of a model on the Hugging Face hub, through the cache that `huggingface_hub` keeps.
//!
//! The cache comes first. Once it ties a revision to a commit, that commit is used and the hub is
//! not asked whether the revision has moved: start-up needs no network, and a run does not change
//! because a model did. To follow a branch again, delete its file under the model's `refs/` folder.

pub mod assets;
mod cache;
#[cfg(feature = "hub")]
mod download;
#[cfg(feature = "hub")]
mod http;
#[cfg(feature = "hub")]
mod login;
mod name;
mod settings;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use cache::ModelCache;
use feedmill_core::wording::nearest;
use feedmill_core::{Error, Result};
use name::RepoName;
#[cfg(feature = "hub")]
pub(crate) use name::{escape, escape_path};
pub(crate) use settings::HubSettings;

/// What to do once the hub has answered 402.
#[cfg(feature = "hub")]
pub(crate) const OVER_ALLOWANCE: &str = "the account has used up its allowance of downloads from \
    the hub: raise it on the account's billing page, or use a copy of the files";

/// Whether `HF_HUB_OFFLINE` or `TRANSFORMERS_OFFLINE` forbids the download of a model or vocabulary.
pub fn is_offline() -> bool {
    HubSettings::from_env().offline
}

/// One model at one commit.
pub struct Repo {
    name: RepoName,
    settings: HubSettings,
    cache: ModelCache,
    /// The commit is fixed by the cache or by the hub's first answer, so that all files match.
    commit: OnceLock<String>,
    /// A lock held during a request, so that two threads cannot settle on different commits.
    fetching: Mutex<()>,
}

impl Repo {
    /// Names a model as `owner/name` or `name`, with an optional `@revision`. Makes no request.
    ///
    /// The cache folder, token, endpoint, offline mode and timeouts come from the environment
    /// variables that `huggingface_hub` reads.
    ///
    /// # Errors
    /// If `name` is not a valid hub name.
    pub fn open(name: &str) -> Result<Repo> {
        Repo::with_settings(name, HubSettings::from_env())
    }

    fn with_settings(name: &str, settings: HubSettings) -> Result<Repo> {
        let name = RepoName::parse(name).map_err(|error| cannot_load(name, error))?;
        let cache = ModelCache::new(&settings.cache, &name);
        let commit = cache.commit(&name.revision).map_or_else(OnceLock::new, OnceLock::from);
        Ok(Repo { name, settings, cache, commit, fetching: Mutex::new(()) })
    }

    /// The local path of one of the model's files, downloaded if need be, or `None` if the model
    /// has no such file. Offline, a file that a cached model lacks counts as not existing.
    ///
    /// # Errors
    /// If the model is unknown, gated or private, or if neither the cache nor the hub can answer.
    pub fn file(&self, filename: &str) -> Result<Option<PathBuf>> {
        self.find(filename).map_err(|error| cannot_load(&self.name, error))
    }

    fn find(&self, filename: &str) -> Result<Option<PathBuf>> {
        if !name::is_relative_path(filename) {
            return Err(Error::recipe(format!("`{filename}` is not a valid file name")));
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
            return self.download(filename);
        }
        if commit.is_some_and(|commit| self.cache.has_snapshot(commit)) {
            return Ok(None);
        }
        let (why, remedy) = match cfg!(feature = "hub") {
            true => (
                "offline mode is on",
                "run once with HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE unset",
            ),
            false => ("this build lacks the `hub` feature", "fetch it with `hf download`"),
        };
        let cause =
            format!("{why}, and it is not in the cache at {}", self.settings.cache.display());
        let remedy = format!("{remedy}, or give the path of the model's folder");
        Err(self.suggesting(cause, &remedy, &[]))
    }

    /// The local path of a file that is already in the cache. Makes no request.
    pub fn cached(&self, filename: &str) -> Option<PathBuf> {
        let commit = self.commit.get().filter(|_| name::is_relative_path(filename))?;
        self.cache.file(commit, filename)
    }

    /// An error whose help suggests a similar name, from the cached models and the `others`.
    fn suggesting(&self, cause: impl Into<String>, remedy: &str, others: &[&str]) -> Error {
        let cached = cache::models(&self.settings.cache);
        let known = cached.iter().map(String::as_str).chain(others.iter().copied());
        let near = nearest(&self.name.id, known).filter(|&near| near != self.name.id);
        let suggestion = near.map(|near| format!("did you mean `{near}`? If not, "));
        Error::recipe(cause).with_help(suggestion.unwrap_or_default() + remedy)
    }
}

fn cannot_load(model: impl std::fmt::Display, error: Error) -> Error {
    error.within(format_args!("cannot load the model `{model}`"))
}
