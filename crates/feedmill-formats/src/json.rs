//! Parses one JSON object into the fields that are wanted.
//!
//! The parser is our own because scraped corpora hold `NaN` and lone surrogate escapes, which
//! Python writes and reads but `serde_json` and `simd-json` refuse, and because an error must name
//! its column. Fields that no step uses are checked but not built.

use feedmill_core::{Error, Fields, Limits, Name, Record, Result, Value, text};

use crate::budget::MemoryBudget;

/// The `wanted` fields of the object in `line`, and how many lone surrogates became U+FFFD.
///
/// # Errors
/// The line is no JSON object, or is nested over `most_depth` deep.
pub fn parse_record(line: &str, wanted: &Fields, most_depth: usize) -> Result<(Record, u64)> {
    let mut parser = JsonParser { text: line, at: 0, replaced: 0, most_depth };
    match parser.peek() {
        Some(b'{') => {}
        Some(b'[') => {
            let cause = "the line holds a JSON array where an object should be";
            return Err(Error::data(cause).hint("a file holds objects, or one array of them"));
        }
        _ => return Err(parser.expected("a JSON object")),
    }
    let record = parser.object(wanted, 0)?;
    match parser.peek() {
        None => Ok((record, parser.replaced)),
        Some(_) => Err(parser.expected("the end of the line")),
    }
}

/// As [`parse_record`], for a line as it is stored.
///
/// # Errors
/// The line is no UTF-8 or no JSON object, or is past the `limits`.
pub fn parse_line(line: &[u8], wanted: &Fields, limits: &Limits) -> Result<(Record, u64)> {
    check_size(line, wanted, limits)?;
    // Files that were joined end to end have byte-order marks in the middle.
    parse_record(text::utf8(line)?.trim_start_matches('\u{feff}'), wanted, limits.depth)
}

/// The value that is all of `text`, and how many lone surrogates became U+FFFD.
pub fn parse_value(text: &str, most_depth: usize) -> Result<(Value, u64)> {
    let mut parser = JsonParser { text, at: 0, replaced: 0, most_depth };
    // At the depth of a line's own fields, each string would take room for all that follows it.
    let value = parser.value(true, 2)?;
    match parser.peek() {
        None => Ok((value, parser.replaced)),
        Some(_) => Err(parser.expected("the end of the text")),
    }
}

/// Refuses the JSON object in `text` if its `wanted` fields take too much memory once parsed.
///
/// # Errors
/// The fields take more than the limit on what is decompressed in one piece.
#[inline]
pub fn check_size(text: &[u8], wanted: &Fields, limits: &Limits) -> Result<()> {
    let budget = MemoryBudget::for_record(text.len(), limits);
    budget.map_or(Ok(()), |mut budget| measure(text, wanted, &mut budget))
}

/// Takes from `budget` what the `wanted` fields of the JSON in `text` take once they are parsed.
/// Only strings and brackets are followed, and the parser checks the rest.
///
/// # Errors
/// The budget is too small.
#[cold]
pub(crate) fn measure(text: &[u8], wanted: &Fields, budget: &mut MemoryBudget) -> Result<()> {
    let text = String::from_utf8_lossy(text);
    let mut parser = JsonParser { text: &text, at: 0, replaced: 0, most_depth: 0 };
    let (mut depth, mut is_wanted) = (0usize, true);
    while let Some(byte) = parser.peek() {
        let values = match byte {
            b'"' if depth == 1 => {
                let Ok(name) = parser.name() else { break };
                if parser.peek() == Some(b':') {
                    is_wanted = wanted.contains(&name);
                }
                continue;
            }
            b'"' if parser.string(None).is_ok() => continue,
            b'"' => break,
            // A list or an object starts with room for four items.
            b'[' | b'{' => {
                depth += 1;
                2
            }
            b']' | b'}' => {
                depth = depth.saturating_sub(1);
                0
            }
            b',' | b':' => 1,
            _ => 0,
        };
        budget.spend(if is_wanted { values } else { 0 }, MemoryBudget::VALUE)?;
        parser.at += 1;
    }
    Ok(())
}

struct JsonParser<'a> {
    text: &'a str,
    at: usize,
    replaced: u64,
    most_depth: usize,
}

impl<'a> JsonParser<'a> {
    fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\t' | b'\r' | b'\n') = self.rest().first() {
            self.at += 1;
        }
        self.rest().first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        if self.peek() != Some(byte) {
            return false;
        }
        self.at += 1;
        true
    }

    fn column(&self, at: usize) -> String {
        text::position(&self.text.as_bytes()[..at])
    }

    #[cold]
    fn expected(&self, what: &str) -> Error {
        match self.text[self.at..].chars().next() {
            Some(found) => Error::data(format!(
                "expected {what} at {}, found `{}`",
                self.column(self.at),
                found.escape_debug().to_string().replace("\\\"", "\"").replace("\\'", "'")
            )),
            None => Error::data(format!("the line ends where {what} should be"))
                .hint("each record must be whole on one line"),
        }
    }

    /// Reads the items between brackets, with the parser on the opening one.
    fn items(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.at += 1;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if self.eat(close) {
                return Ok(());
            } else if !self.eat(b',') {
                return Err(self.expected(&format!("`,` or `{}`", close as char)));
            }
        }
    }

    fn object(&mut self, wanted: &Fields, depth: usize) -> Result<Record> {
        let mut fields: Vec<(Name, Value)> = Vec::new();
        self.items(b'}', |parser| {
            if parser.peek() != Some(b'"') {
                return Err(parser.expected("a field name in double quotes"));
            }
            let name = parser.name()?;
            if !parser.eat(b':') {
                return Err(parser.expected("`:`"));
            }
            let build = wanted.contains(&name);
            let value = parser.value(build, depth + 1)?;
            if build {
                fields.push((name, value));
            }
            Ok(())
        })?;
        Ok(Record::from_fields(fields))
    }

    /// Reads a value. Unless `build`, the result is only a placeholder.
    fn value(&mut self, build: bool, depth: usize) -> Result<Value> {
        if depth > self.most_depth {
            let cause = format!("nested over {} deep at {}", self.most_depth, self.column(self.at));
            return Err(Limits::exceeded("depth", cause));
        }
        match self.peek() {
            Some(b'"') if build => {
                // The rest of the line bounds the string, and for a document is nearly its size.
                let room = self.rest().len();
                self.text_with_capacity(if depth == 1 { room } else { 0 }).map(Value::Text)
            }
            Some(b'"') => self.string(None).map(|_| Value::Null),
            Some(b'{') => self
                .object(&if build { Fields::ALL } else { Fields::NONE }, depth)
                .map(Value::Record),
            Some(b'[') => {
                let mut items = Vec::new();
                self.items(b']', |parser| {
                    let item = parser.value(build, depth + 1)?;
                    if build {
                        items.push(item);
                    }
                    Ok(())
                })?;
                Ok(Value::List(items))
            }
            _ => self.scalar(),
        }
    }

    fn scalar(&mut self) -> Result<Value> {
        let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let length = self.rest().iter().take_while(in_word).count();
        let word = &self.text[self.at..self.at + length];
        let value = match word {
            "null" => Value::Null,
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            "NaN" => Value::Float(f64::NAN),
            "Infinity" => Value::Float(f64::INFINITY),
            "-Infinity" => Value::Float(f64::NEG_INFINITY),
            _ => number(word).ok_or_else(|| self.expected("a value"))?,
        };
        self.at += length;
        Ok(value)
    }

    fn name(&mut self) -> Result<Name> {
        let inside = &self.rest()[1..];
        match inside.iter().position(|byte| matches!(byte, b'"' | b'\\')) {
            Some(length) if inside[length] == b'"' => {
                self.at += length + 2;
                Ok(self.text[self.at - length - 1..self.at - 1].into())
            }
            _ => self.text_with_capacity(0).map(Name::from),
        }
    }

    fn text_with_capacity(&mut self, capacity: usize) -> Result<String> {
        let mut text = String::with_capacity(capacity);
        self.replaced += self.string(Some(&mut text))?;
        if text.len() < text.capacity() / 2 {
            text.shrink_to_fit();
        }
        Ok(text)
    }

    /// Appends the string's content to `out`, and counts its lone surrogates.
    fn string(&mut self, mut out: Option<&mut String>) -> Result<u64> {
        let (opening, mut replaced) = (self.at, 0);
        self.at += 1;
        loop {
            if let Some(out) = out.as_mut().filter(|_| !self.rest().starts_with(b"\\")) {
                self.at += crate::unescape::copy_ordinary(&self.text[self.at..], out);
            }
            let rest = self.rest();
            // Escapes come in runs, in which a search would cost more than it saves.
            let plain = match rest.first() {
                Some(b'\\') => 0,
                _ => memchr::memchr2(b'"', b'\\', rest).ok_or_else(|| {
                    let column = self.column(opening);
                    Error::data(format!("the string that opens at {column} never closes"))
                })?,
            };
            if plain > 0 {
                if let Some(out) = &mut out {
                    out.push_str(&self.text[self.at..self.at + plain]);
                }
                self.at += plain;
            }
            if rest[plain] == b'"' {
                self.at += 1;
                return Ok(replaced);
            }
            let character = self.escape()?.unwrap_or_else(|| {
                replaced += 1;
                char::REPLACEMENT_CHARACTER
            });
            if let Some(out) = &mut out {
                out.push(character);
            }
        }
    }

    /// Reads an escape. `None` is a lone surrogate.
    #[inline]
    fn escape(&mut self) -> Result<Option<char>> {
        let rest = self.rest();
        let (character, length) = match (rest.get(1), code_unit(rest)) {
            (Some(b'n'), _) => (Some('\n'), 2),
            (Some(&byte @ (b'"' | b'\\' | b'/')), _) => (Some(byte as char), 2),
            (Some(b't'), _) => (Some('\t'), 2),
            (Some(b'r'), _) => (Some('\r'), 2),
            (Some(b'b'), _) => (Some('\x08'), 2),
            (Some(b'f'), _) => (Some('\x0c'), 2),
            (_, Some(high @ 0xd800..0xdc00)) => match code_unit(&rest[6..]) {
                Some(low @ 0xdc00..0xe000) => {
                    (char::from_u32(0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff)), 12)
                }
                _ => (None, 6),
            },
            (_, Some(unit)) => (char::from_u32(unit), 6),
            (_, None) => {
                let column = self.column(self.at);
                return Err(Error::data(format!("invalid escape at {column}")));
            }
        };
        self.at += length;
        Ok(character)
    }
}

/// The value of a leading `\uXXXX`.
#[inline]
fn code_unit(bytes: &[u8]) -> Option<u32> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | (digit as char).to_digit(16)?))
}

/// A JSON number. An integer beyond 64 bits stays text, since a float would change its digits.
pub(crate) fn number(word: &str) -> Option<Value> {
    let digits = word.strip_prefix('-').unwrap_or(word).as_bytes();
    match digits {
        [b'0', b'0'..=b'9', ..] => None,
        [b'0'..=b'9', ..] if digits.iter().all(u8::is_ascii_digit) => {
            Some(word.parse().map_or_else(|_| word.into(), Value::Int))
        }
        [b'0'..=b'9', ..] => word.parse().ok().map(Value::Float),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use serde_json::Value as Json;

    use super::*;

    fn parse(line: &str) -> Result<Record> {
        parse_record(line, &Fields::ALL, 128).map(|(record, _)| record)
    }

    fn convert(json: &Json) -> Value {
        match json {
            Json::Null => Value::Null,
            Json::Bool(value) => Value::Bool(*value),
            Json::Number(n) => n.as_i64().map_or(Value::Float(n.as_f64().unwrap()), Value::Int),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Value::List(items.iter().map(convert).collect()),
            Json::Object(map) => Value::Record(map.iter().map(|(k, v)| (k, convert(v))).collect()),
        }
    }

    fn json() -> impl Strategy<Value = Json> {
        let text = || prop::collection::vec(any::<char>(), 0..12).prop_map(String::from_iter);
        let leaf = prop_oneof![
            any::<bool>().prop_map(Json::from),
            any::<i64>().prop_map(Json::from),
            any::<f64>().prop_map(Json::from),
            text().prop_map(Json::from),
        ];
        leaf.prop_recursive(3, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Json::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn long_strings_keep_each_character_and_escape(text in "([a-z é猫😀]{0,70}[\n\"\\\\\t]?){0,9}") {
            let line = serde_json::json!({ "a": text, "b": text }).to_string();
            prop_assert!(parse(&line).unwrap().iter().all(|(_, value)| *value == text.as_str().into()));
        }

        #[test]
        fn reads_what_serde_json_writes_and_no_part_of_it(value in json()) {
            let object = serde_json::json!({ "a": value });
            let line = object.to_string();
            prop_assert_eq!(Value::Record(parse(&line).unwrap()), convert(&object));
            for (cut, _) in line.char_indices() {
                prop_assert!(parse(&line[..cut]).is_err());
                prop_assert!(parse_record(&line[..cut], &Fields::NONE, 128).is_err());
            }
        }
    }

    #[test]
    fn reads_what_python_writes() {
        let line = r#"{"a": "x\ud83d\ud83d\ude00\u00e9", "b": NaN, "c": 18446744073709551615}"#;
        let (record, replaced) = parse_record(line, &Fields::ALL, 128).unwrap();
        assert_eq!(record.get("a"), Some(&"x\u{fffd}😀é".into()));
        assert!(matches!(record.get("b"), Some(Value::Float(b)) if b.is_nan()));
        assert_eq!(record.get("c"), Some(&"18446744073709551615".into()));
        assert_eq!(replaced, 1);
    }

    #[test]
    fn errors_name_the_column() {
        for (line, cause) in [
            (r#"{"é": "b"#, "the string that opens at column 7 never closes"),
            (r#"{'a': 1}"#, "expected a field name in double quotes at column 2, found `'`"),
            (r#"{"a": 1}{"a": 2}"#, "expected the end of the line at column 9, found `{`"),
            (r#"{"a": 01}"#, "expected a value at column 7, found `0`"),
            (r#"{"a": "\x"}"#, "invalid escape at column 8"),
        ] {
            assert_eq!(parse(line).unwrap_err().cause(), cause);
        }
        let deep = format!("{{\"a\": {}", "[".repeat(100_000));
        assert!(parse(&deep).unwrap_err().cause().starts_with("nested over 128 deep"));
    }
}
