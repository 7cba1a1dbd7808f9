//! Files that Feedmill names but does not ship. Each downloads once from its publisher.
//!
//! The folders in `FEEDMILL_ASSETS` are searched first, then the cache. A download is checked before
//! it enters the cache, and enters it in one step, so processes need no lock.

use std::env::split_paths;
use std::path::{Path, PathBuf};

use feedmill_core::{Error, Result};
use sha2::{Digest, Sha256};

use crate::expand_home;

/// A published file.
pub struct Asset<'a> {
    /// The file's name in a folder of assets, and in the cache.
    pub file: &'a str,
    /// The publisher's scheme and host.
    pub site: &'a str,
    /// The rest of the file's address, without a first slash.
    pub path: &'a str,
    /// What a user who gets it by other means must save, in words that fit after "save".
    pub content: &'a str,
    /// Turns a download into the file's content, or says what is wrong with it.
    pub prepare: &'a dyn Fn(Vec<u8>) -> Result<Vec<u8>, String>,
    /// The SHA-256 of that content, in hexadecimal, if it is known.
    pub sha256: Option<&'a str>,
}

/// The value of an environment variable, unless it is blank.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// The folder that downloads are kept in.
fn cache_folder() -> PathBuf {
    let base = || expand_home(variable("XDG_CACHE_HOME").as_deref().unwrap_or("~/.cache"));
    let own = variable("FEEDMILL_CACHE").map(|path| PathBuf::from(expand_home(&path)));
    own.unwrap_or_else(|| Path::new(&base()).join("feedmill")).join("assets")
}

impl Asset<'_> {
    /// Where the file is, and its content.
    ///
    /// # Errors
    /// The file is in no folder of assets and not in the cache, and cannot be downloaded.
    pub fn read(&self) -> Result<(PathBuf, Vec<u8>)> {
        let cached = cache_folder().join(self.file);
        let expand = |path: PathBuf| PathBuf::from(expand_home(&path.to_string_lossy()));
        let folders: Vec<_> =
            variable("FEEDMILL_ASSETS").iter().flat_map(split_paths).map(expand).collect();
        let mut paths = folders.iter().map(|folder| folder.join(self.file));
        if let Some(path) = paths.find(|path| path.is_file()) {
            return match std::fs::read(&path) {
                Ok(bytes) => Ok((path, bytes)),
                Err(error) => Err(Error::recipe(format!("cannot be read: {error}")).in_file(path)),
            };
        }
        if let Some(bytes) = std::fs::read(&cached).ok().filter(|bytes| self.check(bytes).is_ok()) {
            return Ok((cached, bytes));
        }
        let Asset { file, site, path, content, .. } = self;
        let folder = match folders.first() {
            Some(folder) => folder.display().to_string(),
            None => "a folder that FEEDMILL_ASSETS names".into(),
        };
        let bytes = self.fetch(&cached).map_err(|cause| {
            Error::recipe(format!("cannot get `{file}`: {cause}"))
                .with_help(format!("save {content} from {site}/{path} as `{file}` in {folder}"))
        })?;
        Ok((cached, bytes))
    }

    fn check(&self, bytes: &[u8]) -> Result<(), String> {
        let Some(expected) = self.sha256 else { return Ok(()) };
        let found: String = Sha256::digest(bytes).iter().map(|b| format!("{b:02x}")).collect();
        if found == expected {
            return Ok(());
        }
        Err(format!("its SHA-256 is {found}, not {expected}"))
    }

    #[cfg(not(feature = "hub"))]
    fn fetch(&self, _: &Path) -> Result<Vec<u8>, String> {
        Err("this build cannot download".into())
    }

    #[cfg(feature = "hub")]
    fn fetch(&self, cached: &Path) -> Result<Vec<u8>, String> {
        use super::http::{get, host};

        // The hub's token is for the hub alone.
        let settings = super::HubSettings {
            given_token: None,
            token_file: None,
            ..super::HubSettings::from_env()
        };
        if settings.offline {
            return Err("HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids a download".into());
        }
        // A mirror replaces the scheme and host of every publisher.
        let mirror = variable("FEEDMILL_ASSETS_ENDPOINT");
        let site = mirror.as_deref().unwrap_or(self.site).trim().trim_end_matches('/');
        // The limit is many times the largest asset.
        let download = get(format!("{site}/{}", self.path), &settings, 64 << 20);
        let download = download.map_err(|it| format!("{}: {}", host(site), it.cause))?;
        let bytes = (self.prepare)(download)
            .and_then(|bytes| self.check(&bytes).map(|()| bytes))
            .map_err(|cause| format!("the download is not that file: {cause}"))?;
        crate::atomic::write_whole(cached, &bytes, true).map_err(|error| {
            let cache = cache_folder().display().to_string();
            format!("cannot write to the cache at {cache}, which FEEDMILL_CACHE can move: {error}")
        })?;
        Ok(bytes)
    }
}
