//! `tojson`, as Transformers defines it: Python's `json.dumps`.

use std::borrow::{Borrow, Cow};
use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, State, Value};

use super::python::float_text;
use super::values::{MOST_DEPTH, own_entries, too_deep};
use crate::chat::control::MARK;

/// The bytes that one unit of fuel pays for.
const BYTES_A_FUEL: usize = 16;

struct Writer<'a, 'b, 'c> {
    text: String,
    is_ascii: bool,
    sorts_keys: bool,
    indent: Option<String>,
    /// Between items, and between a key and its value.
    separators: [&'a str; 2],
    /// The render that pays for the text, and the bytes that it has paid for.
    payer: Option<(&'a State<'b, 'c>, usize)>,
}

/// The JSON of a value that came from a record.
pub fn dumps(value: &Value) -> Result<String, Error> {
    let mut writer = Writer::plain();
    writer.value(value, 0).map(|()| writer.text)
}

pub fn tojson(
    state: &State,
    value: &Value,
    ensure_ascii: Option<Value>,
    options: Kwargs,
) -> Result<Value, Error> {
    // Each look at `options` is noted in a set, and most calls have none.
    let has_options = options.args().next().is_some();
    let option = |name| if has_options { options.get::<Option<Value>>(name) } else { Ok(None) };
    let is_on = |value: Option<Value>| value.is_some_and(|value| value.is_true());
    let indent = option("indent")?.map(|indent| match indent.as_str() {
        Some(text) => text.to_owned(),
        None => " ".repeat(indent.as_usize().unwrap_or(0).min(1024)),
    });
    let given = option("separators")?.map(|it| [0, 1].map(|at| it.get_item_by_index(at)));
    let separators = match &given {
        Some([Ok(item), Ok(key)]) => [item, key].map(|it| it.as_str().unwrap_or_default()),
        _ => [if indent.is_some() { "," } else { ", " }, ": "],
    };
    let (is_ascii, sorts_keys) =
        (is_on(ensure_ascii.or(option("ensure_ascii")?)), is_on(option("sort_keys")?));
    options.assert_all_used()?;
    let (text, payer) = (String::with_capacity(512), Some((state, 0)));
    let mut writer = Writer { text, is_ascii, sorts_keys, indent, separators, payer };
    writer.value(value, 0).map(|()| writer.text.into())
}

impl Writer<'_, '_, '_> {
    fn plain() -> Self {
        let (text, separators) = (String::new(), [", ", ": "]);
        Writer { text, is_ascii: false, sorts_keys: false, indent: None, separators, payer: None }
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        if depth > MOST_DEPTH {
            return Err(too_deep());
        }
        match (value.kind(), value.as_object()) {
            (ValueKind::String, _) => self.string(value.as_str().unwrap_or_default()),
            (ValueKind::Map, Some(map)) => {
                let mut entries = match own_entries(value) {
                    Some(entries) => Cow::Borrowed(entries),
                    None => map.try_iter_pairs().into_iter().flatten().collect(),
                };
                if self.sorts_keys {
                    entries.to_mut().sort_by(|a, b| a.0.cmp(&b.0));
                }
                let entries = entries.iter().map(|(key, value)| (Some(key), value));
                self.items(['{', '}'], entries, depth)?;
            }
            (ValueKind::Seq | ValueKind::Iterable, _) => {
                self.items(['[', ']'], value.try_iter()?.map(|item| (None, item)), depth)?;
            }
            _ => self.text += &scalar(value)?,
        }
        self.pay()
    }

    /// A long indent or separator can make far more text than the value holds.
    fn pay(&mut self) -> Result<(), Error> {
        let Some((state, paid)) = &mut self.payer else { return Ok(()) };
        let owed = (self.text.len() - *paid) / BYTES_A_FUEL;
        *paid += owed * BYTES_A_FUEL;
        state.consume_fuel(1 + owed as u64)
    }

    fn items<'k>(
        &mut self,
        [open, close]: [char; 2],
        items: impl Iterator<Item = (Option<&'k Value>, impl Borrow<Value>)>,
        depth: usize,
    ) -> Result<(), Error> {
        self.text.push(open);
        let mut is_empty = true;
        for (key, value) in items {
            if !std::mem::take(&mut is_empty) {
                self.text += self.separators[0];
            }
            self.new_line(depth + 1)?;
            if let Some(key) = key {
                match key.as_str() {
                    Some(key) => self.string(key),
                    None => self.string(&scalar(key)?),
                }
                self.text += self.separators[1];
            }
            self.value(value.borrow(), depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth)?;
        }
        self.text.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) -> Result<(), Error> {
        let Some(indent) = self.indent.take() else { return Ok(()) };
        self.text.push('\n');
        for _ in 0..depth {
            self.text += &indent;
            self.pay()?;
        }
        self.indent = Some(indent);
        Ok(())
    }

    fn string(&mut self, mut text: &str) {
        self.text.push('"');
        let most = if self.is_ascii { b'~' } else { u8::MAX };
        let is_escaped = |byte| matches!(byte, ..b' ' | b'"' | b'\\') || byte > most;
        while let Some(at) = text.bytes().position(is_escaped) {
            self.text += &text[..at];
            let mut rest = text[at..].chars();
            match rest.next().unwrap_or_default() {
                '"' => self.text += "\\\"",
                '\\' => self.text += "\\\\",
                '\n' => self.text += "\\n",
                '\r' => self.text += "\\r",
                '\t' => self.text += "\\t",
                '\u{8}' => self.text += "\\b",
                '\u{c}' => self.text += "\\f",
                MARK => self.text.push(MARK),
                other => {
                    for unit in other.encode_utf16(&mut [0; 2]) {
                        _ = write!(self.text, "\\u{unit:04x}");
                    }
                }
            }
            text = rest.as_str();
        }
        self.text.extend([text, "\""]);
    }
}

fn scalar(value: &Value) -> Result<String, Error> {
    Ok(match value.kind() {
        ValueKind::None => "null".into(),
        ValueKind::Bool => value.is_true().to_string(),
        ValueKind::Number if value.is_integer() => value.to_string(),
        ValueKind::Number => {
            float_text(value.clone().try_into()?).replace("inf", "Infinity").replace("nan", "NaN")
        }
        kind => {
            let cause = format!("`tojson` cannot write a value that is {kind}");
            return Err(Error::new(ErrorKind::InvalidOperation, cause));
        }
    })
}
