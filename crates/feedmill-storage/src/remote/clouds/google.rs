//! The client of a bucket on Google Cloud Storage.

use std::path::PathBuf;
use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};

use super::google_tokens::{GoogleTokens, read_file};
use super::renewal::renewed;
use super::{BucketClient, Learned, Signing, Variables, by_metadata, no_retries};
use crate::expand_home;
use crate::net::{RequestResult, network};
use crate::remote::transport::Transport;

pub async fn connect(
    bucket: &str,
    variables: &Variables,
    learned: &Learned,
) -> RequestResult<BucketClient> {
    let mut builder = GoogleCloudStorageBuilder::new();
    let emulator = variables.get("STORAGE_EMULATOR_HOST");
    if let Some(host) = emulator {
        let scheme = if host.contains("://") { "" } else { "http://" };
        builder = builder.with_base_url(&format!("{scheme}{}", host.trim_end_matches('/')));
    }
    for (key, value) in variables.settings() {
        builder = builder.with_config(key, value);
    }
    let transport = Transport { client: network()?.same_host_client.clone(), unpacks_gzip: true };
    builder =
        builder.with_bucket_name(bucket).with_retry(no_retries()).with_http_connector(transport);

    let folder = expand_home(variables.get("CLOUDSDK_CONFIG").unwrap_or("~/.config/gcloud"));
    let login = PathBuf::from(folder).join("application_default_credentials.json");
    let file = variables.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    let signing = if variables.is_true("GOOGLE_SKIP_SIGNATURE") {
        Signing::None
    } else if variables.has_any(&["GOOGLE_SERVICE_ACCOUNT", "GOOGLE_BEARER_TOKEN"]) {
        Signing::Fixed
    } else if let Some(path) = file.or((emulator.is_none() && login.is_file()).then_some(login)) {
        builder = match read_file(&path)?["type"] == "service_account" {
            true => builder.with_application_credentials(path.to_string_lossy()),
            false => builder.with_credentials(renewed(GoogleTokens(path))),
        };
        Signing::Renewable
    } else if emulator.is_some() || variables.is_true("NO_GCE_CHECK") {
        Signing::None
    } else {
        by_metadata(variables.check(builder.clone().build())?.credentials(), learned).await
    };
    if signing == Signing::None {
        // Without credentials of some kind, the crate would read the user's file and may refuse it.
        let none = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
        builder = builder.with_credentials(Arc::new(none)).with_skip_signature(true);
    }
    let store = variables.check(builder.build())?;
    Ok(BucketClient::new(store.credentials().clone(), store, signing))
}
