//! The keys of a profile or of a container, which `object_store` does not fetch.
//!
//! A profile that assumes a role or signs on is left to the `aws` command, which knows them all.

use std::net::IpAddr;
use std::process::Command;

use async_trait::async_trait;
use object_store::aws::AwsCredential;
use reqwest::Url;
use serde::Deserialize;

use super::Variables;
use super::aws_profile::AwsProfile;
use super::renewal::{Issuer, Lease, output_of, parse_time};
use crate::net::{RequestFailure, RequestResult, network, read_json};

/// Settings that only the `aws` command can turn into keys.
const INDIRECT: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// The hosts beside loopback that may get a container's token without TLS: ECS's and EKS's agents.
const CONTAINER_AGENTS: [&str; 4] =
    ["localhost", "169.254.170.2", "169.254.170.23", "fd00:ec2::23"];

pub const CONTAINER_URL: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";

pub fn has_credentials(profile: &AwsProfile) -> bool {
    let mut names = INDIRECT.iter().chain(&["aws_access_key_id", "credential_process"]);
    names.any(|name| profile.get(name).is_some())
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct IssuedKeys {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "Token")]
    session_token: Option<String>,
    expiration: Option<String>,
}

impl IssuedKeys {
    fn into_lease(self) -> Lease<AwsCredential> {
        let (key_id, secret_key) = (self.access_key_id, self.secret_access_key);
        let keys = AwsCredential { key_id, secret_key, token: self.session_token };
        (keys, self.expiration.as_deref().and_then(parse_time))
    }
}

/// The profile that these variables choose. Its files are read afresh each time.
pub struct ProfileKeys(pub Variables);

#[async_trait]
impl Issuer for ProfileKeys {
    type Credential = AwsCredential;

    async fn issue(&self) -> RequestResult<Lease<AwsCredential>> {
        let profile = AwsProfile::read(&self.0)?;
        let name = profile.name.as_str();
        let fixed = profile.get("aws_access_key_id").zip(profile.get("aws_secret_access_key"));
        let line = profile.get("credential_process").map(in_place_of_the_shell);
        let (program, args, what) = match (fixed, line.as_deref()) {
            _ if INDIRECT.iter().any(|name| profile.get(name).is_some()) => {
                let args = vec!["configure", "export-credentials", "--profile", name];
                ("aws", args, "`aws configure export-credentials`")
            }
            (Some((id, secret)), _) => {
                let token = profile.get("aws_session_token").map(String::from);
                let keys = AwsCredential { key_id: id.into(), secret_key: secret.into(), token };
                return Ok((keys, None));
            }
            (None, Some(line)) => ("sh", vec!["-c", line], "its `credential_process`"),
            (None, None) => {
                return Err(RequestFailure::fatal(format!(
                    "the profile `{name}` has no secret key"
                )));
            }
        };
        let what = format!("the profile `{name}` gives no keys: {what}");
        let mut command = Command::new(program);
        command.args(args);
        let keys = serde_json::from_slice(&output_of(command, &what).await?);
        let strange = |_| RequestFailure::fatal(format!("{what} printed something else"));
        keys.map(IssuedKeys::into_lease).map_err(strange)
    }
}

/// A shell's `line`, such that a single command is killed with its shell.
fn in_place_of_the_shell(line: &str) -> String {
    let first = line.split_whitespace().next().unwrap_or_default();
    let is_single =
        !line.contains([';', '&', '|', '(', '\n']) && !first.contains('=') && first != "exec";
    if is_single { format!("exec {line}") } else { line.into() }
}

/// The service at [`CONTAINER_URL`], with a token from a file or a variable, or with none.
pub struct ContainerKeys(pub Variables);

#[async_trait]
impl Issuer for ContainerKeys {
    type Credential = AwsCredential;

    async fn issue(&self) -> RequestResult<Lease<AwsCredential>> {
        let url = self.0.get(CONTAINER_URL).and_then(container_url).ok_or_else(|| {
            RequestFailure::fatal(format!(
                "`{CONTAINER_URL}` must use https, or be on this machine"
            ))
        })?;
        let token = match self.0.get("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE") {
            Some(path) => Some(std::fs::read_to_string(path).map_err(|error| {
                RequestFailure::fatal(format!("{path} cannot be read: {error}"))
            })?),
            None => self.0.get("AWS_CONTAINER_AUTHORIZATION_TOKEN").map(String::from),
        };
        let request = network()?.same_host_client.get(url);
        let request =
            token.iter().fold(request, |it, token| it.header("authorization", token.trim()));
        read_json(request).await.map(IssuedKeys::into_lease)
    }
}

fn container_url(text: &str) -> Option<Url> {
    let url = Url::parse(text).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']);
    let is_near =
        CONTAINER_AGENTS.contains(&host) || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    (is_near || url.scheme() == "https").then_some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_token_leaves_the_machine_only_under_tls() {
        for url in ["http://127.0.0.2:1/a", "http://[fd00:ec2::23]/v1", "https://keys.test/"] {
            assert!(container_url(url).is_some(), "{url}");
        }
        assert!(container_url("http://keys.test/").is_none());
    }
}
