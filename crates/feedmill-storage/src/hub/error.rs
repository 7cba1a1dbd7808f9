//! Why a model's file could not be had, and what to do about it.

use std::path::PathBuf;

use feedmill_core::wording::nearest;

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

/// A failure to get a model's file. It never holds the access token.
#[derive(Debug, thiserror::Error)]
#[error("cannot load the model `{model}`: {kind}")]
pub struct HubError {
    model: String,
    kind: HubErrorKind,
    /// The model with the nearest name that would have served.
    similar: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[cfg_attr(not(feature = "hub"), expect(dead_code, reason = "most arise only in a download"))]
pub(super) enum HubErrorKind {
    #[error("this is not a valid hub name")]
    BadName,
    #[error("`{0}` is not a valid file name")]
    BadFilename(String),
    #[error("offline mode is on, and it is not in the cache at {}", .0.display())]
    Offline(PathBuf),
    #[error("this build cannot download, and it is not in the cache at {}", .0.display())]
    NoClient(PathBuf),
    #[error("the hub has no such model, or it is private")]
    UnknownModel,
    #[error("the hub has no revision `{0}` of it")]
    UnknownRevision(String),
    #[error("it is gated")]
    Gated,
    #[error("the hub refused access (HTTP {0})")]
    Refused(u16),
    /// A failure that another try may not meet.
    #[error("no complete answer from {host}: {cause}")]
    Network { host: String, cause: String },
    #[error("cannot use {host} as a model hub: {cause}")]
    Protocol { host: String, cause: String },
    #[error("cannot write to the cache at {}: {cause}", .path.display())]
    Cache { path: PathBuf, cause: std::io::Error },
}

impl HubError {
    pub(super) fn new(model: String, kind: HubErrorKind) -> HubError {
        HubError { model, kind, similar: None }
    }

    /// Looks for the model that was meant. Without the hub, only a `cached` one would help.
    pub(super) fn with_suggestion(mut self, cached: &[String]) -> HubError {
        let others = match self.kind {
            HubErrorKind::UnknownModel | HubErrorKind::Refused(_) => &WELL_KNOWN[..],
            HubErrorKind::Offline(_) | HubErrorKind::NoClient(_) | HubErrorKind::Network { .. } => {
                &[]
            }
            _ => return self,
        };
        let known = cached.iter().map(String::as_str).chain(others.iter().copied());
        let id = self.model.split('@').next().unwrap_or_default();
        self.similar = nearest(id, known).filter(|found| *found != id).map(String::from);
        self
    }

    /// What the user can do about it.
    pub fn help(&self) -> Option<String> {
        let remedy = self.remedy()?;
        Some(match &self.similar {
            Some(similar) => format!("did you mean `{similar}`? If not, {remedy}"),
            None => remedy.into(),
        })
    }

    fn remedy(&self) -> Option<&str> {
        Some(match self.kind {
            HubErrorKind::BadFilename(_) => return None,
            HubErrorKind::BadName => {
                "write `owner/name` or `owner/name@revision`, or the path of a folder or file \
                 that exists"
            }
            HubErrorKind::Offline(_) => {
                "run once with HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE unset, or give the path of \
                 the model's folder"
            }
            HubErrorKind::NoClient(_) => {
                "fetch it with `hf download`, give the path of its folder, or build with the \
                 `hub` feature"
            }
            HubErrorKind::UnknownModel => {
                "check the spelling; for a private model, set HF_TOKEN or run `hf auth login`"
            }
            HubErrorKind::UnknownRevision(_) => {
                "name a branch, tag or commit that exists, as in `owner/name@revision`; if the \
                 cache chose this commit, delete the model's `refs` folder there"
            }
            HubErrorKind::Gated => {
                "accept its terms on its hub page, then set HF_TOKEN or run `hf auth login`"
            }
            HubErrorKind::Refused(_) => {
                "check the name, and that HF_TOKEN or the token saved by `hf auth login` is valid \
                 and may read this model"
            }
            HubErrorKind::Network { .. } => {
                "check the connection, HF_ENDPOINT, HTTPS_PROXY and SSL_CERT_FILE; or run \
                 `hf download NAME --local-dir FOLDER` where there is a network, and give the \
                 folder's path as the model; HF_HUB_OFFLINE=1 uses only what is cached"
            }
            HubErrorKind::Protocol { .. } => "check HF_ENDPOINT, HF_TOKEN and HTTPS_PROXY",
            HubErrorKind::Cache { .. } => {
                "point HF_HOME or HF_HUB_CACHE at a writable folder with room"
            }
        })
    }
}
