//! Where each cloud's endpoint and credentials come from.
//!
//! With no credentials set, the machine's metadata service is asked, unless a variable forbids that.
//! If it has none either, requests go unsigned, which is how a public bucket is read.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::list::PaginatedListStore;
use object_store::{CredentialProvider, ObjectStore, Result, RetryConfig};

use super::aws::AwsProfile;
use super::bucket::Transport;
use crate::net::{RequestFailure, RequestResult, network};

/// How long a metadata service has to answer, and how often it is asked.
const METADATA_TIMEOUT: Duration = Duration::from_secs(2);
const METADATA_ATTEMPTS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

/// The environment variables of one cloud. It has no `Debug`, because it holds keys.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Variables(BTreeMap<String, String>);

/// A bucket's client.
pub struct BucketClient {
    pub objects: Arc<dyn ObjectStore>,
    pub pages: Arc<dyn PaginatedListStore>,
    pub signs: bool,
    pub region: Option<String>,
}

impl Variables {
    pub fn of(cloud: Cloud) -> Variables {
        let starts: &[_] = match cloud {
            Cloud::Amazon => &["AWS_"],
            Cloud::Google => &["GOOGLE_", "NO_GCE_CHECK", "STORAGE_EMULATOR_HOST"],
            Cloud::Azure => &["AZURE_", "IDENTITY_ENDPOINT"],
        };
        let all = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_ours = |(name, value): &(String, String)| {
            !value.is_empty() && starts.iter().any(|start| name.starts_with(start))
        };
        Variables(all.filter(is_ours).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn has_any(&self, starts: &[&str]) -> bool {
        self.0.keys().any(|name| starts.iter().any(|start| name.starts_with(start)))
    }

    fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value == "1" || value.eq_ignore_ascii_case("true"))
    }

    /// The variables that are settings of `object_store`.
    fn settings<K: std::str::FromStr>(&self) -> impl Iterator<Item = (K, &str)> {
        let key = |name: &str| name.to_lowercase().parse().ok();
        self.0.iter().filter_map(move |(name, value)| Some((key(name)?, value.as_str())))
    }

    /// The failure for a bad setting, with stars for any secret that its message quotes.
    fn refuse(&self, error: &object_store::Error) -> RequestFailure {
        let is_secret = |name: &str| ["KEY", "SECRET", "TOKEN"].iter().any(|n| name.contains(n));
        let secrets = self.0.iter().filter(|(name, _)| is_secret(name));
        let cause = secrets.fold(error.to_string(), |text, (_, key)| text.replace(key, "***"));
        RequestFailure::fatal(cause)
    }
}

impl Cloud {
    pub fn of(scheme: &str) -> Option<Cloud> {
        match scheme {
            "s3" | "s3a" => Some(Cloud::Amazon),
            "gs" | "gcs" => Some(Cloud::Google),
            "az" | "abfs" | "abfss" => Some(Cloud::Azure),
            _ => None,
        }
    }

    /// What to do about a request that was denied.
    pub fn advice(self, signed: bool) -> String {
        let names = match self {
            _ if signed => return "check that the credentials are valid and allow this".into(),
            Cloud::Amazon => "`AWS_PROFILE`, or `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`",
            Cloud::Google => "`GOOGLE_APPLICATION_CREDENTIALS`",
            Cloud::Azure => "`AZURE_STORAGE_CONNECTION_STRING` or `AZURE_STORAGE_ACCOUNT_KEY`",
        };
        format!("no credentials were found, so the request was not signed; set {names}")
    }

    /// The client for the bucket at `url`, which is in `region` if the server has said so.
    pub async fn connect(
        self,
        url: &str,
        variables: &Variables,
        region: Option<String>,
    ) -> RequestResult<BucketClient> {
        let transport = Transport(network()?.client.clone());
        let bucket = url.split('/').nth(2).unwrap_or_default();
        let store = match self {
            Cloud::Amazon => {
                let profile = AwsProfile::find(variables)?;
                amazon(bucket, variables, profile, region, transport).await
            }
            Cloud::Google => google(bucket, variables, transport).await,
            Cloud::Azure => azure(url, variables, transport).await,
        };
        store.map_err(|error| variables.refuse(&error))
    }
}

fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

fn store(client: impl ObjectStore + PaginatedListStore, signs: bool) -> BucketClient {
    let client = Arc::new(client);
    BucketClient { objects: client.clone(), pages: client, signs, region: None }
}

/// Whether a metadata service gives credentials.
async fn answers<T>(provider: &Arc<dyn CredentialProvider<Credential = T>>) -> bool {
    for _ in 0..METADATA_ATTEMPTS {
        if let Ok(Ok(_)) = tokio::time::timeout(METADATA_TIMEOUT, provider.get_credential()).await {
            return true;
        }
    }
    false
}

async fn amazon(
    bucket: &str,
    variables: &Variables,
    profile: Option<AwsProfile>,
    region: Option<String>,
    transport: Transport,
) -> Result<BucketClient> {
    let mut builder = AmazonS3Builder::new();
    let of_profile = |name| profile.as_ref().and_then(|profile| profile.get(name));
    let defaults = [
        (AmazonS3ConfigKey::Endpoint, of_profile("endpoint_url")),
        (AmazonS3ConfigKey::MetadataEndpoint, variables.get("AWS_EC2_METADATA_SERVICE_ENDPOINT")),
    ];
    let defaults =
        defaults.into_iter().filter_map(|(key, url)| Some((key, url?.trim_end_matches('/'))));
    for (key, value) in defaults.chain(variables.settings()) {
        builder = builder.with_config(key, value);
    }
    let set = variables.get("AWS_REGION").or(variables.get("AWS_DEFAULT_REGION"));
    let region =
        region.unwrap_or_else(|| set.or(of_profile("region")).unwrap_or("us-east-1").into());
    builder = builder.with_bucket_name(bucket).with_region(&region).with_disable_bulk_delete(true);
    builder = builder.with_retry(no_retries()).with_http_connector(transport);
    let has_keys = variables.has_any(&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]);
    let has_role =
        variables.has_any(&["AWS_WEB_IDENTITY_TOKEN_FILE"]) && variables.has_any(&["AWS_ROLE_ARN"]);
    let in_container = variables.has_any(&["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"])
        || variables.has_any(&["AWS_CONTAINER_CREDENTIALS_FULL_URI"])
            && variables.has_any(&["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]);
    let profile = profile.filter(|profile| profile.has_credentials());
    let signs = match profile.filter(|profile| !has_keys && (profile.is_named || !has_role)) {
        _ if variables.is_true("AWS_SKIP_SIGNATURE") => false,
        Some(profile) => {
            builder = builder.with_credentials(Arc::new(profile.into_keys()));
            true
        }
        None if has_keys || has_role || in_container => true,
        None if variables.is_true("AWS_EC2_METADATA_DISABLED") => false,
        None => answers(builder.clone().build()?.credentials()).await,
    };
    let client = store(builder.with_skip_signature(!signs).build()?, signs);
    Ok(BucketClient { region: Some(region), ..client })
}

async fn google(bucket: &str, variables: &Variables, transport: Transport) -> Result<BucketClient> {
    let mut builder = GoogleCloudStorageBuilder::new();
    let emulator = variables.get("STORAGE_EMULATOR_HOST");
    if let Some(host) = emulator {
        let scheme = if host.contains("://") { "" } else { "http://" };
        builder = builder.with_base_url(&format!("{scheme}{}", host.trim_end_matches('/')));
    }
    for (key, value) in variables.settings() {
        builder = builder.with_config(key, value);
    }
    builder =
        builder.with_bucket_name(bucket).with_retry(no_retries()).with_http_connector(transport);
    let login = ".config/gcloud/application_default_credentials.json";
    let set = ["GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_BEARER_TOKEN"];
    let signs = if variables.is_true("GOOGLE_SKIP_SIGNATURE") {
        false
    } else if variables.has_any(&set) || emulator.is_some() {
        variables.has_any(&set)
    } else {
        std::env::home_dir().is_some_and(|home| home.join(login).is_file())
            || !variables.is_true("NO_GCE_CHECK")
                && answers(builder.clone().build()?.credentials()).await
    };
    Ok(store(builder.with_skip_signature(!signs).build()?, signs))
}

async fn azure(url: &str, variables: &Variables, transport: Transport) -> Result<BucketClient> {
    use AzureConfigKey::*;
    let connection = variables.get("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let part = |name: &str| {
        connection.split(';').find_map(|part| part.trim().strip_prefix(name)?.strip_prefix('='))
    };
    // The names that Azure's own tools use.
    let defaults = [
        (AccountName, variables.get("AZURE_STORAGE_ACCOUNT").or(part("AccountName"))),
        (AccessKey, variables.get("AZURE_STORAGE_KEY").or(part("AccountKey"))),
        (SasKey, part("SharedAccessSignature")),
        (Endpoint, part("BlobEndpoint")),
    ];
    let defaults = defaults.into_iter().filter_map(|(key, value)| Some((key, value?)));
    let (mut builder, mut has_credentials) = (MicrosoftAzureBuilder::new(), false);
    for (key, value) in defaults.chain(variables.settings()) {
        has_credentials |= matches!(key, AccessKey | SasKey | Token | ClientSecret)
            || matches!(key, FederatedTokenFile | UseAzureCli | UseEmulator);
        builder = builder.with_config(key, value);
    }
    builder = builder.with_url(url).with_retry(no_retries()).with_http_connector(transport);
    let signs = !variables.is_true("AZURE_SKIP_SIGNATURE")
        && (has_credentials || answers(builder.clone().build()?.credentials()).await);
    Ok(store(builder.with_skip_signature(!signs).build()?, signs))
}
