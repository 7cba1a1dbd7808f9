//! Stars the passwords and signatures of the URLs in recipe text.

use feedmill_io::storage::hide_secrets;

use super::lex::Lexer;
use super::text::Text;

/// `recipe` with stars for the secrets of its URLs. No byte moves, so spans stay where they are.
///
/// A URL may hold quotes and spaces, so it ends only where the lexer ends its string. In a comment,
/// or where the quotes are missing or wrong, it is taken to run to the end of the line.
pub fn without_secrets(recipe: &str) -> String {
    let text = Text { content: recipe.into(), path: None };
    let (mut lexer, mut shown) = (Lexer { text: &text, at: 0 }, String::new());
    while let Some(next) = recipe[lexer.at..].chars().next() {
        let start = lexer.at;
        let line_end = recipe[start..].find('\n').map_or(recipe.len(), |end| start + end);
        let is_quote = matches!(next, '"' | '\'');
        if is_quote && lexer.string(true).is_ok() && ends_a_value(&recipe[lexer.at..]) {
            let content = recipe[start..lexer.at].trim_end_matches(next);
            shown += &hide_secrets(content);
            shown += &recipe[start + content.len()..lexer.at];
        } else if is_quote || next == '#' || starts_a_url(&recipe[start..line_end]) {
            shown += &hide_secrets(&recipe[start..line_end]);
            lexer.at = line_end;
        } else {
            shown.push(next);
            lexer.at += next.len_utf8();
        }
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
