//! The profiles in `~/.aws/credentials` and `~/.aws/config`, which `object_store` does not read.

use std::io::ErrorKind::NotFound;

use super::Variables;
use crate::net::{RequestFailure, RequestResult};
use crate::{expand_home, ini};

/// The chosen profile, which is empty if that is a default one that does not exist.
pub struct AwsProfile {
    pub name: String,
    /// Whether `AWS_PROFILE` asks for this profile.
    pub is_named: bool,
    settings: ini::Section,
    /// The `[services]` section that the profile names, if it exists.
    services: Option<ini::Section>,
    variables: Variables,
}

impl AwsProfile {
    /// Reads the profile that the variables choose, as the files are now.
    pub fn read(variables: &Variables) -> RequestResult<AwsProfile> {
        let file = |name, default| expand_home(variables.get(name).unwrap_or(default));
        let config = file("AWS_CONFIG_FILE", "~/.aws/config");
        let keys = file("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
        let named = variables.get("AWS_PROFILE").or(variables.get("AWS_DEFAULT_PROFILE"));
        let name = named.unwrap_or("default");
        let mut sections = Vec::new();
        for path in [&config, &keys] {
            match std::fs::read(path) {
                Ok(bytes) => sections.extend(ini::parse(&String::from_utf8_lossy(&bytes))),
                // The file may name another endpoint than Amazon's.
                Err(error) if named.is_some() && error.kind() != NotFound => {
                    return Err(RequestFailure::fatal(format!("{path} cannot be read: {error}")));
                }
                Err(_) => {}
            }
        }
        let find = |kind: &str, name: &str| {
            let is_it = |title: &str| match title.trim().strip_prefix(kind) {
                Some(rest) if rest.starts_with(' ') => {
                    rest.trim().trim_matches(['"', '\'']) == name
                }
                _ => kind == "profile" && title.trim() == name,
            };
            let mut found = sections.iter().filter(|(title, _)| is_it(title)).peekable();
            found.peek()?;
            Some(found.flat_map(|(_, settings)| settings.clone()).collect::<ini::Section>())
        };
        let absent = || format!("there is no profile `{name}` in {keys} or {config}");
        let settings = find("profile", name).or(named.is_none().then(ini::Section::new));
        let settings = settings.ok_or_else(|| RequestFailure::fatal(absent()))?;
        let services = settings.get("services").and_then(|name| find("services", name));
        let (name, is_named, variables) = (name.into(), named.is_some(), variables.clone());
        Ok(AwsProfile { name, is_named, settings, services, variables })
    }

    /// A setting of the profile itself.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// A setting such as `ca_bundle`, which a variable such as `AWS_CA_BUNDLE` overrides.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.variables.get(&format!("AWS_{}", name.to_uppercase())).or(self.get(name))
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.setting(name).is_some_and(super::variables::is_true)
    }

    /// The endpoint that is set for a `service` such as `s3`, looked for in botocore's order.
    pub fn endpoint(&self, service: &str) -> RequestResult<Option<&str>> {
        if self.is_on("ignore_configured_endpoint_urls") {
            return Ok(None);
        }
        let own = format!("AWS_ENDPOINT_URL_{}", service.to_uppercase());
        let names = [own.as_str(), "AWS_ENDPOINT_URL"];
        // `object_store` has another name for S3's.
        let mut names = names.into_iter().chain((service == "s3").then_some("AWS_ENDPOINT"));
        if let Some(url) = names.find_map(|name| self.variables.get(name)) {
            return Ok(Some(url));
        } else if let (Some(section), None) = (self.get("services"), &self.services) {
            let cause = format!("the profile `{}` needs a `[services {section}]`", self.name);
            return Err(RequestFailure::fatal(cause));
        }
        let nested = format!("{service}.endpoint_url");
        let listed = self.services.as_ref().and_then(|services| services.get(&nested));
        let listed = listed.map(String::as_str).filter(|url| !url.is_empty());
        // A plugin of the `aws` command reads the nested setting from the profile itself.
        Ok(listed.or(self.get("endpoint_url")).or(self.get(&nested)))
    }
}
