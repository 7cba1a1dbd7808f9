//! The client of a container on Azure.

use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};

use super::{BucketClient, Learned, Signing, Variables, by_metadata, no_retries};
use crate::net::{RequestResult, network};
use crate::remote::transport::Transport;

/// The domains of the sovereign clouds, which `object_store` does not know in a URL.
const SOVEREIGN: [&str; 2] = ["core.chinacloudapi.cn", "core.usgovcloudapi.net"];

/// `bucket` is `container`, or `container@account.dfs.DOMAIN`.
pub async fn connect(
    bucket: &str,
    variables: &Variables,
    learned: &Learned,
) -> RequestResult<BucketClient> {
    use AzureConfigKey::*;
    let transport = Transport { client: network()?.same_host_client.clone(), unpacks_gzip: false };
    let builder =
        builder(bucket, variables).with_retry(no_retries()).with_http_connector(transport);
    let has = |keys: &[AzureConfigKey]| {
        let is_set = |value: String| value != "false";
        keys.iter().any(|key| builder.get_config_value(key).is_some_and(is_set))
    };
    let signing = if variables.is_true("AZURE_SKIP_SIGNATURE") {
        Signing::None
    } else if has(&[Token, AccessKey, UseEmulator]) {
        Signing::Fixed
    } else if has(&[ClientSecret, FederatedTokenFile, UseAzureCli]) {
        Signing::Renewable
    } else if has(&[SasKey]) {
        Signing::Fixed
    } else {
        by_metadata(variables.check(builder.clone().build())?.credentials(), learned).await
    };
    let store = variables.check(builder.with_skip_signature(signing == Signing::None).build())?;
    Ok(BucketClient::new(store.credentials().clone(), store, signing))
}

fn builder(bucket: &str, variables: &Variables) -> MicrosoftAzureBuilder {
    use AzureConfigKey::*;
    let connection = variables.get("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let part = |wanted: &str| {
        let mut parts = connection.split(';').filter_map(|part| part.trim().split_once('='));
        parts.find(|(name, _)| name.eq_ignore_ascii_case(wanted)).map(|(_, value)| value)
    };
    // The names that Azure's own tools use.
    let defaults = [
        (AccountName, variables.get("AZURE_STORAGE_ACCOUNT").or(part("AccountName"))),
        (AccessKey, variables.get("AZURE_STORAGE_KEY").or(part("AccountKey"))),
        (SasKey, part("SharedAccessSignature")),
        (Endpoint, part("BlobEndpoint")),
        (UseEmulator, part("UseDevelopmentStorage")),
    ];
    let defaults = defaults.into_iter().filter_map(|(key, value)| Some((key, value?)));
    let mut builder = MicrosoftAzureBuilder::new();
    for (key, value) in defaults.chain(variables.settings()) {
        builder = builder.with_config(key, value);
    }
    let (container, host) = bucket.split_once('@').unwrap_or((bucket, ""));
    let (account, domain) = match host.splitn(3, '.').collect::<Vec<_>>()[..] {
        [""] => (builder.get_config_value(&AccountName), part("EndpointSuffix")),
        [account, "dfs" | "blob", domain] if SOVEREIGN.contains(&domain) => {
            builder = builder.with_account(account);
            (Some(account.into()), Some(domain))
        }
        _ => return builder.with_url(format!("az://{bucket}/")),
    };
    if let (Some(account), Some(domain), None) =
        (account, domain, builder.get_config_value(&Endpoint))
    {
        let scheme = part("DefaultEndpointsProtocol").unwrap_or("https");
        builder = builder.with_endpoint(format!("{scheme}://{account}.blob.{domain}"));
    }
    builder.with_container_name(container)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_goes_to_the_cloud_that_is_named() {
        let endpoint = |bucket, connection| {
            let variables = Variables::of(&[("AZURE_STORAGE_CONNECTION_STRING", connection)]);
            builder(bucket, &variables).get_config_value(&AzureConfigKey::Endpoint).unwrap()
        };
        let china = "AccountName=lab;AccountKey=a2V5==;endpointsuffix=core.chinacloudapi.cn";
        assert_eq!(endpoint("data", china), "https://lab.blob.core.chinacloudapi.cn");
        let government = "data@gov.dfs.core.usgovcloudapi.net";
        assert_eq!(endpoint(government, china), "https://gov.blob.core.usgovcloudapi.net");
        let own = "AccountName=lab;EndpointSuffix=a.test;BlobEndpoint=https://b.test";
        assert_eq!(endpoint("data", own), "https://b.test");
    }
}
