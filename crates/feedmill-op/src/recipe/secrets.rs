//! Stars the passwords and signatures of the URLs in recipe text.

use feedmill_storage::hide_secrets;

use super::lex::closing_quote;

/// `recipe` with stars for the secrets of its URLs. No byte moves, so spans stay where they are.
///
/// A URL may hold quotes and spaces, so it ends only where its string does. In a comment, or where
/// the quotes are missing or wrong, it is taken to run to the end of the line.
pub fn without_secrets(recipe: &str) -> String {
    let (mut rest, mut shown) = (recipe, String::new());
    while let Some(next) = rest.chars().next() {
        let length = match closing_quote(rest) {
            Some((end, quote)) if ends_a_value(&rest[end + quote.len()..]) => {
                shown += &hide_secrets(&rest[..end]);
                shown += quote;
                end + quote.len()
            }
            _ if matches!(next, '"' | '\'' | '#') || starts_a_url(rest) => {
                let line = rest.split('\n').next().unwrap_or(rest);
                shown += &hide_secrets(line);
                line.len()
            }
            _ => {
                shown.push(next);
                next.len_utf8()
            }
        };
        rest = &rest[length..];
    }
    shown
}

fn ends_a_value(rest: &str) -> bool {
    rest.trim_start().chars().next().is_none_or(|next| ",:)]}#".contains(next))
}

fn starts_a_url(rest: &str) -> bool {
    const LONGEST_SCHEME: usize = 5;
    let scheme = rest.bytes().take(LONGEST_SCHEME).take_while(u8::is_ascii_alphanumeric).count();
    rest[scheme..].starts_with("://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_ends_with_its_string() {
        for (recipe, shown) in [
            (r#"read("http://a/b?c='' `d") | e("?")"#, r#"read("http://a/b?*******") | e("?")"#),
            (r"read(['http://i:t\'s@a/b', 'c'])", "read(['http://******@a/b', 'c'])"),
            ("read('http://i:t's@a/b')\n| c", "read('http://*****@a/b')\n| c"),
            ("read(http://a?b)\n# http://a?b c", "read(http://a?**\n# http://a?***"),
            (r#"read("http://a?b"#, r#"read("http://a?*"#),
        ] {
            assert_eq!(without_secrets(recipe), shown);
        }
    }
}
