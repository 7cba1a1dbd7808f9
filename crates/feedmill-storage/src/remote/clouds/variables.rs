//! The environment variables of one cloud, as they were when a bucket was named.

use std::collections::BTreeMap;

use crate::net::RequestFailure;

/// It has no `Debug`, because it holds keys.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Variables(BTreeMap<String, String>);

impl Variables {
    /// The variables whose names have one of these `starts`. An empty one counts as unset.
    pub fn starting_with(starts: &[&str]) -> Variables {
        let all = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let is_ours = |(name, value): &(String, String)| {
            !value.is_empty() && starts.iter().any(|start| name.starts_with(start))
        };
        Variables(all.filter(is_ours).collect())
    }

    #[cfg(test)]
    pub fn of(pairs: &[(&str, &str)]) -> Variables {
        Variables(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn has_any(&self, starts: &[&str]) -> bool {
        self.0.keys().any(|name| starts.iter().any(|start| name.starts_with(start)))
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name).is_some_and(is_true)
    }

    /// The variables that are settings of `object_store`.
    pub fn settings<K: std::str::FromStr>(&self) -> impl Iterator<Item = (K, &str)> {
        let key = |name: &str| name.to_lowercase().parse().ok();
        self.0.iter().filter_map(move |(name, value)| Some((key(name)?, value.as_str())))
    }

    /// The client that was `built`, or the failure with stars for any secret that it quotes.
    pub fn check<T>(&self, built: object_store::Result<T>) -> Result<T, RequestFailure> {
        let is_secret = |name: &str| ["KEY", "SECRET", "TOKEN"].iter().any(|n| name.contains(n));
        let secrets = self.0.iter().filter(|(name, _)| is_secret(name));
        built.map_err(|error| {
            let cause = secrets.fold(error.to_string(), |text, (_, key)| text.replace(key, "***"));
            RequestFailure::fatal(cause)
        })
    }
}

pub fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].iter().any(|word| value.eq_ignore_ascii_case(word))
}
