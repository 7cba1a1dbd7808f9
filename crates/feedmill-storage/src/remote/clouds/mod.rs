//! Where each cloud's endpoint and credentials come from.
//!
//! With no credentials set, the machine's metadata service is asked, unless a variable forbids that.
//! If it has none either, requests go unsigned, which is how a public bucket is read.

mod amazon;
mod aws_endpoint;
mod aws_keys;
mod aws_profile;
mod azure;
mod google;
mod google_tokens;
mod renewal;
mod variables;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use object_store::list::PaginatedListStore;
use object_store::{CredentialProvider, ObjectStore, RetryConfig};

pub use self::variables::Variables;
use crate::net::RequestResult;

/// How long a metadata service has to answer, and how often it is asked.
const METADATA_TIMEOUT: Duration = Duration::from_secs(2);
const METADATA_ATTEMPTS: usize = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Cloud {
    Amazon,
    Google,
    Azure,
}

type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

/// Fetches a client's credentials, if those at hand are about to expire.
type Renew = Box<dyn Fn() -> BoxFuture<'static, object_store::Result<()>> + Send + Sync>;

/// A bucket's client.
pub struct BucketClient {
    pub objects: Arc<dyn ObjectStore>,
    pub pages: Arc<dyn PaginatedListStore>,
    pub signs: bool,
    /// It is there if the credentials come from a file, a command or a service.
    pub renew: Option<Renew>,
    pub s3: Option<S3Place>,
}

/// Where requests for a bucket of S3 go.
pub struct S3Place {
    pub region: String,
    pub url: String,
    pub client: reqwest::Client,
}

/// What earlier clients of a bucket have found out.
#[derive(Clone, Default)]
pub struct Learned {
    /// Where the server has said that the bucket is.
    pub region: Option<String>,
    /// Whether a signed request has succeeded. A silent metadata service is then waited for.
    pub has_signed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Signing {
    None,
    /// With credentials from the variables, which stay as they are.
    Fixed,
    Renewable,
}

impl BucketClient {
    fn new<T: 'static>(
        credentials: Provider<T>,
        client: impl ObjectStore + PaginatedListStore,
        signing: Signing,
    ) -> BucketClient {
        let renew: Renew = Box::new(move || {
            let credentials = Arc::clone(&credentials);
            Box::pin(async move { credentials.get_credential().await.map(drop) })
        });
        let (client, renew) = (Arc::new(client), (signing == Signing::Renewable).then_some(renew));
        let signs = signing != Signing::None;
        BucketClient { objects: client.clone(), pages: client, signs, renew, s3: None }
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

    pub fn variables(self) -> Variables {
        Variables::starting_with(match self {
            Cloud::Amazon => &["AWS_"],
            Cloud::Google => &["GOOGLE_", "CLOUDSDK_CONFIG", "NO_GCE_CHECK", "STORAGE_EMULATOR_"],
            Cloud::Azure => &["AZURE_", "IDENTITY_ENDPOINT"],
        })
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

    /// The client for the bucket at `url`.
    pub async fn connect(
        self,
        url: &str,
        variables: &Variables,
        learned: Learned,
    ) -> RequestResult<BucketClient> {
        let bucket = url.split('/').nth(2).unwrap_or_default();
        match self {
            Cloud::Amazon => amazon::connect(bucket, variables, learned).await,
            Cloud::Google => google::connect(bucket, variables, &learned).await,
            Cloud::Azure => azure::connect(bucket, variables, &learned).await,
        }
    }
}

fn no_retries() -> RetryConfig {
    RetryConfig { max_retries: 0, ..RetryConfig::default() }
}

/// Signs if the machine's metadata service gives credentials, or has given some before.
async fn by_metadata<T>(provider: &Provider<T>, learned: &Learned) -> Signing {
    let ask = || tokio::time::timeout(METADATA_TIMEOUT, provider.get_credential());
    for _ in 0..METADATA_ATTEMPTS {
        if learned.has_signed || matches!(ask().await, Ok(Ok(_))) {
            return Signing::Renewable;
        }
    }
    Signing::None
}
