//! Turns the hub's answers into cache entries or errors.

use std::path::PathBuf;

use feedmill_core::{Error, Result};
use reqwest::Response;

use super::{OVER_ALLOWANCE, Repo, escape, escape_path, http, name};
use crate::net::{FailureKind, RequestFailure, header};

/// Many times the largest tokenizer. A model's weights are never fetched.
const MOST_BYTES: usize = 1 << 30;

/// Files of which nearly every model has one. They tell a missing file from a missing model.
const USUAL_FILES: [&str; 4] =
    ["config.json", "tokenizer_config.json", "tokenizer.json", ".gitattributes"];

/// The models that are suggested for a misspelt name, beside those in the cache.
const WELL_KNOWN: [&str; 10] = [
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "albert/albert-base-v2",
    "answerdotai/ModernBERT-base",
    "google-bert/bert-base-uncased",
    "google-t5/t5-small",
    "google/siglip-base-patch16-224",
    "microsoft/layoutlmv3-base",
    "openai-community/gpt2",
    "openai/clip-vit-base-patch32",
];

const LOG_IN: &str = "set HF_TOKEN or run `hf auth login`";

impl Repo {
    pub(super) fn download(&self, filename: &str) -> Result<Option<PathBuf>> {
        // Some mirrors give the commit and the ETag only in answer to HEAD.
        let head = self.head(filename)?;
        if head.status() != 404 {
            return self.store(filename, &head).map(Some);
        }
        let has = |name| head.headers().contains_key(name);
        let stated = has("x-error-code") && has("x-repo-commit");
        let commit = if stated { self.pin(&head)? } else { self.confirm_model()? };
        // The answer holds even if the cache is read-only; it is then asked for again next time.
        let noted = self.cache.add_missing(commit, filename, stated);
        let _ = noted.and_then(|()| self.cache.add_ref(&self.name.revision, commit));
        Ok(None)
    }

    /// The commit if it is known, and else the revision that the user named.
    fn revision(&self) -> &str {
        self.commit.get().unwrap_or(&self.name.revision)
    }

    fn url(&self, filename: &str) -> String {
        let (revision, path) = (escape(self.revision()), escape_path(filename));
        format!("{}/{}/resolve/{revision}/{path}", self.settings.endpoint, self.name.id)
    }

    /// An answer that describes the file, or a 404 that may mean that there is no such file.
    fn head(&self, filename: &str) -> Result<Response> {
        let head = http::head(self.url(filename), &self.settings).map_err(|it| self.failed(it))?;
        Err(match (head.status().as_u16(), header(head.headers(), "x-error-code")) {
            (200 | 301..=308, _) | (404, None | Some("EntryNotFound")) => return Ok(head),
            (_, Some("GatedRepo")) => Error::recipe("it is gated")
                .with_help(format!("accept its terms on its hub page, then {LOG_IN}")),
            (_, Some("RevisionNotFound")) => self.unknown_revision(),
            (_, Some("RepoNotFound")) => self.unknown_model(),
            // The hub does not tell a stranger whether a model is private or absent.
            (401, _) if self.settings.token().is_none() => self.unknown_model(),
            (402, _) => over_allowance(),
            (status @ (401 | 403), _) => self.suggesting(
                format!("the hub refused access (HTTP {status})"),
                "check the name, and that HF_TOKEN or the token saved by `hf auth login` is valid \
                 and may read this model",
                &WELL_KNOWN,
            ),
            (status, _) => self.protocol(format!("it answers HTTP {status}")),
        })
    }

    /// Finds the commit after a bare 404, which a mirror also gives for a model that it lacks.
    fn confirm_model(&self) -> Result<&str> {
        for filename in USUAL_FILES {
            let head = self.head(filename)?;
            if head.status() != 404 {
                return self.pin(&head);
            }
        }
        Err(match self.revision() {
            name::DEFAULT_REVISION => self.unknown_model(),
            _ => self.unknown_revision(),
        })
    }

    /// Settles on the commit of the first answer, and holds every later one to it.
    fn pin(&self, head: &Response) -> Result<&str> {
        let commit = header(head.headers(), "x-repo-commit").filter(|it| name::is_commit(it));
        let commit = commit.ok_or_else(|| self.protocol("its answer names no commit"))?;
        let pinned = self.commit.get_or_init(|| commit.into());
        if pinned != commit {
            return Err(self.protocol(format!("asked for commit {pinned}, it gave {commit}")));
        }
        Ok(pinned)
    }

    fn store(&self, filename: &str, head: &Response) -> Result<PathBuf> {
        let commit = self.pin(head)?;
        // The plain headers of a redirect describe the redirect, and not the file.
        let described = |linked, plain| {
            let plain = header(head.headers(), plain).filter(|_| head.status() == 200);
            header(head.headers(), linked).or(plain)
        };
        let etag = described("x-linked-etag", "etag").and_then(blob_name);
        let etag = etag.ok_or_else(|| self.protocol("its answer has no usable ETag"))?;
        let content = http::get(self.url(filename), &self.settings, MOST_BYTES);
        let content = content.map_err(|failure| self.failed(failure))?;
        let (size, received) = (described("x-linked-size", "content-length"), content.len());
        if let Some(size) = size.filter(|size| size.parse() != Ok(received)) {
            let cause = format!("`{filename}` has {size} bytes, but {received} came");
            return Err(self.protocol(cause));
        }
        let unwritable = |error| {
            let cache = self.cache.root.display();
            Error::recipe(format!("cannot write to the cache at {cache}: {error}"))
                .hint("point HF_HOME or HF_HUB_CACHE at a writable folder with room")
        };
        let path = self.cache.add_file(commit, filename, etag, &content).map_err(unwritable)?;
        self.cache.add_ref(&self.name.revision, commit).map_err(unwritable)?;
        Ok(path)
    }

    fn unknown_model(&self) -> Error {
        let remedy = format!("check the spelling; for a private model, {LOG_IN}");
        self.suggesting("the hub has no such model, or it is private", &remedy, &WELL_KNOWN)
    }

    fn unknown_revision(&self) -> Error {
        Error::recipe(format!("the hub has no revision `{}` of it", self.revision())).hint(
            "name a branch, tag or commit that exists, as in `owner/name@revision`; if the cache \
             chose this commit, delete the model's `refs` folder there",
        )
    }

    fn failed(&self, failure: RequestFailure) -> Error {
        if failure.status == Some(402) {
            return over_allowance();
        } else if let FailureKind::RateLimited(_) = failure.kind {
            return Error::recipe(failure.cause).with_help(failure.help);
        } else if !failure.is_transient() {
            return self.protocol(failure.cause);
        }
        let host = http::host(&self.settings.endpoint);
        let remedy = "check the connection, HF_ENDPOINT, HTTPS_PROXY and SSL_CERT_FILE; or run \
                      `hf download NAME --local-dir FOLDER` where there is a network, and give the \
                      folder's path as the model; HF_HUB_OFFLINE=1 uses only what is cached";
        self.suggesting(format!("no complete answer from {host}: {}", failure.cause), remedy, &[])
    }

    fn protocol(&self, cause: impl std::fmt::Display) -> Error {
        let host = http::host(&self.settings.endpoint);
        Error::recipe(format!("cannot use {host} as a model hub: {cause}"))
            .hint("check HF_ENDPOINT, HF_TOKEN and HTTPS_PROXY")
    }
}

fn over_allowance() -> Error {
    Error::recipe("the hub refused the download (HTTP 402)").hint(OVER_ALLOWANCE)
}

/// An ETag without its quotes, if it is safe as a file name.
fn blob_name(etag: &str) -> Option<&str> {
    let etag = etag.trim_start_matches("W/").trim_matches('"');
    let is_plain = etag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    (is_plain && !etag.is_empty()).then_some(etag)
}
