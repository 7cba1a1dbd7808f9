//! Regular expressions, and replacements written as for Python's `re.sub`.

use feedmill_core::{Error, Result, Value};
use regex::Regex;

pub fn compile(pattern: &str) -> Result<Regex> {
    if let Some(signs) = set_operation(pattern) {
        return Err(Error::recipe(format!(
            "within `[...]`, `{signs}` would not mean what it does in Python"
        ))
        .hint("put a backslash before each of those signs that stands for itself"));
    }
    // The library takes `\<` and `\>` for the ends of a word, and Python for the signs themselves.
    let mut escaped = false;
    let signs = pattern.chars().fold(String::new(), |mut text, character| {
        if escaped && matches!(character, '<' | '>') {
            text.pop();
        }
        escaped = !escaped && character == '\\';
        text.push(character);
        text
    });
    Regex::new(&signs).map_err(|error| {
        let message = error.to_string();
        let cause = message.rsplit_once("\nerror: ").map_or(&*message, |(_, cause)| cause);
        let is_left_out = cause.contains("not supported");
        Error::recipe(format!("the regular expression is refused: {cause}")).with_help(
            is_left_out.then(|| "use Python's `re` in `map` or `filter` for that".to_string()),
        )
    })
}

/// The first signs within a class that the library takes for an operation on sets, or for another class.
fn set_operation(pattern: &str) -> Option<&str> {
    let (mut characters, mut class) = (pattern.char_indices(), None);
    while let Some((at, character)) = characters.next() {
        let rest = &pattern[at..];
        match (character, class) {
            ('\\', _) => _ = characters.next(),
            ('[', None) => class = Some(at + if rest.starts_with("[^") { 2 } else { 1 }),
            (']', Some(first)) if at > first => class = None,
            ('[', Some(_)) => return Some("["),
            ('-' | '&' | '~', Some(_)) if rest[1..].starts_with(character) => {
                return Some(&rest[..2]);
            }
            _ => {}
        }
    }
    None
}

/// A replacement with `\1`, `\g<name>` and `\n`, in the library's syntax.
pub fn replacement(pattern: &Regex, template: &str) -> Result<String> {
    let (mut written, mut rest) = (String::new(), template);
    while let Some((plain, escape)) = rest.split_once('\\') {
        written += &plain.replace('$', "$$");
        let digits = escape.bytes().take(2).take_while(u8::is_ascii_digit).count();
        let (meant, after) = match escape.strip_prefix("g<").and_then(|rest| rest.split_once('>')) {
            Some((name, after)) => (group(pattern, name)?, after),
            None if digits > 0 && !escape.starts_with('0') => {
                (group(pattern, &escape[..digits])?, &escape[digits..])
            }
            None => (character(escape)?.into(), &escape[1..]),
        };
        written += &meant;
        rest = after;
    }
    Ok(written + &rest.replace('$', "$$"))
}

fn group(pattern: &Regex, name: &str) -> Result<String> {
    let by_number = name.parse().ok().filter(|&number| number < pattern.captures_len());
    let number = by_number.or_else(|| pattern.capture_names().position(|own| own == Some(name)));
    let number =
        number.ok_or_else(|| Error::recipe(format!("the pattern has no group `{name}`")))?;
    Ok(format!("${{{number}}}"))
}

/// What a backslash before `text` stands for.
fn character(text: &str) -> Result<char> {
    match text.chars().next() {
        Some('\\') => Ok('\\'),
        Some('n') => Ok('\n'),
        Some('r') => Ok('\r'),
        Some('t') => Ok('\t'),
        other => {
            Err(Error::recipe(format!("`\\{}` means nothing in `by`", String::from_iter(other)))
                .hint("write `\\1` or `\\g<name>` for a group, and `\\\\` for a backslash"))
        }
    }
}

/// A text, which some formats hold as bytes.
pub fn text_of(value: &Value) -> Result<&str> {
    match value {
        Value::Text(text) => Ok(text),
        Value::Bytes(bytes) => str::from_utf8(bytes)
            .map_err(|error| Error::data(format!("byte {} is no UTF-8", error.valid_up_to()))),
        other => Err(Error::data(format!("{} is not text", other.describe()))),
    }
}
