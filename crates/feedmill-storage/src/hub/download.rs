//! Turns the hub's answers into cache entries or errors, and retries what may pass.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use ureq::http::Method;

use super::Repo;
use super::error::Kind;
use super::http::{Answer, Client};
use super::name;
use super::settings::Settings;

const RETRIES: u32 = 3;

/// Files of which nearly every model has one. They tell a missing file from a missing model.
const USUAL_FILES: [&str; 4] =
    ["config.json", "tokenizer_config.json", "tokenizer.json", ".gitattributes"];

impl Settings {
    /// Tries again, after longer and longer pauses, while the fault is the network's.
    pub(super) fn retrying<T>(&self, attempt: impl Fn() -> Result<T, Kind>) -> Result<T, Kind> {
        for retry in 0..RETRIES {
            match attempt() {
                Err(Kind::Network { .. }) => std::thread::sleep(self.retry_pause * (1 << retry)),
                done => return done,
            }
        }
        attempt()
    }
}

impl Repo {
    pub(super) fn download(&self, filename: &str) -> Result<Option<PathBuf>, Kind> {
        self.settings.retrying(|| self.try_download(filename))
    }

    fn try_download(&self, filename: &str) -> Result<Option<PathBuf>, Kind> {
        // Some mirrors give the commit and the ETag only in answer to HEAD.
        let answer = self.ask(&Method::HEAD, filename)?;
        if answer.status == 200 {
            return self.store(filename, &answer).map(Some);
        }
        let stated = answer.error_code.is_some() && answer.commit.is_some();
        let commit = if stated { self.pin(&answer)? } else { self.confirm_model()? };
        // The answer holds even if the cache is read-only; it is then asked for again next time.
        let _ = self
            .cache
            .add_missing(commit, filename, stated)
            .and_then(|()| self.cache.add_ref(&self.name.revision, commit));
        Ok(None)
    }

    /// An answer that is either the file (200) or may mean that there is no such file (404).
    fn ask(&self, method: &Method, filename: &str) -> Result<Answer, Kind> {
        let revision = self.commit.get().unwrap_or(&self.name.revision);
        let client = self.client.get_or_init(|| Client::new(&self.settings));
        let answer = client.ask(method, &self.name.id, revision, filename)?;
        let cause = format!("it answers HTTP {}", answer.status);
        Err(match (answer.status, answer.error_code.as_deref()) {
            (200, _) | (404, None | Some("EntryNotFound")) => return Ok(answer),
            (_, Some("GatedRepo")) => Kind::Gated,
            (_, Some("RevisionNotFound")) => Kind::UnknownRevision(revision.clone()),
            (_, Some("RepoNotFound")) => Kind::UnknownModel,
            // The hub does not tell a stranger whether a model is private or absent.
            (401, _) if self.settings.token.is_none() => Kind::UnknownModel,
            (status @ (401 | 403), _) => Kind::Refused(status),
            (408 | 429 | 500..=599, _) => Kind::Network { host: answer.host, cause },
            _ => Kind::Protocol { host: answer.host, cause },
        })
    }

    /// Finds the commit after a bare 404, which a mirror also gives for a model that it lacks.
    fn confirm_model(&self) -> Result<&str, Kind> {
        for filename in USUAL_FILES {
            let answer = self.ask(&Method::HEAD, filename)?;
            if answer.status == 200 {
                return self.pin(&answer);
            }
        }
        let revision = self.commit.get().unwrap_or(&self.name.revision);
        Err(match revision.as_str() {
            name::DEFAULT_REVISION => Kind::UnknownModel,
            _ => Kind::UnknownRevision(revision.clone()),
        })
    }

    /// Settles on the commit of the first answer, and holds every later one to it.
    fn pin(&self, answer: &Answer) -> Result<&str, Kind> {
        let commit = answer.commit.as_ref().filter(|commit| name::is_commit(commit));
        let commit = commit.ok_or_else(|| protocol(answer, "its answer names no commit"))?;
        let pinned = self.commit.get_or_init(|| commit.clone());
        if pinned != commit {
            return Err(protocol(answer, &format!("asked for commit {pinned}, it gave {commit}")));
        }
        Ok(pinned)
    }

    fn store(&self, filename: &str, head: &Answer) -> Result<PathBuf, Kind> {
        let commit = self.pin(head)?;
        let etag = head.etag.as_deref().and_then(blob_name);
        let etag = etag.ok_or_else(|| protocol(head, "its answer has no usable ETag"))?;
        let mut answer = self.ask(&Method::GET, filename)?;
        if answer.status != 200 {
            return Err(protocol(&answer, &format!("it lists `{filename}` but does not serve it")));
        }
        let unwritable = |cause| Kind::Cache { path: self.cache.root().to_owned(), cause };
        let broken = |cause: String| Kind::Network { host: answer.host.clone(), cause };

        let mut blob = self.cache.new_blob().map_err(unwritable)?;
        let mut body = answer.body.as_reader();
        let mut buffer = vec![0; 1 << 16];
        let mut received = 0;
        loop {
            let count = match body.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(broken(format!("`{filename}` broke off: {error}"))),
            };
            blob.write_all(&buffer[..count]).map_err(unwritable)?;
            received += count as u64;
        }
        if let Some(size) = head.size.or(answer.size).filter(|&size| size != received) {
            return Err(broken(format!("`{filename}` has {size} bytes, but {received} came")));
        }
        let path = self.cache.add_file(commit, filename, etag, blob).map_err(unwritable)?;
        self.cache.add_ref(&self.name.revision, commit).map_err(unwritable)?;
        Ok(path)
    }
}

/// An ETag without its quotes, if it is safe as a file name.
fn blob_name(etag: &str) -> Option<&str> {
    let etag = etag.trim_start_matches("W/").trim_matches('"');
    let is_plain = etag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_plain && !etag.is_empty()).then_some(etag)
}

fn protocol(answer: &Answer, cause: &str) -> Kind {
    Kind::Protocol { host: answer.host.clone(), cause: cause.to_owned() }
}
