//! Keeps the passwords and signatures that a URL can hold out of messages.

use std::ops::Range;

/// One value, such as a path, with stars for the password and the query of its URL. No byte moves.
///
/// A secret may hold any character, so the URL runs to the end of `text`. Star a value before it
/// goes into a message.
pub fn hide_secrets(text: &str) -> String {
    let mut hidden = text.as_bytes().to_vec();
    for (at, separator) in text.match_indices("://") {
        let start = at + separator.len();
        let is_web = ["http", "https"].iter().any(|scheme| {
            let before = at.checked_sub(scheme.len()).and_then(|from| text.get(from..at));
            before.is_some_and(|before| before.eq_ignore_ascii_case(scheme))
        });
        for part in secret_parts(&text[start..], is_web).into_iter().flatten() {
            hidden[start + part.start..start + part.end].fill(b'*');
        }
    }
    String::from_utf8_lossy(&hidden).into()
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
    let query = match is_web {
        true => rest.find(['?', '#']),
        false => rest.find('?').filter(|&at| rest[at..].contains('=')),
    };
    [user.map(|end| 0..end), query.map(|at| at + 1..rest.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passwords_and_queries_are_hidden() {
        assert_eq!(hide_secrets("https://me:p'é@a.b/c?s='' &d"), "https://*******@a.b/c?*******");
        assert_eq!(hide_secrets("s3://k:a/b@c/d"), "s3://*****@c/d");
        assert_eq!(hide_secrets("http://me:p/q@a.b/c"), "http://******@a.b/c");
        assert_eq!(hide_secrets("http://a.b:80/c@d"), "http://a.b:80/c@d");
        for plain in ["s3://b/day=1/p-??.gz", "hf://datasets/a/b@v1/*", "abfs://c@a.net/d", "é://"]
        {
            assert_eq!(hide_secrets(plain), plain);
        }
    }
}
