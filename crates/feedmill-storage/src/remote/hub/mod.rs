//! Data sets on the Hugging Face hub: `hf://datasets/OWNER/NAME@REVISION/PATH`.
//!
//! The revision is turned into a commit once, and all files are listed and read at that commit.

mod addresses;

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use feedmill_core::{Error, Result};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Listing, RangeBody, Site, Stat, call, invalid, unless_missing};
use crate::hub::{HubSettings, OVER_ALLOWANCE, escape, escape_path};
use crate::net::{
    FailureKind, RequestFailure, RequestResult, SILENCE, accepted, broken, header, network, within,
};

#[derive(Clone)]
pub struct DataSet {
    name: String,
    /// `OWNER/NAME`.
    id: String,
    commit: String,
    settings: HubSettings,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

#[derive(Deserialize)]
struct TreeEntry {
    r#type: String,
    path: String,
    #[serde(default)]
    size: u64,
}

/// The id, the revision as typed and the key in what follows `hf://`.
fn split(rest: &str) -> Option<(&str, Option<&str>, &str)> {
    let rest = rest.strip_prefix("datasets/")?;
    let name = rest.find('/')? + 1;
    let (id, rest) = rest.split_at(rest[name..].find(['/', '@']).map_or(rest.len(), |n| name + n));
    let is_name = |name: &str| {
        name.starts_with(|c: char| c != '.') && escape(name) == name && !name.contains('~')
    };
    if !id.split('/').all(is_name) {
        return None;
    }
    let Some(rest) = rest.strip_prefix('@') else {
        return Some((id, None, rest.trim_start_matches('/')));
    };
    // The hub's own revisions have slashes in their names.
    let is_special = rest.starts_with("refs/convert/") || rest.starts_with("refs/pr/");
    let end = rest.match_indices('/').nth(if is_special { 2 } else { 0 });
    let (revision, key) = rest.split_at(end.map_or(rest.len(), |(at, _)| at));
    (!revision.is_empty()).then_some((id, Some(revision), key.trim_start_matches('/')))
}

impl DataSet {
    /// The data set of `url`, at the commit that its revision stands for now, and the key in it.
    pub fn open<'a>(url: &str, rest: &'a str) -> Result<(DataSet, &'a str)> {
        let form = "the form is `hf://datasets/OWNER/NAME`, then `@REVISION` or `/PATH` if need be";
        let buckets = "the hub's buckets are not read: copy the files with `hf buckets sync`";
        let help = if rest.starts_with("buckets/") { buckets } else { form };
        let (id, revision, key) = split(rest).ok_or_else(|| invalid(url).hint(help))?;
        let at = revision.map_or(String::new(), |revision| format!("@{revision}"));
        let (name, settings) = (format!("hf://datasets/{id}{at}/"), HubSettings::from_env());
        if settings.offline {
            let cause = "cannot be read: `HF_HUB_OFFLINE` is set, and data sets are not cached";
            return Err(Error::data(cause).in_file(name));
        }
        let site = Arc::new(DataSet { name, id: id.into(), commit: String::new(), settings });
        let revision = match revision.unwrap_or("main") {
            // DuckDB's short form, which the hub's own pages use.
            "~parquet" => "refs/convert/parquet",
            revision => revision,
        };
        let revision = escape(&percent_decode_str(revision).decode_utf8_lossy());
        let url = format!("{}/api/datasets/{id}/revision/{revision}", site.settings.endpoint);
        let found =
            call(&site, url + "?expand=sha", |site, url| async move { site.ask(&url).await });
        let (Revision { sha }, _) = found?.map_err(|failure| {
            let help = "check its name and revision; a private or gated one needs `HF_TOKEN`";
            let is_absent = matches!(failure.kind, FailureKind::Missing | FailureKind::Denied);
            let failure = if is_absent { failure.hint(help) } else { failure };
            failure.into_error("cannot be read").in_file(&site.name)
        })?;
        Ok((DataSet { commit: escape(&sha), ..Arc::unwrap_or_clone(site) }, key))
    }

    /// Adds advice to a `failure`.
    fn advise(&self, failure: RequestFailure) -> RequestFailure {
        let is_open = !self.commit.is_empty();
        match (failure.kind, failure.status) {
            (FailureKind::RateLimited(_), _) => failure.hint(format!(
                "all ranks share the hub's limit; for many, run `hf download {} --repo-type dataset \
                 --local-dir FOLDER` once, and read that folder",
                self.id
            )),
            (_, Some(402)) => failure.hint(OVER_ALLOWANCE),
            // The token has worked, and the user may log in again while the run waits.
            (_, Some(401)) if is_open && self.has_stored_token() => {
                RequestFailure::transient(failure.cause)
                    .hint("the stored token is no longer valid: run `hf auth login`")
            }
            (_, Some(401)) if is_open && self.settings.token().is_some() => {
                failure.hint("`HF_TOKEN` is no longer valid, or may not read this data set")
            }
            (FailureKind::Denied, _) => failure.hint("accept the data set's terms, and set `HF_TOKEN`"),
            _ => failure,
        }
    }

    fn has_stored_token(&self) -> bool {
        self.settings.token_file.is_some() && self.settings.token().is_some()
    }

    /// An answer of the hub's API, and the URL of its next page.
    async fn ask<T: DeserializeOwned>(&self, url: &str) -> RequestResult<(T, Option<String>)> {
        let request = network()?.client.get(url);
        let response =
            async { accepted(self.settings.send(request, SILENCE).await?, SILENCE).await };
        let response = response.await.map_err(|failure| self.advise(failure))?;
        let links = header(response.headers(), "link").unwrap_or_default().split(',');
        let next = links.filter(|link| link.contains("rel=\"next\"")).find_map(|link| {
            // Only its query is taken, so that the token goes nowhere but to the endpoint.
            let (_, query) = link.split_once('>')?.0.split_once('?')?;
            Some(format!("{}?{query}", url.split('?').next()?))
        });
        let body = within(SILENCE * 4, response.bytes()).await?.map_err(broken)?;
        let strange =
            |_| RequestFailure::fatal("the answer is not the hub's").hint("check `HF_ENDPOINT`");
        Ok((serde_json::from_slice(&body).map_err(strange)?, next))
    }
}

#[async_trait]
impl Site for DataSet {
    fn name(&self) -> &str {
        &self.name
    }

    fn has_quota(&self) -> bool {
        true
    }

    async fn get(&self, key: &str, range: Range<u64>) -> RequestResult<RangeBody> {
        let DataSet { id, commit, settings, .. } = self;
        let path = escape_path(key);
        let url = format!("{}/datasets/{id}/resolve/{commit}/{path}", settings.endpoint);
        let body = addresses::get(settings, &url, &range).await.map_err(|it| self.advise(it))?;
        // The commit fixes the content, and the hub's servers tag it in several ways.
        Ok(RangeBody { stat: Stat::new(body.stat.size, None), ..body })
    }

    async fn page(&self, prefix: &str, deep: bool, token: Option<&str>) -> RequestResult<Listing> {
        let DataSet { id, commit, settings: HubSettings { endpoint, .. }, .. } = self;
        let folder = prefix.rsplit_once('/').map(|(folder, _)| format!("/{}", escape(folder)));
        let folder = folder.unwrap_or_default();
        let first = format!("{endpoint}/api/datasets/{id}/tree/{commit}{folder}?recursive={deep}");
        let answer = unless_missing(self.ask::<Vec<TreeEntry>>(token.unwrap_or(&first)).await)?;
        let (entries, next) = answer.unwrap_or_default();
        let mut page = Listing { next, ..Listing::default() };
        for TreeEntry { r#type, path, size } in entries {
            match r#type.as_str() {
                _ if !path.starts_with(prefix) => {}
                "file" => page.files.push((path, Stat::new(size, None))),
                _ if deep => {}
                _ => page.folders.push(path),
            }
        }
        Ok(page)
    }

    fn commit(&self) -> Option<(&str, &str)> {
        Some((&self.id, &self.commit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_revision_ends_at_a_slash_unless_it_is_the_hubs_own() {
        assert_eq!(split("datasets/a/b"), Some(("a/b", None, "")));
        assert_eq!(split("datasets/a/b/c@d/*"), Some(("a/b", None, "c@d/*")));
        assert_eq!(split("datasets/a/b@v1/c/d"), Some(("a/b", Some("v1"), "c/d")));
        let converted = Some(("a/b", Some("refs/convert/parquet"), "en/*"));
        assert_eq!(split("datasets/a/b@refs/convert/parquet/en/*"), converted);
        for wrong in ["a/b", "datasets/a", "datasets/a/", "datasets/../b", "datasets/a/b@/c"] {
            assert_eq!(split(wrong), None, "{wrong}");
        }
    }
}
