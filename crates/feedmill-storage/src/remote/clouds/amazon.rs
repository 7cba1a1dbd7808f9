//! The client of a bucket on S3, or on a server that speaks it.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};

use super::aws_endpoint::{bucket_url, express_zone, sts_url};
use super::aws_keys::{CONTAINER_URL, ContainerKeys, ProfileKeys, has_credentials};
use super::aws_profile::AwsProfile;
use super::renewal::renewed;
use super::{BucketClient, Learned, S3Place, Signing, Variables, by_metadata, no_retries};
use crate::expand_home;
use crate::net::{RequestResult, network, same_host_client_trusting};
use crate::remote::transport::Transport;

pub async fn connect(
    bucket: &str,
    variables: &Variables,
    learned: Learned,
) -> RequestResult<BucketClient> {
    use AmazonS3ConfigKey::{MetadataEndpoint, S3Endpoint, StsEndpoint};
    let profile = AwsProfile::read(variables)?;
    let mut builder = AmazonS3Builder::new();
    let metadata = profile.setting("ec2_metadata_service_endpoint");
    let metadata = metadata.map(|url| (MetadataEndpoint, url.trim_end_matches('/')));
    for (key, value) in metadata.into_iter().chain(variables.settings()) {
        builder = builder.with_config(key, value);
    }
    let set = variables.get("AWS_REGION").or(variables.get("AWS_DEFAULT_REGION"));
    let home = set.or(profile.get("region")).unwrap_or("us-east-1");
    let region = learned.region.as_deref().unwrap_or(home).to_owned();
    let url = bucket_url(&profile, bucket, &region)?;
    let client = match profile.setting("ca_bundle") {
        Some(bundle) => same_host_client_trusting(expand_home(bundle).as_ref())?,
        None => network()?.same_host_client.clone(),
    };
    // In the virtual style, the crate takes the endpoint as it is.
    builder = builder.with_config(S3Endpoint, &url).with_virtual_hosted_style_request(true);
    builder = builder.with_bucket_name(bucket).with_region(&region).with_disable_bulk_delete(true);
    let transport = Transport { client: client.clone(), unpacks_gzip: false };
    builder = builder.with_retry(no_retries()).with_http_connector(transport);
    if express_zone(bucket).is_some() && profile.endpoint("s3")?.is_none() {
        builder = builder.with_s3_express(true);
    }

    let has = |name| variables.get(name).is_some();
    let has_role = has("AWS_WEB_IDENTITY_TOKEN_FILE") && has("AWS_ROLE_ARN");
    let signing = if variables.is_true("AWS_SKIP_SIGNATURE") {
        Signing::None
    } else if has("AWS_ACCESS_KEY_ID") || has("AWS_SECRET_ACCESS_KEY") {
        Signing::Fixed
    } else if has_credentials(&profile) && (profile.is_named || !has_role) {
        builder = builder.with_credentials(renewed(ProfileKeys(variables.clone())));
        Signing::Renewable
    } else if has_role {
        builder = builder.with_config(StsEndpoint, sts_url(&profile, home)?);
        Signing::Renewable
    } else if has("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") {
        Signing::Renewable
    } else if has(CONTAINER_URL) {
        builder = builder.with_credentials(renewed(ContainerKeys(variables.clone())));
        Signing::Renewable
    } else if variables.is_true("AWS_EC2_METADATA_DISABLED") {
        Signing::None
    } else {
        by_metadata(variables.check(builder.clone().build())?.credentials(), &learned).await
    };
    let store = variables.check(builder.with_skip_signature(signing == Signing::None).build())?;
    let s3 = Some(S3Place { region, url, client });
    Ok(BucketClient { s3, ..BucketClient::new(store.credentials().clone(), store, signing) })
}
