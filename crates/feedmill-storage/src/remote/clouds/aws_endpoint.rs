//! The addresses of a bucket and of the token service, as botocore makes them from a profile.

use reqwest::Url;

use super::aws_profile::AwsProfile;
use crate::net::{RequestFailure, RequestResult};

/// The zone of a directory bucket of S3 Express, which is named `NAME--ZONE--x-s3`.
pub fn express_zone(bucket: &str) -> Option<&str> {
    Some(bucket.strip_suffix("--x-s3")?.rsplit_once("--")?.1)
}

/// The address to which a key of `bucket` is added.
pub fn bucket_url(profile: &AwsProfile, bucket: &str, region: &str) -> RequestResult<String> {
    let style = profile.get("s3.addressing_style");
    let mut is_virtual = style == Some("virtual") || profile.is_on("virtual_hosted_style_request");
    let endpoint = match (profile.endpoint("s3")?, express_zone(bucket)) {
        (Some(endpoint), _) => endpoint.into(),
        (None, Some(zone)) => {
            return Ok(format!("https://{bucket}.s3express-{zone}.{region}.{}", domain(region)));
        }
        (None, None) => {
            let is_fips = profile.is_on("use_fips_endpoint");
            // Amazon's FIPS endpoints take a bucket only in the host's name.
            is_virtual |= is_fips && style != Some("path");
            let is_dual = profile.is_on("use_dualstack_endpoint")
                || profile.get("s3.use_dualstack_endpoint").is_some_and(super::variables::is_true);
            let fips = if is_fips { "-fips" } else { "" };
            let dual = if is_dual { ".dualstack" } else { "" };
            format!("https://s3{fips}{dual}.{region}.{}", domain(region))
        }
    };
    let mut url = parse(&endpoint)?;
    let with_bucket = url.domain().filter(|_| is_virtual).and_then(|host| {
        // An endpoint may hold the bucket already. No certificate covers a name with dots.
        match host.starts_with(&format!("{bucket}.")) {
            true => Some(host.to_owned()),
            false if bucket.contains('.') && url.scheme() == "https" => None,
            false => Some(format!("{bucket}.{host}")),
        }
    });
    Ok(match with_bucket.is_some_and(|host| url.set_host(Some(&host)).is_ok()) {
        true => url.as_str().trim_end_matches('/').into(),
        false => format!("{}/{bucket}", url.as_str().trim_end_matches('/')),
    })
}

/// The address at which a web identity is exchanged for keys.
pub fn sts_url(profile: &AwsProfile, region: &str) -> RequestResult<String> {
    // GovCloud's plain endpoints are its FIPS ones.
    let is_fips = profile.is_on("use_fips_endpoint") && !region.starts_with("us-gov-");
    let fips = if is_fips { "-fips" } else { "" };
    let domain = match domain(region) {
        "amazonaws.com" if profile.is_on("use_dualstack_endpoint") => "api.aws",
        domain => domain,
    };
    let amazons = format!("https://sts{fips}.{region}.{domain}");
    Ok(parse(profile.endpoint("sts")?.unwrap_or(&amazons))?.into())
}

fn domain(region: &str) -> &'static str {
    match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    }
}

fn parse(endpoint: &str) -> RequestResult<Url> {
    let url = Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| {
        RequestFailure::fatal("the endpoint is no URL")
            .hint("check the region, and that `AWS_ENDPOINT_URL` or `endpoint_url` has its scheme")
    })
}

#[cfg(test)]
mod tests {
    use super::super::Variables;
    use super::*;

    const CONFIG: &str = "
[profile minio]
services = lab
endpoint_url = https://general.test
[services lab]
dynamodb =
  endpoint_url = https://tables.test
s3 =
  endpoint_url = https://minio.test:9000/
[profile other-service]
dynamodb =
  endpoint_url = https://tables.test
region = unused
[profile plugin]
s3 =
  endpoint_url = https://plugin.test
[profile 'by host']
endpoint_url = https://oss.test
s3 =
    addressing_style = virtual
[profile fips]
use_fips_endpoint = true
[profile lost]
services = none
";

    fn profile(name: &str, variables: &[(&str, &str)]) -> AwsProfile {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, CONFIG).unwrap();
        let path = file.path().to_str().unwrap();
        let own = [
            ("AWS_PROFILE", name),
            ("AWS_CONFIG_FILE", path),
            ("AWS_SHARED_CREDENTIALS_FILE", path),
        ];
        AwsProfile::read(&Variables::of(&[&own, variables].concat())).unwrap()
    }

    #[test]
    fn a_request_goes_to_the_host_that_the_profile_names() {
        let (general, own) = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3");
        let by_host = ("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true");
        let ignored = ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true");
        let dual = ("AWS_USE_DUALSTACK_ENDPOINT", "true");
        for (name, variables, expected) in [
            ("minio", &[][..], "https://minio.test:9000/data"),
            ("minio", &[(general, "http://a.test")], "http://a.test/data"),
            ("minio", &[(general, "http://a.test"), (own, "http://b.test")], "http://b.test/data"),
            ("minio", &[by_host], "https://data.minio.test:9000"),
            ("minio", &[by_host, (own, "http://data.b.test")], "http://data.b.test"),
            ("minio", &[by_host, (own, "http://127.0.0.1:1")], "http://127.0.0.1:1/data"),
            ("minio", &[ignored], "https://s3.us-east-2.amazonaws.com/data"),
            ("other-service", &[], "https://s3.us-east-2.amazonaws.com/data"),
            ("plugin", &[], "https://plugin.test/data"),
            ("by host", &[], "https://data.oss.test"),
            ("fips", &[dual], "https://data.s3-fips.dualstack.us-east-2.amazonaws.com"),
        ] {
            let url = bucket_url(&profile(name, variables), "data", "us-east-2").unwrap();
            assert_eq!(url, expected);
        }
        let plain = profile("other-service", &[]);
        let url = |bucket, region| bucket_url(&plain, bucket, region).unwrap();
        assert_eq!(url("data", "cn-north-1"), "https://s3.cn-north-1.amazonaws.com.cn/data");
        assert_eq!(
            url("a--use1-az4--x-s3", "us-east-1"),
            "https://a--use1-az4--x-s3.s3express-use1-az4.us-east-1.amazonaws.com"
        );
        assert_eq!(sts_url(&profile("minio", &[]), "x").unwrap(), "https://general.test/");
        assert_eq!(sts_url(&plain, "eu-west-3").unwrap(), "https://sts.eu-west-3.amazonaws.com/");
    }

    #[test]
    fn a_setting_that_is_not_understood_never_falls_back_to_amazon() {
        let failure = |profile| bucket_url(&profile, "data", "us-east-1").unwrap_err().cause;
        assert!(failure(profile("lost", &[])).contains("[services none]"));
        assert!(failure(profile("fips", &[("AWS_ENDPOINT_URL", "minio:9000")])).contains("no URL"));
    }
}
