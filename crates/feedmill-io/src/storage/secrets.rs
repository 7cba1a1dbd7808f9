//! Keeps the passwords and signatures that a URL can hold out of messages.

use std::ops::Range;

/// `text` with stars for the password and the query of each URL in it. No byte moves.
pub fn hide_secrets(text: &str) -> String {
    let mut hidden = text.to_owned();
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        let is_web = ["http", "https"].iter().any(|scheme| {
            let before = at.checked_sub(scheme.len()).and_then(|from| text.get(from..at));
            before.is_some_and(|before| before.eq_ignore_ascii_case(scheme))
        });
        let rest = text[start..].split(|c: char| c.is_whitespace() || "\"'`".contains(c)).next();
        for part in secret_parts(rest.unwrap_or_default(), is_web).into_iter().flatten() {
            hidden.replace_range(start + part.start..start + part.end, &"*".repeat(part.len()));
        }
    }
    hidden
}

/// The user and the query in what follows a URL's scheme. In a bucket's URL, `?` is a wildcard and
/// `name@` a container, unless a password or a parameter shows otherwise.
fn secret_parts(rest: &str, is_web: bool) -> [Option<Range<usize>>; 2] {
    let host = rest.split(['/', '?']).next().unwrap_or_default();
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit());
    let is_cut = host.rsplit_once(':').is_some_and(|(_, port)| !is_port(port));
    // A secret key may hold slashes. No bucket's name holds a colon, and a host's only for a port.
    let user = match is_web {
        true => host.rfind('@').or_else(|| rest.rfind('@').filter(|_| is_cut)),
        false => rest.find('@').filter(|_| host.contains(':')),
    };
    let query = rest.find('?').filter(|&at| is_web || rest[at..].contains('='));
    [user.map(|end| 0..end), query.map(|at| at + 1..rest.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passwords_and_queries_are_hidden() {
        let hidden = hide_secrets("read(['https://me:pé@a.b/c?sig=1&d', 's3://k:a/b@c/d']) | e?f");
        assert_eq!(hidden, "read(['https://******@a.b/c?*******', 's3://*****@c/d']) | e?f");
        assert_eq!(hide_secrets("http://me:p/q@a.b/c"), "http://******@a.b/c");
        assert_eq!(hide_secrets("http://a.b:80/c@d"), "http://a.b:80/c@d");
        for plain in ["s3://b/day=1/p-??.gz", "hf://datasets/a/b@v1/*", "abfs://c@a.net/d", "é://"]
        {
            assert_eq!(hide_secrets(plain), plain);
        }
    }
}
