//! Turns Google's credential files that hold no key into access tokens, as `google-auth` does.
//!
//! These are a user's login, an identity of another provider (workload identity federation), and
//! either of them acting as a service account. Rarer kinds are left to the `gcloud` command.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use object_store::gcp::GcpCredential;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::renewal::{Issuer, Lease, output_of, parse_time};
use crate::net::{RequestFailure, RequestResult, network, post_form, read_body, read_json};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The credential file at this path, which is read afresh each time.
pub struct GoogleTokens(pub PathBuf);

pub fn read_file(path: &Path) -> RequestResult<Value> {
    let parsed = serde_json::from_slice(&read(path)?).ok().filter(Value::is_object);
    parsed.ok_or_else(|| RequestFailure::fatal(format!("{} is no credential file", path.display())))
}

fn read(path: &Path) -> RequestResult<Vec<u8>> {
    let failed = |error| format!("{} cannot be read: {error}", path.display());
    std::fs::read(path).map_err(|error| RequestFailure::fatal(failed(error)))
}

fn text<'a>(object: &'a Value, name: &str) -> RequestResult<&'a str> {
    let lacks = || RequestFailure::fatal(format!("Google's credentials lack `{name}`"));
    object[name].as_str().ok_or_else(lacks)
}

#[async_trait]
impl Issuer for GoogleTokens {
    type Credential = GcpCredential;

    async fn issue(&self) -> RequestResult<Lease<GcpCredential>> {
        let file = read_file(&self.0)?;
        let identity = file.get("source_credentials").unwrap_or(&file);
        let source = &identity["credential_source"];
        let is_plain = source.get("environment_id").is_none()
            && (source["file"].is_string() || source["url"].is_string());
        let request = match text(identity, "type")? {
            "authorized_user" | "external_account_authorized_user" => refresh(identity)?,
            "external_account" if is_plain => federate(identity).await?,
            _ => return self.by_gcloud().await,
        };
        let answer: Value = read_json(request).await?;
        let token = text(&answer, "access_token")?;
        if let Some(url) = file["service_account_impersonation_url"].as_str() {
            return impersonate(&file, url, token).await;
        }
        let life = &answer["expires_in"];
        let life = life.as_u64().or_else(|| life.as_str()?.parse().ok()).map(Duration::from_secs);
        let end = life.and_then(|life| SystemTime::now().checked_add(life));
        Ok((GcpCredential { bearer: token.into() }, end))
    }
}

impl GoogleTokens {
    async fn by_gcloud(&self) -> RequestResult<Lease<GcpCredential>> {
        let mut command = Command::new("gcloud");
        command.args(["auth", "application-default", "print-access-token"]);
        command.env("GOOGLE_APPLICATION_CREDENTIALS", &self.0);
        let what = format!("{} is of a kind that needs `gcloud`, which", self.0.display());
        let printed = output_of(command, &what).await?;
        Ok((GcpCredential { bearer: String::from_utf8_lossy(&printed).trim().into() }, None))
    }
}

/// The request that renews a login.
fn refresh(login: &Value) -> RequestResult<RequestBuilder> {
    let (id, secret) = (text(login, "client_id")?, text(login, "client_secret")?);
    let grant = [("grant_type", "refresh_token"), ("refresh_token", text(login, "refresh_token")?)];
    let client = &network()?.same_host_client;
    if login["type"] == "external_account_authorized_user" {
        return Ok(
            post_form(client, text(login, "token_url")?, &grant).basic_auth(id, Some(secret))
        );
    }
    let url = login["token_uri"].as_str().unwrap_or("https://oauth2.googleapis.com/token");
    Ok(post_form(client, url, &[grant, [("client_id", id), ("client_secret", secret)]].concat()))
}

/// The request that exchanges another provider's token for Google's.
async fn federate(account: &Value) -> RequestResult<RequestBuilder> {
    let subject = subject_token(&account["credential_source"]).await?;
    let mut form = vec![
        ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
        ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ("audience", text(account, "audience")?),
        ("scope", SCOPE),
        ("subject_token", &subject),
        ("subject_token_type", text(account, "subject_token_type")?),
    ];
    let id = account["client_id"].as_str();
    let project = account["workforce_pool_user_project"].as_str().filter(|_| id.is_none());
    let options = project.map(|project| json!({"userProject": project}).to_string());
    form.extend(options.as_deref().map(|options| ("options", options)));
    let request = post_form(&network()?.same_host_client, text(account, "token_url")?, &form);
    Ok(id.iter().fold(request, |it, id| it.basic_auth(id, account["client_secret"].as_str())))
}

async fn subject_token(source: &Value) -> RequestResult<String> {
    let content = match source["file"].as_str() {
        Some(path) => read(path.as_ref())?,
        None => {
            let mut request = network()?.same_host_client.get(text(source, "url")?);
            for (name, value) in source["headers"].as_object().into_iter().flatten() {
                request = request.header(name, value.as_str().unwrap_or_default());
            }
            read_body(request).await?
        }
    };
    if source["format"]["type"] != "json" {
        return Ok(String::from_utf8_lossy(&content).trim().into());
    }
    let field = text(&source["format"], "subject_token_field_name")?;
    text(&serde_json::from_slice(&content).unwrap_or_default(), field).map(String::from)
}

/// A token of the service account at `url`, as which the holder of `token` may act.
async fn impersonate(file: &Value, url: &str, token: &str) -> RequestResult<Lease<GcpCredential>> {
    let life = file["service_account_impersonation"]["token_lifetime_seconds"].as_u64();
    let life = format!("{}s", life.unwrap_or(3600));
    let body = json!({"delegates": file["delegates"], "scope": [SCOPE], "lifetime": life});
    let request = network()?.same_host_client.post(url).bearer_auth(token);
    let request = request.header("content-type", "application/json").body(body.to_string());
    let answer: Value = read_json(request).await?;
    let end = answer["expireTime"].as_str().and_then(parse_time);
    Ok((GcpCredential { bearer: text(&answer, "accessToken")?.into() }, end))
}
