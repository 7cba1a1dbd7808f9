//! The words of the recipe language: names, numbers, strings, and what lies between them.

use std::ops::Range;

use feedmill_core::{Error, Result};

use super::Literal;
use super::text::Text;

pub(super) struct Lexer<'a> {
    pub text: &'a Text,
    pub at: usize,
}

/// If `text` starts with a string that closes: where its closing quote is, and that quote.
pub(super) fn closing_quote(text: &str) -> Option<(usize, &'static str)> {
    let quote = ["\"\"\"", "'''", "\"", "'"].into_iter().find(|quote| text.starts_with(quote))?;
    let mut characters = text.char_indices().skip(quote.len());
    loop {
        match characters.next()? {
            (at, _) if text[at..].starts_with(quote) => return Some((at, quote)),
            (_, '\n') if quote.len() == 1 => return None,
            (_, '\\') => _ = characters.next(),
            _ => {}
        }
    }
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text.content[self.at..]
    }

    fn take_while(&mut self, mut accept: impl FnMut(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !accept(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    /// The next character that is no white space and in no comment.
    pub fn peek(&mut self) -> Option<char> {
        loop {
            self.take_while(|c| c.is_whitespace() || c == '\u{feff}');
            match self.rest().chars().next() {
                Some('#') => self.take_while(|c| c != '\n' && c != '\r'),
                next => return next,
            };
        }
    }

    /// Whether what comes next can only be a path or a glob.
    pub fn starts_a_path(&self) -> bool {
        ["./", "../", "/", "~/", "*.", "*/"].iter().any(|start| self.rest().starts_with(start))
    }

    pub fn eat(&mut self, expected: char) -> bool {
        if self.peek() != Some(expected) {
            return false;
        }
        self.at += 1;
        true
    }

    pub fn error(&self, cause: impl Into<String>, span: Range<usize>) -> Error {
        self.text.mark(Error::recipe(cause), span, "")
    }

    pub fn expected(&mut self, what: &str) -> Error {
        let Some(found) = self.peek() else {
            let end = self.text.content.trim_end().len();
            return self.error(format!("the recipe ends where {what} should be"), end..end);
        };
        let cause = format!("expected {what}, found `{}`", found.escape_debug());
        self.error(cause, self.at..self.at + found.len_utf8()).with_help(match found {
            '“' | '”' | '‘' | '’' => Some("use straight quotes".into()),
            '*' | '+' | '-' | '/' | '%' => Some("arguments are literals, not expressions".into()),
            _ => None,
        })
    }

    /// A name, with dots as in `scenic.resize`, and its span.
    pub fn name(&mut self) -> Option<(&'a str, Range<usize>)> {
        self.peek().filter(|&c| c.is_alphabetic() || c == '_')?;
        let start = self.at;
        Some((self.take_while(|c| c.is_alphanumeric() || c == '_' || c == '.'), start..self.at))
    }

    pub fn number(&mut self) -> Result<Literal> {
        let (start, mut last) = (self.at, 'e');
        let word = self.take_while(|c| {
            let signs = matches!(std::mem::replace(&mut last, c), 'e' | 'E') && "+-".contains(c);
            signs || c.is_ascii_alphanumeric() || c == '_' || c == '.'
        });
        let digits = word.replace('_', "");
        let unsigned = digits.trim_start_matches(['+', '-']);
        let number = if let Some(hex) = unsigned.strip_prefix("0x") {
            let signed = format!("{}{hex}", &digits[..digits.len() - unsigned.len()]);
            i64::from_str_radix(&signed, 16).ok().map(Literal::Int)
        } else if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
            digits.parse().ok().map(Literal::Int)
        } else if unsigned.starts_with(char::is_alphabetic) {
            None
        } else {
            digits.parse().ok().map(Literal::Float)
        };
        number.ok_or_else(|| self.error(format!("`{word}` is no 64-bit number"), start..self.at))
    }

    /// A string, with the lexer on its opening quote. A `raw` one keeps its backslashes.
    pub fn string(&mut self, raw: bool) -> Result<String> {
        let start = self.at;
        let Some((end, quote)) = closing_quote(self.rest()) else {
            return Err(self.error("this string never closes", start..start + 1));
        };
        self.at += quote.len();
        let mut content = String::new();
        while self.at < start + end {
            match self.next_char() {
                Some('\\') if !raw => self.escape(&mut content)?,
                other => content.extend(other),
            }
        }
        self.at += quote.len();
        Ok(content)
    }

    fn next_char(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    fn escape(&mut self, content: &mut String) -> Result<()> {
        let start = self.at - 1;
        let Some(letter) = self.next_char() else { return Ok(()) };
        let (digits, radix) = match letter {
            'x' => (2, 16),
            'u' => (4, 16),
            'U' => (8, 16),
            '0'..='7' => {
                self.at -= 1;
                (self.rest().chars().take(3).take_while(|c| c.is_digit(8)).count(), 8)
            }
            '\n' => return Ok(()),
            _ => {
                match "ntrabfv\\'\"".find(letter) {
                    Some(at) => content.push(b"\n\t\r\x07\x08\x0c\x0b\\'\""[at] as char),
                    None => content.extend(['\\', letter]),
                }
                return Ok(());
            }
        };
        let code = self.rest().get(..digits).and_then(|code| u32::from_str_radix(code, radix).ok());
        let character = code.and_then(char::from_u32);
        content.push(character.ok_or_else(|| self.error("invalid escape", start..self.at))?);
        self.at += digits;
        Ok(())
    }
}
